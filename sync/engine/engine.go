// Package engine runs Keelson's two loops against a cluster: as a daemon, or
// once until all has settled.
package engine

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/live"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/source/chart"
	"keelson.io/keelson/source/chart/render"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/charts"
	"keelson.io/keelson/sync/internal/depends"
	"keelson.io/keelson/sync/internal/files"
	"keelson.io/keelson/sync/internal/peer"
	"keelson.io/keelson/sync/internal/records"
	"keelson.io/keelson/sync/internal/site"
	"keelson.io/keelson/sync/internal/upkeep"
)

// Source is a source and how to treat it.
type Source = files.Source

// Options configure an Engine.
type Options struct {
	Client  *kube.Client
	Sources []Source
	Store   *chart.Store
	// CRDs holds the definitions to install where they are missing, one to a file.
	CRDs fs.FS
	Log  zerolog.Logger

	// Instance keeps this Keelson's records and claims apart from another's.
	Instance string
	// Server names this server among several, and Version is Keelson's.
	Server, Version string
	// Namespace holds the Lease and what else servers share.
	Namespace     string
	LeaderElect   bool
	LeaseDuration time.Duration

	// Drift is for HelmCharts that came from no source.
	Drift api.DriftMode
	// AllowDeletion is a standing yes to every held deletion.
	AllowDeletion bool
	// ClaimCharts is "auto", "always" or "never".
	ClaimCharts string
	// TrustedNamespaces, if not nil, are the only ones whose HelmCharts may do
	// without a service account.
	TrustedNamespaces []string
	Render            render.Options
	Jobs              charts.JobOptions
	// OnLead, if set, is called before each turn of this server's at the work,
	// with a context that ends with the turn. The sources are then read again.
	OnLead func(context.Context)
}

// Engine is good for one call of Run or Sync.
type Engine struct {
	options  Options
	site     *site.Site
	files    *files.Loop
	charts   *charts.Loop
	election atomic.Pointer[peer.Election]
	// started is closed once the cluster's records are known.
	started chan struct{}
	// settled says that a single pass came to its end.
	settled atomic.Bool
	// waiting is why the engine has not started yet.
	waiting atomic.Pointer[error]

	mu        sync.Mutex
	listeners []chan struct{}
}

// New makes an engine without contacting the cluster.
func New(o Options) *Engine {
	o.Instance, o.Server = cmp.Or(o.Instance, api.DefaultInstance), cmp.Or(o.Server, peer.Host())
	o.Namespace, o.LeaseDuration = cmp.Or(o.Namespace, "kube-system"), cmp.Or(o.LeaseDuration, 15*time.Second)
	e := &Engine{options: o, started: make(chan struct{})}
	e.site = &site.Site{Client: o.Client, Herald: &records.Herald{Client: o.Client, Log: o.Log}, Keeper: &upkeep.Keeper{}, Graph: depends.New(e.wakeNode),
		Instance: o.Instance, Server: o.Server, Version: o.Version, AllowDeletion: o.AllowDeletion,
		Shared: e.shared, SawWriter: e.sawWriter, Changed: e.changed}
	e.charts = charts.New(e.site, charts.Options{Store: o.Store, Pool: render.NewPool(o.Render), Drift: cmp.Or(o.Drift, api.DriftWarn),
		Claim: o.ClaimCharts, Trusted: o.TrustedNamespaces, Holder: e.holder, OnDefinition: e.wakeBlocked, Jobs: o.Jobs})
	e.files = files.New(e.site, o.Sources, e.charts)
	e.charts.Files = e.files
	return e
}

func (e *Engine) wakeNode(n depends.Node) {
	const gather = 20 * time.Millisecond
	if name, ok := n.AsFile(); ok {
		e.files.Queue.AddSoon(name, gather)
	} else if key, ok := n.AsChart(); ok {
		e.charts.Queue.AddSoon(key, gather)
	}
}

func (e *Engine) wakeBlocked() {
	e.files.Queue.Wake()
	e.charts.Queue.Wake()
}

func (e *Engine) shared() bool {
	election := e.election.Load()
	return election != nil && !e.site.Herald.Brief && election.Shared()
}

func (e *Engine) holder() peer.Writer { return e.election.Load().Holder() }

func (e *Engine) sawWriter(writer peer.Writer, justNow bool) {
	if alive, known := writer.Alive(); !e.site.Herald.Brief && (alive || justNow && !known) {
		e.election.Load().Notice(writer, !justNow)
	}
}

// awaitRecords returns once the watches have told what the cluster holds.
func (e *Engine) awaitRecords(ctx context.Context) error {
	return cmp.Or(e.files.Manifests.Wait(ctx), e.files.Sources.Wait(ctx), e.charts.Wait(ctx))
}

