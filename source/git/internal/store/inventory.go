package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// inventory is what a store is known to hold, so that a check or a sweep costs only as much as has
// changed. It starts again from the folder whenever anything but the store has added or removed a file.
type inventory struct {
	disk *Disk
	// current is false while the rest can't be relied on.
	current atomic.Bool

	mu sync.Mutex
	// folder is as the store last left it, and nil if there was none.
	folder fs.FileInfo
	// whole has the trees that lack nothing, with the objects that each names.
	whole map[plumbing.Hash][]plumbing.Hash
	// uses counts how often those trees name an object.
	uses map[plumbing.Hash]int32
	// loose has, among others, every object that has no use.
	loose map[plumbing.Hash]bool
	// strays are the other names in the folder.
	strays []string
}

func (v *inventory) stat() fs.FileInfo {
	info, _ := os.Stat(v.disk.dir) // With no folder, the objects are in memory.
	return info
}

func (v *inventory) isCurrent() bool {
	if !v.current.Load() {
		return false
	}
	now := v.stat()
	if now == nil || v.folder == nil {
		return v.disk.dir == ""
	}
	return os.SameFile(now, v.folder) && now.ModTime().Equal(v.folder.ModTime())
}

// change runs a change of the store's own to the folder.
func (v *inventory) change(do func()) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if !v.isCurrent() {
		v.current.Store(false)
		do()
		return
	}
	do()
	v.folder = v.stat()
}

func (v *inventory) add(hash plumbing.Hash) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.current.Load() {
		v.loose[hash] = true
	}
}

// refresh starts again from the folder if need be. The error says why that can't be listed.
func (v *inventory) refresh() error {
	if v.isCurrent() {
		return nil
	}
	v.current.Store(true)
	v.folder, v.strays = v.stat(), nil
	v.whole, v.uses, v.loose = map[plumbing.Hash][]plumbing.Hash{}, map[plumbing.Hash]int32{}, map[plumbing.Hash]bool{}
	for _, hash := range v.disk.memory.hashes() {
		v.loose[hash] = true
	}
	names, err := v.disk.names()
	for _, name := range names {
		if hash := plumbing.NewHash(name); len(name) == 2*len(hash) && !hash.IsZero() {
			v.loose[hash] = true
		} else {
			v.strays = append(v.strays, name)
		}
	}
	if err != nil {
		v.current.Store(false)
	}
	return err
}

func (d *Disk) names() (names []string, err error) {
	if d.dir == "" {
		return nil, nil
	}
	folder, err := os.Open(d.dir)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, folder.Close()) }()
	return folder.Readdirnames(0)
}

// Check fails if a commit, or any of its files, is missing.
func (d *Disk) Check(hash plumbing.Hash) error {
	var commit object.Commit
	if err := Decode(d, hash, &commit); err != nil {
		return err
	}
	v := &d.inventory
	v.mu.Lock()
	defer v.mu.Unlock()
	_ = v.refresh() // Only a sweep needs the folder's names.
	return v.checkTree(commit.TreeHash)
}

func (v *inventory) checkTree(hash plumbing.Hash) error {
	if _, isWhole := v.whole[hash]; isWhole {
		return nil
	}
	var tree object.Tree
	err := Decode(v.disk, hash, &tree)
	if err != nil {
		return err
	}
	below := make([]plumbing.Hash, 0, len(tree.Entries))
	for _, entry := range tree.Entries {
		switch {
		case entry.Mode == filemode.Submodule:
			continue
		case entry.Mode == filemode.Dir:
			err = v.checkTree(entry.Hash)
		case v.uses[entry.Hash] == 0:
			_, err = v.disk.Size(entry.Hash) // This also finds a file that a power cut has emptied.
		}
		if err != nil {
			return err
		}
		below = append(below, entry.Hash)
	}
	v.whole[hash] = below
	for _, child := range below {
		v.uses[child]++
	}
	return nil
}

// Sweep removes all but the given objects, and the files of those commits among withFiles that are whole.
// No Put may be under way.
func (d *Disk) Sweep(withFiles, objects []plumbing.Hash) error {
	v := &d.inventory
	v.mu.Lock()
	defer v.mu.Unlock()
	s := sweep{inventory: v, keep: map[plumbing.Hash]bool{}, err: v.refresh()}
	for _, hash := range withFiles {
		var commit object.Commit
		if Decode(d, hash, &commit) == nil && v.checkTree(commit.TreeHash) == nil {
			s.keep[hash], s.keep[commit.TreeHash] = true, true
		}
	}
	for _, hash := range objects {
		s.keep[hash] = true
	}
	loose := v.loose
	v.loose = map[plumbing.Hash]bool{}
	for hash := range loose {
		s.release(hash)
	}
	for _, name := range slices.Concat(v.strays, s.unwanted) {
		s.err = errors.Join(s.err, os.RemoveAll(filepath.Join(d.dir, name)))
	}
	v.folder, v.strays = v.stat(), nil
	if s.err != nil {
		v.current.Store(false)
	}
	return s.err
}

// sweep is one call of Sweep.
type sweep struct {
	*inventory
	keep map[plumbing.Hash]bool
	// unwanted are the files to remove.
	unwanted []string
	err      error
}

// release drops an object that has no use and is not to be kept, and then what only it has named.
func (s *sweep) release(hash plumbing.Hash) {
	if s.uses[hash] > 0 {
		return
	}
	if s.keep[hash] {
		s.loose[hash] = true
		return
	}
	s.disk.memory.remove(hash)
	if s.disk.dir != "" {
		s.unwanted = append(s.unwanted, hash.String())
	}
	below := s.whole[hash]
	delete(s.whole, hash)
	for _, child := range below {
		s.uses[child]--
		if s.uses[child] == 0 {
			delete(s.uses, child)
			s.release(child)
		}
	}
}
