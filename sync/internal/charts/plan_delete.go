package charts

import (
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/inputs"
	"keelson.io/keelson/sync/internal/jobs"
	"keelson.io/keelson/sync/internal/queue"
)

const (
	// dependentsGrace is how long a deleted HelmChart waits to learn whether its dependents are deleted too.
	dependentsGrace = time.Second
	dependentsPoll  = 200 * time.Millisecond
)

// planMove ends the release in its old place first, so that no forgotten copy runs on.
func planMove(f *facts, now time.Time) plan {
	from, to := f.status.Target, inputs.TargetOf(f.spec.Chart)
	if f.done[purge] || f.uninstalled == nil && !f.hasRelease() {
		return needHistory(to)
	}
	ref := moveRef(from)
	move := &moveError{id: ref.ID(), step: moveStep(f, from, to), from: from, to: to}
	if !ref.MatchesAny(f.approvals) && !move.hold().ApprovedBy(f.approvals) {
		return plan{state: stateMoveHeld, err: move}
	}
	return planUninstall(f, stateMoving, "it moves to namespace "+to.Namespace, now)
}

// planDeletion is for a HelmChart that only its finalizer keeps.
func planDeletion(f *facts, now time.Time) plan {
	if p, waiting := planDeletionDelay(f, now); waiting {
		return p
	}
	target := f.status.Target
	if target.Name == "" && f.deployable() {
		target = inputs.TargetOf(f.spec.Chart)
	}
	finish := func(why string) plan { return plan{state: stateDeleting, step: removeFinalizer, reason: why} }
	switch why := neverUninstalled(f, target); {
	case f.failure != nil:
		return unlessAccountLost(f, planFailure(f, now))
	case f.done[purge]:
		return finish("")
	case f.uninstalled != nil: // All that follows has been settled.
	case why != "":
		return finish("its release stays, as " + why)
	case !f.done[readInputs]:
		return need(readInputs) // A delete hook's error may quote a secret.
	case !f.done[readHistory]:
		return needHistory(target)
	case !f.done[checkDeletion]:
		return need(checkDeletion)
	case f.deletion.successor.Name != "":
		return finish("its release stays, as HelmChart " + f.deletion.successor.String() + " wants it")
	case f.foreignRelease():
		return finish("its release stays, as Keelson never installed it")
	case f.deletion.crdDeleting:
		// Deleting the CRD deletes every HelmChart, which nobody means as "uninstall all".
		return finish("its release stays, as the HelmChart CRD is being deleted")
	}
	return unlessAccountLost(f, planUninstall(f, stateDeleting, "the HelmChart is deleted", now))
}

// planDeletionDelay finds what a deleted HelmChart must wait for before anything is decided about its release.
func planDeletionDelay(f *facts, now time.Time) (p plan, waiting bool) {
	keep := f.annotation(api.KeepReleaseAnnotation) == "true"
	waited, dependent := now.Sub(f.memory.deletedAt), f.surroundings.leavingDependent
	switch {
	case f.suspended() && !keep:
		return plan{state: stateSuspended, reason: "deleted while suspended; it is uninstalled once it is resumed"}, true
	case f.sourceUnknown() && !keep:
		return waitFor(stateWaitingForSource, "deleted, and uninstalled once its source can be read, as that may suspend it; "+
			"to keep the release instead, annotate the HelmChart "+api.KeepReleaseAnnotation+"=true"), true
	case f.done[readInputs]:
		return plan{}, false // The work has begun, and a new dependent must not cut it short.
	case f.surroundings.hasDependents && waited < dependentsGrace:
		return plan{state: stateWaitingForDependents, silent: true, next: queue.Soon(dependentsPoll)}, true
	case dependent != "" && waited < f.settings.Timeout:
		why := "deleted, and uninstalled once " + string(dependent) + " has gone, which depends on it"
		return plan{state: stateWaitingForDependents, reason: why, next: queue.Soon(dependentsPoll)}, true
	}
	return plan{}, false
}

// neverUninstalled says why a deleted HelmChart's release stays whatever the cluster holds, if it does.
func neverUninstalled(f *facts, target release.Target) string {
	version := f.spec.Chart.Spec.HelmVersion
	switch {
	case f.annotation(api.KeepReleaseAnnotation) == "true":
		return "it is annotated " + api.KeepReleaseAnnotation
	case target.Name == "", version != "" && version != "v3" && f.status.Revision == 0:
		return "Keelson never installed it"
	case f.unconfinedIn(f.key.Namespace):
		return "it names no service account to uninstall with"
	}
	return ""
}

// unlessAccountLost returns p, but gives up on a release whose service account has
// gone with its namespace, as the namespace's deletion would otherwise never end.
func unlessAccountLost(f *facts, p plan) plan {
	refused := f.status.User != "" && apierrors.IsForbidden(p.err)
	switch {
	case refused && !f.done[readNamespace]:
		return need(readNamespace)
	case refused && f.namespaceEnding:
		why := "what is left of its release stays, as its service account went with its namespace"
		return plan{state: stateDeleting, step: removeFinalizer, reason: why}
	}
	return p
}

// planUninstall uninstalls, records what had to be left, and only then drops Helm's records.
func planUninstall(f *facts, s state, reason string, now time.Time) plan {
	p := plan{state: s, reason: reason}
	switch {
	case f.uninstalled == nil:
		return planUninstallAttempt(f, p, now)
	case len(f.uninstalled.result.State.Leftovers) > 0 && !f.done[saveRemains]:
		p.step = saveRemains
	default:
		p.step = purge
	}
	return p
}

func planUninstallAttempt(f *facts, p plan, now time.Time) plan {
	if backoff, active := planBackoff(f, now); active {
		return backoff
	}
	if !f.done[listHistory] {
		return need(listHistory)
	}
	inJob, err := wantsJob(f)
	inJob = inJob && len(f.history.revisions) > 0
	if inJob && !f.done[readNamespace] {
		return need(readNamespace)
	}
	p.inJob = inJob && !f.namespaceEnding // No Job can start in a namespace that is going.
	if p.inJob && !f.process.jobsAvailable {
		err = jobs.ErrUnavailable
	}
	if err != nil {
		return plan{state: stateInvalid, err: &operationError{action: uninstallAction, err: err}}
	}
	p.step, p.progress = uninstall, progressOf(f, release.Decision{Action: uninstallAction})
	return p
}
