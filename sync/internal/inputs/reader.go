package inputs

import (
	"context"
	"maps"

	corev1 "k8s.io/api/core/v1"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/sync/internal/dryrun"
)

// Data is what a Secret or a ConfigMap holds. It is nil only if the object doesn't exist.
type Data map[string][]byte

// Reader reads Secrets and ConfigMaps.
type Reader interface {
	Read(ctx context.Context, r kube.Resource, key kube.Key) (Data, error)
}

// DataOf decodes a Secret or a ConfigMap, which may be nil.
func DataOf(r kube.Resource, o *kube.Object) (Data, error) {
	if o == nil {
		return nil, nil
	}
	data := Data{}
	if r == kube.Secrets {
		var secret corev1.Secret
		err := o.Into(&secret)
		maps.Copy(data, secret.Data)
		return data, err
	}
	var configMap corev1.ConfigMap
	err := o.Into(&configMap)
	for key, text := range configMap.Data {
		data[key] = []byte(text)
	}
	maps.Copy(data, configMap.BinaryData)
	return data, err
}

// Cluster reads from the API server.
type Cluster struct{ Client *kube.Client }

// Read implements Reader.
func (c Cluster) Read(ctx context.Context, r kube.Resource, key kube.Key) (Data, error) {
	o, err := c.Client.Get(ctx, r, key.Namespace, key.Name, kube.Whole)
	if err != nil {
		return nil, err
	}
	return DataOf(r, o)
}

// Overlay reads Objects in front of Base. With no Base, no other object exists.
type Overlay struct {
	Objects dryrun.Objects
	Base    Reader
}

// Read implements Reader.
func (v Overlay) Read(ctx context.Context, r kube.Resource, key kube.Key) (Data, error) {
	if o, known := v.Objects.Get(object.RefOf(r, key)); known || v.Base == nil {
		return DataOf(r, o)
	}
	return v.Base.Read(ctx, r, key)
}
