package charts

import (
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/apply/undo"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/reconcile"
)

// moveRef names a release's move in holds and approvals.
func moveRef(from release.Target) object.Ref {
	return object.Ref{Kind: "Release", Namespace: from.Namespace, Name: from.Name}
}

// moveStep binds a yes to this HelmChart's move between these two places.
func moveStep(f *facts, from, to release.Target) string {
	return object.Step(string(f.spec.Chart.UID) + " " + from.Key().String() + " " + to.Key().String())
}

// describePending notes the approvals whose steps are still ahead: the reconcile
// got to none of them, and the release was not tried with another spec.
func describePending(f *facts, result *reconcile.Result) {
	switch f.verdict.state {
	case stateUpToDate, stateNoChart, stateGone:
		if !keepsReport(f) {
			return
		}
	}
	if f.stored == nil || f.stored.Status.Spec != f.status.Spec {
		return
	}
	passed := map[string]bool{}
	if f.deployed != nil {
		for _, o := range f.deployed.result.Outcomes {
			passed[o.ID()] = o.Done()
		}
	}
	for _, approval := range f.approvals {
		id, bound := object.ApprovedID(approval)
		if bound && !passed[id] {
			result.Pending = append(result.Pending, id)
		}
	}
}

// undoFor says on whose account the release's objects are deleted.
func (l *Loop) undoFor(f *facts) undo.Options {
	options := l.deps.Undo
	options.Cause = undo.Cause{File: f.status.File, Revision: f.origin.Revision, HelmChart: f.key.String()}
	return options
}

func (e *moveError) hold() api.Hold { return api.Hold{ID: e.id, Reason: e.Error(), Step: e.step} }
