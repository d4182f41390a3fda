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

	// needs must be ready before the file is applied; parts are its HelmCharts.
	needs, parts []depends.Node
	// charts are the HelmCharts that the file states or configures.
	charts []kube.Key
}

func resolve(kinds *kube.Mapper, sourceName string, from *snapshot.File) *file {
	f := &file{File: from}
	at := map[object.Ref]int{}
	for _, o := range from.Objects {
		item := object.Item{Wanted: object.Wanted{
			Ref:         object.Ref{Kind: o.Kind, Namespace: o.Namespace, Name: o.Name},
			APIVersion:  o.APIVersion,
			Annotations: o.Annotations,
			JSON:        o.JSON,
			Where:       from.Path,
		}}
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
	f.findDependencies(sourceName)
	return f
}

func (f *file) findDependencies(sourceName string) {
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

// hasPrerequisites reports whether the file has a Namespace, a CRD or the like, which other files may need.
func (f *file) hasPrerequisites() bool {
	return slices.ContainsFunc(f.items, func(item object.Item) bool { return item.Stage() == object.Foundation })
}

// state is empty for a file that has gone.
func (f *file) state() snapshot.State {
	if f == nil {
		return ""
	}
	return f.State
}

func (f *file) isParsed() bool { return f.state() == snapshot.Parsed }

func (f *file) isUnreadable() bool {
	return f.State == snapshot.Broken || f.State == snapshot.Writing || f.State == snapshot.Building
}

// where gives "path:line" of an object, or nothing if the file doesn't state it.
func (f *file) where(ref object.Ref) string {
	if f == nil {
		return ""
	}
	if i := slices.IndexFunc(f.items, func(item object.Item) bool { return item.Ref == ref }); i >= 0 {
		return f.items[i].Where
	}
	return ""
}

// checksum is what the record's Checksum becomes once the file is applied. It
// is not known for a file whose content can't be used.
func (f *file) checksum() (checksum string, known bool) {
	switch f.state() {
	case "", snapshot.Disabled, snapshot.Untargeted:
		return "", true
	case snapshot.Parsed:
		return f.Checksum, true
	}
	return "", false
}

// RecordName is the name of the Manifest of a file, "source:path".
func RecordName(instance, name string) string {
	_, path, _ := strings.Cut(name, ":")
	return api.RecordName(instance, path, name)
}
