package screen

import (
	"fmt"
	"html"
	"strings"
)

const (
	// markdownLimit is in bytes, and leaves room below the 65,536 characters of a GitHub comment.
	markdownLimit = 60_000
	// markupRoom covers a block's fences and tags, and its line that says what is left out.
	markupRoom = 200
	// minSection is the least room in which a diff is worth showing.
	minSection = 3000
	// maxLineLength is in characters.
	maxLineLength = 400
	maxBelow      = 10
)

// Markdown gives the outline as a pull request's comment of at most markdownLimit bytes, with diffs
// unless it is a summary. Users' text stands only in code, where no git host finds links, mentions or commands.
func (o *Outline) Markdown(summary bool) string {
	var out strings.Builder
	fmt.Fprintf(&out, "### %s: %s\n", o.command, o.totals)
	room := markdownLimit - markupRoom - out.Len()
	if summary {
		return out.String() + codeBlock("text", o.overview(), room)
	}
	out.WriteString(codeBlock("text", o.overview(), room/2))
	for i, s := range o.sections {
		room, left := markdownLimit-markupRoom-out.Len(), len(o.sections)-i
		opening := "\n<details><summary><code>" + html.EscapeString(shortLine(s.title)) + "</code></summary>\n"
		room -= len(opening)
		if room < minSection {
			fmt.Fprintf(&out, "\nThere is no room for %s. Run `%s` to see all.\n", Count(left, "more diff"), o.command)
			break
		}
		out.WriteString(opening + codeBlock("diff", s.lines, max(room/left, minSection)) + "\n</details>\n")
	}
	return out.String()
}

func (o *Outline) overview() (lines []string) {
	for _, e := range o.entries {
		lines = append(lines, e.text)
		for _, r := range e.below[:min(len(e.below), maxBelow)] {
			lines = append(lines, "  "+r.text)
		}
		if more := len(e.below) - maxBelow; more > 0 {
			lines = append(lines, fmt.Sprintf("  and %d more", more))
		}
	}
	return lines
}

// codeBlock fences as many lines as fit in room, and says how many it leaves out.
func codeBlock(language string, lines []string, room int) string {
	if len(lines) == 0 {
		return ""
	}
	var body strings.Builder
	fence, note := "```", ""
	for i, line := range lines {
		line = shortLine(line)
		// GitLab looks for commands at the start of a line, and knows fewer kinds of fence than it displays.
		if strings.HasPrefix(line, "/") || strings.HasPrefix(line, "`") {
			line = " " + line
		}
		longer := fence
		for strings.Contains(line, longer) {
			longer += "`"
		}
		if body.Len()+len(line)+2*len(longer)+markupRoom > room {
			note = "\nThere is no room for " + Count(len(lines)-i, "more line") + ".\n"
			break
		}
		fence = longer
		body.WriteString(line + "\n")
	}
	return "\n" + fence + language + "\n" + body.String() + fence + "\n" + note
}

func shortLine(text string) string {
	text = Printable(oneLine.Replace(text))
	if short := fmt.Sprintf("%.*s", maxLineLength, text); short != text {
		return short + "…"
	}
	return text
}
