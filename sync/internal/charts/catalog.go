package charts

import (
	"context"
	"maps"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/dryrun"
	"keelson.io/keelson/sync/internal/inputs"
)

// catalog has the HelmCharts and their configs. The objects are shared, and must not be changed.
type catalog interface {
	// chart returns nil if there is no such HelmChart.
	chart(key kube.Key) *api.HelmChart
	all() []*api.HelmChart
	// configsOf returns a HelmChart's configs, in no order.
	configsOf(key kube.Key) []*api.HelmChartConfig
}

// watchedCatalog is the cluster's.
type watchedCatalog struct {
	charts  *kube.Cache[*api.HelmChart]
	configs *kube.Cache[*api.HelmChartConfig]

	mu sync.Mutex
	// configsByChart has each HelmChart's configs by name.
	configsByChart map[kube.Key]map[string]*api.HelmChartConfig
	// chartsByRelease has the HelmCharts that target each release, and deleting those that have been deleted.
	chartsByRelease map[kube.Key]map[kube.Key]*api.HelmChart
	deleting        map[kube.Key]bool
}

func newWatchedCatalog() *watchedCatalog {
	return &watchedCatalog{
		configsByChart:  map[kube.Key]map[string]*api.HelmChartConfig{},
		chartsByRelease: map[kube.Key]map[kube.Key]*api.HelmChart{},
		deleting:        map[kube.Key]bool{},
	}
}

// watch tells of each change once the catalog has it.
func (c *watchedCatalog) watch(ctx context.Context, client *kube.Client,
	onChart func(kube.Change[*api.HelmChart]), onConfig func(kube.Change[*api.HelmChartConfig])) {
	decodeChart := func(o *kube.Object) (*api.HelmChart, bool) { return inputs.DecodeChart(o), true }
	decodeConfig := func(o *kube.Object) (*api.HelmChartConfig, bool) { return inputs.DecodeConfig(o), true }
	c.charts = kube.NewCache(ctx, client, kube.Selection{Resource: api.HelmCharts}, decodeChart,
		func(change kube.Change[*api.HelmChart]) {
			c.indexChart(change)
			onChart(change)
		})
	c.configs = kube.NewCache(ctx, client, kube.Selection{Resource: api.HelmChartConfigs}, decodeConfig,
		func(change kube.Change[*api.HelmChartConfig]) {
			c.indexConfig(change)
			onConfig(change)
		})
}

func (c *watchedCatalog) indexChart(change kube.Change[*api.HelmChart]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.deleting, change.Key)
	if change.Had {
		removeNested(c.chartsByRelease, inputs.TargetOf(change.Old).Key(), change.Key)
	}
	if change.Has {
		setNested(c.chartsByRelease, inputs.TargetOf(change.New).Key(), change.Key, change.New)
		if change.New.DeletionTimestamp != nil {
			c.deleting[change.Key] = true
		}
	}
}

func (c *watchedCatalog) indexConfig(change kube.Change[*api.HelmChartConfig]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if change.Had {
		removeNested(c.configsByChart, api.ChartOf(change.Key, change.Old.Annotations), change.Key.Name)
	}
	if change.Has {
		setNested(c.configsByChart, api.ChartOf(change.Key, change.New.Annotations), change.Key.Name, change.New)
	}
}

// targeting returns the HelmCharts whose target is that release, in no order.
func (c *watchedCatalog) targeting(release kube.Key) []*api.HelmChart {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.chartsByRelease[release]))
}

// beingDeleted names the HelmCharts that only a finalizer keeps, in no order.
func (c *watchedCatalog) beingDeleted() []kube.Key {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.deleting))
}

func (c *watchedCatalog) chart(key kube.Key) *api.HelmChart {
	if h, exists := c.charts.Get(key); exists {
		return h
	}
	return nil
}

func (c *watchedCatalog) all() []*api.HelmChart { return c.charts.All() }

func (c *watchedCatalog) configsOf(key kube.Key) []*api.HelmChartConfig {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.configsByChart[key]))
}

// overlaidCatalog is the cluster's catalog at one moment, as the files would leave it.
type overlaidCatalog struct {
	charts  map[kube.Key]*api.HelmChart
	configs map[kube.Key][]*api.HelmChartConfig
}

func newOverlaidCatalog(cluster *watchedCatalog, objects dryrun.Objects) overlaidCatalog {
	c := overlaidCatalog{charts: map[kube.Key]*api.HelmChart{}, configs: map[kube.Key][]*api.HelmChartConfig{}}
	addConfig := func(config *api.HelmChartConfig) {
		key := api.ChartOf(kube.Key{Namespace: config.Namespace, Name: config.Name}, config.Annotations)
		c.configs[key] = append(c.configs[key], config)
	}
	for _, h := range cluster.all() {
		if objects.Deletes(object.RefOf(api.HelmCharts, h.Key())) {
			// The finalizer would keep the HelmChart until its release is uninstalled.
			deleted := *h
			deleted.DeletionTimestamp = &metav1.Time{}
			h = &deleted
		}
		c.charts[h.Key()] = h
	}
	for _, config := range cluster.configs.All() {
		key := kube.Key{Namespace: config.Namespace, Name: config.Name}
		if _, overlaid := objects.Get(object.RefOf(api.HelmChartConfigs, key)); !overlaid {
			addConfig(config)
		}
	}
	for ref, o := range objects {
		switch {
		case o == nil:
		case ref.Is(api.HelmCharts):
			h := inputs.DecodeChart(o)
			h.Namespace, h.Name = ref.Namespace, ref.Name
			c.charts[ref.Key()] = h
		case ref.Is(api.HelmChartConfigs):
			config := inputs.DecodeConfig(o)
			config.Namespace, config.Name = ref.Namespace, ref.Name
			addConfig(config)
		}
	}
	return c
}

func (c overlaidCatalog) chart(key kube.Key) *api.HelmChart { return c.charts[key] }

func (c overlaidCatalog) all() []*api.HelmChart { return slices.Collect(maps.Values(c.charts)) }

func (c overlaidCatalog) configsOf(key kube.Key) []*api.HelmChartConfig { return c.configs[key] }
