package live

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
)

const unboundClaim = "not bound to a volume"

var storageClasses = kube.Resource{Group: "storage.k8s.io", Version: "v1", Kind: "StorageClass", Plural: "storageclasses"}

// HealthOf is seen.Health, except that a claim is ready while it only waits
// for its first consumer, and a workload is failing if one of its pods is.
// Telling the first takes two reads, once per change; the second, a watch.
// A CRD is ready once it is established, of which no change is reported.
func (t *Tracker) HealthOf(ctx context.Context, ref object.Ref, seen Seen) Health {
	if seen.workload != (workload{}) && !t.Brief {
		if cause := t.podCause(ctx, ref, seen); cause != "" {
			return Health{Failing, cause}
		}
	}
	if ref.Is(kube.CRDs) && seen.Health.Condition == Ready && !t.Brief {
		return t.crdHealth(ctx, ref.Name)
	}
	if seen.Health.Why != unboundClaim {
		return seen.Health
	}
	switch known, _ := t.claims.Load(ref.Key()); known {
	case claimVerdict{seen.Stamp, true}:
		return Health{}
	case claimVerdict{seen.Stamp, false}:
		return seen.Health
	}
	waits, err := t.waitsForConsumer(ctx, ref)
	if err == nil {
		t.claims.Store(ref.Key(), claimVerdict{seen.Stamp, waits})
	}
	if waits {
		return Health{}
	}
	return seen.Health
}

type claimVerdict struct {
	stamp string
	waits bool
}

func (t *Tracker) waitsForConsumer(ctx context.Context, ref object.Ref) (bool, error) {
	live, err := t.client.Get(ctx, kube.Claims, ref.Namespace, ref.Name, kube.Whole)
	if err != nil || live == nil || live.Annotations["volume.kubernetes.io/selected-node"] != "" {
		return false, err
	}
	var claim corev1.PersistentVolumeClaim
	if err := live.Into(&claim); err != nil {
		return false, err
	}
	className := ptr.Deref(claim.Spec.StorageClassName, "")
	if className == "" {
		return false, nil
	}
	live, err = t.client.Get(ctx, storageClasses, "", className, kube.Whole)
	if err != nil {
		return false, err
	}
	if live == nil {
		return false, errNoClass
	}
	var class storagev1.StorageClass
	err = live.Into(&class)
	return ptr.Deref(class.VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer, err
}

// errNoClass keeps the verdict open, as the class may yet come.
var errNoClass = &object.WaitingError{For: "its StorageClass"}
