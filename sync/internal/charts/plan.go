package charts

import (
	"time"

	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/source/chart"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/inputs"
	"keelson.io/keelson/sync/internal/queue"
	"keelson.io/keelson/sync/internal/reconcile"
	"keelson.io/keelson/sync/internal/worker"
)

// state names the situation that a HelmChart is in.
type state string

const (
	// stateGathering needs a costly fact before more can be said.
	stateGathering state = "Gathering"

	stateGone            state = "Gone"
	stateNotOurs         state = "NotOurs"
	stateUnclaimed       state = "Unclaimed"
	stateJobLeft         state = "JobLeft"
	stateWaitingForFiles state = "WaitingForFiles"
	stateSuspended       state = "Suspended"
	// stateSourceUnknown freezes the release, and keeps what the record last said of it.
	stateSourceUnknown state = "SourceUnknown"
	// stateWaitingForSource has a change to make, which the unreadable source may forbid.
	stateWaitingForSource state = "WaitingForSource"

	stateInvalid  state = "Invalid"
	stateNoChart  state = "NoChart"
	stateConflict state = "Conflict"
	stateMoveHeld state = "MoveHeld"
	stateMoving   state = "Moving"
	// stateWaitingForRival is a conflict that ends by itself, as when a HelmChart changes its own namespace.
	stateWaitingForRival state = "WaitingForRival"

	stateWaitingForSecret     state = "WaitingForSecret"
	stateWaitingForDependency state = "WaitingForDependency"
	stateWaitingForArchive    state = "WaitingForArchive"
	stateWaitingForWriter     state = "WaitingForWriter"
	stateHeld                 state = "Held"
	stateBackingOff           state = "BackingOff"
	stateDeploy               state = "Deploy"
	stateUpToDate             state = "UpToDate"
	// stateCheckingReady has a revision that has yet to pass its ReadyCheck.
	stateCheckingReady state = "CheckingReady"
	// stateStalled has failed, and the HelmChart's policy says not to try again.
	stateStalled state = "Stalled"
	// stateFailed follows a step that failed in this reconcile.
	stateFailed state = "Failed"

	stateWaitingForDependents state = "WaitingForDependents"
	stateDeleting             state = "Deleting"
)

// step is one thing to do before planning again.
type step string

// These steps gather a costly fact.
const (
	readInputs  step = "readInputs"
	findRelease step = "findRelease"
	// readHistory reads the watch's copy, and listHistory asks the API server.
	readHistory step = "readHistory"
	listHistory step = "listHistory"
	readNewest  step = "readNewest"
	readAdopted step = "readAdopted"
	// useLocalArchive and resolveArchive settle which archive the release is to have, and fetchArchive gets that one.
	useLocalArchive step = "useLocalArchive"
	resolveArchive  step = "resolveArchive"
	fetchArchive    step = "fetchArchive"
	checkHolds      step = "checkHolds"
	// reread gets the values and the history past the watches, just before a change.
	reread        step = "reread"
	checkDeletion step = "checkDeletion"
	readNamespace step = "readNamespace"
	readLeftovers step = "readLeftovers"
)

// These steps change the cluster, or are dry runs of that.
const (
	removeJobs      step = "removeJobs"
	settleJobs      step = "settleJobs"
	claimChart      step = "claimChart"
	handOver        step = "handOver"
	deploy          step = "deploy"
	uninstall       step = "uninstall"
	saveRemains     step = "saveRemains"
	purge           step = "purge"
	removeFinalizer step = "removeFinalizer"
	checkDrift      step = "checkDrift"
	sweep           step = "sweep"
	// readHealth changes nothing, but shares its work with checkDrift.
	readHealth  step = "readHealth"
	markReady   step = "markReady"
	markUnready step = "markUnready"
)

// aborts reports whether the step's failure ends the reconcile with no report.
func (s step) aborts() bool {
	switch s {
	case removeJobs, settleJobs, claimChart, handOver, checkDeletion, saveRemains, removeFinalizer:
		return true
	case readHealth, markReady, markUnready:
		return true
	}
	return false
}

// backsOff reports whether the step is too costly to repeat at every event once it has failed.
func (s step) backsOff() bool {
	switch s {
	case resolveArchive, fetchArchive, reread, listHistory, uninstall, purge:
		return true
	}
	return false
}

// plan is what to do next about a HelmChart. With a step, planning goes on once
// that has been taken. With none, the plan is the verdict to report.
type plan struct {
	state  state
	reason string
	step   step

	// What the step works on.

	target   release.Target
	pin      chart.Pin
	decision release.Decision
	inJob    bool
	progress progress
	drift    driftPolicy
	sweeps   []sweepPlan

	// What the verdict reports.

	// err is why the release is not as wanted.
	err  error
	next queue.Next
	// retry asks for another reconcile, after a pause that grows.
	retry bool
	// silent leaves the record as it is, as the situation will pass in a moment.
	silent bool
	// maxHistory, if not 0, is how many revisions to keep once the report is saved.
	maxHistory int
}

// filesPoll is how often a release asks whether the files that it waits for have been applied.
const filesPoll = 100 * time.Millisecond

func need(s step) plan { return plan{state: stateGathering, step: s} }

func needHistory(target release.Target) plan {
	return plan{state: stateGathering, step: readHistory, target: target}
}

func waitFor(s state, what string) plan { return plan{state: s, err: &object.WaitingError{For: what}} }

