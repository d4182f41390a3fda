package cli

import (
	"context"

	"github.com/spf13/cobra"

	"keelson.io/keelson/cmd/internal/screen"
	"keelson.io/keelson/sync/preview"
)

// diffOptions are diff's own flags.
type diffOptions struct {
	output      diffOutput
	source      string
	asDirectory bool
}

func diffCommand(a *app) *cobra.Command {
	var options diffOptions
	cmd := &cobra.Command{
		Use:   "diff [WORKING-COPY]",
		Short: "Show what a sync would change, and change nothing",
		Long: "Show what a sync would change, in files and inside releases, by server-side dry run. Secret values are masked.\n\n" +
			"A WORKING-COPY takes the place of the repository that the cluster follows, to show what a push of all its files would do. " +
			"So does a --manifests-dir in a clone of that repository.\n\n" +
			"Exit status: 0 nothing would change, 1 something would or is held, 2 something would fail or it could not tell.",
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, cancel := a.withTimeout(cmd)
			defer cancel()
			return a.diff(ctx, options, args)
		},
	}
	apiVersionsFlag(cmd.Flags(), &a.apiVersions)
	options.output.flags(cmd.Flags())
	cmd.Flags().StringVar(&options.source, "source", "", "which repository a WORKING-COPY is of, if the cluster follows several")
	cmd.Flags().BoolVar(&options.asDirectory, "as-directory", false, "take --manifests-dir as a sync would, even if it is a working copy")
	return cmd
}

func (a *app) diff(ctx context.Context, options diffOptions, args []string) error {
	if len(a.Sources())+len(args) == 0 {
		return errNoSource
	}
	client, err := a.connect()
	if err != nil {
		return err
	}
	p, err := a.pushFor(ctx, client, options, args)
	if err != nil {
		return err
	}
	if p != nil {
		if err := a.takePush(ctx, p); err != nil {
			return err
		}
		defer func() { _ = p.opened.Close() }() // It only removes temporary files.
	}
	c, err := a.newController(client, modeDiff)
	if err != nil {
		return err
	}
	defer c.close()
	report, err := c.engine.Preview(ctx)
	if err != nil {
		return err
	}
	if options.output.summary {
		dropDiffs(report)
	}
	if err := a.printDiff(options.output, report, screen.DiffOutline(report), func(out *screen.Screen) { out.Diff(report) }); err != nil {
		return err
	}
	switch totals := report.Totals(); {
	case totals.Problems > 0:
		return exitStatus(exitError)
	case len(totals.Changes)+len(totals.Releases) > 0:
		return exitStatus(exitFinding)
	}
	return nil
}

func dropDiffs(report *preview.Report) {
	drop := func(changes []preview.Change) {
		for i := range changes {
			changes[i].Diff = ""
		}
	}
	for _, file := range report.Files {
		drop(file.Changes)
	}
	for i, chart := range report.Charts {
		drop(chart.Changes)
		report.Charts[i].Values = ""
	}
}
