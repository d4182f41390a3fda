package preview

import (
	"context"
	"errors"
	"slices"
	"strings"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/source/chart/render"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/dryrun"
	"keelson.io/keelson/sync/internal/inputs"
	"keelson.io/keelson/sync/internal/schema"
)

// Cache lets calls of Offline share their work: fetched and rendered charts, and checked
// objects. It serves one call at a time, and is for sources that no longer change.
type Cache struct {
	charts  *inputs.Cache
	checker *schema.Checker
}

// NewCache returns an empty Cache, which the caller must close.
func NewCache(pool render.Options) *Cache {
	return &Cache{charts: inputs.NewCache(pool), checker: schema.NewChecker()}
}

// Close ends the processes that render charts.
func (c *Cache) Close() { c.charts.Close() }

// expansion is what came of rendering a HelmChart.
type expansion struct {
	inputs.Expansion
	err error
	// expander is the one that rendered it, with the APIs that the chart saw.
	expander inputs.Expander
	// othersUnknown says that some chart could not be looked at, which may have CRDs.
	othersUnknown bool
}

// missingCustomAPIs are those that the chart asked about, and that a CRD could bring.
func (e expansion) missingCustomAPIs() []string {
	return slices.DeleteFunc(slices.Clone(e.MissingAPIs), func(name string) bool {
		group, _, _ := strings.Cut(name, "/")
		return !strings.Contains(group, ".") || schema.IsBuiltInGroup(group)
	})
}

// apiHint is for a chart that failed.
func (e expansion) apiHint() string {
	missing := e.missingCustomAPIs()
	if len(missing) == 0 {
		return ""
	}
	return "the chart asked about " + strings.Join(missing, ", ") + "; name with --api-versions what the clusters get from elsewhere"
}

// expander gives an Expander of the sources, and the HelmCharts in the order of their files.
func (s *survey) expander() (e inputs.Expander, helmCharts []*stated) {
	o := s.offline
	e = inputs.Expander{Objects: dryrun.Objects{}, Store: o.Store, Cache: o.Cache.charts, Trusted: o.TrustedNamespaces}
	e.KubeVersion, e.Fetch = o.KubeVersion, o.Fetch
	for _, o := range s.objects {
		if s.byRef[o.Ref] != o || !api.IsHelmKind(o.Ref) && !o.Is(kube.Secrets) && !o.Is(kube.ConfigMaps) {
			continue
		}
		if stored, err := dryrun.AsStored(&o.Wanted, nil, nil); err == nil {
			e.Objects[o.Ref] = stored
			if o.Is(api.HelmCharts) {
				helmCharts = append(helmCharts, o)
			}
		}
	}
	return e, helmCharts
}

// providers has, for each API, the HelmChart that was first to bring it, or nil for any other way.
type providers map[string]*stated

func (p providers) add(by *stated, apis []string) {
	for _, name := range apis {
		if _, known := p[name]; !known {
			p[name] = by
		}
	}
}

// seenBy leaves out what the chart brings itself, as a first install would not find that.
func (p providers) seenBy(chart *stated) (apis []string) {
	for name, by := range p {
		if by != chart {
			apis = append(apis, name)
		}
	}
	slices.Sort(apis)
	return apis
}

// expand renders every HelmChart. As in a sync, one is rendered again when another brings an API that it may want.
func (s *survey) expand(ctx context.Context) map[*stated]expansion {
	expander, helmCharts := s.expander()
	checker, served := s.offline.Cache.checker, providers{}
	served.add(nil, s.offline.APIVersions)
	served.add(nil, schema.APIsOf(api.HelmCharts, api.HelmChartConfigs))
	for _, o := range s.objects {
		if !o.isPatch() {
			served.add(nil, checker.Define(&o.Wanted).APIs())
		}
	}
	byChart := make(map[*stated]expansion, len(helmCharts))
	for pending := helmCharts; len(pending) > 0 && ctx.Err() == nil; {
		results := make([]expansion, len(pending))
		object.Parallel(len(pending), func(i int) {
			e := &results[i]
			e.expander = expander
			e.expander.APIVersions = served.seenBy(pending[i])
			e.Expansion, e.err = e.expander.Expand(ctx, pending[i].Ref)
		})
		for i, e := range results {
			byChart[pending[i]] = e
			for j := range e.Objects {
				served.add(pending[i], checker.Define(&e.Objects[j]).APIs())
			}
		}
		pending = slices.DeleteFunc(slices.Clone(helmCharts), func(o *stated) bool { return !byChart[o].mayGain(served.seenBy(o)) })
	}
	unknown := slices.ContainsFunc(helmCharts, func(o *stated) bool { return errors.Is(byChart[o].err, inputs.ErrNotCached) })
	for o, e := range byChart {
		e.othersUnknown = unknown
		byChart[o] = e
	}
	return byChart
}

// mayGain reports whether the chart is worth rendering again with these APIs, which include those that it saw.
func (e expansion) mayGain(apis []string) bool {
	if e.err != nil {
		return e.Chart.Name != "" && len(apis) > len(e.expander.APIVersions)
	}
	return slices.ContainsFunc(e.MissingAPIs, func(name string) bool { return slices.Contains(apis, name) })
}
