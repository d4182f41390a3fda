package engine

import (
	"context"

	"keelson.io/keelson/sync/internal/charts"
	"keelson.io/keelson/sync/internal/jobs"
)

// JobOptions configure releases that are made in Jobs.
type JobOptions = charts.JobOptions

// RunJob is the work of a Job's pod, given the arguments after job.Command. It
// returns a line to print. Its errors hold no secrets.
func RunJob(ctx context.Context, dir, reportFile, version string) (string, error) {
	return jobs.RunOrder(ctx, dir, reportFile, version)
}
