package files

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/wakeup"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/peer"
	"keelson.io/keelson/sync/internal/reconcile"
	"keelson.io/keelson/sync/internal/records"
)

const (
	// recordDebounce gathers a burst of snapshots into one write of the source's record.
	recordDebounce  = 250 * time.Millisecond
	maxSourceFaults = 20
)

// recorder does what follows a new snapshot but needn't delay it: the checks
// across files, and the source's record.
type recorder struct {
	deps    *reconcile.Deps
	catalog *Catalog
	table   *records.Table[api.SourceStatus]
}

func (r *recorder) recordName(src *source) string {
	readable := src.Name
	if !src.Git {
		readable += "-" + r.deps.Server
	}
	return api.RecordName(r.deps.Instance, readable, src.Name+"@"+src.server)
}

func (r *recorder) loadCopies(src *source) {
	record := r.table.Named(r.recordName(src))
	if record == nil {
		return
	}
	r.catalog.mu.Lock()
	defer r.catalog.mu.Unlock()
	r.catalog.removals++
	for _, c := range record.Status.Copies {
		src.copies[c.Path] = c
	}
	for _, c := range record.Status.Controls {
		src.controls[c.Path] = c
	}
}

func (r *recorder) run(ctx context.Context, src *source) {
	var checked *snapshot.Snapshot
	var warnings map[string][]string
	for {
		select {
		case <-src.news:
		case <-ctx.Done():
			return
		}
		if checked != nil && r.deps.Mode == reconcile.Daemon && kube.Sleep(ctx, recordDebounce) != nil {
			return
		}
		announced := src.announced.Load()
		r.catalog.mu.Lock()
		current := src.snapshot
		r.catalog.mu.Unlock()
		if current != checked && current != nil {
			if checked == nil || !sameButForContent(checked, current) {
				warnings = warningsOf(current)
			}
			checked = current
			r.catalog.setWarnings(src, warnings)
		}
		err := r.write(ctx, src)
		next := r.deps.Reporter.End(ctx, reconcile.Subject{Field: reconcile.SourceField, Name: src.Name}, &reconcile.Result{}, err)
		if !next.Busy {
			src.recorded.Store(announced)
		}
		if err != nil && kube.Sleep(ctx, next.After) == nil {
			wakeup.Send(src.news)
		}
	}
}

// status describes the source, and says whether this process is the one to record that.
func (r *recorder) status(src *source) (status api.SourceStatus, mine bool) {
	c := r.catalog
	c.mu.Lock()
	defer c.mu.Unlock()
	status = api.SourceStatus{Name: src.Name, Type: "git", Location: src.Location, Version: r.deps.Version}
	if !src.Git {
		status.Type, status.Server, status.Shared = "directory", r.deps.Server, r.deps.Peers.Shared()
	}
	if r.deps.Mode == reconcile.Daemon {
		status.Problems = r.deps.Reporter.LastingErrors()
	}
	if r.deps.Stalled.Load() {
		status.Problems = append(status.Problems, api.StalledProblem)
	}
	if src.err != nil {
		status.Error = reconcile.CleanLine(src.err.Error())
	}
	if src.snapshot != nil {
		status.Revision = src.snapshot.Revision
		for _, fault := range src.snapshot.Faults[:min(len(src.snapshot.Faults), maxSourceFaults)] {
			if text := reconcile.CleanLine(fault.Error()); fault.Warning || status.Error != "" {
				status.Warnings = append(status.Warnings, text)
			} else {
				status.Error = text
			}
		}
		trimCopies(c, src)
	}
	status.Controls = src.controls.sorted()
	if status.Shared {
		status.Copies = slices.SortedFunc(maps.Values(src.copies), func(a, b api.Copy) int { return cmp.Compare(a.Path, b.Path) })
	}
	return status, (c.leading || status.Shared) && (src.snapshot != nil || src.err != nil)
}

// trimCopies forgets the copies that have neither a file nor a record. The lock must be held.
func trimCopies(c *Catalog, src *source) {
	if src.copiesTrimmed == c.removals {
		return
	}
	src.copiesTrimmed = c.removals
	maps.DeleteFunc(src.copies, func(path string, _ api.Copy) bool {
		name := src.Name + ":" + path
		return c.records[name] == nil && c.files[name] == nil
	})
}

func (r *recorder) write(ctx context.Context, src *source) error {
	status, mine := r.status(src)
	if !mine {
		return nil
	}
	name := r.recordName(src)
	stored := r.table.Named(name)
	var old api.SourceStatus
	if stored != nil {
		old = stored.Status
		status = carryOver(old, status, r.deps.Mode)
		if records.Same(old, status) {
			return nil
		}
	}
	status.Changed, status.Writer = metav1.NewTime(r.deps.Client.Now()), string(r.deps.Self)
	status.History = r.sourceHistory(src, old, status)
	if _, err := r.table.Save(ctx, records.Write[api.SourceStatus]{Name: name, Old: stored, Status: status}); err != nil {
		return err
	}
	r.logChanges(old, status)
	return r.deleteFormerRecords(ctx, src, name)
}

// carryOver keeps what the old status knows better than the next.
func carryOver(old, next api.SourceStatus, mode reconcile.Mode) api.SourceStatus {
	next.Changed, next.Writer, next.History = old.Changed, old.Writer, old.History
	if alive, known := peer.Writer(old.Writer).Alive(); mode != reconcile.Daemon && (alive || !known) {
		next.Problems = old.Problems
	}
	// A sync by hand on one of several servers doesn't make that server the only one.
	if mode != reconcile.Daemon && old.Shared {
		next.Shared, next.Copies = true, old.Copies
	}
	// What the cluster runs is still the last commit that anyone could read.
	if next.Type == "git" && next.Revision == "" && old.Location == next.Location {
		next.Revision = old.Revision
	}
	return next
}

func (r *recorder) logChanges(old, next api.SourceStatus) {
	log := r.deps.Log.With().Str("source", next.Name).Logger()
	switch {
	case next.Error != "" && next.Error != old.Error:
		log.Error().Msg(next.Error)
	case next.Error == "" && old.Error != "":
		log.Info().Msg("the source can be read again")
	}
	if next.Type == "git" && next.Revision != old.Revision && next.Revision != "" {
		log.Info().Msg("at commit " + api.Short(next.Revision))
	}
	for _, warning := range next.Warnings {
		if !slices.Contains(old.Warnings, warning) {
			log.Warn().Msg(warning)
		}
	}
}

// deleteFormerRecords deletes what a lone server recorded of the source under
// another host name or path.
func (r *recorder) deleteFormerRecords(ctx context.Context, src *source, current string) error {
	if r.deps.Peers.Shared() || r.deps.Mode != reconcile.Daemon {
		return nil
	}
	for _, record := range r.table.All() {
		if record.Name == current || record.Status.Name != src.Name || record.Status.Shared {
			continue
		}
		if err := r.table.Delete(ctx, record); err != nil {
			return err
		}
	}
	return nil
}
