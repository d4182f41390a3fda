package store

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// children are the objects that a tree names.
type children struct{ trees, blobs []plumbing.Hash }

// Inventory is what a store holds at one moment. It lists the folder once, which
// costs far less than a look at each file. Only one may be in use at a time, and no Put meanwhile.
type Inventory struct {
	disk *Disk
	// files is nil until it is needed. strays are the other names in the folder.
	files   map[plumbing.Hash]bool
	strays  []string
	listErr error
	// checked holds what checkTree has found.
	checked map[plumbing.Hash]error
}

// Inventory begins a look at the store.
func (d *Disk) Inventory() *Inventory {
	return &Inventory{disk: d, checked: map[plumbing.Hash]error{}}
}

func (v *Inventory) list() {
	if v.files != nil {
		return
	}
	var names []string
	names, v.listErr = v.disk.names()
	v.files = make(map[plumbing.Hash]bool, len(names))
	for _, name := range names {
		if hash := plumbing.NewHash(name); len(name) == 2*len(hash) && !hash.IsZero() {
			v.files[hash] = true
		} else {
			v.strays = append(v.strays, name)
		}
	}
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

func (v *Inventory) checkObject(hash plumbing.Hash) error {
	if !v.files[hash] && v.disk.memory.get(hash) == nil {
		return fmt.Errorf("object %s %w", hash, ErrMissing)
	}
	return nil
}

// Check fails if a commit, or any of its files, is missing.
func (v *Inventory) Check(commit plumbing.Hash) error {
	_, err := v.checkCommit(commit)
	return err
}

func (v *Inventory) checkCommit(hash plumbing.Hash) (tree plumbing.Hash, err error) {
	var commit object.Commit
	if err := Decode(v.disk, hash, &commit); err != nil {
		return tree, err
	}
	v.list()
	return commit.TreeHash, v.checkTree(commit.TreeHash)
}

func (v *Inventory) checkTree(hash plumbing.Hash) (err error) {
	if err, known := v.checked[hash]; known {
		return err
	}
	defer func() { v.checked[hash] = err }()
	if err := v.checkObject(hash); err != nil {
		return err
	}
	below, err := v.disk.childrenOf(hash)
	if err != nil {
		return err
	}
	for _, blob := range below.blobs {
		if err := v.checkObject(blob); err != nil {
			return err
		}
	}
	for _, tree := range below.trees {
		if err := v.checkTree(tree); err != nil {
			return err
		}
	}
	return nil
}

// childrenOf reads a tree once, and then makes sure that no power cut has emptied one of its files.
func (d *Disk) childrenOf(hash plumbing.Hash) (children, error) {
	below, known := d.trees[hash]
	if known {
		return below, nil
	}
	var tree object.Tree
	if err := Decode(d, hash, &tree); err != nil {
		return children{}, err
	}
	for _, entry := range tree.Entries {
		if entry.Mode == filemode.Dir {
			below.trees = append(below.trees, entry.Hash)
		} else if entry.Mode != filemode.Submodule {
			if _, err := d.Size(entry.Hash); err != nil {
				return children{}, err
			}
			below.blobs = append(below.blobs, entry.Hash)
		}
	}
	d.trees[hash] = below
	return below, nil
}

// Sweep removes all but the given objects, and the files of those commits among withFiles that are whole.
func (v *Inventory) Sweep(withFiles, objects []plumbing.Hash) error {
	v.list()
	keep := make(map[plumbing.Hash]bool, len(v.files))
	for _, commit := range withFiles {
		if tree, err := v.checkCommit(commit); err == nil {
			keep[commit] = true
			v.disk.mark(tree, keep)
		}
	}
	for _, hash := range objects {
		keep[hash] = true
	}
	v.disk.memory.sweep(keep)
	maps.DeleteFunc(v.disk.trees, func(hash plumbing.Hash, _ children) bool { return !keep[hash] })
	unwanted := v.strays
	for hash := range v.files {
		if !keep[hash] {
			unwanted = append(unwanted, hash.String())
		}
	}
	err := v.listErr
	for _, name := range unwanted {
		err = errors.Join(err, os.RemoveAll(filepath.Join(v.disk.dir, name)))
	}
	return err
}

// mark adds a tree that has passed its check, and all below it.
func (d *Disk) mark(tree plumbing.Hash, keep map[plumbing.Hash]bool) {
	if keep[tree] {
		return
	}
	keep[tree] = true
	for _, blob := range d.trees[tree].blobs {
		keep[blob] = true
	}
	for _, inner := range d.trees[tree].trees {
		d.mark(inner, keep)
	}
}
