package kube

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"keelson.io/keelson/apply/wakeup"
)

func (m *Mirror[T]) noteAttempt(err error, filling bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lastErr, m.filling = err, filling
	if err != nil && !filling && m.failingSince.IsZero() {
		m.failingSince = time.Now()
	}
	if filling {
		m.listed, m.interrupted = time.Now(), false
	}
	wakeup.Send(m.attempted)
}

// interrupt has the reflector list again in place of resuming its watch. A watch that is
// resumed at a version which a restored cluster has yet to reach stays open, and says nothing.
func (m *Mirror[T]) interrupt() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.interrupted = true
}

func (m *Mirror[T]) wasInterrupted() bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.interrupted
}

// listWatch is how the reflector reads the selection for a cache.
func (m *Mirror[T]) listWatch(c *Client, s Selection) *cache.ListWatch {
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			m.noteAttempt(m.Err(), true)
			list := &metav1.List{}
			current := s
			current.Lagging = s.Lagging && !m.Filled()
			version, err := c.pages(ctx, current, func(o *Object) error {
				list.Items = append(list.Items, runtime.RawExtension{Object: m.reduce(o)})
				return nil
			})
			if ctx.Err() == nil {
				m.noteAttempt(err, false)
			}
			list.ResourceVersion = version
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			if options.SendInitialEvents != nil {
				m.noteAttempt(m.Err(), true)
				// A later fill must be current, even after a restore took versions back.
				if s.Lagging && !m.Filled() {
					options.ResourceVersion = "0"
				} else {
					options.ResourceVersion = ""
				}
			} else if m.wasInterrupted() {
				return nil, apierrors.NewResourceExpired("the watch was interrupted")
			}
			events, err := c.watch(ctx, s, options)
			if err != nil {
				m.interrupt()
				var unreachable *UnreachableError
				if errors.As(err, &unreachable) {
					m.noteAttempt(err, false)
					c.watchFailed(s)
				}
				return nil, err
			}
			m.noteAttempt(nil, false)
			ended := func(err error) {
				if ctx.Err() == nil && !events.closed.Load() {
					m.watchEnded(c, s, events, err)
				}
			}
			return watch.NewStreamWatcher(digestDecoder[T]{events, m, ended}, brokenWatch{}), nil
		},
	}
}

// watchEnded is told of a watch that this process did not end. A server that closes
// one in good order but early is shutting down, or has changed the kind's definition.
func (m *Mirror[T]) watchEnded(c *Client, s Selection, events *stream, err error) {
	if errors.Is(err, io.EOF) && time.Until(events.due) < time.Second {
		return
	}
	m.interrupt()
	// Behind a proxy that can't stream, every watch ends at once, and contact is as good as it gets.
	if time.Since(events.began) > time.Second {
		c.watchFailed(s)
	}
}

// watchFailed takes only a core kind's watch as a sign of contact. Another kind's API can fail
// alone, and so can one request, whereas no API server restarts without ending all its watches.
func (c *Client) watchFailed(s Selection) {
	if s.Resource.Group == "" {
		c.Kinds.outage.Store(true)
		c.contact.noteBreak()
	}
}

type digestDecoder[T any] struct {
	*stream
	cache *Cache[T]
	ended func(error)
}

func (d digestDecoder[T]) Decode() (watch.EventType, runtime.Object, error) {
	kind, o, status, err := d.next()
	switch {
	case err != nil:
		d.ended(err)
		return "", nil, io.EOF // However it broke, the reflector goes on.
	case kind == watch.Error:
		return kind, status, nil
	case kind == watch.Bookmark || kind == watch.Deleted:
		return kind, &digested[T]{ObjectMeta: o.ObjectMeta}, nil
	}
	return kind, d.cache.reduce(o), nil
}

type brokenWatch struct{}

func (brokenWatch) AsObject(err error) runtime.Object {
	return &metav1.Status{Status: metav1.StatusFailure, Code: http.StatusInternalServerError, Message: err.Error()}
}

// reflectorStore is the reflector's side of a cache.
type reflectorStore[T any] struct {
	m *Cache[T]
	// onRewind is called when a list shows that the cluster has gone back in time.
	onRewind func()
}

func (s reflectorStore[T]) Add(item any) error    { return s.Update(item) }
func (s reflectorStore[T]) Delete(item any) error { return s.Update(item) }
func (s reflectorStore[T]) Resync() error         { return nil }

func (s reflectorStore[T]) Update(item any) error {
	if d, ok := item.(*digested[T]); ok {
		s.m.store(d.key(), cached[T]{value: d.value, version: d.version(), removed: !d.kept}, false)
	}
	return nil
}

// Replace makes the cache equal to a full list, but for our writes since.
func (s reflectorStore[T]) Replace(items []any, version string) error {
	m := s.m
	listVersion, _ := strconv.ParseUint(version, 10, 64)
	next := make(map[Key]cached[T], len(items))
	for _, item := range items {
		if d, ok := item.(*digested[T]); ok && d.kept {
			next[d.key()] = cached[T]{value: d.value, version: d.version()}
		}
	}
	m.mu.RLock()
	for key, old := range m.items {
		listed, ok := next[key]
		// A first list may come from a cache that lags behind an earlier write.
		ahead := old.put.After(m.listed) || !m.Filled() && !old.put.IsZero() && old.version > listVersion
		switch {
		case ahead && listed.version <= old.version, ok && !old.removed && listed.version == old.version && old.version != 0:
			delete(next, key)
		case !ok && (!old.removed || old.version > listVersion):
			// A tombstone from the cluster's lost future would hide the object when it is made again.
			next[key] = cached[T]{removed: true}
		}
	}
	rewound := listVersion != 0 && listVersion < m.newest
	for key, item := range next {
		had := m.items[key].version
		item.rewound = m.Filled() && item.version != 0 && item.version <= max(m.newest, had)
		next[key] = item
		rewound = rewound || item.rewound && item.version < had
	}
	m.mu.RUnlock()
	if rewound {
		s.onRewind()
	}
	for key, item := range next {
		m.store(key, item, true)
	}
	m.mu.Lock()
	m.replaced, m.newest, m.failingSince = m.listed, listVersion, time.Time{}
	m.mu.Unlock()
	if !m.Filled() {
		close(m.synced)
	}
	wakeup.Send(m.attempted)
	return nil
}
