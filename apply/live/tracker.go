// Package live watches the objects that Keelson owns and keeps a few bytes of
// each: enough to tell whether it works and whether someone has touched it.
package live

import (
	"context"
	"sync"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
)

// Seen is what is kept of an object.
type Seen struct {
	Owner object.Owner
	// Fields is the fingerprint of the owner's fields, as in object.Outcome.
	Fields string
	// Stamp is as in kube.Object.
	Stamp  string
	Health Health

	workload workload
}

// Presence is what the tracker can say about an object.
type Presence int

// The answers.
const (
	// Pending will be known once the watch has started; a change is then reported.
	Pending Presence = iota
	// Unknowable is of a kind that can't be watched. WatchError says why, and a recovery is reported as a change.
	Unknowable
	Absent
	Present
)

// Tracker starts a watch for each kind that it is asked about.
type Tracker struct {
	// Brief is for a process that syncs once. The tracker then starts no watch for objects
	// that the process wrote and that have no health. Set Brief before any use.
	Brief bool

	ctx     context.Context
	client  *kube.Client
	owns    func(object.Owner) bool
	changed func(object.Owner)
	// refusalGrace is the constant of that name, except in tests.
	refusalGrace time.Duration

	mu      sync.Mutex
	watches map[watchKey]*watch
	// podWatches has those of the unready workloads that HealthOf was asked about.
	podWatches map[workload]*podWatch
	// claims maps the kube.Key of each unbound PersistentVolumeClaim to its claimVerdict.
	claims sync.Map
}

// NewTracker keeps the objects whose owner satisfies owns, and calls changed,
// which must not block, when one of an owner's objects changes.
func NewTracker(ctx context.Context, client *kube.Client, owns func(object.Owner) bool, changed func(object.Owner)) *Tracker {
	return &Tracker{
		ctx: ctx, client: client, owns: owns, changed: changed, refusalGrace: refusalGrace,
		watches: map[watchKey]*watch{}, podWatches: map[workload]*podWatch{},
	}
}

// Look returns what is known of one of the owner's objects. What Wrote was
// told of is known even before its watch has started.
func (t *Tracker) Look(owner object.Owner, ref object.Ref, role object.Role) (Seen, Presence) {
	resource, err := t.client.Kinds.Preferred(ref.Group, ref.Kind)
	if err != nil || !resource.Watchable {
		return Seen{}, Unknowable
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	w := t.watchFor(resource, owner, ref, role)
	filled := w.Filled()
	seen, known := w.Get(ref.Key())
	known = known && seen.Owner == owner
	if w.started.IsZero() && known && seen.Health.Condition == Ready && !hasHealth(resource) {
		return seen, Present
	}
	w.start()
	if !filled || w.refusal != nil {
		w.waiting[owner] = true
	}
	switch {
	case w.refusal != nil:
		return Seen{}, Unknowable
	case known:
		return seen, Present
	case filled:
		return Seen{}, Absent
	}
	return Seen{}, Pending
}

// WatchError says why Look answers Unknowable: the cluster lacks the kind, or refuses to list it.
// The error is nil while the watch works, and for a kind whose API offers no watch, as nobody can mend that.
func (t *Tracker) WatchError(owner object.Owner, ref object.Ref, role object.Role) error {
	if _, err := t.client.Kinds.Preferred(ref.Group, ref.Kind); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if w := t.watches[keyFor(owner, ref, role)]; w != nil {
		return w.refusal
	}
	return nil
}

// OwnedByOther reports whether one of the owner's objects is known to bear the marks
// of another owner that is tracked. It starts no watch.
func (t *Tracker) OwnedByOther(owner object.Owner, ref object.Ref) bool {
	t.mu.Lock()
	w := t.watches[keyFor(owner, ref, object.Owned)]
	t.mu.Unlock()
	if w == nil {
		return false
	}
	seen, known := w.Get(ref.Key())
	return known && seen.Owner != owner && seen.Owner.IsFile() == owner.IsFile()
}

// Await is Look, but gives Pending only once the watch has had that long to start.
func (t *Tracker) Await(
	ctx context.Context, owner object.Owner, ref object.Ref, role object.Role, patience time.Duration,
) (Seen, Presence) {
	if seen, presence := t.Look(owner, ref, role); presence != Pending {
		return seen, presence
	}
	t.mu.Lock()
	w := t.watches[keyFor(owner, ref, role)]
	started := w != nil && !w.started.IsZero()
	t.mu.Unlock()
	if started {
		select {
		case <-w.answered:
		case <-time.After(time.Until(w.started.Add(patience))):
		case <-ctx.Done():
		}
	}
	return t.Look(owner, ref, role)
}

// Wrote tells the tracker of the owner's own write, or with nil of its
// deletion, so that neither is taken for someone else's.
func (t *Tracker) Wrote(owner object.Owner, ref object.Ref, result *kube.Object) {
	resource, err := t.client.Kinds.Preferred(ref.Group, ref.Kind)
	if err != nil || !resource.Watchable {
		return
	}
	t.mu.Lock()
	w := t.watchFor(resource, owner, ref, object.Owned)
	t.mu.Unlock()
	if result == nil {
		w.Remove(ref.Key())
		return
	}
	w.Put(result)
}

// ForgetPatch ends the watch of an object that the owner no longer patches.
func (t *Tracker) ForgetPatch(owner object.Owner, ref object.Ref) {
	t.mu.Lock()
	defer t.mu.Unlock()
	key := keyFor(owner, ref, object.Patch)
	if w := t.watches[key]; w != nil {
		w.stop()
		delete(t.watches, key)
	}
}

// DropUnserved ends the watches of kinds that the cluster no longer serves so.
func (t *Tracker) DropUnserved() {
	owners := map[object.Owner]bool{}
	defer func() {
		for owner := range owners {
			t.changed(owner)
		}
	}()
	t.mu.Lock()
	defer t.mu.Unlock()
	for key, w := range t.watches {
		if _, err := t.client.Kinds.Resolve(w.resource.APIVersion(), w.resource.Kind); err != nil {
			w.stop()
			delete(t.watches, key)
			for _, seen := range w.All() {
				owners[seen.Owner] = true
			}
		}
	}
}
