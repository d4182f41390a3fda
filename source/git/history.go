package git

import (
	"context"
	"errors"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	"keelson.io/keelson/source/git/internal/remote"
	"keelson.io/keelson/source/git/internal/store"
)

const (
	// maxHistory is how far below a ref a commit can be and still be found.
	maxHistory = 1024
	// maxReleases is the same for the tags of a range.
	maxReleases = 64
)

// Ancestor is a commit in the history of the tracked ref.
type Ancestor struct {
	Hash    string
	Message string
	// Trusted is false if signatures are required and the commit has no valid one.
	Trusted bool
}

// History gives head and the commits that the tracked ref held before it, the
// newest first: first parents, or the lower tags of a range. It ends with the
// commit named until, if that is among the last 1,024 commits or 64 tags.
func (s *Source) History(ctx context.Context, head *Commit, until string) ([]Ancestor, error) {
	keys, err := s.keys()
	if err != nil {
		return nil, err
	}
	var commits []*object.Commit
	err = s.exclusive(ctx, func() (err error) {
		read := s.firstParents
		if s.ref.versions != nil {
			read = s.lowerReleases
		}
		commits, err = read(ctx, plumbing.NewHash(head.Hash), plumbing.NewHash(until))
		return err
	})
	if err != nil {
		return nil, s.describe(err)
	}
	history := make([]Ancestor, len(commits))
	for i, commit := range commits {
		history[i] = Ancestor{Hash: commit.Hash.String(), Message: commit.Message, Trusted: keys.Check(commit) == nil}
	}
	return history, nil
}

// firstParents deepens the cache only as far as the walk needs.
func (s *Source) firstParents(ctx context.Context, head, until plumbing.Hash) ([]*object.Commit, error) {
	var commits []*object.Commit
	for hash, depth := head, 0; len(commits) < maxHistory; {
		commit := &object.Commit{}
		err := store.Decode(s.cache.objects, hash, commit)
		if errors.Is(err, store.ErrMissing) {
			if depth > len(commits) { // The repository is itself shallow.
				break
			}
			depth = min(4*max(len(commits), 2), maxHistory)
			err = s.fetch(ctx, remote.Request{Wants: []plumbing.Hash{head}, Haves: s.cache.retained(), Depth: depth, CommitsOnly: true})
			if err == nil {
				continue
			}
		}
		if err != nil {
			return nil, err
		}
		commits = append(commits, commit)
		if hash == until || len(commit.ParentHashes) == 0 {
			break
		}
		hash = commit.ParentHashes[0]
	}
	return commits, nil
}

func (s *Source) lowerReleases(ctx context.Context, head, until plumbing.Hash) ([]*object.Commit, error) {
	hashes := []plumbing.Hash{head}
	if at := slices.Index(s.releases, head); at >= 0 {
		hashes = s.releases[at:]
	}
	if at := slices.Index(hashes, until); at >= 0 {
		hashes = hashes[:at+1]
	}
	missing := slices.DeleteFunc(slices.Clone(hashes), func(hash plumbing.Hash) bool {
		_, _, err := s.cache.objects.Get(hash)
		return err == nil
	})
	if len(missing) > 0 {
		if err := s.fetch(ctx, remote.Request{Wants: missing, Haves: s.cache.retained(), Depth: 1, CommitsOnly: true}); err != nil {
			return nil, err
		}
	}
	commits := make([]*object.Commit, len(hashes))
	for i, hash := range hashes {
		commits[i] = &object.Commit{}
		if err := store.Decode(s.cache.objects, hash, commits[i]); err != nil {
			return nil, err
		}
	}
	return commits, nil
}
