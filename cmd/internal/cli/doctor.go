package cli

import (
	"path/filepath"

	"github.com/spf13/cobra"

	"keelson.io/keelson/cmd/internal/doctor"
	"keelson.io/keelson/cmd/internal/screen"
	"keelson.io/keelson/source/dir"
)

func doctorCommand(a *app) *cobra.Command {
	var format reportFormat
	var all bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find what is wrong, and say what to do about it",
		Long: "Check the whole chain, from the kubeconfig to the pods, and end each finding with a command or an edit. " +
			"It changes nothing.\n\n" +
			"Run it where the daemon runs, with the same settings and user, so that it sees the same files, limits and rights.\n\n" +
			"Exit status: 0 nothing worse than a warning was found, 1 a problem was, 2 bad usage.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, cancel := a.withTimeout(cmd)
			defer cancel()
			options, err := a.doctorOptions()
			if err != nil {
				return err
			}
			report := doctor.Examine(ctx, options)
			if err := a.printReport(format, report, func(out *screen.Screen) {
				out.All = all
				out.Diagnosis(report)
			}); err != nil {
				return err
			}
			if !report.Healthy {
				return exitStatus(exitFinding)
			}
			return nil
		},
	}
	format.flag(cmd.Flags())
	cmd.Flags().BoolVarP(&all, "all", "a", false, "list every finding, not just the first few of each check")
	return cmd
}

func (a *app) doctorOptions() (doctor.Options, error) {
	a.builds.offline = true
	options := doctor.Options{Settings: &a.Settings, Connect: a.connect}
	for _, c := range a.Sources() {
		if c.Dir == "" {
			continue
		}
		path, err := filepath.Abs(c.Dir)
		if err != nil {
			return options, err
		}
		options.Directories = append(options.Directories, doctor.Directory{Name: c.Name, Path: path,
			Source: dir.New(dir.Options{Path: path, Tree: a.treeOptions(c), Log: a.logs.Logger})})
	}
	return options, nil
}
