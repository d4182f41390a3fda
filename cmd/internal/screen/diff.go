package screen

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"keelson.io/keelson/sync/preview"
)

var (
	actionColours = map[preview.Action]colour{preview.Create: green, preview.Update: yellow, preview.Replace: red,
		preview.Delete: red, preview.Keep: yellow, preview.Hold: cyan}
	hunkColours = map[byte]colour{'+': green, '-': red, '@': faint}

	oneLine = strings.NewReplacer("\t", "    ", "\n", " ")
)

// Diff writes what a sync would change.
func (s *Screen) Diff(r *preview.Report) {
	for _, file := range r.Files {
		s.indented(0, bold, file.Name)
		s.effects(file.Effects)
	}
	for _, chart := range r.Charts {
		s.chart(chart)
	}
	for _, problem := range r.Problems {
		s.indented(0, red, "error: "+problem)
	}
	for _, note := range r.Notes {
		s.indented(0, plain, "note: "+note)
	}
	s.indented(0, bold, diffSummary(r.Totals()))
}

func (s *Screen) hunks(diff string) {
	for line := range strings.Lines(diff) {
		s.verbatim(2, hunkColours[line[0]], oneLine.Replace(strings.TrimSuffix(line, "\n")))
	}
}

func (s *Screen) chart(c preview.Chart) {
	s.indented(0, bold, "HelmChart "+c.Name+inBrackets(c.Where))
	if c.Action != "" {
		s.indented(1, cyan, releaseLine(c))
	}
	if c.Values != "" {
		s.indented(1, yellow, "values")
		s.hunks(c.Values)
	}
	for _, hook := range c.Hooks {
		s.indented(1, cyan, "run hook "+hook)
	}
	s.effects(c.Effects)
}

func releaseLine(c preview.Chart) string {
	return fmt.Sprintf("%s release %s%s: %s", c.Action, c.Release, inBrackets(versionChange(c)), c.Reason)
}

func versionChange(c preview.Chart) string {
	if c.From != "" && c.To != "" && c.From != c.To {
		return c.From + " -> " + c.To
	}
	return cmp.Or(c.To, c.From)
}

func changeLine(c preview.Change) string {
	text := fmt.Sprintf("%s %s%s", c.Action, c.Ref, inBrackets(c.Where))
	if c.Drift != "" {
		text += ": to put back drift: " + c.Drift
	}
	if c.Reason != "" {
		text += ": " + c.Reason
	}
	return text
}

func inBrackets(text string) string {
	if text == "" {
		return ""
	}
	return " (" + text + ")"
}

func (s *Screen) effects(e preview.Effects) {
	for _, c := range e.Changes {
		s.indented(1, actionColours[c.Action], changeLine(c))
		s.hunks(c.Diff)
	}
	for _, problem := range e.Problems {
		s.indented(1, red, "error: "+problem)
	}
	for _, note := range e.Notes {
		s.indented(1, plain, "note: "+note)
	}
	s.line()
}

func diffSummary(t preview.Totals) string {
	var parts []string
	for _, action := range []preview.Action{preview.Create, preview.Update, preview.Replace, preview.Delete, preview.Keep} {
		if n := t.Changes[action]; n > 0 {
			parts = append(parts, fmt.Sprintf("%d to %s", n, action))
		}
	}
	if n := t.Changes[preview.Hold]; n > 0 {
		parts = append(parts, fmt.Sprintf("%d held for keelson approve", n))
	}
	for _, action := range slices.Sorted(maps.Keys(t.Releases)) {
		parts = append(parts, Count(t.Releases[action], "release")+" to "+strings.Replace(action, "rollback", "roll back", 1))
	}
	if t.Problems > 0 {
		parts = append(parts, Count(t.Problems, "error"))
	}
	if len(parts) == 0 {
		return "nothing would change"
	}
	return strings.Join(parts, ", ")
}
