package git

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	"keelson.io/keelson/source/git/internal/store"
)

// keepRecent is how many commits are kept whole beside those in use.
const keepRecent = 3

// cache is a source's folder: its objects, and an index of what they add up to.
type cache struct {
	dir       string
	temporary bool
	lock      *os.File
	objects   *store.Disk
	index     index
	// parents has the first parent of each commit that the last sweep walked, or the zero hash.
	parents map[plumbing.Hash]plumbing.Hash
}

type index struct {
	// Head is the last good commit of Ref.
	Ref  string `json:"ref"`
	Head string `json:"head"`
	// Held and Recent are commits that were fetched whole, the newest first.
	Held   []string `json:"held,omitempty"`
	Recent []string `json:"recent,omitempty"`
}

// openCache takes the source's folder under parent, or else a temporary one, or else
// only memory. The cache is good whatever the error, which says why parent is of no use.
func openCache(parent, key string) (_ *cache, unusable error) {
	c := &cache{}
	if parent != "" {
		sum := sha256.Sum256([]byte(key))
		c.dir = filepath.Join(parent, fmt.Sprintf("%x", sum[:8]))
		c.lock, unusable = lockFolder(c.dir)
	}
	// Beside a daemon, or as another user, a temporary cache is what is expected.
	if errors.Is(unusable, syscall.EWOULDBLOCK) || errors.Is(unusable, os.ErrPermission) {
		unusable = nil
	}
	if c.lock == nil {
		c.temporary, c.objects = true, store.NewDisk("")
		c.dir, _ = os.MkdirTemp("", "keelson-git-") // Memory stands in.
	}
	if c.dir == "" {
		return c, unusable
	}
	c.objects = store.NewDisk(filepath.Join(c.dir, "objects"))
	if data, err := os.ReadFile(filepath.Join(c.dir, "index.json")); err != nil || json.Unmarshal(data, &c.index) != nil {
		c.index = index{}
	}
	return c, unusable
}

func lockFolder(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(dir, "lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func (c *cache) close() error {
	if c.temporary {
		return os.RemoveAll(c.dir)
	}
	// A child between fork and exec shares the lock, so closing is not enough.
	return errors.Join(syscall.Flock(int(c.lock.Fd()), syscall.LOCK_UN), c.lock.Close())
}

// retained lists the commits whose files should all be there.
func (c *cache) retained() []plumbing.Hash {
	var hashes []plumbing.Hash
	for _, text := range slices.Concat([]string{c.index.Head}, c.index.Held, c.index.Recent) {
		if hash := plumbing.NewHash(text); !hash.IsZero() && !slices.Contains(hashes, hash) {
			hashes = append(hashes, hash)
		}
	}
	return hashes
}

func (c *cache) complete(hash plumbing.Hash) bool {
	return c.objects.Check(hash) == nil
}

func (c *cache) remember(hash plumbing.Hash) {
	if !slices.Contains(c.index.Recent, hash.String()) {
		c.index.Recent = append([]string{hash.String()}, c.index.Recent[:min(len(c.index.Recent), keepRecent-1)]...)
	}
}

// save writes the index, after the objects that it speaks of.
func (c *cache) save() error {
	if c.temporary {
		return nil
	}
	if err := c.objects.Sync(); err != nil {
		return err
	}
	data, err := json.Marshal(c.index)
	if err != nil {
		return err
	}
	file, err := os.Create(filepath.Join(c.dir, "index.new"))
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	err = errors.Join(err, file.Sync(), file.Close())
	if err != nil {
		return err
	}
	return os.Rename(file.Name(), filepath.Join(c.dir, "index.json"))
}

// sweep keeps the whole commits, and the bare commits of history: those given,
// and the head's first parents.
func (c *cache) sweep(history []plumbing.Hash) error {
	keep, parents := slices.Clone(history), map[plumbing.Hash]plumbing.Hash{}
	for hash := plumbing.NewHash(c.index.Head); !hash.IsZero() && len(parents) < maxHistory; hash = parents[hash] {
		keep = append(keep, hash)
		if parent, known := c.firstParent(hash); known {
			parents[hash] = parent
		}
	}
	c.parents = parents
	return c.objects.Sweep(c.retained(), keep)
}

func (c *cache) firstParent(hash plumbing.Hash) (parent plumbing.Hash, known bool) {
	if parent, known := c.parents[hash]; known {
		return parent, true
	}
	var commit object.Commit
	known = store.Decode(c.objects, hash, &commit) == nil
	if known && len(commit.ParentHashes) > 0 {
		parent = commit.ParentHashes[0]
	}
	return parent, known
}
