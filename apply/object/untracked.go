package object

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.io/keelson/apply/internal/fields"
	"keelson.io/keelson/apply/kube"
)

// fieldsAnnotation stands in for the managed fields, which an old API server drops from an
// object with a duplicate env name or port. Without it, what a file no longer states would stay.
const fieldsAnnotation = "keelson.io/fields"

// isUntracked is true of a file's object that has no managed fields. A release has its previous manifest to go by.
func (w *write) isUntracked(o *kube.Object) bool {
	return len(o.ManagedFields) == 0 && w.item.Role == Owned && !w.applier.Owner.IsRelease()
}

// annotatedEntries returns the managed fields that the annotation stands in for, if it does.
func (w *write) annotatedEntries(live *kube.Object) []metav1.ManagedFieldsEntry {
	if !w.isUntracked(live) || live.Annotations[fieldsAnnotation] == "" {
		return nil
	}
	set := &metav1.FieldsV1{}
	set.SetRawBytes([]byte(live.Annotations[fieldsAnnotation]))
	return w.entriesOf(set)
}

func (w *write) entriesOf(set *metav1.FieldsV1) []metav1.ManagedFieldsEntry {
	return []metav1.ManagedFieldsEntry{{
		Manager: w.manager, Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: w.item.APIVersion, FieldsType: "FieldsV1", FieldsV1: set,
	}}
}

// recordFields follows a write that left the object untracked. It records what the file
// states in the managed fields if the server takes them now, and otherwise in the annotation.
func (w *write) recordFields(ctx context.Context, written *kube.Object) (*kube.Object, error) {
	// The body that was sent may also hold what a replacement carried over from others.
	own, err := w.applier.prepare(w.item)
	if err != nil {
		return nil, err
	}
	wanted, err := own.body.tree()
	if err != nil {
		return nil, err
	}
	stated := fields.Stated(wanted, w.schema())
	// A controller may be writing the status, which must not fail these patches.
	anyVersion := *written
	anyVersion.ResourceVersion = ""
	result, err := w.applier.patchMetadata(ctx, w.resource, &anyVersion, metadataPatch{ManagedFields: w.entriesOf(stated)})
	if err != nil {
		return nil, err
	}
	var annotation *string
	if w.isUntracked(result) {
		annotation = new(string(stated.GetRawBytes()))
		w.warn("this cluster doesn't record who set its fields, so edits by hand go unnoticed; remove any duplicate env name or port")
	}
	result, err = w.applier.patchMetadata(ctx, w.resource, &anyVersion,
		metadataPatch{Annotations: map[string]*string{fieldsAnnotation: annotation}})
	if err != nil || annotation != nil {
		return result, err
	}
	claimed, err := w.claimStated(ctx)
	if w.fallsBack(err) {
		return result, nil
	}
	return claimed, err
}
