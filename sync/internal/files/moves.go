package files

import (
	"errors"
	"slices"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/depends"
	"keelson.io/keelson/sync/internal/owners"
	"keelson.io/keelson/sync/internal/reconcile"
)

// Moves is the catalog as the chart loop reads it, with what the files are giving up.
type Moves struct{ *Catalog }

// RecordOf returns a file's record, or nil.
func (c Moves) RecordOf(name string) *api.Manifest {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.records[name]
}

// RevisionOf gives the source's shortened revision from when a file last changed, or nothing if that is not known.
func (c Moves) RevisionOf(name string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	f, record := c.files[name], c.records[name]
	if f.isParsed() && (record == nil || record.Status.Checksum != f.Checksum) {
		src, _ := c.split(name)
		return api.Short(src.snapshot.Revision)
	}
	if record == nil {
		return ""
	}
	return api.Short(record.Status.Revision)
}

// UnappliedAt looks at the files that last changed at one of the revisions. It lists those
// that are neither applied nor held, and the failing HelmCharts of all of them.
// failing is costly and seldom needed. It must not use the catalog.
func (c Moves) UnappliedAt(revisions []string, failing func() map[kube.Key]bool) []depends.Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return unappliedAt(c.Catalog, revisions, failing)
}

// unappliedAt is how a prune learns of what failed in its change before the last process died. The lock must be held.
func unappliedAt(c *Catalog, revisions []string, failing func() map[kube.Key]bool) (nodes []depends.Node) {
	// What this process has seen come needs no inference, which an edit that is undone would mislead.
	for _, src := range c.sources {
		revisions = slices.DeleteFunc(slices.Clone(revisions), func(revision string) bool { return revision == src.witnessed })
	}
	if len(revisions) == 0 {
		return nil
	}
	failingCharts := failing()
	for name, record := range c.records {
		s := &record.Status
		if !slices.Contains(revisions, api.Short(s.Revision)) {
			continue
		}
		if !s.State.Settled() && s.State != api.Held {
			nodes = append(nodes, depends.File(name))
		}
		if f := c.files[name]; f != nil {
			for _, key := range f.charts {
				if failingCharts[key] {
					nodes = append(nodes, depends.Chart(key))
				}
			}
		}
	}
	return nodes
}

// HasLetGo reports whether a file is known not to want an object any more, and no other file does.
func (c Moves) HasLetGo(name string, ref object.Ref) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.hasLetGo(name, ref)
}

func (c Moves) hasLetGo(name string, ref object.Ref) bool {
	src, _ := c.split(name)
	f, record := c.files[name], c.records[name]
	suspended := f != nil && f.Suspended || record != nil && record.Spec.Suspend
	return src != nil && !suspended && !c.isUnknown(name) && len(fileNames(c.deps.Owners.Of(ref).WantedBy)) == 0
}

// Prunes reports whether a file is about to delete an object, or has begun to.
func (c Moves) Prunes(name string, ref object.Ref) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	src, _ := c.split(name)
	f, record := c.files[name], c.records[name]
	if record == nil || !c.hasLetGo(name, ref) {
		return false
	}
	prunes := f.isParsed() || f.state() == snapshot.Disabled || f == nil && src.PruneRemoved
	// A hold for want of its replacement must not keep that replacement from taking over.
	held := slices.ContainsFunc(record.Status.Held, func(h api.Hold) bool {
		return h.ID == ref.ID() && !reconcile.AwaitsArrival(h) && !h.ApprovedBy(record.Spec.Approved)
	})
	_, listed := findEntry(record.Status.Inventory, ref)
	return prunes && listed && !held
}

// noteArrival tells the other owners' prunes of a file's change. The lock must be held.
func noteArrival(c *Catalog, name string, f *file, record *api.Manifest, witnessed bool, at time.Time) {
	checksum, known := f.checksum()
	node := depends.File(name)
	switch {
	case record == nil, known && record.Status.Checksum != checksum, !known && (witnessed || record.Status.State != api.Failed):
		var parts []depends.Node
		if f != nil {
			for _, key := range f.charts {
				parts = append(parts, depends.Chart(key))
			}
		}
		c.deps.Changes.Changed(node, at, parts...)
	default:
		c.deps.Changes.Expect(node, time.Time{})
	}
}

// progressOf says how far a plan that writes nothing leaves its file.
func progressOf(f *facts, p *plan) owners.Progress {
	switch {
	case p.state == waitingForDependency && !f.needs.Stalled:
		return owners.Underway
	case p.state == waitingForDependency, p.state == broken, p.state == withheld:
		return owners.Failed
	}
	return owners.Applied
}

const handoverNote = "taking over from a release, if that lets go"

// handoverPause says how much longer to keep quiet, if all that the file lacks are objects that a release
// still has. The release may be dropping them in the same change, and does so after the prune delay.
func handoverPause(f *facts, outcomes []object.Outcome, now time.Time) time.Duration {
	awaited := false
	for _, o := range outcomes {
		var conflict *object.ConflictError
		if errors.As(o.Err, &conflict) && f.objects.claims[o.Ref].releaseWants {
			awaited = true
		} else if !o.Done() {
			return 0
		}
	}
	switch {
	case !awaited, f.mode == reconcile.DryRun, f.status().State == api.Failed:
		return 0
	case f.mode == reconcile.Daemon:
		return f.source.PruneDelay + reconcile.QuietWait - f.sinceChange(now)
	}
	return reconcile.QuietWait - f.sinceChange(now)
}

// reportProgress is left to the rounds in a dry run, which see how each step ends.
func (x *executor) reportProgress(progress owners.Progress) {
	if !x.applier.DryRun {
		x.loop.deps.Changes.Report(depends.File(x.facts.name), x.facts.serial, progress)
	}
}

// gatherArrivals finds when the file dropped its objects, and what came with that change.
func (l *Loop) gatherArrivals(f *facts, status api.ManifestStatus, dropped []object.Ref) (time.Time, owners.Arrivals) {
	c, node := l.catalog, depends.File(f.name)
	since, known := l.deps.Changes.ChangedAt(node), depends.Nodes(status.Pruning.Awaits)
	if since.IsZero() {
		since = status.Pruning.Since.Time
	}
	if since.IsZero() {
		since = c.started
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	inferred := unappliedAt(c, []string{api.Short(status.Revision)}, l.charts.Failing)
	// A file that doesn't parse replaces nothing of a kind that it doesn't mention.
	unrelated := func(n depends.Node) bool {
		name, _ := n.AsFile()
		other := c.files[name]
		return other.state() == snapshot.Broken && !slices.ContainsFunc(dropped, func(ref object.Ref) bool { return other.Mentions(ref.Kind) })
	}
	return since, l.deps.Changes.With(owners.Removal{
		By: node, At: since, Lead: f.source.PruneDelay, Known: known, Inferred: inferred, Unrelated: unrelated,
	})
}

// heldByReleases counts the file's objects that a release wants too.
func heldByReleases(f *facts) (count int) {
	for _, item := range f.objects.wanted {
		if f.objects.claims[item.Ref].releaseWants {
			count++
		}
	}
	return count
}
