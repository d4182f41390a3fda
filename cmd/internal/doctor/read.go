package doctor

import (
	"context"
	"encoding/json"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
)

// decode is for kinds that k8s.io/api has no type for. It matches field names in any
// case, so that the small types here need no tags.
func decode(o *kube.Object, into any) error { return json.Unmarshal(o.JSON, into) }

// get returns nil for an object that doesn't exist.
func (e *checker) get(ctx context.Context, ref object.Ref) (*kube.Object, error) {
	resource, err := e.client.Kinds.Preferred(ref.Group, ref.Kind)
	if err != nil {
		return nil, err
	}
	return e.client.Get(ctx, resource, ref.Namespace, ref.Name, kube.Whole)
}

// listIfServed lists a kind that the cluster need not have.
func (e *checker) listIfServed(ctx context.Context, group, kind string, detail kube.Detail) ([]*kube.Object, error) {
	for _, resource := range e.client.Kinds.Named(kind) {
		if resource.Group == group {
			all, err := e.client.List(ctx, kube.Selection{Resource: resource, Detail: detail})
			if apierrors.IsNotFound(err) {
				return nil, nil
			}
			return all, err
		}
	}
	return nil, nil
}
