package charts

import (
	"context"

	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/reconcile"
)

// jobProgress shows an operation in a Job: as a wait while its pod can't start, and otherwise as any slow step.
type jobProgress struct {
	executor executor
	planned  progress
	action   release.Action
	// waited is set once this Job's pod has had to wait.
	waited bool
	// stopWriter ends the progressWriter, which has the record until then.
	stopWriter func()
}

func startJobProgress(ctx context.Context, e executor, planned progress, action release.Action) *jobProgress {
	j := &jobProgress{executor: e, planned: planned, action: action}
	j.startWriter(ctx, planned)
	return j
}

func (j *jobProgress) startWriter(ctx context.Context, p progress) {
	status := &j.executor.facts.status
	j.stopWriter = j.executor.progress.start(ctx, p, status.with(status.Report))
}

func (j *jobProgress) stop() {
	j.stopWriter()
	j.stopWriter = func() {}
}

// update takes why the pod has not started, or nothing once it is no longer held up.
func (j *jobProgress) update(ctx context.Context, why string) {
	j.stop()
	stored := j.executor.record.Stored
	switch {
	case why != "":
		j.waited = true
		j.showWait(ctx, why)
	case stored != nil && stored.Status.State == api.Waiting:
		// What an earlier Job waited for may stop this one too.
		j.startWriter(ctx, progress{message: string(j.action) + " under way", onceRecorded: !j.waited})
	default:
		j.startWriter(ctx, j.planned)
	}
}

func (j *jobProgress) showWait(ctx context.Context, why string) {
	e, f := j.executor, j.executor.facts
	message := e.result.Clean(located(f, why))
	if stored := e.record.Stored; stored != nil && stored.Status.Message == message {
		return
	}
	subjectOf(f).Logger(e.loop.deps.Log).Warn().Str("state", string(api.Waiting)).Msg(message)
	report := f.status.Report
	report.State, report.Message, report.Problems = api.Waiting, message, []string{message}
	report.Conditions = reconcile.Conditions(&report)
	e.progress.write(ctx, f.status.with(report))
}
