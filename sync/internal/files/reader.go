package files

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/wakeup"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/reconcile"
	"keelson.io/keelson/sync/internal/records"
)

// snapshotTimeout covers a first clone over a slow line.
const snapshotTimeout = 15 * time.Minute

// Listener is told what a change to the files means for releases. None of its
// functions is called with a lock held.
type Listener struct {
	// ChartChanged is told of a HelmChart whose file has been applied, or no longer states it.
	ChartChanged func(kube.Key)
	// ReleaseExpected is told that a release is probably about to change.
	ReleaseExpected func()
	// SnapshotChanged is told that a chart kept in a source may have changed.
	SnapshotChanged func()
	// OriginsChanged is told that any HelmChart's origin may have, as when a source can be read again.
	OriginsChanged func()
}

// Reader reads the sources into a catalog, and keeps their records.
type Reader struct {
	Records *records.Table[api.SourceStatus]

	catalog  *Catalog
	listener Listener
	recorder *recorder
}

// NewReader starts following the Source records, until ctx ends.
func NewReader(ctx context.Context, catalog *Catalog, listener Listener) *Reader {
	deps := catalog.deps
	// Each server writes its own directory's record, leader or not.
	table := records.Open(ctx, deps.Client.Unfenced(), api.Sources, deps.Instance, func(c kube.Change[*api.Source]) {
		reconcile.Observe(deps, c, func(s *api.SourceStatus) string { return s.Writer })
		followRequests(catalog, c)
	})
	return &Reader{Records: table, catalog: catalog, listener: listener, recorder: &recorder{deps: deps, catalog: catalog, table: table}}
}

// Follow reads the sources whenever they change, leader or not, until ctx
// ends. The records must have been listed.
func (r *Reader) Follow(ctx context.Context) {
	for _, src := range r.catalog.sources {
		r.recorder.loadCopies(src)
		go src.Watch(r.catalog.withPins(ctx, src), func() { wakeup.Send(src.changed) })
		go r.follow(ctx, src)
		go r.recorder.run(ctx, src)
	}
}

func (r *Reader) follow(ctx context.Context, src *source) {
	_ = r.read(ctx, src) // The error goes to the source's record.
	close(src.tried)
	for {
		select {
		case <-src.changed:
			_ = r.read(ctx, src)
		case <-ctx.Done():
			return
		}
	}
}

// ReadOnce reads every source, in place of Follow, and returns the errors and warnings that belong to no file.
func (r *Reader) ReadOnce(ctx context.Context) (problems, warnings []string) {
	for _, name := range slices.Sorted(maps.Keys(r.catalog.sources)) {
		src := r.catalog.sources[name]
		r.recorder.loadCopies(src)
		err := r.read(ctx, src)
		close(src.tried)
		if err != nil {
			problems = append(problems, "source "+name+": "+err.Error())
			continue
		}
		for _, fault := range src.snapshot.Faults {
			if text := "source " + name + ": " + fault.Error(); fault.Warning {
				warnings = append(warnings, text)
			} else {
				problems = append(problems, text)
			}
		}
	}
	return problems, warnings
}

// ReadAgain brings every source that has been tried up to date.
func (r *Reader) ReadAgain(ctx context.Context) {
	for _, src := range r.catalog.sources {
		if src.wasTried() {
			_ = r.read(ctx, src) // The error goes to the source's record.
		}
	}
}

// Await returns once each source has been tried, or ctx ends.
func (r *Reader) Await(ctx context.Context) {
	for _, src := range r.catalog.sources {
		select {
		case <-src.tried:
		case <-ctx.Done():
		}
	}
}

// Errors says why sources can't be read, in order of their names.
func (r *Reader) Errors() []error {
	c := r.catalog
	c.mu.Lock()
	defer c.mu.Unlock()
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(c.sources)) {
		err := c.sources[name].err
		if err == nil && c.sources[name].snapshot == nil {
			err = errors.New("it has not been read yet")
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("source %s: %w", name, err))
		}
	}
	return errs
}

// Idle reports whether no source is being read or recorded.
func (r *Reader) Idle() bool {
	for _, src := range r.catalog.sources {
		if !src.isIdle() {
			return false
		}
	}
	return true
}

// Announce has the sources' records written again, as when the process finds
// that it is one of several.
func (c *Catalog) Announce() {
	for _, src := range c.sources {
		src.announce()
	}
}

func (r *Reader) read(ctx context.Context, src *source) error {
	u, err := r.readFiles(ctx, src)
	if u.fresh {
		r.listener.SnapshotChanged()
	}
	return err
}

// recheck is a read that no event has asked for. If no file has changed it leaves the charts
// alone, as each look at one that has failed would wake the prune that has asked for this read.
func (r *Reader) recheck(ctx context.Context, src *source) error {
	u, err := r.readFiles(ctx, src)
	if len(u.first)+len(u.rest) > 0 {
		r.listener.SnapshotChanged()
	}
	return err
}

func (r *Reader) readFiles(ctx context.Context, src *source) (update, error) {
	select {
	case src.reading <- struct{}{}:
		defer func() { <-src.reading }()
	case <-ctx.Done():
		return update{}, context.Cause(ctx)
	}
	bounded, cancel := context.WithTimeout(ctx, snapshotTimeout)
	defer cancel()
	next, err := src.Snapshot(r.catalog.withPins(bounded, src))
	if ctx.Err() != nil {
		return update{}, context.Cause(ctx)
	}
	u := r.catalog.setSnapshot(src, next, err)
	if u.news {
		src.announce()
	}
	if u.releaseExpected {
		r.listener.ReleaseExpected()
	}
	for _, key := range u.charts {
		r.listener.ChartChanged(key)
	}
	if u.wholeSource {
		r.listener.OriginsChanged()
	}
	return u, err
}
