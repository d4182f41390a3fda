package fleet

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.io/keelson/apply/kube"
)

// ConfigMap is a Memory in the cluster. The object exists only while there is
// something to remember.
type ConfigMap struct {
	Client *kube.Client
	Key    kube.Key
	// ReadOnly drops what is saved, for a preview.
	ReadOnly bool
}

// rolloutKey is the key of the ConfigMap that holds the data.
const rolloutKey = "rollout.json"

// Load gives what was last saved, or nothing.
func (m ConfigMap) Load(ctx context.Context) ([]byte, error) {
	o, err := m.Client.Get(ctx, kube.ConfigMaps, m.Key.Namespace, m.Key.Name, kube.Whole)
	if o == nil || err != nil {
		return nil, err
	}
	var stored corev1.ConfigMap
	err = o.Into(&stored)
	return []byte(stored.Data[rolloutKey]), err
}

// Save replaces what was saved.
func (m ConfigMap) Save(ctx context.Context, data []byte) error {
	if m.ReadOnly {
		return nil
	}
	if len(data) == 0 {
		return m.Client.Delete(ctx, kube.ConfigMaps, m.Key.Namespace, m.Key.Name, metav1.DeleteOptions{})
	}
	next := corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: m.Key.Name, Labels: map[string]string{"app.kubernetes.io/created-by": "keelson"}},
		Data:       map[string]string{rolloutKey: string(data)},
	}
	_, err := m.Client.Update(ctx, kube.ConfigMaps, m.Key.Namespace, m.Key.Name, next, kube.MetadataOnly)
	if apierrors.IsNotFound(err) {
		_, err = m.Client.Create(ctx, kube.ConfigMaps, m.Key.Namespace, next, kube.MetadataOnly)
	}
	return err
}
