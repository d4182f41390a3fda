// Package charts is the chart loop: it turns the HelmCharts in the cluster into
// releases, however they got there.
//
// A reconcile gathers facts (gather.go), makes a plan from them (plan*.go), takes
// the plan's one step (gather.go, execute.go) and plans again, until a plan has
// no step. That plan is the verdict, which report.go words for the record and
// dryrun.go for keelson diff.
package charts

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/source/chart"
	"keelson.io/keelson/source/chart/render"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/depends"
	"keelson.io/keelson/sync/internal/drift"
	"keelson.io/keelson/sync/internal/inputs"
	"keelson.io/keelson/sync/internal/jobs"
	"keelson.io/keelson/sync/internal/queue"
	"keelson.io/keelson/sync/internal/reconcile"
	"keelson.io/keelson/sync/internal/records"
)

// sourcesDebounce gathers a burst of changes to the charts on this server.
const sourcesDebounce = 50 * time.Millisecond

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
	// Jobs says which releases are made in Jobs, and how.
	Jobs JobOptions
	// Defaults are for HelmCharts that lack an annotation.
	Defaults inputs.Defaults
	// OnDefinition is told when the CRD of a HelmChart or its config changes.
	OnDefinition func()
}

// JobOptions configure releases that are made in Jobs. The type is declared here
// because engine.JobOptions, which is released, is an alias of this name.
type JobOptions jobs.Options

// Sources is what the chart loop needs of the manifest loop.
type Sources interface {
	// Incoming reports whether a file is about to write the HelmChart, one of its configs or one of the others.
	Incoming(chart kube.Key, others []object.Ref) bool
	// OriginOf says what the sources know of an object that lastOwner, "source:path", last wrote.
	OriginOf(ref object.Ref, lastOwner string) reconcile.Origin
	// HasLetGo reports whether a file is known not to want an object; Prunes, whether it is deleting it too.
	HasLetGo(file string, ref object.Ref) bool
	Prunes(file string, ref object.Ref) bool
	// RevisionOf is the source's revision when a file last changed. UnappliedAt lists what came with such revisions, and is not applied.
	RevisionOf(file string) string
	UnappliedAt(revisions []string, failing func() map[kube.Key]bool) []depends.Node
}

// Loop is the chart loop.
type Loop struct {
	Releases *records.Table[api.ReleaseStatus]

	deps     *reconcile.Deps
	detector *drift.Detector
	queue    *queue.Queue[kube.Key]
	sources  Sources
	options  Options

	catalog     *watchedCatalog
	definitions definitions
	histories   *histories
	secrets     *secrets
	registry    *registry
	inventory   *inventory
	moves       moves
	preflight   release.PreflightCache
	started     time.Time
	// deletions counts the times that a release has deleted objects, or given them up.
	deletions atomic.Int64

	k3sNotice, oldCRDNotice sync.Once
}

// NewLoop starts following the cluster, until ctx ends. The queue's work must be the loop's Reconcile.
func NewLoop(ctx context.Context, deps *reconcile.Deps, detector *drift.Detector, q *queue.Queue[kube.Key],
	sources Sources, options Options) *Loop {
	l := &Loop{
		deps:      deps,
		detector:  detector,
		queue:     q,
		sources:   sources,
		options:   options,
		started:   time.Now(),
		catalog:   newWatchedCatalog(),
		secrets:   newSecrets(ctx, deps.Client, q.Add),
		registry:  newRegistry(),
		inventory: newInventory(deps.Owners),
	}
	l.histories = newHistories(ctx, deps.Client, l.LookAtRelease)
	l.histories.cache("") // Nearly every release has this driver, so its cache fills beside the others.
	l.Releases = records.Open(ctx, deps.Client, api.Releases, deps.Instance, l.recordChanged)
	l.moves = moves{deps: deps, catalog: l.catalog, releases: l.Releases, sources: sources, claim: options.Claim, started: l.started}
	l.definitions = watchDefinitions(ctx, deps.Client, options.OnDefinition)
	l.catalog.watch(ctx, deps.Client, l.chartChanged, l.configChanged)
	return l
}

