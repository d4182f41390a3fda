package object

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.io/keelson/apply/kube"
)

// maxCopiedWith bounds the copies of what goes with one object, so that they don't push out all others.
const maxCopiedWith = 500

// AdmissionGroup has the kinds that configure admission. No webhook is ever asked about them.
const AdmissionGroup = "admissionregistration.k8s.io"

// The API server heeds a deleted admission configuration for a moment longer, so a late copy takes several tries.
const (
	lateCopyTries = 5
	lateCopyPause = 200 * time.Millisecond
)

// removal is a deletion that the guard has passed.
type removal struct {
	resource    kube.Resource
	ref         Ref
	live        *kube.Object
	with        []dependent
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
	// An admission configuration may be what refuses its own copy.
	copyLate := err != nil && r.ref.Group == AdmissionGroup
	if copyLate {
		err = nil
	}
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
		if copyLate {
			a.keepLateCopy(ctx, r)
		}
		return nil
	}
	if !maybeDeleted {
		for _, discard := range discards {
			discard()
		}
	}
	return err
}

// keepLateCopy copies an object that has just been deleted, if it can.
func (a *Applier) keepLateCopy(ctx context.Context, r removal) {
	for range lateCopyTries {
		if kube.Sleep(ctx, lateCopyPause) != nil {
			return
		}
		if _, err := a.KeepCopy(ctx, r.ref, r.live, r.verb); err == nil {
			return
		}
	}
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
func (a *Applier) toCopyWith(ctx context.Context, ref Ref, live *kube.Object) []dependent {
	if a.KeepCopy == nil || a.DryRun {
		return nil
	}
	l, _ := a.deletionLoss(ctx, ref, live)
	return l.with
}
