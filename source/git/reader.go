package git

import (
	"bytes"
	"cmp"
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
	"github.com/go-git/go-git/v5/plumbing/object"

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

// reader turns commits into snapshots, looking only at the trees and blobs that are new.
type reader struct {
	builder *tree.Builder
	// folders are those of the last listing, by the source's name for each.
	folders map[string]*listedFolder
	// listed is built again for each snapshot, since an age key may have changed.
	listed tree.Tree
	damage atomic.Pointer[error]
}

// listedFolder is what a tree's hash alone decides. Where a link leads is not among that.
type listedFolder struct {
	hash    plumbing.Hash
	entries []object.TreeEntry
	// files has, for each of entries, the file that it is. For a folder, link or submodule, that has no path.
	// It is filled in as the folder is walked.
	files []tree.Entry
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
	l := lister{walker: commit.walker(), known: r.folders, folders: make(map[string]*listedFolder, len(r.folders))}
	l.tree.Entries = make([]tree.Entry, 0, len(r.listed.Entries)+1)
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
	r.listed, r.folders = l.tree, l.folders
	return nil
}

// lister lists one commit.
type lister struct {
	walker         *walker
	known, folders map[string]*listedFolder
	tree           tree.Tree
	visited        int
}

// folder lists dir, which the source calls name; above holds its parents' paths.
func (l *lister) folder(dir node, name string, above []string) error {
	listed, err := l.read(dir, name)
	if err != nil {
		return err
	}
	l.folders[name] = listed
	l.visited += len(listed.entries)
	if l.visited > maxEntries || len(above) > maxDepth {
		return fmt.Errorf("the commit is over the limit of %d files or %d levels of folders; narrow --git-path", maxEntries, maxDepth)
	}
	above = append(above, dir.path)
	for i, entry := range listed.entries {
		if listed.files[i].Path != "" {
			l.tree.Entries = append(l.tree.Entries, listed.files[i])
			continue
		}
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
			var file tree.Entry
			file, err = l.file(n.hash, child)
			l.tree.Entries = append(l.tree.Entries, file)
			if err == nil && entry.Mode != filemode.Symlink {
				listed.files[i] = file
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// read gives a folder's entries, with the files that are as they were at the last listing.
func (l *lister) read(dir node, name string) (*listedFolder, error) {
	old := cmp.Or(l.known[name], &listedFolder{})
	if old.files != nil && old.hash == dir.hash {
		return old, nil
	}
	entries, err := l.walker.entries(dir.hash)
	if err != nil {
		return nil, err
	}
	before := make(map[object.TreeEntry]int, len(old.entries))
	for i, entry := range old.entries {
		before[entry] = i
	}
	listed := &listedFolder{hash: dir.hash, entries: entries, files: make([]tree.Entry, len(entries))}
	for i, entry := range entries {
		if at, same := before[entry]; same {
			listed.files[i] = old.files[at]
		}
	}
	return listed, nil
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

func (l *lister) file(hash plumbing.Hash, name string) (file tree.Entry, err error) {
	file = tree.Entry{Path: name, ID: hash.String()}
	file.Size, err = l.walker.size(hash)
	if err != nil || file.Size > maxLFSPointer {
		return file, err
	}
	data, err := l.walker.blob(hash)
	if isLFSPointer(data) {
		file.Problem = lfsProblem
	}
	return file, err
}
