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

	"keelson.io/keelson/apply/wakeup"
	"keelson.io/keelson/source/git"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/source/targets"
)

// Health is how the cluster fares on a commit. It covers only the commit's files:
// a snapshot's own faults, such as a failing fetch, are not the commit's.
type Health struct {
	Revision string
	// Settled means that nothing is under way, so that Healthy is a verdict.
	Settled    bool
	Healthy    bool
	FirstError string
	// Intervened says that nothing is wrong but what a person has suspended or overridden.
	Intervened bool
	// Unchecked says that contact with the cluster broke, and that it has not been read again since.
	Unchecked bool
	// Detail is passed on to the fleet. With none, the last one for the revision stands.
	Detail *Detail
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
	// That commit is kept until the repository has answered, since the cache may be older.
	InForce func() string
	Log     zerolog.Logger
}

// Gate is a snapshot.Source that holds a git source's commits back as
// keelson.yaml's waves and windows say. With neither, it passes them through.
type Gate struct {
	*shared

	// stepping is held during a step, and guards stepper. It is a channel so
	// that a wait for it can be cancelled.
	stepping  chan struct{}
	stepper   *stepper
	publisher *publisher
}

// shared is the settings and state that a Gate, its stepper and its publisher all use.
type shared struct {
	source *git.Source
	// statusRepo is nil without Options.StatusURL.
	statusRepo *git.StatusRepo
	options    Options
	name       string
	labels     map[string]string
	now        func() time.Time
	// started is as in situation. It is set before the gate is shared.
	started time.Time

	// wakeStepper asks Watch for another step.
	wakeStepper chan struct{}
	inbox       healthInbox
	// view is nil until the first step has ended.
	view atomic.Pointer[view]
}

// view is the outcome of a step.
type view struct {
	// commit is nil only with err.
	commit *git.Commit
	err    error
	faults []snapshot.Fault
	// unsaved is why the memory is behind, if it is.
	unsaved error
	// report has no Time yet, and is nil until the engine has confirmed the health.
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
	common := &shared{
		source:      source,
		options:     options,
		name:        source.Tree().ClusterName,
		labels:      source.Tree().ClusterLabels,
		now:         func() time.Time { return time.Now().UTC().Truncate(time.Millisecond) },
		wakeStepper: make(chan struct{}, 1),
	}
	var err error
	common.statusRepo, err = openStatusRepo(source, options)
	if err != nil {
		return nil, err
	}
	return &Gate{
		shared:    common,
		stepping:  make(chan struct{}, 1),
		stepper:   &stepper{shared: common, history: historyCache{source: source, statusRepo: common.statusRepo}},
		publisher: &publisher{shared: common, wake: make(chan struct{}, 1)},
	}, nil
}

// openStatusRepo returns nil if the options name no status repository.
func openStatusRepo(source *git.Source, options Options) (*git.StatusRepo, error) {
	if options.StatusURL == "" {
		return nil, nil
	}
	if err := targets.CheckName(source.Tree().ClusterName); err != nil {
		return nil, fmt.Errorf("a status repository needs --cluster-name: %w", err)
	}
	repo, err := git.NewStatusRepo(options.StatusURL, options.StatusAuth)
	if err != nil {
		return nil, fmt.Errorf("the status repository: %w", err)
	}
	if repo.String() == source.String() {
		return nil, errors.New("the status repository is the source's own; " +
			"use another, so that no cluster can write what the fleet applies")
	}
	return repo, nil
}

// SetInForce sets Options.InForce, for a caller whose engine is made after the gate.
// Call it before the gate is used.
func (g *Gate) SetInForce(commit func() string) { g.options.InForce = commit }

// Close drops idle connections. It leaves the source open.
func (g *Gate) Close() {
	if g.statusRepo != nil {
		g.statusRepo.Close()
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
	health.FirstError, health.Detail = plainMessage(health.FirstError), health.Detail.bounded()
	g.inbox.add(timedHealth{health, g.now()})
	wakeup.Send(g.wakeStepper)
}

// AwaitsFirstCommit reports whether Snapshot has found no commit that the cluster may take.
func (g *Gate) AwaitsFirstCommit() bool {
	v := g.view.Load()
	return v != nil && v.commit == nil
}

// Flush saves and pushes what Report was told. It is for a single sync, which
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
	var polled atomic.Bool
	running.Go(func() { g.source.Watch(ctx, func() { polled.Store(true); wakeup.Send(g.wakeStepper) }) })
	shown := ""
	for first := true; ; first = false {
		again, err := g.step(ctx)
		if err != nil {
			return
		}
		if first && g.statusRepo != nil {
			// The publisher runs apart, so that a stuck status repository holds up no commit.
			running.Go(func() { g.publisher.run(ctx) })
		}
		wakeup.Send(g.publisher.wake)
		v := g.view.Load()
		now := fmt.Sprint(v.err, g.faults(v))
		if v.commit != nil {
			now += v.commit.Hash
		}
		if polled.Swap(false) || now != shown {
			shown = now
			changed()
		}
		if !g.sleep(ctx, again, g.wakeStepper) {
			return
		}
	}
}

// step brings the view up to date, and gives the time of the next step, if one
// is due. It fails only if ctx ends.
func (g *Gate) step(ctx context.Context) (time.Time, error) {
	select {
	case g.stepping <- struct{}{}:
		defer func() { <-g.stepping }()
	case <-ctx.Done():
		return time.Time{}, ctx.Err()
	}
	v, again := g.stepper.step(ctx)
	if ctx.Err() != nil {
		return time.Time{}, ctx.Err()
	}
	g.view.Store(v)
	g.inbox.done()
	return again, nil
}

// sleep waits for a wake-up or, unless it is zero, for the time until. It returns
// false once ctx has ended.
func (s *shared) sleep(ctx context.Context, until time.Time, wake <-chan struct{}) bool {
	var due <-chan time.Time
	if !until.IsZero() {
		// Timers don't see the clock being set, so none runs for long.
		due = time.After(min(until.Sub(s.now()), time.Minute) + time.Millisecond)
	}
	select {
	case <-ctx.Done():
	case <-due:
	case <-wake:
	}
	return ctx.Err() == nil
}
