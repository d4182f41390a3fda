package charts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/depends"
	"keelson.io/keelson/sync/internal/queue"
	"keelson.io/keelson/sync/internal/reconcile"
	"keelson.io/keelson/sync/internal/worker"
)

// reporter tells the record, the HelmChart and the dependency graph how a reconcile went. A dry run doesn't use it.
type reporter struct {
	loop      *Loop
	facts     *facts
	result    *reconcile.Result
	record    *reconcile.Record[api.ReleaseStatus]
	helmChart *chartWriter
	// began is the start of the reconcile.
	began time.Time
}

// begin tells those that depend on the HelmChart what they must know before any step is taken.
func (r reporter) begin() {
	f, graph, node := r.facts, r.loop.deps.Graph, depends.Chart(r.facts.key)
	switch h := f.spec.Chart; {
	case h == nil:
	case f.claim == notOurs:
		graph.Set(node, readinessOfOthers(f))
	case h.DeletionTimestamp != nil:
		graph.MarkPending(node)
	case !f.incoming:
		graph.SetLeaving(node, f.status.File != "" && f.origin.State == reconcile.NotWanted)
		if f.stored == nil && f.spec.NamesChart() {
			r.loop.options.Pool.Warm()
		}
	}
}

func (r reporter) finish(ctx context.Context) error {
	f := r.facts
	r.record.Subject = subjectOf(f) // The release may have moved.
	describe(f, r.result)
	describePending(f, r.result)
	switch {
	case f.verdict.silent:
		return nil
	case f.verdict.state == stateNotOurs:
		if f.done[handOver] {
			r.loop.deps.Reporter.Info(r.record.Subject, r.result.Clean("handed over to "+f.verdict.reason+"; its release stays as it is"))
		}
		r.loop.forget(f.key)
		return nil
	case f.verdict.state == stateGone:
		return r.finishGone(ctx)
	}
	return r.save(ctx)
}

// finishGone keeps the record only for what an uninstall had to leave.
func (r reporter) finishGone(ctx context.Context) error {
	f, l := r.facts, r.loop
	if node := depends.Chart(f.key); f.origin.State == reconcile.Wanted {
		l.deps.Graph.Set(node, depends.Readiness{Stalled: !l.sources.Incoming(f.key, nil)})
	} else {
		l.deps.Graph.Remove(node)
	}
	if len(f.status.Remains) > 0 {
		return r.save(ctx)
	}
	l.deps.Reporter.Info(r.record.Subject, r.result.Changes())
	if err := r.record.Delete(ctx); err != nil && !reconcile.IsStale(err) {
		return err
	}
	if l.catalog.chart(f.key) == nil {
		l.forget(f.key)
	}
	return nil
}

func (r reporter) save(ctx context.Context) error {
	f, now := r.facts, time.Now()
	if !r.result.Waiting() || r.result.Failed() {
		f.memory.waitingSince = time.Time{}
	} else if f.memory.waitingSince.IsZero() {
		f.memory.waitingSince = r.began // A step may have done the waiting.
	}
	report, next := reportOf(f, r.result, now)
	r.result.Next = next
	ending := reconcile.Ending[api.ReleaseStatus]{Status: f.status.with(report), Before: f.before(), Result: r.result}
	ending.Commit, ending.HelmRevision = causeOf(f)
	ending.Revision = ending.Commit.Hash
	h := f.spec.Chart
	if h == nil {
		return r.record.Finish(ctx, ending)
	}
	r.warnOfOldCRD()
	ending.EventObject = &corev1.ObjectReference{
		APIVersion: api.HelmCharts.APIVersion(), Kind: api.HelmCharts.Kind, Namespace: h.Namespace, Name: h.Name, UID: h.UID,
	}
	ending.Saved = func(ctx context.Context, saved *api.Report) error {
		return r.helmChart.setConditions(ctx, conditionsFor(saved, f.status.ReleaseStatus))
	}
	err := r.record.Finish(ctx, ending)
	if op := f.deployed; err == nil && op != nil && op.err == nil {
		r.loop.deps.Owners.SetRendered(object.Owner{Release: op.target.Key()}, nil)
	}
	r.loop.deps.Graph.Set(depends.Chart(f.key), reconcile.ReadinessOf(&report, next))
	return err
}

// causeOf gives history the commit that a reconcile acted on and the revision that it wrote, if any.
func causeOf(f *facts) (commit reconcile.Commit, revision int) {
	op := f.deployed
	if op != nil {
		revision = op.result.Revision.Number
	}
	if op != nil && op.decision.Action != release.Rollback || f.verdict.state == stateInvalid || f.failure != nil {
		commit = f.origin.Commit
	}
	return commit, revision
}

func (r reporter) warnOfOldCRD() {
	if r.loop.definitions.of(api.HelmCharts).hasConditions {
		return
	}
	r.loop.oldCRDNotice.Do(func() {
		if r.facts.stored == nil { // Otherwise an earlier process has said so.
			r.loop.deps.Log.Warn().Msg("the cluster's HelmChart CRD is too old to hold a status; " +
				"use keelson status or kubectl get releases.keelson.io, or upgrade k3s")
		}
	})
}

