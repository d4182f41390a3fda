package files

import (
	"sync/atomic"
	"time"

	"keelson.io/keelson/apply/wakeup"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/sync/api"
)

// Source is a source and how to treat it.
type Source struct {
	snapshot.Source
	// Name has no colon in it. Location is for people, and holds no credentials.
	Name, Location string
	// Git says that a snapshot is whole and the same on every server.
	Git          bool
	Drift        api.DriftMode
	PruneRemoved bool
	// PruneDelay is how long a file must be still before what it dropped is pruned.
	PruneDelay time.Duration
	// Repository, if set, tells a git source whose address has changed from another source.
	Repository Repository
}

// source is a configured source and what has been read of it.
type source struct {
	Source
	// server tells this server's directory from another's, on the same host too. It is empty for git.
	server string

	// changed asks for a read, and news for a write of the source's record.
	changed, news chan struct{}
	// tried is closed after the first attempt to read the source.
	tried chan struct{}
	// reading is held during a read, which keeps snapshots in order.
	reading chan struct{}
	// The source's record is behind while recorded is less than announced.
	announced, recorded atomic.Int64

	// The rest is under the catalog's lock.

	// snapshot is the last good one; err, if set, came after it.
	snapshot *snapshot.Snapshot
	err      error
	// witnessed is the snapshot's shortened revision, unless the source had that when it was first read.
	witnessed string
	// warnings are the faults that only the whole snapshot shows, by path.
	warnings map[string][]string
	// writing has the files that are open for writing, and since when.
	writing map[string]time.Time
	copies  copies
	// copiesTrimmed is the catalog's count of removals when copies last lost the files that have gone.
	copiesTrimmed int
	// suspended has the folders that each of the source's records suspends, by the record's name.
	suspended map[string][]string
	// controls stays empty for git, whose commits are whole.
	controls controls
	// share is nil until a prune needs it.
	share *share
}

func newSource(config Source, server string) *source {
	src := &source{
		Source:    config,
		changed:   make(chan struct{}, 1),
		news:      make(chan struct{}, 1),
		tried:     make(chan struct{}),
		reading:   make(chan struct{}, 1),
		writing:   map[string]time.Time{},
		copies:    copies{},
		suspended: map[string][]string{},
		controls:  controls{},
	}
	if !config.Git {
		src.server = server + ":" + config.Location
	}
	return src
}

// announce asks for the source's record to be brought up to date.
func (s *source) announce() {
	s.announced.Add(1)
	wakeup.Send(s.news)
}

func (s *source) wasTried() bool {
	select {
	case <-s.tried:
		return true
	default:
		return false
	}
}

func (s *source) isIdle() bool {
	return s.recorded.Load() == s.announced.Load() && len(s.changed)+len(s.reading) == 0
}

// beganWritingWithin reports whether a file that is still open was opened less than d ago.
func (s *source) beganWritingWithin(d time.Duration) bool {
	for _, since := range s.writing {
		if time.Since(since) < d {
			return true
		}
	}
	return false
}

// noteWriting keeps the writing map up to date with one file, which is nil if it has gone.
func (s *source) noteWriting(path string, f *file, now time.Time) {
	if f.state() != snapshot.Writing && f.state() != snapshot.Building {
		delete(s.writing, path)
	} else if s.writing[path].IsZero() {
		s.writing[path] = now
	}
}

// copies has this server's copy of each file, by path. With several servers, it
// shows whether a copy that differs from the applied one is the newer.
type copies map[string]api.Copy

// update notes the file's content, and reports whether that has changed.
func (c copies) update(path string, f *file, record *api.Manifest) bool {
	checksum, known := f.checksum()
	old := c[path]
	if !known || old.Checksum == api.Short(checksum) {
		return false
	}
	next := api.Copy{Path: path, Checksum: api.Short(checksum)}
	if record != nil {
		wasApplied := old.Checksum != "" && old.Checksum == api.Short(record.Status.Checksum)
		if wasApplied || old.Base == record.Status.Serial {
			next.Base = record.Status.Serial
		}
	}
	c[path] = next
	if next.Checksum == "" && next.Base == 0 {
		delete(c, path)
	}
	return true
}
