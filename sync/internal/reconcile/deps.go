// Package reconcile is what the manifest loop and the chart loop share: the
// process that they run in, and one way to report, finish and back off.
package reconcile

import (
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/live"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/undo"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/depends"
	"keelson.io/keelson/sync/internal/owners"
	"keelson.io/keelson/sync/internal/peer"
	"keelson.io/keelson/sync/internal/records"
)

// Mode is how the process runs.
type Mode int

// The modes.
const (
	// Daemon reconciles until it is stopped.
	Daemon Mode = iota
	// Once reconciles until all has settled.
	Once
	// OnceWait also waits for objects to become ready.
	OnceWait
	// DryRun is Once with an applier that keeps nothing.
	DryRun
)

// CheckInterval is how often a daemon lists all that it watches, with no cause.
const CheckInterval = 10 * time.Minute

// FollowsHealth reports whether the process stays to see objects become ready.
func (m Mode) FollowsHealth() bool { return m == Daemon || m == OnceWait }

// Debounce is how long a burst of events is gathered before a reconcile. It is
// shorter where someone is waiting for the process to end.
func (m Mode) Debounce() time.Duration {
	if m.FollowsHealth() {
		return 100 * time.Millisecond
	}
	return 5 * time.Millisecond
}

// Peers is what the loops know of other Keelson processes.
type Peers interface {
	// Shared reports whether other servers take turns with this one.
	Shared() bool
	// Holder returns the other daemon that holds the Lease, if any.
	Holder() peer.Writer
	// SawWriter is told of a record that another process wrote, just now or before this one started.
	SawWriter(writer peer.Writer, justNow bool)
}

// Deps is one Keelson process in one cluster. No field changes once the loops exist.
type Deps struct {
	// Stalled says that a daemon's work has stopped making progress.
	Stalled atomic.Bool

	Mode     Mode
	Client   *kube.Client
	Log      zerolog.Logger
	Reporter *Reporter
	Tracker  *live.Tracker
	Graph    *depends.Graph
	Owners   *owners.Index
	Changes  *owners.Changes
	Peers    Peers

	Instance, Server, Version string
	Self                      peer.Writer
	// AllowDeletion is a standing yes to every held deletion.
	AllowDeletion bool
	// Undo says where copies of deleted objects are kept.
	Undo undo.Options
	// RecordsOf returns the records that list an owner's objects, as they are now.
	RecordsOf func(object.Owner) api.View
	// OnRecordChange is told of every change to a record.
	OnRecordChange func()
}

// WatchForApproval has an edit of the objects wake their owner, as an annotation
// can release a hold. Call it before they are read, so that no edit falls between.
func (d *Deps) WatchForApproval(owner object.Owner, refs ...object.Ref) {
	if !d.Mode.FollowsHealth() {
		return
	}
	for _, ref := range refs {
		d.Tracker.Look(owner, ref, object.Owned)
	}
}

// RecordEvent says what a change to a record means for its loop.
type RecordEvent struct {
	// Reconcile is set if the record's file or HelmChart needs another look.
	Reconcile bool
	// Foreign is set if another process that may still run has just written the status.
	Foreign bool
}

// Observe handles the part of a record's change that is the same for all kinds.
func Observe[S any](d *Deps, c kube.Change[*api.Record[S]], writerOf func(*S) string) RecordEvent {
	defer d.OnRecordChange()
	// The writer of a record that a restore has brought back is not at work now.
	if c.Local || !c.Has || c.Rewound {
		return RecordEvent{Reconcile: !c.Local}
	}
	writer := peer.Writer(writerOf(&c.New.Status))
	statusChanged := !c.Had || !records.Same(c.Old.Status, c.New.Status)
	if writer == d.Self || !statusChanged {
		return RecordEvent{Reconcile: c.Had && !records.Same(c.Old.Spec, c.New.Spec)}
	}
	d.Peers.SawWriter(writer, !c.Initial)
	// The last write of a daemon that was killed can arrive after this process starts.
	alive, known := writer.Alive()
	deadDaemon := known && !alive && writer.IsDaemon()
	return RecordEvent{Reconcile: true, Foreign: !c.Initial && !deadDaemon}
}
