// Package charts is the chart loop: it turns the HelmCharts in the cluster
// into releases, however they got there.
package charts

import (
	"cmp"
	"context"
	"sync"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/source/chart"
	"keelson.io/keelson/source/chart/render"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/files"
	"keelson.io/keelson/sync/internal/peer"
	"keelson.io/keelson/sync/internal/queue"
	"keelson.io/keelson/sync/internal/records"
	"keelson.io/keelson/sync/internal/site"
)

// Options configure the loop.
type Options struct {
	Store *chart.Store
	Pool  *render.Pool
	// Drift is for HelmCharts that came from no file.
	Drift api.DriftMode
	// Claim is "auto", "always" or "never": whether to take HelmCharts that
	// nobody has claimed and that came from none of our files.
	Claim string
	// Trusted, if not nil, lists the only namespaces whose HelmCharts may do
	// without a service account.
	Trusted []string
	// Holder returns the other daemon that holds the Lease, if any.
	Holder func() peer.Writer
	// Jobs says which releases are made in Jobs, and how.
	Jobs JobOptions
	// OnDefinition is told when the CRD of a HelmChart or its config changes.
	OnDefinition func()
}

// Files is what the chart loop needs of the manifest loop.
type Files interface {
	Incoming(chart kube.Key, others []object.Ref) bool
	OriginOf(ref object.Ref, lastOwner string) (files.Origin, bool)
}

// Loop is the chart loop.
type Loop struct {
	*site.Site
	Options
	Files    Files
	Queue    *queue.Queue[kube.Key]
	Releases *records.Table[api.ReleaseStatus]

	charts      *kube.Cache[*api.HelmChart]
	configs     *kube.Cache[*api.HelmChartConfig]
	definitions definitions
	histories   *histories
	secrets     *secrets
	ground      release.PreflightCache
	saidK3s     sync.Once
	saidOldCRD  sync.Once
	// stated, if set, gives the Secrets and ConfigMaps that a preview knows
	// better than the cluster; nil if one will be gone.
	stated func(object.Ref) (o *kube.Object, known bool)

	mu     sync.Mutex
	memory map[kube.Key]*memory
	// layers has the names of each HelmChart's configs.
	layers map[kube.Key]map[string]*api.HelmChartConfig
	// byRelease has the HelmCharts that target each release, or did.
	byRelease map[kube.Key]map[kube.Key]bool
	// local has the HelmCharts whose chart is on this server.
	local map[kube.Key]bool
	// term counts this server's turns as leader.
	term int
}

// memory is what the loop knows of a HelmChart that no record says.
type memory struct {
	// quietAt is when to stop expecting a companion of the last change.
	quietAt time.Time
	attempt
}

// attempt belongs to the passes over one HelmChart.
type attempt struct {
	// An attempt that failed is not repeated before restUntil, as long as
	// restingFor stays the same.
	failures   int
	restUntil  time.Time
	restingFor string
	failure    error
	// raced says that the last pass met another writer's revision.
	raced bool
	// refusedWith, if set, are the cluster's APIs when the attempt was refused
	// before any write. A chart may insist on CRDs that another is bringing.
	refusedWith []string

	// localDigest is of this server's copy of the chart when it first looked
	// during its term localTerm as leader.
	localDigest string
	localTerm   int
	// started is when someone else began the newest revision, by their clock.
	started time.Time
	// waitingSince is when the release began to wait for something.
	waitingSince time.Time
	// leavingSince is when the HelmChart was first seen to be deleted.
	leavingSince time.Time

	job jobMemory
}

// width is how many releases are worked on at a time.
const width = 8

// New makes the loop. Set Files, then call Open.
func New(s *site.Site, options Options) *Loop {
	l := &Loop{Site: s, Options: options, memory: map[kube.Key]*memory{}, layers: map[kube.Key]map[string]*api.HelmChartConfig{},
		byRelease: map[kube.Key]map[kube.Key]bool{}, local: map[kube.Key]bool{}}
	l.Queue = queue.New(width, l.pass)
	return l
}

