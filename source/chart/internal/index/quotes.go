package index

import (
	"bytes"
	"regexp"
)

var (
	// valueStart is what may stand before a value on its line.
	valueStart  = regexp.MustCompile(`^(- +)*([^\s"'][^:]*: +|"[^"]*": +|'[^']*': +)?`)
	blockHeader = regexp.MustCompile(`^[|>][-+0-9]*$`)
)

// quotes follows quoted texts across lines, since their lines may be indented like keys.
type quotes struct {
	// open is the quote that is still to be closed, or 0.
	open byte
	// block is the column of the line that began a "|" or ">" text, in which quotes mean nothing; 0 outside one.
	block int
}

// continues takes each line, and reports whether it began inside a quoted text.
func (q *quotes) continues(column int, text []byte) bool {
	if q.open != 0 {
		q.scan(text)
		return true
	}
	if q.block > 0 && column > q.block {
		return false
	}
	q.block = 0
	if !bytes.ContainsAny(text, `"'|>`) {
		return false
	}
	parts := valueStart.FindSubmatchIndex(text)
	switch value := text[parts[1]:]; {
	case blockHeader.Match(value):
		q.block = column + max(0, parts[4])
	case len(value) > 0 && (value[0] == '"' || value[0] == '\''):
		q.open = value[0]
		q.scan(value[1:])
	}
	return false
}

func (q *quotes) scan(text []byte) {
	for i := 0; i < len(text) && q.open != 0; i++ {
		switch {
		case q.open == '"' && text[i] == '\\', q.open == '\'' && bytes.HasPrefix(text[i:], []byte("''")):
			i++
		case text[i] == q.open:
			q.open = 0
		}
	}
}
