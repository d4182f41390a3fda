package release

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	helm "helm.sh/helm/v3/pkg/release"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
)

// check refuses, before anything is written, a revision with a kind that the
// cluster lacks or an object that is somebody else's.
func (o *operation) check(ctx context.Context) error {
	if o.namespaceAbsent {
		// It may have been made during the rendering.
		if _, err := o.checkNamespace(ctx); err != nil {
			return err
		}
	}
	o.items = make([]object.Item, len(o.parts))
	outcomes := make([]object.Outcome, len(o.parts))
	object.Parallel(len(o.parts), func(i int) {
		p := &o.parts[i]
		o.items[i] = object.Item{Wanted: p.Wanted}
		if p.JSON == nil {
			return
		}
		resource, err := o.req.Client.Kinds.Resolve(p.APIVersion, p.Kind)
		kindIsNew := err != nil && o.defined[p.APIVersion+"/"+p.Kind]
		namespaceIsNew := err == nil && o.namespaceAbsent && p.Namespace == o.req.Namespace
		if kindIsNew || namespaceIsNew {
			o.items[i].New = true
			return
		}
		if err == nil && (!o.past.objects[p.Ref] || o.past.leftovers[p.Ref]) {
			var live *kube.Object
			live, err = o.req.Client.Get(ctx, resource, p.Namespace, p.Name, kube.MetadataOnly)
			o.items[i].New = live == nil
			if live != nil && object.OwnerOf(live) != o.req.owner() {
				err = o.claim(ctx, &p.Wanted, live)
			}
		}
		if err != nil {
			outcomes[i] = object.Outcome{Ref: p.Ref, Where: p.Where}.With(err)
		}
	})
	err := undone(outcomes)
	var unknown *kube.UnknownKindError
	if o.req.DryRun && errors.As(err, &unknown) {
		return nil // Another file or chart of the same sync may bring the kind.
	}
	return err
}

// claim admits an object that is provably this release's: one that nobody
// else has marked and that its records list.
func (o *operation) claim(_ context.Context, w *object.Wanted, live *kube.Object) error {
	holder := object.OwnerOf(live)
	_, isHook := live.Annotations[helm.HookAnnotation]
	_, wantsHook := w.Annotations[helm.HookAnnotation]
	byHelm := func(e metav1.ManagedFieldsEntry) bool { return e.Manager == o.req.owner().Manager() }
	switch {
	case holder == o.req.owner(), o.req.TakeOwnership, o.req.isOffered(w.Ref, holder):
		return nil
	case holder != object.Owner{}:
	case o.past.objects[w.Ref], o.past.madeHooks[w.Ref], isHook && wantsHook:
		return nil
	case o.past.hooks[w.Ref] && (isHook || slices.ContainsFunc(live.ManagedFields, byHelm)):
		return nil
	case o.req.CreateNamespace && w.Is(kube.Namespaces) && w.Name == o.req.Namespace:
		return nil
	}
	return &object.ConflictError{Claimant: o.req.owner().String(), Holder: holder.String(),
		Hint: "rename or remove one of them, or set takeOwnership: true in the HelmChart"}
}

// checkSize refuses a revision whose record could not be stored once finished.
func (o *operation) checkSize(encoded string) error {
	if size := len(encoded) + 4096 + 24*len(o.parts); size > maxStored {
		return fmt.Errorf("the release would take %.1f MiB, over the limit of %d MiB for Helm's record of it, so nothing was applied; "+
			"move large files or CRDs out of the chart, or split it", math.Ceil(float64(size)/(1<<20)*10)/10, maxStored>>20)
	}
	return nil
}
