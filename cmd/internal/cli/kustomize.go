package cli

import (
	"path/filepath"
	"time"

	"keelson.io/keelson/cmd/internal/config"
	"keelson.io/keelson/source/bases"
	"keelson.io/keelson/source/chart"
	"keelson.io/keelson/source/chart/render"
	"keelson.io/keelson/source/git"
	"keelson.io/keelson/source/tree"
)

// builds says how a command has kustomizations built.
type builds struct {
	// wait is tree.Options.BuildWait.
	wait time.Duration
	// offline is for commands that fetch nothing, and bundle for keelson bundle.
	offline, bundle bool
	// noDecrypt and advise are as in tree.Options.
	noDecrypt, advise bool

	// All sources share these. The pool's children end when they are idle, or with this process.
	pool   *render.Pool
	charts *chart.Store
}

// buildWait is how long the rest of a source waits for its kustomizations at the start. A sync
// prefers to apply all in order, but leaves itself time for the rest if a build is stuck.
func (c *controller) buildWait() time.Duration {
	switch c.mode {
	case modeRun:
		return 2 * time.Second
	case modeSync:
		return c.app.Timeout / 2
	}
	return 0
}

// withBuilds completes a source's options with what its kustomizations need.
func (a *app) withBuilds(options tree.Options, c config.Source) tree.Options {
	b := &a.builds
	if b.pool == nil {
		b.pool, b.charts = render.NewPool(a.renderOptions()), a.newStore(nil)
	}
	options.Overlay, options.Pool, options.BuildWait = c.Overlay, b.pool, b.wait
	options.NoDecrypt, options.Advise = b.noDecrypt, b.advise
	options.Bases = bases.New(bases.Options{
		Charts: b.charts, CacheDir: filepath.Join(a.StateDir, "bases"), StaticDir: a.StaticDir,
		Source: git.Options{URL: c.Git.URL, Auth: gitAuth(c.Git), SignersFile: c.Git.SignersFile, Timeout: c.Git.Timeout},
		Refuse: a.NoRemoteBases, Offline: b.offline, Bundle: b.bundle,
	})
	return options
}
