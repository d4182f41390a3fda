package charts

import "time"

const (
	// A revision under check is looked at ten times in its time, within these bounds.
	minLookInterval, maxLookInterval = 250 * time.Millisecond, 5 * time.Second
	// lateLook is how overdue a look must be to count as a break in contact.
	lateLook = 5 * time.Second
	// afterBreak is the time that watches and controllers get to catch up after a break.
	afterBreak = 15 * time.Second
	// maxSteady bounds steadyTime.
	maxSteady = 15 * time.Second
)

// steadyTime is how long a revision must stay ready to pass its check. A container
// with no readiness probe is ready from its start until it crashes.
func steadyTime(within time.Duration) time.Duration { return min(within/4, maxSteady) }

func lookInterval(within time.Duration) time.Duration {
	return min(max(within/10, minLookInterval), maxLookInterval)
}

// readyClock counts only the time between two close looks at which the cluster answered.
// So an outage, a suspension and a stopped Keelson use up none of a revision's time.
type readyClock struct {
	// version is the resourceVersion of the revision's record.
	version string
	used    time.Duration
	// lookedAt is the last look that was answered; missed says that a later one was not.
	lookedAt time.Time
	missed   bool
	// readySince is the first of an unbroken run of looks that found all ready, or zero.
	readySince time.Time
}

// resumed returns the clock of a revision, of which the record says that it has used stored.
func (c readyClock) resumed(version string, stored time.Duration) readyClock {
	if c.version != version {
		c = readyClock{version: version, missed: stored > 0} // Time that another process counted ended in a break.
	}
	c.used = max(c.used, stored)
	return c
}

// finding is what a look at a revision's objects showed.
type finding int

const (
	foundNothing finding = iota
	foundUnready
	foundReady
)

// looked returns the clock after a look at the cluster.
func (c readyClock) looked(found finding, within time.Duration, now time.Time) readyClock {
	interval, gap := lookInterval(within), now.Sub(c.lookedAt)
	switch {
	case found == foundNothing:
		c.missed = true
		return c
	case c.missed || !c.lookedAt.IsZero() && gap > interval+lateLook:
		c.used, c.readySince = min(c.used, within-min(within/2, afterBreak)), time.Time{}
	case !c.lookedAt.IsZero():
		c.used += min(gap, 2*interval)
	}
	c.lookedAt, c.missed = now, false
	if found != foundReady {
		c.readySince = time.Time{}
	} else if c.readySince.IsZero() {
		c.readySince = now
	}
	return c
}

// readyFor is how long the revision had stayed ready at the last look.
func (c readyClock) readyFor() time.Duration {
	if c.missed || c.readySince.IsZero() {
		return 0
	}
	return c.lookedAt.Sub(c.readySince)
}

// stored is coarse, so that a check costs few writes of the record.
func (c readyClock) stored(within time.Duration) time.Duration {
	return c.used.Truncate(max(within/10, time.Second))
}
