package jobs

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/rs/zerolog"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.io/keelson/apply/job"
	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/source/chart"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/inputs"
	"keelson.io/keelson/sync/internal/worker"
)

// Launcher runs the Jobs of one HelmChart, during one reconcile.
type Launcher struct {
	Client  *kube.Client
	Log     zerolog.Logger
	Options Options
	// Version is the daemon's.
	Version string

	Chart *api.HelmChart
	// Purpose is empty if it is not known.
	Purpose string
	// Account is the service account that the release is written as, if any.
	Account string
	// Timeout is the HelmChart's.
	Timeout time.Duration
	// Daemon says that this process stays, and so leaves a pod all of Timeout to find a node.
	Daemon bool
	Memory *Memory
	// SetJobName writes the HelmChart's status.jobName.
	SetJobName func(ctx context.Context, name string) error
}

// Attempt is one task for a Job.
type Attempt struct {
	// Key changes with whatever could make a failed attempt succeed.
	Key     string
	Task    worker.Task
	History release.History
	// Archive is nil for an uninstall or a rollback.
	Archive *chart.Archive
	// Worker reads what the Job has written.
	Worker worker.Worker
	// OnWait is as in job.Spec.
	OnWait func(ctx context.Context, why string)
}

func (l *Launcher) runner() job.Runner { return job.Runner{Client: l.Client, Chart: l.Chart.Key()} }

// Do has a Job carry out the task, as often as backOffLimit allows. Jobs must be Available.
func (l *Launcher) Do(ctx context.Context, a Attempt) (release.Result, error) {
	namespace, err := l.Client.Get(ctx, kube.Namespaces, "", a.Task.Target.Namespace, kube.MetadataOnly)
	if err != nil {
		return release.Result{}, err
	}
	cluster := inputs.Digest(namespace != nil, l.Client.Kinds.APIs())
	limit := l.Chart.Spec.BackOffLimit
	earlier := l.Memory.attempts.forKey(a.Key)
	if err := earlier.refusal(limit, cluster, time.Now()); err != nil {
		return release.Result{}, err
	}
	if err := l.yieldToRunning(ctx); err != nil {
		return release.Result{}, err
	}
	result, err := l.runKeepingCopies(ctx, a)
	if ctx.Err() == nil {
		l.Memory.attempts, err = earlier.after(err, limit, cluster, time.Now())
	}
	if errors.Is(err, job.ErrNamespaceEnding) {
		err = &object.WaitingError{For: job.ErrNamespaceEnding.Error()}
	}
	return result, err
}

// yieldToRunning leaves the work to a Job that another Keelson has begun meanwhile,
// such as keelson sync beside the daemon.
func (l *Launcher) yieldToRunning(ctx context.Context) error {
	jobs, err := l.runner().Find(ctx)
	for _, found := range jobs {
		if found.Purpose != l.Purpose || l.hasEnded(ctx, found) {
			continue
		}
		if l.Client.Now().Sub(found.Created) > l.Timeout {
			return l.await(ctx, found)
		}
		return &object.WaitingError{For: "another Keelson has begun Job " + found.Name}
	}
	return err
}

func (l *Launcher) run(ctx context.Context, a Attempt) (release.Result, error) {
	spec, revoke, err := l.specFor(a)
	defer revoke()
	if err != nil {
		return release.Result{}, err
	}
	name := l.runner().Name(spec.Uninstall)
	// The name is the record of intent, by which a later daemon finds the Job.
	if err := l.SetJobName(ctx, name); err != nil {
		return release.Result{}, err
	}
	exit, err := l.runner().Run(ctx, spec)
	if err != nil {
		l.Memory.SettledTerm = 0 // The Job may still be at work.
		return release.Result{}, err
	}
	r, err := readReport(exit, name, l.Options.Image)
	if err != nil {
		return release.Result{}, err
	}
	result, err := l.resultOf(ctx, a, r)
	if failure := r.failure(name); failure != nil {
		return result, failure
	}
	if err == nil && spec.Uninstall {
		err = l.runner().Remove(ctx)
	}
	return result, err
}

// specFor describes the Job, and lets its pod fetch the archive until revoke is called.
func (l *Launcher) specFor(a Attempt) (spec job.Spec, revoke func(), err error) {
	h := l.Chart
	spec = job.Spec{
		Uninstall:          a.Task.IsUninstall(),
		Purpose:            l.Purpose,
		Image:              l.Options.Image,
		Account:            l.Account,
		Owner:              metav1.OwnerReference{APIVersion: api.HelmCharts.APIVersion(), Kind: api.HelmCharts.Kind, Name: h.Name, UID: h.UID},
		Timeout:            l.Timeout,
		Deadline:           deadline(l.Timeout),
		Bootstrap:          h.Spec.Bootstrap,
		BackOffLimit:       h.Spec.BackOffLimit,
		PodSecurityContext: h.Spec.PodSecurityContext,
		SecurityContext:    h.Spec.SecurityContext,
		OnWait:             a.OnWait,
	}
	if l.Daemon {
		spec.ScheduleTimeout = l.Timeout
	}
	o := order{
		orderHead:     orderHead{Format: orderFormat, Version: l.Version},
		Task:          a.Task,
		RenderTimeout: l.Options.RenderTimeout,
		Newest:        a.History.Newest().Version,
	}
	// The Job outlives this process, and itself says whether its revision is still being written.
	o.Task.Options.Writer = ""
	revoke = func() {}
	if a.Archive != nil && !spec.Uninstall {
		var path, token string
		path, token, revoke = l.Options.Server.Grant(a.Archive, spec.Deadline)
		o.Chart = &grantedChart{
			URL: l.Options.URL + path, Token: token, CA: l.Options.Server.CA(),
			Digest: fmt.Sprintf("sha256:%x", sha256.Sum256(a.Archive.Data)), Recorded: a.Archive.Digest,
		}
	}
	spec.Order, err = json.Marshal(o)
	return spec, revoke, err
}

// resultOf completes a Job's report, which is short, from what the cluster holds.
func (l *Launcher) resultOf(ctx context.Context, a Attempt, r report) (release.Result, error) {
	result := release.Result{Outcomes: r.outcomes()}
	history, err := l.listHistory(ctx, a)
	switch {
	case err != nil:
		return result, err
	case r.Revision > 0:
		summary, err := a.Worker.Store(a.Task.Target).Read(ctx, r.Revision)
		if err != nil {
			return result, err
		}
		result.Revision, result.State = summary.Revision, summary.State
	case a.Task.IsUninstall() && r.Fault == nil && r.Leftovers > 0:
		// A dry run of the same uninstall names what the Job had to leave.
		a.Worker.DryRun, a.Task.Options.SkipHooks = true, true
		again, err := a.Worker.Do(ctx, a.Task, history, nil)
		if err != nil {
			return result, err
		}
		result.State.Leftovers = again.State.Leftovers
	}
	return result, nil
}

// listHistory also tells the worker's listener of each record, as if this process had written it.
func (l *Launcher) listHistory(ctx context.Context, a Attempt) (release.History, error) {
	var history release.History
	err := l.Client.Each(ctx, a.Task.Target.OwnRecords(), func(o *kube.Object) error {
		revision, isRecord := release.RevisionOf(o)
		if isRecord {
			history = append(history, revision)
		}
		if isRecord && a.Worker.OnRecord != nil {
			a.Worker.OnRecord(o)
		}
		return nil
	})
	history.Sort()
	return history, err
}
