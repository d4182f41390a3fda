package release

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	helm "helm.sh/helm/v3/pkg/release"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
)

// hookEdit is what became of one of a revision's objects while its post- hooks ran.
type hookEdit struct {
	object.Ref `json:",inline"`
	Fields     []string `json:"fields,omitempty"`
	Deleted    bool     `json:"deleted,omitempty"`
}

// noteHookEdits records how the objects now differ from the manifest that was just applied.
func (o *operation) noteHookEdits(ctx context.Context) {
	o.record.note.HookEdits = nil
	mayEdit := func(h parsedHook) bool {
		return h.runs() || slices.ContainsFunc(h.parts, func(p part) bool { return o.states(p.Ref) })
	}
	if o.req.DryRun || !slices.ContainsFunc(o.hooksFor(o.phase().after), mayEdit) {
		return
	}
	// The manifest has parsed before. It is parsed again for the objects that needed no applying.
	parts, _ := parseManifest(o.req.Client.Kinds, o.record.manifest, "", o.req.Namespace)
	drifts, errs := make([]object.Drift, len(parts)), make([]error, len(parts))
	object.Parallel(len(parts), func(i int) { drifts[i], errs[i] = o.applier.Drift(ctx, object.Item{Wanted: parts[i].Wanted}) })
	for i, p := range parts {
		if errs[i] != nil {
			// To fail the revision would run its hooks again.
			o.warn(p.String() + ": it can't be read, so what a hook wrote to it counts as drift: " + errs[i].Error())
		} else if !drifts[i].None() {
			o.record.note.HookEdits = append(o.record.note.HookEdits, hookEdit{Ref: p.Ref, Fields: drifts[i].Fields, Deleted: drifts[i].Missing})
		}
	}
}

// states reports whether the revision's manifest has the object.
func (o *operation) states(ref object.Ref) bool {
	return slices.ContainsFunc(o.record.note.Objects, func(e Entry) bool { return e.Ref == ref })
}

// Maintained returns the objects of a revision as drift is measured against them.
// The fields that its own hooks wrote are ignored, and the objects that they deleted left out.
func (r *Request) Maintained(ctx context.Context, revision int) (map[object.Ref]object.Item, error) {
	rec, err := r.load(ctx, revision)
	if err != nil {
		return nil, err
	}
	parts, err := parseManifest(r.Client.Kinds, rec.manifest, "", r.Namespace)
	if err != nil {
		return nil, err
	}
	items := make(map[object.Ref]object.Item, len(parts))
	for _, p := range parts {
		items[p.Ref] = object.Item{Wanted: p.Wanted}
	}
	edits, err := r.hookEditsOf(ctx, rec, parts)
	for _, edit := range edits {
		item, stated := items[edit.Ref]
		if !stated || edit.Deleted {
			delete(items, edit.Ref)
			continue
		}
		annotations := map[string]string{}
		maps.Copy(annotations, item.Annotations)
		annotations[object.IgnoreAnnotation] += "," + strings.Join(edit.Fields, ",")
		item.Annotations = annotations
		items[edit.Ref] = item
	}
	return items, err
}

// hookEditsOf goes by the time of each edit where the helm CLI made the revision, and so left no note.
func (r *Request) hookEditsOf(ctx context.Context, rec *record, parts []part) ([]hookEdit, error) {
	if rec.note != nil && rec.Ours() {
		return rec.note.HookEdits, nil
	}
	ran := slices.DeleteFunc(slices.Clone(rec.hooks), func(h *helm.Hook) bool {
		return h.LastRun.Phase != helm.HookPhaseSucceeded || h.Kind != kube.Jobs.Kind && h.Kind != kube.Pods.Kind
	})
	if len(ran) == 0 {
		return nil, nil
	}
	var edits []hookEdit
	for _, p := range parts {
		times, err := r.applier().EditTimes(ctx, object.Item{Wanted: p.Wanted})
		if err != nil && kube.IsTransient(err) {
			return nil, err
		}
		byHook := slices.DeleteFunc(slices.Sorted(maps.Keys(times)), func(field string) bool {
			return !slices.ContainsFunc(ran, func(h *helm.Hook) bool { return wasRunning(h, times[field]) })
		})
		if len(byHook) > 0 {
			edits = append(edits, hookEdit{Ref: p.Ref, Fields: byHook})
		}
	}
	return edits, nil
}

// wasRunning allows for the API server's keeping whole seconds.
func wasRunning(hook *helm.Hook, at time.Time) bool {
	return !at.Before(hook.LastRun.StartedAt.Time.Truncate(time.Second)) && !at.After(hook.LastRun.CompletedAt.Time)
}
