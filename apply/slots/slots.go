// Package slots bounds concurrency without letting stuck work block the rest, and
// tells work that is slow from work that hangs.
package slots

import (
	"context"
	"sync"
	"time"
)

// Pool is a semaphore whose holders stop counting once they have been slow.
type Pool struct {
	prompt   chan struct{}
	all      chan struct{}
	patience time.Duration
}

// New lets size holders in at a time. One that stays past patience gives up
// its place, though never more than ceiling are inside in all.
func New(size, ceiling int, patience time.Duration) *Pool {
	return &Pool{prompt: make(chan struct{}, size), all: make(chan struct{}, ceiling), patience: patience}
}

// Slot is one holder's place.
type Slot struct {
	pool  *Pool
	timer *time.Timer
	once  sync.Once

	mu sync.Mutex
	// progress is when the holder last showed that it is not hung.
	progress time.Time
	// waits counts the holder's open calls of Waiting.
	waits int
}

// Take waits for a place, in order of arrival.
func (p *Pool) Take(ctx context.Context) (*Slot, error) {
	select {
	case p.prompt <- struct{}{}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	select {
	case p.all <- struct{}{}:
	case <-ctx.Done():
		<-p.prompt
		return nil, context.Cause(ctx)
	}
	s := &Slot{pool: p, progress: time.Now()}
	s.timer = time.AfterFunc(p.patience, s.yield)
	return s, nil
}

func (s *Slot) yield() { s.once.Do(func() { <-s.pool.prompt }) }

// Release ends the hold. Call it once.
func (s *Slot) Release() {
	s.timer.Stop()
	s.yield()
	<-s.pool.all
}

// SinceProgress is how long the holder has gone without a call of Progress. It is
// zero during a wait that Yield or Waiting announced, and counts from that wait's end.
func (s *Slot) SinceProgress() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waits > 0 {
		return 0
	}
	return time.Since(s.progress)
}

// noteProgress also adds to the number of open waits.
func (s *Slot) noteProgress(waits int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.progress = time.Now()
	s.waits += waits
}

type slotKey struct{}

// Attach lets work that runs under the returned context call Yield, Waiting and Progress.
func (s *Slot) Attach(ctx context.Context) context.Context {
	return context.WithValue(ctx, slotKey{}, s)
}

// Yield gives up the place attached to ctx, ahead of a wait on something else. If
// ctx has a deadline, the holder counts as Waiting until ctx ends. Otherwise the call
// counts only as Progress, so that a holder that hangs later is still noticed.
func Yield(ctx context.Context) {
	s, ok := ctx.Value(slotKey{}).(*Slot)
	if !ok {
		return
	}
	s.yield()
	s.noteProgress(0)
	if _, bounded := ctx.Deadline(); bounded {
		context.AfterFunc(ctx, Waiting(ctx))
	}
}

// Waiting announces a wait that has a deadline of its own, and keeps the place
// attached to ctx. Call done once, when the wait is over.
func Waiting(ctx context.Context) (done func()) {
	s, ok := ctx.Value(slotKey{}).(*Slot)
	if !ok {
		return func() {}
	}
	s.noteProgress(1)
	return func() { s.noteProgress(-1) }
}

// Progress says that the holder of the slot attached to ctx has finished a step.
func Progress(ctx context.Context) {
	if s, ok := ctx.Value(slotKey{}).(*Slot); ok {
		s.noteProgress(0)
	}
}
