package object

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"keelson.io/keelson/apply/internal/crd"
	"keelson.io/keelson/apply/kube"
)

// servedBy lists a definition's resources, that of the storage version first.
func servedBy(d *crd.Definition) []kube.Resource {
	var served []kube.Resource
	for _, v := range d.Spec.Versions {
		r := kube.Resource{Group: d.Spec.Group, Version: v.Name, Kind: d.Spec.Names.Kind, Plural: d.Spec.Names.Plural,
			Namespaced: d.Spec.Scope == "Namespaced"}
		if v.Served && v.Storage {
			served = slices.Insert(served, 0, r)
		} else if v.Served {
			served = append(served, r)
		}
	}
	return served
}

// definitionLoss finds the versions and fields that live resources use and that the next CRD would drop.
func definitionLoss(ctx context.Context, client *kube.Client, live *kube.Object, nextJSON []byte) (loss, error) {
	now, err := crd.Parse(live.JSON)
	if err != nil {
		return loss{}, err
	}
	next, err := crd.Parse(nextJSON)
	if err != nil {
		return loss{}, fmt.Errorf("not a valid CustomResourceDefinition: %w", err)
	}
	// A patch may leave the versions out.
	if len(next.Spec.Versions) == 0 || len(next.Lacks(now)) == 0 && next.Storage().Name == now.Storage().Name {
		return loss{}, nil
	}
	all, users, lost := sets.New[string](), map[types.UID]dependent{}, map[types.UID]sets.Set[string]{}
	for _, r := range servedBy(now) {
		drops, err := dropsOf(now, next, r)
		if err != nil {
			return loss{}, err
		}
		err = client.Each(ctx, kube.Selection{Resource: r}, func(o *kube.Object) error {
			dropped, err := drops(o)
			if len(dropped) > 0 {
				users[o.UID], lost[o.UID] = dependentOf(r, o), lost[o.UID].Union(sets.New(dropped...))
				all.Insert(dropped...)
			}
			return err
		})
		if kube.IsFromWebhook(err) {
			// The digest binds a yes to this definition, as the fields that it drops are not known.
			return loss{why: "the new definition may drop what live resources use, " + unlistable,
				with: []dependent{{detail: "definition " + digest(string(nextJSON))}}}, nil
		}
		if err != nil {
			return loss{}, fmt.Errorf("check what its resources would lose: %w", err)
		}
	}
	if all.Len() == 0 {
		return loss{}, nil
	}
	l := loss{why: "the new definition drops " + abridge(sets.List(all), ", ") + ", which live resources use"}
	for uid, c := range users {
		c.detail = strings.Join(sets.List(lost[uid]), ",")
		l.with = append(l.with, c)
	}
	return l, nil
}

// dropsOf returns a function that says what a resource, read as r, would lose.
func dropsOf(now, next *crd.Definition, r kube.Resource) (func(*kube.Object) ([]string, error), error) {
	var pruners []crd.Pruner
	kept, stored := next.Served(r.Version), r.Version == now.Storage().Name
	if kept != nil {
		pruner, err := crd.NewPruner(kept)
		if err != nil {
			return nil, err
		}
		pruners = append(pruners, pruner)
	}
	// With no webhook to convert it, a resource's next write keeps only what the storage version knows.
	if stored && !next.ConvertsByWebhook() {
		pruner, err := crd.NewPruner(next.Storage())
		if err != nil {
			return nil, err
		}
		pruners = append(pruners, pruner)
	}
	writtenIn := func(e metav1.ManagedFieldsEntry) bool { return e.APIVersion == r.APIVersion() }
	return func(o *kube.Object) ([]string, error) {
		var dropped []string
		if kept == nil && (stored || slices.ContainsFunc(o.ManagedFields, writtenIn)) {
			dropped = append(dropped, "version "+r.Version)
		}
		var resource map[string]any
		if err := o.Into(&resource); err != nil {
			return nil, err
		}
		for _, prune := range pruners {
			dropped = append(dropped, prune(resource)...)
		}
		return dropped, nil
	}, nil
}
