package owners

import (
	"fmt"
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
		got := c.With(Removal{By: self, At: dropped, Lead: 3 * time.Second, Known: row.known})
		if !slices.Equal(got.Underway, row.underway) || !slices.Equal(got.Failed, row.failed) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestAnArrivalThatNeverEndsGivesAHold(t *testing.T) {
	for age, held := range map[time.Duration]bool{0: false, maxUnderway + time.Second: true} {
		changes, at := NewChanges(func(depends.Node) {}), time.Now().Add(-age)
		changes.Changed(depends.File("dir:new.yaml"), at)
		a := changes.With(Removal{By: depends.File("dir:old.yaml"), At: at})
		if (a.Hold() != "") != held || (len(a.Underway) == 0) != held {
			t.Errorf("after %s: got %+v", age, a)
		}
	}
}

// changeMany notes a change to more files than a record names, and returns them in order.
func changeMany(c *Changes, at time.Time) (files []depends.Node) {
	for i := range 5 * maxAwaited {
		files = append(files, depends.File(fmt.Sprintf("dir:%03d.yaml", i)))
		c.Changed(files[i], at)
	}
	return files
}

func report(c *Changes, progress Progress, nodes ...depends.Node) {
	for _, n := range nodes {
		c.Report(n, c.Serial(n), progress)
	}
}

func TestARemovalIsWokenOnlyWhenItsAnswerChanges(t *testing.T) {
	var woken int
	c, removal := NewChanges(func(depends.Node) { woken++ }), Removal{By: depends.File("dir:old.yaml"), At: time.Now()}
	files := changeMany(c, removal.At)
	step := func(what string, progress Progress, nodes []depends.Node, want int) {
		t.Helper()
		woken = 0
		for _, n := range nodes {
			c.With(removal)
			report(c, progress, n)
		}
		if woken != want {
			t.Errorf("%s woke it %d times, want %d", what, woken, want)
		}
	}
	last := len(files) - 1
	step("all but the last", Applied, files[1:last], 0)
	step("a failure beside one that is under way", Failed, files[:1], 0)
	step("the last", Applied, files[last:], 1)
	step("the end of the failure", Applied, files[:1], 1)
}

func TestALargeChangeIsRecordedInShort(t *testing.T) {
	const carried, longFailed depends.Node = "file dir:carried.yaml", "file dir:long-failed.yaml"
	at := time.Now().Add(-2 * maxLag)
	c := NewChanges(func(depends.Node) {})
	c.Changed(carried, at.Add(-time.Hour))
	c.Changed(longFailed, at.Add(-time.Hour))
	report(c, Failed, carried, longFailed)
	files := changeMany(c, at)
	removal := Removal{By: depends.File("dir:old.yaml"), At: at, Known: []depends.Node{carried}}
	removal.Known = c.With(removal).Awaited
	if want := []depends.Node{manyArrivals, carried}; !slices.Equal(removal.Known, want) {
		t.Fatalf("the record would have %v, want %v", removal.Known, want)
	}

	t.Log("the short form outlasts a later edit of the removal and of an arrival")
	removal.At = time.Now()
	c.Changed(files[1], time.Now().Add(-maxLag/2))
	report(c, Failed, files[:2]...)
	report(c, Applied, files[2:]...)
	if got, want := c.With(removal), []depends.Node{files[0], files[1], carried}; !slices.Equal(got.Failed, want) ||
		!slices.Equal(got.Awaited, want) {
		t.Errorf("got %+v, want %v to have failed", got, want)
	}

	t.Log("where another process wrote it, the times are not known, and so any failure counts")
	if got := c.With(removal); !slices.Contains(got.Failed, longFailed) {
		t.Errorf("got %+v", got)
	}
}

func TestARemovalPollsLessInALargeChange(t *testing.T) {
	for underway, want := range map[int]time.Duration{1: time.Second, 1000: 51 * time.Second} {
		if got := (Arrivals{Underway: make([]depends.Node, underway)}).Poll(); got != want {
			t.Errorf("with %d under way: got %s, want %s", underway, got, want)
		}
	}
}
