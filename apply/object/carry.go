package object

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"keelson.io/keelson/apply/internal/fields"
	"keelson.io/keelson/apply/kube"
)

// carryOver adds to the body what others had set on the object that it replaces.
// If the server would refuse the result, only the number of replicas is carried over.
func (w *write) carryOver(ctx context.Context, live *kube.Object) (fields.Carried, error) {
	others := slices.DeleteFunc(slices.Clone(live.ManagedFields), func(e metav1.ManagedFieldsEntry) bool {
		return e.Manager == w.manager || e.Subresource == "status" || isControlPlane(e) || strings.HasPrefix(e.Manager, "deploy@")
	})
	stated, err := w.body.tree()
	if err != nil {
		return fields.Carried{}, err
	}
	carried, err := w.carryFrom(live, others)
	if err != nil || carried.Empty() {
		return carried, err
	}
	refusal := w.checkCreatable(ctx)
	if refusal == nil || kube.IsTransient(refusal) {
		return carried, refusal
	}
	w.warn("what others had set on it doesn't fit its replacement, and was not carried over")
	if err := w.body.setTree(stated); err != nil {
		return carried, err
	}
	return w.carryFrom(live, nil)
}

// isControlPlane is true of what Kubernetes' own controllers noted about the old object, such as its revision.
func isControlPlane(e metav1.ManagedFieldsEntry) bool {
	return e.Subresource == "" && slices.Contains([]string{"kube-controller-manager", "kube-scheduler", "k3s", "deploy"}, e.Manager)
}

func (w *write) carryFrom(live *kube.Object, others []metav1.ManagedFieldsEntry) (fields.Carried, error) {
	var actual map[string]any
	wanted, err := w.body.tree()
	if err == nil {
		err = live.Into(&actual)
	}
	if err != nil {
		return fields.Carried{}, err
	}
	delete(actual, "status")
	carried := fields.CarryOver(wanted, actual, others)
	// An object can have lost the record of who scaled it.
	replicas, scaled, _ := unstructured.NestedInt64(actual, "spec", "replicas")
	spec, _ := wanted["spec"].(map[string]any)
	if scaled && spec != nil && spec["replicas"] == nil && !fields.OwnsAlone(live.ManagedFields, w.manager, "spec", "replicas") {
		spec["replicas"] = replicas
		carried.Add("spec", "replicas")
	}
	return carried, w.body.setTree(wanted)
}

func (w *write) setReplicas(replicas int32) error {
	tree, err := w.body.tree()
	if err == nil {
		err = unstructured.SetNestedField(tree, int64(replicas), "spec", "replicas")
	}
	if err != nil {
		return err
	}
	return w.body.setTree(tree)
}

// createNew is create for an object that is not known to replace one.
func (w *write) createNew(ctx context.Context) error {
	if w.item.Role == Patch {
		return w.create(ctx)
	}
	carriedReplicas, err := w.guardAdoption(ctx)
	if err != nil {
		return err
	}
	var carried fields.Carried
	if carriedReplicas {
		carried.Add("spec", "replicas")
	}
	return w.createWith(ctx, carried)
}

// createWith creates the object, and then gives up the fields that were carried over.
func (w *write) createWith(ctx context.Context, carried fields.Carried) error {
	if err := w.create(ctx); err != nil || carried.Empty() || w.applier.DryRun {
		return err
	}
	var err error
	for range maxAttempts {
		var made *kube.Object
		made, err = w.applier.Client.Get(ctx, w.resource, w.item.Namespace, w.item.Name, kube.MetadataOnly)
		if made == nil {
			break
		}
		made, err = w.applier.patchMetadata(ctx, w.resource, made, metadataPatch{ManagedFields: carried.HandBack(made.ManagedFields, w.manager)})
		if err == nil {
			w.finish(Created, nil, made)
		}
		if !isRace(err) {
			break
		}
	}
	if err != nil {
		w.warn(fmt.Sprintf("what others had set was carried over, but its next change may reset that: %v", err))
	}
	return nil
}
