package leave

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"keelson.io/keelson/apply/job"
	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/handover"
	"keelson.io/keelson/sync/internal/inputs"
	"keelson.io/keelson/sync/internal/jobs"
)

// charts includes those whose spec can't be read, as they bear a claim all the same.
func (r *removal) charts(ctx context.Context) ([]*api.HelmChart, error) {
	objects, err := r.list(ctx, kube.Selection{Resource: api.HelmCharts})
	charts := make([]*api.HelmChart, len(objects))
	for i, o := range objects {
		charts[i] = inputs.SalvageChart(o)
	}
	return charts, err
}

func (r *removal) claims(h *api.HelmChart) bool {
	return h.Annotations[api.ClaimAnnotation] == r.Instance
}

// releaseCharts leaves each HelmChart to whichever controller comes next.
func (r *removal) releaseCharts(ctx context.Context) error {
	charts, err := r.charts(ctx)
	if err != nil {
		return err
	}
	records, err := r.list(ctx, r.records(api.Releases))
	if err != nil {
		return err
	}
	recorded := map[string]api.ReleaseStatus{}
	for _, o := range records {
		var record api.Release
		if err := o.Into(&record); err != nil {
			return err
		}
		recorded[record.Status.HelmChart] = record.Status
	}
	for _, h := range charts {
		if !r.claims(h) {
			continue
		}
		what := "Keelson's claim, finalizer and Ready condition from HelmChart " + h.Key().String()
		if err := r.step("remove", "removed", what, func() error { return r.handOver(ctx, h, recorded[h.Key().String()]) }); err != nil {
			return err
		}
	}
	return nil
}

// handOver removes the claim last, since k3s may start at once, and a second run goes by the claim.
func (r *removal) handOver(ctx context.Context, h *api.HelmChart, recorded api.ReleaseStatus) error {
	store := release.Store{Client: r.Client.As(recorded.User), Target: recorded.Target}
	if err := handover.Release(ctx, &release.Request{Store: store}); err != nil {
		return err
	}
	if kept := handover.Conditions(h); len(kept) < len(h.Status.Conditions) {
		patch := map[string]map[string][]api.Condition{"status": {"conditions": kept}}
		result, err := r.Client.Patch(ctx, api.HelmCharts.Path(h.Namespace, h.Name)+"/status", types.MergePatchType, patch, kube.Whole)
		if err != nil {
			return err
		}
		h = inputs.DecodeChart(result)
	}
	return r.unclaim(ctx, h)
}

func (r *removal) unclaim(ctx context.Context, h *api.HelmChart) error {
	type metadata struct {
		ResourceVersion string             `json:"resourceVersion"`
		Annotations     map[string]*string `json:"annotations"`
		Finalizers      []string           `json:"finalizers"`
	}
	patch := metadata{
		ResourceVersion: h.ResourceVersion,
		Annotations:     map[string]*string{api.ClaimAnnotation: nil},
		Finalizers:      slices.DeleteFunc(h.Finalizers, func(name string) bool { return name == api.Finalizer }),
	}
	path := api.HelmCharts.Path(h.Namespace, h.Name)
	_, err := r.Client.Patch(ctx, path, types.MergePatchType, map[string]metadata{"metadata": patch}, kube.MetadataOnly)
	return err
}

// deleteChart leaves the claim on until releaseCharts, so that no other controller acts on the HelmChart.
func (r *removal) deleteChart(ctx context.Context, h *api.HelmChart) error {
	return r.step("delete", "deleted", "Keelson's own HelmChart "+h.Key().String(), func() error {
		return r.Client.Delete(ctx, api.HelmCharts, h.Namespace, h.Name, metav1.DeleteOptions{})
	})
}

// removeJobs goes by the bindings as well, as one outlives its HelmChart if the daemon stopped during an uninstall.
func (r *removal) removeJobs(ctx context.Context) error {
	charts, err := r.charts(ctx)
	if err != nil {
		return err
	}
	all, err := r.list(ctx, kube.Selection{Resource: kube.ClusterRoleBindings, Detail: kube.MetadataOnly})
	if err != nil {
		return err
	}
	var bound []kube.Key
	for _, binding := range all {
		if chart, isJobs := job.ChartOfBinding(binding.Name); isJobs {
			bound = append(bound, chart)
		}
	}
	keys := slices.Clone(bound)
	for _, h := range charts {
		keys = slices.DeleteFunc(keys, func(key kube.Key) bool { return key == h.Key() })
		if r.claims(h) {
			keys = append(keys, h.Key())
		}
	}
	for _, key := range keys {
		if err := r.removeJobsOf(ctx, key, slices.Contains(bound, key)); err != nil {
			return err
		}
	}
	return nil
}

// removeJobsOf lets a running pod finish, as it would leave its release pending.
func (r *removal) removeJobsOf(ctx context.Context, chart kube.Key, bound bool) error {
	runner := job.Runner{Client: r.Client, Chart: chart}
	own, err := runner.Find(ctx)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(own, func(found job.Found) bool { return found.K3s }) {
		own = nil // k3s's Job stays, and only the rights that Keelson granted go.
	}
	var parts []string
	for _, found := range own {
		parts = append(parts, "Job "+found.Name)
	}
	if bound {
		parts = append(parts, "the cluster-admin binding")
	}
	if len(parts) == 0 {
		return nil
	}
	return r.step("delete", "deleted", strings.Join(parts, " and ")+" of HelmChart "+chart.String(), func() error {
		for _, found := range own {
			if err := runner.Await(ctx, found, func() { r.Say("waiting for Job " + found.Name) }); err != nil {
				return err
			}
		}
		return jobs.RemoveOwn(ctx, r.Client, chart)
	})
}
