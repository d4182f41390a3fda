package files

import (
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/sync/internal/queue"
	"keelson.io/keelson/sync/internal/reconcile"
)

// waitRecheck is how often a waiting object is tried, in case no watch tells of what it waits for.
const waitRecheck = 30 * time.Second

// retryFacts is what the plan for the objects that are not done rests on.
type retryFacts struct {
	outcomes []object.Outcome
	refused  map[object.Ref]error
	// tried is false if all that failed was refused without a write.
	tried   bool
	backoff reconcile.Backoff
	// othersPending says that files which came with this one are still to be applied.
	othersPending bool
}

// retryPlan says when to try again, and what to leave alone until then.
type retryPlan struct {
	failed  map[object.Ref]object.Outcome
	backoff reconcile.Backoff
	next    queue.Next
}

func planRetry(f retryFacts, now time.Time) retryPlan {
	var next queue.Next
	failed, transient := map[object.Ref]object.Outcome{}, false
	for _, o := range f.outcomes {
		switch o.Verb {
		case object.Waiting:
			next = next.And(queue.Next{After: waitRecheck, Blocked: true})
		case object.Failed:
			failed[o.Ref] = o
			transient = transient || kube.IsTransient(o.Err)
			next.Blocked = next.Blocked || f.refused[o.Ref] != nil || o.MayNeedWay()
		}
	}
	if len(failed) == 0 || !f.tried {
		return retryPlan{next: next}
	}
	backoff := f.backoff
	if !backoff.Active(now) {
		// What an object lacks, a service account say, may be in a file that came with it.
		backoff = backoff.Failed(now, transient || backoff.Failures == 0 || f.othersPending)
	}
	return retryPlan{failed: failed, backoff: backoff, next: next.And(backoff.Next(now))}
}
