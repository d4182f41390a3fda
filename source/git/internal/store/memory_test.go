package store

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
)

func TestWhatTheDiskRefusesIsKeptInMemory(t *testing.T) {
	removed := t.TempDir()
	for name, c := range map[string]struct {
		dir    string
		midway func() error
	}{
		"no folder at all":            {dir: ""},
		"a folder that can't be made": {dir: filepath.Join(os.DevNull, "objects")},
		"a disk that fails midway":    {dir: removed, midway: func() error { return os.RemoveAll(removed) }},
	} {
		disk := NewDisk(c.dir)
		hash, err := disk.Put(plumbing.BlobObject, 4, func(w io.Writer) error {
			_, err := io.WriteString(w, "ab")
			if c.midway != nil {
				err = errors.Join(err, c.midway())
			}
			_, last := io.WriteString(w, "cd")
			return errors.Join(err, last)
		})
		if _, data, getErr := disk.Get(hashOf("abcd")); err != nil || hash != hashOf("abcd") || string(data) != "abcd" {
			t.Errorf("%s: got %q, %v, %v", name, data, err, getErr)
		}
		_ = disk.Sweep(nil, nil) // The folder can't be listed.
		if _, err := disk.Size(hash); !errors.Is(err, ErrMissing) || disk.memory.room() != maxMemoryBytes {
			t.Errorf("%s: a sweep left the object: %v", name, err)
		}
	}
}
