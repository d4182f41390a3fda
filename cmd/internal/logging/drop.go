package logging

import (
	"bytes"
	"io"
	"sync/atomic"
	"time"
)

const queuedLines = 4096

// dropWriter queues lines for a writer that may block, and counts those that don't fit.
type dropWriter struct {
	lines chan queued
	// total counts all dropped lines, unreported those not yet reported.
	total, unreported atomic.Int64
	onDropped         func(lines int64)
}

// queued is a line, or a request to be told when all before it are written.
type queued struct {
	line    []byte
	written chan struct{}
}

func newDropWriter(out io.Writer) *dropWriter {
	w := &dropWriter{lines: make(chan queued, queuedLines)}
	go func() {
		for next := range w.lines {
			if next.written != nil {
				close(next.written)
				continue
			}
			_, _ = out.Write(next.line) // There is nowhere to report this.
			if len(w.lines) == 0 && w.unreported.Load() > 0 {
				w.onDropped(w.unreported.Swap(0))
			}
		}
	}()
	return w
}

func (w *dropWriter) Write(line []byte) (int, error) {
	select {
	case w.lines <- queued{line: bytes.Clone(line)}:
	default:
		w.total.Add(1)
		w.unreported.Add(1)
	}
	return len(line), nil
}

func (w *dropWriter) flush(timeout time.Duration) {
	written, late := make(chan struct{}), time.After(timeout)
	select {
	case w.lines <- queued{written: written}:
	case <-late:
		return
	}
	select {
	case <-written:
	case <-late:
	}
}
