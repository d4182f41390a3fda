package kube

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"keelson.io/keelson/apply/wakeup"
)

// contact knows a client's running caches, and when contact with the API server last broke.
// A cluster can come back from a break with older data, of which no watch would tell.
type contact struct {
	broke chan struct{}

	mu        sync.Mutex
	lastBreak time.Time
	caches    map[relister]bool
}

// relister is a cache of any type.
type relister interface {
	relistIfOlder(time.Time)
	Filled() bool
	ListedSince(time.Time) bool
}

func newContact() *contact {
	return &contact{broke: make(chan struct{}, 1), caches: map[relister]bool{}}
}

func (c *contact) noteBreak() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastBreak = time.Now()
	wakeup.Send(c.broke)
}

func (c *contact) add(cache relister) (remove func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.caches[cache] = true
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.caches, cache)
	}
}

func (c *contact) running() []relister {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.caches))
}

// LastBreak is when a watch of a core kind last broke off or could not start, or a cache was
// found to be ahead of the cluster. It is zero if none of that has happened.
func (c *Client) LastBreak() time.Time {
	c.contact.mu.Lock()
	defer c.contact.mu.Unlock()
	return c.contact.lastBreak
}

// Broke signals its one receiver that LastBreak has moved.
func (c *Client) Broke() <-chan struct{} { return c.contact.broke }

// Relist has each of the client's caches list again, unless it has begun to since that time.
// Relist returns once all that were ever filled have done so, or ctx ends.
func (c *Client) Relist(ctx context.Context, since time.Time) {
	for _, cache := range c.contact.running() {
		cache.relistIfOlder(since)
	}
	behind := func(cache relister) bool { return cache.Filled() && !cache.ListedSince(since) }
	for slices.ContainsFunc(c.contact.running(), behind) {
		if Sleep(ctx, 20*time.Millisecond) != nil {
			return
		}
	}
}

// ListedSince reports whether the cache rests on a full list that began after that time.
func (m *Mirror[T]) ListedSince(since time.Time) bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.replaced.After(since)
}

// relistIfOlder also ends the backoff of a cache whose last attempt failed, but lets a new attempt run its course.
func (m *Mirror[T]) relistIfOlder(since time.Time) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if m.restart != nil && (!m.listed.After(since) || m.lastErr != nil && !m.filling) {
		m.restart()
	}
}
