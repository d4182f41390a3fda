package engine

import (
	"context"
	"slices"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/reconcile"
)

// settle returns true once there is nothing left to wait for. If ctx ends first, it returns
// false, and the CRD that it last waited for, if any. apis are those that were served at the start.
func (l *loops) settle(ctx context.Context, apis []string) (settled bool, crd string) {
	const pause = 5 * time.Millisecond
	kinds, wait := l.deps.Client.Kinds, l.deps.Mode == reconcile.OnceWait
	for kube.Sleep(ctx, pause) == nil {
		if !l.idle() {
			continue
		}
		if wait && l.anyProgressing() {
			_ = kube.Sleep(ctx, 20*pause)
			continue
		}
		if wait {
			name := l.unestablishedCRD(ctx)
			if ctx.Err() == nil {
				crd = name
			}
		}
		if crd != "" || kinds.Expecting() && l.anyWaiting() {
			_ = kube.Sleep(ctx, 40*pause)
			continue
		}
		// A kind is known to be served a moment before those that wait for it are told.
		if served := kinds.APIs(); l.anyWaiting() && !slices.Equal(served, apis) {
			apis = served
			l.kindsChanged()
			continue
		}
		if l.idle() && ctx.Err() == nil {
			return true, ""
		}
	}
	return false, crd
}

// unestablishedCRD names a CRD of a file or a release that is still to be served, if there is one.
func (l *loops) unestablishedCRD(ctx context.Context) string {
	var names []string
	for _, m := range l.files.Manifests.All() {
		for _, e := range m.Status.Inventory {
			if e.Is(kube.CRDs) && l.catalog.Has(m.Status.Source) {
				names = append(names, e.Name)
			}
		}
	}
	for _, r := range l.charts.Releases.All() {
		for _, e := range r.Status.Contents.Objects {
			if e.Is(kube.CRDs) {
				names = append(names, e.Name)
			}
		}
	}
	return l.deps.Client.Kinds.Unestablished(ctx, names)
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
