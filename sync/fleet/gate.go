// Package fleet rolls commits out to clusters in waves, with no hub: each
// cluster decides for itself, from what the others report through git.
package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"keelson.io/keelson/source/git"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/source/targets"
)

// Health is how the cluster fares on a commit. It should speak of the files
// alone: a snapshot's own faults, such as a failing fetch, are not the commit's.
type Health struct {
	Revision string
	// Settled means that nothing is under way, so that Healthy is a verdict.
	Settled    bool
	Healthy    bool
	FirstError string
}

// Memory keeps a few kilobytes for a Gate where they outlive its cache.
type Memory interface {
	// Load gives what was last saved, or nothing.
	Load(ctx context.Context) ([]byte, error)
	Save(ctx context.Context, data []byte) error
}

// Options configures a Gate.
type Options struct {
	// StatusURL is the repository that clusters report to. Without it this
	// cluster reports nothing, and can be in no wave but the first.
	StatusURL  string
	StatusAuth git.Auth
	// Heartbeat is the longest time between two reports: 1 hour by default.
	Heartbeat time.Duration
	// Memory may be nil, and then the cluster is new at each start.
	Memory Memory
	// InForce, if set, gives the commit that the cluster was last known to run.
	// It stands until the repository has answered, since the cache may be older.
	InForce func() string
	Log     zerolog.Logger
}

// Gate is a snapshot.Source that holds a git source's commits back as
// keelson.yaml's waves and windows say. With neither, it passes them through.
type Gate struct {
	source  *git.Source
	board   *git.StatusRepo
	options Options
	name    string
	labels  map[string]string
	now     func() time.Time

	wake, wakePublisher chan struct{}

	mu sync.Mutex
	// heard are the engine's reports that no step has yet seen.
	heard []timedHealth
	// digesting means that a step has taken some, and the view lacks them.
	digesting bool

	// turn guards stepper.
	turn    chan struct{}
	stepper stepper
	view    atomic.Pointer[view]

	publisher publisher
}

type timedHealth struct {
	Health
	at time.Time
}

// view is the outcome of a step.
type view struct {
	// commit is nil only with err.
	commit *git.Commit
	err    error
	faults []snapshot.Fault
	// unsaved is why the memory is behind, if it is.
	unsaved error
	// report lacks its time. It is nil while there is nothing sure to say.
	report *report
	// soak is what the next wave asks for now.
	soak time.Duration
}

// NewGate wraps a source, whose tree options name the cluster.
func NewGate(source *git.Source, options Options) (*Gate, error) {
	if options.Heartbeat < 0 || options.Heartbeat > maxHeartbeat {
		return nil, fmt.Errorf("the heartbeat is %s; give a time of up to %s", options.Heartbeat, maxHeartbeat)
	}
	options.Heartbeat = cmp.Or(options.Heartbeat, time.Hour)
	if options.InForce == nil {
		options.InForce = func() string { return "" }
	}
	g := &Gate{
		source: source, options: options, name: source.Tree().ClusterName, labels: source.Tree().ClusterLabels,
		now:  func() time.Time { return time.Now().UTC().Truncate(time.Millisecond) },
		wake: make(chan struct{}, 1), wakePublisher: make(chan struct{}, 1), turn: make(chan struct{}, 1),
	}
	g.stepper.Gate, g.stepper.lookout.Gate, g.publisher.Gate = g, g, g
	if options.StatusURL == "" {
		return g, nil
	}
	if err := targets.CheckName(g.name); err != nil {
		return nil, fmt.Errorf("a status repository needs --cluster-name: %w", err)
	}
	var err error
	if g.board, err = git.NewStatusRepo(options.StatusURL, options.StatusAuth); err != nil {
		return nil, fmt.Errorf("the status repository: %w", err)
	}
	if g.board.String() == source.String() {
		return nil, errors.New("the status repository is the source's own; use another, so that no cluster can write what the fleet applies")
	}
	return g, nil
}

