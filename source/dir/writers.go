package dir

import (
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"keelson.io/keelson/source/internal/wakeup"
)

// leaseProbe asks the kernel whether an open file has a writer.
type leaseProbe func(fd int) (writer, known bool)

// hasWriterAt reports whether the file at a path is known to have a writer.
func (probe leaseProbe) hasWriterAt(path string) bool {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	writer, known := probe(int(file.Fd()))
	return writer && known
}

// awaitClose asks for a file's lease, less and less often, until its writer has
// gone, and then records a change.
func (e *eventLog) awaitClose(target string) {
	if e == nil {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.awaited[target] {
		return
	}
	e.awaited[target] = true
	e.goroutines.Go(func() {
		for pause := debounce; e.probe.hasWriterAt(target); pause = min(2*pause, maxBurst) {
			select {
			case <-e.stop:
				return
			case <-time.After(pause):
			}
		}
		e.mu.Lock()
		delete(e.awaited, target)
		e.mu.Unlock()
		e.record(target, touched)
	})
}

// recordWriteStep takes one event of the closeWatcher.
func (e *eventLog) recordWriteStep(target string, step change) {
	e.mu.Lock()
	defer e.mu.Unlock()
	before := e.writeSteps[target]
	if step == removed {
		e.lastRemoved = before
	}
	if !e.markDirty(target, step) {
		return
	}
	switch {
	case step == removed:
		delete(e.writeSteps, target)
	case step == movedIn && e.lastRemoved == written: // renamed while open
		e.writeSteps[target], e.lastRemoved = written, touched
	default:
		e.writeSteps[target] = step
	}
	// After the first write, nothing is worth a snapshot until the close.
	if step != written || before != written {
		wakeup.Send(e.signal)
	}
}

// lastWriteStep is a file's last step in being written, or touched if none was seen.
func (e *eventLog) lastWriteStep(target string) change {
	if e == nil {
		return touched
	}
	e.closes.drain()
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.writeSteps[target]
}

// forgetWriteStep drops a write that no close will follow, such as a truncation by name.
func (e *eventLog) forgetWriteStep(target string) {
	if e == nil {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.writeSteps, target)
}

// forgetWriteSteps follows lost events, after which any file may have been closed.
func (e *eventLog) forgetWriteSteps() {
	e.mu.Lock()
	clear(e.writeSteps)
	e.mu.Unlock()
	e.requestScan()
}

// dropUnwatchedWriteSteps forgets the files whose close would go unseen. The caller holds mu.
func (e *eventLog) dropUnwatchedWriteSteps() {
	for name := range e.writeSteps {
		if _, ok := e.current.watched[filepath.Dir(name)]; !ok {
			delete(e.writeSteps, name)
		}
	}
}
