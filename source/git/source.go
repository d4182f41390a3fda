package git

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/rs/zerolog"

	"keelson.io/keelson/source/git/internal/remote"
	"keelson.io/keelson/source/git/internal/store"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/source/tree"
)

// Source follows one ref of one repository. It implements snapshot.Source.
type Source struct {
	options Options
	name    string
	ref     ref
	remote  remote.Remote
	log     zerolog.Logger
	pollNow chan struct{}

	// mutex guards the cache's index, releases and tags.
	mutex    chan struct{}
	cache    *cache
	releases []plumbing.Hash
	// tags maps the ID of an annotated tag to its commit.
	tags map[plumbing.Hash]plumbing.Hash
	// asked holds the answers of Has, by commit.
	asked sync.Map

	last    atomic.Pointer[outcome]
	changes atomic.Int64
	damaged atomic.Pointer[Commit]
	served  atomic.Pointer[Commit]

	building sync.Mutex
	reader   *reader
}

// New checks the options and opens the cache. It does not reach the remote.
func New(options Options) (*Source, error) {
	options, err := options.withDefaults()
	if err != nil {
		return nil, err
	}
	s := &Source{options: options, pollNow: make(chan struct{}, 1), mutex: make(chan struct{}, 1), reader: newReader(options.Tree)}
	s.tags = map[plumbing.Hash]plumbing.Hash{}
	s.ref, err = parseRef(options.Ref)
	if err != nil {
		return nil, err
	}
	if _, err := s.keys(); err != nil {
		return nil, err
	}
	s.remote, s.name, err = remote.New(options.URL, remote.Options(options.Auth))
	if err != nil {
		return nil, err
	}
	s.log = options.Log.With().Str("repository", s.name).Logger()
	s.cache, err = openCache(options.CacheDir, s.name+"\x00"+options.Path)
	if err != nil {
		s.log.Warn().Err(err).Msg("the git cache can't be written, so commits are fetched anew at each start")
	}
	return s, nil
}

// Close releases the cache, and removes it if it is temporary.
func (s *Source) Close() error {
	s.remote.Close()
	return s.cache.close()
}

// String gives the repository's address, with no credentials.
func (s *Source) String() string { return s.name }

// Ref gives what the source follows, which is HEAD for the default branch.
func (s *Source) Ref() string { return s.options.Ref }

// Interval gives the time between polls.
func (s *Source) Interval() time.Duration { return s.options.Interval }

// Tree gives the options by which snapshots are built.
func (s *Source) Tree() tree.Options { return s.options.Tree }

// Snapshot gives the last good commit, with a fault while the remote is failing
// or its tip is refused. Only the first call waits for the remote.
func (s *Source) Snapshot(ctx context.Context) (*snapshot.Snapshot, error) {
	head, stale := s.Head(ctx)
	if head == nil {
		return nil, stale
	}
	if stale != nil {
		return s.Serve(ctx, head, Stale(stale))
	}
	return s.Serve(ctx, head)
}

// Stale gives the fault for an error that Head gave beside a commit.
func Stale(err error) snapshot.Fault {
	return snapshot.Fault{Cause: err.Error(), Hint: "meanwhile the last good commit stays in force"}
}

// Serve makes commit the current one, which Files follows, and gives its
// snapshot with faults added. Serve is for a caller that picks commits itself.
func (s *Source) Serve(ctx context.Context, commit *Commit, faults ...snapshot.Fault) (*snapshot.Snapshot, error) {
	s.building.Lock()
	defer s.building.Unlock()
	built, err := s.read(ctx, s.reader, commit)
	if err != nil {
		return nil, err
	}
	s.served.Store(commit)
	if len(faults) == 0 {
		return built, nil
	}
	faulty := *built
	faulty.Faults = append(faults[:len(faults):len(faults)], built.Faults...)
	return &faulty, nil
}

// Retract makes Files fail until the next snapshot, unless it is at that commit.
func (s *Source) Retract(unless string) {
	if commit := s.served.Load(); commit != nil && commit.Hash != unless {
		s.served.CompareAndSwap(commit, nil)
	}
}

// read builds a snapshot, and repairs the cache if that is what stops it.
func (s *Source) read(ctx context.Context, r *reader, commit *Commit) (*snapshot.Snapshot, error) {
	built, err := r.read(ctx, commit)
	if errors.Is(err, store.ErrMissing) {
		s.damaged.Store(commit)
		err = s.exclusive(ctx, func() error { return s.repair(ctx) })
		if err == nil {
			built, err = r.read(ctx, commit)
		}
	}
	return built, s.describe(err)
}

// Files gives the files under Path in the commit of the latest snapshot, and
// stays with that commit. FileInfo.Sys gives a blob's or tree's hash as a string.
func (s *Source) Files() fs.FS {
	if commit := s.served.Load(); commit != nil {
		return commit.Files()
	}
	return unfetchedFS(s.name)
}

// unfetchedFS stands for the files of a repository before its first snapshot.
type unfetchedFS string

func (u unfetchedFS) Open(name string) (fs.File, error) {
	// The error is not fs.ErrNotExist, since the file may well exist.
	return nil, &fs.PathError{Op: "open", Path: name, Err: fmt.Errorf("no commit of %s has been read yet", string(u))}
}
