// Package site is what the two loops share of the process that they run in.
package site

import (
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/depends"
	"keelson.io/keelson/sync/internal/peer"
	"keelson.io/keelson/sync/internal/queue"
	"keelson.io/keelson/sync/internal/records"
	"keelson.io/keelson/sync/internal/upkeep"
)

// Site is one Keelson process in one cluster.
type Site struct {
	Client *kube.Client
	Herald *records.Herald
	Keeper *upkeep.Keeper
	Graph  *depends.Graph

	Instance, Server, Version string
	Self                      peer.Writer
	// AllowDeletion is a standing yes to every held deletion.
	AllowDeletion bool
	// Shared reports whether other servers take turns with this one.
	Shared func() bool
	// SawWriter is told of a record that another process wrote: just now, or
	// before this one started.
	SawWriter func(writer peer.Writer, justNow bool)
	// Changed is told of every change to a record.
	Changed func()
}

// Pause is how long a burst of events on an owner's objects is gathered before
// a pass. A single pass has someone waiting for its end.
func (s *Site) Pause() time.Duration {
	if s.Herald.Hurried() {
		return 5 * time.Millisecond
	}
	return 100 * time.Millisecond
}

// Approvals joins the patterns of deletions that may go ahead.
func (s *Site) Approvals(orders api.Spec, fromSource []string) []string {
	if s.AllowDeletion {
		return []string{"*"}
	}
	return append(append([]string(nil), orders.Approved...), fromSource...)
}

// StandingOf says how a file or chart is doing, for those that depend on it.
func StandingOf(r *api.Report, next queue.Next) depends.Standing {
	if r.Ready() {
		return depends.Standing{Ready: true}
	}
	if next.Busy || !r.Stalled() && r.State != api.Waiting {
		return depends.Standing{}
	}
	return depends.Standing{Stuck: true, Why: api.Find(r.Conditions, api.ConditionReady).Message}
}

// Watch is the part of following a record that files and charts share. It
// reports whether the change needs a pass, and whether another process made it.
func Watch[S any](s *Site, c kube.Change[*api.Record[S]], writerOf func(*S) string) (pass, foreign bool) {
	defer s.Changed()
	if c.Local || !c.Has {
		return !c.Local, false
	}
	writer := peer.Writer(writerOf(&c.New.Status))
	if writer != s.Self && (!c.Had || !records.Same(c.Old.Status, c.New.Status)) {
		s.SawWriter(writer, !c.Initial)
		alive, known := writer.Alive()
		// The last write of a daemon that was killed can arrive after we start.
		return true, !c.Initial && (alive || !known || !writer.IsDaemon())
	}
	return c.Had && !records.Same(c.Old.Spec, c.New.Spec), false
}

// WatchForApproval has an edit of the objects wake their owner, as an annotation
// can release a hold. Call it before they are read, so that no edit falls between.
func (s *Site) WatchForApproval(owner object.Owner, refs ...object.Ref) {
	if s.Herald.Hurried() {
		return
	}
	for _, ref := range refs {
		s.Keeper.Tracker.Look(owner, ref, object.Owned)
	}
}
