package release

import (
	"context"
	"errors"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
)

// Obstacle is an object whose change needs approval.
type Obstacle struct {
	object.Ref `json:",inline"`
	Why        string `json:"why"`
	// Step is what an approval is bound to.
	Step string `json:"step,omitempty"`
	// Stamp changes when someone edits the object.
	Stamp string `json:"stamp"`
}

// obstacles returns the held steps, if they are all that stopped the operation.
func (o *operation) obstacles(ctx context.Context, cause error) []Obstacle {
	var objects *ObjectsError
	if !errors.As(cause, &objects) {
		return nil
	}
	var held []Obstacle
	for _, outcome := range objects.Outcomes {
		if outcome.Verb != object.Held {
			return nil
		}
		held = append(held, Obstacle{Ref: outcome.Ref, Why: outcome.Err.Error(), Step: outcome.Step(), Stamp: o.req.stampOf(ctx, outcome.Ref)})
	}
	return held
}

// stampOf is empty for an object that can't be read.
func (s *Store) stampOf(ctx context.Context, ref object.Ref) string {
	resource, err := s.Client.Kinds.Preferred(ref.Group, ref.Kind)
	if err != nil {
		return ""
	}
	live, err := s.Client.Get(ctx, resource, ref.Namespace, ref.Name, kube.MetadataOnly)
	if err != nil || live == nil {
		return ""
	}
	return live.Stamp()
}

// StillHeld returns the obstacles of r.Known as an *ObjectsError, unless one
// has been approved or edited since. Until then another attempt would only
// repeat the same writes.
func StillHeld(ctx context.Context, r *Request) error {
	var outcomes []object.Outcome
	for _, held := range r.Known.Held {
		approved := held.MatchesAny(r.Approved) || object.Covers(r.Approved, held.ID(), held.Step, held.Why)
		if approved || held.Stamp == "" || r.stampOf(ctx, held.Ref) != held.Stamp {
			return nil
		}
		outcomes = append(outcomes, object.Outcome{Ref: held.Ref}.With(&object.HeldError{Why: held.Why, Step: held.Step}))
	}
	return undone(outcomes)
}
