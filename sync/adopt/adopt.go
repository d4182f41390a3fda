// Package adopt takes HelmCharts over from k3s's controller, and describes a
// release that the helm CLI made as a HelmChart.
package adopt

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"keelson.io/keelson/apply/job"
	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/source/chart"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/inputs"
)

// manager owns the fields that are written here, so that no file's next apply removes them.
const manager = "keelson-adopt"

// rke2Prefixes begin the keys that RKE2 adds to spec.set in its own copy of a file.
var rke2Prefixes = []string{
	"global.cluster", "global.serviceCIDR", "global.rke2", "global.systemDefault", "global.cattle.", "global.prime.",
}

// Adopter works on one cluster for one Keelson instance.
type Adopter struct {
	Client   *kube.Client
	Store    *chart.Store
	Instance string
	// DryRun says each step and takes none.
	DryRun bool
	// Say is given each step as it is taken, and each thing left to the user.
	Say func(line string)
}

// Charts lists the cluster's HelmCharts, by namespace and name. TakeOver refuses those that can't be decoded.
func (a *Adopter) Charts(ctx context.Context) ([]*api.HelmChart, error) {
	var all []*api.HelmChart
	err := a.Client.Each(ctx, kube.Selection{Resource: api.HelmCharts}, func(o *kube.Object) error {
		all = append(all, inputs.SalvageChart(o))
		return nil
	})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	slices.SortFunc(all, func(a, b *api.HelmChart) int { return cmp.Compare(a.Key().String(), b.Key().String()) })
	return all, nil
}

// IsK3s reports whether k3s's controller has claimed the HelmChart.
func IsK3s(h *api.HelmChart) bool {
	_, unmanaged := h.Annotations[api.UnmanagedAnnotation]
	return !unmanaged && h.Annotations[api.ClaimAnnotation] == api.K3sClaim
}

func (a *Adopter) refusal(h *api.HelmChart) error {
	claim, claimed := h.Annotations[api.ClaimAnnotation]
	_, unmanaged := h.Annotations[api.UnmanagedAnnotation]
	switch {
	case unmanaged:
		return fmt.Errorf("it is annotated %s; remove that first, from its file too", api.UnmanagedAnnotation)
	case claimed && claim != api.K3sClaim && claim != a.Instance:
		return fmt.Errorf("it is claimed by %q, not by k3s; remove its annotation %s first", claim, api.ClaimAnnotation)
	case inputs.Unreadable(h) != nil:
		return fmt.Errorf("%w; correct that first", inputs.Unreadable(h))
	case h.Spec.HelmVersion != "" && h.Spec.HelmVersion != "v3":
		return fmt.Errorf("it has helmVersion %s; %s", h.Spec.HelmVersion, release.MigrateFromHelm2)
	case h.DeletionTimestamp != nil && claim != a.Instance:
		return fmt.Errorf("it is being deleted; to have Keelson finish that, annotate it %s=%s", api.ClaimAnnotation, a.Instance)
	}
	return nil
}

func (a *Adopter) step(would, did, format string, args ...any) {
	if a.DryRun {
		did = "would " + would
	}
	a.Say(did + " " + fmt.Sprintf(format, args...))
}

// TakeOver moves a HelmChart from k3s's controller to Keelson's, and touches
// none of its release's objects. Run again, it finishes what was interrupted.
func (a *Adopter) TakeOver(ctx context.Context, h *api.HelmChart) error {
	if err := a.refusal(h); err != nil {
		return err
	}
	runner := job.Runner{Client: a.Client, Chart: h.Key()}
	if h.Annotations[api.ClaimAnnotation] == a.Instance {
		a.Say("is Keelson's already")
	} else if err := a.claimWhenIdle(ctx, runner); err != nil {
		return err
	}
	cleared, err := runner.ClearK3s(ctx, a.DryRun)
	for _, ref := range cleared {
		a.step("delete", "deleted", "k3s's %s", ref)
	}
	if err != nil {
		return err
	}
	if _, _, err := a.Store.LocalDigest(inputs.RequestFor(h)); err != nil {
		a.Say("note: " + err.Error())
	}
	if addon := h.Annotations["objectset.rio.cattle.io/owner-name"]; addon != "" {
		a.Say("note: k3s still applies it, as part of Addon " + addon + "; move that file to Keelson's directory")
	}
	return nil
}

