package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/cmd/internal/config"
	"keelson.io/keelson/source/chart"
	"keelson.io/keelson/source/git"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/engine"
)

// push is a working copy that diff takes in the place of a git source.
type push struct {
	// top is the working copy's top folder, and source what the cluster has recorded of the git source.
	top    string
	source api.SourceStatus
	// opened is for the command to close.
	opened *git.WorkingCopy
}

// pushFor gives the push that diff is to show, or nil. A --manifests-dir that stands for one is no source of its own.
func (a *app) pushFor(ctx context.Context, client *kube.Client, options diffOptions, args []string) (p *push, err error) {
	switch {
	case len(args) == 1:
		p, err = a.choosePush(ctx, client, args[0], options.source)
	case options.source != "":
		return nil, errors.New("--source is for a working copy; name one as the argument")
	case a.ManifestsDir != "" && !options.asDirectory:
		p, err = a.detectPush(ctx, client)
	}
	if top, _ := git.FindWorkingCopy(a.ManifestsDir); p != nil && p.top == top {
		a.ManifestsDir = ""
	}
	return p, err
}

// choosePush finds the git source that a working copy stands for: the one named, the only one, or the one whose commit it holds.
func (a *app) choosePush(ctx context.Context, client *kube.Client, dir, name string) (*push, error) {
	top, _ := git.FindWorkingCopy(dir)
	if top == "" {
		return nil, fmt.Errorf("%s is not in a git working copy; for a plain directory, use --manifests-dir", dir)
	}
	view, err := api.Read(ctx, client, a.Instance)
	if err != nil {
		return nil, err
	}
	followed := slices.DeleteFunc(gitSourcesOf(view), func(s api.SourceStatus) bool { return name != "" && s.Name != name })
	if len(followed) > 1 {
		if held := holdingCommits(ctx, top, followed); len(held) == 1 {
			followed = held
		}
	}
	switch {
	case len(followed) == 1:
		return &push{top: top, source: followed[0]}, nil
	case len(followed) > 1:
		return nil, fmt.Errorf("the cluster follows %d repositories; pick one, as with --source %s", len(followed), followed[0].Name)
	case name != "":
		return nil, fmt.Errorf("the cluster follows no repository named %q; keelson status lists its sources", name)
	}
	return nil, errors.New("the cluster follows no repository; check --instance, or use --manifests-dir or --git-url to preview a first sync")
}

// detectPush gives nil unless --manifests-dir is the folder that the cluster follows, in a clone that holds its commit.
// A cluster that has been synced from a directory is left to that.
func (a *app) detectPush(ctx context.Context, client *kube.Client) (*push, error) {
	top, below := git.FindWorkingCopy(a.ManifestsDir)
	if top == "" {
		return nil, nil
	}
	view, err := api.Read(ctx, client, a.Instance)
	if err != nil {
		return nil, err
	}
	directory, followed := a.Sources()[0].Name, gitSourcesOf(view)
	if len(followed) == 0 || slices.ContainsFunc(view.Manifests, func(m *api.Manifest) bool { return m.Status.Source == directory }) {
		return nil, nil
	}
	isElsewhere := func(s api.SourceStatus) bool { return below != "." && below != path.Clean(api.RootOf(s.Location)) }
	followed = slices.DeleteFunc(followed, isElsewhere)
	if held := holdingCommits(ctx, top, followed); len(held) == 1 {
		return &push{top: top, source: held[0]}, nil
	}
	a.remark("the cluster follows git, and this shows a sync of a directory beside that; " +
		"to see what a push would do, give the directory as the argument, not as --manifests-dir")
	return nil, nil
}

func gitSourcesOf(view api.View) (followed []api.SourceStatus) {
	for _, s := range view.Sources {
		if s.Status.Type == "git" {
			followed = append(followed, s.Status)
		}
	}
	return followed
}

// holdingCommits gives the sources whose commit is in the repository at top.
func holdingCommits(ctx context.Context, top string, sources []api.SourceStatus) []api.SourceStatus {
	repo, err := git.New(git.Options{URL: top})
	if err != nil {
		return nil
	}
	defer func() { _ = repo.Close() }() // It only removes a cache.
	return slices.DeleteFunc(slices.Clone(sources), func(s api.SourceStatus) bool { return !repo.Has(ctx, s.Revision) })
}

// takePush makes the working copy one of the sources. A configured source of that name gives its settings, and else the flags do.
func (a *app) takePush(ctx context.Context, p *push) (err error) {
	all := a.Sources()
	at := slices.IndexFunc(all, func(c config.Source) bool { return c.Name == p.source.Name })
	if at < 0 {
		at = len(all)
		all = append(all, config.Source{Name: p.source.Name, Git: a.Git, Overlay: a.Overlay, Disable: a.Disable, Drift: a.Drift})
	}
	a.ManifestsDir, a.Git.URL, a.Extra = "", "", all
	root := api.RootOf(p.source.Location)
	p.opened, err = git.OpenWorkingCopy(ctx, p.top, git.Options{Path: root, Tree: a.treeOptions(all[at]), Log: a.logs.Logger})
	if err != nil {
		return err
	}
	a.push = p
	a.remark(fmt.Sprintf("showing a push of %s to %s", path.Join(p.top, root), p.source.Location))
	return nil
}

// asSource has no gate, as the push is shown as it would be once its waves and windows let it through.
func (p *push) asSource(c config.Source, store *chart.Store) *source {
	store.Mount(c.Name, p.opened.Files)
	return &source{config: c, Source: engine.Source{
		Source: p.opened, Name: c.Name, Location: p.source.Location, Git: true, Repository: p.opened,
		Drift: cmp.Or(api.DriftMode(c.Drift), api.DriftCorrect), PruneRemoved: true,
	}}
}