// Open starts following the cluster, until ctx ends.
func (l *Loop) Open(ctx context.Context) {
	l.histories = newHistories(ctx, l.Client, l.LookAtRelease)
	l.histories.mirror("") // It fills beside the others.
	l.secrets = newSecrets(ctx, l.Client, l.Queue.Add)
	l.Releases = records.Open(ctx, l.Client, api.Releases, l.Instance, l.recordChanged)
	l.definitions = watchDefinitions(ctx, l.Client, l.OnDefinition)
	l.charts = kube.NewCache(ctx, l.Client, kube.Selection{Resource: api.HelmCharts}, decodeChart, l.chartChanged)
	l.configs = kube.NewCache(ctx, l.Client, kube.Selection{Resource: api.HelmChartConfigs}, decodeConfig, l.configChanged)
}

// Wait returns once the loop knows the cluster.
func (l *Loop) Wait(ctx context.Context) error {
	return cmp.Or(l.Releases.Wait(ctx), l.definitions.chart.Wait(ctx), l.definitions.config.Wait(ctx), l.charts.Wait(ctx), l.configs.Wait(ctx))
}

// Lead does the passes, until ctx ends.
func (l *Loop) Lead(ctx context.Context) {
	l.mu.Lock()
	l.term++
	for key := range l.memory {
		l.Queue.Add(key)
	}
	l.mu.Unlock()
	l.Queue.Run(ctx)
}

// Look asks for a pass over a HelmChart.
func (l *Loop) Look(key kube.Key) { l.Queue.Add(key) }

// LookAtRelease asks for a pass over the HelmCharts of a release, after a
// pause that gathers a burst of changes.
func (l *Loop) LookAtRelease(release kube.Key) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for key := range l.byRelease[release] {
		l.Queue.AddSoon(key, l.Pause())
	}
}

// Tracks reports whether a release is one of this loop's.
func (l *Loop) Tracks(release kube.Key) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.byRelease[release]) > 0
}

// SourcesChanged looks again at the charts that are kept on this server.
func (l *Loop) SourcesChanged() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for key := range l.local {
		l.Queue.AddSoon(key, 50*time.Millisecond)
	}
}

// KindsChanged looks again at the charts that missed an API.
func (l *Loop) KindsChanged() {
	for _, record := range l.Releases.All() {
		if l.appeared(record.Status.Contents.Missing) != "" {
			l.Queue.Add(parseKey(record.Status.HelmChart))
		}
	}
}

func (l *Loop) memoryOf(key kube.Key) *memory {
	if l.memory[key] == nil {
		l.memory[key] = &memory{}
	}
	return l.memory[key]
}

// link must be called with the lock held.
func (l *Loop) link(release, key kube.Key) {
	if l.byRelease[release] == nil {
		l.byRelease[release] = map[kube.Key]bool{}
	}
	l.byRelease[release][key] = true
}

func (l *Loop) forget(key kube.Key) {
	l.secrets.keep(key, nil)
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.memory, key)
	delete(l.local, key)
	for release, keys := range l.byRelease {
		if !keys[key] {
			continue
		}
		delete(keys, key)
		for other := range keys {
			l.Queue.Add(other)
		}
		if len(keys) == 0 {
			delete(l.byRelease, release)
			l.Keeper.Forget(object.Owner{Release: release})
		}
	}
}

func (l *Loop) recordChanged(c kube.Change[*api.Release]) {
	pass, _ := site.Watch(l.Site, c, func(s *api.ReleaseStatus) string { return s.Writer })
	record := c.New
	if !c.Has {
		record = c.Old
	}
	key := parseKey(record.Status.HelmChart)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.link(record.Status.Target.Key(), key)
	l.memoryOf(key)
	if c.Had && c.Has && (c.New.Spec.Suspend && !c.Old.Spec.Suspend || c.New.Spec.Retry != c.Old.Spec.Retry) {
		l.Queue.Restart(key)
	} else if pass {
		l.Queue.Add(key)
	}
}

// Expect starts a renderer while the HelmChart is still on its way to the cluster.
func (l *Loop) Expect() { l.Pool.Warm() }
