package engine

import (
	"context"
	"slices"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/reconcile"
)

// settle returns true once there is nothing left to wait for, and false if ctx ends first.
// apis are those that the cluster served when the sources were read.
func (l *loops) settle(ctx context.Context, apis []string) bool {
	const pause = 5 * time.Millisecond
	kinds, wait := l.deps.Client.Kinds, l.deps.Mode == reconcile.OnceWait
	for kube.Sleep(ctx, pause) == nil {
		if !l.idle() {
			continue
		}
		if wait && l.anyProgressing() || kinds.Expecting() && l.anyWaiting() || wait && l.anyEstablishing(ctx) {
			_ = kube.Sleep(ctx, 20*pause)
			continue
		}
		// A kind is known to be served a moment before those that wait for it are told.
		if served := kinds.APIs(); l.anyWaiting() && !slices.Equal(served, apis) {
			apis = served
			l.kindsChanged()
			continue
		}
		if l.idle() && ctx.Err() == nil {
			return true
		}
	}
	return false
}

// anyEstablishing reports whether a CRD of a file or a release is still to be served.
func (l *loops) anyEstablishing(ctx context.Context) bool {
	var refs []object.Ref
	for _, m := range l.files.Manifests.All() {
		for _, e := range m.Status.Inventory {
			if e.Is(kube.CRDs) && l.catalog.Has(m.Status.Source) {
				refs = append(refs, e.Ref)
			}
		}
	}
	for _, r := range l.charts.Releases.All() {
		for _, e := range r.Status.Contents.Objects {
			if e.Is(kube.CRDs) {
				refs = append(refs, e.Ref)
			}
		}
	}
	kinds := l.deps.Client.Kinds
	return slices.ContainsFunc(refs, func(ref object.Ref) bool { return kinds.Establishing(ctx, ref.Name) })
}

// anyProgressing reports whether something is still on its way to being ready.
func (l *loops) anyProgressing() bool {
	progressing := func(r *api.Report) bool { return r.State.Settled() && !r.Ready() && !r.Stalled() }
	file := func(m *api.Manifest) bool { return l.catalog.Has(m.Status.Source) && progressing(&m.Status.Report) }
	release := func(r *api.Release) bool { return progressing(&r.Status.Report) }
	return slices.ContainsFunc(l.files.Manifests.All(), file) || slices.ContainsFunc(l.charts.Releases.All(), release)
}

// anyWaiting reports whether something may be waiting for a kind.
func (l *loops) anyWaiting() bool {
	file := func(m *api.Manifest) bool { return !m.Status.State.Settled() }
	release := func(r *api.Release) bool { return !r.Status.State.Settled() || len(r.Status.Contents.Missing) > 0 }
	return slices.ContainsFunc(l.files.Manifests.All(), file) || slices.ContainsFunc(l.charts.Releases.All(), release)
}
