package git

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"

	"keelson.io/keelson/source/git/internal/store"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/source/tree"
)

// maxLinks bounds the symbolic links in one path.
const maxLinks = 16

// Commit is a commit that was fetched whole and passed the source's checks.
type Commit struct {
	Hash string

	source          *Source
	top             plumbing.Hash
	author, subject string
}

// Snapshot gives what the commit holds for a cluster.
func (c *Commit) Snapshot(ctx context.Context, cluster tree.Options) (*snapshot.Snapshot, error) {
	cluster.BuildWait = 0
	return c.source.read(ctx, newReader(cluster), c)
}

// Files gives the commit's files under the source's Path.
func (c *Commit) Files() fs.FS { return files{c.walker(), c.source.options.Path} }

// node is a file, folder or submodule, with links followed.
type node struct {
	// path is from the top of the repository.
	path string
	mode filemode.FileMode
	hash plumbing.Hash
}

func (n node) isDir() bool { return n.mode == filemode.Dir }

var (
	errLeaves    = errors.New("it is a symbolic link that leaves the repository")
	errLoop      = errors.New("it is a symbolic link that loops")
	errSubmodule = errors.New("it is in a submodule, which is not supported")
)

// objectStore is where a walker reads.
type objectStore interface {
	store.Reader
	Size(hash plumbing.Hash) (int64, error)
}

// walker finds paths in one commit. It is safe for concurrent use.
type walker struct {
	objects objectStore
	top     plumbing.Hash
	// damaged is called when an object is missing.
	damaged func()

	mu    sync.Mutex
	trees map[plumbing.Hash][]object.TreeEntry
}

func newWalker(objects objectStore, top plumbing.Hash, damaged func()) *walker {
	return &walker{objects: objects, top: top, damaged: damaged, trees: map[plumbing.Hash][]object.TreeEntry{}}
}

func (c *Commit) walker() *walker {
	return newWalker(c.source.cache.objects, c.top, func() { c.source.damaged.Store(c) })
}

// recordDamage has the next poll repair the commit if err is from damage.
func (w *walker) recordDamage(err error) error {
	if errors.Is(err, store.ErrMissing) {
		w.damaged()
	}
	return err
}

func (w *walker) blob(hash plumbing.Hash) ([]byte, error) {
	_, data, err := w.objects.Get(hash)
	return data, w.recordDamage(err)
}

func (w *walker) size(hash plumbing.Hash) (int64, error) {
	size, err := w.objects.Size(hash)
	return size, w.recordDamage(err)
}

func (w *walker) entries(hash plumbing.Hash) ([]object.TreeEntry, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if entries, ok := w.trees[hash]; ok {
		return entries, nil
	}
	var folder object.Tree
	if err := store.Decode(w.objects, hash, &folder); err != nil {
		return nil, w.recordDamage(err)
	}
	for _, entry := range folder.Entries {
		if name := entry.Name; name == "" || name == "." || name == ".." || strings.Contains(name, "/") {
			return nil, fmt.Errorf("tree %s holds the name %q, which no file can have", hash, name)
		}
	}
	w.trees[hash] = folder.Entries
	return folder.Entries, nil
}

// find follows a path from the top of the repository as the kernel would.
func (w *walker) find(name string) (node, error) {
	trail := []node{{path: ".", mode: filemode.Dir, hash: w.top}}
	links := 0
	for rest := strings.Split(name, "/"); len(rest) > 0; {
		part, here := rest[0], trail[len(trail)-1]
		rest = rest[1:]
		switch {
		case part == "" || part == ".":
			continue
		case here.mode == filemode.Submodule:
			return node{}, errSubmodule
		case !here.isDir():
			return node{}, fs.ErrNotExist
		case part == ".." && len(trail) == 1:
			return node{}, errLeaves
		case part == "..":
			trail = trail[:len(trail)-1]
			continue
		}
		next, err := w.child(here, part)
		if err != nil {
			return node{}, err
		}
		if next.mode != filemode.Symlink {
			trail = append(trail, next)
			continue
		}
		target, err := w.blob(next.hash)
		if err != nil {
			return node{}, err
		}
		links++
		if links > maxLinks {
			return node{}, errLoop
		}
		if path.IsAbs(string(target)) {
			return node{}, errLeaves
		}
		rest = append(strings.Split(string(target), "/"), rest...)
	}
	return trail[len(trail)-1], nil
}

func (w *walker) child(folder node, name string) (node, error) {
	entries, err := w.entries(folder.hash)
	if err != nil {
		return node{}, err
	}
	for _, entry := range entries {
		if entry.Name == name {
			return node{path.Join(folder.path, name), entry.Mode, entry.Hash}, nil
		}
	}
	return node{}, fs.ErrNotExist
}

// follow gives what an entry of a folder leads to.
func (w *walker) follow(folder node, entry object.TreeEntry) (node, error) {
	name := path.Join(folder.path, entry.Name)
	if entry.Mode == filemode.Symlink {
		return w.find(name)
	}
	return node{name, entry.Mode, entry.Hash}, nil
}
