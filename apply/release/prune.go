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
	return slices.DeleteFunc(slices.Clone(refs), func(ref object.Ref) bool { return !stays[ref] }), blocked
}
