package git

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	"keelson.io/keelson/source/git/internal/remote"
	"keelson.io/keelson/source/git/internal/store"
)

var shortHash = regexp.MustCompile(`^[0-9a-f]{7,39}$`)

var errShortHash = errors.New("no one commit at a ref starts so; give all 40 digits of the commit")

// peeled gives the commit of an annotated tag that has been fetched by its own ID, and any other hash as it is.
// The caller holds the mutex.
func (s *Source) peeled(hash plumbing.Hash) plumbing.Hash {
	if commit, known := s.tags[hash]; known {
		return commit
	}
	var tag object.Tag
	if store.Decode(s.cache.objects, hash, &tag) != nil {
		return hash
	}
	s.tags[hash] = s.peeled(tag.Target)
	return s.tags[hash]
}

// expand finds the commit of a short hash. A server takes only whole ones, so
// the commit has to be in the cache or at a ref.
func (s *Source) expand(ctx context.Context, short string) ([]plumbing.Hash, error) {
	if local, ok := s.remote.(*remote.Local); ok {
		if hash, ok := local.Resolve(ctx, short); ok {
			return []plumbing.Hash{hash}, nil
		}
	}
	found := s.cache.objects.Commits(short)
	if len(found) == 0 {
		refs, err := s.list(ctx, []string{"refs/heads/", "refs/tags/"})
		if err != nil {
			return nil, err
		}
		found = slices.DeleteFunc(slices.Collect(maps.Values(refs)), func(h plumbing.Hash) bool { return !strings.HasPrefix(h.String(), short) })
	}
	if len(slices.Compact(found)) != 1 {
		return nil, fmt.Errorf("there is no branch or tag %q, and %w", short, errShortHash)
	}
	return found[:1], nil
}

// search finds a short hash below the refs, by fetching their history without its files.
func (s *Source) search(ctx context.Context, short string) (plumbing.Hash, error) {
	refs, err := s.list(ctx, []string{"refs/heads/", "refs/tags/"})
	if err == nil && len(refs) > 0 {
		request := remote.Request{Wants: slices.Collect(maps.Values(refs)), Depth: maxHistory, CommitsOnly: true}
		err = s.exclusive(ctx, func() error { return s.fetch(ctx, request) })
	}
	if err != nil {
		return plumbing.ZeroHash, err
	}
	found := s.cache.objects.Commits(short)
	if len(found) != 1 {
		return plumbing.ZeroHash, fmt.Errorf("there is no branch or tag %q, and %d recent commits start so; give all 40 digits of the commit",
			short, len(found))
	}
	return found[0], nil
}

// Has reports whether the repository holds a commit, which shows that it is the one
// that the commit was taken from, whatever its address was then.
func (s *Source) Has(ctx context.Context, commit string) bool {
	if !plumbing.IsHash(commit) {
		return false
	}
	if has, known := s.asked.Load(commit); known {
		return has == true
	}
	_, err := s.Load(ctx, commit)
	if err == nil || errors.Is(err, ErrUnusable) {
		s.asked.Store(commit, err == nil)
	}
	return err == nil
}
