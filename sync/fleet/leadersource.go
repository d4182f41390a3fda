package fleet

import (
	"context"
	"reflect"
	"sync"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/wakeup"
	"keelson.io/keelson/source/git"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/sync/api"
)

const (
	// While work is under way, health is polled after a pause that grows
	// from the first of these to the second.
	minHealthPoll, maxHealthPoll = 50 * time.Millisecond, 2 * time.Second
	// standbyAfter keeps a server that is about to lead from acting as a standby.
	standbyAfter = time.Second
)

// Cluster is what a LeaderSource needs of the engine.
type Cluster interface {
	// Health gives the source's health, and whether that may change with no
	// signal from Changes.
	Health() (health Health, busy bool)
	// Changes gives a new channel that tells of each change to the cluster's records.
	Changes() <-chan struct{}
}

// LeaderSource is a git source in a daemon, which may be one of several. In each term
// as leader it runs a new Gate. Between terms it only keeps the source's Files
// at the commit in force, so that its charts can be served.
type LeaderSource struct {
	source  *git.Source
	options Options
	terms   chan context.Context
	// changed is for Watch; served tells that the engine has had a snapshot.
	changed, served chan struct{}

	mu   sync.Mutex
	term term
}

type term struct {
	ctx  context.Context
	gate *Gate
	// replaced is closed when there is a later term.
	replaced chan struct{}
}

// NewLeaderSource wraps a source, as NewGate does.
func NewLeaderSource(source *git.Source, options Options) (*LeaderSource, error) {
	gate, err := NewGate(source, options)
	if err != nil {
		return nil, err
	}
	gate.Close()
	return &LeaderSource{source: source, options: gate.options, terms: make(chan context.Context, 1),
		changed: make(chan struct{}, 1), served: make(chan struct{}, 1), term: term{replaced: make(chan struct{})}}, nil
}

// SetInForce sets Options.InForce, for a caller whose engine is made after the source.
// Call it before the source is used.
func (s *LeaderSource) SetInForce(commit func() string) { s.options.InForce = commit }

// PollSoon has the leader poll without waiting for the interval.
func (s *LeaderSource) PollSoon() { s.source.PollSoon() }

// Lead starts a term that lasts as long as ctx. The previous term must have ended.
func (s *LeaderSource) Lead(ctx context.Context) {
	// A release must not go back to the chart of a commit that this server was left on.
	s.source.Retract(s.options.InForce())
	select {
	case <-s.terms:
	default:
	}
	s.terms <- ctx
}

// Snapshot waits until this server leads and has polled, so that no leader
// starts from a commit older than the last one's.
func (s *LeaderSource) Snapshot(ctx context.Context) (*snapshot.Snapshot, error) {
	defer wakeup.Send(s.served)
	for {
		s.mu.Lock()
		t := s.term
		s.mu.Unlock()
		if t.gate != nil && t.ctx.Err() == nil {
			if taken, err := t.snapshot(ctx); t.ctx.Err() == nil {
				return taken, err
			}
		}
		select {
		case <-t.replaced:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (t term) snapshot(ctx context.Context) (*snapshot.Snapshot, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.ctx, cancel)()
	return t.gate.Snapshot(ctx)
}

// Watch calls changed whenever Snapshot may give a new result, until ctx ends.
func (s *LeaderSource) Watch(ctx context.Context, changed func()) {
	for {
		select {
		case <-s.changed:
			changed()
		case <-ctx.Done():
			return
		}
	}
}

// Run follows the repository, as leader and as standby, until ctx ends. The
// cluster's records must be known.
func (s *LeaderSource) Run(ctx context.Context, cluster Cluster) {
	changes := cluster.Changes()
	for ctx.Err() == nil {
		standby, stop := context.WithCancel(ctx)
		var following sync.WaitGroup
		following.Go(func() { s.standBy(standby, changes) })
		var next context.Context
		select {
		case next = <-s.terms:
		case <-ctx.Done():
		}
		stop()
		following.Wait()
		if next != nil {
			s.lead(next, cluster, changes)
		}
	}
}

func (s *LeaderSource) lead(ctx context.Context, cluster Cluster, changes <-chan struct{}) {
	gate, err := NewGate(s.source, s.options)
	if err != nil {
		s.options.Log.Error().Msg(err.Error())
		return
	}
	defer gate.Close()
	gate.started = gate.now()
	_, _ = s.source.Poll(ctx) // The gate gets the same error from Head.
	s.mu.Lock()
	close(s.term.replaced)
	s.term = term{ctx: ctx, gate: gate, replaced: make(chan struct{})}
	s.mu.Unlock()

	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { gate.Watch(ctx, func() { wakeup.Send(s.changed) }) })
	s.report(ctx, gate, cluster, changes)
}

// report tells the gate of each change of health, until ctx ends.
func (s *LeaderSource) report(ctx context.Context, gate *Gate, cluster Cluster, changes <-chan struct{}) {
	var last Health
	var pace time.Duration
	for pause := minHealthPoll; kube.Sleep(ctx, max(minHealthPoll, pace)) == nil; {
		var health Health
		var busy bool
		pace = api.Pace(func() { health, busy = cluster.Health() })
		if !reflect.DeepEqual(health, last) {
			last, pause = health, minHealthPoll
			gate.Report(health)
		}
		var again <-chan time.Time
		if busy {
			again, pause = time.After(pause), min(2*pause, maxHealthPoll)
		}
		select {
		case <-changes:
			pause = minHealthPoll
		case <-s.served:
		case <-again:
		case <-ctx.Done():
		}
	}
}

// standBy follows the leader's commit, until ctx ends. It never polls.
func (s *LeaderSource) standBy(ctx context.Context, changes <-chan struct{}) {
	var following, logged string
	for pause := standbyAfter; kube.Sleep(ctx, pause) == nil; {
		pause = minHealthPoll
		if commit := s.options.InForce(); commit != following && commit != "" {
			if err := s.serve(ctx, commit); err != nil {
				pause = s.source.Interval()
				if ctx.Err() == nil && err.Error() != logged {
					logged = err.Error()
					s.options.Log.Warn().Msg("can't serve the charts of the leader's commit: " + logged)
				}
				continue
			}
			following, logged = commit, ""
		}
		select {
		case <-changes:
		case <-ctx.Done():
		}
	}
}

func (s *LeaderSource) serve(ctx context.Context, hash string) error {
	commit, err := s.source.Load(ctx, hash)
	if err != nil {
		return err
	}
	if _, err := s.source.Serve(ctx, commit); err != nil {
		return err
	}
	return s.source.Hold(ctx, hash)
}
