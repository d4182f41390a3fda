package store

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
)

// history is random commits that share trees and files, with all the objects that each needs.
type history struct {
	*testing.T
	random *rand.Rand
	disk   *Disk
	needs  map[plumbing.Hash][]plumbing.Hash
}

func (h *history) put(kind plumbing.ObjectType, text string, below ...plumbing.Hash) plumbing.Hash {
	hash := plumbing.ComputeHash(kind, []byte(text))
	h.needs[hash] = []plumbing.Hash{hash}
	for _, child := range below {
		h.needs[hash] = append(h.needs[hash], h.needs[child]...)
	}
	// A fetch leaves out what the store has, and may be cut short.
	if _, err := h.disk.Size(hash); err == nil || h.random.IntN(40) == 0 {
		return hash
	}
	h.disk.written.Store(syncSingly) // Spares the wait for the disk.
	if _, err := h.disk.Put(kind, int64(len(text)), func(w io.Writer) error { _, err := io.WriteString(w, text); return err }); err != nil {
		h.Fatal(err)
	}
	return hash
}

func (h *history) tree(depth int) plumbing.Hash {
	var text string
	var below []plumbing.Hash
	for i := range 2 {
		mode, child := "40000", plumbing.ZeroHash
		if depth > 0 && h.random.IntN(3) > 0 {
			child = h.tree(depth - 1)
		} else {
			mode, child = "100644", h.put(plumbing.BlobObject, fmt.Sprint(depth, h.random.IntN(3)))
		}
		text, below = text+fmt.Sprintf("%s %d\x00%s", mode, i, child[:]), append(below, child)
	}
	return h.put(plumbing.TreeObject, text, below...)
}

func (h *history) stored() map[plumbing.Hash]bool {
	stored := map[plumbing.Hash]bool{}
	for hash := range h.needs {
		if _, err := h.disk.Size(hash); err == nil {
			stored[hash] = true
		}
	}
	return stored
}

// meddle removes an object behind the store's back, and leaves a stray file.
func (h *history) meddle(hash plumbing.Hash) {
	// The folder's clock may not have ticked since the store's own last change.
	later := time.Now().Add(time.Duration(h.random.Int64N(int64(time.Hour))))
	dir := h.disk.dir
	err := errors.Join(os.RemoveAll(h.disk.path(hash)), os.WriteFile(filepath.Join(dir, "new-1"), nil, 0o600), os.Chtimes(dir, later, later))
	if err != nil {
		h.Fatal(err)
	}
}

func TestChecksAndSweepsEqualThoseFromScratch(t *testing.T) {
	for seed, dir := range []string{"", t.TempDir(), t.TempDir()} {
		h := &history{T: t, random: rand.New(rand.NewPCG(uint64(seed), 0)), disk: NewDisk(dir), needs: map[plumbing.Hash][]plumbing.Hash{}}
		var commits []plumbing.Hash
		for step := range 150 {
			tree := h.tree(2)
			commits = append(commits, h.put(plumbing.CommitObject, fmt.Sprintf("tree %s\n\n%d", tree, step), tree))
			recent := commits[max(len(commits)-4, 0):]
			if needs := h.needs[recent[0]]; dir != "" && h.random.IntN(15) == 0 {
				h.meddle(needs[h.random.IntN(len(needs))])
			}
			withFiles, bare := recent[h.random.IntN(len(recent)):], recent[:1]
			stored, want := h.stored(), map[plumbing.Hash]bool{}
			for _, commit := range recent {
				whole := !slices.ContainsFunc(h.needs[commit], func(hash plumbing.Hash) bool { return !stored[hash] })
				if err := h.disk.Check(commit); (err == nil) != whole {
					t.Fatalf("seed %d, step %d: whole is %t, but got %v", seed, step, whole, err)
				}
				for _, hash := range h.needs[commit] {
					if whole && slices.Contains(withFiles, commit) || hash == bare[0] && stored[hash] {
						want[hash] = true
					}
				}
			}
			if h.random.IntN(4) == 0 {
				continue
			}
			err := h.disk.Sweep(withFiles, bare)
			names, _ := h.disk.names() // Sweep gives the same error.
			if got := h.stored(); err != nil || !maps.Equal(got, want) || len(names) > len(want) {
				t.Fatalf("seed %d, step %d: %d objects and %d files are left, want %d: %v", seed, step, len(got), len(names), len(want), err)
			}
		}
	}
}
