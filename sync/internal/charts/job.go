package charts

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"keelson.io/keelson/apply/job"
	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/source/chart/server"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/queue"
)

// JobOptions configure releases that are made in Jobs.
type JobOptions struct {
	// Default is for the HelmCharts that have no api.HelmModeAnnotation.
	Default bool
	Image   string
	// Server, which may be nil, hands Jobs their charts. They reach it at URL.
	Server *server.Server
	URL    string
	// RenderTimeout is as in render.Options.
	RenderTimeout time.Duration
}

// jobMemory is what the loop remembers of a HelmChart's Jobs.
type jobMemory struct {
	// settled is the term as leader in which no Job was last known to be at work.
	settled int
	// failures counts the Jobs that have failed, the last with failure, for one attemptKey.
	failures int
	failure  error
	key      string
	// waits counts the Jobs in a row that found something missing. Until
	// nextTry, only another cluster than the one they saw is worth a new Job.
	waits   int
	nextTry time.Time
	saw     string
}

func (p *pass) runner() job.Runner { return job.Runner{Client: p.Client, Chart: p.key} }

// inJob says whether the HelmChart's release is made in Jobs.
func (p *pass) inJob() (bool, error) {
	switch mode := p.chart.Annotations[api.HelmModeAnnotation]; mode {
	case "":
		return p.Jobs.Default, nil
	case "job":
		return true, nil
	case "daemon":
		// A tenant can't undo the operator's confinement.
		return p.Jobs.Default && p.Trusted != nil && !slices.Contains(p.Trusted, p.key.Namespace), nil
	default:
		return false, fmt.Errorf("%s is %q; use job or daemon", api.HelmModeAnnotation, mode)
	}
}

// jobPurpose changes with whatever makes a running Job outdated.
func (p *pass) jobPurpose() string {
	generations := map[types.UID]int64{p.chart.UID: p.chart.Generation}
	for _, c := range p.configs {
		generations[c.UID] = c.Generation
	}
	return digest(generations, p.retry, p.suspended())
}

func (p *pass) setJobName(ctx context.Context, name string) error {
	if p.chart.Status.JobName == name {
		return nil
	}
	path := api.HelmCharts.Path(p.key.Namespace, p.key.Name)
	if p.definitions.of(api.HelmCharts).hasConditions {
		path += "/status"
	}
	var value *string
	if name != "" {
		value = &name
	}
	result, err := p.Client.Patch(ctx, path, types.MergePatchType, map[string]map[string]*string{"status": {"jobName": value}}, kube.Whole)
	if err != nil {
		return fmt.Errorf("write the HelmChart's status.jobName: %w", err)
	}
	p.charts.Put(result)
	// The pass goes on with the spec that it began with.
	if latest, _ := decodeChart(result); latest.Generation == p.chart.Generation {
		p.chart = latest
	}
	return nil
}

// jobDeadline is for a whole Job, which may run many hooks of timeout each.
func jobDeadline(timeout time.Duration) time.Duration { return max(time.Hour, 10*timeout) }

// executeInJob has a Job carry out the task, as often as backOffLimit allows.
func (p *pass) executeInJob(ctx context.Context, task Task, history release.History) (release.Result, error) {
	if p.Jobs.Image == "" || p.Jobs.Server == nil {
		return release.Result{}, fmt.Errorf("a Job needs Keelson to run with --job-image and --listen; give both, or remove the annotation %s", api.HelmModeAnnotation)
	}
	memory := &p.attempt.job
	if key := p.attemptKey(); key != memory.key {
		*memory = jobMemory{settled: memory.settled, key: key}
	}
	if limit := p.chart.Spec.BackOffLimit; limit != nil && memory.failures > max(int(*limit), 0) {
		return release.Result{}, memory.failure
	}
	namespace, err := p.Client.Get(ctx, kube.Namespaces, "", task.Target.Namespace, kube.MetadataOnly)
	if err != nil {
		return release.Result{}, err
	}
	sees := digest(namespace != nil, p.Client.Kinds.APIs())
	if sees == memory.saw && time.Now().Before(memory.nextTry) {
		return release.Result{}, memory.failure
	}
	if err := p.giveWay(ctx, task.Options.Timeout); err != nil {
		return release.Result{}, err
	}
	result, err := p.runJob(ctx, task, history)
	var fromPod *jobError
	switch {
	case err == nil:
		*memory = jobMemory{settled: memory.settled}
	case errors.As(err, &fromPod) && isWaiting(err):
		// The loop looks again every few seconds, which is too often for a pod.
		memory.waits++
		memory.failure, memory.saw, memory.nextTry = err, sees, time.Now().Add(queue.Backoff(memory.waits, false))
	case ctx.Err() == nil && !release.IsTransient(err):
		memory.failures++
		if limit := p.chart.Spec.BackOffLimit; limit != nil && memory.failures > int(*limit) {
			err = fmt.Errorf("%w; backOffLimit is reached, so change the HelmChart or run keelson retry", err)
		}
		memory.failure = err
	}
	return result, err
}

