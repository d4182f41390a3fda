package cli

import (
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"keelson.io/keelson/cmd/internal/screen"
)

func configCommand(a *app) *cobra.Command {
	var quiet bool
	cmd := &cobra.Command{
		Use:   "config",
		Short: "Check the settings, and print where each came from",
		Long: "Check the settings, and print those that are not at their default, with where each came from.\n\n" +
			"Exit status: 0 they are sound, 2 they are not.",
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if quiet {
				return nil
			}
			if len(a.Given()) == 0 {
				a.printf("every setting is at its default\n")
				return nil
			}
			table := tabwriter.NewWriter(a.out, 0, 0, 2, ' ', 0)
			_, _ = fmt.Fprintln(table, "KEY\tVALUE\tFROM")
			for _, g := range a.Given() {
				_, _ = fmt.Fprintf(table, "%s\t%s\t%s\n", strings.TrimPrefix(g.Source+": "+g.Key, ": "), screen.Printable(g.Value),
					screen.Printable(g.Origin))
			}
			return table.Flush()
		},
	}
	cmd.Flags().BoolVarP(&quiet, "quiet", "q", false, "print only what is wrong")
	return cmd
}
