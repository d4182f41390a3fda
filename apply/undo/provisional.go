package undo

import (
	"cmp"
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
)

// KeepInCase copies the objects before a writer that can keep no copies goes to work: a Job
// with a tenant's rights. Such a writer must not be able to forge what an administrator would
// restore. The objects are read with the rights of s.Client. Confirm ends what this begins.
func (s Store) KeepInCase(ctx context.Context, refs []object.Ref) error {
	if s.Keep <= 0 {
		return nil
	}
	errs := make([]error, len(refs))
	object.Parallel(len(refs), func(i int) {
		live, err := lookUp(ctx, s.Client, refs[i], kube.Whole)
		if live != nil && live.DeletionTimestamp == nil {
			_, err = s.save(ctx, Copy{Ref: refs[i], Action: object.Deleted, Provisional: true}, live)
		}
		// What the account can't read, its applier can't delete.
		if live != nil || !apierrors.IsForbidden(err) {
			errs[i] = err
		}
	})
	return cmp.Or(errs...)
}

// Confirm keeps the HelmChart's provisional copies of the objects that went, and drops the others.
func (s Store) Confirm(ctx context.Context) error {
	if s.Keep <= 0 {
		return nil
	}
	copies, err := s.all(ctx)
	if err != nil {
		return err
	}
	copies = slices.DeleteFunc(copies, func(c Copy) bool { return !c.Provisional || c.HelmChart != s.HelmChart })
	errs := make([]error, len(copies))
	object.Parallel(len(copies), func(i int) { errs[i] = s.confirm(ctx, copies[i]) })
	return cmp.Or(errs...)
}

func (s Store) confirm(ctx context.Context, c Copy) error {
	live, err := lookUp(ctx, s.client(), c.Ref, kube.MetadataOnly)
	switch {
	case err != nil:
		return err
	case stays(c, live):
		return s.remove(ctx, c)
	case live != nil && live.UID != c.UID:
		c.Action = object.Replaced
	}
	c.Provisional = false
	patch := metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Annotations: c.annotations()}}
	_, err = s.client().Patch(ctx, kube.Secrets.Path(s.Namespace, s.secretName(c.UID, 0)), types.MergePatchType, patch, kube.MetadataOnly)
	return err
}

func stays(c Copy, live *kube.Object) bool {
	return live != nil && live.UID == c.UID && live.DeletionTimestamp == nil
}
