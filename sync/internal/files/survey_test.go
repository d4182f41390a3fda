package files

import (
	"math/rand/v2"
	"slices"
	"testing"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/depends"
	"keelson.io/keelson/sync/internal/owners"
	"keelson.io/keelson/sync/internal/reconcile"
)

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func changeAtRandom(c *Catalog, random *rand.Rand, name string) {
	checksum, rarely := oneOf(random, "one", "one", "one", "two", ""), func() bool { return random.IntN(8) == 0 }
	switch random.IntN(8) {
	case 0:
		c.setFile(name, nil)
	case 1:
		c.setRecord(name, nil)
	case 2, 3:
		state := oneOf(random, snapshot.Parsed, snapshot.Parsed, snapshot.Broken, snapshot.Building, snapshot.Skipped, snapshot.Disabled)
		f := &file{File: &snapshot.File{State: state, Checksum: checksum, Suspended: rarely()}}
		if rarely() {
			f.charts = []kube.Key{{Name: name}}
		}
		c.setFile(name, f)
	case 4, 5:
		record := &api.Manifest{Spec: api.Spec{Suspend: rarely()}}
		record.Status.Checksum, record.Status.State = checksum, oneOf(random, api.Applied, api.Applied, api.Skipped, api.Failed, api.Waiting)
		c.setRecord(name, record)
	default:
		c.deps.Graph.Set(depends.File(name), depends.Readiness{Ready: !rarely(), Stalled: rarely()})
		if rarely() {
			c.deps.Graph.MarkPending(depends.File(name))
		}
	}
}

func TestASurveyOfNotableFilesLeavesOutOnlyThoseThatAreFine(t *testing.T) {
	deps := &reconcile.Deps{Graph: depends.New(func(depends.Node) {}), Owners: owners.NewIndex(func(object.Owner) {})}
	c, random := NewCatalog(deps, []Source{{Name: "m"}, {Name: "n"}}, nil), rand.New(rand.NewPCG(1, 0))
	c.sources["m"].snapshot = &snapshot.Snapshot{}
	isFine := func(s Surveyed) bool {
		f := c.files[s.Name]
		readiness, _ := deps.Graph.Readiness(depends.File(s.Name))
		return f != nil && len(f.charts) == 0 && !s.Behind && !s.Record.Spec.Suspend && s.Record.Status.State.Settled() &&
			readiness.Ready && !readiness.Stalled
	}
	leftOut := 0
	for step := range 5000 {
		changeAtRandom(c, random, oneOf(random, "m:a", "m:b", "n:a"))
		all, notable := c.Survey("m", AllFiles), c.Survey("m", NotableFiles)
		var names, wantNames []string
		for _, s := range all.Files {
			names = append(names, s.Name)
		}
		for _, name := range []string{"m:a", "m:b"} {
			if isSurveyed(c.files[name], c.records[name]) {
				wantNames = append(wantNames, name)
			}
		}
		want := slices.DeleteFunc(slices.Clone(all.Files), isFine)
		if !slices.Equal(names, wantNames) || !slices.Equal(notable.Files, want) || len(notable.Charts) != len(all.Charts) {
			t.Fatalf("step %d: got %+v of %v, want %+v of %v", step, notable.Files, names, want, wantNames)
		}
		leftOut += len(all.Files) - len(want)
	}
	if leftOut == 0 {
		t.Error("no file was ever fine")
	}
}
