// Package live watches the objects that Keelson owns and keeps a few bytes of
// each: enough to tell whether it works and whether someone has touched it.
package live

import (
	"context"
	"sync"
	"time"

	"keelson.io/keelson/apply/internal/fields"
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
}

// Presence is what the tracker can say about an object.
type Presence int

// The answers.
const (
	// Pending will be known once the watch has started; a change is then reported.
	Pending Presence = iota
	// Unknowable is of a kind that can't be watched.
	Unknowable
	Absent
	Present
)

// Tracker starts a watch for each kind that it is asked about.
type Tracker struct {
	// Brief, for a process that is about to end, starts no watch on account
	// of objects that it wrote and that have no health. Set it before any use.
	Brief bool

	ctx     context.Context
	client  *kube.Client
	owns    func(object.Owner) bool
	changed func(object.Owner)

	mu      sync.Mutex
	watches map[watchKey]*watch
	claims  sync.Map
}

type watchKey struct {
	group, kind, selector string
	// patched and manager are set for the watch of one patched object.
	patched kube.Key
	manager string
}

type watch struct {
	*kube.Cache[Seen]
	resource kube.Resource
	// start must be called with the tracker's lock held, and may be again.
	start   func()
	started time.Time
	stop    context.CancelFunc
	// waiting asked before the watch was filled.
	waiting map[object.Owner]bool
	failed  bool
	// answered is closed once the watch is filled, refused or ended.
	answered chan struct{}
}

// NewTracker keeps the objects whose owner satisfies owns, and calls changed,
// which must not block, when one of an owner's objects changes.
func NewTracker(ctx context.Context, client *kube.Client, owns func(object.Owner) bool, changed func(object.Owner)) *Tracker {
	return &Tracker{ctx: ctx, client: client, owns: owns, changed: changed, watches: map[watchKey]*watch{}}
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
	filled, otherwise := w.Filled(), Absent
	seen, known := w.Get(ref.Key())
	known = known && seen.Owner == owner
	if w.started.IsZero() && known && seen.Health.Condition == Ready && !hasHealth(resource) {
		return seen, Present
	}
	if w.start(); !filled {
		if w.failed {
			return Seen{}, Unknowable
		}
		w.waiting[owner], otherwise = true, Pending
	}
	if known {
		return seen, Present
	}
	return Seen{}, otherwise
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
func (t *Tracker) Await(ctx context.Context, owner object.Owner, ref object.Ref, role object.Role, patience time.Duration) (Seen, Presence) {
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

func keyFor(owner object.Owner, ref object.Ref, role object.Role) watchKey {
	if role == object.Patch {
		return watchKey{group: ref.Group, kind: ref.Kind, patched: ref.Key(), manager: owner.PatchManager()}
	}
	return watchKey{group: ref.Group, kind: ref.Kind, selector: owner.Selector()}
}

func (t *Tracker) watchFor(resource kube.Resource, owner object.Owner, ref object.Ref, role object.Role) *watch {
	key := keyFor(owner, ref, role)
	if w := t.watches[key]; w != nil {
		return w
	}
	selection := kube.Selection{Resource: resource, Labels: key.selector, Detail: object.Detail(resource), Lagging: true}
	digest := func(o *kube.Object) (Seen, bool) {
		owner := object.OwnerOf(o)
		if !t.owns(owner) {
			return Seen{}, false
		}
		return Seen{Owner: owner, Fields: fields.Fingerprint(o.ManagedFields, owner.Manager()), Stamp: o.Stamp(), Health: healthOf(resource, o)}, true
	}
	if role == object.Patch {
		selection.Namespace, selection.Fields, selection.Detail = ref.Namespace, "metadata.name="+ref.Name, kube.MetadataOnly
		digest = func(o *kube.Object) (Seen, bool) {
			return Seen{Owner: owner, Fields: fields.Fingerprint(o.ManagedFields, key.manager), Stamp: o.Stamp()}, true
		}
	}
	ctx, stop := context.WithCancel(t.ctx)
	mirror, follow := kube.NewLazyCache(t.client, selection, digest, t.report)
	w := &watch{Cache: mirror, resource: resource, answered: make(chan struct{}), stop: stop, waiting: map[object.Owner]bool{}}
	w.start = sync.OnceFunc(func() {
		w.started = time.Now()
		go follow(ctx)
		go t.wake(ctx, w)
	})
	if t.watches[key] = w; !t.Brief {
		w.start()
	}
	return w
}

func (t *Tracker) report(c kube.Change[Seen]) {
	if c.Local || c.Initial || c.Had && c.Has && c.Old == c.New {
		return
	}
	if c.Has {
		t.changed(c.New.Owner)
	}
	if c.Had && (!c.Has || c.Old.Owner != c.New.Owner) {
		t.changed(c.Old.Owner)
	}
}

// wake tells those who asked too early, once the watch is filled or refused.
func (t *Tracker) wake(ctx context.Context, w *watch) {
	err := w.Wait(ctx)
	t.mu.Lock()
	waiting := w.waiting
	w.waiting, w.failed = map[object.Owner]bool{}, err != nil
	t.mu.Unlock()
	close(w.answered)
	for owner := range waiting {
		t.changed(owner)
	}
}
