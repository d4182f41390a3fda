// Package object is the one applier: every object of a file, a release or a
// hook is written by Apply and deleted by Delete, under the same guards.
package object

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"keelson.io/keelson/apply/kube"
)

// Ref is an object's identity, which no API version changes.
type Ref struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// RefOf names an object of a resource.
func RefOf(r kube.Resource, key kube.Key) Ref {
	return Ref{Group: r.Group, Kind: r.Kind, Namespace: key.Namespace, Name: key.Name}
}

// String gives "Kind namespace/name".
func (r Ref) String() string { return r.Kind + " " + r.Key().String() }

// ID gives "Kind/namespace/name", the form in which deletions are approved.
func (r Ref) ID() string { return r.Kind + "/" + r.Key().String() }

// Key names the object within its kind.
func (r Ref) Key() kube.Key { return kube.Key{Namespace: r.Namespace, Name: r.Name} }

// Is reports whether the object is of that group and kind.
func (r Ref) Is(resource kube.Resource) bool {
	return r.Kind == resource.Kind && r.Group == resource.Group
}

// IsHelmChart reports whether the object is of the kind whose finalizer is Keelson's own.
func (r Ref) IsHelmChart() bool { return r.Group == "helm.cattle.io" && r.Kind == "HelmChart" }

// Compare orders by stage, then by kind and name.
func Compare(a, b Ref) int {
	return cmp.Or(cmp.Compare(a.Stage(), b.Stage()), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Group, b.Group),
		cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// Wanted is an object as a file or a chart states it.
type Wanted struct {
	Ref
	APIVersion  string
	Annotations map[string]string
	JSON        []byte
	// Where is its file and line, or its template.
	Where string
}

// Resolve settles the object's namespace by its kind's scope, and returns its
// resource. For a kind that isn't served, it takes the object for namespaced.
func (w *Wanted) Resolve(kinds *kube.Mapper, defaultNamespace string) (kube.Resource, error) {
	w.Group = kube.GroupOf(w.APIVersion)
	resource, err := kinds.Resolve(w.APIVersion, w.Kind)
	scope, known := resource, err == nil
	if !known {
		other, otherErr := kinds.Preferred(w.Group, w.Kind)
		scope, known = other, otherErr == nil
	}
	if known && !scope.Namespaced {
		w.Namespace = ""
	} else {
		w.Namespace = cmp.Or(w.Namespace, defaultNamespace)
	}
	return resource, err
}

// Hash digests the object's content.
func (w *Wanted) Hash() string {
	sum := sha256.Sum256(w.JSON)
	return hex.EncodeToString(sum[:8])
}

// Foundation is the stage of what other objects need in order to exist at all.
const Foundation = 0

const customStage = 4

var stages = map[string]int{
	"Namespace": Foundation, "CustomResourceDefinition": Foundation, "PriorityClass": Foundation,

	"NetworkPolicy": 1, "ResourceQuota": 1, "LimitRange": 1, "PodDisruptionBudget": 1, "ServiceAccount": 1,
	"Secret": 1, "ConfigMap": 1, "StorageClass": 1, "PersistentVolume": 1, "ClusterRole": 1, "Role": 1,
	"IngressClass": 1, "RuntimeClass": 1, "CSIDriver": 1, "HelmChartConfig": 1,

	"PersistentVolumeClaim": 2, "ClusterRoleBinding": 2, "RoleBinding": 2, "Service": 2,

	"DaemonSet": 3, "Pod": 3, "ReplicationController": 3, "ReplicaSet": 3, "Deployment": 3,
	"HorizontalPodAutoscaler": 3, "StatefulSet": 3, "Job": 3, "CronJob": 3, "Ingress": 3,

	// Last, since they can block other objects while their backend is starting.
	"APIService": 5, "MutatingWebhookConfiguration": 5, "ValidatingWebhookConfiguration": 5,
	"ValidatingAdmissionPolicyBinding": 5,
}

// Stage is the object's place in the order of applying. Objects of one stage
// go in parallel; deletion goes in reverse.
func (r Ref) Stage() int {
	if stage, ok := stages[r.Kind]; ok {
		return stage
	}
	return customStage
}

// Stage puts a token Secret after its ServiceAccount, since the cluster deletes one that has none.
func (w Wanted) Stage() int {
	if w.Is(kube.Secrets) && w.Annotations[corev1.ServiceAccountNameKey] != "" {
		return stages["ServiceAccount"] + 1
	}
	return w.Ref.Stage()
}

// Detail is how much of an object of this resource is worth reading back:
// these kinds are large or secret, and have no health of their own.
func Detail(r kube.Resource) kube.Detail {
	ref := Ref{Group: r.Group, Kind: r.Kind}
	return kube.Detail(ref.Is(kube.Secrets) || ref.Is(kube.ConfigMaps) || ref.Is(kube.CRDs) || r.Group == "rbac.authorization.k8s.io")
}

// MatchesAny reports whether one of the patterns, as for path.Match, fits the
// object's ID. "*" alone fits all.
func (r Ref) MatchesAny(patterns []string) bool {
	id := r.ID()
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matches, _ := path.Match(pattern, id)
		return matches || pattern == id || pattern == "*"
	})
}
