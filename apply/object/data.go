package object

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"keelson.io/keelson/apply/internal/fields"
	"keelson.io/keelson/apply/kube"
)

const deleteClaims = appsv1.DeletePersistentVolumeClaimRetentionPolicyType

func isStatefulSet(ref Ref) bool { return ref.Group == "apps" && ref.Kind == "StatefulSet" }

func retentionOf(spec *appsv1.StatefulSetSpec) appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy {
	return ptr.Deref(spec.PersistentVolumeClaimRetentionPolicy, appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{})
}

func firstOrdinal(spec *appsv1.StatefulSetSpec) int32 {
	return ptr.Deref(spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start
}

// dataLoss says what deleting the object would destroy, if anything.
// An object that can't be decoded is assumed to hold data.
func dataLoss(ref Ref, live *kube.Object) string {
	switch {
	case ref.Is(kube.Claims), ref.Is(volumes):
		return "deleting it can destroy the volume's data"
	case ref.Is(kube.Namespaces):
		return "deleting it deletes everything in it"
	case ref.Is(kube.CRDs):
		return "deleting it deletes every object of its kind"
	case ref.Is(kube.Services):
		var service corev1.Service
		if live.Into(&service) != nil || service.Spec.Type == corev1.ServiceTypeLoadBalancer {
			return "deleting it gives up its load balancer's address"
		}
	case isStatefulSet(ref):
		var set appsv1.StatefulSet
		if live.Into(&set) != nil || retentionOf(&set.Spec).WhenDeleted == deleteClaims && len(set.Spec.VolumeClaimTemplates) > 0 {
			return "deleting it deletes its volume claims, by its retention policy"
		}
	}
	return ""
}

// guardData holds a deletion that would destroy data, directly or through the garbage collector.
func (a *Applier) guardData(ctx context.Context, ref Ref, live *kube.Object) error {
	if why := dataLoss(ref, live); why != "" {
		return &HeldError{Why: why}
	}
	owned, err := a.cascades.reach(ctx, a.Client.As(""), ref.Namespace, live.UID)
	if err != nil {
		return fmt.Errorf("check what would be deleted with it: %w", err)
	}
	if owned != "" {
		return &HeldError{Why: "deleting it deletes " + owned + ", which it owns"}
	}
	return nil
}

// guardScaleDown holds a write that would have a StatefulSet delete claims.
func (w *write) guardScaleDown(live *kube.Object) error {
	approved := w.item.Annotations[AllowDeleteAnnotation] == "true"
	if !isStatefulSet(w.item.Ref) || approved || w.applier.isApproved(w.item.Ref, live) {
		return nil
	}
	var now, next appsv1.StatefulSet
	if live.Into(&now) != nil || json.Unmarshal(w.body.top["spec"], &next.Spec) != nil || now.Spec.Replicas == nil {
		return nil //nolint:nilerr // The API server says what is wrong with the spec.
	}
	if next.Spec.Replicas == nil {
		next.Spec.Replicas = now.Spec.Replicas
		// A field that only we set goes back to its default once we leave it out.
		if fields.OwnsAlone(live.ManagedFields, w.manager, "spec", "replicas") {
			next.Spec.Replicas = new(int32(1))
		}
	}
	if w.item.Role == Patch {
		next.Spec.Ordinals = now.Spec.Ordinals
	}
	if why := scaleDownLoss(&now.Spec, &next.Spec); why != "" {
		return &HeldError{Why: why}
	}
	return nil
}

// scaleDownLoss says how a change of spec would delete volume claims, if it would. Both specs have replicas.
func scaleDownLoss(now, next *appsv1.StatefulSetSpec) string {
	policy := cmp.Or(retentionOf(next).WhenScaled, retentionOf(now).WhenScaled)
	switch {
	case policy != deleteClaims || len(now.VolumeClaimTemplates) == 0:
		return ""
	case firstOrdinal(next) != firstOrdinal(now):
		return "renumbering its pods deletes volume claims, by its retention policy"
	case *next.Replicas < *now.Replicas:
		return fmt.Sprintf("scaling from %d to %d deletes volume claims, by its retention policy", *now.Replicas, *next.Replicas)
	}
	return ""
}
