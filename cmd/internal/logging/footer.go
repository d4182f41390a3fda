package logging

import "sync"

const eraseLine = "\r\x1b[K"

// Footer is a line that stays below the log on a terminal.
type Footer struct {
	out *dropWriter

	mu   sync.Mutex
	text string
}

// Footer has each later log line erase the footer and draw it again, in one
// write. Call it before the logger is shared, and only on a terminal.
func (l *Logs) Footer() *Footer {
	f := &Footer{out: l.out}
	l.Logger = l.Output(redacting(console(f)))
	return f
}

// Set replaces the footer with text, which must fit on one line. Empty text removes it.
func (f *Footer) Set(text string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if text != f.text {
		f.text = text
		_, _ = f.out.Write([]byte(eraseLine + text)) // It never fails.
	}
}

// Write takes one log line.
func (f *Footer) Write(line []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.text == "" {
		return f.out.Write(line)
	}
	_, err := f.out.Write([]byte(eraseLine + string(line) + f.text))
	return len(line), err
}
