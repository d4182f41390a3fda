package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"

	"keelson.io/keelson/source/git/internal/store"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/source/tree"
)

const (
	maxEntries = 500_000
	maxDepth   = 100

	lfsProblem    = "it is a Git LFS pointer, which is not supported; commit the file itself"
	maxLFSPointer = 1024
)

func isLFSPointer(data []byte) bool {
	return len(data) <= maxLFSPointer && bytes.HasPrefix(data, []byte("version https://git-lfs.github.com/spec/"))
}

// reader turns commits into snapshots, looking only at the blobs that are new.
type reader struct {
	builder *tree.Builder
	blobs   map[plumbing.Hash]blob
	// listed is built again for each snapshot, since an age key may have changed.
	listed tree.Tree
	damage atomic.Pointer[error]
}

type blob struct {
	size int64
	lfs  bool
}

func newReader(options tree.Options) *reader {
	return &reader{builder: tree.NewBuilder(options)}
}

func (r *reader) read(ctx context.Context, commit *Commit) (*snapshot.Snapshot, error) {
	if r.listed.Revision != commit.Hash {
		if err := r.list(commit); err != nil {
			return nil, err
		}
	}
	built, err := r.builder.Build(ctx, r.listed)
	if damage := r.damage.Swap(nil); damage != nil {
		// The builder may have cached a sound file as broken, because its blob could not be read.
		r.builder.Forget()
		return nil, *damage
	}
	if err == nil {
		built.Author, built.Subject = commit.author, commit.subject
	}
	return built, err
}

func (r *reader) list(commit *Commit) error {
	l := lister{walker: commit.walker(), known: r.blobs, blobs: map[plumbing.Hash]blob{}}
	root, err := l.walker.find(commit.source.options.Path)
	if err != nil {
		return err
	}
	if err := l.folder(root, ".", nil); err != nil {
		return err
	}
	entries, walker := l.tree.Entries, commit.walker()
	slices.SortFunc(entries, func(a, b tree.Entry) int { return strings.Compare(a.Path, b.Path) })
	l.tree.Revision = commit.Hash
	l.tree.Repository, l.tree.Prefix = files{walker, "."}, commit.source.options.Path
	l.tree.Read = func(name string) ([]byte, error) {
		at, ok := slices.BinarySearchFunc(entries, name, func(e tree.Entry, name string) int { return strings.Compare(e.Path, name) })
		if !ok {
			return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
		}
		if entries[at].Problem != "" {
			return nil, errors.New(entries[at].Problem)
		}
		data, err := walker.blob(plumbing.NewHash(entries[at].ID))
		if errors.Is(err, store.ErrMissing) {
			r.damage.Store(&err)
		}
		return data, err
	}
	r.listed, r.blobs = l.tree, l.blobs
	return nil
}

// lister lists one commit.
type lister struct {
	walker       *walker
	known, blobs map[plumbing.Hash]blob
	tree         tree.Tree
	visited      int
}

// folder lists dir, which the source calls name; above holds its parents' paths.
func (l *lister) folder(dir node, name string, above []string) error {
	entries, err := l.walker.entries(dir.hash)
	if err != nil {
		return err
	}
	l.visited += len(entries)
	if l.visited > maxEntries || len(above) > maxDepth {
		return fmt.Errorf("the commit is over the limit of %d files or %d levels of folders; narrow --git-path", maxEntries, maxDepth)
	}
	above = append(above, dir.path)
	for _, entry := range entries {
		child := path.Join(name, entry.Name)
		n, err := l.walker.follow(dir, entry)
		if err == nil && n.isDir() && slices.Contains(above, n.path) {
			err = errLoop
		}
		switch {
		case errors.Is(err, store.ErrMissing):
		case err != nil:
			l.badLink(child, entry.Hash, err)
			continue
		case n.mode == filemode.Submodule:
			l.tree.Unknown = append(l.tree.Unknown, child)
			l.tree.Faults = append(l.tree.Faults, snapshot.Fault{
				File: child, Cause: "it is a submodule, which is not supported",
				Hint: "add its repository as a source of its own, commit its files, or list it in .keelsonignore",
			})
		case n.isDir():
			err = l.folder(n, child, above)
		default:
			err = l.file(n.hash, child)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// badLink is listed both ways, since it may stand for a file or for a folder.
func (l *lister) badLink(name string, hash plumbing.Hash, err error) {
	problem := err.Error()
	if errors.Is(err, fs.ErrNotExist) {
		problem = "it is a symbolic link to nothing in this commit"
	}
	const hint = "point it at something in the repository"
	l.tree.Entries = append(l.tree.Entries, tree.Entry{Path: name, ID: hash.String(), Problem: problem + "; " + hint})
	l.tree.Unknown = append(l.tree.Unknown, name)
	if !tree.IsManifest(name) { // A manifest reports the fault itself; any other path needs this one.
		l.tree.Faults = append(l.tree.Faults, snapshot.Fault{File: name, Cause: problem, Hint: hint, Warning: true})
	}
}

func (l *lister) file(hash plumbing.Hash, name string) (err error) {
	about, ok := l.known[hash]
	if !ok {
		about.size, err = l.walker.size(hash)
		if err != nil {
			return err
		}
		if about.size <= maxLFSPointer {
			data, err := l.walker.blob(hash)
			if err != nil {
				return err
			}
			about.lfs = isLFSPointer(data)
		}
	}
	l.blobs[hash] = about
	entry := tree.Entry{Path: name, ID: hash.String(), Size: about.size}
	if about.lfs {
		entry.Problem = lfsProblem
	}
	l.tree.Entries = append(l.tree.Entries, entry)
	return nil
}
