package undo

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/redact"
)

// maxUnpacked is far above any object that an API server stores.
const maxUnpacked = 32 << 20

// ErrExists is a copy that was not restored, as an object of its name exists.
var ErrExists = errors.New("an object of that name exists")

// Restore makes the object again. With replace, one that has its name now is
// deleted first, under the applier's guards and with a copy of its own.
func (s Store) Restore(ctx context.Context, c Copy, replace bool) error {
	o, packed, err := s.read(ctx, c)
	if err != nil {
		return err
	}
	resource, err := s.Client.Kinds.ResolveSoon(ctx, o.GetAPIVersion(), c.Kind)
	if err != nil {
		return err
	}
	wanted := object.Wanted{Ref: c.Ref, JSON: packed}
	managers := o.GetManagedFields()
	live, err := s.Client.Get(ctx, resource, c.Namespace, c.Name, kube.MetadataOnly)
	switch {
	case err != nil:
		return err
	case live != nil && live.DeletionTimestamp != nil:
		return errors.New("it is still being deleted; try again once it has gone")
	case live != nil && !replace:
		return ErrExists
	}
	asNew(o, c.Ref, live != nil)
	if live != nil {
		err = s.clear(ctx, resource, c, live)
	}
	if err == nil {
		err = s.create(ctx, resource, c, o)
	}
	if err != nil {
		return errors.New(redact.New(object.SecretValues(&wanted)...).Message(err.Error()))
	}
	for _, r := range object.Defines(&wanted) {
		s.Client.Kinds.Expect(r)
	}
	// With its fields their former managers', a file or a release takes the object back as if it had never gone.
	managers = slices.DeleteFunc(managers, func(e metav1.ManagedFieldsEntry) bool { return e.Subresource == "status" })
	patch := metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{ManagedFields: managers}}
	if _, err := s.Client.Patch(ctx, resource.Path(c.Namespace, c.Name), types.MergePatchType, patch, kube.MetadataOnly); err != nil {
		return fmt.Errorf("it is back, but without the record of who set its fields: %w", err)
	}
	return nil
}

func (s Store) read(ctx context.Context, c Copy) (*unstructured.Unstructured, []byte, error) {
	// The decoders' errors are not passed on, as they can quote the object.
	damaged := errors.New("its copy is damaged or incomplete")
	var packed []byte
	for part := range c.parts() {
		stored, err := s.client().Get(ctx, kube.Secrets, s.Namespace, s.secretName(c.UID, part), kube.Whole)
		if err != nil {
			return nil, nil, err
		}
		var secret corev1.Secret
		if stored == nil || stored.Into(&secret) != nil {
			return nil, nil, damaged
		}
		packed = append(packed, secret.Data[dataKey]...)
	}
	zip, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, nil, damaged
	}
	data, err := io.ReadAll(io.LimitReader(zip, maxUnpacked))
	o := &unstructured.Unstructured{}
	if err != nil || o.UnmarshalJSON(data) != nil || o.GetName() != c.Name || o.GetKind() != c.Kind {
		return nil, nil, damaged
	}
	return o, data, nil
}

func (s Store) clear(ctx context.Context, resource kube.Resource, c Copy, live *kube.Object) error {
	s.Cause = c.Cause
	outcome := s.Attach(&object.Applier{Client: s.Client}).Delete(ctx, c.Ref, object.Deletion{Proven: true})
	if outcome.Verb == object.Held {
		return fmt.Errorf("the object that has its name stays, as %w; delete that by hand if you mean to", outcome.Err)
	}
	if outcome.Err != nil {
		return outcome.Err
	}
	return s.Client.Gone(ctx, resource, live)
}

