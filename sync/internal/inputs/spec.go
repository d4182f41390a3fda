// Package inputs turns a HelmChart and its configs into what a release is made
// from: settings, values and a chart archive. It writes nothing, and reads
// Secrets and ConfigMaps only through a Reader.
package inputs

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/api"
)

// Spec is a HelmChart with its HelmChartConfigs. The objects are shared, so copy one before changing it.
type Spec struct {
	Chart *api.HelmChart
	// Configs are in the order in which they override the HelmChart.
	Configs []*api.HelmChartConfig
}

// NewSpec puts the configs in order: the one with the HelmChart's name, then the others by name.
func NewSpec(h *api.HelmChart, configs []*api.HelmChartConfig) Spec {
	rank := func(c *api.HelmChartConfig) string {
		if c.Name == h.Name {
			return ""
		}
		return c.Name
	}
	byRank := func(a, b *api.HelmChartConfig) int { return cmp.Compare(rank(a), rank(b)) }
	return Spec{Chart: h, Configs: slices.SortedFunc(slices.Values(configs), byRank)}
}

// NamesChart is false of a HelmChart that k3s ignores.
func (s Spec) NamesChart() bool { return s.Chart.Spec.Chart != "" || s.Chart.Spec.ChartContent != "" }

// ValuesSecrets lists the Secrets that the release takes values from.
func (s Spec) ValuesSecrets() []kube.Key {
	named := slices.Clone(s.Chart.Spec.ValuesSecrets)
	for _, c := range s.Configs {
		named = append(named, c.Spec.ValuesSecrets...)
	}
	var keys []kube.Key
	for _, secret := range named {
		if s.uses(secret) {
			keys = append(keys, s.keyOf(secret.Name))
		}
	}
	return keys
}

// Prerequisites lists the objects that a file may be bringing for the release.
func (s Spec) Prerequisites() []object.Ref {
	spec := s.Chart.Spec
	refs := []object.Ref{
		object.RefOf(kube.Namespaces, kube.Key{Name: TargetOf(s.Chart).Namespace}),
		object.RefOf(kube.ConfigMaps, s.keyOf(spec.RepoCAConfigMap.Name)),
	}
	for _, key := range append(s.ValuesSecrets(), s.keyOf(spec.AuthSecret.Name), s.keyOf(spec.DockerRegistrySecret.Name)) {
		refs = append(refs, object.RefOf(kube.Secrets, key))
	}
	return refs
}

// uses is false of the valuesSecrets entries that k3s skips.
func (s Spec) uses(secret api.ValuesSecret) bool {
	return secret.Name != "" && len(secret.Keys) > 0 && secret.Name != "chart-values-"+s.Chart.Name
}

// keyOf names an object in the HelmChart's namespace.
func (s Spec) keyOf(name string) kube.Key { return kube.Key{Namespace: s.Chart.Namespace, Name: name} }

// TargetOf is where a HelmChart wants its release.
func TargetOf(h *api.HelmChart) release.Target {
	target := release.Target{Name: h.Name, Namespace: cmp.Or(h.Spec.TargetNamespace, h.Namespace)}
	if h.Spec.Driver == "configmap" {
		target.Driver = h.Spec.Driver
	}
	return target
}

// unreadableAnnotation carries, in memory only, why a spec could not be decoded.
const unreadableAnnotation = "keelson.io/unreadable"

// DecodeChart never fails. A spec that can't be decoded makes Settings return an error.
func DecodeChart(o *kube.Object) *api.HelmChart {
	h := &api.HelmChart{}
	finishMetadata(&h.ObjectMeta, o, o.Into(h))
	return h
}

// SalvageChart is DecodeChart, but keeps the release's namespace and the conditions even if decoding stops before them.
func SalvageChart(o *kube.Object) *api.HelmChart {
	h := DecodeChart(o)
	var rest struct {
		Spec   struct{ TargetNamespace string }
		Status struct{ Conditions []api.Condition }
	}
	if Unreadable(h) != nil && json.Unmarshal(o.JSON, &rest) == nil {
		h.Spec.TargetNamespace, h.Status.Conditions = rest.Spec.TargetNamespace, rest.Status.Conditions
	}
	return h
}

// Unreadable says why a HelmChart could not be decoded, if so.
func Unreadable(h *api.HelmChart) error {
	if why := h.Annotations[unreadableAnnotation]; why != "" {
		return fmt.Errorf("its spec can't be read: %s", why)
	}
	return nil
}

// DecodeConfig is DecodeChart for a HelmChartConfig.
func DecodeConfig(o *kube.Object) *api.HelmChartConfig {
	c := &api.HelmChartConfig{}
	finishMetadata(&c.ObjectMeta, o, o.Into(c))
	return c
}

// finishMetadata notes a decoding error, and drops the bulky metadata that no reconcile reads.
func finishMetadata(meta *metav1.ObjectMeta, from *kube.Object, decodeErr error) {
	if decodeErr != nil {
		*meta = *from.DeepCopy()
		metav1.SetMetaDataAnnotation(meta, unreadableAnnotation, decodeErr.Error())
	}
	meta.ManagedFields = nil
	maps.DeleteFunc(meta.Annotations, func(key, _ string) bool {
		return strings.HasSuffix(key, "applied") || strings.HasSuffix(key, "last-applied-configuration")
	})
}
