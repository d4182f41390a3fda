package charts

import (
	"cmp"
	"time"

	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/inputs"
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
}

// planMaintenance follows the verdict on the release: it checks for drift, deletes
// leftovers and caps the history. None of that makes a revision.
func planMaintenance(f *facts, _ time.Time) plan {
	p := plan{state: f.verdict.state}
	h := f.spec.Chart
	if f.verdict.silent || p.state == stateNotOurs || h != nil && h.DeletionTimestamp != nil {
		return p
	}
	frozen := f.sourceUnknown() || h != nil && (f.suspended() || f.unconfinedIn(f.key.Namespace) || f.foreignRelease())
	hasLeftovers := len(f.status.Remains) > 0 || f.described() && len(f.status.Contents.Leftovers) > 0
	switch {
	case h != nil && (f.described() || failedReadyCheck(f)) && !f.done[checkDrift]:
		p.step = checkDrift
		p.drift = driftPolicy{mode: driftModeOf(f), force: f.forced(), frozen: frozen}
	case frozen:
	case hasLeftovers && !f.done[readLeftovers]:
		return need(readLeftovers)
	case hasLeftovers && !f.done[sweep]:
		p.step, p.sweeps = sweep, planSweeps(f)
	case h != nil && f.invalid == nil && len(f.history.revisions) > 0 && !f.newest().Unfinished():
		p.maxHistory = revisionsToKeep(f)
	}
	return p
}

func driftModeOf(f *facts) api.DriftMode {
	return cmp.Or(f.origin.Drift, f.process.drift).Or(f.spec.Chart.Annotations)
}

func planSweeps(f *facts) []sweepPlan {
	var sweeps []sweepPlan
	if leftovers := f.status.Contents.Leftovers; f.described() && len(leftovers) > 0 {
		s := planSweep(f, f.status.Target, leftovers)
		s.current = true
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
			sweeps = append(sweeps, planSweep(f, remains.Target, remains.Objects))
		}
	}
	return sweeps
}

// mayReinstall reports whether the HelmChart's next install is at target, and so may want the remains back.
func mayReinstall(f *facts, target release.Target) bool {
	return f.spec.Chart != nil && target == inputs.TargetOf(f.spec.Chart)
}

// planSweep spares what a file wants. Such an object stays on record until the file's record lists it.
func planSweep(f *facts, target release.Target, refs []object.Ref) sweepPlan {
	s := sweepPlan{target: target}
	for _, ref := range refs {
		claim, wanted := f.fileClaims[ref]
		if !wanted {
			s.delete = append(s.delete, ref)
		} else if claim.recorded {
			s.forget = append(s.forget, ref)
		}
	}
	return s
}
