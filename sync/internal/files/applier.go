package files

import (
	"context"
	"errors"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/undo"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/dryrun"
)

// applier writes a file's objects. With an overlay it is a dry run, in which
// what other dry runs would have created counts as being there.
type applier struct {
	*object.Applier
	overlay *dryrun.Overlay
}

func (l *Loop) newApplier(f *facts, overlay *dryrun.Overlay) applier {
	owner, approvals := l.catalog.owner(f.name), f.approvals
	copies := undo.Store{Client: l.deps.Client, Options: l.deps.Undo}
	copies.File = f.name
	if f.source.snapshot != nil {
		copies.Revision = f.source.snapshot.Revision
	}
	return applier{overlay: overlay, Applier: copies.Attach(&object.Applier{
		Client:    l.deps.Client,
		Owner:     owner,
		DryRun:    overlay != nil,
		Claim:     l.checkTakeover,
		Approved:  func(ref object.Ref) bool { return ref.MatchesAny(approvals) },
		Approvals: approvals,
		Spares:    l.deps.Spares(owner),
		Wrote: func(_ kube.Resource, ref object.Ref, result *kube.Object) {
			l.deps.Tracker.Wrote(owner, ref, result)
			if api.IsHelmKind(ref) {
				l.charts.Wrote(ref, result)
			}
		},
		Autoscaled: l.deps.Owners.IsAutoscaled,
	})}
}

// write applies the items, and returns their outcomes in the same order.
func (a applier) write(ctx context.Context, items []object.Item) []object.Outcome {
	outcomes := a.applyAll(ctx, items)
	if a.overlay == nil {
		return outcomes
	}
	for i, o := range outcomes {
		outcomes[i] = a.resolve(items[i], o)
	}
	return outcomes
}

// resolve completes the outcome of a dry run by the overlay.
func (a applier) resolve(item object.Item, o object.Outcome) object.Outcome {
	var unknown *kube.UnknownKindError
	if o.Verb == object.Waiting || errors.As(o.Err, &unknown) {
		labels := map[string]string{object.InstanceLabel: a.Owner.Instance}
		// An object that can't be decoded has nothing to show.
		o.After, _ = dryrun.AsStored(&item.Wanted, labels, map[string]string{object.FileAnnotation: a.Owner.File})
	}
	return a.overlay.Resolve(o)
}

// checkTakeover lets a file take over any object, as k3s does, but for one that
// a release or another Keelson still has. Between this Keelson's files the plan decides.
func (l *Loop) checkTakeover(ctx context.Context, w *object.Wanted, existing *kube.Object) error {
	holder := object.OwnerOf(existing)
	conflict := &object.ConflictError{Claimant: w.Where, Holder: holder.String(), Hint: "remove it from one of the two"}
	switch {
	case holder.IsRelease() && holder != object.ReleaseOf(w.Annotations):
		held, err := l.charts.Holds(ctx, holder.Release, w.Ref)
		if !held || err != nil {
			return err
		}
		conflict.Hint += ", or annotate it " + api.PatchAnnotation + `: "true" to set only some of its fields`
		return conflict
	case holder.IsFile() && holder.Instance != l.deps.Instance:
		o, err := l.deps.Client.Get(ctx, api.Manifests, "", RecordName(holder.Instance, holder.File), kube.Whole)
		if o == nil || err != nil {
			return err
		}
		var record api.Manifest
		if o.Into(&record) == nil && record.Status.State == api.Orphaned {
			return nil
		}
		conflict.Holder += " of the Keelson instance " + holder.Instance
		return conflict
	}
	return nil
}
