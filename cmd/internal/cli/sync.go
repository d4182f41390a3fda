package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"keelson.io/keelson/apply/redact"
	"keelson.io/keelson/cmd/internal/screen"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/engine"
)

func syncCommand(a *app) *cobra.Command {
	var wait bool
	cmd := &cobra.Command{
		Use:   "sync",
		Short: "Make the cluster equal to the sources once",
		Long: "Make the cluster equal to the sources once, working until all has settled or --timeout ends.\n\n" +
			"Exit status: 0 all is applied, 1 something failed or is held, 2 it could not start.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, cancel := a.withTimeout(cmd)
			defer cancel()
			return a.sync(ctx, wait)
		},
	}
	cmd.Flags().BoolVar(&wait, "wait", false, "also wait until everything is ready")
	return cmd
}

func (a *app) sync(ctx context.Context, wait bool) error {
	if len(a.Sources()) == 0 {
		return errNoSource
	}
	progress := a.newProgress(wait)
	client, err := a.connect()
	if err != nil {
		return err
	}
	c, err := a.newController(client, modeSync)
	if err != nil {
		return err
	}
	defer c.close()
	if progress != nil {
		c.addTask(func(ctx context.Context) { progress.follow(ctx, c.engine) })
	}
	var outcome engine.Outcome
	c.runWithTasks(ctx, func() { outcome, err = c.engine.Sync(ctx, wait) })
	// A sync that timed out has a result to report too.
	reporting, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	if err != nil {
		return errors.Join(err, c.reportWaiting(reporting))
	}
	outcome.Problems = append(outcome.Problems, c.reportToFleets(reporting)...)
	if outcome.TimedOut {
		outcome.Problems = append(outcome.Problems, fmt.Sprintf("stopped before all had settled: %v", context.Cause(ctx)))
	}
	a.logs.Flush()
	return a.summarize(outcome, c.sources, wait)
}

// summarize prints what is wrong, and then a count.
func (a *app) summarize(outcome engine.Outcome, opened sources, wait bool) error {
	configured := func(name string) bool {
		return slices.ContainsFunc(opened, func(s *source) bool { return s.Name == name })
	}
	problems := outcome.Problems
	for _, s := range outcome.Sources {
		here := slices.ContainsFunc(opened, func(own *source) bool {
			return own.Name == s.Status.Name && own.Location == s.Status.Location
		})
		if here && s.Status.Error != "" {
			problems = append(problems, "source "+s.Status.Name+": "+s.Status.Error)
		}
	}
	wrong := len(problems) > 0
	states := map[api.State]int{}
	say := func(label, message string) { sayTo(a.out, fmt.Sprintf("%-9s ", label), redact.New().Message(message)) }
	show := func(name string, report *api.Report) {
		states[stateOf(report)]++
		var lines []string
		switch {
		case !report.State.Settled():
			wrong, lines = true, report.Problems
			if len(report.Held) > 0 && report.State == api.Held || len(lines) == 0 {
				lines = append([]string{report.Message}, lines...)
			}
		case wait && !report.Ready():
			wrong, lines = true, []string{"not ready: " + api.Find(report.Conditions, api.ConditionReady).Message}
		case report.State == api.Orphaned || len(report.Drift) > 0:
			lines = []string{report.Message}
		}
		for _, line := range lines {
			say(strings.ToLower(string(stateOf(report))), screen.About(name, line))
		}
	}
	files := 0
	for _, m := range outcome.Manifests {
		if configured(m.Status.Source) {
			files++
			show(m.Status.Path, &m.Status.Report)
		}
	}
	for _, release := range outcome.Releases {
		show("HelmChart "+release.Status.HelmChart, &release.Status.Report)
	}
	for _, problem := range problems {
		say("error", problem)
	}
	order := []api.State{api.Applied, api.Applying, api.Waiting, api.Held, api.Failed, api.Orphaned, api.Skipped, api.Suspended}
	a.say(countStates(files, len(outcome.Releases), states, order))
	if wrong {
		return exitStatus(exitFinding)
	}
	return nil
}

// stateOf takes a record that has no state yet for one being applied, as keelson status does.
func stateOf(report *api.Report) api.State { return cmp.Or(report.State, api.Applying) }

// countStates gives a line such as "2 files, 1 chart: 2 applied, 1 held".
func countStates(files, charts int, states map[api.State]int, order []api.State) string {
	var counts []string
	for _, state := range order {
		if states[state] > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", states[state], strings.ToLower(string(state))))
		}
	}
	return strings.TrimSuffix(screen.Count(files, "file")+", "+screen.Count(charts, "chart")+": "+strings.Join(counts, ", "), ": ")
}
