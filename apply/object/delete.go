package object

import (
	"cmp"
	"context"
	"errors"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.io/keelson/apply/kube"
)

// Deletion varies how Delete goes about it.
type Deletion struct {
	// Proven says that the caller has other proof than marks that the object is the owner's.
	Proven bool
	// Dependents makes the object last until its pods have gone.
	Dependents bool
	// Hold, if not empty, is a reason to ask for approval whatever the kind.
	Hold string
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
	if reason := a.optOut(ref, live); reason != "" && !how.Proven {
		outcome.Verb, outcome.Reason = Kept, reason
		if a.Owner.IsFile() && !a.DryRun {
			disown := metadataPatch{Labels: map[string]*string{InstanceLabel: nil}, Annotations: map[string]*string{FileAnnotation: nil}}
			if _, err := a.patchMetadata(ctx, resource, live, disown); err != nil {
				return outcome.With(err)
			}
		}
		return outcome
	}
	with, err := a.guardDeletion(ctx, ref, live, how)
	if err != nil {
		return outcome.With(err)
	}
	r := removal{resource: resource, ref: ref, live: live, with: with, verb: Deleted, propagation: metav1.DeletePropagationBackground}
	if how.Dependents {
		r.propagation = metav1.DeletePropagationForeground
	}
	// A hook's Job or pod is one run of it, and to bring it back would run it again.
	r.noCopy = how.Proven && live.Annotations["helm.sh/hook"] != "" && (ref.Is(kube.Jobs) || ref.Is(kube.Pods))
	if err := a.remove(ctx, r); err != nil {
		return outcome.With(err)
	}
	return outcome
}

// guardDeletion returns what would go with the object, if the deletion may go ahead.
func (a *Applier) guardDeletion(ctx context.Context, ref Ref, live *kube.Object, how Deletion) ([]dependent, error) {
	if a.isApproved(ref, live) {
		return a.toCopyWith(ctx, ref, live), nil
	}
	l, err := a.deletionLoss(ctx, ref, live)
	if err != nil {
		return nil, err
	}
	if mark := argoOption(live, "confirm"); l.why == "" && mark != "" && !how.Proven {
		l.why = "it is marked " + mark
	}
	l.why = cmp.Or(l.why, how.Hold)
	return l.with, a.judge(ref, live, l)
}

// isApproved reports whether the object has a standing yes.
func (a *Applier) isApproved(ref Ref, live *kube.Object) bool {
	return allowsDelete(live.Annotations) || a.Approved != nil && a.Approved(ref)
}
