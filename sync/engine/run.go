package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/queue"
)

// Run is the daemon. It waits for the cluster for as long as that takes, and
// returns once ctx has ended and the work under way has stopped.
func (e *Engine) Run(ctx context.Context) error {
	defer e.charts.Pool.Close()
	ctx = e.options.Log.WithContext(ctx)
	client := e.options.Client
	e.persist(ctx, func() error {
		if err := client.Kinds.Refresh(ctx); err != nil {
			return err
		}
		return e.installCRDs(ctx)
	})
	if ctx.Err() != nil {
		return nil
	}
	e.watch(ctx)
	e.persist(ctx, func() error { return e.awaitRecords(ctx) })
	if ctx.Err() != nil {
		return nil
	}
	election := e.election.Load()
	client.Fence(election.Fence)
	e.start(ctx)
	e.persist(ctx, func() error { return election.Run(ctx, e.lead) })
	return nil
}

// persist tries until it succeeds or ctx ends, and logs each new reason once.
func (e *Engine) persist(ctx context.Context, try func() error) {
	said := ""
	for failures := 1; ; failures++ {
		err := try()
		if ctx.Err() != nil {
			return
		}
		if err == nil {
			if said != "" {
				e.options.Log.Info().Msg("the cluster is ready")
			}
			return
		}
		e.waiting.Store(&err)
		if err.Error() != said {
			said = err.Error()
			e.options.Log.Warn().Msg("waiting for the cluster: " + said)
		}
		_ = kube.Sleep(ctx, min(queue.Backoff(failures, true), 2*time.Second))
	}
}

// Outcome is how a single pass ended.
type Outcome struct {
	api.View
	// Problems are the errors that no record holds.
	Problems []string
	// TimedOut says that work was still under way.
	TimedOut bool
}

// StartError is why a single pass could not begin.
type StartError struct{ Err error }

func (e *StartError) Error() string { return e.Err.Error() }
func (e *StartError) Unwrap() error { return e.Err }

// Sync works until all has settled or ctx ends. With wait, to be settled an
// object must also be ready, or have failed. The error is a *StartError.
func (e *Engine) Sync(ctx context.Context, wait bool) (Outcome, error) {
	defer e.charts.Pool.Close()
	e.site.Herald.Brief, e.site.Herald.Watchful = true, wait
	run, stop := context.WithCancel(e.options.Log.WithContext(ctx))
	defer stop()
	if err := e.options.Client.Kinds.Refresh(run); err != nil {
		return Outcome{}, &StartError{err}
	}
	if err := e.installCRDs(run); err != nil {
		return Outcome{}, &StartError{err}
	}
	e.watch(run)
	if err := e.awaitRecords(run); err != nil {
		return Outcome{}, &StartError{err}
	}
	e.start(run)
	e.files.AwaitSources(run)
	unreadable := e.files.SourceErrors()
	var problems []error
	for _, name := range slices.Sorted(maps.Keys(unreadable)) {
		problems = append(problems, fmt.Errorf("source %s: %w", name, unreadable[name]))
	}
	if len(problems) > 0 && len(problems) == len(e.options.Sources) {
		return Outcome{}, &StartError{errors.Join(problems...)}
	}
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		e.lead(run)
	}()
	settled := e.settle(run, wait)
	e.settled.Store(settled)
	outcome := Outcome{Problems: e.site.Herald.Troubles(), TimedOut: !settled}
	stop()
	<-stopped
	outcome.View = e.View()
	return outcome, nil
}

func (e *Engine) settle(ctx context.Context, wait bool) bool {
	const pause = 5 * time.Millisecond
	for kube.Sleep(ctx, pause) == nil {
		if !e.idle() {
			continue
		}
		if wait && e.awaited() || e.options.Client.Kinds.Expecting() && e.anyWaiting() {
			_ = kube.Sleep(ctx, 20*pause)
			continue
		}
		return true
	}
	return false
}

// awaited reports whether something is still on its way to being ready.
func (e *Engine) awaited() bool {
	coming := func(r *api.Report) bool { return r.State.Settled() && !r.Ready() && !r.Stalled() }
	view := e.View()
	return slices.ContainsFunc(view.Manifests, func(m *api.Manifest) bool { return e.files.Has(m.Status.Source) && coming(&m.Status.Report) }) ||
		slices.ContainsFunc(view.Releases, func(r *api.Release) bool { return coming(&r.Status.Report) })
}

func (e *Engine) anyWaiting() bool {
	view := e.View()
	return slices.ContainsFunc(view.Manifests, func(m *api.Manifest) bool { return !m.Status.State.Settled() }) ||
		slices.ContainsFunc(view.Releases, func(r *api.Release) bool { return !r.Status.State.Settled() || len(r.Status.Contents.Missing) > 0 })
}
