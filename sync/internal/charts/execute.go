package charts

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/depends"
	"keelson.io/keelson/sync/internal/drift"
	"keelson.io/keelson/sync/internal/dryrun"
	"keelson.io/keelson/sync/internal/handover"
	"keelson.io/keelson/sync/internal/inputs"
	"keelson.io/keelson/sync/internal/jobs"
	"keelson.io/keelson/sync/internal/reconcile"
	"keelson.io/keelson/sync/internal/worker"
)

// executor takes the steps that change the cluster, and notes their outcomes among
// the facts. In a dry run, its worker, record and HelmChart keep no write.
type executor struct {
	loop      *Loop
	view      view
	facts     *facts
	result    *reconcile.Result
	progress  progressWriter
	record    *reconcile.Record[api.ReleaseStatus]
	helmChart *chartWriter
}

func (e executor) take(ctx context.Context, p plan) error {
	f := e.facts
	switch p.step {
	case removeJobs:
		return e.removeJobs(ctx)
	case settleJobs:
		return e.settleJobs(ctx, p.inJob)
	case claimChart:
		return e.helmChart.claim(ctx)
	case handOver:
		return e.handOver(ctx)
	case deploy:
		return e.deploy(ctx, p)
	case uninstall:
		return e.uninstall(ctx, p)
	case saveRemains:
		return e.record.Save(ctx, f.status.with(f.status.Report))
	case purge:
		return e.purge(ctx)
	case removeFinalizer:
		return e.removeFinalizer(ctx, p.reason)
	case checkDrift:
		e.checkDrift(ctx, p.drift)
	case readHealth:
		return e.readHealth(ctx)
	case markReady, markUnready:
		return e.endReadyCheck(ctx, p)
	case sweep:
		for _, s := range p.sweeps {
			e.sweep(ctx, s)
		}
	default:
		return fmt.Errorf("%s changes nothing", p.step)
	}
	return nil
}

func (e executor) dryRun() bool { return e.facts.process.mode == reconcile.DryRun }

func (e executor) launcher() *jobs.Launcher {
	f, deps := e.facts, e.loop.deps
	l := &jobs.Launcher{
		Client:     deps.Client,
		Log:        *subjectOf(f).Logger(deps.Log),
		Options:    jobs.Options(e.loop.options.Jobs),
		Version:    deps.Version,
		Chart:      f.spec.Chart,
		Account:    f.status.User[strings.LastIndex(f.status.User, ":")+1:],
		Timeout:    f.settings.Timeout,
		Daemon:     f.process.mode == reconcile.Daemon,
		Memory:     &f.memory.jobs,
		SetJobName: e.helmChart.setJobName,
	}
	if !f.sourceUnknown() {
		l.Purpose = jobs.Purpose(f.spec, f.retry.String(), f.suspended())
	}
	return l
}

func (e executor) removeJobs(ctx context.Context) error {
	if e.dryRun() {
		return nil
	}
	e.facts.memory.jobs = jobs.Memory{}
	return jobs.RemoveOwn(ctx, e.loop.deps.Client, e.facts.key)
}

func (e executor) settleJobs(ctx context.Context, keepEnded bool) error {
	if e.dryRun() {
		return nil
	}
	f := e.facts
	removed, err := e.launcher().Settle(ctx, keepEnded)
	if err == nil && removed && f.spec.Chart.DeletionTimestamp == nil {
		// Nobody would remove k3s's finalizer from a HelmChart that is later unmanaged.
		err = e.helmChart.removeFinalizers(ctx, k3sFinalizers...)
	}
	if err == nil {
		f.memory.jobs.SettledTerm = f.process.term
	}
	return err
}

// handOver stops managing a HelmChart that is somebody else's, and leaves its release as it is.
func (e executor) handOver(ctx context.Context) error {
	if f := e.facts; f.annotation(api.ClaimAnnotation) == api.K3sClaim {
		task := worker.Task{Target: f.status.Target}
		if err := handover.Release(ctx, e.loop.workerFor(f, task.Target).Request(task)); err != nil {
			return err
		}
	}
	if err := e.helmChart.removeFinalizers(ctx, api.Finalizer); err != nil {
		return err
	}
	if err := e.helmChart.setConditions(ctx, handover.Conditions(e.facts.spec.Chart)); err != nil {
		return err
	}
	return e.record.Delete(ctx)
}

