package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"keelson.io/keelson/cmd/internal/config"
	"keelson.io/keelson/cmd/internal/screen"
	"keelson.io/keelson/sync/fleet"
)

// fleetCLI is what the fleet commands share. They need no cluster.
type fleetCLI struct {
	app    *app
	source string
	format reportFormat
}

func fleetCommand(a *app) *cobra.Command {
	f := &fleetCLI{app: a}
	cmd := &cobra.Command{Use: "fleet", Short: "Look at all the clusters that follow a repository", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.PersistentFlags().StringVar(&f.source, "source", "", "which repository is meant, if there are several")
	f.format.flag(cmd.PersistentFlags())
	cmd.AddCommand(f.waitCommand(), f.serveCommand())
	cmd.AddCommand(&cobra.Command{
		Use:   "status [NAME]",
		Short: "Show each cluster's commit, health, first error and last contact",
		Long: "Show what each cluster last reported to --git-status-url. " +
			"With --git-url, listed clusters that have never reported are shown too.\n\n" +
			"With a cluster's NAME, show its failing files and releases, what is held and the lines that approve it, " +
			"its charts, and how far behind it is and why.\n\n" +
			"Exit status: 0 all are healthy, 1 some are not or none has reported, 2 the status could not be read.",
		Args: cobra.MaximumNArgs(1),
		RunE: f.with(f.showStatus),
	})
	cmd.AddCommand(f.diffCommand())
	return cmd
}

func (f *fleetCLI) with(do func(context.Context, config.Source, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		source, err := f.choose()
		if err != nil {
			return err
		}
		ctx, cancel := f.app.withTimeout(cmd)
		defer cancel()
		return do(ctx, source, args)
	}
}

// choose gives the repository that is meant. With none, it has only what flags say.
func (f *fleetCLI) choose() (config.Source, error) {
	repos := slices.DeleteFunc(f.app.Sources(), func(s config.Source) bool { return s.Dir != "" || f.source != "" && s.Name != f.source })
	switch {
	case len(repos) == 1:
		return repos[0], nil
	case len(repos) > 1:
		return config.Source{}, fmt.Errorf("there are %d repositories; pick one, as with --source %s", len(repos), repos[0].Name)
	case f.source != "":
		return config.Source{}, fmt.Errorf("no repository is named %q; give --source a name from the config file's sources", f.source)
	}
	return config.Source{Git: f.app.Git, Overlay: f.app.Overlay}, nil
}

// given reports whether a setting was set, for all sources or for the named one.
func (f *fleetCLI) given(source, key string) bool {
	return slices.ContainsFunc(f.app.Given(), func(g config.Given) bool { return g.Key == key && (g.Source == "" || g.Source == source) })
}

// interval is --git-interval if that was given. Its default suits a thousand clusters, and is slow for one person.
func (f *fleetCLI) interval(source config.Source, otherwise time.Duration) time.Duration {
	if f.given(source.Name, "git-interval") {
		return source.Git.Interval
	}
	return otherwise
}

// openReader opens the status repository, and the source if one is named.
func (f *fleetCLI) openReader(source config.Source) (_ *fleet.Reader, closeAll func(), err error) {
	options := fleet.StatusOptions{URL: source.Git.StatusURL, Auth: statusAuth(source.Git)}
	if options.URL == "" {
		return nil, nil, errors.New("no status repository is set; name it with --git-status-url")
	}
	closeSource := func() {}
	if source.Git.URL != "" {
		options.Source, err = f.app.openRepo(source, "")
		if err != nil {
			return nil, nil, err
		}
		closeSource = func() { _ = options.Source.Close() } // It only removes a cache.
	}
	reader, err := fleet.NewReader(options)
	if err != nil {
		closeSource()
		return nil, nil, err
	}
	return reader, func() { reader.Close(); closeSource() }, nil
}

func (f *fleetCLI) showCluster(ctx context.Context, reader *fleet.Reader, name string) error {
	cluster, err := reader.Cluster(ctx, name)
	if err != nil {
		return err
	}
	err = f.app.printReport(f.format, cluster, func(out *screen.Screen) { out.FleetCluster(cluster) })
	if err != nil || cluster.Health == fleet.Healthy {
		return err
	}
	return exitStatus(exitFinding)
}

func (f *fleetCLI) showStatus(ctx context.Context, source config.Source, names []string) error {
	reader, closeReader, err := f.openReader(source)
	if err != nil {
		return err
	}
	defer closeReader()
	if len(names) > 0 {
		return f.showCluster(ctx, reader, names[0])
	}
	rows, err := reader.Rows(ctx)
	if err != nil {
		return err
	}
	if err := f.app.printReport(f.format, rows, func(out *screen.Screen) { out.Fleet(rows) }); err != nil {
		return err
	}
	if len(rows) == 0 || slices.ContainsFunc(rows, func(row fleet.Row) bool { return row.Health != fleet.Healthy }) {
		return exitStatus(exitFinding)
	}
	return nil
}
