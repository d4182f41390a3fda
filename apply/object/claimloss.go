package object

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"keelson.io/keelson/apply/kube"
)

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
