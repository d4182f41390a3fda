package kube

import (
	"context"
	"strconv"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
)

// Key names an object within its kind.
type Key struct{ Namespace, Name string }

func (k Key) String() string {
	if k.Namespace == "" {
		return k.Name
	}
	return k.Namespace + "/" + k.Name
}

// Change is one step of a cache. Old and New are zero where Had and Has say
// that there is nothing.
type Change[T any] struct {
	Key      Key
	Old, New T
	Had, Has bool
	// Initial marks what was there when the cache was first filled.
	Initial bool
	// Local marks what came through Put or Remove and not by watch.
	Local bool
	// Rewound marks an older version than the cache had seen, as after a restore of etcd.
	Rewound bool
}

// Cache is an informer that keeps only a digest of each object, and that
// can be told of our own writes so that it never lags behind them. With
// client-go's, a reconcile could act on a state older than its own last write.
type Cache[T any] = Mirror[T]

// Mirror is the former name of Cache. It remains the declared one, as apidiff
// takes a generic alias for another type.
//
// Deprecated: Use Cache.
type Mirror[T any] struct {
	digest    func(*Object) (T, bool)
	changed   func(Change[T])
	synced    chan struct{}
	attempted chan struct{}

	// order keeps changes reaching the listener as they were stored.
	order   sync.Mutex
	mu      sync.RWMutex
	items   map[Key]cached[T]
	lastErr error
	// failingSince is the first failure since the last fill, or zero.
	failingSince time.Time
	// filling says that lastErr is from before the attempt that is under way.
	filling bool
	// listed is when the fill now under way began.
	listed time.Time
	// replaced is when the last fill that ended began.
	replaced time.Time
	// newest is the highest resource version that a list or a watch has brought.
	newest uint64
	// interrupted is set from a watch that ended before its time until the next fill.
	interrupted bool
	// restart ends the reflector, so that a new one lists again.
	restart context.CancelFunc
}

type cached[T any] struct {
	value   T
	version uint64
	// removed hides an object that we deleted until the watch catches up.
	removed bool
	// put is when Put stored it, as long as the watch hasn't confirmed it.
	put time.Time
	// rewound is as in Change.
	rewound bool
}

// NewCache follows the selection until ctx ends. digest reduces an object to
// what is kept, or rejects it. changed may be nil; it must not block, nor
// call Put or Remove.
func NewCache[T any](ctx context.Context, c *Client, s Selection, digest func(*Object) (T, bool), changed func(Change[T])) *Cache[T] {
	m, follow := NewLazyCache(c, s, digest, changed)
	go follow(ctx)
	return m
}

// NewLazyCache is NewCache, but knows only what it is told until follow is
// called, which returns when its context ends.
func NewLazyCache[T any](
	c *Client, s Selection, digest func(*Object) (T, bool), changed func(Change[T]),
) (_ *Cache[T], follow func(context.Context)) {
	m := &Cache[T]{digest: digest, changed: changed, items: map[Key]cached[T]{},
		synced: make(chan struct{}), attempted: make(chan struct{}, 1)}
	return m, func(ctx context.Context) { m.follow(ctx, c, s) }
}

func (m *Mirror[T]) follow(ctx context.Context, c *Client, s Selection) {
	defer c.contact.add(m)()
	for ctx.Err() == nil {
		run, restart := context.WithCancel(ctx)
		m.mu.Lock()
		m.restart = restart
		m.mu.Unlock()
		store := reflectorStore[T]{m: m, onRewind: c.contact.noteBreak}
		cache.NewReflectorWithOptions(m.listWatch(c, s), &digested[T]{}, store, cache.ReflectorOptions{
			Name: s.Resource.Plural,
			// The default of up to a minute would hide changes long after an outage.
			Backoff: &wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: 5, Cap: 3 * time.Second},
		}).RunWithContext(run)
		restart()
	}
}

// Filled reports whether the cache has been filled.
func (m *Mirror[T]) Filled() bool {
	select {
	case <-m.synced:
		return true
	default:
		return false
	}
}

// Wait returns once the cache has been filled, or with what keeps it from
// that: at once for a lasting fault, else when ctx ends.
func (m *Mirror[T]) Wait(ctx context.Context) error {
	for !m.Filled() {
		if err := m.Err(); err != nil && !IsTransient(err) {
			return err
		}
		select {
		case <-m.synced:
			return nil
		case <-ctx.Done():
			if err := m.Err(); err != nil {
				return err
			}
			return context.Cause(ctx)
		case <-time.After(200 * time.Millisecond):
		}
	}
	return nil
}

