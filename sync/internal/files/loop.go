// Package files is the manifest loop: it keeps the objects of each file in each
// source equal to that file. A Reader fills a Catalog, and for each file the
// Loop gathers facts, plans, executes the plan and reports.
package files

import (
	"context"
	"slices"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/drift"
	"keelson.io/keelson/sync/internal/dryrun"
	"keelson.io/keelson/sync/internal/queue"
	"keelson.io/keelson/sync/internal/reconcile"
	"keelson.io/keelson/sync/internal/records"
)

// Charts is what the manifest loop needs of the chart loop.
type Charts interface {
	// Admit readies a HelmChart or HelmChartConfig for writing, or refuses it.
	Admit(item *object.Item) error
	// Wrote is told of each one that was written, or with nil, deleted.
	Wrote(ref object.Ref, result *kube.Object)
	// Holds reports whether a release still has the object.
	Holds(ctx context.Context, release kube.Key, ref object.Ref) (bool, error)
	// Failing has the HelmCharts whose record says that the release is not as wanted.
	Failing() map[kube.Key]bool
	// RemovalOrder says which custom resources of other owners go before what self drops. before is its last report.
	RemovalOrder(self object.Owner, droppedAt time.Time, lead time.Duration, before *api.Report) object.Removal
}

// Loop is the manifest loop.
type Loop struct {
	Manifests *records.Table[api.ManifestStatus]

	deps     *reconcile.Deps
	queue    *queue.Queue[string]
	catalog  *Catalog
	reader   *Reader
	detector *drift.Detector
	charts   Charts
}

// NewLoop starts following the Manifest records, until ctx ends.
func NewLoop(ctx context.Context, reader *Reader, detector *drift.Detector, charts Charts) *Loop {
	c := reader.catalog
	return &Loop{
		Manifests: records.Open(ctx, c.deps.Client, api.Manifests, c.deps.Instance, c.recordChanged),
		deps:      c.deps,
		queue:     c.queue,
		catalog:   c,
		reader:    reader,
		detector:  detector,
		charts:    charts,
	}
}

// Lead reconciles files, until ctx ends.
func (l *Loop) Lead(ctx context.Context) {
	l.catalog.setLeading(true)
	defer l.catalog.setLeading(false)
	l.queue.Run(ctx)
}

// QueueAll asks for a reconcile of every file.
func (l *Loop) QueueAll() {
	l.catalog.mu.Lock()
	defer l.catalog.mu.Unlock()
	for name := range l.catalog.memories {
		l.queue.Add(name)
	}
}

// Reconcile brings one file's objects and its record up to date.
func (l *Loop) Reconcile(ctx context.Context, name string) queue.Next {
	version, hasPrerequisites := l.catalog.pending.get(name)
	if version != nil && !hasPrerequisites {
		l.catalog.pending.awaitPrerequisites(ctx)
	}
	x := l.prepare(ctx, name, nil)
	x.pendingVersion = version
	err := x.execute(ctx)
	if err == nil {
		err = l.report(ctx, x)
	}
	// After an error the file stays pending, as its objects may not have been tried.
	if err == nil || ctx.Err() != nil {
		l.markApplied(name, x.pendingVersion)
	}
	if ctx.Err() == nil {
		stored := x.record.Stored
		tookOver := x.facts.memory.edited && stored != nil && stored.Status.Writer == string(l.deps.Self)
		l.catalog.remember(name, x.learnt, tookOver)
	}
	return l.deps.Reporter.End(ctx, x.record.Subject, &x.result, err)
}

// prepare gathers and plans, and returns the plan's executor. With an overlay, that is a dry run.
func (l *Loop) prepare(ctx context.Context, name string, overlay *dryrun.Overlay) *executor {
	f := l.gather(name, overlay)
	f.source.relocated = isRelocated(ctx, f)
	p := planFile(f, time.Now())
	x := &executor{
		loop:    l,
		facts:   f,
		plan:    &p,
		applier: l.newApplier(f, overlay),
		record: &reconcile.Record[api.ManifestStatus]{
			Deps:      l.deps,
			Table:     l.Manifests,
			Name:      RecordName(l.deps.Instance, name),
			Subject:   reconcile.Subject{Field: "file", Name: l.catalog.display(name)},
			ReportOf:  func(s *api.ManifestStatus) *api.Report { return &s.Report },
			Stored:    f.record,
			FirstSpec: f.spec(),
		},
		status: p.status,
		result: p.result,
		learnt: f.memory.attempts,
	}
	x.status.Inventory = slices.Clone(p.status.Inventory)
	// A retry that is asked for stays so in the record, but an edit's repair must be remembered.
	x.learnt.forceRepair = p.forceRepair && !f.retryRequested()
	if f.file != nil {
		x.result.Secrets = f.file.Secrets
	}
	return x
}

// markApplied ends the wait for that version of a file, and lets its releases go ahead.
func (l *Loop) markApplied(name string, version *snapshot.File) {
	for _, key := range l.catalog.pending.markApplied(name, version) {
		l.reader.listener.ChartChanged(key)
	}
}
