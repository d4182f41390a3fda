// Package records reads and writes Keelson's records in the cluster.
package records

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/packed"
)

// Table is the records of one kind. What it returns is shared: copy the
// status before changing it.
type Table[S any] struct {
	*kube.Cache[*api.Record[S]]
	client   *kube.Client
	resource kube.Resource
	instance string
}

// Open follows an instance's records until ctx ends.
func Open[S any](
	ctx context.Context, client *kube.Client, resource kube.Resource, instance string, changed func(kube.Change[*api.Record[S]]),
) *Table[S] {
	selection := kube.Selection{Resource: resource, Labels: object.InstanceLabel + "=" + instance}
	cache := kube.NewCache(ctx, client, selection, decode[S], changed)
	return &Table[S]{Cache: cache, client: client, resource: resource, instance: instance}
}

func decode[S any](o *kube.Object) (*api.Record[S], bool) {
	var content struct {
		Spec   api.Spec `json:"spec"`
		Status S        `json:"status"`
	}
	// A status that was edited out of shape still yields its other fields.
	_ = o.Into(&content)
	_ = packed.Unpack(o.JSON, &content.Status)
	meta := metav1.ObjectMeta{Name: o.Name, UID: o.UID, ResourceVersion: o.ResourceVersion, CreationTimestamp: o.CreationTimestamp}
	meta.Annotations = o.Annotations
	return &api.Record[S]{TypeMeta: o.TypeMeta, ObjectMeta: meta, Spec: content.Spec, Status: content.Status}, true
}

// Named returns the record, or nil.
func (t *Table[S]) Named(name string) *api.Record[S] {
	record, _ := t.Get(kube.Key{Name: name})
	return record
}

type patchStep struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// Write is one change to a record.
type Write[S any] struct {
	Name string
	// Old is the record as it was read, or nil.
	Old    *api.Record[S]
	Status S
	// FirstSpec is used only if Old is nil.
	FirstSpec api.Spec
	// Exclusive fails if the record has changed since Old was read.
	Exclusive bool
	// Approved, if not nil, replaces the approvals.
	Approved []string
}

// Save writes the status, and leaves a spec that was edited meanwhile as it is.
func (t *Table[S]) Save(ctx context.Context, w Write[S]) (*api.Record[S], error) {
	status, err := packed.Marshal(w.Status)
	if err != nil {
		return nil, err
	}
	var result *kube.Object
	if w.Old == nil {
		record := api.Record[json.RawMessage]{
			TypeMeta:   metav1.TypeMeta{APIVersion: t.resource.APIVersion(), Kind: t.resource.Kind},
			ObjectMeta: metav1.ObjectMeta{Name: w.Name, Labels: map[string]string{object.InstanceLabel: t.instance}},
			Spec:       w.FirstSpec,
			Status:     status,
		}
		result, err = t.client.Create(ctx, t.resource, "", record, kube.Whole)
	} else {
		// One empty entry makes the API server stop tracking who set each field,
		// which would double a record's size and the cost of each write.
		steps := []patchStep{{"add", "/status", status}, {"add", "/metadata/managedFields", []struct{}{{}}}}
		if w.Exclusive || w.Approved != nil {
			steps = append(steps, patchStep{"add", "/metadata/resourceVersion", w.Old.ResourceVersion})
		}
		if w.Approved != nil {
			spec := w.Old.Spec
			spec.Approved = w.Approved
			steps = append(steps, patchStep{"add", "/spec", spec})
		}
		result, err = t.client.Patch(ctx, t.resource.Path("", w.Name), types.JSONPatchType, steps, kube.Whole)
	}
	if isTooLarge(err) {
		return nil, fmt.Errorf("its %s record of %d kB is over the cluster's limit for one object; split it into several files or charts",
			t.resource.Kind, len(status)/1000)
	}
	if err != nil {
		t.catchUp(ctx, w.Name, err)
		return nil, fmt.Errorf("write the %s record: %w", t.resource.Kind, err)
	}
	t.Put(result)
	record, _ := decode[S](result)
	return record, nil
}

// isTooLarge knows the refusals of the API server, of its client of etcd and of etcd itself.
func isTooLarge(err error) bool {
	return err != nil && (apierrors.IsRequestEntityTooLargeError(err) ||
		strings.Contains(err.Error(), "message larger than max") || strings.Contains(err.Error(), "request is too large"))
}

// catchUp reads a record that a write has shown the cache to be behind on.
func (t *Table[S]) catchUp(ctx context.Context, name string, cause error) {
	if !IsStale(cause) {
		return
	}
	if live, err := t.client.Get(ctx, t.resource, "", name, kube.Whole); err == nil && live != nil {
		t.Put(live)
	} else if err == nil {
		t.Remove(kube.Key{Name: name})
	}
}

// IsStale reports whether a write failed only for resting on an old read.
func IsStale(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)
}

// Delete removes a record.
func (t *Table[S]) Delete(ctx context.Context, record *api.Record[S]) error {
	options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &record.UID}}
	if err := t.client.Delete(ctx, t.resource, "", record.Name, options); err != nil {
		return fmt.Errorf("delete the %s record: %w", t.resource.Kind, err)
	}
	t.Remove(kube.Key{Name: record.Name})
	return nil
}

// Same reports whether two values would be stored alike.
func Same[S any](a, b S) bool {
	x, errX := json.Marshal(a)
	y, errY := json.Marshal(b)
	return errX == nil && errY == nil && string(x) == string(y)
}
