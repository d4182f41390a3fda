// Package chart finds the archive that a HelmChart names, wherever it is kept,
// and caches what it had to fetch.
package chart

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"strings"
	"time"

	"keelson.io/keelson/source/chart/internal/static"
	"keelson.io/keelson/source/chart/internal/tgz"
)

const (
	defaultCacheBytes   = 512 << 20
	defaultStallTimeout = 30 * time.Second
	// fetchTimeout ends a fetch from a server that trickles for ever.
	fetchTimeout = 10 * time.Minute
)

// Options configure a Store. All are optional.
type Options struct {
	// StaticDir is what https://%{KUBERNETES_API}%/static/ stands for.
	StaticDir string
	// CacheDir keeps fetched charts. It can be deleted at any time.
	CacheDir string
	// Dial connects to names that end in .svc or .svc.cluster.local, and to no
	// others. Those names bypass proxies.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
	// ClusterCA gives the PEM of the cluster's own authority, which k3s's Jobs trust too.
	ClusterCA func() []byte

	// cacheBytes bounds CacheDir; 512 MiB by default.
	cacheBytes int64
	// stallTimeout is how long a server may stay silent; 30 s by default.
	stallTimeout time.Duration
}

// Request names a chart with the fields of a HelmChart, and how to reach it.
type Request struct {
	// Content is a base64 archive, and beats the others.
	Chart, Repo, Version, Content string

	// Scope is the namespace whose credentials these are.
	Scope              string
	Username, Password string
	// Token is sent as a bearer token.
	Token string
	// CA is trusted beside the system's roots. DockerConfig is a .dockerconfigjson.
	ClientCert, ClientKey, CA, DockerConfig []byte

	PassCredentials, PlainHTTP, InsecureSkipTLSVerify bool

	// Offline keeps a local chart's dependencies from being fetched.
	Offline bool

	Pin Pin
}

// dropLogin is for a request to another host. DockerConfig stays, as each of its logins names its registry.
func (r *Request) dropLogin() {
	r.Username, r.Password, r.Token, r.ClientCert, r.ClientKey = "", "", "", nil, nil
}

// Pin is what the same request resolved to before. The chart then comes from
// the cache with no network, or else that version is fetched, not the newest;
// if its bytes have changed they come back with their new digest. A local chart
// follows its files instead, though a range never falls below the pin.
type Pin struct{ Version, Digest string }

// Archive is a chart's tarball. Callers may share one, so none may change it.
type Archive struct {
	// Name and Version are from Chart.yaml. Digest is "sha256:" and the hex digest of Data,
	// or for a chart directory whose dependencies were added, of its files in the source.
	Name, Version, Digest string
	Data                  []byte
}

func newArchive(data []byte) (*Archive, error) {
	metadata, err := tgz.Inspect(data)
	if err != nil {
		return nil, err
	}
	return &Archive{Name: metadata.Name, Version: metadata.Version, Digest: tgz.Digest(data), Data: data}, nil
}

// Pack archives the chart at the root of files, honouring .helmignore. The same
// files always give the same digest.
func Pack(files fs.FS) (*Archive, error) {
	data, err := static.Pack(files, ".")
	if err != nil {
		return nil, err
	}
	return newArchive(data)
}

// Store finds charts. It is safe for concurrent use, and one slow server never
// holds up a request to another.
type Store struct {
	catalog *static.Catalog
	cache   *cache
	network *network
	indexes indexes
	bundle  bundle
	fetches flights[*Archive]
}

// NewStore returns a store. It touches neither disk nor network until asked.
func NewStore(options Options) *Store {
	if options.cacheBytes <= 0 {
		options.cacheBytes = defaultCacheBytes
	}
	if options.stallTimeout <= 0 {
		options.stallTimeout = defaultStallTimeout
	}
	store := &Store{
		catalog: static.New(options.StaticDir),
		cache:   &cache{dir: options.CacheDir, limit: options.cacheBytes},
		network: newNetwork(options),
	}
	store.indexes.cache = store.cache
	store.bundle.staticDir = options.StaticDir
	return store
}

