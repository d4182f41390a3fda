package git

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/Masterminds/semver/v3"
	"github.com/go-git/go-git/v5/plumbing"
)

// ref is what --git-ref may say: a commit, a range of versions, or a name.
type ref struct {
	text     string
	commit   plumbing.Hash
	versions *semver.Constraints
}

// parseRef takes text for a range only if it has an operator, so that a deleted
// tag "1.2" never turns into every 1.2.x.
func parseRef(text string) (ref, error) {
	r := ref{text: text}
	var err error
	switch {
	case plumbing.IsHash(text):
		r.commit = plumbing.NewHash(text)
	case strings.ContainsAny(text, "^~*") || strings.IndexAny(text, "<>=!") == 0:
		r.versions, err = semver.NewConstraint(text)
		if err != nil {
			return r, fmt.Errorf("the git ref %q is neither a name nor a semver range; write it like main, v1.2.3 or ^1.2", text)
		}
	case strings.ContainsFunc(text, func(c rune) bool { return unicode.IsSpace(c) || unicode.IsControl(c) }):
		return r, fmt.Errorf("the git ref %q has a space or control character; remove it", text)
	}
	return r, nil
}

// resolve gives the ref's commit or, for a range, those of all its tags from
// the highest down.
func (s *Source) resolve(ctx context.Context, r ref) ([]plumbing.Hash, error) {
	if !r.commit.IsZero() {
		return []plumbing.Hash{r.commit}, nil
	}
	names := []string{"refs/heads/" + r.text, "refs/tags/" + r.text}
	if r.versions != nil {
		names = []string{"refs/tags/"}
	} else if r.text == "HEAD" || strings.HasPrefix(r.text, "refs/") {
		names = []string{r.text}
	}
	refs, err := s.list(ctx, names)
	if err != nil {
		return nil, err
	}
	if r.versions != nil {
		return r.releases(refs)
	}
	for _, name := range names {
		if hash, ok := refs[name]; ok {
			return []plumbing.Hash{hash}, nil
		}
	}
	if shortHash.MatchString(r.text) {
		return s.expand(ctx, r.text)
	}
	if r.text == "HEAD" {
		return nil, errors.New("there is no default branch; push a commit, or name a branch with --git-ref")
	}
	return nil, fmt.Errorf("there is no branch or tag %q; "+
		"restore it, or give --git-ref another name, a commit's 40 digits or a range like 1.*", r.text)
}

func (s *Source) list(ctx context.Context, prefixes []string) (map[string]plumbing.Hash, error) {
	ctx, cancel := context.WithTimeout(ctx, min(listTimeout, s.options.Timeout))
	defer cancel()
	return s.remote.Refs(ctx, prefixes)
}

func (r ref) releases(refs map[string]plumbing.Hash) ([]plumbing.Hash, error) {
	var versions []*semver.Version
	for name := range refs {
		tag := strings.TrimPrefix(name, "refs/tags/")
		// The lenient parser would take a date such as 20240115 for a version.
		if _, err := semver.StrictNewVersion(strings.TrimPrefix(tag, "v")); err != nil {
			continue
		}
		if version, err := semver.NewVersion(tag); err == nil && r.versions.Check(version) {
			versions = append(versions, version)
		}
	}
	if len(versions) == 0 {
		return nil, fmt.Errorf("no tag is in the range %q; push one such as v1.2.3, or change --git-ref", r.text)
	}
	slices.SortFunc(versions, func(a, b *semver.Version) int {
		return cmp.Or(b.Compare(a), strings.Compare(b.Original(), a.Original()))
	})
	var hashes []plumbing.Hash
	for _, version := range versions {
		if hash := refs["refs/tags/"+version.Original()]; !slices.Contains(hashes, hash) {
			hashes = append(hashes, hash)
		}
	}
	return hashes, nil
}
