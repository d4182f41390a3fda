// Package undo keeps copies of deleted and replaced objects in Secrets, and brings them back.
package undo

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
)

const (
	instanceLabel  = "keelson.io/deleted-by"
	copyAnnotation = "keelson.io/deleted"
	secretType     = "keelson.io/deleted"
	dataKey        = "object.json.gz"
	// partSize stays under a Secret's limit of 1 MiB. A larger copy takes several.
	partSize = 900 << 10
)

// Options say where copies are kept, for how long, and on whose account. Jobs read their JSON.
type Options struct {
	Namespace string `json:"namespace"`
	Instance  string `json:"instance"`
	// Keep is 0 if no copies are made.
	Keep time.Duration `json:"keep"`
	Cause
}

// Cause is what an object was deleted for.
type Cause struct {
	// File is "source:path", and Revision that source's commit or checksum.
	File     string `json:"file,omitempty"`
	Revision string `json:"revision,omitempty"`
	// HelmChart is "namespace/name", for an object of a release.
	HelmChart string `json:"helmChart,omitempty"`
}

// Copy describes one object that went. It holds none of the object's values.
type Copy struct {
	// Object is "Kind/namespace/name".
	Object string `json:"object"`
	object.Ref
	UID types.UID `json:"uid"`
	// Action is "deleted" or "replaced".
	Action  object.Verb `json:"action"`
	Time    time.Time   `json:"time"`
	Expires time.Time   `json:"expires"`
	Cause
	// Hook marks a hook of a release.
	Hook bool `json:"hook,omitempty"`
	// Size is in bytes, compressed.
	Size int `json:"size"`
	// Provisional marks a copy that was made in case the object would go; see Store.KeepInCase.
	Provisional bool `json:"provisional,omitempty"`

	// version orders the copies of one second.
	version string
}

func (c Copy) parts() int { return (c.Size + partSize - 1) / partSize }

// Store is one instance's copies.
type Store struct {
	Client *kube.Client
	Options
}

// client has Keelson's own rights, as a release's account has none in the system namespace.
func (s Store) client() *kube.Client { return s.Client.As("") }

func (s Store) secretName(uid types.UID, part int) string {
	sum := sha256.Sum256([]byte(s.Instance + "/" + string(uid)))
	return fmt.Sprintf("keelson-deleted-%s-%d", hex.EncodeToString(sum[:10]), part)
}

// Attach has the applier keep a copy of all that it deletes or replaces, unless copies are turned off.
func (s Store) Attach(applier *object.Applier) *object.Applier {
	if s.Keep <= 0 {
		return applier
	}
	applier.KeepCopy = func(ctx context.Context, ref object.Ref, live *kube.Object, verb object.Verb) (func(), error) {
		c, err := s.save(ctx, Copy{Ref: ref, Action: verb}, live)
		// A copy that can't be discarded expires like any other.
		return func() { _ = s.remove(ctx, c) }, err
	}
	return applier
}

// save completes the description, and writes the Secrets.
func (s Store) save(ctx context.Context, c Copy, live *kube.Object) (Copy, error) {
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	if _, err := zip.Write(live.JSON); errors.Join(err, zip.Close()) != nil {
		return c, fmt.Errorf("compress a copy of %s", c.Ref)
	}
	c.Object, c.UID, c.Cause, c.Size = c.ID(), live.UID, s.Cause, packed.Len()
	c.Hook = s.HelmChart != "" && live.Annotations["helm.sh/hook"] != ""
	c.Time = s.Client.Now().UTC().Truncate(time.Second)
	c.Expires = c.Time.Add(s.Keep)
	for i, part := range slices.Collect(slices.Chunk(packed.Bytes(), partSize)) {
		secret := corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: s.secretName(c.UID, i),
				Labels: map[string]string{instanceLabel: s.Instance}, Annotations: c.annotations()},
			Type: secretType, Data: map[string][]byte{dataKey: part},
		}
		_, err := s.client().Create(ctx, kube.Secrets, s.Namespace, secret, kube.MetadataOnly)
		if apierrors.IsAlreadyExists(err) {
			_, err = s.client().Update(ctx, kube.Secrets, s.Namespace, secret.Name, secret, kube.MetadataOnly)
		}
		if err != nil {
			return c, fmt.Errorf("it stays, as no copy of it could be kept in namespace %s: %w; "+
				"check --system-namespace, or do without copies by --keep-deleted=0", s.Namespace, err)
		}
	}
	return c, nil
}

func (c Copy) annotations() map[string]string {
	description, _ := json.Marshal(c) // A copy's description is plain data.
	return map[string]string{copyAnnotation: string(description)}
}

// remove deletes the first part last, as that is the one by which a copy is found.
func (s Store) remove(ctx context.Context, c Copy) error {
	for part := c.parts() - 1; part >= 0; part-- {
		if err := s.client().Delete(ctx, kube.Secrets, s.Namespace, s.secretName(c.UID, part), metav1.DeleteOptions{}); err != nil {
			return fmt.Errorf("delete the copy of %s: %w", c.Ref, err)
		}
	}
	return nil
}
