package live

import (
	"context"
	"sync"
	"time"

	"keelson.io/keelson/apply/internal/fields"
	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
)

// refusalGrace is how long a watch that has worked may fail before its cache is distrusted.
// An API server that has just started refuses requests until it has read its roles and CRDs.
const refusalGrace = 10 * time.Second

type watchKey struct {
	group, kind, selector string
	// patched and manager are set for the watch of one patched object.
	patched kube.Key
	manager string
}

func keyFor(owner object.Owner, ref object.Ref, role object.Role) watchKey {
	if role == object.Patch {
		return watchKey{group: ref.Group, kind: ref.Kind, patched: ref.Key(), manager: owner.PatchManager()}
	}
	return watchKey{group: ref.Group, kind: ref.Kind, selector: owner.Selector()}
}

// watch is the cache of one kind. The tracker's lock guards started, waiting and refusal.
type watch struct {
	*kube.Cache[Seen]
	resource kube.Resource
	// start may be called more than once, and needs the tracker's lock.
	start   func()
	started time.Time
	stop    context.CancelFunc
	// waiting are the owners that were told Pending or Unknowable.
	waiting map[object.Owner]bool
	// refusal is the lasting error that keeps the cache from being current.
	refusal error
	// answered is closed once the watch is filled, refused or ended.
	answered chan struct{}
}

// watchFor finds or makes the watch that covers an object. The caller holds the tracker's lock.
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
		fingerprint := fields.Fingerprint(o.ManagedFields, owner.Manager())
		health := healthOf(resource, o)
		return Seen{Owner: owner, Fields: fingerprint, Stamp: o.Stamp(), Health: health, workload: workloadOf(resource, o, health)}, true
	}
	if role == object.Patch {
		selection.Namespace, selection.Fields, selection.Detail = ref.Namespace, "metadata.name="+ref.Name, kube.MetadataOnly
		digest = func(o *kube.Object) (Seen, bool) {
			return Seen{Owner: owner, Fields: fields.Fingerprint(o.ManagedFields, key.manager), Stamp: o.Stamp()}, true
		}
	}
	ctx, stop := context.WithCancel(t.ctx)
	cache, follow := kube.NewLazyCache(t.client, selection, digest, t.report)
	w := &watch{Cache: cache, resource: resource, answered: make(chan struct{}), stop: stop, waiting: map[object.Owner]bool{}}
	w.start = sync.OnceFunc(func() {
		w.started = time.Now()
		go follow(ctx)
		go t.supervise(ctx, w)
	})
	t.watches[key] = w
	if !t.Brief {
		w.start()
	}
	return w
}

// report tells an object's owners of a change that somebody else made.
func (t *Tracker) report(c kube.Change[Seen]) {
	if c.Had && c.Old.Health.Why == unboundClaim && c.New.Health.Why != unboundClaim {
		t.claims.Delete(c.Key)
	}
	if c.Old.workload != (workload{}) && (c.Old.workload != c.New.workload || c.Old.Owner != c.New.Owner) {
		t.forgetPods(c.Old.workload)
	}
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

// supervise keeps w.refusal current until ctx ends.
func (t *Tracker) supervise(ctx context.Context, w *watch) {
	t.setRefusal(w, w.Wait(ctx))
	close(w.answered)
	var refusedSince time.Time
	for {
		select {
		case <-w.Attempted():
		case <-ctx.Done():
			return
		}
		switch err := w.Err(); {
		case err == nil && w.Filled() && w.FailingSince().IsZero():
			refusedSince = time.Time{}
			t.setRefusal(w, nil)
		case err == nil:
			refusedSince = time.Time{}
		case kube.IsTransient(err):
			refusedSince = time.Time{}
			if failsAlone(w.FailingSince(), t.client.LastBreak(), time.Now().Add(-t.refusalGrace)) {
				t.setRefusal(w, err)
			}
		case refusedSince.IsZero():
			refusedSince = time.Now()
		case time.Since(refusedSince) > t.refusalGrace:
			t.setRefusal(w, err)
		}
	}
}

// failsAlone reports whether a kind has been failing since before the horizon, with no outage to explain that.
func failsAlone(failingSince, lastBreak, horizon time.Time) bool {
	return !failingSince.IsZero() && failingSince.Before(horizon) && lastBreak.Before(horizon)
}

// setRefusal records whether the watch works, and wakes the owners to whom that is news.
func (t *Tracker) setRefusal(w *watch, refusal error) {
	t.mu.Lock()
	wasRefused := w.refusal != nil
	w.refusal = refusal
	if wasRefused && refusal != nil {
		t.mu.Unlock()
		return
	}
	owners := w.waiting
	w.waiting = map[object.Owner]bool{}
	t.mu.Unlock()
	if refusal != nil {
		for _, seen := range w.All() {
			owners[seen.Owner] = true
		}
	}
	for owner := range owners {
		t.changed(owner)
	}
}
