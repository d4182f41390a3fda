package object

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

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
	return w.item.Annotations[AllowDeleteAnnotation] == "true" || w.applier.isApproved(w.item.Ref, live)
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

// scaleDownLoss says how a change of a StatefulSet would delete volume claims, if it would.
func scaleDownLoss(now, next *appsv1.StatefulSet) string {
	from, to := ptr.Deref(now.Spec.Replicas, 1), ptr.Deref(next.Spec.Replicas, 1)
	if retentionOf(&now.Spec).WhenScaled != deleteClaims {
		from = max(from, now.Status.Replicas) // Pods that are still on their way out fall under the new policy.
	}
	switch {
	case retentionOf(&next.Spec).WhenScaled != deleteClaims || len(now.Spec.VolumeClaimTemplates) == 0:
		return ""
	case firstOrdinal(&next.Spec) != firstOrdinal(&now.Spec):
		return "renumbering its pods deletes volume claims, by its retention policy"
	case to < from:
		return fmt.Sprintf("scaling from %d to %d deletes volume claims, by its retention policy", from, to)
	}
	return ""
}

// claimLoss is scaleDownLoss with the claims that would go.
func claimLoss(ctx context.Context, client *kube.Client, now, next *appsv1.StatefulSet) (loss, error) {
	l := loss{why: scaleDownLoss(now, next)}
	if l.why == "" {
		return l, nil
	}
	claims, err := listDependents(ctx, client, kube.Selection{Resource: kube.Claims, Namespace: now.Namespace})
	if err != nil {
		return l, fmt.Errorf("check which claims would be deleted: %w", err)
	}
	for _, claim := range claims {
		for _, template := range now.Spec.VolumeClaimTemplates {
			n, ok := ordinalIn(claim.Name, template.Name+"-"+now.Name)
			if ok && hasOrdinal(now, n, now.Status.Replicas) && !hasOrdinal(next, n, 0) {
				l.with = append(l.with, claim)
			}
		}
	}
	return l, nil
}

// hasOrdinal reports whether the set has a pod of that number, given that it has at least some pods.
func hasOrdinal(set *appsv1.StatefulSet, n, atLeast int32) bool {
	first := firstOrdinal(&set.Spec)
	return n >= first && n < first+max(ptr.Deref(set.Spec.Replicas, 1), atLeast)
}

func ordinalIn(name, prefix string) (int32, bool) {
	suffix, found := strings.CutPrefix(name, prefix+"-")
	n, err := strconv.ParseInt(suffix, 10, 32)
	return int32(n), found && err == nil
}

// guardAdoption is for a new StatefulSet that finds the pods of a former one, as after a
// replacement that was cut short. It would scale them down to its own number.
func (w *write) guardAdoption(ctx context.Context) (carriedReplicas bool, err error) {
	var next appsv1.StatefulSet
	if !isStatefulSet(w.item.Ref) || json.Unmarshal(w.body.top["spec"], &next.Spec) != nil {
		return false, nil //nolint:nilerr // The API server says what is wrong with the spec.
	}
	if retentionOf(&next.Spec).WhenScaled != deleteClaims || len(next.Spec.VolumeClaimTemplates) == 0 {
		return false, nil
	}
	client, orphans := w.applier.Client.As(""), int32(0)
	pods := kube.Selection{Resource: kube.Pods, Namespace: w.item.Namespace, Detail: kube.MetadataOnly}
	err = client.Each(ctx, pods, func(pod *kube.Object) error {
		if n, ok := ordinalIn(pod.Name, w.item.Name); ok && pod.DeletionTimestamp == nil && metav1.GetControllerOf(pod) == nil {
			orphans = max(orphans, n+1-firstOrdinal(&next.Spec))
		}
		return nil
	})
	// A Job that runs as a tenant may have no right to look.
	if err != nil && !apierrors.IsForbidden(err) {
		return false, fmt.Errorf("check which pods it would adopt: %w", err)
	}
	if orphans <= ptr.Deref(next.Spec.Replicas, 1) {
		return false, nil
	}
	if next.Spec.Replicas == nil {
		return true, w.setReplicas(orphans)
	}
	former := next.DeepCopy()
	former.Name, former.Namespace, former.Spec.Replicas = w.item.Name, w.item.Namespace, &orphans
	if w.hasStandingYes(&kube.Object{}) {
		return false, nil
	}
	l, err := claimLoss(ctx, client, former, &next)
	if err != nil {
		return false, err
	}
	return false, w.applier.judge(w.item.Ref, &kube.Object{}, l)
}
