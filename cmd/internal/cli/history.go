package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/cmd/internal/screen"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/status"
)

func historyCommand(a *app) *cobra.Command {
	var format reportFormat
	var all bool
	cmd := &cobra.Command{
		Use:   "history [NAME]",
		Short: "Show what changed, when, and with which result",
		Long: "Show what changed, when, and with which result, oldest first: for git, the commit with its author and subject; " +
			"for a release, the chart's versions and the keys of the values that changed.\n\n" +
			"A NAME is a file's path in its source, a HelmChart or a release as name or namespace/name, a folder or a source.",
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, names []string) error {
			return a.withView(cmd, func(ctx context.Context, client *kube.Client, view *api.View) (err error) {
				if len(names) > 0 {
					*view, _, err = view.Select(names[0])
				}
				if err != nil {
					return err
				}
				changes := status.Reader{Client: client}.History(ctx, view)
				if ctx.Err() != nil {
					return fmt.Errorf("read Helm's records: %w", context.Cause(ctx))
				}
				return a.printReport(format, changes, func(out *screen.Screen) {
					out.All = all
					out.History(changes)
				})
			})
		},
	}
	format.flag(cmd.Flags())
	cmd.Flags().BoolVarP(&all, "all", "a", false, "list all that is kept, not just the last 50 changes")
	return cmd
}
