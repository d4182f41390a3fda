package charts

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/api"
)

// k3sFinalizers stay on a HelmChart that k3s has given up, and would block its deletion.
var k3sFinalizers = []string{"wrangler.cattle.io/on-helm-chart-remove", "wrangler.cattle.io/helm-controller"}

func isK3sFinalizer(name string) bool { return slices.Contains(k3sFinalizers, name) }

func hasFinalizer(h *api.HelmChart) bool { return slices.Contains(h.Finalizers, api.Finalizer) }

// claim says whose a HelmChart is.
type claim int

const (
	notOurs claim = iota
	ours
	claimable
	// claimableWithoutK3s is left to k3s's controller if that is present. claimOn settles it.
	claimableWithoutK3s
)

// claimOf says whether an instance has a HelmChart or may take it. policy is Options.Claim.
func claimOf(h *api.HelmChart, instance, policy string) claim {
	label := h.Labels[object.InstanceLabel]
	switch {
	case claimedBy(h, instance):
		return ours
	case isClaimed(h.Annotations) || h.DeletionTimestamp != nil:
		return notOurs
	case label == instance, label == "" && policy == "always":
		return claimable
	case label != "" || policy == "never" || instance != api.DefaultInstance:
		return notOurs
	}
	return claimableWithoutK3s
}

func isClaimed(annotations map[string]string) bool {
	_, claimed := annotations[api.ClaimAnnotation]
	_, unmanaged := annotations[api.UnmanagedAnnotation]
	return claimed || unmanaged
}

func claimedBy(h *api.HelmChart, instance string) bool {
	_, unmanaged := h.Annotations[api.UnmanagedAnnotation]
	return !unmanaged && h.Annotations[api.ClaimAnnotation] == instance
}

// claimantOf names whoever has a HelmChart.
func claimantOf(h *api.HelmChart) string {
	if _, unmanaged := h.Annotations[api.UnmanagedAnnotation]; unmanaged {
		return "nobody"
	}
	return cmp.Or(h.Annotations[api.ClaimAnnotation], "nobody")
}

// claimOn looks for k3s's controller only where that matters, as it reads every HelmChart.
func (l *Loop) claimOn(h *api.HelmChart, c catalog) claim {
	if found := claimOf(h, l.deps.Instance, l.options.Claim); found != claimableWithoutK3s {
		return found
	}
	// k3s installs the HelmChart CRD only when it runs its controller.
	_, err := l.deps.Client.Kinds.Preferred("k3s.cattle.io", "Addon")
	k3sCRD := err == nil && !l.definitions.of(api.HelmCharts).ours
	if !k3sCRD && !slices.ContainsFunc(c.all(), func(h *api.HelmChart) bool { return h.Annotations[api.ClaimAnnotation] == api.K3sClaim }) {
		return claimable
	}
	l.k3sNotice.Do(func() {
		l.deps.Log.Info().Msg("k3s's Helm controller is present, so HelmCharts that nobody has claimed are left to it; " +
			"keelson adopt takes one over, and --claim-charts=always all new ones")
	})
	return notOurs
}

// Admit puts this instance's claim on a file's HelmChart, unless another has it.
// It refuses a HelmChart or a config of which an old CRD would drop a field.
func (l *Loop) Admit(item *object.Item) error {
	if !item.Is(api.HelmCharts) {
		return checkFields[api.Overridable](item, l.definitions.of(api.HelmChartConfigs))
	}
	live := l.catalog.chart(item.Key())
	free := live == nil || !isClaimed(live.Annotations) || claimedBy(live, l.deps.Instance)
	if free && !isClaimed(item.Annotations) && item.Role == object.Owned {
		item.Marks = map[string]string{api.ClaimAnnotation: l.deps.Instance}
	}
	return checkFields[api.HelmChartSpec](item, l.definitions.of(api.HelmCharts))
}

// checkFields finds the fields of the item's spec, whose type is S, that the CRD doesn't keep.
func checkFields[S any](item *object.Item, d *definition) error {
	if d.fields == nil || d.ours {
		return nil
	}
	// Decoding and encoding leaves just the fields that are real and in use.
	var typed struct{ Spec *S }
	var used struct{ Spec map[string]json.RawMessage }
	_ = json.Unmarshal(item.JSON, &typed)
	if data, err := json.Marshal(typed); err == nil {
		_ = json.Unmarshal(data, &used)
	}
	dropped := slices.DeleteFunc(slices.Sorted(maps.Keys(used.Spec)), func(name string) bool { return d.fields[name] != nil })
	if len(dropped) == 0 {
		return nil
	}
	return fmt.Errorf("the cluster's %s CRD is too old for spec.%s and would drop it; upgrade k3s or the CRD, or do without the field",
		item.Kind, strings.Join(dropped, ", spec."))
}

// Holds reports whether a release has an object that bears its marks. It
// doesn't once the object has left its chart, or the release has gone.
func (l *Loop) Holds(ctx context.Context, key kube.Key, ref object.Ref) (bool, error) {
	if l.moves.isOffered(key, ref) {
		return false, nil
	}
	for _, driver := range []string{"", "configmap"} {
		store := release.Store{Client: l.deps.Client, Target: release.Target{Name: key.Name, Namespace: key.Namespace, Driver: driver}}
		revisions, err := store.History(ctx)
		if err != nil {
			return false, err
		}
		if len(revisions) == 0 {
			continue
		}
		newest := revisions.Newest()
		if !newest.Deployed() {
			return newest.Status != "uninstalled", nil
		}
		summary, err := store.Read(ctx, newest.Number)
		if err != nil {
			return true, err
		}
		return slices.Contains(refsOf(summary.State.Objects), ref), nil
	}
	return false, nil
}
