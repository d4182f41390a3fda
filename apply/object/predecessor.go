package object

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/slots"
)

// predecessorTimeout bounds the wait for a predecessor's finalizers.
const predecessorTimeout = 30 * time.Second

// MakeWay resolves the refusal of an item that one of the dropped objects is in the way of, as
// after a rename. Those go last, so that would never end. The predecessor's deletion needs
// approval, as it comes before its successor is known to work. Until then the item waits.
// MakeWay returns the item's new outcome and those of the deletions, if there are any.
func (a *Applier) MakeWay(ctx context.Context, item Item, refused Outcome, dropped []Ref) (Outcome, []Outcome) {
	if !refused.MayNeedWay() {
		return refused, nil
	}
	resource, err := a.Client.Kinds.Resolve(item.APIVersion, item.Kind)
	if err != nil {
		return refused, nil
	}
	var deletions []Outcome
	outcome := Outcome{Ref: item.Ref, Where: item.Where}
	for _, ref := range dropped {
		if !ref.Is(resource) {
			continue
		}
		old, _ := a.Client.Get(ctx, resource, ref.Namespace, ref.Name, kube.Whole) // One that can't be read is left to the prune.
		if old == nil || OwnerOf(old) != a.Owner || !isInTheWay(old, &item.Wanted, refused.Err) {
			continue
		}
		if a.WantedBy != nil && a.WantedBy(ref) != (Owner{}) {
			// It is a wait and no failure, as a release that has failed gives up nothing.
			why := fmt.Sprintf("%s is in its way, and stays as %s wants it: %v", ref, a.WantedBy(ref), refused.Err)
			return outcome.With(&WaitingError{For: why}), deletions
		}
		if a.optOut(ref, old) != "" {
			return refused, nil
		}
		deletion := a.Delete(ctx, ref, Deletion{Hold: fmt.Sprintf("it is in the way of %s, and has to go first", item.Ref)})
		deletions = append(deletions, deletion)
		if !deletion.Done() || a.awaitGone(ctx, resource, old) != nil {
			outcome = outcome.With(&WaitingError{For: fmt.Sprintf("%s has to be deleted first: %v", ref, refused.Err)})
		}
	}
	switch {
	case len(deletions) == 0:
		return refused, nil
	case !outcome.Done():
		return outcome, deletions
	case a.DryRun:
		return a.assumeApplied(ctx, resource, item), deletions
	}
	return a.Apply(ctx, item), deletions
}

// MayNeedWay reports whether the object was refused for something that another may hold, such as a node port.
func (o Outcome) MayNeedWay() bool {
	return o.Verb == Failed && (isAllocation(o.Ref, o.Err) || isAdmission(o.Ref, o.Err))
}

func (a *Applier) awaitGone(ctx context.Context, resource kube.Resource, old *kube.Object) error {
	if a.DryRun {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, predecessorTimeout)
	defer cancel()
	slots.Yield(ctx)
	return a.Client.Gone(ctx, resource, old)
}

// assumeApplied stands in for a dry run, which the server refuses while the predecessor exists.
func (a *Applier) assumeApplied(ctx context.Context, resource kube.Resource, item Item) Outcome {
	outcome := Outcome{Ref: item.Ref, Where: item.Where, Verb: Created, After: &kube.Object{JSON: item.JSON}}
	live, err := a.Client.Get(ctx, resource, item.Namespace, item.Name, kube.Whole)
	if err != nil {
		return outcome.With(err)
	}
	if live != nil {
		outcome.Verb, outcome.Before = Updated, live
	}
	return outcome
}

func isAllocation(ref Ref, refusal error) bool {
	return ref.Is(kube.Services) && (apierrors.IsInvalid(refusal) || kube.IsHealthCheckPortTaken(refusal))
}

// isAdmission is true of a webhook's denial, and of the refusal of a second default PriorityClass.
func isAdmission(ref Ref, refusal error) bool {
	return kube.IsFromWebhook(refusal) && !kube.IsTransient(refusal) || ref.Kind == "PriorityClass" && apierrors.IsForbidden(refusal)
}

// isInTheWay reports whether old holds what the wanted object was refused.
func isInTheWay(old *kube.Object, wanted *Wanted, refusal error) bool {
	if isAllocation(wanted.Ref, refusal) {
		var had, wants corev1.Service
		return old.Into(&had) == nil && json.Unmarshal(wanted.JSON, &wants) == nil && holdsAllocation(&had.Spec, &wants.Spec, refusal)
	}
	// Admission has no field for the object that it objects to, as with two Ingresses for one host, but names it.
	return old.Name != wanted.Name && namesObject(refusal.Error(), wanted.Kind, old.Namespace, old.Name)
}

// namesObject reports whether a message has the name after its kind or its namespace.
// The name alone may be any word, such as a label's value.
func namesObject(message, kind, namespace, name string) bool {
	words := strings.FieldsFunc(message, func(r rune) bool { return strings.ContainsRune(" \t\n\"'`,:;()[]", r) })
	for i, word := range words {
		word = strings.TrimSuffix(word, ".")
		if word == namespace+"/"+name || word == name && i > 0 && strings.EqualFold(words[i-1], kind) {
			return true
		}
	}
	return false
}

// holdsAllocation reports whether the server refused a node port or a cluster IP that old has.
func holdsAllocation(old, wanted *corev1.ServiceSpec, refusal error) bool {
	held := nodePorts(old)
	if kube.IsHealthCheckPortTaken(refusal) {
		return slices.Contains(held, wanted.HealthCheckNodePort)
	}
	sharesPort := slices.ContainsFunc(nodePorts(wanted), func(port int32) bool { return port != 0 && slices.Contains(held, port) })
	sharesIP := slices.ContainsFunc(old.ClusterIPs, func(ip string) bool {
		return ip != corev1.ClusterIPNone && (ip == wanted.ClusterIP || slices.Contains(wanted.ClusterIPs, ip))
	})
	causes := invalidCauses(refusal)
	for _, cause := range causes {
		isPort := strings.HasSuffix(cause.Field, ".nodePort") || cause.Field == "spec.healthCheckNodePort"
		if explained := isPort && sharesPort || strings.HasPrefix(cause.Field, "spec.clusterIP") && sharesIP; !explained {
			return false
		}
	}
	return len(causes) > 0
}

func nodePorts(spec *corev1.ServiceSpec) []int32 {
	ports := []int32{spec.HealthCheckNodePort}
	for _, port := range spec.Ports {
		ports = append(ports, port.NodePort)
	}
	return ports
}
