package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"keelson.io/keelson/cmd/internal/screen"
	"keelson.io/keelson/sync/fleet"
)

// waitInterval is the time between two reads of keelson fleet wait, unless --git-interval is given.
const waitInterval = 5 * time.Second

// fleetWait is one use of keelson fleet wait.
type fleetWait struct {
	*fleetCLI
	options  fleet.WaitOptions
	selector string

	// progress is nil unless stderr is a terminal.
	progress *progress
	began    time.Time
	// shown is the last line or error, which is not repeated.
	shown string
}

func (f *fleetCLI) waitCommand() *cobra.Command {
	w := &fleetWait{fleetCLI: f}
	cmd := &cobra.Command{
		Use:   "wait COMMIT",
		Short: "Follow a commit through the waves, until it is healthy everywhere or has failed",
		Long: "Follow a commit through the waves, by what the clusters report to --git-status-url. " +
			"COMMIT is a hash of at least 7 digits. With --git-url it may be a ref too, a later commit that contains it counts, " +
			"and listed clusters that have never reported are waited for.\n\n" +
			"It reads every 5 seconds and waits without limit, unless --git-interval or --timeout is given.\n\n" +
			"Exit status: 0 it is healthy everywhere it should be, 1 it is not, 2 the status or the commit could not be read.",
		Args: cobra.ExactArgs(1),
		RunE: w.run,
	}
	cmd.Flags().StringVar(&w.options.UntilWave, "until-wave", "", "leave out the waves after this one")
	cmd.Flags().StringVarP(&w.selector, "selector", "l", "", "wait only for the clusters whose labels fit, as in region=eu")
	cmd.Flags().IntVar(&w.options.Tolerate, "tolerate", 0, "how many clusters may be failed, paused, silent or unknown")
	return cmd
}

func (w *fleetWait) run(cmd *cobra.Command, args []string) error {
	selector, err := labels.Parse(w.selector)
	if err != nil {
		return fmt.Errorf("--selector: %w; write it as in tier=store,region in (eu,us)", err)
	}
	if w.options.Tolerate < 0 {
		return errors.New("--tolerate counts clusters, so it must be 0 or more")
	}
	source, err := w.choose()
	if err != nil {
		return err
	}
	w.progress, w.began = w.app.newProgress(true), time.Now()
	reader, closeReader, err := w.openReader(source)
	if err != nil {
		return err
	}
	defer closeReader()

	ctx := cmd.Context()
	if w.given("", "timeout") {
		var cancel context.CancelFunc
		ctx, cancel = w.app.withTimeout(cmd)
		defer cancel()
	}
	w.options.Commit, w.options.Selector = args[0], selector
	w.options.Interval, w.options.Show = w.interval(source, waitInterval), w.show
	outcome, err := reader.Wait(ctx, w.options)
	if w.progress != nil {
		w.progress.footer.Set("")
	}
	if err != nil {
		return err
	}
	if err := w.app.printReport(w.format, outcome, func(out *screen.Screen) { out.FleetOutcome(outcome) }); err != nil || outcome.Healthy {
		return err
	}
	return exitStatus(exitFinding)
}

// show keeps one line up to date on a terminal. Anything else, such as a pipeline's log, gets a line for each change.
func (w *fleetWait) show(overview *fleet.Overview, err error) {
	if err != nil {
		if err.Error() != w.shown {
			w.app.logs.Warn().Msg("can't read the fleet, and will try again: " + err.Error())
		}
		w.shown = err.Error()
		return
	}
	line := screen.FleetProgress(overview)
	if w.progress != nil {
		w.progress.show(w.began, line)
	} else if line != w.shown {
		_, _ = fmt.Fprintf(w.app.errOut, "[%s] %s\n", time.Since(w.began).Truncate(time.Second), line) // A reader that has gone is no error.
	}
	w.shown = line
}
