package engine

import (
	"context"
	"errors"
	"slices"

	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/sync/internal/depends"
	"keelson.io/keelson/sync/internal/dryrun"
)

// maxMoveRounds covers the longest way: all render, then take over, then prune what is left.
const maxMoveRounds = 4

// dryRunWithMoves repeats the dry runs until each has seen what the releases
// render and what fails, as both decide what is pruned and who may have an object.
func (l *loops) dryRunWithMoves(ctx context.Context) (steps []*dryrun.Step) {
	l.deps.Changes.Assume(nil)
	for range maxMoveRounds {
		renderings := l.deps.Owners.Renderings()
		steps = l.dryRunToEnd(ctx)
		failed := map[depends.Node]bool{}
		for _, step := range steps {
			failed[step.Node] = failed[step.Node] || step.FailsToWrite()
		}
		news := l.deps.Changes.Assume(failed) || l.deps.Owners.Renderings() != renderings
		if !news || !slices.ContainsFunc(steps, mayMove) || ctx.Err() != nil {
			break
		}
	}
	return steps
}

// mayMove reports whether a step gives up an object, or wants another's.
func mayMove(step *dryrun.Step) bool {
	return step.Release != nil && step.Release.Refused || slices.ContainsFunc(step.Outcomes, func(o object.Outcome) bool {
		var conflict *object.ConflictError
		return o.Verb == object.Deleted || o.Verb == object.Held || o.Verb == object.Kept || errors.As(o.Err, &conflict)
	})
}
