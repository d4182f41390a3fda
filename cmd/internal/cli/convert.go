package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"keelson.io/keelson/cmd/internal/screen"
	"keelson.io/keelson/source/convert"
)

func convertCommand(a *app) *cobra.Command {
	var format reportFormat
	var out string
	const short = "Write a Keelson source from a Flux or Argo CD repository"
	cmd := &cobra.Command{
		Use:   "convert DIRECTORY --out DIRECTORY",
		Short: short,
		Long: short + ". It only reads its input, and needs no cluster, network or key.\n\n" +
			"Exit status: 0 all is carried over, perhaps with warnings; 1 something is missing from the output; 2 it could not start.",
		Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			if out == "" {
				return errors.New("there is no directory to write to; give --out")
			}
			stderr := os.Stderr
			os.Stderr = nil // Kustomize prints notes there, with no file, on fields that the output does not have.
			report, err := convert.Directory(args[0], out)
			os.Stderr = stderr
			if err == nil && format == reportJSON {
				err = a.printJSON(report)
			} else if err == nil {
				a.printConversion(report, out)
			}
			if err != nil {
				return err
			}
			return statusOfFindings(report.Findings)
		},
	}
	format.flag(cmd.Flags())
	cmd.Flags().StringVar(&out, "out", "", "directory to write, which must be missing or empty")
	return cmd
}

func (a *app) printConversion(report *convert.Report, out string) {
	for _, fault := range report.Findings {
		a.say(findingLine(fault))
	}
	a.say(fmt.Sprintf("wrote %s with %s to %s; check them with keelson validate and keelson diff",
		screen.Count(len(report.Files), "file"), screen.Count(report.Releases, "release"), out))
}
