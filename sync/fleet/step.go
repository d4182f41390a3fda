package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"keelson.io/keelson/apply/wakeup"
	"keelson.io/keelson/source/git"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/source/targets"
)

// unsettledGrace is how long a healthy cluster may be busy, as after a restart
// or with a repair, before that counts as a failure.
const unsettledGrace = 5 * time.Minute

// stepper gathers a situation, calls decide, and acts on the decision. Gate.stepping guards it.
type stepper struct {
	// lost says that the recorded commit could not be restored.
	lost bool
	*shared
	// frozen keeps a step from changing commits.
	frozen atomic.Bool

	loaded bool
	saved  []byte
	// unsaved is why the last save failed.
	unsaved error
	// verified is when the cluster was last seen to hold saved.
	verified time.Time
	// answered means that a poll has succeeded, so the head is not just the cached one.
	answered bool
	record   record
	// current is the record's commit, and policy is from it.
	current *git.Commit
	policy  *targets.Config

	// confirmed means that the engine's newest report on the current commit was settled.
	confirmed bool
	// unsettled is when a healthy cluster last became busy, or zero if it is not busy.
	unsettled time.Time
	// latest is the engine's newest report, on whichever commit.
	latest Health
	// rechecked is as in situation.
	rechecked time.Time
	// detailed is the engine's newest report that had a Detail.
	detailed Health
	// lag is from the last decision.
	lag lag

	history historyCache
}

func (s *stepper) step(ctx context.Context) (*view, time.Time) {
	v := &view{}
	d, stale, err := s.advance(ctx)
	if err != nil || s.unsaved != nil {
		d.requeueAt(s.now().Add(s.source.Interval()))
	}
	if !s.unsettled.IsZero() {
		d.requeueAt(s.unsettled.Add(unsettledGrace))
	}
	if stale != nil {
		v.faults = append(v.faults, git.Stale(stale))
	}
	if err != nil && (stale == nil || s.current == nil) {
		d.waiting = err.Error()
	}
	if d.waiting != "" {
		v.faults = append(v.faults, snapshot.Fault{Cause: d.waiting, Warning: true})
	}
	if !s.frozen.Load() {
		s.lag = s.history.lag(s.record.Commit, d)
	}
	v.unsaved = s.unsaved
	v.commit = s.current
	if v.commit == nil {
		// A frozen step decides nothing, so the last decision's reason stands.
		v.err = cmp.Or(err, stale, errors.New("this cluster has no commit yet: "+cmp.Or(d.waiting, s.lag.Waiting)))
	}
	v.report, v.soak = s.describe(cmp.Or(v.err, stale)), s.situation().terms().soak
	return v, d.again
}

// advance moves to the newest commit that the cluster may take, and returns the last
// decision. stale is why the source's head may be out of date.
func (s *stepper) advance(ctx context.Context) (d decision, stale, err error) {
	if err := s.load(ctx); err != nil {
		return d, nil, err
	}
	head, stale := s.source.Head(ctx)
	if err := s.restore(ctx); err != nil {
		return d, stale, err
	}
	s.answered = s.answered || stale == nil
	if !s.answered && len(s.saved) == 0 {
		head, err = s.inForce(ctx, head)
		if err != nil {
			return d, stale, err
		}
	}
	s.observeHealth()
	if err := s.save(ctx, s.record, s.policy); err != nil || head == nil || s.frozen.Load() {
		return d, stale, err
	}
	for {
		facts := s.situation()
		facts.lost = s.lost
		facts.stale = stale != nil && len(s.saved) > 0 && s.current != nil
		if s.current == nil {
			facts.policy, err = readPolicy(head)
			if err != nil {
				return d, stale, err
			}
		}
		d, err = s.history.decide(ctx, facts, head)
		if d.take == "" && !d.rollBack {
			return d, stale, err
		}
		next := s.record.take(d.take, facts.terms(), facts.now)
		if d.rollBack {
			next = s.record.rollBack(facts.now)
		}
		switch err := s.move(ctx, head, next); {
		case err == nil:
		case !errors.Is(err, git.ErrUnusable) && !isFault(err):
			return decision{}, stale, err
		case d.rollBack:
			s.options.Log.Warn().Err(err).Msg("can't roll back")
			s.record.RollbackAfter = 0
		default:
			s.history.refuse(d.take, err)
		}
	}
}

// inForce returns the commit to use while no poll has confirmed the cached head, as
// another server may have applied later commits since.
func (s *stepper) inForce(ctx context.Context, cached *git.Commit) (*git.Commit, error) {
	if s.current != nil {
		return s.current, nil
	}
	hash := s.options.InForce()
	if hash == "" || cached != nil && cached.Hash == hash {
		return cached, nil
	}
	commit, err := s.source.Load(ctx, hash)
	if err != nil {
		return nil, fmt.Errorf("commit %.12s is in force but this server can't read it, so it applies nothing: %w", hash, err)
	}
	return commit, nil
}

