package index

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"regexp"

	"go.yaml.in/yaml/v3"
)

const maxLineBytes = 4 << 20

var topLevelLine = regexp.MustCompile(`^(\w+:( |$)|\.\.\.$)`)

// cutter follows an index by indentation alone, and copies the few keys of
// each entry that a listing has:
//
//	entries:
//	  name:            <- nameColumn
//	  - version: 1.0   <- dashColumn, keyColumn
type cutter struct {
	index     Index
	inEntries bool
	kept      int

	// A column is negative until it is known.
	nameColumn, dashColumn, keyColumn int

	name    string
	block   []byte
	keeping bool
	// Of an entry's dependencies, only the aliases are kept.
	inDependencies bool
	quotes         quotes
}

func cutYAML(r io.Reader) (Index, error) {
	c := cutter{nameColumn: -1}
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxLineBytes)
	for lines.Scan() {
		if err := c.line(lines.Bytes()); err != nil {
			// A broken connection leaves half a line, and is the real cause.
			if lines.Err() != nil {
				break
			}
			return nil, err
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong), err == nil && c.index == nil:
		return nil, ErrIrregular
	case err != nil:
		return nil, err
	}
	c.endChart()
	return c.index, nil
}

func (c *cutter) line(line []byte) error {
	text := bytes.TrimLeft(line, " ")
	column := len(line) - len(text)
	text = bytes.TrimRight(text, " \t")
	switch {
	case len(text) == 0 || text[0] == '#' && c.quotes.open == 0:
		return nil
	case c.quotes.continues(column, text):
		if column == 0 || c.keeping {
			return ErrIrregular
		}
		return nil
	case column == 0:
		if c.inEntries && !topLevelLine.Match(text) {
			return ErrIrregular
		}
		c.endChart()
		c.inEntries = string(text) == "entries:"
		if c.inEntries {
			c.index = Index{}
		}
		return nil
	case !c.inEntries:
		return nil
	}
	if c.nameColumn < 0 {
		c.nameColumn = column
	}
	isItem := text[0] == '-' && (len(text) == 1 || text[1] == ' ')
	switch {
	case column == c.nameColumn && !isItem:
		return c.startChart(text)
	case c.name == "" || column < c.nameColumn:
		return ErrIrregular
	case isItem && (c.dashColumn < 0 || column == c.dashColumn):
		c.dashColumn, c.keyColumn, c.keeping = column, -1, false
		c.block = append(c.block, "-\n"...)
		rest := bytes.TrimLeft(text[1:], " ")
		if len(rest) == 0 {
			return nil
		}
		return c.key(column+len(text)-len(rest), rest)
	case c.dashColumn < 0 || column <= c.dashColumn || column < c.keyColumn:
		return ErrIrregular
	case c.keyColumn < 0 || column == c.keyColumn && !isItem:
		return c.key(column, text)
	}
	return c.keep(column, text)
}

func (c *cutter) startChart(text []byte) error {
	c.endChart()
	var header map[string][]Entry
	if yaml.Unmarshal(text, &header) != nil || len(header) != 1 {
		return ErrIrregular
	}
	for name, inline := range header {
		if len(inline) > 0 {
			return ErrIrregular
		}
		c.name = name
	}
	c.dashColumn = -1
	return c.count(len(text))
}

func (c *cutter) endChart() {
	if c.name != "" {
		c.index[c.name] = string(c.block)
	}
	c.name, c.block = "", c.block[:0]
}

func (c *cutter) key(column int, text []byte) error {
	c.keyColumn = column
	key, _, found := bytes.Cut(text, []byte(":"))
	if !found || bytes.ContainsAny(key, "{[&*!?< ") {
		return ErrIrregular
	}
	c.keeping, c.inDependencies = false, false
	switch string(bytes.Trim(key, `"'`)) {
	case "version", "urls", "digest", "name", "type":
		c.keeping = true
	case "dependencies":
		c.inDependencies = true
		c.block = append(c.block, " dependencies:\n"...)
		return c.count(len(text))
	}
	return c.keep(column, text)
}

func (c *cutter) keep(column int, text []byte) error {
	if alias := bytes.TrimPrefix(text, []byte("- ")); c.inDependencies && bytes.HasPrefix(alias, []byte("alias: ")) {
		c.block = append(append(append(c.block, " - "...), alias...), '\n')
		return c.count(len(text))
	}
	if !c.keeping {
		return nil
	}
	// An alias would point at a line that was dropped.
	if bytes.IndexByte(text, '*') >= 0 {
		return ErrIrregular
	}
	indent := column - c.keyColumn + 1
	for range indent {
		c.block = append(c.block, ' ')
	}
	c.block = append(append(c.block, text...), '\n')
	return c.count(indent + len(text))
}

func (c *cutter) count(size int) error {
	c.kept += size
	if c.kept > maxKeptBytes {
		return errTooLarge
	}
	return nil
}
