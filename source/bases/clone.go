package bases

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"keelson.io/keelson/source/git"
	"keelson.io/keelson/source/internal/kustomize"
)

// repository is a temporary clone, which the builds that need it at one time share.
type repository struct {
	source *git.Source
	users  int
}

// sourceAdvice rewords the next steps that suit a source, but not a base.
var sourceAdvice = strings.NewReplacer("--git-ref", "?ref=", "name its CA with --git-ca-file", "add its CA to the system's")

func (s *Store) clone(ctx context.Context, request kustomize.Request) (*kustomize.Fetched, error) {
	repo, err := s.openRepository(request.Repository)
	if err != nil {
		return nil, err
	}
	release := func(bool) error {
		s.closeRepository(request.Repository)
		return nil
	}
	ref := cmp.Or(request.Ref, "HEAD")
	if plumbing.IsHash(request.Pin) && !plumbing.IsHash(ref) {
		ref = request.Pin
	}
	commit, err := repo.Load(ctx, ref)
	if err != nil {
		s.closeRepository(request.Repository)
		message := sourceAdvice.Replace(strings.TrimPrefix(err.Error(), "git "+repo.String()+": "))
		if ref == request.Pin && errors.Is(err, git.ErrUnusable) {
			message += "; to resolve the ref again, change it, or give the kustomization a retry in keelson.yaml"
		}
		return nil, errors.New(message)
	}
	fetched := &kustomize.Fetched{Files: commit.Files(), Entry: request.Folder, Pin: commit.Hash, Release: release}
	if !s.options.Bundle {
		return fetched, nil
	}
	objects := map[string][]byte{}
	fetched.Files, err = commit.Excerpt(revisionOf(request.Address, commit.Hash), objects)
	if err != nil {
		s.closeRepository(request.Repository)
		return nil, err
	}
	s.bundleOnRelease(request.Address, fetched, objects)
	return fetched, nil
}

func (s *Store) openRepository(address string) (*git.Source, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.repositories[address] == nil {
		options, err := s.gitOptions(address)
		if err != nil {
			return nil, err
		}
		source, err := git.New(options)
		if err != nil {
			return nil, err
		}
		s.repositories[address] = &repository{source: source}
	}
	s.repositories[address].users++
	return s.repositories[address].source, nil
}

func (s *Store) closeRepository(address string) {
	s.mu.Lock()
	repo := s.repositories[address]
	repo.users--
	unused := repo.users == 0
	if unused {
		delete(s.repositories, address)
	}
	s.mu.Unlock()
	if unused {
		_ = repo.source.Close() // It only removes a temporary folder.
	}
}
