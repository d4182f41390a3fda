package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/cmd/internal/screen"
	"keelson.io/keelson/sync/preview"
)

func bundleCommand(a *app) *cobra.Command {
	o := &offlineRun{app: a}
	var format reportFormat
	var fromCluster bool
	cmd := o.command("bundle", "Fetch the sources' charts and remote bases into --static-dir, and list their images",
		"A daemon with that static directory then needs no network for them. "+
			"The images go to standard output, one to a line, and the rest to standard error.\n\n"+
			"Exit status: 0 all is bundled; 1 a chart or a file is missing from it; 2 it could not start.",
		func(ctx context.Context) (err error) {
			if a.StaticDir == "" {
				return errors.New("there is no directory to bundle into; set --static-dir")
			}
			var cluster *kube.Client
			if fromCluster {
				cluster, err = a.connect()
				if err != nil {
					return err
				}
			}
			bundle, err := o.BundleFleet(ctx, o.clusterGroups(), cluster)
			if err == nil && format == reportJSON {
				err = a.printJSON(bundle)
			} else if err == nil {
				a.printBundle(bundle)
			}
			if err != nil {
				return err
			}
			return statusOfFleet(bundle.Findings)
		})
	cmd.PreRun = func(*cobra.Command, []string) { a.builds.bundle = true }
	format.flag(cmd.Flags())
	o.allClustersFlag(cmd.Flags())
	cmd.Flags().BoolVar(&fromCluster, "cluster-credentials", false,
		"read the repositories' credentials from the cluster where the source lacks them")
	return cmd
}

func (a *app) printBundle(bundle preview.FleetBundle) {
	for _, chart := range bundle.Charts {
		a.remark(fmt.Sprintf("HelmChart %s: %s %s", chart.HelmChart, chart.Name, chart.Version))
	}
	for _, finding := range bundle.Findings {
		a.remark(fleetFindingLine(finding, bundle.Clusters))
	}
	for _, image := range bundle.Images {
		a.printf("%s\n", screen.Printable(image))
	}
	a.remark(screen.Count(len(bundle.Charts), "chart") + " at hand, with " + screen.Count(len(bundle.Images), "image"))
}
