package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	gogit "github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/storer"

	"keelson.io/keelson/source/git/internal/store"
)

// Local is a repository on this machine, bare or not, or a git bundle. Only its commits count.
type Local struct {
	path string
	// mu is held for each use, since a newer bundle replaces what an older one is read from.
	mu     sync.Mutex
	bundle bundle
}

// open is called for each use, since go-git remembers a repository's packs.
func (l *Local) open(ctx context.Context) (*gogit.Repository, error) {
	info, err := os.Stat(l.path)
	if err == nil && info.Mode().IsRegular() {
		return l.bundle.open(ctx, l.path, info)
	}
	l.bundle.remove()
	if os.IsNotExist(err) {
		return nil, errNoPath
	}
	return openFolder(l.path)
}

// Close implements Remote.
func (l *Local) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.bundle.remove()
}

// Resolve reads a revision as git does, such as HEAD~1 or origin/main.
func (l *Local) Resolve(ctx context.Context, revision string) (plumbing.Hash, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	repo, err := l.open(ctx)
	if err != nil {
		return plumbing.ZeroHash, false
	}
	hash, err := repo.ResolveRevision(plumbing.Revision(revision))
	if err != nil {
		return plumbing.ZeroHash, false
	}
	return *hash, true
}

// Refs implements Remote.
func (l *Local) Refs(ctx context.Context, prefixes []string) (map[string]plumbing.Hash, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	repo, err := l.open(ctx)
	if err != nil {
		return nil, err
	}
	all, err := repo.References()
	if err != nil {
		return nil, err
	}
	refs := map[string]plumbing.Hash{}
	return refs, all.ForEach(func(ref *plumbing.Reference) error {
		if !hasPrefix(ref.Name().String(), prefixes) {
			return nil
		}
		resolved, err := repo.Reference(ref.Name(), true)
		if errors.Is(err, plumbing.ErrReferenceNotFound) { // HEAD, before the first commit.
			return nil
		} else if err != nil {
			return err
		}
		hash := resolved.Hash()
		for ref.Name().IsTag() {
			tag, err := repo.TagObject(hash)
			if err != nil {
				break
			}
			hash = tag.Target
		}
		refs[ref.Name().String()] = hash
		return nil
	})
}

// Fetch implements Remote. It follows first parents only.
func (l *Local) Fetch(ctx context.Context, request Request, into store.Objects) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	repo, err := l.open(ctx)
	if err != nil {
		return err
	}
	c := copier{from: repo.Storer, into: into, seen: map[plumbing.Hash]bool{}}
	var had plumbing.Hash
	for _, have := range request.Haves {
		if commit, err := repo.CommitObject(have); err == nil {
			had = commit.TreeHash
			break
		}
	}
	for _, hash := range request.Wants {
		for tag, err := repo.TagObject(hash); err == nil; tag, err = repo.TagObject(hash) {
			if err := c.object(hash); err != nil {
				return err
			}
			hash = tag.Target
		}
		for depth := range request.Depth {
			commit, err := repo.CommitObject(hash)
			if errors.Is(err, plumbing.ErrObjectNotFound) {
				if depth == 0 {
					return ErrAbsent
				}
				break // A shallow clone ends here.
			}
			if err == nil && !request.CommitsOnly {
				err = c.tree(ctx, commit.TreeHash, had)
			}
			err = errors.Join(err, c.object(hash))
			if err != nil {
				return err
			}
			if len(commit.ParentHashes) == 0 {
				break
			}
			hash = commit.ParentHashes[0]
		}
	}
	return nil
}

// copier copies each object once.
type copier struct {
	from storer.EncodedObjectStorer
	into store.Objects
	seen map[plumbing.Hash]bool
}

// tree copies what differs from had, the tree that the destination has in the same place, if any.
func (c *copier) tree(ctx context.Context, hash, had plumbing.Hash) error {
	if hash == had || c.seen[hash] || ctx.Err() != nil {
		return ctx.Err()
	}
	tree, err := object.GetTree(c.from, hash)
	if err != nil {
		return unreadable(hash, err)
	}
	before := map[string]plumbing.Hash{}
	if old, err := object.GetTree(c.from, had); err == nil {
		for _, entry := range old.Entries {
			before[entry.Name] = entry.Hash
		}
	}
	for _, entry := range tree.Entries {
		if entry.Mode == filemode.Dir {
			err = c.tree(ctx, entry.Hash, before[entry.Name])
		} else if entry.Mode != filemode.Submodule && entry.Hash != before[entry.Name] {
			err = c.object(entry.Hash)
		}
		if err != nil {
			return err
		}
	}
	return c.object(hash)
}

func (c *copier) object(hash plumbing.Hash) error {
	seen := c.seen[hash]
	c.seen[hash] = true
	if seen {
		return nil
	}
	raw, err := c.from.EncodedObject(plumbing.AnyObject, hash)
	if err != nil {
		return unreadable(hash, err)
	}
	_, err = c.into.Put(raw.Type(), raw.Size(), func(w io.Writer) error {
		content, err := raw.Reader()
		if err != nil {
			return err
		}
		_, err = io.Copy(w, content)
		return errors.Join(err, content.Close())
	})
	return err
}

func unreadable(hash plumbing.Hash, err error) error {
	if errors.Is(err, plumbing.ErrObjectNotFound) {
		return fmt.Errorf("the repository lacks object %s, as a partial clone does; clone it again without --filter", hash)
	}
	return fmt.Errorf("reading object %s: %w", hash, err)
}

// Push implements Remote.
func (l *Local) Push(ctx context.Context, ref string, _ plumbing.Hash, text []byte, when time.Time) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	repo, err := l.open(ctx)
	if err != nil {
		return err
	}
	if l.bundle.of != nil {
		return errors.New("a bundle can't be written to; give a repository")
	}
	hashes, err := writeNote(repo.Storer, text, when)
	if err != nil {
		return err
	}
	return repo.Storer.SetReference(plumbing.NewHashReference(plumbing.ReferenceName(ref), hashes[0]))
}