// move makes a record the current one, once it is saved and its commit is here.
func (s *stepper) move(ctx context.Context, head *git.Commit, next record) (err error) {
	commit := head
	if next.Commit != head.Hash {
		commit, err = s.source.Load(ctx, next.Commit)
		if err != nil {
			return err
		}
	}
	// To take a commit whose policy can't be read would open the gate.
	policy, err := readPolicy(commit)
	if err != nil && (isGated(s.policy, s.name, s.labels) || !isFault(err)) {
		return err
	}
	if err := s.save(ctx, next, policy); err != nil {
		return err
	}
	if next.Rejected != "" {
		s.options.Log.Warn().Str("commit", next.Commit).Str("failed", next.Rejected).Msg("rolling back")
	}
	s.record, s.current, s.policy = next, commit, policy
	s.confirmed, s.unsettled = false, time.Time{}
	if s.latest.Revision == next.Commit {
		// The engine never left this commit, so it has no change to report.
		s.inbox.addFirst(timedHealth{s.latest, next.Taken})
		wakeup.Send(s.wakeStepper)
	}
	if len(s.saved) == 0 {
		return s.source.Hold(ctx)
	}
	return s.source.Hold(ctx, next.Commit, next.Good)
}

// restore finds the record's commit after a start.
func (s *stepper) restore(ctx context.Context) error {
	if s.current != nil || s.record.Commit == "" {
		return nil
	}
	commit, err := s.source.Load(ctx, s.record.Commit)
	if errors.Is(err, git.ErrUnusable) {
		s.options.Log.Warn().Err(err).Msg("the last applied commit is lost, so nothing is applied until another may be taken")
		s.record, s.lost = record{}, true
		return nil
	} else if err != nil {
		return err
	}
	policy, err := readSoundPolicy(commit)
	if err != nil {
		return err
	}
	s.current, s.policy = commit, policy
	return s.source.Hold(ctx, s.record.Commit, s.record.Good)
}

// observeHealth folds the engine's reports into the record.
func (s *stepper) observeHealth() {
	for _, h := range s.inbox.take() {
		s.observeReport(h)
	}
	s.expire(s.now())
}

func (s *stepper) observeReport(h timedHealth) {
	if s.latest.Unchecked && !h.Unchecked {
		s.rechecked = h.at
	}
	s.latest = h.Health
	if h.Detail != nil {
		s.detailed = h.Health
	}
	if h.Revision != s.record.Commit || h.Revision == "" {
		return
	}
	s.expire(h.at)
	switch {
	case h.Settled && h.Healthy:
		s.record = s.record.observe(Healthy, "", h.at)
	case h.Settled:
		s.record = s.record.observe(Failed, h.FirstError, h.at)
	default:
		s.record = s.record.observe(Progressing, h.FirstError, h.at)
	}
	s.record = s.record.noteIntervention(h.Intervened, h.at)
	s.confirmed = h.Settled
	if s.confirmed || h.Unchecked || s.record.State != Healthy {
		s.unsettled = time.Time{}
	} else if s.unsettled.IsZero() {
		s.unsettled = h.at
	}
}

func (s *stepper) expire(now time.Time) {
	if !s.unsettled.IsZero() && now.Sub(s.unsettled) >= unsettledGrace {
		s.record = s.record.observe(Failed, fmt.Sprintf("not settled for %s", unsettledGrace), s.unsettled)
		s.unsettled = time.Time{}
	}
}

// isGated reports whether a policy ever holds a cluster back, or takes it back.
func isGated(policy *targets.Config, name string, labels map[string]string) bool {
	return policy.WaveOf(name, labels) >= 0 || len(policy.Windows(name, labels)) > 0 || policy != nil && policy.RollbackAfter > 0
}

func (s *stepper) situation() situation {
	return situation{now: s.now(), name: s.name, labels: s.labels, started: s.started, policy: s.policy, record: s.record,
		unchecked: s.latest.Unchecked, rechecked: s.rechecked}
}

// describe gives the status to push, or nil if health would be only presumed.
func (s *stepper) describe(problem error) *report {
	r := s.record
	if !s.loaded || r.State == Healthy && !s.confirmed {
		return nil
	}
	status := r.report(s.policy, s.name, s.labels)
	status.Heartbeat, status.Ref, status.lag = s.options.Heartbeat, plain(s.source.Ref(), maxName), s.lag
	if s.detailed.Revision == r.Commit {
		status.Detail = s.detailed.Detail
	}
	if status.Error == "" && problem != nil {
		status.Error = plainMessage(problem.Error())
	}
	return new(status.fitted())
}
