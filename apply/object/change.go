package object

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"keelson.io/keelson/apply/internal/fields"
	"keelson.io/keelson/apply/kube"
)

// change carries out an edit. Most take one server-side apply. The others take one patch, which a dry
// run can show and which leaves no state in between for a controller to act on.
func (w *write) change(ctx context.Context, e *edit, condition string) (*kube.Object, error) {
	if e.clientSide {
		return w.patchClear(ctx, e)
	}
	// Ahead of a patch, the apply only shows whether the server takes the body as one.
	result, err := w.apply(ctx, applyOptions{condition: condition, dryRun: e.needsPatch})
	switch {
	case w.item.Role == Patch, !e.needsPatch && (err == nil || verdictOf(err) == fields.ValidIfNew):
		return result, err
	case w.fallsBack(err):
		plain, err := w.planEdit(ctx, e.live, true)
		if err != nil {
			return nil, err
		}
		return w.patchClear(ctx, plain)
	case err != nil && !apierrors.IsInvalid(err) && !conflictsOnlyWith(err, e.from):
		return nil, err
	}
	result, err = w.patchClear(ctx, e)
	if err != nil || w.applier.DryRun {
		return result, err
	}
	return w.claimStated(ctx)
}

func conflictsOnlyWith(err error, managers []string) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) || !apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict) {
		return false
	}
	return !slices.ContainsFunc(status.Status().Details.Causes, func(cause metav1.StatusCause) bool {
		return !slices.ContainsFunc(managers, func(manager string) bool {
			return strings.HasPrefix(cause.Message, "conflict with "+strconv.Quote(manager))
		})
	})
}

func verdictOf(err error) fields.Verdict {
	switch {
	case err == nil:
		return fields.Valid
	case immutableFields(err) != "":
		return fields.ValidIfNew
	}
	return fields.Invalid
}

// patchClear writes the merged object, less any unstated fields that make it invalid.
func (w *write) patchClear(ctx context.Context, e *edit) (*kube.Object, error) {
	result, refusal := w.patch(ctx, e, e.merged.Object)
	if !apierrors.IsInvalid(refusal) || verdictOf(refusal) == fields.ValidIfNew {
		return result, refusal
	}
	cleared, paths, err := fields.Clear(e.merged.Object, e.wanted, w.judge(ctx, e))
	if err != nil {
		return nil, err
	}
	if len(paths) == 0 {
		return w.patchDefaults(ctx, e, refusal)
	}
	return w.patch(ctx, e, cleared)
}

// patchDefaults gives the unstated fields that the server refused the values of a new object.
// Removing such a field is no help where the server fills it in again from the old object.
func (w *write) patchDefaults(ctx context.Context, e *edit, refusal error) (*kube.Object, error) {
	var fresh map[string]any
	if created := w.tryCreate(ctx); created == nil || created.Into(&fresh) != nil {
		return nil, refusal
	}
	renewed, ok := fields.Renew(e.merged.Object, e.wanted, fresh, invalidPaths(refusal))
	if !ok {
		return nil, refusal
	}
	return w.patch(ctx, e, renewed)
}

func invalidPaths(err error) []string {
	var paths []string
	for _, cause := range invalidCauses(err) {
		paths = append(paths, cause.Field)
	}
	return paths
}

// judge checks objects by dry runs.
func (w *write) judge(ctx context.Context, e *edit) fields.Judge {
	ctx = withoutWarnings(ctx)
	return func(object map[string]any) (fields.Verdict, []string, error) {
		req, err := w.mergePatch(fields.Patch(e.current, object))
		if err != nil {
			return fields.Invalid, nil, err
		}
		req.Query.Set("dryRun", metav1.DryRunAll)
		_, err = w.applier.Client.Call(ctx, req, kube.MetadataOnly)
		if kube.IsTransient(err) {
			return fields.Invalid, nil, err
		}
		return verdictOf(err), invalidPaths(err), nil
	}
}

// withoutWarnings is for a trial, whose warnings are about an object that will not be written.
func withoutWarnings(ctx context.Context) context.Context {
	return kube.WithWarnings(ctx, func(string) {})
}

// patch turns the live object into next, and takes over the fields of former deployers.
func (w *write) patch(ctx context.Context, e *edit, next map[string]any) (*kube.Object, error) {
	patch := fields.Patch(e.current, next)
	meta, _ := patch["metadata"].(map[string]any)
	if meta == nil {
		meta = map[string]any{}
	}
	patch["metadata"] = meta
	live := e.live
	for attempt := 1; ; attempt++ {
		meta["resourceVersion"] = live.ResourceVersion
		if entries := e.entriesFor(live); len(entries) > 0 {
			meta["managedFields"] = entries
		}
		req, err := w.mergePatch(patch)
		if err != nil {
			return nil, err
		}
		result, refusal := w.applier.Client.Call(ctx, req, w.detail())
		if !isRace(refusal) || attempt == maxAttempts {
			return result, refusal
		}
		// A rollout writes the status again and again, and that does not outdate the edit.
		// The guard does read the status, so an object that is at risk is judged again.
		live, err = w.applier.Client.Get(ctx, w.resource, w.item.Namespace, w.item.Name, kube.Whole)
		if err != nil {
			return nil, err
		}
		if live == nil || live.UID != e.live.UID || !sameContent(e.live, live) || isAtRisk(w.item.Ref, live) {
			return nil, refusal
		}
	}
}

func (w *write) mergePatch(patch map[string]any) (kube.Request, error) {
	data, err := json.Marshal(patch)
	req := w.request(http.MethodPatch, w.item.Name, data)
	req.ContentType = string(types.MergePatchType)
	return req, err
}

// claimStated follows a patch, and changes no content. It leaves the manager with just the fields that
// the body states, as after a plain apply: the patch has also claimed the defaults that came with it.
func (w *write) claimStated(ctx context.Context) (*kube.Object, error) {
	live, err := w.apply(ctx, applyOptions{force: true})
	if err != nil {
		return nil, err
	}
	byPatch := func(e metav1.ManagedFieldsEntry) bool {
		return e.Manager == w.manager && e.Operation == metav1.ManagedFieldsOperationUpdate && e.Subresource == ""
	}
	for attempt := 1; slices.ContainsFunc(live.ManagedFields, byPatch); attempt++ {
		patch := metadataPatch{ManagedFields: slices.DeleteFunc(slices.Clone(live.ManagedFields), byPatch)}
		result, refusal := w.applier.patchMetadata(ctx, w.resource, live, patch)
		if !isRace(refusal) || attempt == maxAttempts {
			return result, refusal
		}
		live, err = w.applier.Client.Get(ctx, w.resource, w.item.Namespace, w.item.Name, w.detail())
		if live == nil {
			return nil, cmp.Or(err, refusal)
		}
	}
	return live, nil
}
