package release

import (
	"context"
	"slices"

	"keelson.io/keelson/apply/object"
)

// Offer is an object that bears an owner's marks, and that this owner no longer wants.
type Offer struct {
	Ref  object.Ref   `json:"object"`
	From object.Owner `json:"from"`
}

// Want is one of a release's objects that another owner wants.
type Want struct {
	Ref object.Ref   `json:"object"`
	By  object.Owner `json:"by"`
}

// wantedBy names another owner that wants the object, or nobody.
func (r *Request) wantedBy(ref object.Ref) object.Owner {
	if r.WantedBy != nil {
		return r.WantedBy(ref)
	}
	for _, want := range r.Wants {
		if want.Ref == ref {
			return want.By
		}
	}
	return object.Owner{}
}

// isOffered reports whether the release may take an object over from its holder.
func (r *Request) isOffered(ref object.Ref, holder object.Owner) bool {
	return slices.Contains(r.Offers, Offer{Ref: ref, From: holder})
}

// prune deletes what it may, and returns what is left to delete. blocked is as in Applier.Remove.
func (o *operation) prune(ctx context.Context, refs []object.Ref) (left []object.Ref, blocked bool) {
	spared := o.req.Spared
	if o.req.Spare != nil && len(refs) > 0 {
		spared = o.req.Spare(ctx, refs)
	}
	stays := map[object.Ref]bool{}
	for _, ref := range spared {
		stays[ref] = true
	}
	outcomes, blocked := o.applier.Remove(ctx, slices.DeleteFunc(slices.Clone(refs), func(ref object.Ref) bool { return stays[ref] }),
		o.req.Removal)
	o.result.Outcomes = append(o.result.Outcomes, outcomes...)
	for _, outcome := range outcomes {
		stays[outcome.Ref] = !outcome.Done()
	}
	// A sweep sees only the live object's policy. An object that can't be marked is let go of now.
	for _, ref := range refs {
		if stays[ref] && o.past.kept[ref] {
			stays[ref] = o.applier.MarkKept(ctx, ref) == nil
		}
	}
	return slices.DeleteFunc(slices.Clone(refs), func(ref object.Ref) bool { return !stays[ref] }), blocked
}
