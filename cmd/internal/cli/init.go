package cli

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"keelson.io/keelson/cmd/internal/starter"
)

func initCommand(a *app) *cobra.Command {
	var fleet bool
	cmd := &cobra.Command{
		Use:   "init [DIR]",
		Short: "Write a starter directory or fleet repository",
		Long: "Write a HelmChart and a small chart for it in DIR, or in the current folder. " +
			"If one of the files exists, nothing is written.",
		Args: cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			dir := cmp.Or(strings.Join(args, ""), ".")
			written, err := starter.Write(dir, fleet)
			for _, path := range written {
				a.say("wrote " + path)
			}
			if err != nil {
				return err
			}
			if fleet {
				a.say("Next, name your clusters in keelson.yaml, commit the folder, and give each cluster --git-url and --cluster-name.")
			} else {
				a.say("Next, run keelson status if the service follows this folder, or else keelson sync --manifests-dir " + dir)
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&fleet, "fleet", false, "write a repository for several clusters, with waves and a folder for each")
	return cmd
}
