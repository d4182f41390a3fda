package store

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"

	"keelson.io/keelson/source/internal/fserror"
)

// maxMemoryBytes bounds the objects that are kept in memory for want of a disk.
const maxMemoryBytes = 128 << 20

// memory has the objects that a full or read-only disk would not take, in the form of their files.
type memory struct {
	mu      sync.Mutex
	objects map[plumbing.Hash][]byte
	bytes   int64
}

func (m *memory) get(hash plumbing.Hash) []byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.objects[hash]
}

func (m *memory) put(hash plumbing.Hash, data []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.objects == nil {
		m.objects = map[plumbing.Hash][]byte{}
	}
	m.bytes += int64(len(data) - len(m.objects[hash]))
	m.objects[hash] = data
}

func (m *memory) room() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maxMemoryBytes - m.bytes
}

func (m *memory) hashes() []plumbing.Hash {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Keys(m.objects))
}

func (m *memory) remove(hash plumbing.Hash) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.bytes -= int64(len(m.objects[hash]))
	delete(m.objects, hash)
}

// draft is an object on its way in. It goes to a file until the disk fails, and from then on to data.
type draft struct {
	// file is nil once the disk has failed, and fault is then why.
	file    *os.File
	fault   error
	written int64
	data    []byte
	// room is how much data may hold.
	room int64
}

func (d *draft) Write(p []byte) (int, error) {
	if d.file != nil {
		_, err := d.file.Write(p)
		if err == nil {
			d.written += int64(len(p))
			return len(p), nil
		}
		if err := d.leaveDisk(err); err != nil {
			return 0, err
		}
	}
	if int64(len(d.data)+len(p)) > d.room {
		return 0, d.noRoom()
	}
	d.data = append(d.data, p...)
	return len(p), nil
}

// leaveDisk moves what has been written to memory.
func (d *draft) leaveDisk(fault error) error {
	defer d.discard()
	d.fault = fserror.WithoutPath(fault)
	if d.written > d.room {
		return d.noRoom()
	}
	d.data = make([]byte, d.written)
	if _, err := io.ReadFull(io.NewSectionReader(d.file, 0, d.written), d.data); err != nil {
		return errors.Join(d.fault, fserror.WithoutPath(err))
	}
	return nil
}

func (d *draft) noRoom() error {
	return fmt.Errorf("can't write to the git cache: %w, and the commit needs over %d MiB of memory in its place; repair the state directory",
		d.fault, maxMemoryBytes>>20)
}

// discard removes the file, if there still is one. What is left of it goes at the next sweep.
func (d *draft) discard() {
	if d.file != nil {
		_ = d.file.Close()
		_ = os.Remove(d.file.Name())
		d.file = nil
	}
}
