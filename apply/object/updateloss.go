package object

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"keelson.io/keelson/apply/kube"
)

// sendGuarded is send for an object that exists. Where an update can lose something,
// the server first says in a dry run what would be left, and the guard judges that.
func (w *write) sendGuarded(ctx context.Context, live *kube.Object, condition string) (*kube.Object, error) {
	if !isAtRisk(w.item.Ref, live) || w.hasStandingYes(live) {
		return w.send(ctx, live, condition)
	}
	next, err := w.outcomeOf(ctx, live)
	if err != nil {
		return nil, err
	}
	l, err := updateLoss(ctx, w.applier.Client.As(""), w.item.Ref, live, next)
	if err != nil {
		return nil, err
	}
	if err := w.applier.judge(w.item.Ref, live, l); err != nil {
		return nil, err
	}
	// The guard passed this version of the object, and no other.
	return w.send(ctx, live, live.ResourceVersion)
}

// hasStandingYes also counts the annotation where the same edit adds it.
func (w *write) hasStandingYes(live *kube.Object) bool {
	return allowsDelete(w.item.Annotations) || w.applier.isApproved(w.item.Ref, live)
}

// outcomeOf gives the object as the write would leave it.
func (w *write) outcomeOf(ctx context.Context, live *kube.Object) ([]byte, error) {
	if w.item.Is(kube.CRDs) {
		// The list of versions is replaced whole, and a dry run of a large CRD is costly.
		return w.body.encode("")
	}
	trial := *w
	trial.applier = &Applier{Client: w.applier.Client, Owner: w.applier.Owner, Method: w.applier.Method, DryRun: true,
		Previous: w.applier.Previous, Autoscaled: w.applier.Autoscaled}
	next, err := trial.send(ctx, live, live.ResourceVersion)
	if err != nil {
		return nil, err
	}
	return next.JSON, nil
}

// isAtRisk reports whether any update of the object could lose something.
func isAtRisk(ref Ref, live *kube.Object) bool {
	switch {
	case isStatefulSet(ref):
		var set appsv1.StatefulSet
		return live.Into(&set) != nil || len(set.Spec.VolumeClaimTemplates) > 0
	case ref.Is(kube.Services):
		return len(addressesOf(live)) > 0
	}
	return ref.Is(kube.CRDs) || ref.Is(kube.PersistentVolumes)
}

// updateLoss compares what is live with what would be left.
func updateLoss(ctx context.Context, client *kube.Client, ref Ref, live *kube.Object, next []byte) (loss, error) {
	switch {
	case ref.Is(kube.CRDs):
		return definitionLoss(ctx, client, live, next)
	case ref.Is(kube.Services):
		before, after, err := decodeBoth[corev1.Service](live, next)
		return loss{why: addressLoss(before, after), with: addressesOf(live)}, err
	case ref.Is(kube.PersistentVolumes):
		before, after, err := decodeBoth[corev1.PersistentVolume](live, next)
		return loss{why: volumeLoss(before, after)}, err
	case isStatefulSet(ref):
		before, after, err := decodeBoth[appsv1.StatefulSet](live, next)
		if err != nil {
			return loss{}, err
		}
		return claimLoss(ctx, client, before, after)
	}
	return loss{}, nil
}

func decodeBoth[T any](live *kube.Object, next []byte) (before, after *T, err error) {
	before, after = new(T), new(T)
	if err := live.Into(before); err != nil {
		return before, after, err
	}
	return before, after, json.Unmarshal(next, after)
}

// addressesOf lists the addresses of a load balancer.
func addressesOf(live *kube.Object) []dependent {
	var service corev1.Service
	if live.Into(&service) != nil || service.Spec.Type != corev1.ServiceTypeLoadBalancer {
		return nil
	}
	var addresses []dependent
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		addresses = append(addresses, dependent{detail: strings.TrimSpace(ingress.IP + " " + ingress.Hostname)})
	}
	return addresses
}

// addressLoss says how a change of a Service would give up its address, if it would.
func addressLoss(now, next *corev1.Service) string {
	const lost = " gives up its load balancer's address"
	held, asked := now.Status.LoadBalancer.Ingress, next.Spec.LoadBalancerIP
	isAsked := func(ingress corev1.LoadBalancerIngress) bool { return asked != "" && ingress.IP == asked }
	switch {
	case now.Spec.Type != corev1.ServiceTypeLoadBalancer || len(held) == 0:
		return ""
	case next.Spec.Type != corev1.ServiceTypeLoadBalancer:
		return "changing its type to " + string(next.Spec.Type) + lost
	case asked != now.Spec.LoadBalancerIP && !slices.ContainsFunc(held, isAsked):
		return "changing loadBalancerIP" + lost
	case len(next.Spec.IPFamilies) < len(now.Spec.IPFamilies) && len(held) > 1:
		return "dropping an IP family" + lost
	}
	return ""
}

// volumeLoss says how a change of a PersistentVolume would have it deleted, if it would.
func volumeLoss(now, next *corev1.PersistentVolume) string {
	const retain = corev1.PersistentVolumeReclaimRetain
	policy := next.Spec.PersistentVolumeReclaimPolicy
	if now.Status.Phase == corev1.VolumeReleased && now.Spec.PersistentVolumeReclaimPolicy == retain && policy != retain {
		return "its claim has gone, so the reclaim policy " + string(policy) + " destroys the volume's data"
	}
	return ""
}
