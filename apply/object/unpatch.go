package object

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.io/keelson/apply/kube"
)

// WithdrawPatch ends the owner's patch on an object. The values stay, until the
// object's own owner writes those fields again.
func (a *Applier) WithdrawPatch(ctx context.Context, ref Ref) Outcome {
	outcome := Outcome{Ref: ref, Verb: Gone}
	resource, err := a.Client.Kinds.Preferred(ref.Group, ref.Kind)
	if kube.IsTransient(err) {
		return outcome.With(err)
	}
	if err != nil {
		return outcome // With its kind, the object has gone.
	}
	live, err := a.Client.Get(ctx, resource, ref.Namespace, ref.Name, kube.MetadataOnly)
	if err != nil {
		return outcome.With(err)
	}
	if live == nil {
		return outcome
	}
	isOurs := func(e metav1.ManagedFieldsEntry) bool { return e.Manager == a.Owner.PatchManager() }
	others := slices.DeleteFunc(slices.Clone(live.ManagedFields), isOurs)
	if len(others) == len(live.ManagedFields) {
		return Outcome{Ref: ref, Verb: Unchanged}
	}
	outcome.Verb, outcome.Reason = Updated, "the patch is withdrawn; its values stay until the object's owner writes them again"
	if a.DryRun {
		return outcome
	}
	patch := metadataPatch{ManagedFields: others}
	if len(others) == 0 {
		patch.ManagedFields = []metav1.ManagedFieldsEntry{{}} // An empty list would mean no change.
	}
	if !slices.ContainsFunc(others, func(e metav1.ManagedFieldsEntry) bool { return isPatchManager(e.Manager) }) {
		patch.Annotations = map[string]*string{"keelson.io/patch": nil}
	}
	if _, err := a.patchMetadata(ctx, resource, live, patch); err != nil {
		return outcome.With(fmt.Errorf("withdraw the patch on %s: %w", ref, err))
	}
	return outcome
}

// Unpatch is WithdrawPatch for a caller that needs only the error.
func (a *Applier) Unpatch(ctx context.Context, ref Ref) error { return a.WithdrawPatch(ctx, ref).Err }
