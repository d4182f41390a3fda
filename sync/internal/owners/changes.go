package owners

import (
	"sync"
	"time"

	"keelson.io/keelson/sync/internal/depends"
)

// Progress is how far a file or a HelmChart has got with what it now says.
type Progress int

// The answers.
const (
	Applied Progress = iota
	Underway
	Failed
)

// Changes knows when each file and HelmChart last changed, and how that went. What
// one of them drops may be what another brings. It is safe for concurrent use.
type Changes struct {
	wake func(depends.Node)

	mu    sync.Mutex
	nodes map[depends.Node]*change
}

type change struct {
	// changedAt is zero until a change is seen. expectedAt is when there was last reason to expect one.
	changedAt, expectedAt time.Time
	// underwayAt is when progress last became Underway.
	underwayAt time.Time
	// parts are a file's HelmCharts.
	parts    []depends.Node
	progress Progress
	// open says that the change at changedAt is still under way.
	open bool
	// serial tells the answer to the newest change from that to an older one.
	serial  int
	waiters map[depends.Node]bool
	// awaitsSince is when the changes began that manyArrivals stands for. It is zero unless this process put that in the record.
	awaitsSince time.Time
}

func (e *change) setProgress(progress Progress) {
	if progress == Underway && e.progress != Underway {
		e.underwayAt = time.Now()
	}
	e.progress = progress
}

func (e *change) addWaiter(n depends.Node) {
	if e.waiters == nil {
		e.waiters = map[depends.Node]bool{}
	}
	e.waiters[n] = true
}

// NewChanges calls wake, which must not block, for a node whose arrivals have made progress.
func NewChanges(wake func(depends.Node)) *Changes {
	return &Changes{wake: wake, nodes: map[depends.Node]*change{}}
}

func (c *Changes) entry(n depends.Node) *change {
	if c.nodes[n] == nil {
		c.nodes[n] = &change{}
	}
	return c.nodes[n]
}

// Changed notes a change, for which a reconcile must be on its way.
func (c *Changes) Changed(n depends.Node, at time.Time, parts ...depends.Node) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entry(n)
	e.changedAt, e.underwayAt, e.parts, e.progress, e.open = at, at, parts, Underway, true
	e.serial++
}

// Expect notes that a reconcile is on its way. at is zero unless that may find a change to make.
func (c *Changes) Expect(n depends.Node, at time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entry(n)
	e.setProgress(Underway)
	e.serial++
	e.expectedAt = at
}

// Found notes that a reconcile has found a change to make, which no event may have told of.
func (c *Changes) Found(n depends.Node) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch e := c.entry(n); {
	case e.open:
	case e.progress == Underway && !e.expectedAt.IsZero():
		e.changedAt, e.open = e.expectedAt, true
	default:
		e.changedAt, e.open = time.Now(), true
		e.setProgress(Underway)
	}
}

// ChangedAt is zero if no change has been seen.
func (c *Changes) ChangedAt(n depends.Node) time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.nodes[n]; e != nil {
		return e.changedAt
	}
	return time.Time{}
}

// Serial is to be read before a reconcile gathers its facts, and given to Report.
func (c *Changes) Serial(n depends.Node) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.entry(n).serial
}

// Report says how far a reconcile got, unless a newer change has come.
func (c *Changes) Report(n depends.Node, serial int, progress Progress) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.nodes[n]
	if e == nil || e.serial != serial || e.progress == progress {
		return
	}
	e.setProgress(progress)
	e.open = e.open && progress == Underway
	for waiter := range e.waiters {
		c.wake(waiter)
	}
	e.waiters = nil
}

// Forget drops a node that has gone, unless a newer change has come.
func (c *Changes) Forget(n depends.Node, serial int) {
	c.Report(n, serial, Applied)
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.nodes[n]; e != nil && e.serial == serial {
		delete(c.nodes, n)
	}
}

// Assume replaces how every node has done, as a round of dry runs has shown.
// It reports whether that makes a difference.
func (c *Changes) Assume(failed map[depends.Node]bool) (differs bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for n := range failed {
		c.entry(n)
	}
	for n, e := range c.nodes {
		differs = differs || failed[n] != (e.progress == Failed)
		e.progress = Applied
		if failed[n] {
			e.progress = Failed
			// What was sound and fails now has changed.
			if e.changedAt.IsZero() {
				e.changedAt = e.expectedAt
			}
		}
	}
	return differs
}
