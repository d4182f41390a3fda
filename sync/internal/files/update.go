package files

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/source/validate"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/depends"
	"keelson.io/keelson/sync/internal/reconcile"
)

// update is what one read of a source has changed.
type update struct {
	// fresh says that there is a new snapshot; news, that the source's record is behind.
	fresh, news bool
	// wholeSource says that the change bears on files that have not changed themselves.
	wholeSource bool
	// at is when the change came, which is the same for all files.
	at time.Time
	// first and rest are the files to reconcile. Those in first have prerequisites.
	first, rest []string
	// charts are the HelmCharts whose file no longer states them.
	charts []kube.Key
	// releaseExpected says that a release is probably about to change.
	releaseExpected bool
}

// setSnapshot makes the result of a read the one in force, and queues the files that it changed.
func (c *Catalog) setSnapshot(src *source, next *snapshot.Snapshot, err error) update {
	c.mu.Lock()
	defer c.mu.Unlock()
	old, recovered := src.snapshot, src.err != nil && err == nil
	src.err = err
	u := update{fresh: err == nil && next != old}
	u.news = u.fresh || recovered || err != nil
	if !u.fresh && !recovered {
		return u
	}
	src.snapshot = next
	if !src.Git {
		src.controls = src.controls.next(next, time.Now())
	}
	u.at = time.Now()
	if old == nil {
		u.at = c.started
		src.warnings, src.witnessed = warningsOf(next), ""
	} else if old.Revision != next.Revision {
		src.witnessed = api.Short(next.Revision)
	}
	for _, change := range changedFiles(old, next) {
		c.changeFile(&u, src, change, old != nil)
	}
	u.wholeSource = recovered || old == nil || !slices.Equal(old.Unknown, next.Unknown) || !slices.Equal(old.Approved, next.Approved)
	u.wholeSource = u.wholeSource || !maps.EqualFunc(old.KeptBack, next.KeptBack, func(_, _ []string) bool { return true })
	if u.wholeSource {
		for name, record := range c.records {
			if record.Status.Source != src.Name {
				continue
			}
			if old == nil && c.files[name] == nil {
				c.changeFile(&u, src, fileChange{path: record.Status.Path}, false)
			}
			u.rest = append(u.rest, name)
		}
	}
	changed := slices.Concat(u.first, crdChartsFirst(u.rest, c.files))
	c.updateShare(src, changed)
	for _, name := range changed {
		c.queue.Add(name)
	}
	return u
}

// crdChartsFirst moves up the files of charts that are named like traefik-crd.
// Other charts need those, and the API server takes long to serve their kinds.
func crdChartsFirst(names []string, files map[string]*file) []string {
	isOfCRDs := func(chart kube.Key) bool {
		return strings.HasSuffix(chart.Name, "-crd") || strings.HasSuffix(chart.Name, "-crds")
	}
	var early, others []string
	for _, name := range names {
		if f := files[name]; f != nil && slices.ContainsFunc(f.charts, isOfCRDs) {
			early = append(early, name)
		} else {
			others = append(others, name)
		}
	}
	return append(early, others...)
}

// fileChange is a path and its new content, which is nil if the file has gone.
type fileChange struct {
	path string
	to   *snapshot.File
}

// changedFiles compares two snapshots, whose files are sorted by path and are
// shared where they are unchanged. old may be nil.
func changedFiles(old, next *snapshot.Snapshot) []fileChange {
	var changes []fileChange
	var before []*snapshot.File
	if old != nil {
		before = old.Files
	}
	for _, f := range next.Files {
		unchanged := false
		for len(before) > 0 && before[0].Path <= f.Path {
			if before[0].Path < f.Path {
				changes = append(changes, fileChange{path: before[0].Path})
			}
			unchanged = before[0] == f
			before = before[1:]
		}
		if !unchanged {
			changes = append(changes, fileChange{path: f.Path, to: f})
		}
	}
	for _, f := range before {
		changes = append(changes, fileChange{path: f.Path})
	}
	return changes
}

// changeFile notes one file's change. witnessed is false at the first read of a source.
func (c *Catalog) changeFile(u *update, src *source, change fileChange, witnessed bool) {
	name := src.Name + ":" + change.path
	old, record, m := c.files[name], c.records[name], c.memoryOf(name)
	var next *file
	if change.to != nil {
		next = resolve(c.deps.Client.Kinds, src.Name, change.to)
	}
	m.changedAt = time.Now()
	src.noteWriting(change.path, next, m.changedAt)
	copyChanged := src.copies.update(change.path, next, record)
	m.edited = m.edited || copyChanged && witnessed && c.leading
	c.setFile(name, next)
	noteArrival(c, name, next, record, witnessed, u.at)

	var formerCharts []kube.Key
	if old != nil {
		formerCharts = old.charts
	}
	if !next.isParsed() {
		u.charts = append(u.charts, formerCharts...)
		u.rest = append(u.rest, name)
		return
	}
	c.deps.Graph.MarkPending(depends.File(name))
	for _, node := range next.parts {
		c.deps.Graph.MarkPending(node)
	}
	edited := record == nil || record.Status.Checksum != next.Checksum
	if edited && len(next.charts) > 0 && (c.leading || c.deps.Mode != reconcile.Daemon) {
		u.releaseExpected = true
	}
	prerequisites := edited && next.hasPrerequisites()
	c.pending.add(name, next.File, prerequisites, slices.Concat(formerCharts, next.charts))
	if prerequisites {
		u.first = append(u.first, name)
	} else {
		u.rest = append(u.rest, name)
	}
}

// warningsOf finds the faults that only a whole snapshot shows, by path.
func warningsOf(s *snapshot.Snapshot) map[string][]string {
	warnings := map[string][]string{}
	for _, fault := range validate.Snapshot(s) {
		warnings[fault.File] = append(warnings[fault.File], fault.Error())
	}
	return warnings
}

// sameButForContent reports whether two snapshots state the same objects in the same places, and so have the same warnings.
func sameButForContent(a, b *snapshot.Snapshot) bool {
	sameObject := func(x, y snapshot.Object) bool {
		x.JSON, y.JSON = nil, nil
		return reflect.DeepEqual(x, y)
	}
	return slices.Equal(a.Unknown, b.Unknown) && slices.EqualFunc(a.Files, b.Files, func(x, y *snapshot.File) bool {
		return x == y || x.Path == y.Path && x.HidesObjects() == y.HidesObjects() && slices.EqualFunc(x.Objects, y.Objects, sameObject)
	})
}

// setWarnings replaces a source's warnings, and queues the files whose own have changed.
func (c *Catalog) setWarnings(src *source, warnings map[string][]string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, byPath := range []map[string][]string{warnings, src.warnings} {
		for path := range byPath {
			if !slices.Equal(warnings[path], src.warnings[path]) {
				c.queue.Add(src.Name + ":" + path)
			}
		}
	}
	src.warnings = warnings
}
