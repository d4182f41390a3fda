package release

import (
	"context"
	"slices"

	"keelson.io/keelson/apply/object"
)

// applyMakingWay applies the items, and deletes first the leftovers that are in the way of one.
// The outcomes are in the items' order. That of an item which has to wait is its leftover's.
func (o *operation) applyMakingWay(ctx context.Context, items []object.Item) []object.Outcome {
	state := &o.record.note.State
	outcomes := o.applier.ApplyAll(ctx, items, object.OnFailure(!o.req.DryRun))
	madeWay := false
	for i, item := range items {
		outcome, deletions := o.applier.MakeWay(ctx, item, outcomes[i], state.Leftovers)
		for _, deletion := range deletions {
			if deletion.Done() {
				madeWay = true
				o.result.Outcomes = append(o.result.Outcomes, deletion)
			} else {
				outcome = deletion
			}
			// A dry run goes on to the prune, which must not count on deleting what is held.
			if deletion.Done() || o.req.DryRun {
				state.Leftovers = slices.DeleteFunc(state.Leftovers, func(ref object.Ref) bool { return ref == deletion.Ref })
			}
		}
		outcomes[i] = outcome
	}
	if !madeWay || undone(outcomes) != nil {
		return outcomes
	}
	// The refusal kept the later stages from being tried.
	var untried []object.Item
	var places []int
	for i, outcome := range outcomes {
		if outcome.Verb == "" {
			untried, places = append(untried, items[i]), append(places, i)
		}
	}
	for i, outcome := range o.applyMakingWay(ctx, untried) {
		outcomes[places[i]] = outcome
	}
	return outcomes
}
