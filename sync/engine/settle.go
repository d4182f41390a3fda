package engine

import (
	"context"
	"slices"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/live"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/reconcile"
)

// settle returns true once there is nothing left to wait for. If ctx ends first, it returns
// false, and the CRD that it last waited for, if any. apis are those that were served at the start.
func (l *loops) settle(ctx context.Context, apis []string) (settled bool, crd string) {
	const pause = 5 * time.Millisecond
	kinds, wait := l.deps.Client.Kinds, l.deps.Mode == reconcile.OnceWait
	causes := podCauses{}
	for kube.Sleep(ctx, pause) == nil {
		if !l.idle() {
			continue
		}
		if wait && l.anyProgressing(causes) {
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
func (l *loops) anyProgressing(causes podCauses) bool {
	// All are looked at, so that the causes' times run side by side.
	found, now := false, time.Now()
	for _, m := range l.files.Manifests.All() {
		found = l.catalog.Has(m.Status.Source) && causes.progressing(&m.Status.Report, now) || found
	}
	for _, r := range l.charts.Releases.All() {
		found = causes.progressing(&r.Status.Report, now) || found
	}
	return found
}

// podPatience is how long a single sync waits for a pod's cause to go, as a pull or a start is tried again.
const podPatience = 30 * time.Second

// podCauses has the time at which each workload was first seen failing by its pods.
type podCauses map[object.Ref]time.Time

// progressing reports whether waiting may make a file or a release ready.
func (p podCauses) progressing(r *api.Report, now time.Time) bool {
	hopeful := r.State.Settled() && !r.Ready() && r.State != api.Failed && r.State != api.Held
	for _, u := range r.Unready {
		if !u.Failing {
			continue
		}
		if p[u.Ref].IsZero() {
			p[u.Ref] = now
		}
		hopeful = hopeful && live.IsPodCause(u.What) && now.Sub(p[u.Ref]) < podPatience
	}
	return hopeful
}

// anyWaiting reports whether something may be waiting for a kind.
func (l *loops) anyWaiting() bool {
	file := func(m *api.Manifest) bool { return !m.Status.State.Settled() }
	release := func(r *api.Release) bool { return !r.Status.State.Settled() || len(r.Status.Contents.Missing) > 0 }
	return slices.ContainsFunc(l.files.Manifests.All(), file) || slices.ContainsFunc(l.charts.Releases.All(), release)
}
