package engine

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/yaml"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/queue"
)

var needed = []kube.Resource{api.Manifests, api.Releases, api.Sources, api.HelmCharts, api.HelmChartConfigs}

// missingCRDs lists the kinds that Keelson needs and the cluster doesn't serve.
func missingCRDs(client *kube.Client) []kube.Resource {
	var missing []kube.Resource
	for _, r := range needed {
		if _, err := client.Kinds.Resolve(r.APIVersion(), r.Kind); err != nil {
			missing = append(missing, r)
		}
	}
	return missing
}

// installCRDs creates the definitions that the cluster lacks, and leaves those
// that it has as they are.
func (e *Engine) installCRDs(ctx context.Context) error {
	client := e.options.Client.Unfenced()
	missing := missingCRDs(client)
	for _, r := range missing {
		text, err := fs.ReadFile(e.options.CRDs, r.Plural+".yaml")
		if err == nil {
			text, err = yaml.YAMLToJSON(text)
		}
		if err == nil {
			_, err = client.Create(ctx, kube.CRDs, "", json.RawMessage(text), kube.MetadataOnly)
		}
		if apierrors.IsForbidden(err) {
			return fmt.Errorf("install the %s CRD: %w; use a kubeconfig with cluster-admin rights", r.Kind, err)
		}
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("install the %s CRD: %w", r.Kind, err)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for _, r := range missing {
		if _, err := client.Kinds.Await(ctx, r.APIVersion(), r.Kind); err != nil {
			return err
		}
	}
	return nil
}

// restoreCRDs puts back a definition that someone has deleted, each time that
// the cluster's kinds change, until ctx ends.
func (e *Engine) restoreCRDs(ctx context.Context, kindsChanged <-chan struct{}) {
	var retry <-chan time.Time
	for failures := 0; ; {
		select {
		case <-kindsChanged:
		case <-retry:
		case <-ctx.Done():
			return
		}
		if err := e.installCRDs(ctx); err != nil {
			failures++
			retry = time.After(queue.Backoff(failures, true))
		} else {
			failures, retry = 0, nil
		}
	}
}
