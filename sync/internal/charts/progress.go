package charts

import (
	"context"
	"sync"
	"time"

	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/reconcile"
)

// slowStep is when a step has run long enough to show in the status.
const slowStep = time.Second

// progress says how a step shows in the status if it turns out to be slow. The zero value doesn't show.
type progress struct {
	message string
	// onceRecorded waits for a pending revision. Until there is one, the step may
	// only be running into what stopped the last attempt.
	onceRecorded bool
}

// progressOf is part of a plan. A retry is no news.
func progressOf(f *facts, decision release.Decision) progress {
	before := f.before().State
	if f.lastFailure() != nil || before == api.Failed && decision.Resume {
		return progress{}
	}
	stopped := before == api.Failed || before == api.Waiting
	return progress{message: string(decision.Action) + " under way", onceRecorded: stopped && decision.Action != uninstallAction}
}

// progressWriter puts a slow step in the record and on the HelmChart.
type progressWriter struct {
	record    *reconcile.Record[api.ReleaseStatus]
	helmChart *chartWriter
	histories *histories
}

// start returns at once. The caller must leave the record alone until it has called stop.
func (w progressWriter) start(ctx context.Context, p progress, current api.ReleaseStatus) (stop func()) {
	if p.message == "" {
		return func() {}
	}
	done := make(chan struct{})
	var writing sync.WaitGroup
	writing.Go(func() {
		if !w.awaitNews(ctx, p, current.Target, done) {
			return
		}
		reconcile.MarkApplying(&current.Report, p.message)
		w.write(ctx, current)
	})
	return func() {
		close(done)
		writing.Wait()
	}
}

// write drops its errors. The end of the reconcile writes both objects again, and reports any.
func (w progressWriter) write(ctx context.Context, current api.ReleaseStatus) {
	if w.record.Save(ctx, current) == nil {
		_ = w.helmChart.setConditions(ctx, conditionsFor(&current.Report, current))
	}
}

// awaitNews is false if the step is done first.
func (w progressWriter) awaitNews(ctx context.Context, p progress, target release.Target, done <-chan struct{}) bool {
	for {
		select {
		case <-done:
			return false
		case <-time.After(slowStep):
		}
		if !p.onceRecorded {
			return true
		}
		if revisions, _ := w.histories.of(ctx, target); revisions.Newest().Unfinished() {
			return true
		}
	}
}