// Close drops idle connections. It leaves the source open.
func (g *Gate) Close() {
	if g.board != nil {
		g.board.Close()
	}
}

// Snapshot gives the commit that the cluster should run now, with a warning if
// a newer one is waiting. It fails for a new cluster that may take none yet.
func (g *Gate) Snapshot(ctx context.Context) (*snapshot.Snapshot, error) {
	if g.view.Load() == nil {
		if _, err := g.step(ctx); err != nil {
			return nil, err
		}
	}
	v := g.view.Load()
	if v.commit == nil {
		return nil, v.err
	}
	return g.source.Serve(ctx, v.commit, g.faults(v)...)
}

func (g *Gate) faults(v *view) []snapshot.Fault {
	if fault := g.publisher.fault.Load(); fault != nil {
		return append(slices.Clip(v.faults), *fault)
	}
	return v.faults
}

// Report tells the gate how the cluster fares. It never blocks.
func (g *Gate) Report(health Health) {
	const maxHeard = 64 // With no Watch, nothing drains them.
	health.FirstError = plain(health.FirstError, maxError)
	g.mu.Lock()
	g.heard = append(g.heard[max(len(g.heard)-maxHeard, 0):], timedHealth{health, g.now()})
	g.mu.Unlock()
	nudge(g.wake)
}

// Flush saves and pushes what Report was told. It is for a single pass, which
// has no Watch to do so.
func (g *Gate) Flush(ctx context.Context) error {
	g.stepper.frozen.Store(true)
	defer g.stepper.frozen.Store(false)
	if _, err := g.step(ctx); err != nil {
		return err
	}
	if err := g.view.Load().unsaved; err != nil {
		return err
	}
	if _, err := g.publisher.publish(ctx); err != nil {
		return fmt.Errorf("can't report to the fleet: %w", err)
	}
	return nil
}

// Watch polls, decides and reports until ctx ends. Only the leader may run it,
// and each term needs a new Gate: see LeaderSource.
func (g *Gate) Watch(ctx context.Context, changed func()) {
	var running sync.WaitGroup
	defer running.Wait()
	// The same commit can give a new snapshot, as after a repair of the cache.
	var news atomic.Bool
	running.Go(func() { g.source.Watch(ctx, func() { news.Store(true); nudge(g.wake) }) })
	shown := ""
	for first := true; ; first = false {
		again, err := g.step(ctx)
		if err != nil {
			return
		}
		if first && g.board != nil {
			// Apart, so that a stuck status repository holds up no commit.
			running.Go(func() { g.publisher.run(ctx) })
		}
		nudge(g.wakePublisher)
		v := g.view.Load()
		now := fmt.Sprint(v.err, g.faults(v))
		if v.commit != nil {
			now += v.commit.Hash
		}
		if news.Swap(false) || now != shown {
			shown = now
			changed()
		}
		if !g.sleep(ctx, again, g.wake) {
			return
		}
	}
}

// step brings the view up to date, and gives the time of the next step, if one
// is due. It fails only if ctx ends.
func (g *Gate) step(ctx context.Context) (time.Time, error) {
	select {
	case g.turn <- struct{}{}:
		defer func() { <-g.turn }()
	case <-ctx.Done():
		return time.Time{}, ctx.Err()
	}
	v, again := g.stepper.step(ctx)
	if ctx.Err() != nil {
		return time.Time{}, ctx.Err()
	}
	g.view.Store(v)
	g.mu.Lock()
	g.digesting = false
	g.mu.Unlock()
	return again, nil
}

// sleep waits for a time, unless that is zero, or a nudge; false means the end.
func (g *Gate) sleep(ctx context.Context, until time.Time, wake <-chan struct{}) bool {
	var due <-chan time.Time
	if !until.IsZero() {
		// Timers don't see the clock being set, so none runs for long.
		due = time.After(min(until.Sub(g.now()), time.Minute) + time.Millisecond)
	}
	select {
	case <-ctx.Done():
	case <-due:
	case <-wake:
	}
	return ctx.Err() == nil
}

func nudge(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
