package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"keelson.io/keelson/cmd/internal/config"
	"keelson.io/keelson/cmd/internal/screen"
	"keelson.io/keelson/source/chart"
	"keelson.io/keelson/sync/fleet"
	"keelson.io/keelson/sync/preview"
)

// fleetDiff is the command of that name.
type fleetDiff struct {
	app     *app
	output  diffOutput
	offline preview.Offline
	noFetch bool
}

func (f *fleetCLI) diffCommand() *cobra.Command {
	d := &fleetDiff{app: f.app}
	cmd := &cobra.Command{
		Use:   "diff FROM [TO]",
		Short: "Show what changes between two commits, and on which clusters",
		Long: "Show what changes between two commits of --git-url, in files and inside charts, and on which clusters. " +
			"FROM and TO are named as for --git-ref, which is TO's default; in a local repository, forms such as HEAD~1 work too.\n\n" +
			"Exit status: 0 nothing changes, 1 something does, 2 something breaks on a cluster or a commit could not be read.",
		Args: cobra.RangeArgs(1, 2),
		RunE: f.with(d.run),
	}
	d.output.flags(cmd.Flags())
	offlineFlags(cmd.Flags(), &d.offline)
	f.app.noDecryptFlag(cmd.Flags())
	cmd.Flags().BoolVar(&d.noFetch, "no-fetch", false, "render only the charts that are local, bundled or cached")
	return cmd
}

func (d *fleetDiff) run(ctx context.Context, source config.Source, commits []string) error {
	a := d.app
	if source.Git.URL == "" {
		return errors.New("no repository is set; name it with --git-url, which is . for the one that you are in")
	}
	if err := checkOfflineFlags(&d.offline); err != nil {
		return err
	}
	a.builds.offline = d.noFetch
	repo, err := a.openRepo(source, "")
	if err != nil {
		return err
	}
	defer func() { _ = repo.Close() }() // It only removes a cache.
	d.offline.Fetch, d.offline.Pool, d.offline.TrustedNamespaces = !d.noFetch, a.renderOptions(), a.trustedNamespaces()
	options := fleet.DiffOptions{Offline: d.offline, NewStore: func() *chart.Store { return a.newStore(nil) }}
	commits = append(commits, cmp.Or(source.Git.Ref, "HEAD"))
	changes, err := fleet.DiffWith(ctx, repo, commits[0], commits[1], options)
	if err != nil {
		return err
	}
	outline := screen.FleetOutline(changes)
	for i := range changes {
		if d.output.summary && changes[i].HasDiff() {
			changes[i].Detail = ""
		}
	}
	err = a.printDiff(d.output, changes, outline, func(out *screen.Screen) { out.FleetChanges(changes) })
	switch {
	case err != nil || len(changes) == 0:
		return err
	case slices.ContainsFunc(changes, func(c fleet.Change) bool { return c.Action == fleet.Broken }):
		return exitStatus(exitError)
	}
	return exitStatus(exitFinding)
}
