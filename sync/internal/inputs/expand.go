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
	"keelson.io/keelson/sync/internal/worker"
)

// ErrNotCached is a chart that only the network has.
var ErrNotCached = chart.ErrNotCached

// Expander renders the HelmCharts of a source with no cluster, from the same
// settings and values as the chart loop.
type Expander struct {
	// Objects are the source's HelmCharts, configs, Secrets and ConfigMaps.
	Objects dryrun.Objects
	Store   *chart.Store
	// Pool is needed only by Expand.
	Pool    *render.Pool
	Trusted Trusted
	// KubeVersion is what the templates see.
	KubeVersion string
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
	// Origins says where each value is from.
	Origins  map[string]string
	Warnings []string
	// Secrets are the values and the password that came from Secrets.
	Secrets []string
	// Lacking names the values Secrets that the source doesn't have.
	Lacking []string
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
	values, err := spec.Values(ctx, reader)
	expansion.Secrets, expansion.Origins = values.Secrets, values.Origins
	if err != nil {
		return expansion, err
	}
	// Credentials that only the cluster has may not be needed.
	request, credentialsErr := spec.Request(ctx, reader)
	if request.Password != "" {
		expansion.Secrets = append(expansion.Secrets, request.Password)
	}
	archive, err := e.archive(ctx, request, credentialsErr == nil)
	if err != nil {
		return expansion, err
	}
	expansion.Chart = release.Chart{Name: archive.Name, Version: archive.Version, Digest: archive.Digest}
	target := TargetOf(spec.Chart)
	out, err := e.Pool.Render(ctx, render.Input{
		Archive:     archive.Data,
		Values:      values.JSON,
		Integers:    values.Integers,
		Patches:     settings.Patches,
		Name:        target.Name,
		Namespace:   target.Namespace,
		Revision:    1,
		KubeVersion: e.KubeVersion,
	})
	if err != nil {
		return expansion, err
	}
	expansion.Unknown, expansion.Warnings = out.UnknownValues, out.Warnings
	expansion.Objects, err = worker.Rendered(archive, out).Objects()
	return expansion, err
}

// specOf returns the HelmChart and its configs, less the values Secrets that the source lacks.
func (e *Expander) specOf(ref object.Ref) (spec Spec, lacking []string) {
	var configs []*api.HelmChartConfig
	for other, o := range e.Objects {
		if other.Is(api.HelmChartConfigs) && api.ChartOf(other.Key(), o.Annotations) == ref.Key() {
			configs = append(configs, DecodeConfig(o))
		}
	}
	spec = NewSpec(DecodeChart(e.Objects[ref]), configs)
	isAbsent := func(secret api.ValuesSecret) bool {
		absent := e.Objects[RefOf(kube.Secrets, spec.keyOf(secret.Name))] == nil
		if absent && spec.uses(secret) {
			lacking = append(lacking, secret.Name)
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
		err = fmt.Errorf("%w; it was tried without the credentials that it names, which are not in the source", err)
	}
	return archive, err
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
	archive, err := e.Store.Bundle(ctx, request)
	switch {
	case err == nil || credentialsErr == nil:
		return archive, err
	case cluster == nil:
		return archive, fmt.Errorf("%w; the credentials that it names are not in the source, so give --cluster-credentials", err)
	}
	return archive, fmt.Errorf("%w; it was tried without credentials, as %w", err, credentialsErr)
}
