package dir

import (
	"context"
	"path/filepath"
	"time"

	"github.com/rs/zerolog"

	"keelson.io/keelson/source/snapshot"
)

const (
	// debounce is the pause that ends a burst, and maxBurst the longest that a
	// stream of events can put off a snapshot.
	debounce = 15 * time.Millisecond
	maxBurst = 250 * time.Millisecond
	// poll replaces the rescan interval where events can't be had.
	poll = 2 * time.Second
)

// tracker keeps a listing of a directory up to date at the least cost.
type tracker struct {
	root   string
	rescan time.Duration
	log    zerolog.Logger
	// These are fields so that a test can make watches and leases fail.
	newNotifier func(*eventLog) (notifier, error)
	hasWriter   leaseProbe

	// mutex is a lock that a context can give up on. It guards all that follows.
	mutex   chan struct{}
	events  *eventLog
	listing *listing
	// stale asks for a full scan.
	stale bool
	// watchErr says why the events of a running watch are incomplete.
	watchErr error
	serial   uint64
}

func newTracker(root string, rescan time.Duration, log zerolog.Logger) *tracker {
	if absolute, err := filepath.Abs(root); err == nil && root != "" {
		root = absolute
	}
	if rescan <= 0 {
		rescan = defaultRescan
	}
	return &tracker{root: root, rescan: rescan, log: log, newNotifier: newNotifier, hasWriter: hasWriter, mutex: make(chan struct{}, 1)}
}

func (t *tracker) lock(ctx context.Context) error {
	select {
	case t.mutex <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t *tracker) unlock() { <-t.mutex }

// refresh brings the listing up to date. The caller holds the lock.
func (t *tracker) refresh(ctx context.Context) (*listing, error) {
	dirty, needsScan := t.events.take(ctx)
	if !needsScan && !t.stale && t.watchErr == nil && t.listing.update(t, dirty) {
		return t.listing, nil
	}
	var listed *listing
	var err error
	// A swap of the whole folder during a scan would mix two versions of it.
	for range attempts {
		listed, err = t.scan(ctx)
		if !t.events.restructured() {
			break
		}
		t.events.take(ctx)
	}
	t.stale = err != nil || listed.inconsistent
	if err == nil {
		t.listing = listed
	}
	if t.events != nil {
		t.setWatchErr(t.events.sweep())
	}
	return listed, err
}

func (t *tracker) setWatchErr(err error) {
	if err != nil && t.watchErr == nil {
		t.log.Warn().Str("path", t.root).Err(err).Msg("can't watch the directory, so polling it")
	}
	t.watchErr = err
}

func (t *tracker) faults() []snapshot.Fault {
	if t.watchErr == nil {
		return nil
	}
	cause, hint := explainWatchError(t.watchErr)
	return []snapshot.Fault{{Cause: "can't watch " + t.root + ", so it is polled: " + cause, Hint: hint, Warning: true}}
}

// watch calls changed after each burst of events, and after each rescan for
// which differs, called under the lock, says so.
func (t *tracker) watch(ctx context.Context, changed func(), differs func() bool) {
	if t.lock(ctx) != nil {
		return
	}
	var signal <-chan struct{}
	interval := min(t.rescan, poll)
	if t.events == nil { // a second watch at the same time only polls
		defer t.stop()
		t.start(ctx)
		if t.events != nil {
			signal = t.events.signal
		}
	}
	t.unlock()
	changed()

	timer := time.NewTimer(interval)
	defer timer.Stop()
	for {
		rescan := false
		select {
		case <-ctx.Done():
			return
		case <-signal:
			awaitPause(ctx, signal)
			changed()
		case <-timer.C:
			rescan = true
		}
		if t.lock(ctx) != nil {
			return
		}
		t.stale = t.stale || rescan
		differed := rescan && differs()
		next := t.rescan
		if signal == nil || t.watchErr != nil {
			next = min(next, poll)
		}
		t.unlock()
		if rescan || next < interval {
			interval = next
			timer.Reset(interval)
		}
		if differed {
			changed()
		}
	}
}

func (t *tracker) start(ctx context.Context) {
	f, err := newEventLog(t.newNotifier, t.hasWriter)
	if err != nil {
		t.setWatchErr(err)
		return
	}
	t.events, t.stale = f, true
	if _, err := t.refresh(ctx); err != nil {
		t.log.Debug().Err(err).Msg("watching for the directory to become readable")
	}
}

func (t *tracker) stop() {
	t.mutex <- struct{}{}
	defer t.unlock()
	if t.events != nil {
		if err := t.events.close(); err != nil {
			t.log.Debug().Err(err).Msg("closing the watch")
		}
	}
	t.events, t.watchErr = nil, nil
}

// awaitPause waits out a burst, so that files copied together arrive together.
func awaitPause(ctx context.Context, signal <-chan struct{}) {
	limit := time.After(maxBurst)
	for {
		select {
		case <-signal:
			continue
		case <-time.After(debounce):
		case <-limit:
		case <-ctx.Done():
		}
		return
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
