// Package dir is the source that reads manifests from a directory, and watches
// it for changes.
package dir

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/source/tree"
)

const (
	defaultRescan = 30 * time.Second
	// attempts is how often a snapshot starts over because files changed under it.
	attempts = 3
)

// Options configure a Source.
type Options struct {
	// Path is the directory. It need not exist yet.
	Path string
	Tree tree.Options
	Log  zerolog.Logger

	// rescan is how often the whole directory is looked at, for changes that
	// raise no event. The default is 30 seconds.
	rescan time.Duration
}

// Source is a directory of manifests. It implements snapshot.Source.
type Source struct {
	tracker *tracker
	builder *tree.Builder
	// last is nil before the first snapshot, and after a failed one.
	last    *snapshot.Snapshot
	lastErr string
}

// New returns a source for the directory, without touching it.
func New(options Options) *Source {
	return &Source{tracker: newTracker(options.Path, options.rescan, options.Log), builder: tree.NewBuilder(options.Tree)}
}

// Snapshot reads the directory as it is now. While Watch runs, it looks only
// at the paths that events have named, up to the moment of the call.
func (s *Source) Snapshot(ctx context.Context) (*snapshot.Snapshot, error) {
	if err := s.tracker.lock(ctx); err != nil {
		return nil, err
	}
	defer s.tracker.unlock()
	return s.take(ctx)
}

// Watch calls changed once it is watching, and then after each burst of
// changes, until ctx ends.
func (s *Source) Watch(ctx context.Context, changed func()) {
	s.builder.Notify(ctx, changed)
	s.tracker.watch(ctx, changed, func() bool {
		before, beforeErr := s.last, s.lastErr
		after, err := s.take(ctx)
		if err != nil {
			return s.lastErr != beforeErr
		}
		return before == nil || !sameSnapshot(before, after)
	})
}

func (s *Source) take(ctx context.Context) (result *snapshot.Snapshot, err error) {
	for range attempts {
		var inconsistent bool
		result, inconsistent, err = s.attempt(ctx)
		if !inconsistent {
			break
		}
		s.tracker.stale = true
	}
	s.last, s.lastErr = result, ""
	if err != nil {
		s.lastErr = err.Error()
	}
	return result, err
}

// attempt takes one snapshot, which is inconsistent if a file changed between being listed and being read.
func (s *Source) attempt(ctx context.Context) (*snapshot.Snapshot, bool, error) {
	listed, err := s.tracker.refresh(ctx)
	if err != nil {
		return nil, false, err
	}
	var inconsistent atomic.Bool
	result, err := s.builder.Build(ctx, s.treeOf(ctx, listed, &inconsistent))
	return result, inconsistent.Load() || listed.inconsistent, err
}

// treeOf sets changed when it finds that a file is no longer as listed.
func (s *Source) treeOf(ctx context.Context, listed *listing, changed *atomic.Bool) tree.Tree {
	return tree.Tree{
		Entries: listed.entries(),
		Unknown: listed.unknown,
		Faults:  slices.Concat(listed.faults, s.tracker.faults()),
		Read: func(name string) ([]byte, error) {
			data, err := listed.files[name].read(ctx, s.tracker, listed.shared)
			if errors.Is(err, errChanged) {
				changed.Store(true)
			}
			return data, err
		},
	}
}

func sameSnapshot(a, b *snapshot.Snapshot) bool {
	return slices.Equal(a.Files, b.Files) && slices.Equal(a.Unknown, b.Unknown) && slices.Equal(a.Faults, b.Faults) &&
		slices.Equal(a.Approved, b.Approved) && maps.EqualFunc(a.KeptBack, b.KeptBack, slices.Equal)
}

// Notify watches any folder as a Source does, links included. It calls changed
// once it is watching, and then after each burst of changes, until ctx ends.
func Notify(ctx context.Context, path string, changed func()) {
	t := newTracker(path, 0, *zerolog.Ctx(ctx))
	var seen map[string]stamp
	// Listing is also what puts a watch on a new folder.
	differs := func() bool {
		before := seen
		seen = nil
		if listed, err := t.refresh(ctx); err == nil {
			seen = listed.stamps()
		}
		return !sameStamps(before, seen)
	}
	t.watch(ctx, func() {
		if t.lock(ctx) == nil {
			differs()
			t.unlock()
			changed()
		}
	}, differs)
}