// planChart is the root of every decision about a release.
func planChart(f *facts, now time.Time) plan {
	h := f.spec.Chart
	switch {
	case f.claim != ours && f.stored != nil && f.process.hasJobImage && !f.done[removeJobs]:
		return plan{state: stateJobLeft, step: removeJobs, reason: "whoever has the HelmChart next must find no Job of Keelson's"}
	case h == nil:
		return plan{state: stateGone}
	case f.claim == notOurs:
		return planNotOurs(f)
	case mayHaveJobLeft(f):
		inJob, _ := wantsJob(f) // A wrong annotation is reported when there is work for a Job.
		return plan{state: stateJobLeft, step: settleJobs, inJob: inJob, reason: "Job " + h.Status.JobName + " may still be at work"}
	case h.DeletionTimestamp != nil:
		return planDeletion(f, now)
	case f.incoming:
		return plan{state: stateWaitingForFiles, silent: true, next: queue.Soon(filesPoll), reason: "a file is bringing what it needs"}
	case now.Before(f.quietAt):
		return plan{state: stateWaitingForFiles, silent: true, next: queue.Soon(f.quietAt.Sub(now)), reason: "a config may follow"}
	case !f.done[claimChart] && (f.claim == claimable || !hasFinalizer(h)):
		return plan{state: stateUnclaimed, step: claimChart}
	}
	return planRelease(f, now)
}

func planNotOurs(f *facts) plan {
	p := plan{state: stateNotOurs, reason: claimantOf(f.spec.Chart)}
	if f.stored != nil && !f.done[handOver] {
		p.step = handOver
	}
	return p
}

// mayHaveJobLeft is true once in each term as leader, and after a Job was lost sight of.
func mayHaveJobLeft(f *facts) bool {
	unsettled := f.memory.jobs.SettledTerm != f.process.term
	return f.claim == ours && f.spec.Chart.Status.JobName != "" && unsettled && len(f.done) == 0
}

// planRelease is for a HelmChart that is ours and in force.
func planRelease(f *facts, now time.Time) plan {
	if f.failure != nil {
		return planFailure(f, now)
	}
	if f.deployed != nil {
		return planAfterDeploy(f, now)
	}
	if p, pending := planObservation(f); pending {
		return p
	}
	switch {
	case f.suspended() && (f.invalid == nil || f.status.Target.Name != ""):
		return plan{state: stateSuspended, reason: reconcile.SuspendedNote}
	case f.sourceUnknown():
		return planSourceUnknown(f, now)
	case f.invalid != nil:
		return plan{state: stateInvalid, err: f.invalid}
	case !f.spec.NamesChart():
		return plan{state: stateNoChart, reason: "it has neither chart nor chartContent, so it is ignored"}
	case f.status.Target != inputs.TargetOf(f.spec.Chart):
		return planMove(f, now)
	case worker.IsWaiting(f.inputs.valuesErr):
		return plan{state: stateWaitingForSecret, err: f.inputs.valuesErr}
	case f.inputs.valuesErr != nil:
		// No watch tells when a Secret that could not be read can be.
		return plan{state: stateInvalid, err: f.inputs.valuesErr, retry: true}
	}
	if p, pending := planReadyCheck(f, now); pending {
		return p
	}
	return planRevision(f, now)
}

// planObservation finds the release and brings the status up to it, whether or not anything may change.
func planObservation(f *facts) (p plan, pending bool) {
	located := f.status.Target.Name != ""
	switch {
	case !f.done[readInputs]:
		// First, so that the secrets are known before any error can quote one.
		return need(readInputs), true
	case !located && !f.deployable():
		return plan{}, false
	case !located && !f.done[findRelease]:
		return need(findRelease), true
	case !located && f.elsewhere.Name != "" && !f.unconfinedIn(f.elsewhere.Namespace):
		return needHistory(f.elsewhere), true
	case !located:
		return needHistory(inputs.TargetOf(f.spec.Chart)), true
	case !f.done[readHistory]:
		return needHistory(f.status.Target), true
	case f.history.rivalLeaving:
		return waitFor(stateWaitingForRival, "it takes over the release once HelmChart "+f.history.rival.String()+" has been pruned"), true
	case f.history.rival.Name != "":
		return plan{state: stateConflict, err: conflictError(f.status.Target, f.history.rival)}, true
	case f.history.unread:
		return need(readNewest), true
	}
	return plan{}, false
}

// planSourceUnknown changes nothing, as the source may suspend the release. It
// reports a release as applied only on the same evidence as at any other time.
func planSourceUnknown(f *facts, now time.Time) plan {
	const why = "its source can't be read, so nothing changes until it can"
	frozen := plan{state: stateSourceUnknown, reason: why, next: queue.Next{Blocked: true}}
	switch f.before().State {
	case api.Failed, api.Held, api.Waiting, api.Skipped:
		return frozen
	}
	sameChart := f.status.Target == inputs.TargetOf(f.spec.Chart) && f.status.Reference == f.spec.Reference()
	if f.deployable() && sameChart && f.inputs.valuesErr == nil {
		frozen.decision = decide(f, now)
	}
	if frozen.decision.Action != release.NoOp {
		return waitFor(stateWaitingForSource, why)
	}
	return frozen
}

// planFailure reports the step that failed.
func planFailure(f *facts, now time.Time) plan {
	p := plan{state: stateFailed, err: f.failure.err}
	if f.failure.step.backsOff() {
		p.next = f.memory.attempt.next(now)
	} else {
		p.retry = true
	}
	return p
}

// planBackoff repeats the last failure while it is too soon for another attempt.
func planBackoff(f *facts, now time.Time) (p plan, active bool) {
	last := f.memory.attempt
	if !last.backoff.Active(now) || f.lastFailure() == nil {
		return plan{}, false
	}
	// Whatever woke a release that is waiting may be what it waits for.
	if worker.IsWaiting(last.err) || last.refusal.mayBeOver(f.surroundings) {
		return plan{}, false
	}
	return plan{state: stateBackingOff, err: last.err, next: last.next(now)}, true
}
