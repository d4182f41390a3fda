package drift

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/live"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/queue"
	"keelson.io/keelson/sync/internal/reconcile"
)

// watchTimeout is how long a reconcile waits for a watch to start.
const watchTimeout = 30 * time.Second

// crdPoll is for a CRD whose establishment adds no kind, and so wakes nothing.
const crdPoll = 10 * time.Second

// check is one call of Detector.Check.
type check struct {
	tracker   *live.Tracker
	inventory Inventory
	result    *reconcile.Result
	wanted    func() (map[object.Ref]object.Item, error)
}

// object checks one object, and returns what to remember of it.
func (c *check) object(ctx context.Context, e api.Entry, o observation) observation {
	owner := c.inventory.Applier.Owner
	// To pass an object over would report it ready and unedited, and then take that back.
	seen, presence := c.tracker.Await(ctx, owner, e.Ref, roleOf(e), watchTimeout)
	switch {
	case presence == live.Pending:
		c.result.Unchecked = append(c.result.Unchecked, e.Ref)
		c.unready(e, reconcile.UnknownNote+" yet, as the API server has not listed its kind", false)
		c.result.Schedule(queue.Soon(time.Second))
		return observation{}
	case presence == live.Unknowable:
		c.unwatchable(e)
		return observation{}
	case presence == live.Present && seen.Fields == e.Fields:
		o = observation{repairs: o.repairs, notBefore: o.notBefore}
	default:
		o = c.correct(ctx, e, seen.Stamp, o)
		seen, presence = c.tracker.Look(owner, e.Ref, roleOf(e))
	}
	if what := o.describe(); what != "" {
		c.result.Drift = append(c.result.Drift, api.Remark{Ref: e.Ref, What: what})
		if o.drift.Missing {
			c.unready(e, reconcile.DeletedNote, true)
		}
	}
	if presence == live.Present && !c.inventory.Applier.DryRun {
		if health := c.tracker.HealthOf(ctx, e.Ref, seen); health.Condition != live.Ready {
			c.unready(e, health.Why, health.Condition == live.Failing)
			if e.Is(kube.CRDs) {
				c.result.Schedule(queue.Next{After: crdPoll, Blocked: true})
			}
		}
	}
	return o
}

func (c *check) unready(e api.Entry, what string, failing bool) {
	c.result.Unready = append(c.result.Unready, api.Remark{Ref: e.Ref, What: what, Failing: failing})
}

// unwatchable reports an object of which nothing is known, as not knowing is not health.
func (c *check) unwatchable(e api.Entry) {
	c.result.Schedule(queue.Next{Blocked: true}) // Its kind may come back.
	var unknown *kube.UnknownKindError
	switch err := c.tracker.WatchError(c.inventory.Applier.Owner, e.Ref, roleOf(e)); {
	case errors.As(err, &unknown):
		c.unready(e, "the cluster no longer has its kind; install its CRD again", true)
	case err != nil:
		c.unready(e, reconcile.UnknownNote+": "+err.Error(), !kube.IsTransient(err))
		if c.inventory.Applier.DryRun {
			c.result.Warn(fmt.Sprintf("%s was not checked for drift: %v", e.Ref, err))
		}
	}
}

// correct carries out the plan for an object that differs from its last write.
func (c *check) correct(ctx context.Context, e api.Entry, stamp string, o observation) observation {
	wasHeld := slices.ContainsFunc(c.inventory.Held, func(h api.Hold) bool { return h.ID == e.ID() && reconcile.HoldsRepair(h) })
	p := policy{force: c.inventory.Force || wasHeld, frozen: c.inventory.Frozen}
	version := stamp + "/" + e.Hash + "/" + string(c.inventory.Mode)
	next := planBeforeRead(o, version, p, time.Now())
	var item object.Item
	if next == compare {
		var err error
		item, err = c.compare(ctx, e, &o)
		if err != nil {
			c.result.Unchecked = append(c.result.Unchecked, e.Ref)
			c.result.RetryLater(err)
			return o
		}
		o.version = version
		next = planAfterRead(o, p, time.Now())
	}
	switch next {
	case backOff:
		c.result.Schedule(queue.Next{After: max(time.Until(o.notBefore), time.Millisecond)})
	case repair:
		return c.repair(ctx, item, o, p)
	case leave, compare:
	}
	return o
}

// compare reads the object, and notes its drift in o.
func (c *check) compare(ctx context.Context, e api.Entry, o *observation) (object.Item, error) {
	items, err := c.wanted()
	if err != nil {
		return object.Item{}, err
	}
	var found object.Drift
	item, wanted := items[e.Ref]
	if wanted {
		found, err = c.inventory.Applier.Drift(ctx, item)
		if err != nil {
			return item, err
		}
	}
	if found.Missing && expires(item) {
		found = object.Drift{}
	}
	mode := c.inventory.Mode
	if e.Patch {
		mode = api.DriftCorrect
	}
	o.drift, o.mode, o.problem = found, mode.Or(item.Annotations), ""
	return item, nil
}

func (c *check) repair(ctx context.Context, item object.Item, o observation, p policy) observation {
	item.Repair, item.New = true, false
	outcome := c.inventory.Applier.Apply(ctx, item)
	c.result.Repairs = append(c.result.Repairs, reconcile.Repair{Outcome: outcome, Drift: o.drift})
	now := time.Now()
	if outcome.Done() {
		return o.repaired(p, now)
	}
	if outcome.Verb == object.Held {
		// There is no backoff, as time won't help, and a yes must take effect at once.
		c.result.Held = append(c.result.Held, reconcile.RepairHold(outcome))
		return observation{version: o.version, drift: o.drift, mode: o.mode}
	}
	transient := kube.IsTransient(outcome.Err)
	o = o.repairFailed(outcome.Err, transient || outcome.Verb == object.Waiting, now)
	c.result.Schedule(queue.Next{After: o.notBefore.Sub(now), Busy: transient})
	return o
}

// expires is true of a Job that is meant to go once it has finished.
func expires(item object.Item) bool {
	var job batchv1.Job
	return item.Is(kube.Jobs) && json.Unmarshal(item.JSON, &job) == nil && job.Spec.TTLSecondsAfterFinished != nil
}
