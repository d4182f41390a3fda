package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"keelson.io/keelson/cmd/internal/screen"
	"keelson.io/keelson/sync/preview"
)

func outdatedCommand(a *app) *cobra.Command {
	o := &offlineRun{app: a, Offline: preview.Offline{Fetch: true}, mayListNone: true}
	var format reportFormat
	cmd := o.command("outdated", "List the HelmCharts whose charts have newer versions, with no cluster",
		"It covers every cluster that keelson.yaml lists, unless --cluster-name or --cluster-label is set.\n\n"+
			"Exit status: 0 nothing is newer; 1 something is; 2 a file could not be read or a repository asked.",
		func(ctx context.Context) error {
			report := o.Outdated(ctx, o.clusterGroups())
			err := a.printReport(format, report, func(out *screen.Screen) {
				var faults []string
				for _, finding := range report.Findings {
					faults = append(faults, fleetFindingLine(finding, report.Clusters))
				}
				out.Outdated(report, faults)
			})
			switch {
			case err != nil:
				return err
			case statusOfFleet(report.Findings) != nil,
				slices.ContainsFunc(report.Charts, func(c preview.ChartVersions) bool { return c.Error != "" }):
				return exitStatus(exitError)
			case slices.ContainsFunc(report.Charts, preview.ChartVersions.IsOutdated):
				return exitStatus(exitFinding)
			}
			return nil
		})
	cmd.PreRun = func(*cobra.Command, []string) { o.allClusters = a.ClusterName == "" && len(a.ClusterLabels) == 0 }
	// It renders no chart, so it has no use for the flags that the other offline commands share.
	cmd.ResetFlags()
	format.flag(cmd.Flags())
	a.noDecryptFlag(cmd.Flags())
	return cmd
}
