package bases

import (
	"fmt"

	"github.com/go-git/go-git/v5/plumbing"

	"keelson.io/keelson/source/git"
	"keelson.io/keelson/source/internal/kustomize"
)

// bundled gives nil if the address is not in the bundle. A repository is there as git objects,
// so the commit that an address names vouches for the files, whoever carried the bundle.
func (s *Store) bundled(address kustomize.Address) (*kustomize.Fetched, error) {
	name := s.bundlePath(address)
	kept, err := readCopy(name)
	if kept == nil || address.File != "" && !plumbing.IsHash(kept.Pin) {
		return kept.fetched(), err
	}
	files, commit, err := git.OpenExcerpt(revisionOf(address, kept.Pin), kept.files)
	if err != nil {
		return nil, damaged(name, err)
	}
	return &kustomize.Fetched{Files: files, Entry: address.Folder, Pin: commit, Release: releaseNothing}, nil
}

// revisionOf prefers a hash in the address itself to one that it has been resolved to.
func revisionOf(address kustomize.Address, resolved string) string {
	if plumbing.IsHash(address.Ref) {
		return address.Ref
	}
	return resolved
}

// bundleOnRelease has the files written to the bundle if the build that reads them is good.
func (s *Store) bundleOnRelease(address kustomize.Address, fetched *kustomize.Fetched, files map[string][]byte) {
	release := fetched.Release
	fetched.Release = func(keep bool) error {
		if err := release(keep); err != nil || !keep {
			return err
		}
		l := label{Address: address.String(), Entry: fetched.Entry, Pin: fetched.Pin}
		if err := writeCopy(s.bundlePath(address), l, files, 0o644); err != nil {
			return fmt.Errorf("can't bundle %s: %w", l.Address, err)
		}
		return nil
	}
}
