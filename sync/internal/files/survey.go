package files

import (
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

// Survey looks at a source.
func (c *Catalog) Survey(source string) Survey {
	c.mu.Lock()
	defer c.mu.Unlock()
	src := c.sources[source]
	if src == nil || src.snapshot == nil {
		return Survey{}
	}
	s := Survey{Snapshot: src.snapshot, Charts: map[kube.Key]bool{}}
	for _, from := range src.snapshot.Files {
		name := source + ":" + from.Path
		f, record := c.files[name], c.records[name]
		getsRecord := from.State == snapshot.Parsed || from.State == snapshot.Broken || from.State == snapshot.Building
		if from.Suspended || record == nil && !getsRecord {
			continue
		}
		checksum, known := f.checksum()
		behind := record == nil ||
			from.State == snapshot.Building && record.Status.Checksum != from.Checksum ||
			known && record.Status.Checksum != checksum ||
			from.State == snapshot.Broken && record.Status.State == api.Applied
		s.Files = append(s.Files, Surveyed{Name: name, Record: record, Behind: behind})
		for _, key := range f.charts {
			s.Charts[key] = true
		}
	}
	for name, record := range c.records {
		if record.Status.Source == source && c.files[name] == nil {
			behind := record.Status.Checksum != "" && !src.snapshot.Hides(record.Status.Path)
			s.Files = append(s.Files, Surveyed{Name: name, Record: record, Behind: behind})
		}
	}
	slices.SortFunc(s.Files, func(a, b Surveyed) int { return strings.Compare(a.Name, b.Name) })
	return s
}

// Busy reports whether a source is being read, or any of its files worked on.
func (c *Catalog) Busy(source string) bool {
	src, prefix := c.sources[source], source+":"
	return src != nil && len(src.reading) > 0 || c.queue.Busy(func(name string) bool { return strings.HasPrefix(name, prefix) })
}
