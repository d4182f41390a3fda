package reconcile

import (
	"slices"

	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/sync/api"
)

// Spares gives the applier's hook of that name: it says why a yes to a Namespace or
// a CRD does not cover an object that would go with it. A release knows best what it
// states itself, as its record is behind during an operation.
func (d *Deps) Spares(self object.Owner) func(ref object.Ref, data bool) string {
	return func(ref object.Ref, data bool) string {
		claims := d.Owners.Of(ref)
		for _, owner := range claims.WantedBy {
			if owner != self || self.IsFile() {
				return "which " + owner.String() + " states"
			}
		}
		for _, owner := range claims.RecordedBy {
			if owner == self && !data {
				continue
			}
			spec, report := recordOf(d.RecordsOf(owner), owner)
			if why := sparedBy(ref, data, spec, report); why != "" {
				return why
			}
		}
		return ""
	}
}

// sparedBy judges an object that a record lists and that nobody is known to state.
func sparedBy(ref object.Ref, data bool, spec api.Spec, report api.Report) string {
	i := slices.IndexFunc(report.Held, func(h api.Hold) bool { return h.ID == ref.ID() })
	switch {
	case report.State == api.Orphaned, i >= 0 && report.Held[i].ApprovedBy(bind(spec.Approved, report.Held)):
		return ""
	case data, i >= 0:
		return "which needs a yes of its own"
	case slices.Contains([]api.State{api.Failed, api.Waiting, api.Suspended, api.Skipped}, report.State):
		return "which its file or chart has not given up"
	}
	return ""
}

func recordOf(view api.View, owner object.Owner) (api.Spec, api.Report) {
	for _, m := range view.Manifests {
		if m.Status.Name() == owner.File {
			return m.Spec, m.Status.Report
		}
	}
	isOwner := func(r api.Remains) bool { return r.Target.Key() == owner.Release }
	for _, r := range view.Releases {
		if owner.IsRelease() && (r.Status.Target.Key() == owner.Release || slices.ContainsFunc(r.Status.Remains, isOwner)) {
			return r.Spec, r.Status.Report
		}
	}
	return api.Spec{}, api.Report{}
}
