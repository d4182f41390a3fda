// Package static is what lies behind /static/: the static directory, and then
// the charts of each mounted source.
package static

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	"helm.sh/helm/v3/pkg/chart"

	"keelson.io/keelson/source/chart/internal/tgz"
	"keelson.io/keelson/source/internal/fserror"
)

// maxCached bounds the memory that charts long gone can hold.
const maxCached = 4096

// ErrNotFound means that no tree has anything at a path.
var ErrNotFound = errors.New("no such chart")

// Catalog finds charts by path. It is safe for concurrent use.
type Catalog struct {
	dir string

	mu     sync.Mutex
	mounts []mount
	cache  map[cacheKey]cacheEntry
}

type mount struct {
	name  string
	files func() fs.FS
}

// tree is the static directory, whose name is empty, or a mount as it is now.
type tree struct {
	name  string
	files fs.FS
}

type cacheKey struct{ tree, path string }

type cacheEntry struct {
	stamp string
	chart *Chart
	err   error
}

// Chart describes a tarball or a chart directory.
type Chart struct {
	// Path is where the chart can be read as an archive.
	Path     string
	Digest   string
	Metadata *chart.Metadata
	// Folder is a chart directory's own path, and Lacking the dependencies to add to it.
	// LockErr says why those can't be told.
	Folder  string
	Lacking []Dependency
	LockErr error
}

// New returns a catalog over the static directory dir, which may be empty for none.
func New(dir string) *Catalog {
	return &Catalog{dir: dir, cache: map[cacheKey]cacheEntry{}}
}

// Dir returns the static directory.
func (c *Catalog) Dir() string { return c.dir }

// Mount adds a source's tree, or replaces the one of that name.
func (c *Catalog) Mount(name string, files func() fs.FS) {
	c.mu.Lock()
	defer c.mu.Unlock()
	mounts := slices.Clone(c.mounts)
	if i := slices.IndexFunc(mounts, func(m mount) bool { return m.name == name }); i >= 0 {
		mounts[i].files = files
	} else {
		mounts = append(mounts, mount{name, files})
	}
	c.mounts = mounts
}

func (c *Catalog) trees() []tree {
	c.mu.Lock()
	mounts := c.mounts
	c.mu.Unlock()
	var trees []tree
	if c.dir != "" {
		trees = append(trees, tree{files: os.DirFS(c.dir)})
	}
	for _, m := range mounts {
		if files := m.files(); files != nil {
			trees = append(trees, tree{"source " + m.name, files})
		}
	}
	return trees
}

// Stat describes the chart at name, reading it only if it has changed.
func (c *Catalog) Stat(name string) (*Chart, error) {
	found, _, err := c.Find("", name, false)
	return found, err
}

// Read returns the chart at name with its archive.
func (c *Catalog) Read(name string) (*Chart, []byte, error) { return c.Find("", name, true) }

// Find is Read, or else Stat, in the one source of that name, or with no name in all trees.
func (c *Catalog) Find(source, name string, withData bool) (*Chart, []byte, error) {
	if !fs.ValidPath(name) {
		return nil, nil, ErrNotFound
	}
	trees := slices.DeleteFunc(c.trees(), func(t tree) bool { return source != "" && t.name != "source "+source })
	for _, t := range trees {
		info, err := fs.Stat(t.files, name)
		if fserror.IsAbsent(err) {
			continue
		}
		if err != nil {
			return nil, nil, err
		}
		return c.load(t, name, info, withData)
	}
	// A chart directory also goes by the name that `helm package` would give it.
	if path.Ext(name) == ".tgz" {
		for _, t := range trees {
			entries, err := candidates(t, path.Dir(name))
			if err != nil {
				return nil, nil, err
			}
			for _, entry := range entries {
				if !entry.info.IsDir() {
					continue
				}
				if found, _, err := c.load(t, entry.name, entry.info, false); err == nil && found.Path == name {
					return c.load(t, entry.name, entry.info, withData)
				}
			}
		}
	}
	return nil, nil, ErrNotFound
}

