package files

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/depends"
)

// file is a snapshot's file with its objects resolved against the cluster. It
// doesn't change once made.
type file struct {
	*snapshot.File
	items []object.Item
	// unserved has the reason for each object whose kind the cluster lacks.
	unserved map[object.Ref]error

	needs, parts []depends.Node
	// charts are the HelmCharts that the file states or configures.
	charts []kube.Key
}

func resolve(kinds *kube.Mapper, sourceName string, from *snapshot.File) *file {
	f := &file{File: from}
	at := map[object.Ref]int{}
	for _, o := range from.Objects {
		item := object.Item{Wanted: object.Wanted{Ref: object.Ref{Kind: o.Kind, Namespace: o.Namespace, Name: o.Name},
			APIVersion: o.APIVersion, Annotations: o.Annotations, JSON: o.JSON, Where: from.Path}}
		if o.Line > 0 {
			item.Where = fmt.Sprintf("%s:%d", from.Path, o.Line)
		}
		if o.Annotations[api.PatchAnnotation] == "true" {
			item.Role = object.Patch
		}
		if _, err := item.Resolve(kinds, "default"); err != nil {
			if f.unserved == nil {
				f.unserved = map[object.Ref]error{}
			}
			f.unserved[item.Ref] = err
		}
		if i, seen := at[item.Ref]; seen {
			f.items[i] = item
			continue
		}
		at[item.Ref] = len(f.items)
		f.items = append(f.items, item)
	}
	for _, item := range f.items {
		switch {
		case item.Is(api.HelmCharts) && item.Role == object.Owned:
			f.parts = append(f.parts, depends.Chart(item.Key()))
			f.charts = append(f.charts, item.Key())
			continue // Its dependencies are the release's.
		case item.Is(api.HelmChartConfigs):
			f.charts = append(f.charts, api.ChartOf(item.Key(), item.Annotations))
		}
		for _, node := range depends.Parse(item.Annotations[api.DependsOnAnnotation], sourceName, cmp.Or(item.Namespace, "kube-system")) {
			if !slices.Contains(f.needs, node) {
				f.needs = append(f.needs, node)
			}
		}
	}
	return f
}

// claimed lists the objects that the file would own. Of a kind that isn't
// served the scope is unknown, so both forms count: neither may be pruned.
func (f *file) claimed() []object.Ref {
	if f == nil {
		return nil
	}
	refs := make([]object.Ref, 0, len(f.items))
	for _, item := range f.items {
		if item.Role == object.Patch {
			continue
		}
		refs = append(refs, item.Ref)
		if f.unserved[item.Ref] != nil {
			refs = append(refs, object.Ref{Group: item.Group, Kind: item.Kind, Name: item.Name})
		}
	}
	return refs
}

func (f *file) hasFoundation() bool {
	return slices.ContainsFunc(f.items, func(item object.Item) bool { return item.Stage() == object.Foundation })
}

// split returns a name's source, or nil if this process has none such, and its path.
func (l *Loop) split(name string) (*source, string) {
	sourceName, path, _ := strings.Cut(name, ":")
	return l.sources[sourceName], path
}

// display leaves the source out of a name where there is only the one.
func (l *Loop) display(name string) string {
	if src, path := l.split(name); src != nil && len(l.sources) == 1 {
		return path
	}
	return name
}

// setFile replaces what is wanted under a name; next is nil if the file has gone.
func (l *Loop) setFile(name string, next *file) {
	old := l.files[name]
	for _, ref := range old.claimed() {
		l.wants.remove(ref, name)
		l.wakeOthers(ref, name)
	}
	for _, ref := range next.claimed() {
		l.wants.add(ref, name)
		l.wakeOthers(ref, name)
	}
	if l.files[name] = next; next == nil {
		delete(l.files, name)
		return
	}
	l.Graph.Link(depends.File(name), next.needs, next.parts)
}

// KindsChanged gives objects of kinds that were unknown another chance.
func (l *Loop) KindsChanged() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for name, f := range l.files {
		if len(f.unserved) == 0 {
			continue
		}
		src, _ := l.split(name)
		l.setFile(name, resolve(l.Client.Kinds, src.Name, f.File))
		l.Queue.Add(name)
	}
}

func (f *file) isUnreadable() bool { return f.State == snapshot.Broken || f.State == snapshot.Writing }
