package object

import (
	"context"
	"errors"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.io/keelson/apply/kube"
)

// The marks by which an object opts out of deletion, or agrees to it.
const (
	pruneAnnotation = "keelson.io/prune"
	k3sPruneLabel   = k3sPrefix + "prune"
	helmPolicy      = "helm.sh/resource-policy"
	// AllowDeleteAnnotation, set to "true", is a standing yes to rule out a hold.
	AllowDeleteAnnotation = "keelson.io/allow-delete"
)

// Deletion varies how Delete goes about it.
type Deletion struct {
	// Proven says that the caller has other proof than marks that the object is the owner's.
	Proven bool
	// Dependents makes the object last until its pods have gone.
	Dependents bool
	// Hold, if not empty, is a reason to ask for approval whatever the kind.
	Hold string

	replacing bool
}

// Delete deletes an object if it is the owner's, hasn't opted out, and holds
// no data or is approved. No other code deletes a user's object.
func (a *Applier) Delete(ctx context.Context, ref Ref, how Deletion) Outcome {
	outcome := Outcome{Ref: ref, Verb: Gone}
	resource, err := a.Client.Kinds.Preferred(ref.Group, ref.Kind)
	var unknown *kube.UnknownKindError
	if errors.As(err, &unknown) {
		// A restarting API server hides kinds for a moment, so ask for the CRD itself.
		err = a.confirmUndefined(ctx, ref)
		if err == nil {
			return outcome
		}
	}
	if err != nil {
		return outcome.With(err)
	}
	for range 5 {
		live, err := a.Client.Get(ctx, resource, ref.Namespace, ref.Name, kube.Whole)
		if err != nil {
			return Outcome{Ref: ref}.With(err)
		}
		if live == nil {
			return Outcome{Ref: ref, Verb: Gone}
		}
		outcome = a.delete(ctx, resource, ref, live, how)
		if !apierrors.IsConflict(outcome.Err) {
			break
		}
	}
	return outcome
}

func (a *Applier) confirmUndefined(ctx context.Context, ref Ref) error {
	client := a.Client.As("")
	return client.Each(ctx, kube.Selection{Resource: kube.CRDs, Detail: kube.MetadataOnly}, func(listed *kube.Object) error {
		if _, group, _ := strings.Cut(listed.Name, "."); group != ref.Group {
			return nil
		}
		crd, err := client.Get(ctx, kube.CRDs, "", listed.Name, kube.Whole)
		if crd == nil {
			return err
		}
		served := Defines(&Wanted{Ref: Ref{Group: kube.CRDs.Group, Kind: kube.CRDs.Kind}, JSON: crd.JSON})
		if len(served) > 0 && served[0].Kind == ref.Kind {
			return &kube.GroupDownError{Group: ref.Group}
		}
		return nil
	})
}

func (a *Applier) delete(ctx context.Context, resource kube.Resource, ref Ref, live *kube.Object, how Deletion) Outcome {
	outcome := Outcome{Ref: ref, Verb: Deleted}
	if a.DryRun {
		outcome.Before = live
	}
	if owner := OwnerOf(live); owner != a.Owner && !how.Proven {
		outcome.Verb, outcome.Reason = Kept, "it now belongs to "+owner.String()
		return outcome
	}
	if live.DeletionTimestamp != nil {
		outcome.Verb = Gone
		return outcome
	}
	if reason := a.optOut(live); reason != "" && (!how.replacing || !a.isApproved(ref, live)) && (!how.Proven || how.replacing) {
		outcome.Verb, outcome.Reason = Kept, reason
		if a.Owner.IsFile() && !how.replacing && !a.DryRun {
			disown := metadataPatch{Labels: map[string]*string{InstanceLabel: nil}, Annotations: map[string]*string{FileAnnotation: nil}}
			if _, err := a.patchMetadata(ctx, resource, live, disown); err != nil {
				return outcome.With(err)
			}
		}
		return outcome
	}
	// Only the StatefulSet itself goes; its successor adopts the pods and claims.
	orphan := how.replacing && isStatefulSet(ref)
	if !orphan && !a.isApproved(ref, live) {
		if err := a.guardData(ctx, ref, live); err != nil {
			return outcome.With(err)
		}
		if how.Hold != "" {
			return outcome.With(&HeldError{Why: how.Hold})
		}
	}
	if a.DryRun {
		return outcome
	}
	propagation := metav1.DeletePropagationBackground
	if orphan {
		propagation = metav1.DeletePropagationOrphan
	} else if how.Dependents {
		propagation = metav1.DeletePropagationForeground
	}
	// The guards passed this version of the object, and no other.
	options := metav1.DeleteOptions{PropagationPolicy: &propagation,
		Preconditions: &metav1.Preconditions{UID: &live.UID, ResourceVersion: &live.ResourceVersion}}
	if err := a.Client.Delete(ctx, resource, ref.Namespace, ref.Name, options); err != nil {
		return outcome.With(err)
	}
	a.wrote(resource, ref, nil)
	return outcome
}

func (a *Applier) optOut(live *kube.Object) string {
	switch {
	case strings.EqualFold(live.Annotations[pruneAnnotation], "false"), strings.EqualFold(live.Labels[pruneAnnotation], "false"):
		return "it is marked " + pruneAnnotation + "=false"
	case live.Labels[k3sPruneLabel] == "false":
		return "it is marked " + k3sPruneLabel + "=false"
	case a.Owner.IsRelease() && strings.EqualFold(strings.TrimSpace(live.Annotations[helmPolicy]), "keep"):
		return "it is marked " + helmPolicy + "=keep"
	}
	return ""
}

func (a *Applier) isApproved(ref Ref, live *kube.Object) bool {
	return live.Annotations[AllowDeleteAnnotation] == "true" || a.Approved != nil && a.Approved(ref)
}
