package fleet

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"regexp"
	"slices"
	"time"

	"keelson.io/keelson/source/targets"
)

// maxSettle bounds how long a commit gets to settle before the next replaces
// it. With no such pause, steady commits could keep a canary from ever being
// healthy.
const maxSettle = 10 * time.Minute

// afterStart is how long a commit that has not failed gets once the daemon starts, as the cluster may have been down.
// Any commit gets as long after a break in contact.
const afterStart = 2 * time.Minute

var (
	hotfixMark = regexp.MustCompile(`(?mi)^Keelson-Hotfix:[ \t]*(true|yes)[ \t\r]*$`)
	revertMark = regexp.MustCompile(`This reverts commit ([0-9a-f]{40})`)
)

// candidate is a commit of the tracked ref. Nothing else can be taken,
// whatever a report says.
type candidate struct {
	hash    string
	message string
	// seen is when this cluster first knew of the commit.
	seen time.Time
	// refused says why the commit may never be taken.
	refused string
}

func (c candidate) hotfix() bool { return hotfixMark.MatchString(c.message) }

// situation is all that a decision rests on.
type situation struct {
	// lost says that the cluster ran a commit that can no longer be had, and so is not a new one.
	lost   bool
	now    time.Time
	name   string
	labels map[string]string
	// started is when the daemon began to lead. It is zero in a single sync.
	started time.Time
	// unchecked is as in Health, and rechecked is when that last ended.
	unchecked bool
	rechecked time.Time
	// policy is from the current commit, or from the tip for a new cluster.
	policy *targets.Config
	record record
	// history starts at the tip, and ends at the current commit if it holds it.
	history []candidate
	// stale means that the tip may be older than the current commit.
	stale bool
	// reports are by cluster; nil if they have not been read.
	reports map[string]report
}

// decision is what to do now.
type decision struct {
	take     string
	rollBack bool
	// waiting says why the tip is not taken, in words that last as long as the
	// reason does.
	waiting string
	// refused means that the tip may never be taken.
	refused bool
	// again is when time alone may change the decision.
	again time.Time
	// needsReports means that the decision rests on the reports.
	needsReports bool
}

func (d *decision) requeueAt(at time.Time) { d.again = earliest(d.again, at) }

// earliest gives the earlier of two times, where zero is never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// decide picks the newest commit that the cluster may take.
func decide(s situation) decision {
	var d decision
	positions := make(map[string]int, len(s.history))
	for i, c := range s.history {
		positions[c.hash] = i
	}
	newer, onRef := positions[s.record.Commit]
	if !onRef && !s.stale {
		newer = len(s.history)
	}
	if at, ok := positions[s.record.Rejected]; ok && at < newer {
		newer = at
		if at == 0 {
			d.waiting = fmt.Sprintf("commit %.12s failed here and was rolled back, so a newer commit is awaited", s.record.Rejected)
			if s.record.RejectedFor != "" {
				d.waiting += "; the cause: " + s.record.RejectedFor
			}
		}
	}
	ran := s.ranByWaveBefore()
	reverted := 0 // Positions up to this one hold a change that a newer commit reverts.
	for i, c := range s.history[:newer] {
		if i == 0 || i > reverted && (ran == nil || ran[c.hash]) {
			why := s.obstacle(&d, positions, i)
			if why == "" {
				d.take = c.hash
				return d
			}
			if i == 0 {
				d.waiting, d.refused = fmt.Sprintf("commit %.12s %s", c.hash, why), c.refused != ""
			}
		}
		for _, match := range revertMark.FindAllStringSubmatch(c.message, -1) {
			if at, ok := positions[match[1]]; ok && at < newer {
				reverted = max(reverted, at)
			}
		}
	}
	if due := s.rollbackDue(); !due.IsZero() {
		d.rollBack = !s.now.Before(due)
		d.requeueAt(due)
	}
	return d
}

// rollbackDue is when the commit is to be rolled back, or zero if nothing counts against it.
func (s situation) rollbackDue() time.Time {
	r := s.record
	if r.State == Healthy || r.RollbackAfter <= 0 || r.Good == "" || r.Good == r.Commit || r.Intervened || s.unchecked {
		return time.Time{}
	}
	grace := min(r.RollbackAfter, afterStart)
	due := latest(r.Taken, r.Unwell, r.Resumed).Add(r.RollbackAfter)
	if r.State == Progressing {
		due = latest(due, s.started.Add(grace))
	}
	return latest(due, s.rechecked.Add(grace))
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

func (s situation) wave() int { return s.policy.WaveOf(s.name, s.labels) }

// terms gives what the policy says of the next commit to be taken.
func (s situation) terms() terms {
	var t terms
	if s.policy != nil {
		t.rollbackAfter = s.policy.RollbackAfter
	}
	if wave := s.wave(); wave >= 0 {
		t.rollbackAfter = cmp.Or(s.policy.Waves[wave].RollbackAfter, t.rollbackAfter)
		if next := wave + 1; next < len(s.policy.Waves) {
			t.soak, t.spread = s.policy.Waves[next].Soak, s.policy.Waves[next].Spread
		}
	}
	return t
}

// obstacle says what keeps the cluster from one commit, if anything does. A new
// cluster runs nothing that could be disturbed, so only the waves hold it.
func (s situation) obstacle(d *decision, positions map[string]int, position int) string {
	c := s.history[position]
	if c.refused != "" {
		return "is refused: " + c.refused
	}
	hotfix, isNew := c.hotfix(), s.record.Commit == "" && !s.lost
	if opens := s.windowOpens(hotfix); !isNew && opens.After(s.now) {
		d.requeueAt(opens)
		return "waits for a sync window, which opens at " + opens.Format("2006-01-02 15:04 MST")
	}
	wave := s.wave()
	if wave < 0 {
		return ""
	}
	settles := s.record.Taken.Add(min(s.terms().soak, maxSettle))
	if !hotfix && s.record.State == Progressing && settles.After(s.now) {
		d.requeueAt(settles)
		return fmt.Sprintf("waits for commit %.12s to settle", s.record.Commit)
	}
	rules, cleared := s.policy.Waves[wave], c.seen
	if hotfix {
		rules.Soak = 0
	}
	if wave > 0 {
		var why string
		d.needsReports = true
		cleared, why = s.cleared(rules, positions, position)
		if why != "" {
			return why
		}
	}
	if turn := cleared.Add(offset(s.name, rules.Spread)); rules.Spread > 0 && !hotfix && !isNew && turn.After(s.now) {
		d.requeueAt(turn)
		return fmt.Sprintf("waits for this cluster's turn, as wave %q spreads it over %s", rules.Name, rules.Spread)
	}
	return ""
}

// windowOpens gives now if the cluster may change, else when it next may.
func (s situation) windowOpens(hotfix bool) time.Time {
	var opens time.Time
	for _, window := range s.policy.Windows(s.name, s.labels) {
		if hotfix && window.Hotfixes {
			return s.now
		}
		opens = earliest(opens, window.Next(s.now))
	}
	return opens
}

// offset is a cluster's fixed place in a span, so that it passes through the
// same commits as its wave, only later.
func offset(name string, span time.Duration) time.Duration {
	sum := sha256.Sum256([]byte(name))
	return time.Duration(float64(span) * float64(binary.BigEndian.Uint32(sum[:])) / (1 << 32)).Truncate(time.Millisecond)
}
