package cli

import (
	"github.com/spf13/cobra"

	"keelson.io/keelson/sync/leave"
)

func leaveCommand(a *app) *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "leave",
		Short: "Remove Keelson from the cluster, and leave all that it deployed",
		Long: "Remove Keelson from the cluster: its pods, Jobs and their rights, its claims on HelmCharts, its records, " +
			"and its copies of deleted objects. Every object and release that it deployed stays as it is.\n\n" +
			"Stop Keelson on every server first.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, cancel := a.withTimeout(cmd)
			defer cancel()
			client, err := a.connect()
			if err != nil {
				return err
			}
			return leave.Run(ctx, leave.Options{Client: client, Instance: a.Instance, Namespace: a.Namespace, DryRun: dryRun, Say: a.say})
		},
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "say what would be done, and change nothing")
	return cmd
}
