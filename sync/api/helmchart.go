package api

import (
	"cmp"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
)

// k3s's kinds.
var (
	HelmCharts       = kube.Resource{Group: "helm.cattle.io", Version: "v1", Kind: "HelmChart", Plural: "helmcharts", Namespaced: true}
	HelmChartConfigs = kube.Resource{Group: "helm.cattle.io", Version: "v1", Kind: "HelmChartConfig",
		Plural: "helmchartconfigs", Namespaced: true}
)

// IsHelmKind reports whether the object is of one of k3s's kinds.
func IsHelmKind(ref object.Ref) bool { return ref.Is(HelmCharts) || ref.Is(HelmChartConfigs) }

// Marks that k3s defines.
const (
	ClaimAnnotation     = "helmcharts.cattle.io/managed-by"
	UnmanagedAnnotation = "helmcharts.helm.cattle.io/unmanaged"
	K3sClaim            = "helm-controller"
)

// Keelson's annotations; docs/reference/commands.md says what each does.
const (
	DependsOnAnnotation      = "keelson.io/depends-on"
	DriftAnnotation          = "keelson.io/drift"
	PatchAnnotation          = "keelson.io/patch"
	PatchesAnnotation        = "keelson.io/patches"
	chartAnnotation          = "keelson.io/chart"
	SuspendAnnotation        = "keelson.io/suspend"
	RetryAnnotation          = "keelson.io/retry"
	RollbackAnnotation       = "keelson.io/rollback-on-failure"
	ReadyWithinAnnotation    = "keelson.io/ready-within"
	HistoryAnnotation        = "keelson.io/max-history"
	ServiceAccountAnnotation = "keelson.io/service-account"
	KeepReleaseAnnotation    = "keelson.io/keep-release"
	SkipHooksAnnotation      = "keelson.io/skip-hooks"
	HelmModeAnnotation       = "keelson.io/helm-mode"
	AdoptedAnnotation        = "keelson.io/adopted"

	// Finalizer keeps a HelmChart until its release is uninstalled.
	Finalizer = "keelson.io/uninstall"
)

// HelmChart asks for a release of the same name.
type HelmChart struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              HelmChartSpec   `json:"spec"`
	Status            HelmChartStatus `json:"status,omitzero"`
}

// Key names the HelmChart.
func (h *HelmChart) Key() kube.Key { return kube.Key{Namespace: h.Namespace, Name: h.Name} }

// HelmChartSpec has k3s's fields, and no others.
type HelmChartSpec struct {
	Chart        string `json:"chart,omitempty"`
	Repo         string `json:"repo,omitempty"`
	Version      string `json:"version,omitempty"`
	ChartContent string `json:"chartContent,omitempty"`

	RepoCA                string  `json:"repoCA,omitempty"`
	RepoCAConfigMap       NameRef `json:"repoCAConfigMap,omitzero"`
	AuthSecret            NameRef `json:"authSecret,omitzero"`
	AuthPassCredentials   bool    `json:"authPassCredentials,omitempty"`
	DockerRegistrySecret  NameRef `json:"dockerRegistrySecret,omitzero"`
	PlainHTTP             bool    `json:"plainHTTP,omitempty"`
	InsecureSkipTLSVerify bool    `json:"insecureSkipTLSVerify,omitempty"`

	Overridable `json:",inline"`
	Set         map[string]intstr.IntOrString `json:"set,omitempty"`

	TargetNamespace string `json:"targetNamespace,omitempty"`
	CreateNamespace bool   `json:"createNamespace,omitempty"`
	TakeOwnership   bool   `json:"takeOwnership,omitempty"`
	Timeout         string `json:"timeout,omitempty"`
	Driver          string `json:"driver,omitempty"`
	HelmVersion     string `json:"helmVersion,omitempty"`

	Bootstrap          bool            `json:"bootstrap,omitempty"`
	JobImage           string          `json:"jobImage,omitempty"`
	BackOffLimit       *int32          `json:"backOffLimit,omitempty"`
	PodSecurityContext json.RawMessage `json:"podSecurityContext,omitempty"`
	SecurityContext    json.RawMessage `json:"securityContext,omitempty"`
}

// Overridable is the fields that a HelmChartConfig has too.
type Overridable struct {
	ValuesContent  string          `json:"valuesContent,omitempty"`
	Values         json.RawMessage `json:"values,omitempty"`
	ValuesSecrets  []ValuesSecret  `json:"valuesSecrets,omitempty"`
	FailurePolicy  string          `json:"failurePolicy,omitempty"`
	ServerSide     string          `json:"serverSide,omitempty"`
	ForceConflicts *bool           `json:"forceConflicts,omitempty"`
}

// NameRef names an object in the HelmChart's namespace.
type NameRef struct {
	Name string `json:"name,omitempty"`
}

// ValuesSecret names values files in a Secret.
type ValuesSecret struct {
	Name          string   `json:"name,omitempty"`
	Keys          []string `json:"keys,omitempty"`
	IgnoreUpdates bool     `json:"ignoreUpdates,omitempty"`
}

// HelmChartStatus is all that k3s's schema has room for.
type HelmChartStatus struct {
	JobName    string      `json:"jobName,omitempty"`
	Conditions []Condition `json:"conditions,omitempty"`
}

// HelmChartConfig overrides a HelmChart in its namespace.
type HelmChartConfig struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              Overridable `json:"spec"`
}

// ChartOf returns the HelmChart that a HelmChartConfig with this metadata joins.
func ChartOf(config kube.Key, annotations map[string]string) kube.Key {
	return kube.Key{Namespace: config.Namespace, Name: cmp.Or(annotations[chartAnnotation], config.Name)}
}
