package charts

import (
	"cmp"
	"slices"
	"time"

	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/depends"
	"keelson.io/keelson/sync/internal/inputs"
	"keelson.io/keelson/sync/internal/queue"
	"keelson.io/keelson/sync/internal/reconcile"
)

// driftPolicy says what checkDrift does about edits by hand.
type driftPolicy struct {
	mode api.DriftMode
	// force puts every object back, and frozen none.
	force, frozen bool
}

// sweepPlan is what to do about the objects that one release no longer wants.
// Those in neither list stay on record, untouched.
type sweepPlan struct {
	target release.Target
	// current says that the objects are the Leftovers of the HelmChart's release, and not among its Remains.
	current bool
	delete  []object.Ref
	// forget has the objects that are now somebody else's concern.
	forget []object.Ref
	// hold, if not empty, is why each deletion needs approval.
	hold string
	// awaits is the status's next Awaits, and result says what the objects in neither list wait for.
	awaits []string
	result reconcile.Result
}

// planMaintenance follows the verdict on the release: it checks for drift, deletes
// leftovers and caps the history. None of that makes a revision.
func planMaintenance(f *facts, now time.Time) plan {
	p := plan{state: f.verdict.state}
	h := f.spec.Chart
	if f.verdict.silent || p.state == stateNotOurs || h != nil && h.DeletionTimestamp != nil {
		return p
	}
	frozen := f.sourceUnknown() || h != nil && (f.suspended() || f.unconfinedIn(f.key.Namespace) || f.foreignRelease())
	hasLeftovers := len(f.status.Remains) > 0 || f.leftoversDue() && len(f.status.Contents.Leftovers) > 0
	switch {
	case h != nil && (f.described() || failedReadyCheck(f)) && !f.done[checkDrift]:
		p.step = checkDrift
		p.drift = driftPolicy{mode: driftModeOf(f), force: f.forced(), frozen: frozen}
	case frozen:
	case hasLeftovers && !f.done[readLeftovers]:
		return need(readLeftovers)
	case hasLeftovers && !f.done[sweep]:
		p.step, p.sweeps = sweep, planSweeps(f, now)
	case h != nil && f.invalid == nil && len(f.history.revisions) > 0 && !f.newest().Unfinished():
		p.maxHistory = revisionsToKeep(f)
	}
	return p
}

func driftModeOf(f *facts) api.DriftMode {
	return cmp.Or(f.origin.Drift, f.process.drift).Or(f.spec.Chart.Annotations)
}

func planSweeps(f *facts, now time.Time) []sweepPlan {
	var sweeps []sweepPlan
	if leftovers := f.status.Contents.Leftovers; f.leftoversDue() && len(leftovers) > 0 {
		s := planSweep(f, f.status.Target, leftovers)
		s.current = true
		s.deferApproved(f)
		s.awaitArrivals(f, now)
		sweeps = append(sweeps, s)
	}
	for _, remains := range f.status.Remains {
		history, known := f.remainsHistories[remains.Target]
		switch {
		case !known, mayReinstall(f, remains.Target):
		case len(history) > 0 && history.Newest().Status != "uninstalling":
			// A release that someone has installed there since gives its objects the same marks.
			sweeps = append(sweeps, sweepPlan{target: remains.Target, forget: remains.Objects})
		default:
			s := planSweep(f, remains.Target, remains.Objects)
			s.deferApproved(f)
			sweeps = append(sweeps, s)
		}
	}
	return sweeps
}

// mayReinstall reports whether the HelmChart's next install is at target, and so may want the remains back.
func mayReinstall(f *facts, target release.Target) bool {
	return f.spec.Chart != nil && target == inputs.TargetOf(f.spec.Chart)
}

// deferApproved keeps a yes from deleting an object that a release which is under way may be about to want.
func (s *sweepPlan) deferApproved(f *facts) {
	if len(f.arrivals.Underway) == 0 {
		return
	}
	approved := map[string]bool{}
	for _, approval := range f.approvals {
		id, _ := object.ApprovedID(approval)
		approved[id] = true
	}
	var rest []object.Ref
	for _, ref := range s.delete {
		if approved[ref.ID()] || ref.MatchesAny(f.approvals) {
			s.result.Pending = append(s.result.Pending, ref.ID())
		} else {
			rest = append(rest, ref)
		}
	}
	if len(s.result.Pending) > 0 {
		s.delete, s.awaits = rest, depends.Strings(f.arrivals.Awaited)
		s.result.State, s.result.Note = api.Applying, f.arrivals.Note()
		s.result.Schedule(queue.Soon(f.arrivals.Poll()))
	}
}

// awaitArrivals deletes nothing while something that came with the change may still want or replace it.
func (s *sweepPlan) awaitArrivals(f *facts, now time.Time) {
	if len(s.delete) == 0 {
		return
	}
	s.hold, s.awaits = f.arrivals.Hold(), depends.Strings(f.arrivals.Awaited)
	note, pause := "pruning once the source has been still for a moment", f.stillAt.Sub(now)
	if len(f.arrivals.Underway) > 0 {
		note, pause = f.arrivals.Note(), f.arrivals.Poll()
	}
	if pause <= 0 {
		return
	}
	s.result.Schedule(queue.Soon(pause))
	// What is held already stays so meanwhile, or each restart would rewrite the record.
	before := f.before().Held
	s.delete = slices.DeleteFunc(s.delete, func(ref object.Ref) bool {
		i := slices.IndexFunc(before, func(h api.Hold) bool { return h.ID == ref.ID() })
		if i < 0 {
			s.result.State, s.result.Note = api.Applying, note
		} else if s.hold == "" || reconcile.AwaitsArrival(before[i]) {
			s.hold = before[i].Reason
		}
		return i < 0
	})
}

// planSweep spares what another owner wants. Such an object stays on record until that owner has it.
func planSweep(f *facts, target release.Target, refs []object.Ref) sweepPlan {
	s := sweepPlan{target: target}
	for _, ref := range refs {
		other, wanted := f.otherOwners[ref]
		if !wanted {
			s.delete = append(s.delete, ref)
		} else if other.recorded {
			s.forget = append(s.forget, ref)
		}
	}
	return s
}
