// Package store keeps git objects, one file each. Unlike packs, such files can
// be read concurrently, checked singly, and swept without a new clone.
// go-git's storage has no locks, and can't prune a shallow repository.
package store

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	"keelson.io/keelson/source/internal/fserror"
)

// maxObjectBytes is the largest object that is read into memory.
const maxObjectBytes = 128 << 20

// syncSingly is how many objects of a fetch are synced one by one. For more,
// one flush at the end is quicker.
const syncSingly = 32

// ErrMissing marks an object that is absent or does not match its hash.
var ErrMissing = errors.New("is missing from the cache or damaged")

// Reader gives objects by their hashes.
type Reader interface {
	Get(hash plumbing.Hash) (plumbing.ObjectType, []byte, error)
}

// Objects is where a fetch puts what it receives.
type Objects interface {
	Reader
	Put(kind plumbing.ObjectType, size int64, write func(io.Writer) error) (plumbing.Hash, error)
}

// Disk is a folder of objects. Each file is a type byte and the content.
// What the folder won't take is kept in memory.
type Disk struct {
	dir       string
	written   atomic.Int64
	memory    memory
	inventory inventory
}

// NewDisk gives the store in dir, which is made when first needed. With no dir, all is kept in memory.
func NewDisk(dir string) *Disk {
	d := &Disk{dir: dir}
	d.inventory.disk = d
	return d
}

func (d *Disk) path(hash plumbing.Hash) string { return filepath.Join(d.dir, hash.String()) }

// Size gives an object's size without reading it.
func (d *Disk) Size(hash plumbing.Hash) (int64, error) {
	if data := d.memory.get(hash); data != nil {
		return int64(len(data) - 1), nil
	}
	info, err := os.Stat(d.path(hash))
	if err != nil || d.dir == "" || info.Size() == 0 {
		return 0, fmt.Errorf("object %s %w", hash, ErrMissing)
	}
	return info.Size() - 1, nil
}

// Get reads an object and checks its hash. A damaged one is removed.
func (d *Disk) Get(hash plumbing.Hash) (plumbing.ObjectType, []byte, error) {
	if data := d.memory.get(hash); data != nil {
		return plumbing.ObjectType(data[0]), bytes.Clone(data[1:]), nil
	}
	size, err := d.Size(hash)
	if err != nil {
		return 0, nil, err
	}
	if size > maxObjectBytes {
		return 0, nil, fmt.Errorf("object %s is over the limit of %d MiB", hash, maxObjectBytes>>20)
	}
	data, err := os.ReadFile(d.path(hash))
	if err != nil {
		return 0, nil, fmt.Errorf("object %s %w: %w", hash, ErrMissing, err)
	}
	if len(data) == 0 || plumbing.ComputeHash(plumbing.ObjectType(data[0]), data[1:]) != hash {
		defer d.inventory.current.Store(false)
		return 0, nil, errors.Join(fmt.Errorf("object %s %w", hash, ErrMissing), os.Remove(d.path(hash)))
	}
	return plumbing.ObjectType(data[0]), data[1:], nil
}

// Commits gives the commits whose hash starts with prefix.
func (d *Disk) Commits(prefix string) (found []plumbing.Hash) {
	entries, _ := os.ReadDir(d.dir) // A store that can't be read has none.
	for _, entry := range entries {
		if hash := plumbing.NewHash(entry.Name()); strings.HasPrefix(entry.Name(), prefix) && Decode(d, hash, &object.Commit{}) == nil {
			found = append(found, hash)
		}
	}
	return found
}

// Put streams an object in, replacing any file of the same hash.
func (d *Disk) Put(kind plumbing.ObjectType, size int64, write func(io.Writer) error) (plumbing.Hash, error) {
	next := &draft{room: d.memory.room()}
	d.inventory.change(func() { next.file, next.fault = d.create() })
	defer next.discard()
	hasher := plumbing.NewHasher(kind, size)
	_, err := next.Write([]byte{byte(kind)})
	if err == nil {
		err = write(io.MultiWriter(next, hasher))
	}
	if err == nil && next.file != nil {
		err = d.commit(next, hasher.Sum())
	}
	if err != nil {
		d.inventory.current.Store(false) // The draft's file may be left.
		return plumbing.ZeroHash, err
	}
	if next.fault != nil {
		d.memory.put(hasher.Sum(), next.data)
	}
	d.inventory.add(hasher.Sum())
	return hasher.Sum(), nil
}

func (d *Disk) create() (*os.File, error) {
	if d.dir == "" {
		return nil, errors.New("no folder can be made for it")
	}
	file, err := os.CreateTemp(d.dir, "new-")
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(d.dir, 0o700); err == nil {
			file, err = os.CreateTemp(d.dir, "new-")
		}
	}
	return file, fserror.WithoutPath(err)
}

// commit gives a draft's file its name, or else moves the draft to memory.
func (d *Disk) commit(next *draft, hash plumbing.Hash) (err error) {
	if d.written.Add(1) <= syncSingly {
		err = next.file.Sync()
	}
	if err == nil {
		d.inventory.change(func() { err = os.Rename(next.file.Name(), d.path(hash)) })
	}
	if err != nil {
		return next.leaveDisk(err)
	}
	file := next.file
	next.file = nil
	return fserror.WithoutPath(file.Close())
}

// Sync makes what was put survive a power cut.
func (d *Disk) Sync() error {
	written := d.written.Swap(0)
	if written == 0 {
		return nil
	}
	if err := d.flush(written > syncSingly); err != nil {
		d.written.Add(written) // The next Sync tries again.
		return fmt.Errorf("can't flush %s to disk: %w", d.dir, fserror.WithoutPath(err))
	}
	return nil
}

// flush writes out the folder's names, and if asked, the content of its files.
func (d *Disk) flush(withFiles bool) (err error) {
	folder, err := os.Open(d.dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, folder.Close()) }()
	if withFiles {
		return syncFiles(folder)
	}
	// Some network and FUSE file systems can't sync a folder.
	if err := folder.Sync(); !errors.Is(err, syscall.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}

// Decode reads an object into a go-git commit or tree.
func Decode(from Reader, hash plumbing.Hash, into object.Object) error {
	kind, data, err := from.Get(hash)
	if err != nil {
		return err
	}
	raw := &plumbing.MemoryObject{}
	raw.SetType(kind)
	if _, err := raw.Write(data); err != nil {
		return err
	}
	if err := into.Decode(raw); err != nil {
		return fmt.Errorf("reading %s %s: %w", into.Type(), hash, err)
	}
	return nil
}