// Wait returns once the loop knows the cluster. A dry run installs no CRDs, and
// so accepts a cluster without them. It takes the HelmCharts that exist for ready.
func (l *Loop) Wait(ctx context.Context) error {
	dryRun := l.deps.Mode == reconcile.DryRun
	for _, wait := range []func(context.Context) error{
		l.Releases.Wait, l.definitions.chart.Wait, l.definitions.config.Wait, l.catalog.charts.Wait, l.catalog.configs.Wait,
	} {
		if err := wait(ctx); err != nil && (!dryRun || !apierrors.IsNotFound(err)) {
			return err
		}
	}
	for _, h := range l.catalog.all() {
		l.moves.expect(h.Key(), l.started)
	}
	if dryRun {
		for _, h := range l.catalog.all() {
			l.deps.Graph.Set(depends.Chart(h.Key()), depends.Readiness{Ready: true})
		}
	}
	return nil
}

// ListedSince reports whether the HelmCharts, their configs and their records have all been listed after that time.
func (l *Loop) ListedSince(since time.Time) bool {
	return l.Releases.ListedSince(since) && l.catalog.charts.ListedSince(since) && l.catalog.configs.ListedSince(since)
}

// Lead reconciles until ctx ends.
func (l *Loop) Lead(ctx context.Context) {
	l.registry.beginTerm()
	l.QueueAll()
	l.queue.Run(ctx)
}

// QueueAll asks for a reconcile of every HelmChart.
func (l *Loop) QueueAll() {
	for _, key := range l.registry.keys() {
		l.queue.Add(key)
	}
}

// Reconcile brings one HelmChart's release to what the HelmChart asks for, and reports on it.
func (l *Loop) Reconcile(ctx context.Context, key kube.Key) queue.Next {
	r := l.newReconciler(key, view{catalog: l.catalog, reader: inputs.Cluster{Client: l.deps.Client}})
	r.reporter.begin()
	last, err := r.run(ctx)
	if err == nil {
		err = r.reporter.finish(ctx)
	}
	if err == nil && last.maxHistory > 0 {
		err = r.executor.tidy(ctx, last.maxHistory)
	}
	r.facts.memory.raced = errors.Is(err, release.ErrRaced)
	l.registry.store(key, r.facts.memory)
	return l.deps.Reporter.End(ctx, subjectOf(r.facts), r.result, err)
}

// LookAtRelease asks for a reconcile of a release's HelmCharts, after a pause that gathers a burst of changes.
func (l *Loop) LookAtRelease(release kube.Key) {
	for _, key := range l.registry.chartsOf(release) {
		l.queue.AddSoon(key, l.deps.Mode.Debounce())
	}
}

// Tracks reports whether a release is one of this loop's.
func (l *Loop) Tracks(release kube.Key) bool { return len(l.registry.chartsOf(release)) > 0 }

// RecordsOf returns the records that list a release's objects.
func (l *Loop) RecordsOf(release kube.Key) (found []*api.Release) {
	for _, name := range l.inventory.recordNames(release) {
		if record := l.Releases.Named(name); record != nil {
			found = append(found, record)
		}
	}
	return found
}

// SourcesChanged looks again at the charts that are kept on this server.
func (l *Loop) SourcesChanged() {
	for _, key := range l.registry.localKeys() {
		l.moves.expect(key, time.Now())
		l.queue.AddSoon(key, sourcesDebounce)
	}
}

// KindsChanged looks again at the charts that missed an API.
func (l *Loop) KindsChanged() {
	served := l.deps.Client.Kinds.APIs()
	for _, record := range l.Releases.All() {
		if firstServed(record.Status.Contents.Missing, served) != "" {
			l.queue.Add(record.Status.Key())
		}
	}
}

// forget drops all that the loop knows of a HelmChart, and wakes those that wanted the same release.
func (l *Loop) forget(key kube.Key) {
	l.secrets.watch(key, nil)
	if l.catalog.chart(key) == nil {
		l.deps.Changes.Forget(depends.Chart(key), l.deps.Changes.Serial(depends.Chart(key)))
	}
	others, unlinked := l.registry.remove(key)
	for _, other := range others {
		l.queue.Add(other)
	}
	for _, release := range unlinked {
		l.detector.Forget(object.Owner{Release: release})
	}
}

// RecordName is the name of a HelmChart's Release record.
func RecordName(instance string, key kube.Key) string {
	return api.RecordName(instance, key.String(), key.String())
}

// subjectOf names the HelmChart, and its release where that is or else where it is to be.
func subjectOf(f *facts) reconcile.Subject {
	subject := reconcile.Subject{Field: "chart", Name: f.key.String()}
	if target := f.status.Target; target.Name != "" {
		subject.Release = target.Key().String()
	} else if f.spec.Chart != nil {
		subject.Release = inputs.TargetOf(f.spec.Chart).Key().String()
	}
	return subject
}
