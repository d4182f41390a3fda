package screen

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/sync/preview"
)

func changeOf(action preview.Action, name, diff string) preview.Change {
	return preview.Change{Action: action, Ref: object.Ref{Kind: "ConfigMap", Name: name}, Diff: diff}
}

func fileWith(name string, changes ...preview.Change) preview.File {
	return preview.File{Name: name, Effects: preview.Effects{Changes: changes}}
}

func wantSummary(t *testing.T, o *Outline, want string) {
	t.Helper()
	out := &Screen{}
	out.Summary(o)
	if diff := cmp.Diff(want, "\n"+out.String()); diff != "" {
		t.Error(diff)
	}
}

func TestDiffSummaryNamesTroubleAndCountsTheRest(t *testing.T) {
	wantSummary(t, DiffOutline(&preview.Report{
		Files: []preview.File{
			fileWith("a.yaml", changeOf(preview.Create, "a", "+a\n"), changeOf(preview.Create, "b", "+b\n")),
			fileWith("b.yaml", changeOf(preview.Delete, "c", ""), changeOf(preview.Hold, "d", "")),
			{Name: "c.yaml", Effects: preview.Effects{Problems: []string{"refused"}, Notes: []string{"mind"}}},
		},
		Charts: []preview.Chart{{Name: "x/web", Action: "upgrade", From: "web 1", To: "web 2", Values: "+a\n"}},
	}), `
c.yaml: 1 error, 1 note
  error: refused
b.yaml: 1 to delete, 1 held for keelson approve
  hold ConfigMap d
  delete ConfigMap c
a.yaml: 2 to create
HelmChart x/web: upgrade (web 1 -> web 2)
To read the notes, leave out --summary.
2 to create, 1 to delete, 1 held for keelson approve, 1 release to upgrade, 1 error
`)
}

// outsideCode gives the lines that CommonMark takes for no part of a fenced block.
func outsideCode(t *testing.T, markdown string) (outside []string) {
	t.Helper()
	fence := ""
	for _, line := range linesOf(markdown) {
		switch bare := strings.TrimSpace(line); {
		case strings.HasPrefix(line, "/"):
			t.Errorf("%q could be a command to GitLab", line)
		case fence == "" && strings.HasPrefix(line, "```"):
			fence = line[:strings.LastIndex(line, "`")+1]
		case fence == "":
			outside = append(outside, line)
		case strings.HasPrefix(bare, fence) && strings.Trim(bare, "`") == "":
			fence = ""
		}
	}
	if fence != "" {
		t.Error("a fence is left open")
	}
	return outside
}

func TestMarkdownKeepsTextAsText(t *testing.T) {
	const text = "```\n````\n@all </code></summary><img src=x> [a](b)\r\n/merge\x1b[2J"
	report := &preview.Report{Problems: []string{text}, Files: []preview.File{
		fileWith(text, changeOf(preview.Delete, text, " ```\n `````\n+@all\n")), fileWith("/merge"),
	}}
	got := DiffOutline(report).Markdown(false)
	for _, line := range outsideCode(t, got) {
		title, isTitle := strings.CutPrefix(strings.TrimSuffix(line, "</code></summary>"), "<details><summary><code>")
		if isTitle && strings.ContainsAny(title, "<>") || !isTitle && line != "" && line != "</details>" && !strings.HasPrefix(line, "### ") {
			t.Errorf("%q is outside code", line)
		}
	}
	if strings.ContainsAny(got, "\r\x1b") || !strings.Contains(got, "\n `````\n+@all\n") {
		t.Errorf("got\n%s", got)
	}
}

func TestMarkdownFitsAComment(t *testing.T) {
	for situation, c := range map[string]struct {
		files      int
		name, diff string
		want       string
	}{
		"a small change is whole":    {1, "a", "-a\n+b\n", "-a\n+b\n```\n"},
		"one long diff":              {1, "a", strings.Repeat("+line\n", 100_000), "more lines."},
		"many files":                 {5000, "a", "+line\n", "more diffs."},
		"long lines of wide letters": {300, strings.Repeat("😀<", 900), strings.Repeat("+"+strings.Repeat("😀", 900)+"\n", 20), "…"},
		"long fences":                {300, "a", strings.Repeat("+"+strings.Repeat("`", 900)+"\n", 20), "more diffs."},
	} {
		report := &preview.Report{}
		for i := range c.files {
			report.Files = append(report.Files, fileWith(fmt.Sprint(i, c.name), changeOf(preview.Update, c.name, c.diff)))
		}
		report.Files = append(report.Files, preview.File{Name: "last.yaml", Effects: preview.Effects{Problems: []string{"refused"}}})
		for _, summary := range []bool{false, true} {
			got := DiffOutline(report).Markdown(summary)
			outsideCode(t, got)
			if len(got) > markdownLimit || !utf8.ValidString(got) || !strings.Contains(got, "error: refused") ||
				strings.Contains(got, "<details>") == summary || !summary && !strings.Contains(got, c.want) {
				t.Errorf("%s, summary %v: got %d bytes, which start\n%.600s", situation, summary, len(got), got)
			}
		}
	}
}
