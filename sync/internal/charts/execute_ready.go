package charts

import (
	"context"
	"slices"
	"strings"
	"time"

	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/reconcile"
)

// readHealth finds the newest revision's unready objects, and advances its clock.
func (e executor) readHealth(ctx context.Context) error {
	f := e.facts
	e.result = &reconcile.Result{} // The report gets the same remarks from planMaintenance's check.
	e.checkDrift(ctx, driftPolicy{mode: driftModeOf(f), frozen: true})
	f.unready = e.result.Unready
	if !underReadyCheck(f) || len(f.unready) == 0 {
		return nil
	}
	// A watch is silent whether or not the cluster is up, so only an answer shows that it is.
	_, err := e.loop.workerFor(f, f.status.Target).Store(f.status.Target).History(ctx)
	unknown := func(r api.Remark) bool { return !r.Failing && strings.HasPrefix(r.What, reconcile.UnknownNote) }
	answered := err == nil && !slices.ContainsFunc(f.unready, unknown)
	clock := f.memory.readyClock.resumed(f.newest().Version, f.status.UnreadyFor.Duration)
	f.memory.readyClock = clock.looked(answered, readyWithin(f), time.Now())
	f.status.waited(f.memory.readyClock.stored(readyWithin(f)))
	return err
}

// endReadyCheck puts the verdict on the newest revision in Helm's record.
func (e executor) endReadyCheck(ctx context.Context, p plan) (err error) {
	f, newest := e.facts, e.facts.newest()
	store, failure := e.loop.workerFor(f, f.status.Target).Store(f.status.Target), e.result.Clean(p.reason)
	var summary *release.Summary
	if p.step == markReady {
		summary, err = store.MarkReady(ctx, newest)
	} else {
		summary, err = store.MarkUnready(ctx, newest, failure)
	}
	if err != nil {
		return err
	}
	f.status.readyCheckEnded(summary, failure)
	earlier := f.history.revisions[:len(f.history.revisions)-1]
	f.history.revisions = append(slices.Clone(earlier), summary.Revision)
	return nil
}