// watch starts following the cluster, until ctx ends.
func (e *Engine) watch(ctx context.Context) {
	o := e.options
	e.site.Self = peer.Self(!e.site.Herald.Brief)
	e.site.Herald.Writer = string(e.site.Self)
	e.election.Store(peer.NewElection(ctx, o.Client, peer.ElectionOptions{Lease: kube.Key{Namespace: o.Namespace, Name: o.Instance},
		Self: e.site.Self, Duration: o.LeaseDuration, Elect: o.LeaderElect, OnShared: e.files.Announce, Log: o.Log}))
	e.site.Keeper.Tracker = live.NewTracker(ctx, o.Client, func(owner object.Owner) bool {
		return owner.Instance == o.Instance || owner.IsRelease() && e.charts.Tracks(owner.Release)
	}, func(owner object.Owner) {
		if owner.IsFile() {
			e.files.Queue.AddSoon(owner.File, e.site.Pause())
		} else {
			e.charts.LookAtRelease(owner.Release)
		}
	})
	e.site.Keeper.Tracker.Brief = e.site.Herald.Hurried()
	e.charts.Open(ctx)
	e.files.Open(ctx)
}

// start sets the loops going once the records are known.
func (e *Engine) start(ctx context.Context) {
	client := e.options.Client
	client.Kinds.OnChange(func() {
		e.site.Keeper.Tracker.DropUnserved()
		e.files.KindsChanged()
		e.charts.KindsChanged()
		e.wakeBlocked()
		go e.restoreCRDs(ctx)
	})
	go client.Kinds.Follow(ctx)
	kube.NewCache(ctx, client, kube.Selection{Resource: kube.Namespaces, Detail: kube.MetadataOnly},
		func(*kube.Object) (struct{}, bool) { return struct{}{}, true },
		func(c kube.Change[struct{}]) {
			if !c.Had {
				e.wakeBlocked()
			}
		})
	e.files.Follow(ctx)
	close(e.started)
}

// lead does the work, until ctx ends.
func (e *Engine) lead(ctx context.Context) {
	if e.options.OnLead != nil {
		e.options.OnLead(ctx)
		e.files.ReadAgain(ctx)
	}
	// Releases wait for the files that may configure them, but not for ever.
	patience, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	var loops sync.WaitGroup
	loops.Go(func() { e.files.Lead(ctx) })
	e.files.AwaitSources(patience)
	loops.Go(func() { e.charts.Lead(ctx) })
	loops.Wait()
}

// ChartsChanged says that the static directory has changed.
func (e *Engine) ChartsChanged() { e.charts.SourcesChanged() }

// Started is closed once the engine has reached the cluster.
func (e *Engine) Started() <-chan struct{} { return e.started }

func (e *Engine) hasStarted() bool {
	select {
	case <-e.started:
		return true
	default:
		return false
	}
}

// View returns the records as they are now, sorted. They must not be changed.
func (e *Engine) View() api.View {
	if !e.hasStarted() {
		return api.View{}
	}
	v := api.View{Sources: e.files.Sources.All(), Manifests: e.files.Manifests.All(), Releases: e.charts.Releases.All()}
	v.Sort()
	return v
}

// Changes returns a channel that has a value whenever a record has changed
// since the last receive.
func (e *Engine) Changes() <-chan struct{} {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.listeners = append(e.listeners, make(chan struct{}, 1))
	return e.listeners[len(e.listeners)-1]
}

func (e *Engine) changed() {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, listener := range e.listeners {
		select {
		case listener <- struct{}{}:
		default:
		}
	}
}

// Liveness is how the process itself is doing.
type Liveness struct {
	// Waiting is why the cluster can't be used, if it can't.
	Waiting error
	Leading bool
	// Idle says that no work is under way or expected.
	Idle bool
	// Stalled says that work has waited for minutes with none starting.
	Stalled bool
	// Troubles are errors that could not be put in any record.
	Troubles []string
}

// Liveness looks at the loops.
func (e *Engine) Liveness() Liveness {
	if !e.hasStarted() {
		if err := e.waiting.Load(); err != nil {
			return Liveness{Waiting: *err}
		}
		return Liveness{Waiting: errors.New("starting")}
	}
	const limit = 2 * time.Minute
	return Liveness{Waiting: e.files.Manifests.Err(), Leading: e.site.Herald.Brief || e.election.Load().Leading(),
		Idle: e.idle(), Stalled: e.files.Queue.Stalled(limit) || e.charts.Queue.Stalled(limit), Troubles: e.site.Herald.Troubles()}
}

// idle asks twice, since each loop hands work to the other.
func (e *Engine) idle() bool { return e.files.Idle() && e.charts.Queue.Idle() && e.files.Idle() }
