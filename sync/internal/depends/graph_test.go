package depends

import (
	"slices"
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	got := Strings(Parse("db, other/cache,\n ./infra/My File.YAML, git:a.json, HelmChart/x/y,", "manifests", "web"))
	want := []string{"HelmChart web/db", "HelmChart other/cache", "file manifests:infra/My File.YAML", "file git:a.json", "HelmChart x/y"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestAChartThatNeedsItsOwnFileIsACycle(t *testing.T) {
	g := New(func(Node) {})
	file, chart := File("s:a.yaml"), Node("HelmChart n/a")
	g.Link(file, nil, []Node{chart})
	g.Link(chart, []Node{file}, nil)
	if s := g.Needs(chart); !s.Stalled || !strings.Contains(s.Why, "HelmChart n/a -> file s:a.yaml -> HelmChart n/a") {
		t.Errorf("got %+v", s)
	}
	g.SetLeaving(chart, true)
	if _, first := g.Dependents(file); first != "" {
		t.Errorf("a cycle holds up a removal: %s", first)
	}
}

func TestDependentsAreWokenWhenANeedChanges(t *testing.T) {
	var woken []Node
	g := New(func(n Node) { woken = append(woken, n) })
	g.Link("app", []Node{"db"}, nil)
	for _, step := range []struct {
		do    func()
		want  string
		stuck bool
	}{
		{func() { g.Link("db", nil, nil) }, "waiting for db to be ready", false},
		{func() { g.Set("db", Readiness{Stalled: true}) }, "waiting for db to be ready", true},
		{func() { g.Set("db", Readiness{Ready: true}) }, "", false},
		{func() { g.Remove("db") }, "depends on db, which doesn't exist", true},
	} {
		woken = nil
		step.do()
		s := g.Needs("app")
		asWanted := strings.HasPrefix(s.Why, step.want) && s.Ready == (step.want == "") && s.Stalled == step.stuck
		if !asWanted || !slices.Equal(woken, []Node{"app"}) {
			t.Errorf("want %q, got %+v and woke %v", step.want, s, woken)
		}
	}
}
