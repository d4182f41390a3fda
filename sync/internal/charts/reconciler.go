package charts

import (
	"context"
	"errors"
	"fmt"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/inputs"
	"keelson.io/keelson/sync/internal/owners"
	"keelson.io/keelson/sync/internal/reconcile"
	"keelson.io/keelson/sync/internal/worker"
)

// maxSteps is far more than any reconcile takes. It turns a plan that would spin into an error.
const maxSteps = 50

// view is the cluster as a reconcile reads it: as it is, or as a dry run would have left it.
type view struct {
	catalog catalog
	// reader gives Secrets and ConfigMaps, and uses no watch.
	reader inputs.Reader
	// deletedEarlier is nil except in a dry run.
	deletedEarlier func(object.Ref) bool
	// comingAPIs are those that a dry run takes to be served, and that the cluster lacks.
	comingAPIs []string
}

// reconciler is one reconcile of one HelmChart. Its parts share the facts and the result.
type reconciler struct {
	facts    *facts
	result   *reconcile.Result
	gatherer gatherer
	executor executor
	reporter reporter
}

func (l *Loop) newReconciler(key kube.Key, v view) *reconciler {
	f := l.gather(key, v)
	result := &reconcile.Result{State: api.Applied}
	record := &reconcile.Record[api.ReleaseStatus]{
		Deps:     l.deps,
		Table:    l.Releases,
		Name:     RecordName(l.deps.Instance, key),
		Subject:  subjectOf(f),
		ReportOf: func(s *api.ReleaseStatus) *api.Report { return &s.Report },
		Stored:   f.stored,
	}
	helmChart := &chartWriter{deps: l.deps, cache: l.catalog.charts, definitions: l.definitions, key: key, latest: f.spec.Chart}
	progress := progressWriter{record: record, helmChart: helmChart, histories: l.histories}
	return &reconciler{
		facts:    f,
		result:   result,
		gatherer: gatherer{loop: l, view: v, facts: f, result: result, progress: progress},
		executor: executor{loop: l, view: v, facts: f, result: result, progress: progress, record: record, helmChart: helmChart},
		reporter: reporter{loop: l, facts: f, result: result, record: record, helmChart: helmChart, began: time.Now()},
	}
}

// run reaches a verdict on the release, maintains it, and returns the last plan.
// After an error there is nothing to report.
func (r *reconciler) run(ctx context.Context) (plan, error) {
	verdict, err := r.follow(ctx, planChart)
	if err != nil {
		if ctx.Err() == nil && !kube.IsTransient(err) && !reconcile.IsStale(err) {
			r.executor.loop.moves.reportProgress(r.facts, owners.Failed)
		}
		return verdict, err
	}
	r.facts.conclude(verdict)
	r.executor.loop.moves.reportProgress(r.facts, progressOfVerdict(verdict))
	return r.follow(ctx, planMaintenance)
}

// follow takes each plan's step, until a plan has none.
func (r *reconciler) follow(ctx context.Context, planner func(*facts, time.Time) plan) (plan, error) {
	f := r.facts
	var p plan
	for range maxSteps {
		f.surroundings = r.gatherer.surroundings()
		p = planner(f, time.Now())
		if p.step == "" {
			return p, nil
		}
		err := r.take(ctx, p)
		f.done[p.step] = true
		switch {
		case ctx.Err() != nil:
			return p, context.Cause(ctx)
		case err == nil:
		case p.step.aborts() || errors.Is(err, release.ErrRaced):
			return p, err
		case f.failure == nil:
			f.noteFailure(p.step, err, time.Now())
		}
	}
	return p, fmt.Errorf("the plan keeps asking for step %s; please report this as a bug", p.step)
}

func (r *reconciler) take(ctx context.Context, p plan) error {
	if p.state == stateGathering {
		return r.gatherer.take(ctx, p)
	}
	return r.executor.take(ctx, p)
}

// workerFor returns a worker that acts on a release as the HelmChart's user, and keeps no write in a dry run.
func (l *Loop) workerFor(f *facts, target release.Target) worker.Worker {
	owner := object.Owner{Release: target.Key()}
	return worker.Worker{
		Client:    l.deps.Client.As(f.status.User),
		Pool:      l.options.Pool,
		Preflight: &l.preflight,
		DryRun:    l.deps.Mode == reconcile.DryRun,
		Undo:      l.undoFor(f),
		Spares:    l.deps.Spares(owner),
		OnRecord:  l.histories.cache(target.Driver).Put,
		OnApply:   func(_ kube.Resource, ref object.Ref, result *kube.Object) { l.deps.Tracker.Wrote(owner, ref, result) },
	}
}
