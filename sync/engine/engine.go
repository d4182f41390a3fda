// Package engine runs Keelson's two loops against a cluster: as a daemon, once
// until all has settled, or as a dry run.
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
	"keelson.io/keelson/apply/wakeup"
	"keelson.io/keelson/source/chart"
	"keelson.io/keelson/source/chart/render"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/files"
	"keelson.io/keelson/sync/internal/peer"
	"keelson.io/keelson/sync/internal/queue"
	"keelson.io/keelson/sync/internal/reconcile"
)

// queueWidth is how many files, and how many releases, are worked on at a time.
const queueWidth = 8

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
	// KeepDeleted is how long copies of deleted objects stay in Namespace. With 0, none is made.
	KeepDeleted time.Duration
	// ClaimCharts is "auto", "always" or "never".
	ClaimCharts string
	// TrustedNamespaces, if not nil, are the only ones whose HelmCharts may do
	// without a service account.
	TrustedNamespaces []string
	Render            render.Options
	Jobs              JobOptions
	// ReadyWithin and RollbackOnFailure are for HelmCharts that lack the annotations of those names.
	ReadyWithin       time.Duration
	RollbackOnFailure bool
	// APIVersions are those that charts see in Preview, beside the cluster's and the sources'.
	APIVersions []string
	// OnLead, if set, is called before each turn of this server's at the work,
	// with a context that ends with the turn. The sources are then read again.
	OnLead func(context.Context)
}

// Engine is good for one call of Run, Sync or Preview.
type Engine struct {
	options    Options
	fileQueue  *queue.Queue[string]
	chartQueue *queue.Queue[kube.Key]
	// loops is nil until the run mode is known and the cluster has been reached.
	loops atomic.Pointer[loops]
	// started is closed once the cluster's records are known.
	started chan struct{}
	// settled says that a single sync came to its end.
	settled atomic.Bool
	// waiting is why the engine has not started yet.
	waiting atomic.Pointer[error]
	checker checker

	mu        sync.Mutex
	listeners []chan struct{}
}

// New makes an engine without contacting the cluster.
func New(o Options) *Engine {
	o.Instance = cmp.Or(o.Instance, api.DefaultInstance)
	o.Server = cmp.Or(o.Server, peer.Host())
	o.Namespace = cmp.Or(o.Namespace, "kube-system")
	o.LeaseDuration = cmp.Or(o.LeaseDuration, 15*time.Second)
	o.Drift = cmp.Or(o.Drift, api.DriftWarn)
	e := &Engine{options: o, started: make(chan struct{}), checker: checker{client: o.Client}}
	e.fileQueue = queue.New(queueWidth, func(ctx context.Context, name string) queue.Next {
		return e.checker.whenCurrent(func() queue.Next { return e.loops.Load().files.Reconcile(ctx, name) })
	})
	e.chartQueue = queue.New(queueWidth, func(ctx context.Context, key kube.Key) queue.Next {
		return e.checker.whenCurrent(func() queue.Next { return e.loops.Load().charts.Reconcile(ctx, key) })
	})
	return e
}

// ChartsChanged says that the static directory has changed.
func (e *Engine) ChartsChanged() {
	if l := e.loops.Load(); l != nil {
		l.charts.SourcesChanged()
	}
}

// Started is closed once the engine has reached the cluster.
func (e *Engine) Started() <-chan struct{} { return e.started }

// running returns the loops, or nil if the engine has not started.
func (e *Engine) running() *loops {
	select {
	case <-e.started:
		return e.loops.Load()
	default:
		return nil
	}
}

// View returns the records as they are now, sorted. They must not be changed.
func (e *Engine) View() api.View {
	if l := e.running(); l != nil {
		return l.view()
	}
	return api.View{}
}

// Recorded gives the revision of a git source that the cluster's records say is
// in force, or nothing.
func (e *Engine) Recorded(source Source) string {
	l := e.loops.Load()
	if l == nil {
		return ""
	}
	for _, record := range l.reader.Records.All() {
		if s := record.Status; s.Name == source.Name && s.Location == source.Location {
			return s.Revision
		}
	}
	return ""
}

// Withdraw drops what was read of a source, which another server may have moved
// past since. It may be called only from OnLead.
func (e *Engine) Withdraw(source string) {
	if l := e.loops.Load(); l != nil {
		l.catalog.Withdraw(source)
	}
}

// Changes returns a channel that has a value whenever a record has changed
// since the last receive.
func (e *Engine) Changes() <-chan struct{} {
	e.mu.Lock()
	defer e.mu.Unlock()
	listener := make(chan struct{}, 1)
	e.listeners = append(e.listeners, listener)
	return listener
}

func (e *Engine) recordChanged() {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, listener := range e.listeners {
		wakeup.Send(listener)
	}
}

// Liveness is how the process itself is doing.
type Liveness struct {
	// Waiting is why the cluster can't be used, if it can't.
	Waiting error
	Leading bool
	// Idle says that no work is under way or expected.
	Idle bool
	// Stalled says that a reconcile has hung, or that work has waited for minutes with none starting.
	Stalled bool
	// Troubles are errors that could not be put in any record.
	Troubles []string
	// Checked is when a daemon last read all that it watches from the cluster.
	Checked time.Time
}

// Liveness looks at the loops.
func (e *Engine) Liveness() Liveness {
	l := e.running()
	if l == nil {
		if err := e.waiting.Load(); err != nil {
			return Liveness{Waiting: *err}
		}
		return Liveness{Waiting: errors.New("starting")}
	}
	const limit = 2 * time.Minute
	liveness := Liveness{
		Waiting:  l.files.Manifests.Err(),
		Leading:  l.deps.Mode != reconcile.Daemon || l.election.Leading(),
		Idle:     l.idle(),
		Stalled:  e.fileQueue.Stalled(limit) || e.chartQueue.Stalled(limit),
		Troubles: l.deps.Reporter.Errors(),
	}
	if last := e.checker.last.Load(); last != nil {
		liveness.Checked = last.ended
	}
	if liveness.Waiting == nil && e.checker.stale() {
		liveness.Waiting = errUnchecked
	}
	return liveness
}