// create asks for what the old object had been allotted, and does without what is no longer to be had.
func (s Store) create(ctx context.Context, resource kube.Resource, c Copy, o *unstructured.Unstructured) error {
	ref := c.Ref
	if name, _, _ := unstructured.NestedString(o.Object, "spec", "volumeName"); ref.Is(kube.Claims) && name != "" {
		volume, err := lookUp(ctx, s.Client, object.Ref{Kind: "PersistentVolume", Name: name}, kube.Whole)
		if err != nil {
			return err
		}
		if volume == nil {
			unstructured.RemoveNestedField(o.Object, "spec", "volumeName")
		} else if err := s.unbind(ctx, volume, c.UID); err != nil {
			return fmt.Errorf("free its volume %s: %w", name, err)
		}
	}
	_, err := s.Client.Create(ctx, resource, ref.Namespace, o.Object, kube.MetadataOnly)
	if ref.Is(kube.Services) && apierrors.IsInvalid(err) {
		dropAllocations(o)
		_, err = s.Client.Create(ctx, resource, ref.Namespace, o.Object, kube.MetadataOnly)
	}
	if namespace := object.MissingNamespace(err); namespace != "" {
		return fmt.Errorf("its namespace has gone; run keelson undelete Namespace/%s first, or create it", namespace)
	}
	return err
}

// unbind lets a retained volume bind again to a claim of the name that its deleted claim had.
func (s Store) unbind(ctx context.Context, live *kube.Object, claim types.UID) error {
	var volume corev1.PersistentVolume
	if err := live.Into(&volume); err != nil {
		return err
	}
	retained := volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain
	if !retained || volume.Spec.ClaimRef == nil || volume.Spec.ClaimRef.UID != claim {
		return nil
	}
	patch := json.RawMessage(fmt.Sprintf(`{"metadata":{"resourceVersion":%q},"spec":{"claimRef":{"uid":null,"resourceVersion":null}}}`,
		live.ResourceVersion))
	_, err := s.Client.Patch(ctx, kube.PersistentVolumes.Path("", live.Name), types.MergePatchType, patch, kube.MetadataOnly)
	return err
}

// asNew takes out what tied the object to its former life. A file's marks stay only
// where the object takes the place of one that the file still has.
func asNew(o *unstructured.Unstructured, ref object.Ref, replaces bool) {
	delete(o.Object, "status")
	for _, name := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "ownerReferences"} {
		unstructured.RemoveNestedField(o.Object, "metadata", name)
	}
	labels, annotations := o.GetLabels(), o.GetAnnotations()
	if !replaces {
		delete(labels, object.InstanceLabel)
		delete(annotations, object.FileAnnotation)
	}
	switch {
	case ref.Is(kube.Claims):
		maps.DeleteFunc(annotations, func(key, _ string) bool { return strings.HasPrefix(key, "pv.kubernetes.io/") })
	case ref.Is(kube.PersistentVolumes):
		unstructured.RemoveNestedField(o.Object, "spec", "claimRef", "uid")
		unstructured.RemoveNestedField(o.Object, "spec", "claimRef", "resourceVersion")
	case ref.Is(kube.Jobs):
		if manual, _, _ := unstructured.NestedBool(o.Object, "spec", "manualSelector"); manual {
			break
		}
		unstructured.RemoveNestedField(o.Object, "spec", "selector")
		for _, label := range []string{"controller-uid", "batch.kubernetes.io/controller-uid"} {
			delete(labels, label)
			unstructured.RemoveNestedField(o.Object, "spec", "template", "metadata", "labels", label)
		}
	}
	o.SetLabels(labels)
	o.SetAnnotations(annotations)
}

func dropAllocations(service *unstructured.Unstructured) {
	spec, _ := service.Object["spec"].(map[string]any)
	if spec["clusterIP"] != corev1.ClusterIPNone {
		delete(spec, "clusterIP")
		delete(spec, "clusterIPs")
	}
	delete(spec, "healthCheckNodePort")
	ports, _ := spec["ports"].([]any)
	for _, port := range ports {
		if port, ok := port.(map[string]any); ok {
			delete(port, "nodePort")
		}
	}
}
