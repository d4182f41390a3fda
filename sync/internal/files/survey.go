package files

import (
	"maps"
	"slices"
	"strings"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/sync/api"
)

// Survey is one source's snapshot in force, beside the records of its files.
type Survey struct {
	// Snapshot is nil until the source has been read.
	Snapshot *snapshot.Snapshot
	// Files are sorted, and leave out those that the source itself suspends.
	Files []Surveyed
	// Charts has the HelmCharts that Files state or configure.
	Charts map[kube.Key]bool
}

// Surveyed is a file that has a record, or is to get one.
type Surveyed struct {
	// Name is "source:path".
	Name   string
	Record *api.Manifest
	// Behind says that the record does not speak of the file as it is now.
	Behind bool
}

// Scope says which files a survey lists.
type Scope int

const (
	// AllFiles lists every file.
	AllFiles Scope = iota
	// NotableFiles leaves out those that are applied as they are, ready, and have no HelmChart or config.
	// Its cost does not grow with their number.
	NotableFiles
)

// Survey looks at a source.
func (c *Catalog) Survey(source string, scope Scope) Survey {
	c.mu.Lock()
	defer c.mu.Unlock()
	src := c.sources[source]
	if src == nil || src.snapshot == nil {
		return Survey{}
	}
	s := Survey{Snapshot: src.snapshot, Charts: map[kube.Key]bool{}}
	for _, name := range namesIn(c, scope) {
		path, ofSource := strings.CutPrefix(name, source+":")
		f, record := c.files[name], c.records[name]
		switch {
		case !ofSource, !isSurveyed(f, record):
		case f == nil:
			s.Files = append(s.Files, Surveyed{Name: name, Record: record, Behind: record.Status.Checksum != "" && !src.snapshot.Hides(path)})
		default:
			s.Files = append(s.Files, Surveyed{Name: name, Record: record, Behind: isBehind(f, record)})
			for _, key := range f.charts {
				s.Charts[key] = true
			}
		}
	}
	return s
}

// namesIn gives the sorted names of the files that may be in a scope. The lock must be held.
func namesIn(c *Catalog, scope Scope) []string {
	names := slices.Collect(maps.Keys(c.notable))
	if scope == AllFiles {
		names = slices.AppendSeq(names, maps.Keys(c.files))
	}
	for _, node := range c.deps.Graph.Unready() {
		if name, isFile := node.AsFile(); isFile {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// noteNotable follows a change to a file or its record. The lock must be held.
func noteNotable(c *Catalog, name string) {
	f, record := c.files[name], c.records[name]
	plain := f != nil && !isBehind(f, record) && len(f.charts) == 0 && !record.Spec.Suspend && record.Status.State.Settled()
	if isSurveyed(f, record) && !plain {
		c.notable[name] = true
	} else {
		delete(c.notable, name)
	}
}

// isSurveyed takes a file and its record, of which either may be nil.
func isSurveyed(f *file, record *api.Manifest) bool {
	if f == nil {
		return record != nil
	}
	getsRecord := f.State == snapshot.Parsed || f.State == snapshot.Broken || f.State == snapshot.Building
	return !f.Suspended && (record != nil || getsRecord)
}

func isBehind(f *file, record *api.Manifest) bool {
	checksum, known := f.checksum()
	return record == nil ||
		f.State == snapshot.Building && record.Status.Checksum != f.Checksum ||
		known && record.Status.Checksum != checksum ||
		f.State == snapshot.Broken && record.Status.State == api.Applied
}

// Busy reports whether a source is being read, or any of its files worked on.
func (c *Catalog) Busy(source string) bool {
	src, prefix := c.sources[source], source+":"
	return src != nil && len(src.reading) > 0 || c.queue.Busy(func(name string) bool { return strings.HasPrefix(name, prefix) })
}