// describe adds the verdict, and what led to it, to the result.
func describe(f *facts, result *reconcile.Result) {
	p := f.verdict
	result.Schedule(p.next.And(nextReadyCheck(f)))
	result.Warn(warningsOf(f)...)
	if f.described() {
		for _, warning := range f.status.Contents.Warnings {
			result.Warn(located(f, warning))
		}
	}
	if op := f.deployed; op != nil && op.err == nil {
		result.Done = append(result.Done, op.success())
		for _, o := range op.result.Outcomes {
			// The sweep has reported what is left over.
			if o.Verb == object.Replaced || o.Verb == object.Deleted {
				result.Add(o)
			}
		}
	}
	switch p.state {
	case stateSuspended:
		result.State, result.Note = api.Suspended, p.reason
	case stateNoChart:
		result.State, result.Note = api.Skipped, p.reason
	case stateUpToDate:
		result.Note = cmp.Or(result.Note, p.reason)
	case stateWaitingForWriter, stateWaitingForDependents:
		result.Wait(p.reason)
	}
	if keepsReport(f) {
		result.State = f.before().State
	} else if p.state == stateSourceUnknown {
		result.Note = p.decision.Reason
	}
	if p.err != nil {
		describeError(f, p.err, result)
	}
	if p.retry {
		result.RetryLater(p.err)
	}
}

// describeError adds why the release is not as wanted.
func describeError(f *facts, err error, result *reconcile.Result) {
	var move *moveError
	var held *object.HeldError
	var objects *release.ObjectsError
	switch {
	case errors.As(err, &move):
		result.Held = append(result.Held, move.hold())
	case errors.As(err, &held) && errors.As(err, &objects):
		result.Add(objects.Outcomes...)
	case worker.IsWaiting(err):
		result.Wait(located(f, err.Error()))
		result.Schedule(queue.Next{Blocked: true})
	default:
		result.Failures = append([]string{located(f, err.Error())}, result.Failures...)
	}
}

// warningsOf lists what is wrong with the HelmChart and stops nothing.
func warningsOf(f *facts) []string {
	h := f.spec.Chart
	if h == nil || f.claim == notOurs {
		return nil
	}
	var warnings []string
	if h.Spec.JobImage != "" {
		warnings = append(warnings, located(f, "jobImage is ignored, as Keelson's Jobs run its own image; remove it, and see --job-image"))
	}
	if !f.done[readInputs] || !f.deployable() || h.DeletionTimestamp != nil || f.suspended() || f.sourceUnknown() {
		return warnings
	}
	switch s := f.status; archiveOf(f) {
	case archiveOfPeer:
		return append(warnings, fmt.Sprintf("servers disagree: the release has %s's archive of %s %s, and the leader, %s, has another or none; "+
			"replace the archive there, or run keelson retry %s to use that copy",
			s.Server, s.Resolved.Name, s.Resolved.Version, f.process.server, f.key))
	case archiveLost:
		return append(warnings, f.inputs.localErr.Error())
	}
	return warnings
}

// located leads a message with where the HelmChart is written. A diff shows that once, in its heading.
func located(f *facts, text string) string {
	if f.origin.Where == "" || f.process.mode == reconcile.DryRun {
		return text
	}
	return f.origin.Where + ": " + text
}

// keepsReport reports whether the stored state and problems stand, as nothing was tried that could change them.
func keepsReport(f *facts) bool {
	frozenProblem := f.verdict.state == stateSourceUnknown && f.verdict.decision.Action != release.NoOp
	frozenRemains := f.verdict.state == stateGone && f.sourceUnknown() && f.stored != nil && len(f.done) == 0
	return frozenProblem || frozenRemains
}

// reportOf words the result for the record, and says when to look again.
func reportOf(f *facts, result *reconcile.Result, now time.Time) (api.Report, queue.Next) {
	before := f.before()
	wording := reconcile.Wording{
		Name:      f.key.String(),
		DependsOn: before.DependsOn,
		QuietFor:  reconcile.QuietWait - now.Sub(f.memory.waitingSince),
	}
	if result.State != api.Suspended && !f.sourceUnknown() {
		wording.Retry = &f.retry
	}
	if h := f.spec.Chart; h != nil {
		wording.DependsOn = depends.Strings(dependenciesOf(h))
	}
	report, next := reconcile.Report(result, before, wording)
	if f.sourceUnknown() {
		report.Warnings = before.Warnings // They name places in the source.
	}
	if keepsReport(f) {
		report.State, report.Message, report.Problems, report.Held = before.State, before.Message, before.Problems, before.Held
		report.Conditions = reconcile.Conditions(&report)
	}
	return report, next
}

// conditionsFor words a report for the HelmChart itself.
func conditionsFor(r *api.Report, s api.ReleaseStatus) []api.Condition {
	ready := api.Find(r.Conditions, api.ConditionReady)
	if ready.Message == "" && s.Revision > 0 {
		ready.Message = fmt.Sprintf("%s %s, revision %d", s.Contents.Chart.Name, s.Contents.Chart.Version, s.Revision)
	}
	failed := api.NewCondition(api.ConditionFailed, false, "", "")
	if r.State == api.Failed {
		failed = api.NewCondition(api.ConditionFailed, true, string(r.State), r.Message)
	}
	return []api.Condition{ready, failed}
}

// readinessOfOthers goes by the conditions of a HelmChart that another controller has.
func readinessOfOthers(f *facts) depends.Readiness {
	conditions := f.spec.Chart.Status.Conditions
	failed, ready := api.Find(conditions, api.ConditionFailed), api.Find(conditions, api.ConditionReady)
	switch {
	case failed.Status == metav1.ConditionTrue:
		return depends.Readiness{Stalled: true, Why: failed.Message}
	case ready.Status == metav1.ConditionFalse && f.stored == nil: // With a record, the condition is Keelson's own and about to go.
		return depends.Readiness{Why: ready.Message}
	}
	return depends.Readiness{Ready: true}
}
