package object

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.io/keelson/apply/kube"
)

// maxCopiedWith bounds the copies of what goes with one object, so that they don't push out all others.
const maxCopiedWith = 500

// removal is a deletion that the guard has passed.
type removal struct {
	resource    kube.Resource
	ref         Ref
	live        *kube.Object
	with        []casualty
	verb        Verb
	propagation metav1.DeletionPropagation
	noCopy      bool
}

// remove keeps copies of the object and of what goes with it, and deletes it.
func (a *Applier) remove(ctx context.Context, r removal) error {
	if a.DryRun {
		return nil
	}
	discards, err := a.keepCopies(ctx, r)
	// The guard passed this version of the object, and no other.
	options := metav1.DeleteOptions{PropagationPolicy: &r.propagation,
		Preconditions: &metav1.Preconditions{UID: &r.live.UID, ResourceVersion: &r.live.ResourceVersion}}
	maybeDeleted := false
	if err == nil {
		err = a.Client.Delete(ctx, r.resource, r.ref.Namespace, r.ref.Name, options)
		maybeDeleted = kube.IsTransient(err) || ctx.Err() != nil
	}
	if err == nil {
		a.wrote(r.resource, r.ref, nil)
		return nil
	}
	if !maybeDeleted {
		for _, discard := range discards {
			discard()
		}
	}
	return err
}

func (a *Applier) keepCopies(ctx context.Context, r removal) (discards []func(), err error) {
	if a.KeepCopy == nil || r.noCopy {
		return nil, nil
	}
	for _, c := range dataFirst(r.with) {
		if c.Kind == "" || c.derived || len(discards) == maxCopiedWith {
			continue
		}
		resource, err := a.Client.Kinds.Preferred(c.Group, c.Kind)
		var live *kube.Object
		if err == nil {
			live, err = a.Client.As("").Get(ctx, resource, c.Namespace, c.Name, kube.Whole)
		}
		if err != nil {
			return discards, fmt.Errorf("keep a copy of %s, which would go with it: %w", c.Ref, err)
		}
		if live == nil {
			continue
		}
		discard, err := a.KeepCopy(ctx, c.Ref, live, Deleted)
		if err != nil {
			return discards, err
		}
		discards = append(discards, discard)
	}
	discard, err := a.KeepCopy(ctx, r.ref, r.live, r.verb)
	if err != nil {
		return discards, err
	}
	return append(discards, discard), nil
}

// toCopyWith lists what goes with an object that has a standing yes. That yes holds
// even where the list can't be made, as for a CRD whose conversion webhook has gone.
func (a *Applier) toCopyWith(ctx context.Context, ref Ref, live *kube.Object) []casualty {
	if a.KeepCopy == nil || a.DryRun {
		return nil
	}
	l, _ := a.deletionLoss(ctx, ref, live)
	return l.with
}
