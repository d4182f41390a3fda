package cli

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/rollback"
)

func rollbackCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "rollback NAME [REVISION]",
		Short: "Roll a release back, without losing data",
		Long: "Roll a release back to REVISION, or else to the last one that worked before the newest. " +
			"A step that would lose data is held for keelson approve. " +
			"The rollback stands until the chart or its values change, or until keelson retry.\n\n" +
			"A NAME is a HelmChart or a release as name or namespace/name, or a file with one HelmChart.\n\n" +
			"Exit status: 0 rolled back, 1 a step is held or has failed, 2 nothing was done.",
		Args: cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			request := rollback.Request{AllowDeletion: a.AllowDeletion, TrustedNamespaces: a.trustedNamespaces(), Undo: a.undoOptions()}
			if len(args) == 2 {
				request.Revision, err = strconv.Atoi(args[1])
			}
			if err != nil || request.Revision < 0 {
				return fmt.Errorf("%q is no revision; give a number that keelson history shows", args[1])
			}
			return a.withView(cmd, func(ctx context.Context, client *kube.Client, view *api.View) error {
				request.Client = client
				request.Record, err = releaseNamed(view, args[0])
				if err != nil {
					return err
				}
				return a.rollBack(ctx, request)
			})
		},
	}
}

func releaseNamed(view *api.View, name string) (*api.Release, error) {
	found, folder, err := view.Select(name)
	switch {
	case err != nil:
		return nil, err
	case folder != nil || len(found.Releases) == 0:
		return nil, fmt.Errorf("%s is no release, so it has no revisions; to undo a change to a file, revert it in its source", name)
	case len(found.Releases) > 1:
		return nil, fmt.Errorf("%s has %d HelmCharts; name one, such as %s", name, len(found.Releases), found.Releases[0].Status.HelmChart)
	}
	return found.Releases[0], nil
}

func (a *app) rollBack(ctx context.Context, request rollback.Request) error {
	name := request.Record.Status.HelmChart
	say := func(format string, args ...any) { a.say("HelmChart " + name + ": " + fmt.Sprintf(format, args...)) }
	result, err := rollback.Do(ctx, request)
	switch {
	case err != nil && result.Revision == 0:
		return fmt.Errorf("HelmChart %s was not rolled back: %w", name, err)
	case err != nil:
		say("the rollback in revision %d failed, and the daemon or the next sync tries it again: %v", result.Revision, err)
	case result.Complete:
		say("rolled back to revision %d (%s %s) as revision %d, which stands until the chart or its values change",
			result.To, result.Chart.Name, result.Chart.Version, result.Revision)
	}
	for _, hold := range result.Held {
		say("%s is held: %s", hold.ID, hold.Reason)
	}
	if len(result.Held) > 0 {
		say("to go ahead, run keelson approve %s once the daemon or a sync has listed that", name)
	}
	if !result.Complete || len(result.Held) > 0 {
		return exitStatus(exitFinding)
	}
	return nil
}
