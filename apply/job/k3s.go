package job

import (
	"context"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
)

// isK3s reports whether k3s made an object for this HelmChart.
func (r Runner) isK3s(o *kube.Object) bool {
	const owner = "objectset.rio.cattle.io/owner-"
	return strings.HasSuffix(o.Annotations[owner+"gvk"], "Kind=HelmChart") &&
		o.Annotations[owner+"name"] == r.Chart.Name && o.Annotations[owner+"namespace"] == r.Chart.Namespace
}

// ClearK3s deletes the Job, rights and inputs that k3s made for the HelmChart,
// and lists them. A running k3s does so itself when it loses the HelmChart; a
// stopped one leaves a binding to cluster-admin behind.
func (r Runner) ClearK3s(ctx context.Context, dryRun bool) ([]object.Ref, error) {
	namespace, name := r.Chart.Namespace, r.Chart.Name
	var cleared []object.Ref
	for _, left := range []struct {
		resource kube.Resource
		name     string
	}{
		{kube.Jobs, "helm-install-" + name}, {kube.Jobs, "helm-delete-" + name},
		{kube.ClusterRoleBindings, "helm-" + namespace + "-" + name}, {kube.ServiceAccounts, "helm-" + name},
		{kube.Secrets, "chart-values-" + name}, {kube.ConfigMaps, "chart-values-" + name}, {kube.ConfigMaps, "chart-content-" + name},
	} {
		o, err := r.Client.Get(ctx, left.resource, namespace, left.name, kube.MetadataOnly)
		if err != nil {
			return cleared, err
		}
		if o == nil || !r.isK3s(o) {
			continue
		}
		ref := object.RefOf(left.resource, kube.Key{Namespace: o.Namespace, Name: o.Name})
		switch {
		case dryRun:
		case left.resource == kube.Jobs:
			err = r.stop(ctx, o)
		default:
			err = r.Client.Delete(ctx, left.resource, o.Namespace, o.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &o.UID}})
		}
		if err != nil {
			return cleared, fmt.Errorf("delete k3s's %s: %w", ref, err)
		}
		cleared = append(cleared, ref)
	}
	return cleared, nil
}
