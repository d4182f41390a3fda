package engine

import (
	"context"
	"errors"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/wakeup"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/queue"
	"keelson.io/keelson/sync/internal/reconcile"
)

// Run is the daemon. It waits for the cluster for as long as that takes, and
// returns once ctx has ended and the work under way has stopped.
func (e *Engine) Run(ctx context.Context) error {
	ctx = e.options.Log.WithContext(ctx)
	e.persist(ctx, func() error { return e.prepareCluster(ctx) })
	if ctx.Err() != nil {
		return nil
	}
	opened := time.Now()
	l := e.open(ctx, reconcile.Daemon)
	defer l.pool.Close()
	e.persist(ctx, func() error { return l.awaitRecords(ctx) })
	if ctx.Err() != nil {
		return nil
	}
	e.options.Client.Fence(l.election.Fence)
	e.checker.succeeded(opened)
	e.start(ctx, l)
	go e.keepChecking(ctx, l)
	go e.recordStalls(ctx, l)
	e.persist(ctx, func() error { return l.election.Run(ctx, e.lead) })
	return nil
}

func (e *Engine) prepareCluster(ctx context.Context) error {
	if err := e.options.Client.Kinds.Refresh(ctx); err != nil {
		return err
	}
	return e.installCRDs(ctx)
}

// start follows the cluster's kinds and namespaces, and the sources, until ctx ends.
func (e *Engine) start(ctx context.Context, l *loops) {
	client := e.options.Client
	kindsChanged := make(chan struct{}, 1)
	client.Kinds.OnChange(func() {
		l.kindsChanged()
		wakeup.Send(kindsChanged)
	})
	go e.restoreCRDs(ctx, kindsChanged)
	go client.Kinds.Follow(ctx)
	kube.NewCache(ctx, client, kube.Selection{Resource: kube.Namespaces, Detail: kube.MetadataOnly},
		func(*kube.Object) (struct{}, bool) { return struct{}{}, true },
		func(c kube.Change[struct{}]) {
			if !c.Had {
				l.waker.blocked()
			}
		})
	l.reader.Follow(ctx)
	close(e.started)
}

// lead does the work, until ctx ends.
func (e *Engine) lead(ctx context.Context) {
	l := e.loops.Load()
	if e.options.OnLead != nil {
		e.options.OnLead(ctx)
		l.reader.ReadAgain(ctx)
	}
	if l.deps.Mode == reconcile.Daemon {
		go e.expireCopies(ctx, l.copies())
	}
	l.lead(ctx)
	l.deps.Reporter.StopLeading()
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

// Outcome is how a single sync ended.
type Outcome struct {
	api.View
	// Problems are the errors that no record holds.
	Problems []string
	// TimedOut says that work was still under way.
	TimedOut bool
}

// StartError is why a single sync could not begin.
type StartError struct{ Err error }

func (e *StartError) Error() string { return e.Err.Error() }
func (e *StartError) Unwrap() error { return e.Err }

// Sync works until all has settled or ctx ends. With wait, to be settled an
// object must also be ready, or have failed. The error is a *StartError.
func (e *Engine) Sync(ctx context.Context, wait bool) (Outcome, error) {
	mode := reconcile.Once
	if wait {
		mode = reconcile.OnceWait
	}
	ctx, stop := context.WithCancel(e.options.Log.WithContext(ctx))
	defer stop()
	if err := e.prepareCluster(ctx); err != nil {
		return Outcome{}, &StartError{err}
	}
	apis := e.options.Client.Kinds.APIs()
	l := e.open(ctx, mode)
	defer l.pool.Close()
	if err := l.awaitRecords(ctx); err != nil {
		return Outcome{}, &StartError{err}
	}
	e.start(ctx, l)
	l.reader.Await(ctx)
	if unreadable := l.reader.Errors(); len(unreadable) > 0 && len(unreadable) == len(e.options.Sources) {
		return Outcome{}, &StartError{errors.Join(unreadable...)}
	}
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		e.lead(ctx)
	}()
	settled, crd := l.settle(ctx, apis)
	e.settled.Store(settled)
	e.trimCopies(ctx, l.copies())
	outcome := Outcome{Problems: l.deps.Reporter.Errors(), TimedOut: !settled}
	if crd != "" {
		outcome.Problems = append(outcome.Problems, "the CRD "+crd+" is not established; kubectl describe crd "+crd+" says why")
	}
	stop()
	<-stopped
	outcome.View = l.view()
	return outcome, nil
}
