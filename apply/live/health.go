package live

import (
	"cmp"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
)

// WaitAnnotation names the condition that makes an object ready, as "Type" or
// "Type=Status", or is "none" for an object that always counts as ready.
const WaitAnnotation = "keelson.io/wait-for"

// Condition is how well an object works.
type Condition int

// The conditions, from best to worst.
const (
	Ready Condition = iota
	Progressing
	Failing
)

// Health is an object's condition, and why if it is not Ready.
type Health struct {
	Condition Condition
	Why       string
}

type condition struct {
	Type    string `json:"type"`
	Status  string `json:"status"`
	Message string `json:"message"`
}

// reported is the part of status that kinds of every sort, custom ones too, have in common.
type reported struct {
	Status struct {
		Phase      string      `json:"phase"`
		Conditions []condition `json:"conditions"`
	} `json:"status"`
}

func (r *reported) find(kind string) condition {
	for _, c := range r.Status.Conditions {
		if strings.EqualFold(c.Type, kind) {
			return c
		}
	}
	return condition{}
}

func (r *reported) has(kind string) bool { return r.find(kind).Status == "True" }

// hasHealth is false for kinds that are ready once they exist. A HelmChart's
// health is its release's.
func hasHealth(resource kube.Resource) bool {
	return object.Detail(resource) == kube.Whole && resource.Group != "helm.cattle.io"
}

func healthOf(resource kube.Resource, o *kube.Object) Health {
	wanted := o.Annotations[WaitAnnotation]
	ref := object.Ref{Group: resource.Group, Kind: resource.Kind}
	switch {
	case wanted == "none":
		return Health{}
	case o.DeletionTimestamp != nil:
		return Health{Progressing, "being deleted"}
	case !hasHealth(resource):
		return Health{}
	}
	var state reported
	_ = o.Into(&state) // A status of another shape reports nothing.
	switch {
	case wanted != "":
		kind, value, _ := strings.Cut(wanted, "=")
		if c := state.find(kind); !strings.EqualFold(c.Status, cmp.Or(value, "True")) {
			return Health{Progressing, strings.TrimSuffix("waiting for condition "+wanted+": "+c.Message, ": ")}
		}
		return Health{}
	case ref.Is(kube.Claims) && state.Status.Phase != "Bound" && state.Status.Phase != "Lost":
		return Health{Progressing, unboundClaim}
	case ref.Is(kube.Jobs) && !state.has("Complete") && !state.has("Failed") && !state.has("Suspended"):
		return Health{Progressing, "running"}
	case resource.Group == "apiregistration.k8s.io" && !state.has("Available"):
		return Health{Progressing, withDetail("not available", state.find("Available").Message)}
	}
	var tree map[string]any
	if err := o.Into(&tree); err != nil {
		return Health{Failing, err.Error()}
	}
	u := &unstructured.Unstructured{Object: tree}
	u.SetAPIVersion(resource.APIVersion())
	u.SetKind(resource.Kind)
	result, err := status.Compute(u)
	switch {
	case err == nil && result.Status == status.CurrentStatus && (isApp(resource, "StatefulSet") || isReplicationController(resource)):
		return replicasHealth(u)
	case err != nil || result.Status == status.CurrentStatus || state.has("Suspended"):
		return Health{}
	case result.Status == status.FailedStatus:
		return Health{Failing, result.Message}
	}
	// kstatus blames the old pods of a rolling update, which only wait for the new ones.
	if isApp(resource, "Deployment") && strings.HasPrefix(result.Message, "Pending termination") {
		if unavailable, _, _ := unstructured.NestedInt64(tree, "status", "unavailableReplicas"); unavailable > 0 {
			return Health{Progressing, fmt.Sprintf("Unavailable: %d, so old pods still run", unavailable)}
		}
	}
	return Health{Progressing, result.Message}
}

func isApp(resource kube.Resource, kind string) bool {
	return resource.Group == "apps" && resource.Kind == kind
}

func isReplicationController(resource kube.Resource) bool {
	return resource.Group == "" && resource.Kind == "ReplicationController"
}

// replicasHealth is for what kstatus takes for ready whatever its pods do: a ReplicationController,
// and a StatefulSet that updates on delete.
func replicasHealth(u *unstructured.Unstructured) Health {
	wanted, _, _ := unstructured.NestedInt64(u.Object, "spec", "replicas")
	ready, _, _ := unstructured.NestedInt64(u.Object, "status", "readyReplicas")
	if ready < wanted {
		return Health{Progressing, fmt.Sprintf("Ready: %d/%d", ready, wanted)}
	}
	return Health{}
}
