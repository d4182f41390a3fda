package inputs

import (
	"context"
	"fmt"
	"slices"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/source/chart"
	"keelson.io/keelson/source/chart/render"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/dryrun"
)

// ErrNotCached is a chart that only the network has.
var ErrNotCached = chart.ErrNotCached

// Expander renders the HelmCharts of a source with no cluster, from the same
// settings and values as the chart loop.
type Expander struct {
	// Objects are the source's HelmCharts, configs, Secrets and ConfigMaps.
	Objects dryrun.Objects
	Store   *chart.Store
	Cache   *Cache
	Trusted Trusted
	// KubeVersion and APIVersions are what the templates see, the latter beside the built-in APIs.
	KubeVersion string
	APIVersions []string
	// Fetch allows Expand to use the network.
	Fetch bool
}

// Expansion is a HelmChart, rendered.
type Expansion struct {
	Chart release.Chart
	// Objects has the chart's crds/, then its manifest, then its hooks but for tests.
	Objects []object.Wanted
	// Unknown has the dotted paths of values that the chart has no use for.
	Unknown []string
	// Values are the merged ones, as JSON, and Origins says where each is from.
	Values   []byte
	Origins  map[string]string
	Warnings []string
	// Secrets are the values and the password that came from Secrets.
	Secrets []string
	// Lacking has the values Secrets that the source doesn't have.
	Lacking []api.ValuesSecret
	// Hidden says that values were left out, as they were encrypted as one text and no key was used.
	Hidden bool
	// LookedUp says that a template called lookup, and so may give something else on a cluster.
	LookedUp bool
	// MissingAPIs are those that the templates asked about in vain, sorted.
	MissingAPIs []string
}

// Expand renders one HelmChart. With an error, it returns what it had learnt.
func (e *Expander) Expand(ctx context.Context, ref object.Ref) (Expansion, error) {
	spec, lacking := e.specOf(ref)
	expansion := Expansion{Lacking: lacking}
	settings, err := spec.Settings(e.Trusted)
	if err != nil || !spec.NamesChart() {
		return expansion, err
	}
	reader := Overlay{Objects: e.Objects}
	values, err := spec.Values(ctx, hiddenAsValues{reader})
	expansion.Secrets, expansion.Origins = values.Secrets, values.Origins
	if err != nil {
		return expansion, err
	}
	expansion.Values, expansion.Hidden, err = withoutHidden(values.JSON)
	if err != nil {
		return expansion, err
	}
	// Credentials that only the cluster has may not be needed.
	request, credentialsErr := spec.Request(ctx, hiddenAsAbsent{reader})
	if request.Password != "" {
		expansion.Secrets = append(expansion.Secrets, request.Password)
	}
	archive, err := e.Cache.archive(ctx, e.Store, "get", request, func() (*chart.Archive, error) {
		return e.archive(ctx, request, credentialsErr == nil)
	})
	if err != nil {
		return expansion, err
	}
	expansion.Chart = release.Chart{Name: archive.Name, Version: archive.Version, Digest: archive.Digest}
	target := TargetOf(spec.Chart)
	out := e.Cache.render(ctx, archive, render.Input{
		Values:          expansion.Values,
		Integers:        values.Integers,
		Patches:         settings.Patches,
		Name:            target.Name,
		Namespace:       target.Namespace,
		Revision:        1,
		KubeVersion:     e.KubeVersion,
		MoreAPIVersions: e.APIVersions,
	})
	expansion.Objects, expansion.Unknown, expansion.Warnings, expansion.MissingAPIs = out.objects, out.unknown, out.warnings, out.missingAPIs
	expansion.LookedUp = out.lookedUp
	return expansion, out.err
}

// specOf returns the HelmChart and its configs, less the values Secrets that the source lacks.
func (e *Expander) specOf(ref object.Ref) (spec Spec, lacking []api.ValuesSecret) {
	var configs []*api.HelmChartConfig
	for other, o := range e.Objects {
		if other.Is(api.HelmChartConfigs) && api.ChartOf(other.Key(), o.Annotations) == ref.Key() {
			configs = append(configs, DecodeConfig(o))
		}
	}
	spec = NewSpec(DecodeChart(e.Objects[ref]), configs)
	isAbsent := func(secret api.ValuesSecret) bool {
		absent := e.Objects[object.RefOf(kube.Secrets, spec.keyOf(secret.Name))] == nil
		if absent && spec.uses(secret) {
			lacking = append(lacking, secret)
		}
		return absent
	}
	spec.Chart.Spec.ValuesSecrets = slices.DeleteFunc(spec.Chart.Spec.ValuesSecrets, isAbsent)
	for _, c := range spec.Configs {
		c.Spec.ValuesSecrets = slices.DeleteFunc(c.Spec.ValuesSecrets, isAbsent)
	}
	return spec, lacking
}

func (e *Expander) archive(ctx context.Context, request chart.Request, hasCredentials bool) (*chart.Archive, error) {
	request.Offline = !e.Fetch
	if _, local, err := e.Store.LocalDigest(request); local || err != nil {
		return e.Store.Get(ctx, request)
	}
	if !e.Fetch {
		if archive := e.Store.Cached(request); archive != nil {
			return archive, nil
		}
		return nil, ErrNotCached
	}
	archive, err := e.Store.Get(ctx, request)
	if err != nil && !hasCredentials {
		err = withoutCredentials(err)
	}
	return archive, err
}

func withoutCredentials(err error) error {
	return fmt.Errorf("%w; it was tried without the credentials that it names, which can't be read from the source", err)
}

// Bundle stores a HelmChart's chart in the static directory, unless the chart is
// local already, and returns nil for a HelmChart that names none. The credentials
// that the source lacks are read from cluster, if that is not nil.
func (e *Expander) Bundle(ctx context.Context, ref object.Ref, cluster *kube.Client) (*chart.Archive, error) {
	spec := Spec{Chart: DecodeChart(e.Objects[ref])}
	if !spec.NamesChart() {
		return nil, nil
	}
	reader := Overlay{Objects: e.Objects}
	if cluster != nil {
		reader.Base = Cluster{Client: cluster}
	}
	request, credentialsErr := spec.Request(ctx, reader)
	archive, err := e.Cache.archive(ctx, e.Store, "bundle", request, func() (*chart.Archive, error) { return e.Store.Bundle(ctx, request) })
	switch {
	case err == nil || credentialsErr == nil:
		return archive, err
	case cluster == nil:
		return archive, fmt.Errorf("%w; the credentials that it names are not in the source, so give --cluster-credentials", err)
	}
	return archive, fmt.Errorf("%w; it was tried without credentials, as %w", err, credentialsErr)
}
