package files

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/reconcile"
)

// commit is the one that the file's source is at. It is zero for a directory.
func (f *facts) commit() reconcile.Commit {
	if !f.source.Git || f.source.snapshot == nil {
		return reconcile.Commit{}
	}
	return reconcile.CommitOf(f.source.snapshot)
}

// movedFrom returns the record of a file that has gone, and that lists an object which
// this file wants. The catalog's lock must be held.
func movedFrom(c *Catalog, f *facts) *api.Manifest {
	for _, ref := range f.file.claimed() {
		if !f.objects.claims[ref].recorded {
			continue
		}
		for _, name := range fileNames(c.deps.Owners.Of(ref).RecordedBy) {
			if c.files[name] == nil && c.records[name] != nil && !c.isUnknown(name) {
				return c.records[name]
			}
		}
	}
	return nil
}

// inheritHistory joins the history of the file named from to a file's own, and notes
// the move. It returns nil if that has been done.
func inheritHistory(own, former []api.Event, from string, now time.Time) []api.Event {
	moved := api.Event{Time: metav1.NewTime(now), State: api.Applied, Message: reconcile.CleanLine("moved from " + from)}
	if slices.ContainsFunc(own, func(e api.Event) bool { return e.Message == moved.Message }) {
		return nil
	}
	joined := slices.Concat(former, own)
	slices.SortStableFunc(joined, func(a, b api.Event) int { return a.Time.Compare(b.Time.Time) })
	return reconcile.AddEvent(joined, moved)
}

// sourceHistory adds the commit to a git source's history, if the source has just come to it.
func (r *recorder) sourceHistory(src *source, old, next api.SourceStatus) []api.Event {
	if !src.Git || next.Revision == old.Revision || next.Revision == "" {
		return old.History
	}
	event := api.Event{Time: next.Changed, Revision: api.Short(next.Revision), Message: "came to this commit"}
	if slices.ContainsFunc(old.History, func(e api.Event) bool { return e.Revision == event.Revision }) {
		event.Message = "went back to this commit from " + api.Short(old.Revision)
	}
	r.catalog.mu.Lock()
	defer r.catalog.mu.Unlock()
	if src.snapshot != nil {
		event = reconcile.CommitOf(src.snapshot).Describe(event)
	}
	return reconcile.AddEvent(old.History, event)
}
