package files

import (
	"context"
	"maps"
	"slices"

	"keelson.io/keelson/apply/live"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/depends"
	"keelson.io/keelson/sync/internal/dryrun"
)

// DryRun executes every file's plan with a dry-run applier. As in a sync, a file
// that lacks something is tried again once other files or releases would have brought it.
type DryRun struct {
	loop  *Loop
	names []string
	// Steps has each file's step of the last round that tried it.
	Steps []*dryrun.Step
}

// AssumeReady takes every sound file and its charts for ready, as they would be
// by the time that others needed them.
func (c *Catalog) AssumeReady() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, f := range c.files {
		stalled := f.isUnreadable() || f.State == snapshot.Disabled
		for _, node := range append([]depends.Node{depends.File(name)}, f.parts...) {
			c.deps.Graph.Set(node, depends.Readiness{Ready: !stalled, Stalled: stalled})
		}
	}
}

// NewDryRun covers the sources as they have been read.
func (l *Loop) NewDryRun() *DryRun {
	c := l.catalog
	c.mu.Lock()
	defer c.mu.Unlock()
	names := slices.AppendSeq(slices.Collect(maps.Keys(c.files)), maps.Keys(c.records))
	slices.Sort(names)
	names = slices.Compact(names)
	return &DryRun{loop: l, names: names, Steps: make([]*dryrun.Step, len(names))}
}

// Round tries the files that are untried or blocked, and reports whether any step has changed.
func (d *DryRun) Round(ctx context.Context, overlay *dryrun.Overlay) (changed bool) {
	before := slices.Clone(d.Steps)
	object.Parallel(len(d.names), func(i int) {
		if before[i] == nil || before[i].Blocked() {
			d.Steps[i] = d.try(ctx, d.names[i], overlay)
		}
	})
	return !slices.EqualFunc(d.Steps, before, (*dryrun.Step).SameAs)
}

func (d *DryRun) try(ctx context.Context, name string, overlay *dryrun.Overlay) *dryrun.Step {
	x := d.loop.prepare(ctx, name, overlay.For(depends.File(name)))
	f, result := x.facts, &x.result
	d.loop.detector.Forget(x.applier.Owner) // A repair that an earlier round could not make is tried again.
	if err := x.execute(ctx); err != nil {
		result.Fail(err)
	}
	for i, repair := range result.Repairs {
		// Only an object that the file states is put back.
		at := slices.IndexFunc(f.objects.wanted, func(item object.Item) bool { return item.Ref == repair.Outcome.Ref })
		result.Repairs[i].Outcome = x.applier.resolve(f.objects.wanted[at], repair.Outcome)
	}
	step := result.Step(x.record.Subject.Name)
	step.Node, step.Unwanted = depends.File(name), x.plan.objects.dropped
	if result.State == api.Suspended || result.State == api.Orphaned && f.status().State != api.Orphaned {
		step.Note("%s", result.Note)
	}
	for _, item := range f.objects.wanted {
		step.Stated = append(step.Stated, item.Wanted)
		if item.Is(api.HelmCharts) && item.Role == object.Owned && item.Annotations[live.WaitAnnotation] != "none" {
			step.Parts = append(step.Parts, depends.Chart(item.Key()))
		}
	}
	return step
}
