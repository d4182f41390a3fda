package chart

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"keelson.io/keelson/source/chart/internal/static"
	"keelson.io/keelson/source/chart/internal/tgz"
	"keelson.io/keelson/source/internal/atomicfile"
)

const (
	bundleFolder = "charts"
	bundleFile   = "bundle.json"
)

// bundle is the list, in the static directory, of the remote charts that are kept there.
type bundle struct {
	staticDir string

	mu      sync.Mutex
	stamp   string
	entries []bundleEntry
}

type bundleEntry struct {
	bundleKey
	File string `json:"file"`
}

// bundleKey is a request as a file states it, less any credentials.
type bundleKey struct {
	Chart   string `json:"chart"`
	Repo    string `json:"repo,omitempty"`
	Version string `json:"version,omitempty"`
	// Query is a hash of the URL's query, which may be a token.
	Query string `json:"query,omitempty"`
}

func bundleKeyOf(ref *reference) bundleKey {
	key := bundleKey{Chart: display(ref.url)}
	if ref.kind != atURL {
		key.Version = ref.Version
	}
	if ref.kind == inRepository {
		key.Chart, key.Repo = ref.name, key.Chart
	}
	if ref.url.RawQuery != "" {
		key.Query = hashOf(ref.url.RawQuery)
	}
	return key
}

// Bundle fetches a remote chart into StaticDir/charts and lists it in
// bundle.json there, so that Get needs no network for the same chart, repo and
// version. Of a chart that is local already, only the dependencies are bundled.
func (s *Store) Bundle(ctx context.Context, request Request) (*Archive, error) {
	if request.Content != "" {
		return s.Get(ctx, request)
	}
	ref, err := parseReference(request)
	if err != nil {
		return nil, err
	}
	if ref.url == nil {
		name, _, err := s.localPath(ref)
		if err != nil {
			return nil, err
		}
		fetch := func(dependency Request) (*Archive, error) {
			if strings.HasPrefix(dependency.Repo, staticPrefix) {
				return s.dependency(ctx, dependency)
			}
			return s.Bundle(ctx, dependency)
		}
		return (&assembly{store: s, ref: ref, fetch: fetch}).chart(name)
	}
	if s.bundle.staticDir == "" {
		return nil, errors.New("there is no directory to bundle into; set --static-dir")
	}
	archive, err := s.remote(ctx, ref)
	if err != nil {
		return nil, err
	}
	if err := s.bundle.add(bundleKeyOf(ref), archive); err != nil {
		return nil, fmt.Errorf("bundle %s %s: %w", archive.Name, archive.Version, err)
	}
	return archive, nil
}

func (b *bundle) path(name string) string { return filepath.Join(b.staticDir, bundleFolder, name) }

// find returns where below /static/ a remote chart was bundled.
func (b *bundle) find(ref *reference) (name string, bundled bool, err error) {
	if b.staticDir == "" {
		return "", false, nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.load(); err != nil {
		return "", false, err
	}
	key := bundleKeyOf(ref)
	for _, entry := range b.entries {
		if entry.bundleKey == key {
			return bundleFolder + "/" + entry.File, true, nil
		}
	}
	return "", false, nil
}

func (b *bundle) load() error {
	file := b.path(bundleFile)
	info, err := os.Stat(file)
	if errors.Is(err, fs.ErrNotExist) {
		b.stamp, b.entries = "", nil
		return nil
	}
	if err != nil {
		return err
	}
	stamp := static.Stamp(info)
	if stamp != "" && stamp == b.stamp {
		return nil
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	var entries []bundleEntry
	if err := json.Unmarshal(data, &entries); err != nil {
		return fmt.Errorf("%s is damaged (%w); copy it again, or delete it and run `keelson bundle`", file, err)
	}
	b.stamp, b.entries = stamp, entries
	return nil
}

func (b *bundle) add(key bundleKey, archive *Archive) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.load(); err != nil {
		return err
	}
	name := static.FileName(archive.Name, archive.Version)
	// Another chart of that name and version, the operator's own perhaps, is never replaced.
	if existing, err := os.ReadFile(b.path(name)); !errors.Is(err, fs.ErrNotExist) && tgz.Digest(existing) != archive.Digest {
		name = static.FileName(archive.Name, archive.Version+"-"+strings.TrimPrefix(archive.Digest, "sha256:")[:12])
	}
	if err := atomicfile.Write(b.path(name), archive.Data, 0o644); err != nil {
		return err
	}
	entries := slices.DeleteFunc(slices.Clone(b.entries), func(e bundleEntry) bool { return e.bundleKey == key })
	entries = append(entries, bundleEntry{key, name})
	slices.SortFunc(entries, func(a, b bundleEntry) int {
		return cmp.Or(cmp.Compare(a.Chart, b.Chart), cmp.Compare(a.Repo, b.Repo),
			cmp.Compare(a.Version, b.Version), cmp.Compare(a.Query, b.Query))
	})
	data, err := json.MarshalIndent(entries, "", "  ")
	if err != nil {
		return err
	}
	return atomicfile.Write(b.path(bundleFile), append(data, '\n'), 0o644)
}
