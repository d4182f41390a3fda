package jobs

import (
	"context"
	"slices"

	"keelson.io/keelson/apply/job"
	"keelson.io/keelson/apply/kube"
)

// Settle sees to the Jobs that an earlier reconcile, an earlier daemon or k3s has
// left, so that the release never has two writers. If keepEnded is set, a Job of
// Keelson's that has ended stays for its log, and only loses its rights.
func (l *Launcher) Settle(ctx context.Context, keepEnded bool) (removed bool, err error) {
	jobs, err := l.runner().Find(ctx)
	if err != nil {
		return false, err
	}
	keep := keepEnded && len(jobs) > 0
	for _, found := range jobs {
		if err := l.await(ctx, found); err != nil {
			return false, err
		}
		keep = keep && !found.K3s && l.hasEnded(ctx, found)
	}
	if keep {
		return false, l.runner().Revoke(ctx)
	}
	if err := l.runner().Remove(ctx); err != nil {
		return false, err
	}
	return true, l.SetJobName(ctx, "")
}

// hasEnded also asks the Job's pod, as the Job's status follows only later.
func (l *Launcher) hasEnded(ctx context.Context, found job.Found) bool {
	if found.Finished {
		return true
	}
	exit, err := l.runner().Exit(ctx, found)
	return err == nil && exit != nil
}

// await lets a Job that is at work finish, for as long as patienceFor says.
func (l *Launcher) await(ctx context.Context, found job.Found) error {
	patience := patienceFor(found, l.Purpose, l.Timeout)
	if patience == 0 {
		return nil
	}
	bounded, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err := l.runner().Await(bounded, found, func() {
		l.Log.Info().Msg("waiting for Job " + found.Name + ", which is still running")
	})
	if ctx.Err() == nil && bounded.Err() != nil {
		return nil
	}
	return err
}

// RemoveOwn removes Keelson's Jobs for a HelmChart, to clear the way for whoever has it next.
func RemoveOwn(ctx context.Context, client *kube.Client, chart kube.Key) error {
	runner := job.Runner{Client: client, Chart: chart}
	jobs, err := runner.Find(ctx)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(jobs, func(found job.Found) bool { return found.K3s }) {
		return runner.Revoke(ctx)
	}
	return runner.Remove(ctx)
}
