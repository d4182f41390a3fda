package object

import (
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"keelson.io/keelson/apply/internal/fields"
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

// takeover says whose fields the write makes its own, so that those no longer wanted go.
func (w *write) takeover(live *kube.Object, clientSide bool) fields.Takeover {
	t := fields.Takeover{
		Manager:    w.manager,
		Operation:  metav1.ManagedFieldsOperationApply,
		FromOthers: w.item.Role == Owned,
		Adopting:   OwnerOf(live) != w.applier.Owner,
		// A file's own updates have had their defaults worked out anew each time. The helm CLI's have not.
		KeepDerived: func(manager string) bool {
			return w.schema() != nil && (manager != w.manager || w.applier.Owner.IsRelease())
		},
	}
	if clientSide {
		t.Operation = metav1.ManagedFieldsOperationUpdate
	}
	return t
}

// previous returns the manifest from which the object was last deployed, or nil if none is known.
// An annotation counts only where it was written by one of the managers in from.
func (w *write) previous(live *kube.Object, from []string) map[string]any {
	var data []byte
	if w.applier.Previous != nil && w.item.Role == Owned {
		data = w.applier.Previous(w.item.Ref)
	}
	if data == nil && slices.ContainsFunc(from, func(manager string) bool { return strings.HasPrefix(manager, "deploy") }) {
		data = unpackK3s(live.Annotations[k3sPrefix+"applied"])
	}
	if data == nil && slices.ContainsFunc(from, func(manager string) bool { return fields.WroteLastApplied(live.ManagedFields, manager) }) {
		data = []byte(live.Annotations[fields.LastApplied])
	}
	// A record that can't be read is as none: the managed fields still say what to remove.
	b, err := newBody(&Wanted{Ref: w.item.Ref, JSON: data})
	if err != nil {
		return nil
	}
	tree, _ := b.tree()
	delete(tree, "status")
	return tree
}

// unpackK3s reads the manifest that k3s keeps on an object, and gives nil for anything else.
func unpackK3s(annotation string) []byte {
	const largestObject = 3 << 20
	reader, err := gzip.NewReader(base64.NewDecoder(base64.RawStdEncoding, strings.NewReader(annotation)))
	if err != nil {
		return nil
	}
	data, _ := io.ReadAll(io.LimitReader(reader, largestObject))
	return data
}

// removeFormerMarks takes a former owner's marks off the merged object, so that the
// owner can no longer prune it. It reports whether there were any.
func (w *write) removeFormerMarks(merged map[string]any) bool {
	if w.item.Role != Owned {
		return false
	}
	marks := map[string][]string{
		"labels":      {InstanceLabel},
		"annotations": {FileAnnotation, helmNameAnnotation, helmNamespaceAnnotation},
	}
	meta, _ := merged["metadata"].(map[string]any)
	found := false
	for field, keys := range marks {
		entries, _ := meta[field].(map[string]any)
		for key := range entries {
			if (isK3sMark(key) || slices.Contains(keys, key)) && !w.body.has(field, key) {
				delete(entries, key)
				found = true
			}
		}
	}
	return found
}
