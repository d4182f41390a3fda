package leave

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/inputs"
)

// warnOfCharts names the HelmCharts whose releases k3s may uninstall. Those of the daemons are deleted instead.
func (r *removal) warnOfCharts(ctx context.Context, daemons []kube.Key) error {
	charts, err := r.charts(ctx)
	if err != nil {
		return err
	}
	configs, err := r.list(ctx, kube.Selection{Resource: api.HelmChartConfigs})
	if err != nil {
		return err
	}
	policies := map[kube.Key]string{}
	for _, o := range configs {
		policies[kube.Key{Namespace: o.Namespace, Name: o.Name}] = inputs.DecodeConfig(o).Spec.FailurePolicy
	}
	for _, h := range charts {
		if !r.claims(h) || slices.Contains(daemons, inputs.TargetOf(h).Key()) {
			continue
		}
		if warning := warningFor(h, policies[h.Key()]); warning != "" {
			r.Say(warning)
		}
	}
	return nil
}

// warningFor takes the failurePolicy of the HelmChartConfig of the same name, which wins in k3s.
func warningFor(h *api.HelmChart, configPolicy string) string {
	policy, place := h.Spec.FailurePolicy, "it"
	if configPolicy != "" {
		policy, place = configPolicy, "its HelmChartConfig"
	}
	_, unmanaged := h.Annotations[api.UnmanagedAnnotation]
	static := h.Spec.ChartContent == "" && strings.Contains(h.Spec.Chart+" "+h.Spec.Repo, "%{KUBERNETES_API}%/static")
	if !static || policy == "abort" || unmanaged || h.DeletionTimestamp != nil {
		return ""
	}
	return fmt.Sprintf("warning: HelmChart %s has a chart that Keelson serves, and k3s may uninstall a release that it can't upgrade; "+
		"set failurePolicy: abort in %s, and put the chart in k3s's static directory or a repository", h.Key(), place)
}
