package charts

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/queue"
	"keelson.io/keelson/sync/internal/reconcile"
)

// underReadyCheck reports whether the newest revision is deployed, and has yet to be seen ready.
func underReadyCheck(f *facts) bool { return f.described() && f.status.Contents.ReadyCheck != nil }

// failedReadyCheck reports whether the newest revision was applied whole, and was not ready in time.
func failedReadyCheck(f *facts) bool {
	return f.newest().Unready && f.newest().Version == f.status.RecordVersion
}

// readyWithin is the time that a revision under check has. Only the annotation can lift
// the limit, so that a keelson sync without the daemon's flags doesn't.
func readyWithin(f *facts) time.Duration {
	if f.annotation(api.ReadyWithinAnnotation) != "" {
		return f.settings.ReadyWithin
	}
	return cmp.Or(f.settings.ReadyWithin, f.status.Contents.ReadyCheck.Within)
}

// planReadyCheck judges the newest revision by the health of its objects. It comes before
// any decision on the release, so that the next revision knows whether this one worked.
func planReadyCheck(f *facts, now time.Time) (p plan, pending bool) {
	mayRecover := failedReadyCheck(f) && !f.settings.Abort
	p = plan{state: stateCheckingReady}
	switch {
	case f.process.mode == reconcile.DryRun:
		return plan{}, false
	case !underReadyCheck(f) && !mayRecover:
		return planRollback(f, now)
	case !f.done[readHealth]:
		p.step = readHealth
	case len(f.unready) == 0:
		p.step = markReady
	case mayRecover:
		return planRollback(f, now)
	case readyWithin(f) == 0:
		p.step = markReady
	case f.memory.readyClock.used >= readyWithin(f):
		p.step, p.reason = markUnready, describeUnready(f)
	}
	return p, p.step != ""
}

// planRollback undoes a revision that was not ready in time, even if the inputs have changed
// since: the upgrade to those may be one that can't be downloaded or rendered.
func planRollback(f *facts, now time.Time) (p plan, pending bool) {
	to := f.history.revisions.Fallback(f.status.Contents.ReadyCheck)
	var last *operationError
	refused := errors.As(f.memory.attempt.err, &last) && last.action == release.Rollback
	if !failedReadyCheck(f) || !f.settings.RollBack || to == 0 || f.forced() || refused {
		return plan{}, false
	}
	reason := fmt.Sprintf("revision %d failed", f.newest().Number)
	return planDeploy(f, release.Decision{Action: release.Rollback, To: to, Reason: reason}, now), true
}

// describeUnready names the object that says most: one that is failing, if any is.
func describeUnready(f *facts) string {
	worst := f.unready[max(slices.IndexFunc(f.unready, func(r api.Remark) bool { return r.Failing }), 0)]
	text := fmt.Sprintf("revision %d was not ready within %s: %s: %s", f.newest().Number, readyWithin(f), worst.Ref, worst.What)
	if more := len(f.unready) - 1; more > 0 {
		text += fmt.Sprintf(" (and %d more)", more)
	}
	return text
}

// nextReadyCheck keeps the clock of a revision under check running. A single sync stays for the verdict.
func nextReadyCheck(f *facts) queue.Next {
	switch {
	case f.deployed != nil && f.deployed.err == nil && f.deployed.history.Newest().Unready:
		return queue.Soon(0) // A rollback may have gone ahead of an upgrade.
	case f.spec.Chart == nil || !underReadyCheck(f):
	case f.deployed != nil && f.deployed.err == nil:
		return queue.Soon(0)
	case f.done[readHealth]:
		within := readyWithin(f)
		left := max(within-f.memory.readyClock.used, time.Millisecond)
		return queue.Next{After: min(lookInterval(within), left), Busy: f.process.mode != reconcile.Daemon}
	}
	return queue.Next{}
}

// newReadyCheck is what the next install or upgrade must pass, or nil.
func newReadyCheck(f *facts) *release.ReadyCheck {
	if f.settings.ReadyWithin == 0 {
		return nil
	}
	return &release.ReadyCheck{Within: f.settings.ReadyWithin, Fallback: f.history.revisions.Fallback(f.status.Contents.ReadyCheck)}
}

// revisionsToKeep goes past the limit for as long as a rollback may need an older revision.
func revisionsToKeep(f *facts) int {
	check, revisions := f.status.Contents.ReadyCheck, f.history.revisions
	if check == nil || !f.settings.RollBack {
		return f.settings.MaxHistory
	}
	at := slices.IndexFunc(revisions, func(r release.Revision) bool { return r.Number == check.Fallback })
	if at < 0 {
		return f.settings.MaxHistory
	}
	return max(f.settings.MaxHistory, len(revisions)-at)
}
