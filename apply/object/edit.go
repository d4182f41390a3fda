package object

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"

	"keelson.io/keelson/apply/internal/fields"
	"keelson.io/keelson/apply/kube"
)

// edit is the plan for changing one live object into the wanted one.
type edit struct {
	live *kube.Object
	// current and wanted are the live object and the body, decoded.
	current, wanted map[string]any
	// clientSide is true where no server-side apply follows.
	clientSide bool

	takeover fields.Takeover
	// from are the managers whose fields are taken over, and entries the managed fields after that.
	from    []string
	entries []metav1.ManagedFieldsEntry
	// keepsReplicas leaves the count to an autoscaler.
	keepsReplicas bool

	merge  fields.Merge
	merged fields.Merged
	// needsPatch is true where a server-side apply alone would not give the merged object.
	needsPatch bool
}

// planEdit works out what the object should become. It writes nothing.
func (w *write) planEdit(ctx context.Context, live *kube.Object, clientSide bool) (*edit, error) {
	e := &edit{live: live, clientSide: clientSide, entries: live.ManagedFields}
	var err error
	e.wanted, err = w.body.tree()
	if err != nil {
		return nil, err
	}
	if err := live.Into(&e.current); err != nil {
		return nil, err
	}
	e.merge = fields.Merge{Manager: w.manager, Schema: w.schema(), NullDeletes: clientSide,
		UpdatesYield: w.applier.Owner.IsRelease(), Ignored: w.ignored()}
	if w.item.Role == Patch {
		e.remerge()
		return e, nil
	}

	e.takeover = w.takeover(live, clientSide)
	e.entries, e.from = e.takeover.Plan(live.ManagedFields)
	if annotated := w.annotatedEntries(live); annotated != nil {
		e.entries = annotated
	}
	hasWritten := slices.ContainsFunc(live.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == w.manager })
	if clientSide || len(e.from) > 0 || !hasWritten {
		e.merge.Previous = w.previous(live, e.from)
	}
	e.remerge()
	if e.dropsReplicas() {
		e.keepsReplicas, err = w.isAutoscaled(ctx)
		if err != nil {
			return nil, err
		}
	}
	if e.keepsReplicas && e.statesNullReplicas() {
		if err := w.omitReplicas(); err != nil {
			return nil, err
		}
	}
	if e.keepsReplicas {
		e.leaveReplicas()
	}
	marked := w.removeFormerMarks(e.merged.Object)
	e.needsPatch = clientSide || marked || len(e.from) > 0 || e.keepsReplicas || e.merged.BeyondApply
	return e, nil
}

// takenOver is the live object with the managed fields that the takeover leaves.
func (e *edit) takenOver() *kube.Object {
	o := *e.live
	o.ManagedFields = e.entries
	return &o
}

func (e *edit) remerge() {
	e.merge.Entries = e.entries
	e.merged = e.merge.Into(e.current, e.wanted)
}

// entriesFor is entries for a later version of the object, in which only a status has changed.
func (e *edit) entriesFor(live *kube.Object) []metav1.ManagedFieldsEntry {
	entries, _ := e.takeover.Plan(live.ManagedFields)
	if e.keepsReplicas {
		entries = fields.Disown(entries, e.merge.Manager, "spec", "replicas")
	}
	return entries
}

// schema is nil unless the kind is built in.
func (w *write) schema() strategicpatch.LookupPatchMeta {
	typed, err := scheme.Scheme.New(schema.FromAPIVersionAndKind(w.item.APIVersion, w.item.Kind))
	if err != nil {
		return nil
	}
	meta, err := strategicpatch.NewPatchMetaFromStruct(typed)
	if err != nil {
		return nil
	}
	return meta
}
