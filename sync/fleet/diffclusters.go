package fleet

import (
	"context"
	"fmt"
	"io/fs"
	"slices"

	"keelson.io/keelson/source/chart"
	"keelson.io/keelson/source/git"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/source/targets"
	"keelson.io/keelson/source/tree"
	"keelson.io/keelson/sync/preview"
)

// side is one of the two commits of a diff.
type side struct {
	hash, source string
	files        fs.FS
	fleet        *tree.Fleet
	offline      preview.Offline
	// listed is sorted.
	listed []string
}

func openSide(ctx context.Context, source *git.Source, revision string, options DiffOptions) (*side, error) {
	commit, err := source.Load(ctx, revision)
	if err != nil {
		return nil, err
	}
	files, err := commit.Tree()
	if err != nil {
		return nil, fmt.Errorf("commit %.12s: %w", commit.Hash, err)
	}
	s := &side{hash: commit.Hash, source: source.Tree().Source, files: commit.Files(), offline: options.Offline}
	s.fleet = tree.NewFleet(files, source.Tree())
	s.offline.Store = chart.NewStore(chart.Options{})
	if options.NewStore != nil {
		s.offline.Store = options.NewStore()
	}
	s.offline.Store.Mount(s.source, func() fs.FS { return s.files })
	s.listed, _ = s.fleet.Clusters() // Each snapshot has the fault too.
	return s, nil
}

func (s *side) snapshot(ctx context.Context, cluster string) (*snapshot.Snapshot, error) {
	built, err := s.fleet.Snapshot(ctx, cluster)
	if err != nil {
		return nil, fmt.Errorf("commit %.12s: %w", s.hash, err)
	}
	return built, nil
}

func (s *side) lists(cluster string) bool {
	_, found := slices.BinarySearch(s.listed, cluster)
	return found
}

// outcome is all that a cluster gets from a commit.
type outcome struct {
	*snapshot.Snapshot
	Findings []snapshot.Fault
	Charts   []preview.RenderedChart
}

func (s *side) evaluate(ctx context.Context, built *snapshot.Snapshot) (*outcome, error) {
	offline := s.offline
	offline.Sources = []preview.Source{{Name: s.source, Snapshot: built, Files: s.files}}
	evaluation, err := offline.Evaluate(ctx)
	return &outcome{Snapshot: built, Findings: evaluation.Findings, Charts: evaluation.Charts}, err
}

// transition is what a diff means for a cluster. Clusters with the same inputs have equal ones.
type transition struct {
	before, after *snapshot.Snapshot
	// listing is Listed, Unlisted or empty.
	listing Action
}

func groupClusters(ctx context.Context, before, after *side, own tree.Options) ([]tree.Group[transition], error) {
	names := slices.Compact(slices.Sorted(slices.Values(slices.Concat(before.listed, after.listed))))
	if own.ClusterName != "" || len(own.ClusterLabels) > 0 {
		names = []string{own.ClusterName}
	}
	nothing := &snapshot.Snapshot{}
	return tree.GroupClusters(names, func(name string) (t transition, err error) {
		t = transition{before: nothing, listing: listingOf(before, after, name)}
		// The clusters of a first list may have run the earlier commit. One that joins a list is new.
		if t.listing != Listed || len(before.listed) == 0 {
			t.before, err = before.snapshot(ctx, name)
		}
		if err == nil {
			t.after, err = after.snapshot(ctx, name)
		}
		return t, err
	}, func(a, b transition) bool { return a == b })
}

func listingOf(before, after *side, cluster string) Action {
	switch {
	case before.fleet.Refused() != nil || after.fleet.Refused() != nil || before.lists(cluster) == after.lists(cluster):
		return ""
	case after.lists(cluster):
		return Listed
	case len(after.listed) == 0:
		return "" // Clusters run without a list, so to drop the whole list retires none.
	}
	return Unlisted
}

func (t transition) edits(ctx context.Context, from, to *side, known descriptions) ([]Edit, error) {
	before, err := from.evaluate(ctx, t.before)
	if err != nil {
		return nil, err
	}
	after, err := to.evaluate(ctx, t.after)
	if err != nil {
		return nil, err
	}
	// Neither a new cluster nor a refused commit has faults that were there already.
	if t.listing == Listed || t.after == to.fleet.Refused() && from.hash != to.hash {
		before.Findings = nil
	}
	edits := append(faultEdits(before, after), macEdits(t.before, t.after)...)
	if t.after == to.fleet.Refused() {
		return edits, nil
	}
	if t.listing == Unlisted {
		// Were these Broken, no cluster with variables of its own could be retired.
		for i := range edits {
			edits[i].Action, edits[i].Detail = Unlisted, "if the cluster still runs, this breaks: "+edits[i].Detail
		}
	}
	if t.listing != "" {
		edits = append(edits, Edit{Action: t.listing, Path: targets.FileName})
	}
	if t.before == from.fleet.Refused() {
		fault := t.before.Faults[0]
		edits = append(edits, Edit{Action: Changed, Path: fault.File, Detail: "it was broken, so all objects are shown as added"})
	}
	objects, err := objectEdits(before, after, known)
	// The fault of a Broken file says why its chart is not rendered.
	objects = slices.DeleteFunc(objects, func(o Edit) bool {
		return o.Action == Unrendered && slices.ContainsFunc(edits, func(e Edit) bool { return e.Action == Broken && e.Path == o.Path })
	})
	return slices.Concat(edits, objects, fileEdits(t.before, t.after), encryptedEdits(t.before, t.after)), err
}