// Mount makes the charts in a source's tree available below /static/, after
// StaticDir and earlier mounts. files returns the tree as it is now, or nil. A
// FileInfo.Sys that is a string is taken as the ID of the file's content.
func (s *Store) Mount(name string, files func() fs.FS) { s.catalog.Mount(name, files) }

// Catalog gives the chart server what lies behind /static/.
func (s *Store) Catalog() *static.Catalog { return s.catalog }

// Get returns the chart that request names.
func (s *Store) Get(ctx context.Context, request Request) (*Archive, error) {
	if request.Content != "" {
		data, err := decodeContent(request.Content)
		if err != nil {
			return nil, err
		}
		archive, err := newArchive(data)
		if err != nil {
			return nil, fmt.Errorf("chartContent: %w", err)
		}
		return archive, nil
	}
	ref, err := parseReference(request)
	if err != nil {
		return nil, err
	}
	name, local, err := s.localPath(ref)
	if err != nil {
		return nil, err
	}
	if !local {
		return s.remote(ctx, ref)
	}
	fetch := func(dependency Request) (*Archive, error) { return s.dependency(ctx, dependency) }
	return (&assembly{store: s, ref: ref, fetch: fetch}).chart(name)
}

// LocalDigest returns the digest that Get would, for a chart that needs no
// network: chartContent, one below /static/, or a bundled one. It reads a file
// only when it has changed. For any other chart, local is false.
func (s *Store) LocalDigest(request Request) (digest string, local bool, err error) {
	if request.Content != "" {
		data, err := decodeContent(request.Content)
		if err != nil {
			return "", true, err
		}
		return tgz.Digest(data), true, nil
	}
	ref, err := parseReference(request)
	if err != nil {
		return "", false, err
	}
	name, local, err := s.localPath(ref)
	if err != nil || !local {
		return "", local, err
	}
	found, err := (&assembly{store: s, ref: ref}).chart(name)
	if err != nil {
		return "", true, err
	}
	return found.Digest, true, nil
}

func decodeContent(content string) ([]byte, error) {
	// A folded YAML scalar turns the line breaks of `base64` into spaces.
	compact := strings.TrimRight(strings.Join(strings.Fields(content), ""), "=")
	data, err := base64.RawStdEncoding.DecodeString(compact)
	if err != nil {
		return nil, errors.New("chartContent is not base64; fill it with the output of `base64 < chart.tgz`")
	}
	return data, nil
}

// remote returns the pinned chart from the cache, or else fetches.
func (s *Store) remote(ctx context.Context, ref *reference) (*Archive, error) {
	if archive := s.cached(ref, ref.identity(), ref.Pin.Digest); archive != nil {
		return archive, nil
	}
	key := hashOf(ref.identity(), ref.accessKey(), ref.Pin.Version)
	return s.fetches.do(ctx, key, func(ctx context.Context) (*Archive, error) {
		client, err := s.network.client(ref)
		if err != nil {
			return nil, err
		}
		var archive *Archive
		switch ref.kind {
		case inRepository:
			archive, err = s.fromRepository(ctx, client, ref)
		case inRegistry:
			archive, err = s.fromRegistry(ctx, client, ref)
		default:
			archive, err = download(ctx, client, ref.url)
		}
		if err != nil {
			return nil, err
		}
		s.cache.putChart(ref.credentialsKey(), ref.identity(), archive)
		return archive, nil
	})
}

// cached returns the chart with that digest if it came from origin, with the
// request's credentials or with none.
func (s *Store) cached(ref *reference, origin, digest string) *Archive {
	if archive := s.cache.chart(ref.credentialsKey(), origin, digest); archive != nil {
		return archive
	}
	return s.cache.chart("", origin, digest)
}
