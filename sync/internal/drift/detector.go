// Package drift looks after objects once they are applied: whether they work,
// whether someone has edited them, and putting them back.
package drift

import (
	"context"
	"sync"
	"time"

	"keelson.io/keelson/apply/live"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/reconcile"
)

// Detector remembers what it found, so that an object is read only when it has changed.
type Detector struct {
	tracker *live.Tracker

	mu           sync.Mutex
	observations map[object.Owner]map[object.Ref]observation
}

// NewDetector makes a Detector.
func NewDetector(tracker *live.Tracker) *Detector {
	return &Detector{tracker: tracker, observations: map[object.Owner]map[object.Ref]observation{}}
}

// Inventory is one owner's applied objects.
type Inventory struct {
	// Applier puts objects back. In a dry run, health is not looked at.
	Applier *object.Applier
	Entries []api.Entry
	Mode    api.DriftMode
	// Force puts every object back, whatever the mode.
	Force bool
	// Held are the holds of the last report. A repair among them stays due, whatever the mode.
	Held []api.Hold
	// Frozen puts none back.
	Frozen bool
	// Wanted gives the objects as they should be. It is called only if one has changed.
	Wanted func(context.Context) (map[object.Ref]object.Item, error)
}

// Check adds the inventory's drift and health to the result, and puts back what
// the mode says to.
func (d *Detector) Check(ctx context.Context, inventory Inventory, result *reconcile.Result) {
	owner := inventory.Applier.Owner
	c := check{
		tracker:   d.tracker,
		inventory: inventory,
		result:    result,
		wanted:    sync.OnceValues(func() (map[object.Ref]object.Item, error) { return inventory.Wanted(ctx) }),
	}
	d.StartWatches(owner, inventory.Entries)
	old, next := d.swap(owner, nil), map[object.Ref]observation{}
	for _, e := range inventory.Entries {
		o := c.object(ctx, e, old[e.Ref])
		if o.version != "" || time.Since(o.notBefore) < contestWindow {
			next[e.Ref] = o
		}
	}
	d.swap(owner, next)
}

// Intact reports whether the object is known to be as its last write left it.
func (d *Detector) Intact(ctx context.Context, owner object.Owner, e api.Entry) bool {
	// A short wait is quicker than writing every object to be sure.
	seen, presence := d.tracker.Await(ctx, owner, e.Ref, roleOf(e), 300*time.Millisecond)
	return presence == live.Present && seen.Fields == e.Fields
}

// StartWatches starts the watches for these objects together, and reports whether
// all have answered already. If not, the owner is woken when they do.
func (d *Detector) StartWatches(owner object.Owner, entries []api.Entry) (answered bool) {
	answered = true
	for _, e := range entries {
		if _, presence := d.tracker.Look(owner, e.Ref, roleOf(e)); presence == live.Pending {
			answered = false
		}
	}
	return answered
}

// Forget drops what is remembered of an owner.
func (d *Detector) Forget(owner object.Owner) { d.swap(owner, nil) }

func (d *Detector) swap(owner object.Owner, next map[object.Ref]observation) map[object.Ref]observation {
	d.mu.Lock()
	defer d.mu.Unlock()
	old := d.observations[owner]
	d.observations[owner] = next
	if len(next) == 0 {
		delete(d.observations, owner)
	}
	return old
}

func roleOf(e api.Entry) object.Role {
	if e.Patch {
		return object.Patch
	}
	return object.Owned
}
