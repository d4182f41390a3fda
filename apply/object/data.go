package object

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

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
	case ref.Is(kube.Claims), ref.Is(kube.PersistentVolumes):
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

// deletionLoss finds what deleting the object would destroy, directly or through the garbage collector.
func (a *Applier) deletionLoss(ctx context.Context, ref Ref, live *kube.Object) (loss, error) {
	client := a.Client.As("")
	owned, err := a.cascades.reach(ctx, client, ref.Namespace, live.UID)
	mayLook := err == nil
	var contents []dependent
	// An object that is held anyway needs no right to look for what it owns.
	if err == nil || apierrors.IsForbidden(err) && dataLoss(ref, live) != "" {
		contents, err = contentsOf(ctx, client, ref, live)
	}
	if err == nil && mayLook && ref.Is(kube.CRDs) {
		contents, err = a.withOwned(ctx, client, contents, owned)
	}
	var doubtful []dependent
	if err == nil && mayLook {
		doubtful, err = a.cascades.reach(ctx, client, ref.Namespace, unknownOwner)
	}
	if err != nil {
		return loss{}, fmt.Errorf("check what would be deleted with it: %w", err)
	}
	l := loss{why: dataLoss(ref, live), with: slices.Concat(owned, contents)}
	if ref.Is(kube.Services) {
		l.with = append(l.with, addressesOf(live)...)
	}
	if l.why == "" && len(owned) > 0 {
		l.why = "deleting it deletes " + owned[0].String() + ", which it owns"
	}
	return l.withDoubtful(doubtful, live.UID), nil
}

// withDoubtful adds the data whose owners are not all known, and which may therefore go with self.
func (l loss) withDoubtful(doubtful []dependent, self types.UID) loss {
	for _, c := range doubtful {
		if c.uid != self && !slices.ContainsFunc(l.with, func(known dependent) bool { return known.uid == c.uid }) {
			l.why = cmp.Or(l.why, "it may own data through a resource that can't be read, as its conversion webhook fails")
			l.with = append(l.with, dependent{uid: c.uid, detail: "perhaps " + c.String()})
		}
	}
	return l
}

// withOwned adds to a CRD's resources the data that they own, but for what is known already.
func (a *Applier) withOwned(ctx context.Context, client *kube.Client, resources, known []dependent) ([]dependent, error) {
	var owned []dependent
	for _, resource := range resources {
		reached, err := a.cascades.reach(ctx, client, "", resource.uid)
		if err != nil {
			return nil, err
		}
		for _, c := range reached {
			if !slices.Contains(known, c) && !slices.Contains(owned, c) {
				owned = append(owned, c)
			}
		}
	}
	return slices.Concat(resources, owned), nil
}
