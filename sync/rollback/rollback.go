// Package rollback returns a release to an earlier revision at a person's wish. It
// needs no daemon: one that runs, or starts later, learns of it from Helm's record.
package rollback

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/apply/undo"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/inputs"
	"keelson.io/keelson/sync/internal/peer"
	"keelson.io/keelson/sync/internal/reconcile"
	"keelson.io/keelson/sync/internal/worker"
)

// Request asks for one rollback.
type Request struct {
	Client *kube.Client
	Record *api.Release
	// Revision is 0 for the last one that worked before the newest.
	Revision int
	// AllowDeletion and TrustedNamespaces are as in engine.Options.
	AllowDeletion     bool
	TrustedNamespaces []string
	// Undo says where copies of what the rollback deletes are kept.
	Undo undo.Options
}

// Result is how far a rollback got.
type Result struct {
	// Revision is the new one, and To the one that it restores.
	Revision, To int
	Chart        release.Chart
	// Held are the steps that wait for approval. Complete says that they are only deletions of what is left over.
	Held     []api.Hold
	Complete bool
}

// Do carries the rollback out with the same code, rights and guards as any other revision.
func Do(ctx context.Context, r Request) (Result, error) {
	status := &r.Record.Status
	if status.Inputs == "" || status.Target.Name == "" {
		return Result{}, errors.New("it has no release that Keelson has made or taken over")
	}
	if err := r.Client.Kinds.Refresh(ctx); err != nil {
		return Result{}, err
	}
	options, user, err := r.options(ctx)
	if err != nil {
		return Result{}, err
	}
	w := worker.Worker{Client: r.Client.As(user), Undo: r.Undo, Spares: worker.SpareAll}
	w.Undo.Cause = undo.Cause{File: status.File, HelmChart: status.HelmChart}
	history, err := w.Store(status.Target).History(ctx)
	if err != nil {
		return Result{}, err
	}
	read := func(revision int) (*release.Summary, error) { return w.Store(status.Target).Read(ctx, revision) }
	to, err := choose(history, r.Record, r.Revision, read)
	if err != nil {
		return Result{}, err
	}
	// The inputs of the revision that is undone make the rollback stand until they change.
	options.Inputs = cmp.Or(history.Newest().Inputs, status.Inputs)
	decision := release.Decision{Action: release.Rollback, To: to, Manual: true}
	done, err := w.Do(ctx, worker.Task{Target: status.Target, Options: options, Decision: decision}, history, nil)
	result := Result{Revision: done.Revision.Number, To: to, Chart: done.State.Chart, Complete: err == nil}
	for _, o := range done.Outcomes {
		if o.Verb == object.Held {
			result.Held = append(result.Held, reconcile.HoldOf(o))
		}
	}
	if err != nil && len(done.State.Held) == 0 {
		return result, errors.New(reconcile.CleanLine(err.Error(), options.Secrets...))
	}
	return result, nil
}

// options uses what it can of a HelmChart that is invalid, as that may be the reason for the rollback.
func (r Request) options(ctx context.Context) (options release.Options, user string, err error) {
	status := &r.Record.Status
	spec, err := r.readSpec(ctx)
	if err != nil {
		return options, "", err
	}
	h, trusted := spec.Chart, inputs.Trusted(r.TrustedNamespaces)
	settings, _ := spec.Settings(trusted)
	user = cmp.Or(settings.User, status.User)
	if user == "" && !trusted.Has(h.Namespace) {
		return options, "", fmt.Errorf("it must name a service account in the annotation %s", api.ServiceAccountAnnotation)
	}
	values, _ := spec.Values(ctx, inputs.Cluster{Client: r.Client}) // They are read only to be masked.
	options = release.Options{
		Owner:           status.HelmChart,
		Writer:          string(peer.Self(false)),
		Timeout:         settings.Timeout,
		Method:          settings.Method,
		ServerSide:      settings.ServerSide,
		CreateNamespace: h.Spec.CreateNamespace,
		TakeOwnership:   h.Spec.TakeOwnership,
		SkipHooks:       h.Annotations[api.SkipHooksAnnotation] == "true",
		Secrets:         values.Secrets,
		Known:           status.Contents,
		KnownRevision:   status.Revision,
	}
	if r.AllowDeletion || h.Annotations[object.AllowDeleteAnnotation] == "true" {
		options.Approved = []string{"*"}
	}
	return options, user, nil
}

func (r Request) readSpec(ctx context.Context) (inputs.Spec, error) {
	key := r.Record.Status.Key()
	live, err := r.Client.Get(ctx, api.HelmCharts, key.Namespace, key.Name, kube.Whole)
	if err != nil {
		return inputs.Spec{}, err
	}
	if live == nil || live.DeletionTimestamp != nil {
		return inputs.Spec{}, errors.New("it has been deleted")
	}
	h := inputs.DecodeChart(live)
	var configs []*api.HelmChartConfig
	err = r.Client.Each(ctx, kube.Selection{Resource: api.HelmChartConfigs, Namespace: key.Namespace}, func(o *kube.Object) error {
		if api.ChartOf(kube.Key{Namespace: o.Namespace, Name: o.Name}, o.Annotations) == h.Key() {
			configs = append(configs, inputs.DecodeConfig(o))
		}
		return nil
	})
	return inputs.NewSpec(h, configs), err
}

// choose returns the revision to restore. asked is 0 if the person named none.
func choose(history release.History, record *api.Release, asked int, read func(int) (*release.Summary, error)) (int, error) {
	newest := history.Newest()
	alive, known := peer.Writer(newest.Writer).Alive()
	stopped := record.Status.State == api.Suspended && newest.Ours() || known && !alive
	switch {
	case len(history) == 0:
		return 0, errors.New("its release is not installed")
	case newest.Unfinished() && !stopped:
		return 0, fmt.Errorf("revision %d is still %s; let it end, or stop it with keelson suspend", newest.Number, newest.Status)
	case asked == newest.Number:
		return 0, fmt.Errorf("revision %d is the newest; name an earlier one", asked)
	case asked != 0 && !history.Has(asked):
		return 0, fmt.Errorf("it has no revision %d; the last ones are %s", asked, lastNumbers(history))
	case asked != 0:
		return asked, nil
	}
	var check *release.ReadyCheck
	if record.Status.Revision == newest.Number {
		check = record.Status.Contents.ReadyCheck
	}
	earlier := slices.Clone(history[:len(history)-1])
	for to := earlier.Fallback(check); to != 0; to = earlier.Fallback(nil) {
		summary, err := read(to)
		if err != nil {
			return 0, err
		}
		// A revision keeps its check unless it passes.
		if summary.State.ReadyCheck == nil {
			return to, nil
		}
		earlier = slices.DeleteFunc(earlier, func(r release.Revision) bool { return r.Number >= to })
	}
	return 0, fmt.Errorf("no revision before %d is known to have worked; keelson history lists those that you can name", newest.Number)
}

func lastNumbers(history release.History) string {
	const most = 10
	var numbers []string
	for _, revision := range history[max(len(history)-most, 0):] {
		numbers = append(numbers, strconv.Itoa(revision.Number))
	}
	return strings.Join(numbers, ", ")
}
