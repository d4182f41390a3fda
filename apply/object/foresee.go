package object

import (
	"cmp"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"keelson.io/keelson/apply/internal/crd"
	"keelson.io/keelson/apply/kube"
)

// asLive stands for the object in a cluster that has it as it is stated.
func (w *Wanted) asLive() *kube.Object {
	live := &kube.Object{JSON: w.JSON}
	_ = live.Into(live) // Metadata that doesn't decode has no marks.
	return live
}

// ForeseeDeletion says, from the stated object alone, why Delete would keep it, or else why it would ask for approval.
// hold is as in Deletion. Only a cluster knows what an object owns.
func ForeseeDeletion(w *Wanted, inRelease bool, hold string) (kept, held string) {
	live := w.asLive()
	kept = new(Applier).optOut(w.Ref, live)
	if kept == "" && inRelease && HasKeepPolicy(live.Annotations) {
		kept = "it is marked " + helmPolicy + "=keep"
	}
	if kept != "" || allowsDelete(live.Annotations) {
		return kept, ""
	}
	held = dataLoss(w.Ref, live)
	if mark := argoOption(live, "confirm"); held == "" && mark != "" {
		held = "it is marked " + mark
	}
	return "", cmp.Or(held, hold)
}

// ForeseeUpdate says, from the two stated objects alone, why Apply would ask for approval of the change.
// It takes a load balancer to have its address, and a CRD's versions and fields to be in use.
func ForeseeUpdate(before, after *Wanted) (held string) {
	live := before.asLive()
	switch {
	case allowsDelete(live.Annotations) || allowsDelete(after.Annotations):
	case isStatefulSet(before.Ref):
		if now, next, err := decodeBoth[appsv1.StatefulSet](live, after.JSON); err == nil {
			return scaleDownLoss(now, next)
		}
	case before.Is(kube.Services):
		if now, next, err := decodeBoth[corev1.Service](live, after.JSON); err == nil {
			now.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: now.Spec.LoadBalancerIP}}
			next.Spec.Type = cmp.Or(next.Spec.Type, corev1.ServiceTypeClusterIP)
			return addressLoss(now, next)
		}
	case before.Is(kube.CRDs):
		now, nowErr := crd.Parse(before.JSON)
		next, nextErr := crd.Parse(after.JSON)
		if nowErr == nil && nextErr == nil && len(next.Lacks(now)) > 0 {
			return "the new definition drops " + abridge(next.Lacks(now), ", ") + ", if live resources use that"
		}
	}
	return ""
}
