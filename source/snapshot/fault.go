package snapshot

import "fmt"

// Fault is something wrong in a source, with its place and the next step.
type Fault struct {
	File string `json:"file"`
	// Line and Column count from 1; 0 means unknown.
	Line   int    `json:"line,omitempty"`
	Column int    `json:"column,omitempty"`
	Cause  string `json:"cause"`
	Hint   string `json:"hint,omitempty"`
	// Warning marks a fault that does not stop the file from being applied.
	Warning bool `json:"warning,omitempty"`
	// Advice marks a warning of something that works as written, which even validate lets pass.
	Advice bool `json:"-"`
}

// Error gives "file:line:column: cause; hint".
func (f Fault) Error() string {
	text := f.File
	if f.Line > 0 {
		text += fmt.Sprintf(":%d", f.Line)
		if f.Column > 0 {
			text += fmt.Sprintf(":%d", f.Column)
		}
	}
	if text != "" {
		text += ": "
	}
	text += f.Cause
	if f.Hint != "" {
		text += "; " + f.Hint
	}
	return text
}
