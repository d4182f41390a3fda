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

// wrapped gives the lines of a cell that starts at the column. The further ones start below its first word, if that leaves them room.
func (s *Screen) wrapped(c cell, column int) []string {
	if s.Width == 0 {
		return []string{c.text}
	}
	indent := column + len(c.text) - len(strings.TrimLeft(c.text, " "))
	if indent > s.Width/2 {
		indent = 4
	}
	return strings.Split(Wrap(Printable(c.text), column, indent, s.Width), "\n")
}

func (s *Screen) line(parts ...cell) {
	line, column := "", 0
	end := func() {
		s.text.WriteString(strings.TrimRight(line, " ") + "\n")
		line, column = "", 0
	}
	for _, part := range parts {
		for i, text := range s.wrapped(part, column) {
			if i > 0 {
				end()
			}
			line += s.paint(cell{text, part.colour})
			column += utf8.RuneCountInString(text)
		}
	}
	end()
}

// Say writes a message after a lead, which may be empty. A message that wraps stays clear of the lead.
func (s *Screen) Say(lead, message string) { s.line(cells(lead, message)...) }

// indented writes a message that wraps below itself.
func (s *Screen) indented(depth int, c colour, text string) {
	s.line(cell{text: strings.Repeat("  ", depth)}, cell{oneLine.Replace(text), c})
}

// verbatim writes users' text as one line. It keeps the spaces at its end,
// which may be all that a diff has to show.
func (s *Screen) verbatim(depth int, c colour, text string) {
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
