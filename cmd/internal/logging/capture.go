package logging

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"time"

	"keelson.io/keelson/apply/wakeup"
)

// flushMark is a line that no library writes.
const flushMark = "\x00flush"

// capture is the pipe that stands in for os.Stderr.
type capture struct {
	in      *os.File
	flushed chan struct{}
}

// CaptureStderr logs as warnings what is written straight to os.Stderr, as
// credential plugins do. A crash still reaches the real stderr.
// Call it before other goroutines use os.Stderr.
func (l *Logs) CaptureStderr() error {
	out, in, err := os.Pipe()
	if err != nil {
		return fmt.Errorf("set up the log: %w", err)
	}
	l.captured, os.Stderr = &capture{in: in, flushed: make(chan struct{}, 1)}, in
	go func() {
		for lines := bufio.NewReader(out); ; {
			line, _, err := lines.ReadLine()
			if err != nil {
				return
			}
			if string(line) == flushMark {
				wakeup.Send(l.captured.flushed)
			} else if text := bytes.Trim(line, "# \t"); len(text) > 0 {
				l.Warn().Str("from", "library").Msg(string(text))
			}
		}
	}()
	return nil
}

func (c *capture) flush(timeout time.Duration) {
	if _, err := c.in.WriteString("\n" + flushMark + "\n"); err != nil {
		return
	}
	select {
	case <-c.flushed:
	case <-time.After(timeout):
	}
}
