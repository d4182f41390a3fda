package object

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"keelson.io/keelson/apply/kube"
)

var autoscalers = kube.Resource{Group: "autoscaling", Version: "v1", Kind: "HorizontalPodAutoscaler",
	Plural: "horizontalpodautoscalers", Namespaced: true}

// ScaleTarget returns the object that w scales, if w is an autoscaler: a HorizontalPodAutoscaler,
// or another kind that names its target in the same way, such as KEDA's ScaledObject.
func ScaleTarget(w *Wanted) (target Ref, scales bool) {
	var scaler struct {
		Spec struct {
			ScaleTargetRef autoscalingv1.CrossVersionObjectReference
		}
	}
	if w.Namespace == "" || !bytes.Contains(w.JSON, []byte(`"scaleTargetRef"`)) || json.Unmarshal(w.JSON, &scaler) != nil {
		return Ref{}, false
	}
	ref := scaler.Spec.ScaleTargetRef
	// The defaults are KEDA's. Old charts still name Deployments in the group "extensions".
	target = Ref{Group: kube.GroupOf(cmp.Or(ref.APIVersion, "apps/v1")), Kind: cmp.Or(ref.Kind, "Deployment"),
		Namespace: w.Namespace, Name: ref.Name}
	if target.Group == "extensions" {
		target.Group = "apps"
	}
	return target, ref.Name != ""
}

// dropsReplicas is true where the count would fall to its default, as it also does for a null.
func (e *edit) dropsReplicas() bool {
	return specOf(e.current)["replicas"] != nil && (specOf(e.merged.Object)["replicas"] == nil || e.statesNullReplicas())
}

func (e *edit) statesNullReplicas() bool {
	replicas, stated := specOf(e.wanted)["replicas"]
	return stated && replicas == nil
}

// leaveReplicas makes the count nobody's, so that it stays until the autoscaler sets it.
func (e *edit) leaveReplicas() {
	e.entries = e.entriesFor(e.live)
	delete(specOf(e.merge.Previous), "replicas")
	delete(specOf(e.wanted), "replicas")
	e.remerge()
}

// omitReplicas takes the count out of the body, for the apply that follows the patch.
func (w *write) omitReplicas() error {
	tree, err := w.body.tree()
	if err != nil {
		return err
	}
	delete(specOf(tree), "replicas")
	return w.body.setTree(tree)
}

func specOf(object map[string]any) map[string]any {
	spec, _ := object["spec"].(map[string]any)
	return spec
}

// isAutoscaled reports whether an autoscaler for the object is wanted or exists.
func (w *write) isAutoscaled(ctx context.Context) (bool, error) {
	if w.applier.Autoscaled != nil && w.applier.Autoscaled(w.item.Ref) {
		return true, nil
	}
	if w.item.Namespace == "" {
		return false, nil
	}
	found := false
	err := w.applier.Client.Each(ctx, kube.Selection{Resource: autoscalers, Namespace: w.item.Namespace}, func(o *kube.Object) error {
		target, _ := ScaleTarget(&Wanted{Ref: Ref{Namespace: o.Namespace}, JSON: o.JSON})
		found = found || target == w.item.Ref
		return nil
	})
	if apierrors.IsForbidden(err) {
		w.warn("spec.replicas keeps its count, as it is forbidden to list the autoscalers that may need it; state replicas to set it")
		return true, nil
	}
	if err != nil {
		return false, fmt.Errorf("look for an autoscaler before dropping spec.replicas: %w", err)
	}
	return found, nil
}
