package charts

import (
	"slices"
	"time"

	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/depends"
	"keelson.io/keelson/sync/internal/owners"
	"keelson.io/keelson/sync/internal/reconcile"
)

// timestampSlack allows for a deletion's timestamp, which is rounded down and by the server's clock.
const timestampSlack = 2 * time.Second

// RemovalOrder says which custom resources of other owners go before what self drops. before is its last report.
func (l *Loop) RemovalOrder(self object.Owner, droppedAt time.Time, lead time.Duration, before *api.Report) object.Removal {
	return l.moves.order(self, droppedAt, lead, before)
}

// orderFor is RemovalOrder for what a HelmChart's release at target deletes.
func (m moves) orderFor(f *facts, target release.Target) object.Removal {
	before := f.before()
	how := m.order(object.Owner{Release: target.Key()}, m.changedAt(f), f.origin.PruneDelay+deletionLead, &before)
	how.Since = how.Since.Add(-deletionLead)
	awaited := func(ref object.Ref) bool { return reconcile.Blames(&before, ref) }
	if h := f.spec.Chart; h != nil && !h.DeletionTimestamp.IsZero() {
		how.Since = h.DeletionTimestamp.Add(-deletionLead)
	} else if slices.ContainsFunc(how.After, awaited) {
		// A wait that an earlier process began goes on, though the time of its change is lost.
		how.Since = time.Time{}
	}
	return how
}

func (m moves) order(self object.Owner, droppedAt time.Time, lead time.Duration, before *api.Report) object.Removal {
	how := object.Removal{Patience: m.deps.Mode.Patience(), Since: m.deps.Client.Now().Add(-time.Since(droppedAt) - timestampSlack)}
	for _, o := range m.unwanted(self, object.Ref.IsCustom) {
		if _, taken := m.deps.Owners.Of(o.Ref).WantedByOther(o.From); taken {
			continue
		}
		var d departure
		if view := m.deps.RecordsOf(o.From); o.From.IsRelease() {
			d = releaseDeparture(view, o, m.isLeaving(o.From.Release))
		} else {
			d = fileDeparture(view, o, m.sources.Prunes(o.From.File, o.Ref))
		}
		switch {
		case d.goes:
			how.After = append(how.After, o.Ref)
		case d.refused && (owners.Together(m.deps.Changes.ChangedAt(d.owner), droppedAt, lead) || reconcile.Blames(before, o.Ref)):
			how.Staying = append(how.Staying, o.Ref)
		}
	}
	slices.SortFunc(how.After, object.Compare)
	slices.SortFunc(how.Staying, object.Compare)
	return how
}

// departure is what an owner's record says of an object that the owner no longer wants.
type departure struct {
	owner depends.Node
	// goes says that the object is about to be deleted, or has been; refused, that this is held or has failed.
	goes, refused bool
}

func fileDeparture(view api.View, o release.Offer, prunes bool) departure {
	d := departure{owner: depends.File(o.From.File), goes: prunes}
	for _, record := range view.Manifests {
		if record.Status.Name() == o.From.File {
			d.refused = reconcile.IsHeld(o.Ref, record.Spec, &record.Status.Report)
		}
	}
	return d
}

// releaseDeparture is told by leaving that the release is about to be uninstalled.
func releaseDeparture(view api.View, o release.Offer, leaving bool) departure {
	isOwner := func(r api.Remains) bool { return r.Target.Key() == o.From.Release }
	for _, record := range view.Releases {
		s := &record.Status
		if s.Target.Key() != o.From.Release && !slices.ContainsFunc(s.Remains, isOwner) {
			continue
		}
		held := reconcile.IsHeld(o.Ref, record.Spec, &s.Report)
		stopped := record.Spec.Suspend || s.State == api.Suspended || s.State == api.Failed || len(s.Contents.Held) > 0
		if held || stopped && !leaving {
			return departure{owner: depends.Chart(s.Key()), refused: held || reconcile.Blames(&s.Report, o.Ref)}
		}
	}
	return departure{goes: true}
}
