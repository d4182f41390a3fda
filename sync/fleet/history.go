package fleet

import (
	"context"
	"fmt"
	"slices"
	"time"

	"keelson.io/keelson/source/git"
)

// historyCache fetches the history and the reports that a decision needs, as seldom
// as possible. A cluster that runs the tip needs neither.
type historyCache struct {
	source *git.Source
	// statusRepo may be nil.
	statusRepo *git.StatusRepo

	// commits are from head down to current.
	head, current string
	commits       []candidate
	// since is when head was first seen.
	since time.Time

	// lastDecision is the last decision that rested on reports, and readErr what kept
	// them from being read. Both stand until nextRead.
	lastDecision decision
	readErr      error
	nextRead     time.Time
}

// decide adds the history and the reports to a situation, and calls decide. With an error, the decision
// is the one that can be made without what is missing.
func (c *historyCache) decide(ctx context.Context, s situation, head *git.Commit) (decision, error) {
	if err := c.readHistory(ctx, s, head); err != nil {
		return decide(s), err
	}
	s.history = c.commits
	d := decide(s)
	if !d.needsReports {
		return d, nil
	}
	if c.statusRepo == nil {
		return d, fmt.Errorf("commit %.12s waits for wave %q, but there is no status repository; set --git-status-url", head.Hash,
			s.policy.Waves[s.wave()-1].Name)
	}
	if s.now.Before(c.nextRead) && !d.rollBack {
		d.waiting = c.lastDecision.waiting
		d.requeueAt(c.nextRead)
		return d, c.readErr
	}
	// Reports are never reused: a canary may have failed since.
	s.reports, c.readErr = c.readReports(ctx, s)
	if c.readErr == nil {
		d = decide(s)
	}
	// A commit that has waited long, as a bad one does, is looked at less often.
	interval := c.source.Interval()
	d.requeueAt(s.now.Add(min(max(s.now.Sub(c.since)/10, interval), 10*interval)))
	c.lastDecision, c.nextRead = d, d.again
	if d.take != "" {
		c.nextRead = time.Time{}
	}
	return d, c.readErr
}

func (c *historyCache) readHistory(ctx context.Context, s situation, head *git.Commit) error {
	if c.head == head.Hash && c.current == s.record.Commit {
		return nil
	}
	ancestors := []git.Ancestor{{Hash: head.Hash, Trusted: true}}
	takesTip := !isGated(s.policy, s.name, s.labels) || s.record.Commit == "" && s.wave() <= 0
	if !takesTip && head.Hash != s.record.Commit {
		var err error
		ancestors, err = c.source.History(ctx, head, s.record.Commit)
		if err != nil {
			return err
		}
	}
	known := make(map[string]candidate, len(c.commits))
	for _, commit := range c.commits {
		known[commit.hash] = commit
	}
	c.commits = make([]candidate, len(ancestors))
	for i, ancestor := range ancestors {
		commit := candidate{hash: ancestor.Hash, message: ancestor.Message, seen: s.now}
		if old, ok := known[commit.hash]; ok {
			commit.seen = old.seen
		}
		if !ancestor.Trusted {
			commit.refused = "it is not signed by a listed key"
		}
		c.commits[i] = commit
	}
	if c.head != head.Hash {
		c.since = s.now
	}
	c.head, c.current, c.nextRead = head.Hash, s.record.Commit, time.Time{}
	return nil
}

// lag says how far a commit is below the last head that was seen, given the decision that keeps the cluster on it.
func (c *historyCache) lag(commit string, d decision) lag {
	if c.head == commit || c.head == "" {
		return lag{}
	}
	behind := slices.IndexFunc(c.commits, func(other candidate) bool { return other.hash == commit })
	return lag{Tip: c.head, Behind: max(behind, 0), Waiting: plainMessage(d.waiting), Refused: d.refused}
}

// refuse rules a commit out, until the history is next read.
func (c *historyCache) refuse(hash string, why error) {
	for i := range c.commits {
		if c.commits[i].hash == hash {
			c.commits[i].refused = why.Error()
		}
	}
}

// readReports reads only the wave before, if the policy says who is in it.
func (c *historyCache) readReports(ctx context.Context, s situation) (map[string]report, error) {
	var refs []string
	for _, name := range s.listedBefore() {
		refs = append(refs, statusRef(name))
	}
	if len(refs) == 0 {
		refs = []string{refPrefix}
	}
	notes, err := c.statusRepo.Read(ctx, refs...)
	if err != nil {
		return nil, fmt.Errorf("commit %.12s waits, as the fleet's status can't be read: %w", c.head, err)
	}
	return parseReports(notes), nil
}
