package cli

import (
	"context"

	"github.com/spf13/cobra"

	"keelson.io/keelson/cmd/internal/screen"
)

func diffCommand(a *app) *cobra.Command {
	var format reportFormat
	cmd := &cobra.Command{
		Use:   "diff",
		Short: "Show what a sync would change, and change nothing",
		Long: "Show what a sync would change, in files and inside releases, by server-side dry run. Secret values are masked.\n\n" +
			"Exit status: 0 nothing would change, 1 something would or is held, 2 something would fail or it could not tell.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, cancel := a.withTimeout(cmd)
			defer cancel()
			return a.diff(ctx, format)
		},
	}
	format.flag(cmd.Flags())
	apiVersionsFlag(cmd.Flags(), &a.apiVersions)
	return cmd
}

func (a *app) diff(ctx context.Context, format reportFormat) error {
	if len(a.Sources()) == 0 {
		return errNoSource
	}
	client, err := a.connect()
	if err != nil {
		return err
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
	if err := a.printReport(format, report, func(out *screen.Screen) { out.Diff(report) }); err != nil {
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
