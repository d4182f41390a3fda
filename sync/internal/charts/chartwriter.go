package charts

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/inputs"
	"keelson.io/keelson/sync/internal/reconcile"
)

// chartWriter makes one reconcile's writes to the HelmChart itself. In a dry run it writes nothing.
type chartWriter struct {
	deps        *reconcile.Deps
	cache       *kube.Cache[*api.HelmChart]
	definitions definitions
	key         kube.Key
	// latest is the newest version known to have the spec that the reconcile began
	// with. setConditions doesn't use it, and so may run beside the other methods.
	latest *api.HelmChart
}

// metadataPatch fails if the HelmChart has changed since ResourceVersion.
type metadataPatch struct {
	ResourceVersion string            `json:"resourceVersion"`
	Finalizers      []string          `json:"finalizers"`
	Annotations     map[string]string `json:"annotations,omitempty"`
}

// claim marks the HelmChart as this instance's, and adds the finalizer.
func (w *chartWriter) claim(ctx context.Context) error {
	patch := metadataPatch{Finalizers: w.latest.Finalizers}
	if !hasFinalizer(w.latest) {
		patch.Finalizers = slices.Concat(patch.Finalizers, []string{api.Finalizer})
	}
	if !claimedBy(w.latest, w.deps.Instance) {
		patch.Annotations = map[string]string{api.ClaimAnnotation: w.deps.Instance}
	}
	return w.patchMetadata(ctx, patch)
}

func (w *chartWriter) removeFinalizers(ctx context.Context, names ...string) error {
	left := slices.DeleteFunc(slices.Clone(w.latest.Finalizers), func(name string) bool { return slices.Contains(names, name) })
	if len(left) == len(w.latest.Finalizers) {
		return nil
	}
	if err := w.patchMetadata(ctx, metadataPatch{Finalizers: left}); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

func (w *chartWriter) patchMetadata(ctx context.Context, patch metadataPatch) error {
	if w.deps.Mode == reconcile.DryRun {
		return nil
	}
	patch.ResourceVersion = w.latest.ResourceVersion
	result, err := w.deps.Client.Patch(ctx, w.path(), types.MergePatchType, map[string]metadataPatch{"metadata": patch}, kube.Whole)
	if err != nil {
		return fmt.Errorf("update HelmChart %s: %w", w.key, err)
	}
	w.latest = inputs.DecodeChart(result)
	if result.DeletionTimestamp != nil && len(patch.Finalizers) == 0 {
		w.cache.Remove(w.key)
	} else {
		w.cache.Put(result)
	}
	return nil
}

func (w *chartWriter) setJobName(ctx context.Context, name string) error {
	if w.deps.Mode == reconcile.DryRun || w.latest.Status.JobName == name {
		return nil
	}
	path := w.path()
	if w.definitions.of(api.HelmCharts).hasConditions {
		path += "/status"
	}
	var value *string // null removes the field.
	if name != "" {
		value = &name
	}
	patch := map[string]map[string]*string{"status": {"jobName": value}}
	result, err := w.deps.Client.Patch(ctx, path, types.MergePatchType, patch, kube.Whole)
	if err != nil {
		return fmt.Errorf("write the HelmChart's status.jobName: %w", err)
	}
	w.cache.Put(result)
	if result.Generation == w.latest.Generation {
		w.latest = inputs.DecodeChart(result)
	}
	return nil
}

func (w *chartWriter) setConditions(ctx context.Context, conditions []api.Condition) error {
	current, exists := w.cache.Get(w.key)
	canHold := w.definitions.of(api.HelmCharts).hasConditions
	if w.deps.Mode == reconcile.DryRun || !exists || !canHold || slices.Equal(current.Status.Conditions, conditions) {
		return nil
	}
	patch := map[string]map[string][]api.Condition{"status": {"conditions": conditions}}
	result, err := w.deps.Client.Patch(ctx, w.path()+"/status", types.MergePatchType, patch, kube.Whole)
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("write the HelmChart's status: %w", err)
	}
	w.cache.Put(result)
	return nil
}

func (w *chartWriter) path() string { return api.HelmCharts.Path(w.key.Namespace, w.key.Name) }
