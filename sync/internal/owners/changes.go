package owners

import (
	"maps"
	"slices"
	"sync"
	"time"

	"keelson.io/keelson/sync/internal/depends"
)

const (
	// minLead is the least time before a removal in which another change counts as part of it.
	minLead = 250 * time.Millisecond
	// maxLag is how long after a removal another change may begin and still count.
	maxLag = time.Minute
	// maxUnderway is how long a change is waited for. After that it counts as failed, so that a prune can be approved.
	maxUnderway = 10 * time.Minute
)

// Progress is how far a file or a HelmChart has got with what it now says.
type Progress int

// The answers.
const (
	Applied Progress = iota
	Underway
	Failed
)

// Arrivals are the files and HelmCharts that came with a removal, and are not applied. Each list is sorted.
type Arrivals struct {
	Underway, Failed []depends.Node
	// Awaited are those of both that are known to have changed, and so are worth recording.
	Awaited []depends.Node
}

// Hold is why not to delete anything yet, or nothing if no arrival has failed.
func (a Arrivals) Hold() string {
	if len(a.Failed) == 0 {
		return ""
	}
	return string(a.Failed[0]) + HoldSuffix
}

// Note says what the removal waits for. Some arrival must be under way.
func (a Arrivals) Note() string {
	return NotePrefix + string(a.Underway[0]) + ", which came with this change, has been applied"
}

// HoldSuffix and NotePrefix let a report be known for one that only waits for arrivals.
const (
	HoldSuffix = " came with this change and could not be applied, and may be its replacement"
	NotePrefix = "pruning when "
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
}

func (e *change) setProgress(progress Progress) {
	if progress == Underway && e.progress != Underway {
		e.underwayAt = time.Now()
	}
	e.progress = progress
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

// Together reports whether a change at t is one with the removal at another time, or up to lead before it.
func Together(t, removal time.Time, lead time.Duration) bool {
	return !t.IsZero() && !t.Before(removal.Add(-max(lead, minLead))) && t.Before(removal.Add(maxLag))
}

// With finds what came with the change that self made at a time, or up to lead before
// it, and adds those that are known to have. self is woken when one makes progress.
func (c *Changes) With(self depends.Node, at time.Time, lead time.Duration, known []depends.Node) Arrivals {
	c.mu.Lock()
	defer c.mu.Unlock()
	near := func(t time.Time) bool { return Together(t, at, lead) }
	// changed has the candidates, and says of each whether it is known to have changed.
	changed := map[depends.Node]bool{}
	for n, e := range c.nodes {
		if near(e.changedAt) || slices.Contains(known, n) {
			changed[n] = true
			for _, part := range e.parts {
				changed[part] = true
			}
		} else if near(e.expectedAt) && e.progress == Underway && !changed[n] {
			changed[n] = false
		}
	}
	delete(changed, self)
	var a Arrivals
	for _, n := range slices.Sorted(maps.Keys(changed)) {
		e := c.nodes[n]
		switch {
		case e == nil || e.progress == Applied:
			continue
		case e.progress == Underway && time.Since(e.underwayAt) < maxUnderway:
			a.Underway = append(a.Underway, n)
		default:
			a.Failed = append(a.Failed, n)
		}
		if changed[n] {
			a.Awaited = append(a.Awaited, n)
		}
		if e.waiters == nil {
			e.waiters = map[depends.Node]bool{}
		}
		e.waiters[self] = true
	}
	return a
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
