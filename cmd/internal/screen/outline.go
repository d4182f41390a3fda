package screen

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"keelson.io/keelson/sync/preview"
)

// Outline is a diff in the shape that a summary and a pull request's comment share.
type Outline struct {
	// command and totals hold no text of a user's.
	command, totals string
	// entries are in the order of their severity.
	entries  []entry
	sections []section
	// hasNotes says that an entry counts notes, which only its section shows.
	hasNotes bool
}

// severity orders what a reader must not miss before what can be left out.
type severity int

const (
	failing severity = iota
	held
	destructive
	ordinary
)

var severityColours = map[severity]colour{failing: red, held: cyan, destructive: red}

// entry is a line of the summary, with those below it.
type entry struct {
	remark
	below []remark
}

type remark struct {
	severity severity
	text     string
}

// section is the lines of a unified diff, under a title.
type section struct {
	title string
	lines []string
}

func (o *Outline) add(heading remark, below []remark) {
	slices.SortStableFunc(below, func(a, b remark) int { return cmp.Compare(a.severity, b.severity) })
	if len(below) > 0 {
		heading.severity = min(heading.severity, below[0].severity)
	}
	o.entries = append(o.entries, entry{heading, below})
}

func (o *Outline) sorted() *Outline {
	slices.SortStableFunc(o.entries, func(a, b entry) int { return cmp.Compare(a.severity, b.severity) })
	return o
}

// Summary writes an outline without its diffs.
func (s *Screen) Summary(o *Outline) {
	for _, e := range o.entries {
		s.indented(0, plain, e.text)
		for _, r := range e.below {
			s.indented(1, severityColours[r.severity], r.text)
		}
	}
	if o.hasNotes {
		s.indented(0, plain, "To read the notes, leave out --summary.")
	}
	s.indented(0, bold, o.totals)
}

var actionSeverities = map[preview.Action]severity{preview.Hold: held, preview.Delete: destructive, preview.Replace: destructive}

// DiffOutline has an entry for each file and chart. It names what fails, is held, is deleted or is replaced, and counts the rest.
func DiffOutline(r *preview.Report) *Outline {
	o := &Outline{command: "keelson diff", totals: diffSummary(r.Totals())}
	for _, problem := range r.Problems {
		o.add(remark{failing, "error: " + problem}, nil)
	}
	for _, file := range r.Files {
		o.addEffects(file.Name, nil, nil, file.Effects)
	}
	for _, c := range r.Charts {
		var release, lines []string
		if c.Action != "" {
			release, lines = []string{c.Action + inBrackets(versionChange(c))}, []string{"# " + releaseLine(c)}
		}
		if c.Values != "" {
			lines = append(append(lines, "# values"), linesOf(c.Values)...)
		}
		for _, hook := range c.Hooks {
			lines = append(lines, "# run hook "+hook)
		}
		o.addEffects("HelmChart "+c.Name+inBrackets(c.Where), release, lines, c.Effects)
	}
	return o.sorted()
}

func (o *Outline) addEffects(name string, counts, lines []string, e preview.Effects) {
	var below []remark
	for _, problem := range e.Problems {
		below, lines = append(below, remark{failing, "error: " + problem}), append(lines, "# error: "+problem)
	}
	for _, note := range e.Notes {
		lines = append(lines, "# note: "+note)
	}
	totals := preview.Totals{Changes: map[preview.Action]int{}, Problems: len(e.Problems)}
	for _, c := range e.Changes {
		totals.Changes[c.Action]++
		if g, named := actionSeverities[c.Action]; named {
			below = append(below, remark{g, changeLine(c)})
		}
		lines = append(append(lines, "# "+changeLine(c)), linesOf(c.Diff)...)
	}
	if len(e.Changes)+len(e.Problems) > 0 {
		counts = append(counts, diffSummary(totals))
	}
	if len(e.Notes) > 0 {
		counts, o.hasNotes = append(counts, Count(len(e.Notes), "note")), true
	}
	o.add(remark{ordinary, fmt.Sprintf("%s: %s", name, strings.Join(counts, ", "))}, below)
	o.sections = append(o.sections, section{name, lines})
}

func linesOf(text string) []string {
	if text == "" {
		return nil
	}
	return strings.Split(strings.TrimSuffix(text, "\n"), "\n")
}
