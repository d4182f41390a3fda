package cli

import (
	"runtime"

	"github.com/spf13/cobra"

	"keelson.io/keelson/source/chart/render"
)

func versionCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print Keelson's version",
		Args:  cobra.NoArgs,
		Run: func(*cobra.Command, []string) {
			a.printf("keelson %s (Helm %s, %s, %s/%s)\n", a.version, render.HelmVersion, runtime.Version(), runtime.GOOS, runtime.GOARCH)
		},
	}
}
