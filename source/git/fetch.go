package git

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	"keelson.io/keelson/source/git/internal/remote"
	"keelson.io/keelson/source/git/internal/signature"
	"keelson.io/keelson/source/git/internal/store"
	"keelson.io/keelson/source/internal/document"
)

// ErrUnusable marks a commit that no retry will make fit to apply: it is gone
// from the repository, is not signed by a listed key, or lacks the path.
var ErrUnusable = errors.New("can't be used")

func unusable(hash plumbing.Hash, why error) error {
	return fmt.Errorf("commit %.12s %w: %w", hash, ErrUnusable, why)
}

// exclusive runs work as the only user of the cache's index and the remote.
func (s *Source) exclusive(ctx context.Context, work func() error) error {
	select {
	case s.mutex <- struct{}{}:
		defer func() { <-s.mutex }()
		return work()
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Source) fetch(ctx context.Context, request remote.Request) error {
	ctx, cancel := context.WithTimeout(ctx, s.options.Timeout)
	defer cancel()
	return s.remote.Fetch(ctx, request, s.cache.objects)
}

// ensure makes a commit whole in the cache, fetching only what is new.
func (s *Source) ensure(ctx context.Context, hash plumbing.Hash) error {
	if s.cache.complete(s.peeled(hash)) {
		return nil
	}
	haves := s.cache.retained()
	if len(haves) > 0 && !slices.Contains(haves, hash) {
		if err := s.download(ctx, hash, haves); err != nil || s.cache.complete(s.peeled(hash)) {
			return err
		}
	}
	// The cache is new, or lacks something that it was thought to hold.
	if err := s.download(ctx, hash, nil); err != nil {
		return err
	}
	return s.cache.objects.Check(s.peeled(hash))
}

// download asks for a commit by its hash. Where a server gives only what a ref
// points at, it goes ever deeper below the refs instead.
func (s *Source) download(ctx context.Context, hash plumbing.Hash, haves []plumbing.Hash) error {
	err := s.fetch(ctx, remote.Request{Wants: []plumbing.Hash{hash}, Haves: haves, Depth: 1})
	if !errors.Is(err, remote.ErrNotOffered) {
		return err
	}
	gone := unusable(hash, errors.New("the repository does not have it"))
	if errors.Is(err, remote.ErrAbsent) {
		return gone
	}
	refs, err := s.list(ctx, []string{"refs/heads/", "refs/tags/"})
	if err != nil {
		return err
	}
	for depth := 4; depth <= maxHistory && len(refs) > 0; depth *= 4 {
		if err := s.fetch(ctx, remote.Request{Wants: slices.Collect(maps.Values(refs)), Haves: haves, Depth: depth}); err != nil {
			return err
		}
		if _, err := s.cache.objects.Size(hash); err == nil {
			return nil
		}
	}
	return gone
}

// keys reads the signers afresh, so that a change needs no restart.
func (s *Source) keys() (keys *signature.Keys, err error) {
	if s.options.SignersFile == "" {
		return nil, nil
	}
	data, err := document.ReadFile(s.options.SignersFile)
	if err == nil {
		keys, err = signature.Parse(data)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the signers in %s: %w", s.options.SignersFile, err)
	}
	return keys, nil
}

// open checks a commit of the cache, and gives it.
func (s *Source) open(hash plumbing.Hash) (*Commit, error) {
	var raw object.Commit
	if err := store.Decode(s.cache.objects, hash, &raw); err != nil {
		return nil, err
	}
	keys, err := s.keys()
	if err != nil {
		return nil, err
	}
	if err := keys.Check(&raw); err != nil {
		return nil, unusable(hash, fmt.Errorf("%w; push a commit signed by a key in %s", err, s.options.SignersFile))
	}
	commit := &Commit{Hash: hash.String(), source: s, top: raw.TreeHash, author: raw.Author.Name}
	commit.subject, _, _ = strings.Cut(strings.TrimSpace(raw.Message), "\n")
	root, err := commit.walker().find(s.options.Path)
	if errors.Is(err, store.ErrMissing) {
		return nil, err
	} else if err != nil || !root.isDir() {
		return nil, unusable(hash, fmt.Errorf("it has no folder %q; restore it, or change --git-path", s.options.Path))
	}
	return commit, nil
}

// fetchVerified fetches and checks a commit. The caller holds the mutex.
func (s *Source) fetchVerified(ctx context.Context, hash plumbing.Hash) (*Commit, error) {
	// A refused tip is asked for on every poll; its files need no second look.
	if slices.Contains(s.cache.index.Recent, hash.String()) {
		if _, err := s.open(hash); errors.Is(err, ErrUnusable) {
			return nil, err
		}
	}
	if err := s.ensure(ctx, hash); err != nil {
		return nil, err
	}
	hash = s.peeled(hash)
	s.cache.remember(hash)
	return s.open(hash)
}

// saveCache records and trims the cache. A failure here costs only time later.
func (s *Source) saveCache() {
	if err := errors.Join(s.cache.save(), s.cache.sweep(s.releases)); err != nil {
		s.log.Warn().Err(err).Msg("can't tidy the git cache")
	}
}

// Load fetches and checks any commit, named as for Options.Ref. In a local
// repository it also takes git's other forms, such as HEAD~1.
func (s *Source) Load(ctx context.Context, revision string) (*Commit, error) {
	hash, err := s.lookUp(ctx, revision)
	if err != nil {
		return nil, s.describe(err)
	}
	var commit *Commit
	err = s.exclusive(ctx, func() (err error) {
		commit, err = s.fetchVerified(ctx, hash)
		return err
	})
	return commit, s.describe(err)
}

func (s *Source) lookUp(ctx context.Context, revision string) (plumbing.Hash, error) {
	r, err := parseRef(revision)
	if err == nil {
		var hashes []plumbing.Hash
		hashes, err = s.resolve(ctx, r)
		if err == nil {
			return hashes[0], nil
		}
	}
	local, isLocal := s.remote.(*remote.Local)
	if isLocal {
		if hash, ok := local.Resolve(ctx, revision); ok {
			return hash, nil
		}
	}
	switch {
	case !isLocal && errors.Is(err, errShortHash):
		return s.search(ctx, revision)
	case isLocal && (errors.Is(err, errShortHash) || strings.IndexAny(revision, "~^") > 0):
		err = fmt.Errorf("no commit is named %q; if the clone is shallow, fetch more of its history", revision)
	}
	return plumbing.ZeroHash, err
}

// Hold keeps these commits, and no others held before, in the cache across
// restarts. It is for commits in use that are not the head.
func (s *Source) Hold(ctx context.Context, hashes ...string) error {
	return s.exclusive(ctx, func() error {
		if !slices.Equal(s.cache.index.Held, hashes) {
			s.cache.index.Held = slices.Clone(hashes)
			s.saveCache()
		}
		return nil
	})
}

// describe names the repository in an error.
func (s *Source) describe(err error) error {
	if err == nil {
		return nil
	}
	return &remoteError{name: s.name, err: err}
}

type remoteError struct {
	name string
	err  error
}

func (e *remoteError) Error() string { return "git " + e.name + ": " + remote.Sanitize(e.err.Error()) }
func (e *remoteError) Unwrap() error { return e.err }
