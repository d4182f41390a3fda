// Package bases fetches the remote bases, files and charts that kustomizations
// name, and keeps each as it was first resolved.
package bases

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing/fstest"

	"github.com/go-git/go-git/v5/plumbing"

	"keelson.io/keelson/source/chart"
	"keelson.io/keelson/source/git"
	"keelson.io/keelson/source/internal/kustomize"
	"keelson.io/keelson/source/internal/manifest"
	"keelson.io/keelson/source/snapshot"
)

const (
	// bundleFolder is in the static directory.
	bundleFolder = "bases"
	// fileEntry is the name of a remote file among the files of its copy.
	fileEntry = "file"
)

// Options configure the Store of one source. Only Charts is required.
type Options struct {
	Charts *chart.Store
	// CacheDir keeps what was fetched, and StaticDir holds what was bundled.
	CacheDir, StaticDir string
	// Source is the repository that holds the kustomizations, and has no URL for a directory.
	// Its credentials go to its own host only. With signers, a base must be pinned to a commit.
	Source git.Options
	// Refuse admits charts only.
	Refuse bool
	// Offline gives only what is bundled or cached.
	Offline bool
	// Bundle resolves each address anew, and writes what it gives into StaticDir.
	Bundle bool
}

// Store is the tree.Bases of one source. It is safe for concurrent use.
type Store struct {
	options Options

	mu           sync.Mutex
	repositories map[string]*repository
}

// New returns a store. It touches neither disk nor network until asked.
func New(options Options) *Store {
	return &Store{options: options, repositories: map[string]*repository{}}
}

// Admit applies --no-remote-bases and the rule for signed sources.
func (s *Store) Admit(address kustomize.Address) (kustomize.Address, error) {
	switch {
	case address.Chart != "":
	case s.options.Refuse:
		return address, snapshot.Fault{Cause: "this names a remote base or file, which --no-remote-bases refuses",
			Hint: `copy its files into the source, or start a local path with "./"`}
	case s.options.Source.SignersFile == "":
	case address.Repository == "" || !plumbing.IsHash(address.Ref):
		return address, snapshot.Fault{Cause: "this remote is not pinned to a commit, so the source's signature does not cover it",
			Hint: "name a repository with ?ref= and a commit's 40 digits, or copy the files into the source"}
	default:
		address.File = "" // Only git proves that content belongs to a commit.
	}
	return address, nil
}

func digest(parts ...string) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))
}

func (s *Store) bundlePath(address kustomize.Address) string {
	if s.options.StaticDir == "" {
		return ""
	}
	if plumbing.IsHash(address.Ref) {
		address.File = "" // As Admit does, so that a site with signers finds what was bundled without.
	}
	return filepath.Join(s.options.StaticDir, bundleFolder, digest(address.Identity())[:32]+".zip")
}

func (s *Store) cachePath(request kustomize.Request) string {
	if s.options.CacheDir == "" {
		return ""
	}
	// What one source's credentials have opened is not for another source.
	return filepath.Join(s.options.CacheDir, digest(s.options.Source.URL, request.Kustomization, request.Identity())+".zip")
}

// BundleStamp changes whenever a bundled base or chart does.
func (s *Store) BundleStamp() string {
	if s.options.StaticDir == "" || s.options.Bundle {
		return ""
	}
	folder := filepath.Join(s.options.StaticDir, bundleFolder)
	entries, _ := os.ReadDir(folder) // A folder that can't be read holds no bundle.
	names := []string{filepath.Join(s.options.StaticDir, "charts", "bundle.json")}
	for _, entry := range entries {
		names = append(names, filepath.Join(folder, entry.Name()))
	}
	var stamps []string
	for _, name := range names {
		if info, err := os.Stat(name); err == nil {
			stamps = append(stamps, fmt.Sprint(name, info.Size(), info.ModTime().UnixNano()))
		}
	}
	return digest(stamps...)
}

// Fetch gives what is bundled, or else what is pinned, or else what the address means now.
func (s *Store) Fetch(ctx context.Context, request kustomize.Request) (*kustomize.Fetched, error) {
	cached, _ := readCopy(s.cachePath(request)) // A damaged copy is fetched again.
	if cached != nil && request.Pin == "" && cached.Retry == request.Retry {
		request.Pin = cached.Pin
	}
	if s.options.Bundle {
		request.Pin = ""
	}
	if request.Chart != "" {
		return s.chart(ctx, request, cached)
	}
	if bundled, err := s.bundled(request.Address); !s.options.Bundle && (err != nil || bundled != nil) {
		return bundled, err
	}
	if cached != nil && cached.Pin == request.Pin {
		return cached.fetched(), nil
	}
	if s.options.Offline {
		return nil, kustomize.ErrOffline
	}
	fetched, err := s.download(ctx, request)
	if err != nil {
		return nil, err
	}
	if request.Pin != "" && fetched.Pin != request.Pin {
		return nil, errors.Join(kustomize.ErrChanged, fetched.Release(false))
	}
	files, release := &recorder{FS: fetched.Files, read: map[string][]byte{}}, fetched.Release
	fetched.Files, fetched.Fresh = files, true
	fetched.Release = func(keep bool) error {
		if keep {
			s.keep(request, label{Entry: fetched.Entry, Pin: fetched.Pin}, files.read)
		}
		return release(keep)
	}
	return fetched, nil
}

// keep writes to the cache. Without the copy, the next build fetches again.
func (s *Store) keep(request kustomize.Request, l label, files map[string][]byte) {
	l.Address, l.Retry = request.String(), request.Retry
	_ = writeCopy(s.cachePath(request), l, files, 0o600)
}

// download tries an address as a file and then as a repository, as kustomize does.
func (s *Store) download(ctx context.Context, request kustomize.Request) (*kustomize.Fetched, error) {
	if request.File == "" || request.Repository != "" && plumbing.IsHash(request.Pin) {
		return s.clone(ctx, request)
	}
	data, fileErr := s.file(ctx, request.File)
	if fileErr == nil && (request.Repository == "" || kustomize.HasObjects(data)) {
		fetched := &kustomize.Fetched{
			Files: fstest.MapFS{fileEntry: {Data: data}}, Entry: fileEntry,
			Pin: fmt.Sprintf("sha256:%x", sha256.Sum256(data)), Release: releaseNothing,
		}
		if s.options.Bundle {
			s.bundleOnRelease(request.Address, fetched, map[string][]byte{fileEntry: data})
		}
		return fetched, nil
	}
	if request.Repository == "" {
		return nil, fileErr
	}
	fetched, err := s.clone(ctx, request)
	if err != nil && fileErr != nil {
		return nil, fmt.Errorf("as a file, %w; as a repository, %w", fileErr, err)
	}
	return fetched, err
}

func releaseNothing(bool) error { return nil }

func (s *Store) file(ctx context.Context, address string) ([]byte, error) {
	request, err := s.fileRequest(address)
	if err != nil {
		return nil, err
	}
	request.MaxBytes = manifest.MaxFileSize
	return s.options.Charts.Download(ctx, request)
}