// deploy returns only the errors that leave nothing to report. planAfterDeploy judges the others.
func (e executor) deploy(ctx context.Context, p plan) error {
	f := e.facts
	task := taskFor(f, p.decision, e.result.Secrets)
	task.Options.Autoscaled = e.loop.deps.Owners.Autoscaled()
	if !e.dryRun() {
		e.loop.deps.Graph.MarkPending(depends.Chart(f.key))
	}
	task.Options.Intact = e.intactObjects(ctx)
	if !isFailing(f.stored) && !e.dryRun() {
		e.loop.deps.Changes.Found(depends.Chart(f.key))
	}
	op := e.operate(ctx, p, task)
	e.publishRendered(op)
	if op.raced() || ctx.Err() != nil {
		return op.err
	}
	f.noteDeploy(op, e.result.Clean, time.Now())
	return nil
}

// intactObjects returns the objects that nobody has touched since the last revision, which an upgrade may skip.
func (e executor) intactObjects(ctx context.Context) []release.Entry {
	contents := e.facts.status.Contents
	if e.dryRun() {
		// A diff learns from these what to hide, and which kinds there are.
		contents.Objects = slices.DeleteFunc(slices.Clone(contents.Objects), func(entry release.Entry) bool {
			return dryrun.MayHoldSecrets(entry.Ref) || entry.Is(kube.CRDs)
		})
	}
	owner, entries := object.Owner{Release: e.facts.status.Target.Key()}, entriesOf(contents)
	e.loop.detector.StartWatches(owner, entries)
	var intact []release.Entry
	for i, entry := range entries {
		if entry.Fields != "" && e.loop.detector.Intact(ctx, owner, entry) {
			intact = append(intact, contents.Objects[i])
		}
	}
	return intact
}

func (e executor) uninstall(ctx context.Context, p plan) error {
	f := e.facts
	op := e.operate(ctx, p, taskFor(f, release.Decision{}, e.result.Secrets))
	if op.err != nil && worker.IsWaiting(op.err) {
		return op.err
	}
	if op.err != nil {
		return &operationError{action: uninstallAction, err: op.err}
	}
	f.noteUninstall(op)
	return nil
}

// operate has the task carried out, in a Job or in this process. A dry run stands in for either.
func (e executor) operate(ctx context.Context, p plan, task worker.Task) *operation {
	f := e.facts
	op := &operation{target: task.Target, decision: task.Decision, reason: p.reason}
	op.from, op.history = f.status.Contents.Chart, f.history.revisions
	w := e.loop.workerFor(f, task.Target)
	inJob := p.inJob && !w.DryRun
	e.prepareMoves(&task, &w, inJob)
	if w.DryRun {
		w.OnRender = func(rendered *release.Rendered) { op.rendered = rendered }
		w.DeletedEarlier = func(ref object.Ref) bool { return e.view.deletedEarlier(ref) || f.uninstalled.deleted(ref) }
		w.ComingAPIs = e.view.comingAPIs
	}
	if inJob {
		shown := startJobProgress(ctx, e, p.progress, cmp.Or(task.Decision.Action, uninstallAction))
		a := jobs.Attempt{Key: f.attemptKey(), Task: task, History: op.history, Archive: f.archive, Worker: w, OnWait: shown.update}
		op.result, op.err = e.launcher().Do(ctx, a)
		shown.stop()
	} else {
		stop := e.progress.start(ctx, p.progress, f.status.with(f.status.Report))
		op.result, op.err = w.Do(ctx, task, op.history, f.archive)
		stop()
	}
	e.announceDeletions(op.result.Outcomes)
	return op
}

// announceDeletions wakes the releases that were refused, as one of them may want an object that has now gone.
func (e executor) announceDeletions(outcomes []object.Outcome) {
	if !e.dryRun() && slices.ContainsFunc(outcomes, func(o object.Outcome) bool { return o.Verb == object.Deleted }) {
		e.loop.wakeRefused()
	}
}

// wakeRefused has the releases that were refused for another's object try again.
func (l *Loop) wakeRefused() {
	l.deletions.Add(1)
	l.queue.Wake()
}

func (e executor) purge(ctx context.Context) error {
	f, target := e.facts, e.facts.status.Target
	if err := e.loop.workerFor(f, target).Purge(ctx, target); err != nil {
		return err
	}
	if len(f.history.revisions) > 0 {
		e.result.Done = append(e.result.Done, "uninstalled from namespace "+target.Namespace)
	}
	f.history = history{}
	return nil
}

