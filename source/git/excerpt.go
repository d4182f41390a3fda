package git

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	"keelson.io/keelson/source/git/internal/store"
)

// Excerpt gives the files of the commit or annotated tag id, which is c or leads to it.
// Each git object that reading them needs is added to used, under its hash.
func (c *Commit) Excerpt(id string, used map[string][]byte) (fs.FS, error) {
	content, _, err := filesOf(recordedObjects{c.source.cache.objects, used}, id)
	return content, err
}

// OpenExcerpt gives the files of the commit or annotated tag id from the objects that Excerpt
// collected. It checks each against its hash, so what it gives is that commit's, or an error.
func OpenExcerpt(id string, objects fs.FS) (content fs.FS, commit string, err error) {
	return filesOf(checkedObjects{objects}, id)
}

func filesOf(objects objectStore, id string) (fs.FS, string, error) {
	hash := plumbing.NewHash(id)
	for tag := new(object.Tag); store.Decode(objects, hash, tag) == nil; tag = new(object.Tag) {
		hash = tag.Target
	}
	var commit object.Commit
	if err := store.Decode(objects, hash, &commit); err != nil {
		return nil, "", err
	}
	return files{newWalker(objects, commit.TreeHash, func() {}), "."}, hash.String(), nil
}

// recordedObjects notes each object that is asked for.
type recordedObjects struct {
	from store.Reader
	used map[string][]byte
}

func (r recordedObjects) Get(hash plumbing.Hash) (plumbing.ObjectType, []byte, error) {
	kind, data, err := r.from.Get(hash)
	if err == nil {
		r.used[hash.String()] = data
	}
	return kind, data, err
}

func (r recordedObjects) Size(hash plumbing.Hash) (int64, error) { return sizeOf(r, hash) }

// checkedObjects are files that are named by their hashes, and that anyone may have changed.
type checkedObjects struct{ files fs.FS }

func (c checkedObjects) Get(hash plumbing.Hash) (plumbing.ObjectType, []byte, error) {
	data, err := fs.ReadFile(c.files, hash.String())
	for _, kind := range []plumbing.ObjectType{plumbing.BlobObject, plumbing.TreeObject, plumbing.CommitObject, plumbing.TagObject} {
		if err == nil && plumbing.ComputeHash(kind, data) == hash {
			return kind, data, nil
		}
	}
	return plumbing.InvalidObject, nil, unprovenError{hash}
}

func (c checkedObjects) Size(hash plumbing.Hash) (int64, error) { return sizeOf(c, hash) }

func sizeOf(objects store.Reader, hash plumbing.Hash) (int64, error) {
	_, data, err := objects.Get(hash)
	return int64(len(data)), err
}

// unprovenError is never fs.ErrNotExist, so that an object that was taken out can't hide a file.
type unprovenError struct{ hash plumbing.Hash }

func (e unprovenError) Error() string {
	return fmt.Sprintf("git object %.12s of the bundled base is missing or was changed", e.hash)
}

func (unprovenError) Is(target error) bool { return errors.Is(target, store.ErrMissing) }
