// Package queue runs one function for many keys: never twice at once for a
// key, with no fixed workers that stuck keys could use up, and able to say
// when all has settled.
package queue

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"keelson.io/keelson/apply/slots"
)

// Next is what a pass expects of the future.
type Next struct {
	// After is when to look again; 0 means only on an event.
	After time.Duration
	// Busy says that progress is expected with nobody's help.
	Busy bool
	// Blocked asks for another pass at the next Wake.
	Blocked bool
	// Failed says that the reconcile ended in an error or a failure. It is counted, and schedules nothing.
	Failed bool
}

// Soon is a pass that must be followed by another.
func Soon(after time.Duration) Next { return Next{After: max(after, time.Millisecond), Busy: true} }

// And combines the needs of two parts of a pass.
func (n Next) And(other Next) Next {
	if n.After == 0 || other.After != 0 && other.After < n.After {
		n.After = other.After
	}
	n.Busy, n.Blocked = n.Busy || other.Busy, n.Blocked || other.Blocked
	n.Failed = n.Failed || other.Failed
	return n
}

// Backoff is the pause after that many failures in a row: short for a fault
// that passes by itself, long for one that probably needs an edit.
func Backoff(failures int, passing bool) time.Duration {
	first, most := 3*time.Second, 10*time.Minute
	if passing {
		first, most = 200*time.Millisecond, 15*time.Second
	}
	pause := min(first<<min(max(failures-1, 0), 12), most)
	return pause + rand.N(pause/4)
}

// ErrOutdated is the cause with which Restart cancels a pass.
var ErrOutdated = errors.New("a newer change came")

const patience = time.Second

// Queue is safe for concurrent use. Keys can be added before Run.
type Queue[K comparable] struct {
	work func(context.Context, K) Next
	// Keys that were slow last time get a lane of their own.
	prompt, slow *slots.Pool
	signal       chan struct{}

	mu       sync.Mutex
	entries  map[K]*entry
	line     []K
	active   int
	wakes    int
	progress time.Time
}

type entry struct {
	queued, again, slow, counted bool
	cancel                       context.CancelCauseFunc
	next                         Next
	timer                        *time.Timer
	due                          time.Time
}

// New makes a queue that runs about width passes at a time.
func New[K comparable](width int, work func(context.Context, K) Next) *Queue[K] {
	const ceiling = 4096
	return &Queue[K]{work: work, prompt: slots.New(width, ceiling, patience), slow: slots.New(width, ceiling, patience),
		signal: make(chan struct{}, 1), entries: map[K]*entry{}}
}

// Add asks for a pass.
func (q *Queue[K]) Add(key K) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.add(key)
}

// AddSoon asks for a pass after a pause, in which further events cost nothing.
func (q *Queue[K]) AddSoon(key K, pause time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	e := q.entry(key)
	if e.cancel != nil {
		e.again = true
	} else if !e.queued {
		e.next.Busy = true
		q.schedule(key, e, pause)
		q.count(key, e)
	}
}

// Restart cancels the key's pass, if one is under way, and asks for another.
func (q *Queue[K]) Restart(key K) {
	q.mu.Lock()
	defer q.mu.Unlock()
	e := q.entry(key)
	if e.cancel != nil {
		e.cancel(ErrOutdated)
	}
	e.slow = false
	q.add(key)
}

// Wake asks for a pass of every key that is blocked.
func (q *Queue[K]) Wake() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.wakes++
	for key, e := range q.entries {
		if e.next.Blocked {
			q.add(key)
		}
	}
}

// Idle reports whether no pass is under way, queued or expected.
func (q *Queue[K]) Idle() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.active == 0
}

// Stalled reports whether keys have waited that long with no pass starting.
func (q *Queue[K]) Stalled(limit time.Duration) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.line) > 0 && !q.progress.IsZero() && time.Since(q.progress) > limit
}

func (q *Queue[K]) entry(key K) *entry {
	if q.entries[key] == nil {
		q.entries[key] = &entry{}
	}
	return q.entries[key]
}

func (q *Queue[K]) add(key K) {
	e := q.entry(key)
	switch {
	case e.cancel != nil:
		e.again = true
	case !e.queued:
		if len(q.line) == 0 && !q.progress.IsZero() {
			q.progress = time.Now()
		}
		e.queued, e.next = true, Next{}
		q.line = append(q.line, key)
		select {
		case q.signal <- struct{}{}:
		default:
		}
	}
	q.count(key, e)
}

func (q *Queue[K]) schedule(key K, e *entry, pause time.Duration) {
	due := time.Now().Add(pause)
	if e.timer != nil {
		if e.due.Before(due) && e.due.After(time.Now()) {
			return
		}
		e.timer.Stop()
	}
	e.timer, e.due = time.AfterFunc(pause, func() { q.Add(key) }), due
}

func (q *Queue[K]) count(key K, e *entry) {
	active := e.queued || e.cancel != nil || e.next.Busy
	if active && !e.counted {
		q.active++
	} else if !active && e.counted {
		q.active--
	}
	e.counted = active
	if !active && e.next.After == 0 && !e.next.Blocked {
		delete(q.entries, key)
	}
}

// Run does passes until ctx ends, and returns when the last has.
func (q *Queue[K]) Run(ctx context.Context) {
	var passes sync.WaitGroup
	defer func() {
		passes.Wait()
		q.mu.Lock()
		defer q.mu.Unlock()
		q.progress = time.Time{}
	}()
	for ctx.Err() == nil {
		key, slow, ok := q.pop()
		if !ok {
			select {
			case <-q.signal:
			case <-ctx.Done():
			}
			continue
		}
		var slot *slots.Slot
		if !slow {
			slot, _ = q.prompt.Take(ctx)
		}
		passes.Go(func() {
			if slow {
				slot, _ = q.slow.Take(ctx)
			}
			q.pass(ctx, key, slot)
		})
	}
}

func (q *Queue[K]) pop() (key K, slow, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.progress = time.Now()
	if len(q.line) == 0 {
		return key, false, false
	}
	key, q.line = q.line[0], q.line[1:]
	return key, q.entries[key].slow, true
}

// pass has no slot if ctx ended first; the key then waits for the next Run.
func (q *Queue[K]) pass(run context.Context, key K, slot *slots.Slot) {
	ctx, cancel := context.WithCancelCause(run)
	defer cancel(nil)
	q.mu.Lock()
	e, wakes := q.entries[key], q.wakes
	e.queued, e.cancel = false, cancel
	if e.timer != nil {
		e.timer.Stop()
		e.timer = nil
	}
	q.mu.Unlock()

	var next Next
	started := time.Now()
	if slot != nil {
		next = q.work(slot.Attach(ctx), key)
		slot.Release()
	}

	q.mu.Lock()
	defer q.mu.Unlock()
	again := e.again || run.Err() != nil || next.Blocked && wakes != q.wakes
	e.cancel, e.again, e.next = nil, false, next
	e.slow = time.Since(started) > patience && ctx.Err() == nil && next.After > 0
	if again {
		q.add(key)
		return
	}
	if next.After > 0 {
		q.schedule(key, e, next.After)
	}
	q.count(key, e)
}

// Busy reports whether a pass is under way, queued or expected for any key that
// matches. match must not use the queue.
func (q *Queue[K]) Busy(match func(K) bool) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	for key, e := range q.entries {
		if e.counted && match(key) {
			return true
		}
	}
	return false
}
