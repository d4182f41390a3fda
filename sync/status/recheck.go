package status

import (
	"context"
	"errors"
	"slices"
	"strings"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/live"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/peer"
	"keelson.io/keelson/sync/internal/reconcile"
)

// maxUnready is as many as a record holds.
const maxUnready = 20

// recheck is one record whose health is looked up again.
type recheck struct {
	report *api.Report
	refs   []object.Ref
	// unready has an entry for each of refs, nil if the object is ready.
	unready []*api.Remark
	// abandoned says that the record's writer is known to keep it no longer.
	abandoned bool
}

// refresh replaces the view's records with copies whose health is current.
// Records are only as fresh as the last process that kept them, and a daemon
// with nothing to do leaves no sign of life.
func (r Reader) refresh(ctx context.Context, facts *Facts) {
	view := &facts.View
	led := facts.Lease != nil && facts.Lease.Holder != "" && !facts.Lease.Expired
	kept, abandoned := map[string]bool{}, map[string]bool{}
	var checks []*recheck
	add := func(report *api.Report, objects []object.Ref) {
		if _, asked := kept[report.Writer]; !asked {
			writer := peer.Writer(report.Writer)
			alive, known := writer.Alive()
			kept[report.Writer] = led || alive && writer.IsDaemon() || !facts.Checked.IsZero()
			abandoned[report.Writer] = !kept[report.Writer] && (!writer.IsDaemon() || known)
		}
		if kept[report.Writer] || report.State != api.Applied {
			objects = nil
		}
		c := newRecheck(report, objects)
		c.abandoned = abandoned[report.Writer]
		checks = append(checks, c)
	}
	view.Manifests, view.Releases = slices.Clone(view.Manifests), slices.Clone(view.Releases)
	for i, record := range view.Manifests {
		view.Manifests[i] = new(*record)
		add(&view.Manifests[i].Status.Report, fileObjects(&record.Status))
	}
	for i, record := range view.Releases {
		view.Releases[i] = new(*record)
		add(&view.Releases[i].Status.Report, releaseObjects(&record.Status))
	}
	r.lookUp(ctx, checks)
	followReleases(view)
}

func fileObjects(s *api.ManifestStatus) (refs []object.Ref) {
	for _, e := range s.Inventory {
		refs = append(refs, e.Ref)
	}
	return refs
}

func releaseObjects(s *api.ReleaseStatus) (refs []object.Ref) {
	for _, e := range s.Contents.Objects {
		refs = append(refs, e.Ref)
	}
	return refs
}

// newRecheck picks what was unready, and those of objects that can break by themselves.
func newRecheck(report *api.Report, objects []object.Ref) *recheck {
	c := &recheck{report: report}
	for _, u := range report.Unready {
		c.refs, c.unready = append(c.refs, u.Ref), append(c.unready, &u)
	}
	recorded := c.refs
	for _, ref := range objects {
		inert := object.Detail(kube.Resource{Group: ref.Group, Kind: ref.Kind}) == kube.MetadataOnly || api.IsHelmKind(ref)
		if !inert && !slices.Contains(recorded, ref) {
			c.refs, c.unready = append(c.refs, ref), append(c.unready, nil)
		}
	}
	return c
}

func (r Reader) lookUp(ctx context.Context, checks []*recheck) {
	var reads []func()
	for _, c := range checks {
		for i, ref := range c.refs {
			if !ref.Is(api.HelmCharts) {
				reads = append(reads, func() { c.unready[i] = r.healthNow(ctx, ref, c.unready[i], c.abandoned) })
			}
		}
	}
	if len(reads) == 0 || r.Client.Kinds.RefreshIfOlder(ctx, kindsMaxAge) != nil {
		return
	}
	object.Parallel(len(reads), func(i int) { reads[i]() })
	for _, c := range checks {
		var failing, coming []api.Remark
		for _, u := range c.unready {
			if u != nil && u.Failing {
				failing = append(failing, *u)
			} else if u != nil {
				coming = append(coming, *u)
			}
		}
		all := slices.Concat(failing, coming)
		c.report.Unready = all[:min(len(all), maxUnready)]
	}
}

// healthNow returns why an object is unready, or nil. What can't be read stays as recorded,
// except that a record which nobody keeps is no evidence of health.
func (r Reader) healthNow(ctx context.Context, ref object.Ref, recorded *api.Remark, abandoned bool) *api.Remark {
	// That the reader can see an object doesn't mend a daemon that can't.
	if recorded != nil && !abandoned && strings.HasPrefix(recorded.What, reconcile.UnknownNote) {
		return recorded
	}
	health, exists, err := live.Check(ctx, r.Client, ref)
	var unknown *kube.UnknownKindError
	switch {
	case err != nil && !errors.As(err, &unknown) && recorded == nil && abandoned:
		return &api.Remark{Ref: ref, What: reconcile.UnknownNote + ": " + err.Error()}
	case err != nil && !errors.As(err, &unknown):
		return recorded
	case !exists && recorded != nil && recorded.Failing:
		return recorded
	case !exists && recorded != nil && !ref.Is(kube.Jobs):
		return &api.Remark{Ref: ref, What: reconcile.DeletedNote, Failing: true}
	case health.Condition == live.Ready:
		// A Job may have finished and expired, and what else has gone is drift, which may be off.
		return nil
	}
	return &api.Remark{Ref: ref, What: health.Why, Failing: health.Condition == live.Failing}
}

// followReleases has each file say of its HelmCharts what their records now do.
func followReleases(view *api.View) {
	releases := map[string]*api.ReleaseStatus{}
	for _, record := range view.Releases {
		releases[record.Status.HelmChart] = &record.Status
	}
	for _, record := range view.Manifests {
		var unready []api.Remark
		for _, u := range record.Status.Unready {
			if release := releases[u.Key().String()]; release != nil && u.Is(api.HelmCharts) {
				now := releaseOf(release)
				if now.Health == Healthy {
					continue
				}
				u.Failing = now.Health == Failing
				if now.Message != "" {
					u.What = now.Message
				}
			}
			unready = append(unready, u)
		}
		record.Status.Unready = unready
	}
}
