package object

import (
	"context"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"keelson.io/keelson/apply/kube"
)

var volumes = kube.Resource{Version: "v1", Kind: "PersistentVolume", Plural: "persistentvolumes"}

// cascades finds, once per namespace, the objects whose deletion would reach
// data through the garbage collector: a database's custom resource, or a Gateway.
type cascades struct {
	mu          sync.Mutex
	byNamespace map[string]map[types.UID]string
}

// reach names what would go with the owner. One with no namespace can own anything.
func (c *cascades) reach(ctx context.Context, client *kube.Client, namespace string, owner types.UID) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if owners, ok := c.byNamespace[namespace]; ok {
		return owners[owner], nil
	}
	guarded := []kube.Resource{kube.Claims, kube.Services}
	if namespace == "" {
		guarded = append(guarded, volumes, kube.Namespaces, kube.CRDs)
	}
	owners := map[types.UID]string{}
	for _, r := range guarded {
		selection := kube.Selection{Resource: r, Namespace: namespace, Detail: kube.Detail(r != kube.Services)}
		err := client.Each(ctx, selection, func(o *kube.Object) error {
			ref := Ref{Group: r.Group, Kind: r.Kind, Namespace: o.Namespace, Name: o.Name}
			if len(o.OwnerReferences) == 0 || dataLoss(ref, o) == "" {
				return nil
			}
			return climb(ctx, client, ref, o.OwnerReferences, owners)
		})
		if err != nil {
			return "", err
		}
	}
	if c.byNamespace == nil {
		c.byNamespace = map[string]map[types.UID]string{}
	}
	c.byNamespace[namespace] = owners
	return owners[owner], nil
}

func climb(ctx context.Context, client *kube.Client, data Ref, refs []metav1.OwnerReference, owners map[types.UID]string) error {
	for _, ref := range refs {
		// A pod's own claim is scratch space that goes at every restart.
		if _, seen := owners[ref.UID]; seen || ref.Kind == "Pod" {
			continue
		}
		owners[ref.UID] = data.String()
		resource, err := client.Kinds.Preferred(kube.GroupOf(ref.APIVersion), ref.Kind)
		if err != nil {
			continue
		}
		owner, err := client.Get(ctx, resource, data.Namespace, ref.Name, kube.MetadataOnly)
		if err == nil && owner != nil {
			err = climb(ctx, client, data, owner.OwnerReferences, owners)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
