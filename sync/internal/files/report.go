package files

import (
	"cmp"
	"context"
	"slices"
	"time"

	"keelson.io/keelson/apply/live"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/depends"
	"keelson.io/keelson/sync/internal/reconcile"
)

// report saves what the executor did in the file's record, or deletes a record that is no longer needed.
func (l *Loop) report(ctx context.Context, x *executor) error {
	f, p := x.facts, x.plan
	node := depends.File(f.name)
	givenUp := p.state == converging && !f.file.isParsed() && f.record != nil
	switch {
	case p.state == gone:
		l.catalog.forget(f.name, f.serial)
		l.detector.Forget(x.applier.Owner)
		return nil
	case p.silent:
		if p.readiness != nil {
			l.deps.Graph.Set(node, *p.readiness)
		}
		return nil
	case givenUp && len(x.status.Inventory) == 0:
		l.deps.Reporter.Info(x.record.Subject, x.result.Changes())
		if err := x.record.Delete(ctx); err != nil {
			return err
		}
		l.queue.Add(f.name)
		return nil
	case givenUp && p.objects.transferred == len(x.status.Inventory) && slices.Equal(x.status.Inventory, f.objects.recorded):
		return nil // A file that was renamed is no news.
	}

	x.notePending()
	chartsPending := l.addReleaseHealth(x)
	for _, e := range x.status.Inventory {
		if e.Warning != "" {
			x.result.Warn(e.Warning)
		}
	}
	x.status.Report, x.result.Next = reconcile.Report(&x.result, x.status.Report, l.wording(x, time.Now()))
	x.status.Objects = len(x.status.Inventory)
	readiness := reconcile.ReadinessOf(&x.status.Report, x.result.Next)
	if chartsPending {
		readiness = depends.Readiness{}
	}
	defer l.deps.Graph.Set(node, readiness)
	return x.record.Finish(ctx, reconcile.Ending[api.ManifestStatus]{
		Status:   x.status,
		Before:   f.status().Report,
		Result:   &x.result,
		Revision: api.Short(x.status.Revision),
		Commit:   f.commit(),
	})
}

func (l *Loop) wording(x *executor, now time.Time) reconcile.Wording {
	f := x.facts
	w := reconcile.Wording{Name: x.record.Subject.Name, DependsOn: x.status.DependsOn}
	if still := f.sinceChange(now); still < reconcile.QuietWait {
		w.QuietFor = reconcile.QuietWait - still
	}
	if l.deps.Client.Kinds.Expecting() {
		w.QuietFor = max(w.QuietFor, time.Second)
	}
	if x.plan.state != suspended && x.plan.state != sourceUnknown {
		w.Retry = new(f.retryTokens())
	}
	if f.file.isParsed() {
		w.DependsOn = depends.Strings(f.file.needs)
	}
	return w
}

// addReleaseHealth makes a file as ready as the releases of its HelmCharts. It
// reports whether one of them has yet to be reconciled.
func (l *Loop) addReleaseHealth(x *executor) (pending bool) {
	f := x.facts
	if state := f.file.state(); state != snapshot.Parsed && state != snapshot.Broken {
		return false
	}
	before := f.status()
	charts := slices.DeleteFunc(slices.Clone(x.status.Inventory), func(e api.Entry) bool { return !e.Is(api.HelmCharts) || e.Patch })
	items := slices.DeleteFunc(slices.Clone(f.objects.wanted), func(item object.Item) bool { return !item.Is(api.HelmCharts) })
	entries, wanted := appliedObjects(items, charts, x.plan.frozen())
	for _, e := range entries {
		if wanted[e.Ref].Annotations[live.WaitAnnotation] == "none" {
			continue
		}
		readiness, known := l.deps.Graph.Readiness(depends.Chart(e.Key()))
		pending = pending || readiness.Pending
		switch {
		case readiness.Pending && slices.Contains(f.objects.recorded, e):
			// What the record says stands until there is news, or a restart would write.
			if i := slices.IndexFunc(before.Unready, func(r api.Remark) bool { return r.Ref == e.Ref }); i >= 0 {
				x.result.Unready = append(x.result.Unready, before.Unready[i])
			}
		case known && !readiness.Ready:
			what := cmp.Or(readiness.Why, "its release is not ready yet")
			x.result.Unready = append(x.result.Unready, api.Remark{Ref: e.Ref, What: what, Failing: readiness.Stalled})
		}
	}
	return pending
}
