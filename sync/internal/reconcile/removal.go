package reconcile

import (
	"slices"
	"strings"
	"time"

	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/owners"
	"keelson.io/keelson/sync/internal/queue"
)

// terminationPoll is how often an object that stays terminating is looked at.
const terminationPoll = 2 * time.Second

// Patience is how long a reconcile waits for finalizers before its status says so.
// A single sync waits longer, as it has no later look.
func (m Mode) Patience() time.Duration {
	if m == Daemon {
		return 2 * time.Second
	}
	return 15 * time.Second
}

// AddRemovals notes what became of objects that were to be deleted, and when to look again.
func (r *Result) AddRemovals(outcomes []object.Outcome) {
	r.Add(outcomes...)
	for _, o := range outcomes {
		switch o.Verb {
		case object.Failed:
			r.RetryLater(o.Err)
		case object.Waiting:
			r.Schedule(queue.Next{After: terminationPoll})
		case object.Held:
			if o.AwaitsResource() { // No watch tells of another owner's resource.
				r.Schedule(queue.Next{After: approvedPoll, Blocked: true})
			}
		}
	}
}

// IsHeld reports whether a record holds a step on the object that has no yes.
func IsHeld(ref object.Ref, spec api.Spec, report *api.Report) bool {
	return slices.ContainsFunc(report.Held, func(h api.Hold) bool { return h.ID == ref.ID() && !h.ApprovedBy(spec.Approved) })
}

// Blames reports whether one of a report's problems, or the reason of one of its holds, names the object.
func Blames(report *api.Report, ref object.Ref) bool {
	names := func(text string) bool {
		return strings.Contains(text, ref.String()+",") || strings.Contains(text, ref.String()+":")
	}
	return slices.ContainsFunc(report.Problems, names) || slices.ContainsFunc(report.Held, func(h api.Hold) bool { return names(h.Reason) })
}

// AwaitsArrival reports whether a hold ends once something that came with the change is applied.
func AwaitsArrival(h api.Hold) bool { return strings.HasSuffix(h.Reason, owners.HoldSuffix) }

// onlyAwaitsArrivals is true of a report that would be ready but for a prune that waits for
// others. Those may depend on the file or chart, and must not wait for the prune in turn.
func onlyAwaitsArrivals(r *api.Report) bool {
	waiting := r.State == api.Applying && strings.HasPrefix(r.Message, owners.NotePrefix)
	held := r.State == api.Held && !slices.ContainsFunc(r.Held, func(h api.Hold) bool { return !AwaitsArrival(h) })
	return (waiting || held) && len(r.Problems)+len(r.Unready) == 0
}
