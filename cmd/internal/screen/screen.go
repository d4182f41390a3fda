// Package screen formats reports for a person at a terminal.
package screen

import (
	"fmt"
	"strings"
	"time"
	"unicode/utf8"
)

// Screen collects text. Only its own colours reach the terminal as control codes.
type Screen struct {
	Colour bool
	// Now is what ages are measured from.
	Now time.Time
	// All lists every file and release, however many.
	All bool
	// Width, if not 0, is the column at which lines wrap.
	Width int

	text strings.Builder
}

// String returns all that has been written.
func (s *Screen) String() string { return s.text.String() }

type colour string

const (
	plain  colour = ""
	bold   colour = "1"
	faint  colour = "2"
	red    colour = "31"
	green  colour = "32"
	yellow colour = "33"
	cyan   colour = "36"
)

func colourOf(label string) colour {
	switch label {
	case "failed", "failing", "held", "error", "problem":
		return red
	case "ready", "ok", "deployed":
		return green
	case "suspended", "orphaned", "skipped", "superseded":
		return faint
	}
	return yellow
}

// cell is text in one colour.
type cell struct {
	text   string
	colour colour
}

func label(text string) cell { return cell{text, colourOf(text)} }

func cells(texts ...string) []cell {
	row := make([]cell, len(texts))
	for i, text := range texts {
		row[i].text = text
	}
	return row
}

func (s *Screen) paint(c cell) string {
	if !s.Colour || c.colour == plain || c.text == "" {
		return Printable(c.text)
	}
	return "\x1b[" + string(c.colour) + "m" + Printable(c.text) + "\x1b[0m"
}

// wrapped paints a cell that starts at the column. Its further lines start there too, if that leaves them room.
func (s *Screen) wrapped(c cell, column int) string {
	if s.Width == 0 || column+utf8.RuneCountInString(c.text) <= s.Width || strings.TrimSpace(c.text) == "" {
		return s.paint(c)
	}
	indent := column
	if indent > s.Width/2 {
		indent = 4
	}
	var lines []string
	for line := range strings.SplitSeq(Wrap(Printable(c.text), column, indent, s.Width), "\n") {
		lines = append(lines, s.paint(cell{line, c.colour}))
	}
	return strings.Join(lines, "\n")
}

func (s *Screen) line(parts ...cell) {
	var line strings.Builder
	column := 0
	for _, part := range parts {
		line.WriteString(s.wrapped(part, column))
		column += utf8.RuneCountInString(part.text)
	}
	s.text.WriteString(strings.TrimRight(line.String(), " ") + "\n")
}

// indented writes users' text as one line. It keeps the spaces at its end,
// which may be all that a diff has to show.
func (s *Screen) indented(depth int, c colour, text string) {
	s.text.WriteString(strings.Repeat("  ", depth) + s.paint(cell{text, c}) + "\n")
}

func (s *Screen) heading(text string) {
	s.line()
	s.line(cell{text, bold})
}

// table aligns columns. One very long cell doesn't push the other rows apart.
func (s *Screen) table(rows [][]cell) {
	const widest = 48
	var widths []int
	for _, row := range rows {
		for i, c := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			if n := utf8.RuneCountInString(c.text); n <= widest {
				widths[i] = max(widths[i], n)
			}
		}
	}
	for _, row := range rows {
		parts := cells("  ")
		for i, c := range row {
			if widths[i] > 0 || c.text != "" {
				parts = append(parts, c, cell{text: strings.Repeat(" ", max(widths[i]-utf8.RuneCountInString(c.text), 0)+2)})
			}
		}
		s.line(parts...)
	}
}

func (s *Screen) age(t time.Time) string {
	switch d := max(s.Now.Sub(t), 0); {
	case t.IsZero():
		return ""
	case d < time.Minute:
		return fmt.Sprintf("%ds ago", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%dm ago", d/time.Minute)
	case d < 48*time.Hour:
		return fmt.Sprintf("%dh ago", d/time.Hour)
	default:
		return fmt.Sprintf("%dd ago", d/(24*time.Hour))
	}
}
