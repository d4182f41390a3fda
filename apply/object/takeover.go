package object

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"

	"keelson.io/keelson/apply/kube"
)

// metadataPatch is a merge patch; a nil label or annotation is removed.
type metadataPatch struct {
	ResourceVersion string                      `json:"resourceVersion,omitempty"`
	Labels          map[string]*string          `json:"labels,omitempty"`
	Annotations     map[string]*string          `json:"annotations,omitempty"`
	ManagedFields   []metav1.ManagedFieldsEntry `json:"managedFields,omitempty"`
}

func (a *Applier) patchMetadata(ctx context.Context, r kube.Resource, live *kube.Object, patch metadataPatch) (*kube.Object, error) {
	patch.ResourceVersion = live.ResourceVersion
	data, err := json.Marshal(map[string]metadataPatch{"metadata": patch})
	if err != nil {
		return nil, err
	}
	return a.Client.Call(ctx, kube.Request{Method: http.MethodPatch, Path: r.Path(live.Namespace, live.Name),
		ContentType: string(types.MergePatchType), Body: data}, kube.Whole)
}

// takeOver removes a former owner's marks, so that it can no longer prune the
// object, and makes its fields ours, so that those no longer wanted go.
func (w *write) takeOver(ctx context.Context, live *kube.Object) (*kube.Object, error) {
	patch := metadataPatch{Labels: map[string]*string{}, Annotations: map[string]*string{}}
	if w.item.Role == Owned {
		for key := range live.Labels {
			if (isK3sMark(key) || key == InstanceLabel) && !w.body.has("labels", key) {
				patch.Labels[key] = nil
			}
		}
		for key := range live.Annotations {
			foreign := isK3sMark(key) || key == FileAnnotation || key == helmNameAnnotation || key == helmNamespaceAnnotation
			if foreign && !w.body.has("annotations", key) {
				patch.Annotations[key] = nil
			}
		}
	}
	former := sets.New[string]()
	for _, e := range live.ManagedFields {
		byK3s := w.item.Role == Owned && (e.Manager == "deploy" || strings.HasPrefix(e.Manager, "deploy@"))
		byClientSide := e.Manager == w.manager && w.applier.Method != ClientSide
		if e.Operation == metav1.ManagedFieldsOperationUpdate && e.Subresource == "" && (byK3s || byClientSide) {
			former.Insert(e.Manager)
		}
	}
	if former.Len() > 0 {
		moved := &metav1.PartialObjectMetadata{ObjectMeta: *live.DeepCopy()}
		if err := csaupgrade.UpgradeManagedFields(moved, former, w.manager); err != nil {
			return nil, fmt.Errorf("take over the fields of %s: %w", strings.Join(sets.List(former), ", "), err)
		}
		patch.ManagedFields = moved.ManagedFields
	}
	if len(patch.Labels)+len(patch.Annotations)+len(patch.ManagedFields) == 0 {
		return live, nil
	}
	return w.applier.patchMetadata(ctx, w.resource, live, patch)
}
