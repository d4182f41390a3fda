package owners

import (
	"slices"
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
	// maxAwaited is how many arrivals a record names. In a change to a thousand files, each would name all the others.
	maxAwaited = 20
	// manyArrivals stands in a record for more than maxAwaited, and is read as all that has changed since.
	manyArrivals depends.Node = "*"
)

// HoldSuffix and NotePrefix let a report be known for one that only waits for arrivals.
const (
	HoldSuffix = " came with this change and may be its replacement, but could not be applied; this hold ends once it is"
	NotePrefix = "pruning when "
)

// Removal is the change in which a file or a HelmChart dropped objects.
type Removal struct {
	By depends.Node
	At time.Time
	// Lead is how long before At another change counts as part of it.
	Lead time.Duration
	// Known is the Awaited of an earlier look. Inferred is what other records show to have come with the removal.
	// Both count whatever their time.
	Known, Inferred []depends.Node
	// Unrelated, if set, is true of what can't replace the objects. It must not use Changes.
	Unrelated func(depends.Node) bool
}

// Together reports whether a change at t is one with the removal at another time, or up to lead before it.
func Together(t, removal time.Time, lead time.Duration) bool {
	return !t.IsZero() && !t.Before(earliest(removal, lead)) && t.Before(removal.Add(maxLag))
}

func earliest(removal time.Time, lead time.Duration) time.Time {
	return removal.Add(-max(lead, minLead))
}

// Arrivals are the files and HelmCharts that came with a removal, and are not applied. Each list is sorted.
type Arrivals struct {
	Underway, Failed []depends.Node
	// Awaited are those of both that are known to have changed, in a form that is short enough to record.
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
	return NotePrefix + string(a.lastUnderway()) + ", which came with this change, has been applied"
}

// lastUnderway is the arrival that will probably end last, as files are queued in order of their paths.
func (a Arrivals) lastUnderway() depends.Node { return a.Underway[len(a.Underway)-1] }

// Poll is how soon to look again at those under way, if nothing wakes the removal. It grows
// with their number, as does the cost of a look, and the number of removals that are looking.
func (a Arrivals) Poll() time.Duration {
	return time.Duration(1+len(a.Underway)/maxAwaited) * time.Second
}

// evidence is how a node is known to have come with a removal.
type evidence int

const (
	// expected may yet turn out not to have changed.
	expected evidence = iota + 1
	// inferred can be inferred again, and so is recorded only once it has failed.
	inferred
	// byName is among Removal.Known.
	byName
	// byTime has changed with the removal, so manyArrivals can stand for it.
	byTime
)

// With finds what came with a removal. Its node is woken when the arrival that Note or
// Hold names makes progress. Until then, no other arrival can let the removal go ahead.
func (c *Changes) With(r Removal) Arrivals {
	c.mu.Lock()
	defer c.mu.Unlock()
	var a Arrivals
	var timed []depends.Node
	for n, how := range c.cameWith(r) {
		if n == r.By || r.Unrelated != nil && r.Unrelated(n) {
			continue
		}
		e := c.nodes[n]
		underway := e.progress == Underway && time.Since(e.underwayAt) < maxUnderway
		if underway {
			a.Underway = append(a.Underway, n)
		} else {
			a.Failed = append(a.Failed, n)
		}
		switch {
		case how == byTime:
			timed = append(timed, n)
		case how == byName, how == inferred && !underway:
			a.Awaited = append(a.Awaited, n)
		}
	}
	a.Awaited = append(a.Awaited, c.shorten(r, timed)...)
	slices.Sort(a.Awaited)
	slices.Sort(a.Underway)
	slices.Sort(a.Failed)
	if len(a.Underway) > 0 {
		c.nodes[a.lastUnderway()].addWaiter(r.By)
	}
	if len(a.Failed) > 0 {
		c.nodes[a.Failed[0]].addWaiter(r.By)
	}
	return a
}

// shorten puts manyArrivals in place of too many, and notes what it stands for. It needs the lock held.
func (c *Changes) shorten(r Removal, timed []depends.Node) []depends.Node {
	own := c.entry(r.By)
	if len(timed) <= maxAwaited {
		own.awaitsSince = time.Time{}
		return timed
	}
	if !slices.Contains(r.Known, manyArrivals) {
		own.awaitsSince = earliest(r.At, r.Lead)
	}
	return []depends.Node{manyArrivals}
}

// cameWith leaves out what has been applied. It needs the lock held.
func (c *Changes) cameWith(r Removal) map[depends.Node]evidence {
	found := map[depends.Node]evidence{}
	add := func(n depends.Node, how evidence) {
		if e := c.nodes[n]; e != nil && e.progress != Applied {
			found[n] = max(found[n], how)
		}
	}
	addWithParts := func(n depends.Node, how evidence) {
		if e := c.nodes[n]; e != nil {
			add(n, how)
			for _, part := range e.parts {
				add(part, how)
			}
		}
	}
	for _, n := range r.Known {
		addWithParts(n, byName)
	}
	for _, n := range r.Inferred {
		addWithParts(n, inferred)
	}
	own, many := c.entry(r.By), slices.Contains(r.Known, manyArrivals)
	for n, e := range c.nodes {
		switch {
		case e.progress == Applied && len(e.parts) == 0:
		case Together(e.changedAt, r.At, r.Lead), many && !e.changedAt.Before(own.awaitsSince):
			addWithParts(n, byTime)
		case e.progress == Underway && Together(e.expectedAt, r.At, r.Lead):
			add(n, expected)
		}
	}
	return found
}
