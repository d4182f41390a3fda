package release

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
)

// MigrateFromHelm2 is the next step for anything that still needs Helm 2.
const MigrateFromHelm2 = "convert the release with the helm-2to3 plugin (helm 2to3 convert NAME), then remove helmVersion or set it to v3"

// clearFor is how long what one install found of a namespace holds for the next.
const clearFor = time.Second

// PreflightCache remembers the namespaces that were just found fit for any install, so
// that a burst of installs looks once. A nil one remembers nothing.
type PreflightCache struct {
	mu      sync.Mutex
	cleared map[string]time.Time
}

func (c *PreflightCache) isClear(namespace string) bool {
	if c == nil {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.cleared, func(_ string, at time.Time) bool { return time.Since(at) > clearFor })
	return !c.cleared[namespace].IsZero()
}

func (c *PreflightCache) clear(namespace string, at time.Time) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cleared == nil {
		c.cleared = map[string]time.Time{}
	}
	c.cleared[namespace] = at
}

// preflight refuses an install where the namespace isn't ready for it, or
// where Helm 2 still holds the release.
func (o *operation) preflight(ctx context.Context) error {
	if o.req.Ground.isClear(o.req.Namespace) {
		return nil
	}
	began := time.Now()
	exists, err := o.checkNamespace(ctx)
	if err != nil {
		return err
	}
	names, complete, err := o.tillerReleases(ctx)
	switch {
	case err != nil:
		return fmt.Errorf("look for a Helm 2 release: %w", err)
	case slices.Contains(names, o.req.Name):
		return fmt.Errorf("a Helm 2 (Tiller) release named %s exists, so nothing is installed over it; %s", o.req.Name, MigrateFromHelm2)
	case exists && complete && len(names) == 0:
		o.req.Ground.clear(o.req.Namespace, began)
	}
	return nil
}

// tillerReleases names Helm 2's releases, as far as the client may see them.
func (o *operation) tillerReleases(ctx context.Context) (names []string, complete bool, err error) {
	complete = true
	// k3s ran Tiller with Secrets for storage, in the target namespace.
	storages := []kube.Selection{{Resource: kube.ConfigMaps, Namespace: "kube-system"}, {Resource: kube.Secrets, Namespace: o.req.Namespace}}
	for _, storage := range storages {
		storage.Labels, storage.Detail, storage.Lagging = "OWNER=TILLER,STATUS!=DELETED", kube.MetadataOnly, true
		err := o.req.Client.Each(ctx, storage, func(record *kube.Object) error {
			names = append(names, record.Labels["NAME"])
			return nil
		})
		if apierrors.IsForbidden(err) {
			complete = false
		} else if err != nil {
			return nil, false, err
		}
	}
	return names, complete, nil
}

// checkNamespace spares a release that must wait both a rendering and a write. It sets namespaceAbsent.
func (o *operation) checkNamespace(ctx context.Context) (exists bool, err error) {
	if o.req.DryRun {
		return false, nil
	}
	live, err := o.req.Client.As("").Get(ctx, kube.Namespaces, "", o.req.Namespace, kube.MetadataOnly)
	o.namespaceAbsent = err == nil && live == nil
	switch {
	case apierrors.IsForbidden(err):
		return false, nil
	case err != nil:
		return false, fmt.Errorf("read namespace %s: %w", o.req.Namespace, err)
	case live == nil && !o.req.CreateNamespace:
		return false, o.namespaceMissing()
	case live != nil && live.DeletionTimestamp != nil:
		return false, o.namespaceEnding()
	}
	return live != nil, nil
}

func (o *operation) namespaceMissing() error {
	return &object.WaitingError{For: "namespace " + o.req.Namespace + " doesn't exist yet; create it, or set createNamespace: true"}
}

func (o *operation) namespaceEnding() error {
	const why = " is being deleted, and nothing can be installed there until it is made again"
	return &object.WaitingError{For: "namespace " + o.req.Namespace + why}
}