func (a *Adopter) claimWhenIdle(ctx context.Context, runner job.Runner) error {
	for {
		if err := a.awaitJobs(ctx, runner); err != nil {
			return err
		}
		o, err := a.Client.Get(ctx, api.HelmCharts, runner.Chart.Namespace, runner.Chart.Name, kube.Whole)
		if o == nil {
			return cmp.Or(err, errors.New("it has been deleted meanwhile"))
		}
		h := inputs.DecodeChart(o)
		err = a.refusal(h)
		if err == nil {
			err = a.claim(ctx, h)
		}
		// k3s has changed it, and may have begun another Job.
		if !apierrors.IsConflict(err) || !kube.IsTransient(err) {
			return err
		}
	}
}

func (a *Adopter) awaitJobs(ctx context.Context, runner job.Runner) error {
	jobs, err := runner.Find(ctx)
	if err != nil {
		return err
	}
	for _, found := range jobs {
		if a.DryRun && !found.Finished {
			a.Say("would wait for Job " + found.Name)
		} else if err := runner.Await(ctx, found, func() { a.Say("waiting for Job " + found.Name) }); err != nil {
			return fmt.Errorf("its Job %s is still at work, so nothing was changed: %w; try again, or delete the Job", found.Name, err)
		}
	}
	return nil
}

// claim makes one write of the claim, so that the HelmChart always has one controller.
func (a *Adopter) claim(ctx context.Context, h *api.HelmChart) error {
	store := release.Store{Client: a.Client, Target: inputs.TargetOf(h)}
	history, err := store.History(ctx)
	if err != nil {
		return err
	}
	if err := a.keepInjected(ctx, h); err != nil {
		return err
	}
	type metadata struct {
		ResourceVersion string            `json:"resourceVersion"`
		Annotations     map[string]string `json:"annotations"`
		Finalizers      []string          `json:"finalizers"`
	}
	patch := metadata{ResourceVersion: h.ResourceVersion, Annotations: map[string]string{api.ClaimAnnotation: a.Instance},
		Finalizers: slices.DeleteFunc(h.Finalizers, func(name string) bool { return strings.HasPrefix(name, "wrangler.cattle.io/") })}
	state := "it has no release yet"
	if newest := history.Newest(); newest.Deployed() {
		patch.Annotations[api.AdoptedAnnotation] = strconv.Itoa(newest.Number)
		state = fmt.Sprintf("revision %d stands until its chart or values differ", newest.Number)
	} else if len(history) > 0 {
		state = fmt.Sprintf("revision %d is %s, and Keelson repairs it in place", newest.Number, newest.Status)
	}
	if err := a.patch(ctx, h, types.MergePatchType, map[string]metadata{"metadata": patch}); err != nil {
		return err
	}
	a.step("claim", "claimed", "it for %s; %s", a.Instance, state)
	return nil
}

// keepInjected becomes a second owner of the values that RKE2 added, which then
// outlast a copy of the file that lacks them.
func (a *Adopter) keepInjected(ctx context.Context, h *api.HelmChart) error {
	injected := maps.Clone(h.Spec.Set)
	maps.DeleteFunc(injected, func(key string, _ intstr.IntOrString) bool {
		return !slices.ContainsFunc(rke2Prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
	})
	if len(injected) == 0 || h.Annotations["rke2.cattle.io/inject-cluster-config"] == "false" {
		return nil
	}
	kept := api.HelmChart{TypeMeta: typeMeta, Spec: api.HelmChartSpec{Set: injected},
		ObjectMeta: metav1.ObjectMeta{Namespace: h.Namespace, Name: h.Name, ResourceVersion: h.ResourceVersion}}
	if err := a.patch(ctx, h, types.ApplyPatchType, kept); err != nil {
		return err
	}
	a.step("keep", "kept", "the values that RKE2 set: %s", strings.Join(slices.Sorted(maps.Keys(injected)), ", "))
	return nil
}

var typeMeta = metav1.TypeMeta{APIVersion: api.HelmCharts.APIVersion(), Kind: api.HelmCharts.Kind}

// patch leaves the new resourceVersion in h.
func (a *Adopter) patch(ctx context.Context, h *api.HelmChart, how types.PatchType, body any) error {
	data, err := json.Marshal(body)
	if err != nil || a.DryRun {
		return err
	}
	result, err := a.Client.Call(ctx, kube.Request{Method: http.MethodPatch, Path: api.HelmCharts.Path(h.Namespace, h.Name),
		Query: url.Values{"fieldManager": {manager}}, ContentType: string(how), Body: data}, kube.MetadataOnly)
	if err == nil {
		h.ResourceVersion = result.ResourceVersion
	}
	return err
}
