package charts

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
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
	if f.annotation(api.ReadyWithinAnnotation) != "" || f.status.Contents.ReadyCheck == nil {
		return f.settings.ReadyWithin
	}
	return cmp.Or(f.settings.ReadyWithin, f.status.Contents.ReadyCheck.Within)
}

func isUnknown(r api.Remark) bool { return strings.HasPrefix(r.What, reconcile.UnknownNote) }

// findingOf takes an object whose state is not known as no evidence either way.
func findingOf(unready []api.Remark) finding {
	switch {
	case len(unready) == 0:
		return foundReady
	case slices.ContainsFunc(unready, func(r api.Remark) bool { return !isUnknown(r) }):
		return foundUnready
	}
	return foundNothing
}

// steadyLeft is how much longer a revision that is ready must stay so.
func steadyLeft(f *facts) time.Duration {
	return steadyTime(readyWithin(f)) - f.memory.readyClock.readyFor()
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
	case len(f.unready) == 0 && steadyLeft(f) <= 0:
		p.step = markReady
	case mayRecover:
		return planRollback(f, now)
	case readyWithin(f) == 0:
		p.step = markReady
	case len(f.unready) == 0 && decide(f, now).Action == release.Upgrade:
		p.silent, p.next = true, queue.Soon(nextReadyCheck(f).After)
		p.reason = "the upgrade must know whether it can return to this revision"
		return p, true
	case findingOf(f.unready) == foundUnready && f.memory.readyClock.used >= readyWithin(f):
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
	known := slices.DeleteFunc(slices.Clone(f.unready), isUnknown)
	worst := known[max(slices.IndexFunc(known, func(r api.Remark) bool { return r.Failing }), 0)]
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
	case f.spec.Chart == nil || !underReadyCheck(f) && !failedReadyCheck(f):
	case underReadyCheck(f) && f.deployed != nil && f.deployed.err == nil:
		return queue.Soon(0)
	case !f.done[readHealth]:
	case len(f.unready) == 0:
		return nextLook(f, steadyLeft(f))
	case underReadyCheck(f):
		return nextLook(f, readyWithin(f)-f.memory.readyClock.used)
	}
	return queue.Next{}
}

// nextLook comes no later than a verdict that is still ahead.
func nextLook(f *facts, verdictIn time.Duration) queue.Next {
	after := lookInterval(readyWithin(f))
	if verdictIn > 0 {
		after = min(after, verdictIn)
	}
	return queue.Next{After: after, Busy: f.process.mode != reconcile.Daemon}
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
