package chart

import (
	"context"
	"fmt"
	"sync"
)

// flights lets concurrent callers share one piece of work. Unlike singleflight,
// a caller that gives up doesn't fail the others, and the last to leave ends it.
type flights[T any] struct {
	mu      sync.Mutex
	running map[string]*flight[T]
}

type flight[T any] struct {
	waiters int
	cancel  context.CancelFunc
	done    chan struct{}
	result  T
	err     error
}

var errFetchTimeout = fmt.Errorf("the download took longer than the limit of %s", fetchTimeout)

func (g *flights[T]) do(ctx context.Context, key string, work func(context.Context) (T, error)) (T, error) {
	var none T
	if err := ctx.Err(); err != nil {
		return none, err
	}
	g.mu.Lock()
	f := g.running[key]
	if f == nil {
		f = g.start(ctx, key, work)
	}
	f.waiters++
	g.mu.Unlock()

	select {
	case <-f.done:
		return f.result, f.err
	case <-ctx.Done():
		g.mu.Lock()
		defer g.mu.Unlock()
		f.waiters--
		if f.waiters == 0 {
			g.end(key, f)
		}
		return none, fmt.Errorf("gave up waiting for the chart's server: %w", ctx.Err())
	}
}

func (g *flights[T]) start(ctx context.Context, key string, work func(context.Context) (T, error)) *flight[T] {
	ctx, cancel := context.WithTimeoutCause(context.WithoutCancel(ctx), fetchTimeout, errFetchTimeout)
	f := &flight[T]{cancel: cancel, done: make(chan struct{})}
	if g.running == nil {
		g.running = map[string]*flight[T]{}
	}
	g.running[key] = f
	go func() {
		f.result, f.err = work(ctx)
		g.mu.Lock()
		defer g.mu.Unlock()
		g.end(key, f)
		close(f.done)
	}()
	return f
}

func (g *flights[T]) end(key string, f *flight[T]) {
	f.cancel()
	if g.running[key] == f {
		delete(g.running, key)
	}
}
