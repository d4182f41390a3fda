package tree

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/source/targets"
)

// Fleet reads one tree for many clusters, and does no work twice. It is not safe for concurrent use.
type Fleet struct {
	tree    Tree
	builder *Builder
	paths   []string
	// controls has read keelson.yaml, or failed to with err, and reads the files of variables.
	controls  *pass
	err       error
	variables map[string]variableFile
	// snapshots is by all that tells clusters apart other than the values of placeholders.
	snapshots map[string]*memo[*snapshot.Snapshot]
	refused   *snapshot.Snapshot
}

type variableFile struct {
	targets.VariableFile
	err error
}

// NewFleet returns the Fleet of a tree that no longer changes. The cluster's name in the options is ignored.
func NewFleet(tree Tree, options Options) *Fleet {
	options.BuildWait, options.ClusterName = 0, ""
	f := &Fleet{tree: tree, builder: NewBuilder(options), paths: sortedPaths(tree.Entries)}
	f.variables, f.snapshots = map[string]variableFile{}, map[string]*memo[*snapshot.Snapshot]{}
	f.builder.shared = map[string]*memo[*outcome]{}
	f.controls = f.builder.newPass(context.Background(), tree)
	_, f.err = f.controls.readTargets()
	f.refused = Refusal(f.err)
	return f
}

// Refusal turns a fault of a whole source into a snapshot that has only the fault. It is nil for any other error.
func Refusal(err error) *snapshot.Snapshot {
	if fault, ok := errors.AsType[snapshot.Fault](err); ok {
		return &snapshot.Snapshot{Unknown: []string{"."}, Faults: []snapshot.Fault{fault}}
	}
	return nil
}

// Refused is every cluster's snapshot once the tree has proved unusable, as with a broken keelson.yaml, and nil until then.
func (f *Fleet) Refused() *snapshot.Snapshot { return f.refused }

func sortedPaths(entries []Entry) []string {
	paths := make([]string, len(entries))
	for i := range entries {
		paths[i] = entries[i].Path
	}
	slices.Sort(paths)
	return paths
}

// Clusters gives the names that keelson.yaml lists, sorted. The error is a snapshot.Fault.
func (f *Fleet) Clusters() (names []string, err error) {
	if config := f.controls.config; config != nil {
		for _, cluster := range config.Clusters {
			names = append(names, cluster.Name)
		}
	}
	slices.Sort(names)
	return names, f.err
}

// Snapshot gives what the tree holds for a cluster, which need not be listed. Clusters that take
// the same files, with the same values for the placeholders in those, get the same pointer.
func (f *Fleet) Snapshot(ctx context.Context, cluster string) (*snapshot.Snapshot, error) {
	if f.refused != nil {
		return f.refused, nil
	}
	built, err := f.build(ctx, cluster)
	f.refused = Refusal(err)
	if f.refused != nil {
		return f.refused, nil
	}
	return built, err
}

func (f *Fleet) build(ctx context.Context, cluster string) (*snapshot.Snapshot, error) {
	if f.err != nil {
		return nil, f.err
	}
	config, options := f.controls.config, &f.builder.options
	view, warnings := config.For(cluster, options.ClusterLabels)
	view = view.WithFiles(f.readVariables)
	selection := fmt.Sprint(view.Selection(f.paths), warnings)
	if _, listed := config.Known(cluster); options.Advise && !listed && config != nil && len(config.Clusters) > 0 {
		selection += cluster // A warning names it.
	}
	if same := f.snapshots[selection].find(view); same != nil {
		return same, nil
	}
	options.ClusterName = cluster
	built, err := f.builder.Build(ctx, f.tree)
	if err != nil {
		return nil, err
	}
	used := map[string]bool{}
	for _, u := range f.builder.cache.units {
		if o := u.outcome; o != nil {
			maps.Copy(used, o.placeholders)
			f.builder.shared[u.path] = f.builder.shared[u.path].with(view, o.placeholders, o)
		}
	}
	f.snapshots[selection] = f.snapshots[selection].with(view, used, built)
	return built, nil
}

func (f *Fleet) readVariables(name string) (targets.VariableFile, error) {
	file, known := f.variables[name]
	if !known {
		file.VariableFile, file.err = f.controls.readVariables(name)
		f.variables[name] = file
	}
	return file.VariableFile, file.err
}

// Group is the clusters that get the same.
type Group[T any] struct {
	Same     T
	Clusters []string
}

// GroupClusters joins the clusters for which get gives equal values. With no names, it gives one group, for a cluster that has none.
func GroupClusters[T any](names []string, get func(cluster string) (T, error), equal func(a, b T) bool) (groups []Group[T], err error) {
	if len(names) == 0 {
		names = []string{""}
	}
	for _, name := range names {
		got, err := get(name)
		if err != nil {
			return nil, err
		}
		at := slices.IndexFunc(groups, func(g Group[T]) bool { return equal(g.Same, got) })
		if at < 0 {
			at, groups = len(groups), append(groups, Group[T]{Same: got})
		}
		if name != "" {
			groups[at].Clusters = append(groups[at].Clusters, name)
		}
	}
	return groups, nil
}

// memo keeps results by the values of the placeholders that each was made with. Which
// ones are looked up can differ, as the first that is unset ends a file's reading.
type memo[T comparable] struct {
	names    []string
	byValues map[string]T
	next     *memo[T]
}

// find gives a result that holds for the view, or the zero value. A nil memo is empty.
func (m *memo[T]) find(view *targets.View) (none T) {
	for ; m != nil; m = m.next {
		if found := m.byValues[view.Values(m.names)]; found != none {
			return found
		}
	}
	return none
}

func (m *memo[T]) with(view *targets.View, used map[string]bool, result T) *memo[T] {
	names := slices.Sorted(maps.Keys(used))
	for same := m; same != nil; same = same.next {
		if slices.Equal(same.names, names) {
			same.byValues[view.Values(names)] = result
			return m
		}
	}
	return &memo[T]{names: names, byValues: map[string]T{view.Values(names): result}, next: m}
}
