package owners

import (
	"slices"
	"testing"
	"time"

	"keelson.io/keelson/sync/internal/depends"
)

func TestWhatCameWithARemoval(t *testing.T) {
	const self, other, chart depends.Node = "file m:a.yaml", "file m:b.yaml", "HelmChart apps/web"
	dropped := time.Now()
	ended := func(n depends.Node, after time.Duration, progress Progress, parts ...depends.Node) func(*Changes) {
		return func(c *Changes) {
			c.Changed(n, dropped.Add(after), parts...)
			c.Report(n, c.Serial(n), progress)
		}
	}
	for name, row := range map[string]struct {
		given                   []func(*Changes)
		known, underway, failed []depends.Node
	}{
		"another file is applied":   {given: []func(*Changes){ended(other, 0, Applied)}},
		"another file is under way": {given: []func(*Changes){ended(other, time.Second, Underway)}, underway: []depends.Node{other}},
		"it failed just before":     {given: []func(*Changes){ended(other, -time.Second, Failed)}, failed: []depends.Node{other}},
		"it failed long before":     {given: []func(*Changes){ended(other, -time.Hour, Failed)}},
		"it failed long after":      {given: []func(*Changes){ended(other, time.Hour, Failed)}},
		"the record says that it came with the change": {
			given: []func(*Changes){ended(other, time.Hour, Failed)}, known: []depends.Node{other}, failed: []depends.Node{other}},
		"its HelmChart failed much later": {
			given: []func(*Changes){ended(other, 0, Applied, chart), ended(chart, time.Hour, Failed)}, failed: []depends.Node{chart}},
		"the file's own failure": {given: []func(*Changes){ended(self, 0, Failed)}},
		"an answer to an older change": {
			given:    []func(*Changes){ended(other, 0, Underway), func(c *Changes) { c.Report(other, 0, Applied) }},
			underway: []depends.Node{other}},
	} {
		c := NewChanges(func(depends.Node) {})
		for _, step := range row.given {
			step(c)
		}
		got := c.With(self, dropped, 3*time.Second, row.known)
		if !slices.Equal(got.Underway, row.underway) || !slices.Equal(got.Failed, row.failed) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