// giveWay leaves the work to a Job that another Keelson has begun meanwhile,
// such as keelson sync beside the daemon.
func (p *pass) giveWay(ctx context.Context, startTimeout time.Duration) error {
	jobs, err := p.runner().Find(ctx)
	for _, found := range jobs {
		if found.Finished || found.Purpose != p.jobPurpose() || p.hasEnded(ctx, found) {
			continue
		}
		if p.Client.Now().Sub(found.Created) > startTimeout {
			return p.awaitJob(ctx, found)
		}
		return &object.WaitingError{For: "another Keelson has begun Job " + found.Name}
	}
	return err
}

func (p *pass) runJob(ctx context.Context, task Task, history release.History) (release.Result, error) {
	spec := job.Spec{Uninstall: task.isUninstall(), Purpose: p.jobPurpose(), Image: p.Jobs.Image, Account: p.account(),
		Owner:   metav1.OwnerReference{APIVersion: api.HelmCharts.APIVersion(), Kind: api.HelmCharts.Kind, Name: p.chart.Name, UID: p.chart.UID},
		Timeout: task.Options.Timeout, Deadline: jobDeadline(task.Options.Timeout), Bootstrap: p.chart.Spec.Bootstrap, BackOffLimit: p.chart.Spec.BackOffLimit,
		PodSecurityContext: p.chart.Spec.PodSecurityContext, SecurityContext: p.chart.Spec.SecurityContext}
	o := order{orderHead: orderHead{Format: orderFormat, Version: p.Version}, Task: task, RenderTimeout: p.Jobs.RenderTimeout, Newest: history.Newest().Version}
	// The Job itself says whether its revision is still being written, and
	// outlives this process.
	o.Task.Options.Writer = ""
	if p.archive != nil && !spec.Uninstall {
		path, token, revoke := p.Jobs.Server.Grant(p.archive, spec.Deadline)
		defer revoke()
		o.Chart = &grantedChart{URL: p.Jobs.URL + path, Token: token, CA: p.Jobs.Server.CA(), Digest: p.archive.Digest}
	}
	var err error
	if spec.Order, err = json.Marshal(o); err != nil {
		return release.Result{}, err
	}
	runner := p.runner()
	name := runner.Name(spec.Uninstall)
	// The name is the record of intent, by which a later daemon finds the Job.
	if err := p.setJobName(ctx, name); err != nil {
		return release.Result{}, err
	}
	settled := p.attempt.job.settled
	p.attempt.job.settled = 0
	exit, err := runner.Run(ctx, spec)
	if err != nil {
		return release.Result{}, err
	}
	p.attempt.job.settled = settled
	said, err := readReport(exit, name, p.Jobs.Image)
	if err != nil {
		return release.Result{}, err
	}
	result, err := p.resultOf(ctx, task, said)
	if err == nil && spec.Uninstall && said.Fault == nil {
		err = runner.Remove(ctx)
	}
	if failure := said.failure(name); failure != nil {
		return result, failure
	}
	return result, err
}

// resultOf completes a Job's report, which is short, from what the cluster holds.
func (p *pass) resultOf(ctx context.Context, task Task, said report) (release.Result, error) {
	result := release.Result{Outcomes: said.outcomes()}
	records := task.Target.Records()
	records.Namespace, records.Labels = task.Target.Namespace, records.Labels+",name="+task.Target.Name
	var history release.History
	err := p.Client.Each(ctx, records, func(o *kube.Object) error {
		if revision, ok := release.RevisionOf(o); ok {
			history = append(history, revision)
			p.histories.mirror(task.Target.Driver).Put(o)
		}
		return nil
	})
	history.Sort()
	switch {
	case err != nil:
		return result, err
	case said.Revision > 0:
		summary, err := p.store(task.Target).Read(ctx, said.Revision)
		if err != nil {
			return result, err
		}
		result.Revision, result.State = summary.Revision, summary.State
	case task.isUninstall() && said.Fault == nil && said.Leftovers > 0:
		preview := p.worker(task.Target)
		preview.DryRun, task.Options.SkipHooks = true, true
		left, err := preview.Do(ctx, task, history, nil)
		if err != nil {
			return result, err
		}
		result.State.Leftovers = left.State.Leftovers
	}
	return result, nil
}

// canUninstallInJob is false where there is nothing to uninstall, or no Job can run.
func (p *pass) canUninstallInJob(ctx context.Context, history release.History) (bool, error) {
	if len(history) == 0 {
		return false, nil
	}
	namespace, err := p.Client.Get(ctx, kube.Namespaces, "", p.key.Namespace, kube.MetadataOnly)
	return namespace != nil && namespace.DeletionTimestamp == nil, err
}

// execute has the task carried out, here or in a Job.
func (p *pass) execute(ctx context.Context, task Task, history release.History) (release.Result, error) {
	inJob, err := p.inJob()
	if inJob && task.isUninstall() {
		inJob, err = p.canUninstallInJob(ctx, history)
	}
	if err != nil {
		return release.Result{}, err
	}
	if !inJob {
		return p.worker(task.Target).Do(ctx, task, history, p.archive)
	}
	result, err := p.executeInJob(ctx, task, history)
	if errors.Is(err, job.ErrNamespaceEnding) {
		err = &object.WaitingError{For: job.ErrNamespaceEnding.Error()}
	}
	return result, err
}
