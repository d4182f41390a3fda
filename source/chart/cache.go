package chart

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"keelson.io/keelson/source/chart/internal/tgz"
	"keelson.io/keelson/source/internal/atomicfile"
)

const (
	// blockBytes is the least that a file costs on disk.
	blockBytes = 4096
	// touchEvery keeps reads from turning into writes.
	touchEvery = time.Hour
)

var (
	sha256Digest = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)
	// cacheFile matches what the cache may delete, should its folder hold anything else.
	cacheFile = regexp.MustCompile(`^([0-9a-f]{64}\.(tgz|receipt|index)|\.partial-\d+)$`)
)

// cache is a folder of archives named by digest, of receipts that say who got
// each from where, and of cut indexes. The least recently used go first. Every
// failure counts as a miss, since the cache only saves time.
type cache struct {
	dir   string
	limit int64

	mu sync.Mutex
	// size is an upper bound, and 0 until the folder has been measured.
	size int64
}

// receipt proves that an origin gave an archive to a holder of some credentials.
type receipt struct{ Name, Version string }

func receiptFile(credentials, origin, digest string) string {
	return hashOf(credentials, origin, digest) + ".receipt"
}

func archiveFile(digest string) string { return strings.TrimPrefix(digest, "sha256:") + ".tgz" }

func (c *cache) chart(credentials, origin, digest string) *Archive {
	var proof receipt
	if !sha256Digest.MatchString(digest) || json.Unmarshal(c.read(receiptFile(credentials, origin, digest)), &proof) != nil {
		return nil
	}
	data := c.read(archiveFile(digest))
	if tgz.Digest(data) != digest {
		return nil
	}
	return &Archive{Name: proof.Name, Version: proof.Version, Digest: digest, Data: data}
}

func (c *cache) putChart(credentials, origin string, archive *Archive) {
	if c.dir == "" || c.chart(credentials, origin, archive.Digest) != nil {
		return
	}
	if tgz.Digest(c.read(archiveFile(archive.Digest))) != archive.Digest {
		c.write(archiveFile(archive.Digest), archive.Data)
	}
	if proof, err := json.Marshal(receipt{archive.Name, archive.Version}); err == nil {
		c.write(receiptFile(credentials, origin, archive.Digest), proof)
	}
}

func (c *cache) read(name string) []byte {
	if c.dir == "" {
		return nil
	}
	file := filepath.Join(c.dir, name)
	data, err := os.ReadFile(file)
	if err != nil {
		return nil
	}
	if info, err := os.Stat(file); err == nil && time.Since(info.ModTime()).Abs() > touchEvery {
		_ = os.Chtimes(file, time.Time{}, time.Now()) // At worst, the file is evicted early.
	}
	return data
}

func (c *cache) write(name string, data []byte) {
	size := max(int64(len(data)), blockBytes)
	if c.dir == "" || size > c.limit || atomicfile.Write(filepath.Join(c.dir, name), data, 0o600) != nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.size == 0 || c.size+size > c.limit {
		c.evict()
	} else {
		c.size += size
	}
}

// evict measures the folder and removes the oldest files until it fits.
func (c *cache) evict() {
	entries, err := os.ReadDir(c.dir)
	if err != nil {
		return
	}
	var files []fs.FileInfo
	c.size = 0
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && cacheFile.MatchString(entry.Name()) {
			files = append(files, info)
			c.size += max(info.Size(), blockBytes)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	for _, file := range files {
		if c.size > c.limit && os.Remove(filepath.Join(c.dir, file.Name())) == nil {
			c.size -= max(file.Size(), blockBytes)
		}
	}
}
