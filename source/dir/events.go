package dir

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"keelson.io/keelson/source/internal/fserror"
	"keelson.io/keelson/source/internal/wakeup"
)

// maxDirty is where a full scan becomes cheaper than remembering paths.
const maxDirty = 10_000

// change is what an event says of a path.
type change int

const (
	touched change = iota
	created
	written
	closed
	removed
	movedIn
)

// eventLog sorts events into what the next refresh must look at. All its paths
// are free of links. A nil eventLog stands for no watch, and so knows nothing.
type eventLog struct {
	notifier   notifier
	closes     *closeWatcher
	probe      leaseProbe
	signal     chan struct{}
	stop       chan struct{}
	goroutines sync.WaitGroup

	mu sync.Mutex
	// A scan fills next while events are still matched against both.
	current, next interests
	dirty         map[string]bool
	needsScan     bool
	removedAt     time.Time
	failure       error
	// awaited holds the files whose lease is being polled.
	awaited map[string]bool
	// writeSteps is each file's last step in being written, and lastRemoved that
	// of the file that last left its name.
	writeSteps  map[string]change
	lastRemoved change
}

// interests are the paths whose events matter.
type interests struct {
	// folders maps a folder to its names in the tree: links can give it several.
	folders map[string][]string
	// anchors are links on the way to the tree or its files, and their targets.
	anchors map[string]bool
	// watched maps each watched folder to whether its files are read, so that their writers matter.
	watched map[string]bool
}

func newInterests() interests {
	return interests{map[string][]string{}, map[string]bool{}, map[string]bool{}}
}

func newEventLog(open func(*eventLog) (notifier, error), probe leaseProbe) (*eventLog, error) {
	e := &eventLog{
		probe: probe, signal: make(chan struct{}, 1), stop: make(chan struct{}),
		current: newInterests(), next: newInterests(),
		dirty: map[string]bool{}, awaited: map[string]bool{}, writeSteps: map[string]change{},
	}
	e.closes = newCloseWatcher(e, probe)
	var err error
	e.notifier, err = open(e)
	return e, err
}

func (e *eventLog) close() error {
	close(e.stop)
	e.goroutines.Wait()
	return errors.Join(e.notifier.close(), e.closes.close())
}

// drain returns once all that has already happened is recorded.
func (e *eventLog) drain() {
	e.notifier.drain()
	e.closes.drain()
}

// watchFolder must come before the folder is listed, so that nothing is missed.
func (e *eventLog) watchFolder(folder, name string) {
	if e == nil {
		return
	}
	e.mu.Lock()
	if !slices.Contains(e.next.folders[folder], name) {
		e.next.folders[folder] = append(e.next.folders[folder], name)
	}
	e.mu.Unlock()
	e.watch(folder, true)
}

// watchAnchor asks for a full scan whenever something happens to target.
func (e *eventLog) watchAnchor(target string, writes bool) {
	if e == nil {
		return
	}
	e.mu.Lock()
	e.next.anchors[target] = true
	e.mu.Unlock()
	e.watch(filepath.Dir(target), writes)
}

func (e *eventLog) watch(folder string, writes bool) {
	e.mu.Lock()
	has, watched := e.next.watched[folder]
	e.next.watched[folder] = has || writes
	e.mu.Unlock()
	if watched && (has || !writes) {
		return
	}
	// A folder that is gone or unreadable shows as such in the scan.
	err := e.notifier.add(folder)
	if err == nil && writes {
		err = e.closes.add(folder)
	}
	if err != nil && !fserror.IsAbsent(err) && !errors.Is(err, fs.ErrPermission) {
		e.mu.Lock()
		e.failure = err
		e.mu.Unlock()
	}
}

// sweep ends a scan: it drops the watches that the scan did not renew, and
// returns why any could not be set.
func (e *eventLog) sweep() error {
	e.mu.Lock()
	old, kept, failure := e.current, e.next, e.failure
	e.current, e.next, e.failure = kept, newInterests(), nil
	e.dropUnwatchedWriteSteps()
	e.mu.Unlock()
	for folder := range old.watched {
		if _, ok := kept.watched[folder]; !ok {
			e.notifier.remove(folder)
			e.closes.remove(folder)
		}
	}
	return failure
}

// record takes one event of the notifier.
func (e *eventLog) record(target string, what change) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.markDirty(target, what) {
		return
	}
	// A file that is known to be open is not worth a snapshot until its close.
	isOpen := e.awaited[target] || e.writeSteps[target] == written
	if what != written || !isOpen {
		wakeup.Send(e.signal)
	}
}

// markDirty notes a path for the next refresh, and reports whether the path matters. The caller holds mu.
func (e *eventLog) markDirty(target string, what change) bool {
	folder := filepath.Dir(target)
	names := slices.Concat(e.current.folders[folder], e.next.folders[folder])
	anchor := e.current.anchors[target] || e.next.anchors[target]
	if !anchor && len(names) == 0 {
		return false
	}
	if what == removed {
		e.removedAt = time.Now()
	}
	e.needsScan = e.needsScan || anchor || len(e.dirty) > maxDirty
	if !e.needsScan {
		for _, name := range names {
			e.dirty[path.Join(name, filepath.Base(target))] = true
		}
	}
	return true
}

// requestScan takes an event that could mean anything.
func (e *eventLog) requestScan() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.needsScan = true
	wakeup.Send(e.signal)
}

// take returns, and forgets, what has changed. It first lets a removal grow a
// little old, since many editors save by moving the old file away.
func (e *eventLog) take(ctx context.Context) (dirty map[string]bool, needsScan bool) {
	if e == nil {
		return nil, true
	}
	for start := time.Now(); ; {
		e.drain()
		e.mu.Lock()
		wait := debounce - time.Since(e.removedAt)
		if wait <= 0 || time.Since(start) > maxBurst || ctx.Err() != nil {
			dirty, needsScan = e.dirty, e.needsScan || !e.notifier.canDrain()
			e.dirty, e.needsScan = map[string]bool{}, false
			e.mu.Unlock()
			return dirty, needsScan
		}
		e.mu.Unlock()
		sleep(ctx, wait)
	}
}

// restructured reports whether the root or a link has changed since take.
func (e *eventLog) restructured() bool {
	if e == nil {
		return false
	}
	e.drain()
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.needsScan
}
