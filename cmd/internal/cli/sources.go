package cli

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"keelson.io/keelson/cmd/internal/config"
	"keelson.io/keelson/source/chart"
	"keelson.io/keelson/source/dir"
	"keelson.io/keelson/source/git"
	"keelson.io/keelson/source/tree"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/engine"
	"keelson.io/keelson/sync/fleet"
)

var errNoSource = errors.New("no source is set; name one with --manifests-dir or --git-url")

// source is a configured source, opened.
type source struct {
	engine.Source
	config config.Source
	// repo is nil for a directory.
	repo *git.Source
	// A repository has a gate in sync and diff, and a leader source in run.
	gate   *fleet.Gate
	leader *fleet.LeaderSource
}

// sources are all that are configured.
type sources []*source

// openSources opens every source, and mounts its charts in store. It needs no
// cluster and reaches no remote. Repositories get a temporary cache, as the one
// in the state directory holds what the daemon enforces when git is down.
func (a *app) openSources(store *chart.Store) (sources, error) { return a.openCached(store, false) }

// openCached is openSources, but with keep it uses the caches in the state directory.
func (a *app) openCached(store *chart.Store, keep bool) (all sources, err error) {
	for _, c := range a.Sources() {
		var s *source
		switch {
		case a.push != nil && a.push.source.Name == c.Name:
			s = a.push.asSource(c, store)
		case c.Dir != "":
			s, err = a.openDir(c, store)
		case keep:
			s, err = a.openGit(c, store, filepath.Join(a.StateDir, "git", c.Name))
		default:
			s, err = a.openGit(c, store, "")
		}
		if err != nil {
			all.close()
			return nil, err
		}
		all = append(all, s)
	}
	return all, nil
}

func (all sources) close() {
	for _, s := range all {
		if s.repo != nil {
			_ = s.repo.Close() // It only releases a cache.
		}
	}
}

func (a *app) treeOptions(c config.Source) tree.Options {
	options := tree.Options{
		Source: c.Name, Disable: c.Disable, AgeKeyFile: a.AgeKeyFile, ClusterName: a.ClusterName, ClusterLabels: a.ClusterLabels,
	}
	return a.withBuilds(options, c)
}

func (a *app) openDir(c config.Source, store *chart.Store) (*source, error) {
	path, err := filepath.Abs(c.Dir)
	if err != nil {
		return nil, err
	}
	store.Mount(c.Name, func() fs.FS { return os.DirFS(path) })
	return &source{
		config: c,
		Source: engine.Source{
			Source:       dir.New(dir.Options{Path: path, Tree: a.treeOptions(c), Log: a.logs.Logger}),
			Name:         c.Name,
			Location:     path,
			Drift:        cmp.Or(api.DriftMode(c.Drift), api.DriftWarn),
			PruneRemoved: c.PruneRemoved,
			PruneDelay:   a.PruneDelay,
		},
	}, nil
}

func gitAuth(g config.Git) git.Auth {
	return git.Auth{Username: g.Username, TokenFile: g.TokenFile, CAFile: g.CAFile, Proxy: g.Proxy,
		SSHKeyFile: g.SSHKeyFile, SSHAgentSocket: g.SSHAgentSocket, KnownHostsFile: g.KnownHostsFile}
}

func (a *app) openRepo(c config.Source, cacheDir string) (*git.Source, error) {
	g := c.Git
	return git.New(git.Options{URL: g.URL, Ref: g.Ref, Path: g.Path, CacheDir: cacheDir, Auth: gitAuth(g),
		SignersFile: g.SignersFile, Interval: g.Interval, Timeout: g.Timeout, Tree: a.treeOptions(c), Log: a.logs.Logger})
}

func (a *app) openGit(c config.Source, store *chart.Store, cacheDir string) (*source, error) {
	repo, err := a.openRepo(c, cacheDir)
	if err != nil {
		return nil, err
	}
	store.Mount(c.Name, repo.Files)
	location := repo.String()
	if c.Git.Path != "" {
		location += "//" + c.Git.Path
	}
	return &source{
		config: c,
		repo:   repo,
		Source: engine.Source{
			Source:       repo,
			Name:         c.Name,
			Location:     location,
			Git:          true,
			Repository:   repo,
			Drift:        cmp.Or(api.DriftMode(c.Drift), api.DriftCorrect),
			PruneRemoved: true,
		},
	}, nil
}
