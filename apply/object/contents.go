package object

import (
	"context"
	"errors"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"keelson.io/keelson/apply/internal/crd"
	"keelson.io/keelson/apply/kube"
)

// ephemeral kinds are kept up by the cluster itself.
var ephemeral = []string{"Event", "Endpoints", "EndpointSlice", "Lease"}

// unlistable says why a hold can't name the resources that are at stake.
const unlistable = "which can't be listed as their conversion webhook fails"

// contentsOf lists the objects that would be deleted with a Namespace or a CRD.
func contentsOf(ctx context.Context, client *kube.Client, ref Ref, live *kube.Object) ([]dependent, error) {
	var selections []kube.Selection
	switch {
	case ref.Is(kube.Namespaces):
		for _, r := range namespacedKinds(client.Kinds) {
			selections = append(selections, kube.Selection{Resource: r, Namespace: ref.Name})
		}
	case ref.Is(kube.CRDs):
		definition, err := crd.Parse(live.JSON)
		if err != nil {
			return nil, err
		}
		if served := servedBy(definition); len(served) > 0 {
			selections = append(selections, kube.Selection{Resource: served[0]})
		}
	}
	found, errs := make([][]dependent, len(selections)), make([]error, len(selections))
	Parallel(len(selections), func(i int) { found[i], errs[i] = listDependents(ctx, client, selections[i]) })
	return slices.Concat(found...), errors.Join(errs...)
}

func listDependents(ctx context.Context, client *kube.Client, s kube.Selection) ([]dependent, error) {
	// Whether these hold data is in their spec.
	kind := Ref{Group: s.Resource.Group, Kind: s.Resource.Kind}
	s.Detail = kube.Detail(!kind.Is(kube.Services) && !isStatefulSet(kind))
	var found []dependent
	err := client.Each(ctx, s, func(o *kube.Object) error {
		if c := dependentOf(s.Resource, o); o.DeletionTimestamp == nil {
			c.derived = s.Namespace != "" && !c.data && isDerived(c.Ref, o)
			found = append(found, c)
		}
		return nil
	})
	// The kind has just gone, or Keelson runs with too few rights to see it.
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return nil, nil
	}
	// Waiting would not help where the webhook has gone for good, so a person is asked.
	if kube.IsFromWebhook(err) {
		return []dependent{{detail: "every " + s.Resource.Kind + ", stated or not, " + unlistable}}, nil
	}
	return found, err
}

// isDerived is true of what comes and goes by itself, and so would outdate a yes for no reason.
func isDerived(ref Ref, o *kube.Object) bool {
	return len(o.OwnerReferences) > 0 || o.Labels["owner"] == "helm" ||
		ref.Kind == "ServiceAccount" && ref.Name == "default" || ref.Is(kube.ConfigMaps) && ref.Name == "kube-root-ca.crt"
}

// namespacedKinds leaves out the kinds that can't be watched, as those store nothing.
func namespacedKinds(kinds *kube.Mapper) []kube.Resource {
	var all []kube.Resource
	for _, api := range kinds.APIs() {
		cut := strings.LastIndex(api, "/")
		if cut < 0 {
			continue
		}
		r, err := kinds.Preferred(kube.GroupOf(api[:cut]), api[cut+1:])
		if err == nil && r.Namespaced && r.Watchable && !slices.Contains(ephemeral, r.Kind) && !slices.Contains(all, r) {
			all = append(all, r)
		}
	}
	return all
}
