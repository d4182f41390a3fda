package engine

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/live"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/undo"
	"keelson.io/keelson/source/chart/render"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/charts"
	"keelson.io/keelson/sync/internal/depends"
	"keelson.io/keelson/sync/internal/drift"
	"keelson.io/keelson/sync/internal/files"
	"keelson.io/keelson/sync/internal/inputs"
	"keelson.io/keelson/sync/internal/owners"
	"keelson.io/keelson/sync/internal/peer"
	"keelson.io/keelson/sync/internal/reconcile"
)

// sourcesTimeout is how long releases wait for the files that may configure them.
const sourcesTimeout = 15 * time.Second

// loops is the parts of a running engine. Each depends only on those above it.
type loops struct {
	waker    *waker
	deps     *reconcile.Deps
	catalog  *files.Catalog
	election *peer.Election
	pool     *render.Pool
	charts   *charts.Loop
	reader   *files.Reader
	files    *files.Loop
	// assumedAPIs is Options.APIVersions in a dry run.
	assumedAPIs []string
}

// open makes the loops and starts their watches, which last until ctx ends.
func (e *Engine) open(ctx context.Context, mode reconcile.Mode) *loops {
	o := e.options
	w := &waker{files: e.fileQueue, charts: e.chartQueue, debounce: mode.Debounce()}
	owns := func(owner object.Owner) bool { return owner.Instance == o.Instance || w.tracks(owner) }
	deps := &reconcile.Deps{
		Mode:           mode,
		Client:         o.Client,
		Log:            o.Log,
		Reporter:       reconcile.NewReporter(o.Client, o.Log),
		Tracker:        live.NewTracker(ctx, o.Client, owns, w.objectChanged),
		Graph:          depends.New(w.dependencyChanged),
		Owners:         owners.NewIndex(w.claimsChanged),
		Changes:        owners.NewChanges(w.dependencyChanged),
		Instance:       o.Instance,
		Server:         o.Server,
		Version:        o.Version,
		Self:           peer.Self(mode == reconcile.Daemon),
		AllowDeletion:  o.AllowDeletion,
		Undo:           undo.Options{Namespace: o.Namespace, Instance: o.Instance, Keep: o.KeepDeleted},
		OnRecordChange: e.recordChanged,
	}
	deps.Tracker.Brief = !mode.FollowsHealth()
	l := &loops{waker: w, deps: deps, catalog: files.NewCatalog(deps, o.Sources, e.fileQueue), pool: render.NewPool(o.Render)}
	if mode == reconcile.Daemon {
		deps.Reporter.OnErrors = func() {
			l.catalog.Announce()
			e.recordChanged()
		}
	}
	l.election = peer.NewElection(ctx, o.Client, peer.ElectionOptions{
		Lease:    kube.Key{Namespace: o.Namespace, Name: o.Instance},
		Self:     deps.Self,
		Duration: o.LeaseDuration,
		Elect:    o.LeaderElect,
		OnShared: l.catalog.Announce,
		Log:      o.Log,
	})
	deps.RecordsOf = l.recordsOf
	deps.Peers = peers{election: l.election, daemon: mode == reconcile.Daemon}

	detector := drift.NewDetector(deps.Tracker)
	l.charts = charts.NewLoop(ctx, deps, detector, e.chartQueue, files.Moves{Catalog: l.catalog}, charts.Options{
		Store:        o.Store,
		Pool:         l.pool,
		Drift:        o.Drift,
		Claim:        o.ClaimCharts,
		Trusted:      o.TrustedNamespaces,
		Jobs:         o.Jobs,
		Defaults:     inputs.Defaults{ReadyWithin: o.ReadyWithin, RollBack: o.RollbackOnFailure},
		OnDefinition: w.blocked,
	})
	w.chartLoop.Store(l.charts)
	l.reader = files.NewReader(ctx, l.catalog, files.Listener{
		ChartChanged:    e.chartQueue.Add,
		ReleaseExpected: l.pool.Warm,
		SnapshotChanged: l.charts.SourcesChanged,
		OriginsChanged:  l.charts.QueueAll,
	})
	l.files = files.NewLoop(ctx, l.reader, detector, l.charts)
	e.loops.Store(l)
	return l
}

// awaitRecords returns once the watches have told what the cluster holds.
func (l *loops) awaitRecords(ctx context.Context) error {
	for _, wait := range []func(context.Context) error{l.files.Manifests.Wait, l.reader.Records.Wait, l.charts.Wait} {
		err := wait(ctx)
		// A dry run installs no CRD, and where one is missing there are no records.
		noRecords := l.deps.Mode == reconcile.DryRun && apierrors.IsNotFound(err)
		if err != nil && !noRecords {
			return err
		}
	}
	return nil
}

// lead runs both loops, until ctx ends.
func (l *loops) lead(ctx context.Context) {
	bounded, cancel := context.WithTimeout(ctx, sourcesTimeout)
	defer cancel()
	var running sync.WaitGroup
	running.Go(func() { l.files.Lead(ctx) })
	l.reader.Await(bounded)
	running.Go(func() { l.charts.Lead(ctx) })
	running.Wait()
}

func (l *loops) copies() undo.Store { return undo.Store{Client: l.deps.Client, Options: l.deps.Undo} }

func (l *loops) kindsChanged() {
	l.deps.Tracker.DropUnserved()
	l.catalog.KindsChanged()
	l.charts.KindsChanged()
	l.waker.blocked()
}

// idle asks the files again, as a release that has just finished wakes its file.
func (l *loops) idle() bool {
	filesIdle := func() bool { return l.reader.Idle() && l.waker.files.Idle() }
	return filesIdle() && l.waker.charts.Idle() && filesIdle()
}

func (l *loops) view() api.View {
	v := api.View{Sources: l.reader.Records.All(), Manifests: l.files.Manifests.All(), Releases: l.charts.Releases.All()}
	v.Sort()
	return v
}

func (l *loops) recordsOf(owner object.Owner) api.View {
	if owner.IsRelease() {
		return api.View{Releases: l.charts.RecordsOf(owner.Release)}
	}
	if record := (files.Moves{Catalog: l.catalog}).RecordOf(owner.File); record != nil {
		return api.View{Manifests: []*api.Manifest{record}}
	}
	return api.View{}
}

// peers is the election as the loops see it. Only a daemon takes part in it.
type peers struct {
	election *peer.Election
	daemon   bool
}

func (p peers) Shared() bool { return p.daemon && p.election.Shared() }

func (p peers) Holder() peer.Writer { return p.election.Holder() }

func (p peers) SawWriter(writer peer.Writer, justNow bool) {
	if alive, known := writer.Alive(); p.daemon && (alive || justNow && !known) {
		p.election.Notice(writer, !justNow)
	}
}
