// Package queue runs one function for many keys: never twice at once for a
// key, with no fixed workers that stuck keys could use up, and able to say
// when all has settled. client-go's queue can't tell that, or cancel a
// reconcile that is outdated.
package queue

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"keelson.io/keelson/apply/slots"
	"keelson.io/keelson/apply/wakeup"
)

// Next is the result of a reconcile: whether and when another is needed.
type Next struct {
	// After is when to look again; 0 means only on an event.
	After time.Duration
	// Busy says that progress is expected with nobody's help.
	Busy bool
	// Blocked asks for another reconcile at the next Wake.
	Blocked bool
	// Failed says that the reconcile ended in an error or a failure. It is counted, and schedules nothing.
	Failed bool
}

// Soon is a reconcile that must be followed by another.
func Soon(after time.Duration) Next { return Next{After: max(after, time.Millisecond), Busy: true} }

// And combines the needs of two parts of a reconcile.
func (n Next) And(other Next) Next {
	if n.After == 0 || other.After != 0 && other.After < n.After {
		n.After = other.After
	}
	n.Busy = n.Busy || other.Busy
	n.Blocked = n.Blocked || other.Blocked
	n.Failed = n.Failed || other.Failed
	return n
}

// Backoff is the pause after that many failures in a row: short for a transient
// fault, long for one that probably needs an edit.
func Backoff(failures int, transient bool) time.Duration {
	first, most := 3*time.Second, 10*time.Minute
	if transient {
		first, most = 200*time.Millisecond, 15*time.Second
	}
	pause := min(first<<min(max(failures-1, 0), 12), most)
	return pause + rand.N(pause/4)
}

// ErrOutdated is the cause with which Restart cancels a reconcile.
var ErrOutdated = errors.New("a newer change came")

const (
	// slowAfter is how long a reconcile counts against the queue's width.
	slowAfter = time.Second
	// hungAfter is far beyond the deadline of any step that doesn't announce its wait.
	hungAfter = 10 * time.Minute
)

// Queue is safe for concurrent use. Keys can be added before Run.
type Queue[K comparable] struct {
	work func(context.Context, K) Next
	// Keys that were slow last time get a lane of their own.
	prompt, slow *slots.Pool
	added        chan struct{}
	metrics      metrics

	mu      sync.Mutex
	entries map[K]*entry
	// pending holds the keys that Run has yet to dispatch.
	pending []K
	// running holds the slot of each reconcile that is under way.
	running map[K]*slots.Slot
	// depth counts the entries that are queued, and active those that are counted.
	depth, active int
	wakes         int
	// dispatched is when Run last took a key or found none. It is zero outside Run.
	dispatched time.Time
}

// entry is the state of one key.
type entry struct {
	// queued lasts from Add until the reconcile has a slot.
	queued bool
	// again asks for another reconcile after the one that is running.
	again bool
	// slow sends the key to the slow lane.
	slow bool
	// counted says that the key keeps the queue from being idle.
	counted bool
	// cancel is set while a reconcile runs.
	cancel context.CancelCauseFunc
	next   Next
	timer  *time.Timer
	due    time.Time
}

// New makes a queue that runs about width reconciles at a time.
func New[K comparable](width int, work func(context.Context, K) Next) *Queue[K] {
	const ceiling = 4096
	return &Queue[K]{
		work:    work,
		prompt:  slots.New(width, ceiling, slowAfter),
		slow:    slots.New(width, ceiling, slowAfter),
		added:   make(chan struct{}, 1),
		metrics: newMetrics(),
		entries: map[K]*entry{},
		running: map[K]*slots.Slot{},
	}
}

// Add asks for a reconcile.
func (q *Queue[K]) Add(key K) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.add(key)
}

// AddSoon asks for a reconcile after a pause, in which further events cost nothing.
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

// Restart cancels the key's reconcile, if one is under way, and asks for another.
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

// Wake asks for a reconcile of every key that is blocked.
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

// Idle reports whether no reconcile is under way, queued or expected.
func (q *Queue[K]) Idle() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.active == 0
}

// Stalled reports whether keys have waited for limit with no reconcile starting, or a
// reconcile hangs: for hungAfter, it has neither made progress nor been in a wait that
// it announced. See slots.Progress and slots.Yield.
func (q *Queue[K]) Stalled(limit time.Duration) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, slot := range q.running {
		if slot.SinceProgress() > hungAfter {
			return true
		}
	}
	return len(q.pending) > 0 && !q.dispatched.IsZero() && time.Since(q.dispatched) > limit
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
		if len(q.pending) == 0 && !q.dispatched.IsZero() {
			q.dispatched = time.Now()
		}
		e.queued, e.next = true, Next{}
		q.pending = append(q.pending, key)
		q.depth++
		wakeup.Send(q.added)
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

// count updates the number of active keys, and forgets a key that needs nothing more.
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

// Run reconciles keys until ctx ends, and returns when the last has.
func (q *Queue[K]) Run(ctx context.Context) {
	var reconciles sync.WaitGroup
	defer func() {
		reconciles.Wait()
		q.mu.Lock()
		defer q.mu.Unlock()
		q.dispatched = time.Time{}
	}()
	for ctx.Err() == nil {
		key, slow, ok := q.pop()
		if !ok {
			select {
			case <-q.added:
			case <-ctx.Done():
			}
			continue
		}
		var slot *slots.Slot
		if !slow {
			slot, _ = q.prompt.Take(ctx)
		}
		reconciles.Go(func() {
			if slow {
				slot, _ = q.slow.Take(ctx)
			}
			q.reconcile(ctx, key, slot)
		})
	}
}

func (q *Queue[K]) pop() (key K, slow, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.dispatched = time.Now()
	if len(q.pending) == 0 {
		return key, false, false
	}
	key, q.pending = q.pending[0], q.pending[1:]
	return key, q.entries[key].slow, true
}

// reconcile has no slot if run ended first; the key then waits for the next Run.
func (q *Queue[K]) reconcile(run context.Context, key K, slot *slots.Slot) {
	ctx, cancel := context.WithCancelCause(run)
	defer cancel(nil)
	wakes := q.begin(key, slot, cancel)

	var next Next
	started := time.Now()
	if slot != nil {
		next = q.work(slot.Attach(ctx), key)
		slot.Release()
		q.metrics.observe(time.Since(started), next)
	}

	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.running, key)
	e := q.entries[key]
	missedWake := next.Blocked && wakes != q.wakes
	again := e.again || run.Err() != nil || missedWake
	e.cancel, e.again, e.next = nil, false, next
	e.slow = time.Since(started) > slowAfter && ctx.Err() == nil && next.After > 0
	if again {
		q.add(key)
		return
	}
	if next.After > 0 {
		q.schedule(key, e, next.After)
	}
	q.count(key, e)
}

// begin marks a key as running, and returns how often Wake has been called.
func (q *Queue[K]) begin(key K, slot *slots.Slot, cancel context.CancelCauseFunc) (wakes int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	e := q.entries[key]
	e.queued, e.cancel = false, cancel
	q.depth--
	if e.timer != nil {
		e.timer.Stop()
		e.timer = nil
	}
	if slot != nil {
		q.running[key] = slot
	}
	return q.wakes
}

// Busy reports whether a reconcile is under way, queued or expected for any key that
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