// Err is why the last attempt to list failed, or nil if the cache is connected.
func (m *Mirror[T]) Err() error {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.lastErr
}

// FailingSince is when an attempt first failed after the last fill, or zero if none has.
func (m *Mirror[T]) FailingSince() time.Time {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.failingSince
}

// Attempted signals its one receiver that Err, Filled or FailingSince may have changed.
func (m *Mirror[T]) Attempted() <-chan struct{} { return m.attempted }

// Get returns the digest of one object.
func (m *Mirror[T]) Get(key Key) (T, bool) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	item, ok := m.items[key]
	return item.value, ok && !item.removed
}

// All returns every digest, in no order.
func (m *Mirror[T]) All() []T {
	m.mu.RLock()
	defer m.mu.RUnlock()
	all := make([]T, 0, len(m.items))
	for _, item := range m.items {
		if !item.removed {
			all = append(all, item.value)
		}
	}
	return all
}

// Put stores the answer to a request of ours, unless the watch is ahead of it.
func (m *Mirror[T]) Put(o *Object) {
	d := m.reduce(o)
	m.store(d.key(), cached[T]{value: d.value, version: d.version(), removed: !d.kept, put: time.Now()}, false)
}

// Remove hides an object that we have deleted.
func (m *Mirror[T]) Remove(key Key) {
	m.mu.RLock()
	item, ok := m.items[key]
	m.mu.RUnlock()
	if ok {
		m.store(key, cached[T]{version: item.version, removed: true, put: time.Now()}, false)
	}
}

// tombstoneLife outlasts any answer that is still on its way to Put.
const tombstoneLife = 2 * requestTimeout

func (m *Mirror[T]) store(key Key, next cached[T], force bool) {
	m.order.Lock()
	defer m.order.Unlock()
	m.mu.Lock()
	old, known := m.items[key]
	if next.put.IsZero() {
		m.newest = max(m.newest, next.version)
	}
	if known && !force && next.version != 0 && next.version <= old.version && (!next.removed || next.version < old.version) {
		if next.put.IsZero() && next.version == old.version && !old.removed {
			old.put = time.Time{}
			m.items[key] = old
		}
		m.mu.Unlock()
		return
	}
	m.items[key] = next
	m.mu.Unlock()
	if next.removed {
		time.AfterFunc(tombstoneLife, func() { m.dropTombstone(key, next.version) })
	}
	change := Change[T]{Key: key, Old: old.value, Had: known && !old.removed, New: next.value, Has: !next.removed, Local: !next.put.IsZero()}
	change.Initial = !change.Local && !m.Filled()
	change.Rewound = next.rewound
	if m.changed != nil && (change.Had || change.Has) {
		m.changed(change)
	}
}

func (m *Mirror[T]) dropTombstone(key Key, version uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if item := m.items[key]; item.removed && item.version == version {
		delete(m.items, key)
	}
}

// digested is what the reflector sees in place of an object.
type digested[T any] struct {
	metav1.TypeMeta
	metav1.ObjectMeta
	value T
	kept  bool
}

func (d *digested[T]) DeepCopyObject() runtime.Object {
	clone := *d
	return &clone
}

func (d *digested[T]) key() Key { return Key{d.Namespace, d.Name} }

// version is 0 for an aggregated API whose versions aren't numbers.
func (d *digested[T]) version() uint64 {
	version, _ := strconv.ParseUint(d.ResourceVersion, 10, 64)
	return version
}

func (m *Mirror[T]) reduce(o *Object) *digested[T] {
	d := &digested[T]{ObjectMeta: metav1.ObjectMeta{Namespace: o.Namespace, Name: o.Name, ResourceVersion: o.ResourceVersion}}
	m.mu.RLock()
	known, ok := m.items[d.key()]
	m.mu.RUnlock()
	// Each write of ours comes twice: as its answer, and by watch.
	if ok && !known.removed && known.version != 0 && known.version == d.version() {
		d.value, d.kept = known.value, true
	} else if value, kept := m.digest(o); kept {
		d.value, d.kept = value, true
	}
	return d
}
