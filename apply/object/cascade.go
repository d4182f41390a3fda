package object

import (
	"context"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"keelson.io/keelson/apply/kube"
)

// unknownOwner stands for whatever owns a resource that can't be read, as its conversion webhook fails.
const unknownOwner types.UID = "unknown"

// cascades finds, once per namespace, the objects whose deletion would reach
// data through the garbage collector: a database's custom resource, or a Gateway.
type cascades struct {
	mu          sync.Mutex
	byNamespace map[string]map[types.UID][]dependent
}

// reach lists what would go with the owner. One with no namespace can own anything.
func (c *cascades) reach(ctx context.Context, client *kube.Client, namespace string, owner types.UID) ([]dependent, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if owners, ok := c.byNamespace[namespace]; ok {
		return owners[owner], nil
	}
	guarded := []kube.Resource{kube.Claims, kube.Services}
	if namespace == "" {
		guarded = append(guarded, kube.PersistentVolumes, kube.Namespaces, kube.CRDs)
	}
	owners := map[types.UID][]dependent{}
	for _, r := range guarded {
		selection := kube.Selection{Resource: r, Namespace: namespace, Detail: kube.Detail(r != kube.Services)}
		err := client.Each(ctx, selection, func(o *kube.Object) error {
			data := dependentOf(r, o)
			if !data.data {
				return nil
			}
			return climb(ctx, client, data, o.OwnerReferences, owners)
		})
		if err != nil {
			return nil, err
		}
	}
	if c.byNamespace == nil {
		c.byNamespace = map[string]map[types.UID][]dependent{}
	}
	c.byNamespace[namespace] = owners
	return owners[owner], nil
}

// climb notes data as going with each of the owners, and with theirs.
func climb(ctx context.Context, client *kube.Client, data dependent, refs []metav1.OwnerReference, owners map[types.UID][]dependent) error {
	for _, ref := range refs {
		// A pod's own claim is scratch space that goes at every restart.
		if slices.Contains(owners[ref.UID], data) || ref.Kind == "Pod" {
			continue
		}
		owners[ref.UID] = append(owners[ref.UID], data)
		resource, err := client.Kinds.Preferred(kube.GroupOf(ref.APIVersion), ref.Kind)
		if err != nil {
			continue
		}
		owner, err := client.Get(ctx, resource, data.Namespace, ref.Name, kube.MetadataOnly)
		switch {
		case kube.IsFromWebhook(err):
			owners[unknownOwner] = append(owners[unknownOwner], data)
		case err != nil:
			return err
		case owner != nil:
			if err := climb(ctx, client, data, owner.OwnerReferences, owners); err != nil {
				return err
			}
		}
	}
	return nil
}