func (c *Catalog) load(t tree, name string, info fs.FileInfo, withData bool) (*Chart, []byte, error) {
	var stamp string
	var read func() ([]byte, error)
	switch {
	case info.IsDir():
		members, err := listChart(t.files, name)
		if err != nil {
			return nil, nil, err
		}
		stamp, read = stampOf(members), func() ([]byte, error) { return pack(t.files, members) }
	case info.Mode().IsRegular():
		stamp, read = Stamp(info), func() ([]byte, error) { return readArchive(t.files, name, info.Size()) }
	default:
		return nil, nil, errors.New("not a regular file")
	}

	key := cacheKey{t.name, name}
	c.mu.Lock()
	known := c.cache[key]
	c.mu.Unlock()
	if stamp != "" && stamp == known.stamp && (!withData || known.err != nil) {
		return known.chart, nil, known.err
	}
	data, err := read()
	if err != nil {
		return nil, nil, err
	}
	if digest := tgz.Digest(data); known.chart == nil || known.chart.Digest != digest {
		known = cacheEntry{}
		var metadata *chart.Metadata
		metadata, known.err = tgz.Inspect(data)
		if known.err == nil {
			known.chart = &Chart{Path: name, Digest: digest, Metadata: metadata}
			if info.IsDir() {
				known.chart.Path = path.Join(path.Dir(name), FileName(metadata.Name, metadata.Version))
				known.chart.Folder = name
				// A chart of the first API version lists its dependencies in another file.
				if len(metadata.Dependencies) > 0 || metadata.APIVersion == chart.APIVersionV1 {
					known.chart.Lacking, known.chart.LockErr = lacking(data)
				}
			}
		}
	}
	known.stamp = stamp
	c.mu.Lock()
	if len(c.cache) >= maxCached {
		clear(c.cache)
	}
	c.cache[key] = known
	c.mu.Unlock()
	if known.err != nil {
		return nil, nil, known.err
	}
	return known.chart, data, nil
}

// FileName returns the name that `helm package` gives a chart's archive.
func FileName(name, version string) string { return fmt.Sprintf("%s-%s.tgz", name, version) }

func readArchive(tree fs.FS, name string, size int64) ([]byte, error) {
	file, err := tree.Open(name)
	if err != nil {
		return nil, err
	}
	data, err := tgz.Read(file, size)
	return data, errors.Join(err, file.Close())
}

// candidates returns the tarballs and chart directories in a folder of t.
func candidates(t tree, folder string) ([]member, error) {
	// Opening a named pipe would block.
	if info, err := fs.Stat(t.files, folder); fserror.IsAbsent(err) || err == nil && !info.IsDir() {
		return nil, nil
	}
	entries, err := fs.ReadDir(t.files, folder)
	if err != nil {
		return nil, err
	}
	var found []member
	for _, entry := range entries {
		name := path.Join(folder, entry.Name())
		lower := strings.ToLower(entry.Name())
		isTarball := strings.HasSuffix(lower, ".tgz") || strings.HasSuffix(lower, ".tar.gz")
		if strings.HasPrefix(lower, ".") || entry.Type().IsRegular() && !isTarball {
			continue
		}
		info, err := entry.Info()
		if entry.Type()&fs.ModeSymlink != 0 {
			info, err = fs.Stat(t.files, name)
		}
		if err == nil && (info.IsDir() && isChartDir(t.files, name) || !info.IsDir() && isTarball) {
			found = append(found, member{name: name, info: info})
		}
	}
	return found, nil
}

// Fault is a chart that can't be read, or a whole folder if Name is empty.
type Fault struct {
	// Name is the base name of the tarball or directory.
	Name string
	Err  error
}

// Charts returns the sound charts in a folder of any tree, and the faults of
// the others. Of two with one path, the first tree's counts.
func (c *Catalog) Charts(folder string) (charts []*Chart, faults []Fault) {
	seen := map[string]bool{}
	for _, t := range c.trees() {
		entries, err := candidates(t, folder)
		if err != nil {
			faults = append(faults, Fault{Err: err})
		}
		for _, entry := range entries {
			found, _, err := c.load(t, entry.name, entry.info, false)
			if err != nil {
				faults = append(faults, Fault{path.Base(entry.name), fmt.Errorf("%s: %w", entry.name, err)})
			} else if !seen[found.Path] {
				seen[found.Path] = true
				charts = append(charts, found)
			}
		}
	}
	return charts, faults
}

// Names returns the base names of what looks like a chart in a folder of any tree.
func (c *Catalog) Names(folder string) []string {
	var names []string
	for _, t := range c.trees() {
		entries, _ := candidates(t, folder) // these are only suggestions
		for _, entry := range entries {
			names = append(names, path.Base(entry.name))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