// removeFinalizer lets the HelmChart go. why, if not empty, says what stays of its release.
func (e executor) removeFinalizer(ctx context.Context, why string) error {
	if err := e.helmChart.removeFinalizers(ctx, slices.Concat(k3sFinalizers, []string{api.Finalizer})...); err != nil {
		return err
	}
	if why != "" {
		e.result.Done = append(e.result.Done, "deleted, and "+why)
	}
	e.facts.spec, e.facts.kept = inputs.Spec{}, why
	return nil
}

func (e executor) checkDrift(ctx context.Context, policy driftPolicy) {
	f, newest := e.facts, e.facts.newest()
	task := worker.Task{Target: f.status.Target, Options: release.Options{Approved: f.approvals}}
	if policy.force || policy.mode == api.DriftCorrect {
		task.Options.Offers = e.loop.moves.offersOf(task.Target, refsOf(f.status.Contents.Objects))
	}
	request := e.loop.workerFor(f, task.Target).Request(task)
	wanted := func(ctx context.Context) (map[object.Ref]object.Item, error) {
		// What looks like drift may be the helm CLI at work.
		revisions, err := request.History(ctx)
		if err != nil || revisions.Newest().Version != newest.Version {
			return nil, cmp.Or(err, error(&kube.UnreachableError{Err: release.ErrRaced}))
		}
		return request.Maintained(ctx, newest.Number)
	}
	e.loop.detector.Check(ctx, drift.Inventory{
		Applier: release.Repairer(request),
		Entries: entriesOf(f.status.Contents),
		Mode:    policy.mode,
		Force:   policy.force,
		Held:    f.before().Held,
		Frozen:  policy.frozen,
		Wanted:  wanted,
	}, e.result)
}

func (e executor) sweep(ctx context.Context, s sweepPlan) {
	f := e.facts
	e.loop.deps.WatchForApproval(object.Owner{Release: s.target.Key()}, s.delete...)
	task := worker.Task{Target: s.target, Options: release.Options{Approved: f.approvals, Known: release.State{Leftovers: s.delete}}}
	if s.current {
		task.Options.Known.Objects = f.status.Contents.Objects
	}
	task.Options.Removal = e.loop.moves.orderFor(f, s.target)
	task.Options.Removal.Hold = s.hold
	outcomes := release.Sweep(ctx, e.loop.workerFor(f, s.target).Request(task))
	e.result.AddRemovals(outcomes)
	e.result.Merge(s.result)
	f.status.swept(f, s, outcomes)
	e.announceDeletions(outcomes)
}

// tidy drops the oldest revisions. It comes after the report, as thousands of them take a while.
func (e executor) tidy(ctx context.Context, maxHistory int) error {
	f, target := e.facts, e.facts.status.Target
	return e.loop.workerFor(f, target).Store(target).Tidy(ctx, f.history.revisions, maxHistory)
}

// taskFor describes an operation on the release at status.Target. An empty decision is an uninstall.
func taskFor(f *facts, decision release.Decision, secrets []string) worker.Task {
	h, known := f.spec.Chart, f.status.Contents
	known.Leftovers = slices.Concat(known.Leftovers, f.status.remainsAt(f.status.Target))
	task := worker.Task{Target: f.status.Target, Decision: decision, Patches: f.settings.Patches}
	task.Options = release.Options{
		Owner:           f.key.String(),
		Writer:          string(f.process.self),
		Timeout:         f.settings.Timeout,
		Method:          f.settings.Method,
		ServerSide:      f.settings.ServerSide,
		CreateNamespace: h.Spec.CreateNamespace,
		TakeOwnership:   h.Spec.TakeOwnership,
		SkipHooks:       f.annotation(api.SkipHooksAnnotation) == "true",
		AwaitDeletion:   len(dependenciesOf(h)) > 0,
		Secrets:         secrets,
		Approved:        f.approvals,
		Known:           known,
		KnownRevision:   f.status.Revision,
	}
	if !task.IsUninstall() {
		task.Options.Inputs, task.Options.ReadyCheck = f.inputsDigest(), newReadyCheck(f)
		task.Options.Values, task.Integers = f.inputs.values.JSON, f.inputs.values.Integers
	}
	if decision.Action == release.Rollback {
		task.Options.Inputs = f.newest().Inputs // The rollback stands for the inputs that failed, and for no later ones.
	}
	return task
}

func entriesOf(contents release.State) []api.Entry {
	entries := make([]api.Entry, len(contents.Objects))
	for i, e := range contents.Objects {
		entries[i] = api.Entry{Ref: e.Ref, Hash: e.Hash, Fields: e.Fields}
	}
	return entries
}
