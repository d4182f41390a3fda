package render

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"
)

const (
	defaultTimeout = time.Minute
	slowAfter      = 1500 * time.Millisecond
	idleAfter      = 10 * time.Second
)

var errClosed = errors.New("rendering was stopped")

// Options bound one rendering. Zero means the default.
type Options struct {
	// Timeout is one minute by default. Waiting for a turn doesn't count.
	Timeout time.Duration
	// MemoryLimit is in bytes. By default it is 512 MiB, or the Budget if that is less.
	MemoryLimit int64
	// Budget decides how many children work at once, in all the pools that have it.
	Budget *Budget
	// Cores is how many the ordinary renders may keep busy. By default it is all.
	Cores int
}

// Pool renders charts in child processes, which it starts on demand, reuses,
// and ends when they are idle. It is safe for concurrent use.
type Pool struct {
	options              Options
	slowAfter, idleAfter time.Duration
	// A render holds a place in one of two lanes. It moves to the slow one after
	// slowAfter, so that stuck charts don't hold up the others.
	fast, slow chan struct{}
	closed     chan struct{}

	mu   sync.Mutex
	all  map[*process]bool
	idle []*process
	// stuck holds the releases whose last render timed out; they start in the slow lane.
	stuck map[string]bool
}

// NewPool returns a pool with no process yet.
func NewPool(options Options) *Pool {
	if options.Timeout <= 0 {
		options.Timeout = defaultTimeout
	}
	options.MemoryLimit = max(options.MemoryLimit, 0)
	options.Budget = cmp.Or(options.Budget, NewBudget(0))
	options.Cores = cmp.Or(options.Cores, runtime.GOMAXPROCS(0))
	capacity := capacityFor(options)
	options.MemoryLimit = capacity.memoryLimit
	return &Pool{
		options:   options,
		slowAfter: slowAfter,
		idleAfter: idleAfter,
		fast:      make(chan struct{}, capacity.fast),
		slow:      make(chan struct{}, capacity.slow),
		closed:    make(chan struct{}),
		all:       map[*process]bool{},
		stuck:     map[string]bool{},
	}
}

// Close ends every child, failing the renders under way and all later ones.
func (p *Pool) Close() {
	p.mu.Lock()
	all := p.all
	p.all, p.idle = nil, nil
	p.mu.Unlock()
	if all == nil {
		return
	}
	close(p.closed)
	for child := range all {
		child.stop()
	}
}

// Warm starts a child ahead of need, unless there is one. It doesn't wait for it.
func (p *Pool) Warm() {
	p.mu.Lock()
	cold := len(p.all) == 0
	p.mu.Unlock()
	if !cold {
		return
	}
	// Render meets the same failure, and reports it.
	if child, err := p.take(); err == nil {
		p.release(child)
	}
}

// Render renders a chart as `helm install` or `helm upgrade` would.
func (p *Pool) Render(ctx context.Context, input Input) (*Output, error) {
	result := p.work(ctx, input.Namespace+"/"+input.Name, toChild{Job: &input})
	return result.output, result.err
}

// work gives a job to a child. The key names the job's subject from one time to the next.
func (p *Pool) work(ctx context.Context, key string, job toChild) outcome {
	job.MemoryLimit = p.options.MemoryLimit
	lane := p.fast
	p.mu.Lock()
	if p.stuck[key] {
		lane = p.slow
	}
	p.mu.Unlock()
	if err := p.enter(ctx, lane); err != nil {
		return outcome{err: err}
	}
	defer func() { <-lane }()
	if err := p.enter(ctx, p.options.Budget.places); err != nil {
		return outcome{err: err}
	}
	defer func() { <-p.options.Budget.places }()
	child, err := p.take()
	if err != nil {
		return outcome{err: err}
	}

	jobCtx, cancel := context.WithTimeout(ctx, p.options.Timeout)
	defer cancel()
	begun, ended := make(chan struct{}), make(chan outcome, 1)
	go func(begun chan<- struct{}) { ended <- child.run(jobCtx, job, begun) }(begun)
	var overdue <-chan time.Time
	var moveTo chan struct{}
	yielded := false
	for {
		select {
		case <-begun:
			begun, overdue = nil, time.After(p.slowAfter)
		case <-overdue:
			child.lowerPriority()
			yielded = true
			if lane == p.fast {
				moveTo = p.slow
			}
		case moveTo <- struct{}{}:
			<-lane
			lane, moveTo = p.slow, nil
		case result := <-ended:
			if result.err != nil && jobCtx.Err() != nil {
				continue
			}
			if result.sound && !yielded {
				p.release(child)
			} else {
				p.discard(child)
			}
			p.setStuck(key, false)
			result.err = p.unlessClosed(result.err)
			return result
		case <-p.closed:
			return outcome{err: errClosed}
		case <-jobCtx.Done():
			p.discard(child)
			if ctx.Err() != nil {
				return outcome{err: fmt.Errorf("rendering was interrupted: %w", ctx.Err())}
			}
			p.setStuck(key, true)
			return outcome{err: unfinishedError{fmt.Errorf(job.wording().timeout, p.options.Timeout)}}
		}
	}
}

// enter waits for one of the places.
func (p *Pool) enter(ctx context.Context, places chan<- struct{}) error {
	select {
	case places <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-p.closed:
		return errClosed
	}
}

// unlessClosed keeps a child that Close ended from being reported as a crash.
func (p *Pool) unlessClosed(err error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil && p.all == nil {
		return errClosed
	}
	return err
}

func (p *Pool) setStuck(release string, stuck bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if stuck {
		p.stuck[release] = true
	} else {
		delete(p.stuck, release)
	}
}

// take returns the child that was used last, or a new one.
func (p *Pool) take() (*process, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.all == nil {
		return nil, errClosed
	}
	for len(p.idle) > 0 {
		child := p.idle[len(p.idle)-1]
		p.idle = p.idle[:len(p.idle)-1]
		child.retire.Stop()
		if child.alive() {
			return child, nil
		}
		delete(p.all, child)
		child.stop()
	}
	child, err := startProcess()
	if err != nil {
		return nil, fmt.Errorf("start a process to render the chart: %w", err)
	}
	p.all[child] = true
	return child, nil
}

func (p *Pool) release(child *process) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.all == nil {
		return
	}
	p.idle = append(p.idle, child)
	child.retire = time.AfterFunc(p.idleAfter, func() {
		p.mu.Lock()
		i := slices.Index(p.idle, child)
		if i >= 0 {
			p.idle = slices.Delete(p.idle, i, i+1)
		}
		p.mu.Unlock()
		if i >= 0 {
			p.discard(child)
		}
	})
}

func (p *Pool) discard(child *process) {
	child.stop()
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.all, child)
}
