package charts

import (
	"context"
	"slices"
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
	f.unready = unreadyOf(e.result)
	if !underReadyCheck(f) && len(f.unready) > 0 {
		f.memory.readyClock = readyClock{} // A revision that has failed is timed only while it is ready.
		return nil
	}
	// A watch is silent whether or not the cluster is up, so only an answer shows that it is.
	_, err := e.loop.workerFor(f, f.status.Target).Store(f.status.Target).History(ctx)
	found := foundNothing
	if err == nil {
		found = findingOf(f.unready)
	}
	clock := f.memory.readyClock.resumed(f.newest().Version, f.status.UnreadyFor.Duration)
	f.memory.readyClock = clock.looked(found, readyWithin(f), time.Now())
	if underReadyCheck(f) && found == foundUnready {
		f.status.waited(f.memory.readyClock.stored(readyWithin(f)))
	}
	return err
}

// unreadyOf includes the objects that could not be compared, as those may be absent.
func unreadyOf(result *reconcile.Result) []api.Remark {
	unready := slices.Clone(result.Unready)
	for _, ref := range result.Unchecked {
		if !slices.ContainsFunc(unready, func(r api.Remark) bool { return r.Ref == ref }) {
			unready = append(unready, api.Remark{Ref: ref, What: reconcile.UnknownNote})
		}
	}
	return unready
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
