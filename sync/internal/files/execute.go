package files

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/slots"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/depends"
	"keelson.io/keelson/sync/internal/drift"
	"keelson.io/keelson/sync/internal/owners"
	"keelson.io/keelson/sync/internal/queue"
	"keelson.io/keelson/sync/internal/reconcile"
)

// maxWarningLength bounds what the inventory keeps of the API server's warnings on one object.
const maxWarningLength = 400

// executor carries out one plan, for real or as a dry run.
type executor struct {
	loop    *Loop
	facts   *facts
	plan    *plan
	applier applier
	record  *reconcile.Record[api.ManifestStatus]
	// pendingVersion is the version of the file that others are waiting on, if any.
	pendingVersion *snapshot.File

	// status, result and learnt start as the plan's, and take in the outcomes.
	status api.ManifestStatus
	result reconcile.Result
	learnt attempts
}

// execute does the plan's writes and deletions, and then checks for drift.
func (x *executor) execute(ctx context.Context) error {
	if x.plan.state != converging {
		x.reportProgress(progressOf(x.facts, x.plan))
	}
	if x.plan.silent {
		return nil
	}
	if x.plan.state == converging {
		if err := x.converge(ctx); err != nil {
			if !kube.IsTransient(err) && !reconcile.IsStale(err) {
				x.reportProgress(owners.Failed)
			}
			return err
		}
	}
	x.checkDrift(ctx)
	return nil
}

func (x *executor) converge(ctx context.Context) error {
	objects := &x.plan.objects
	if err := x.unpatch(ctx); err != nil {
		return err
	}
	if objects.unwritten() || len(objects.dropped) > 0 {
		for _, e := range x.facts.objects.recorded {
			if !e.Patch {
				x.loop.deps.WatchForApproval(x.applier.Owner, e.Ref)
			}
		}
	}
	if err := x.saveIntent(ctx); err != nil {
		if refusedByAdmission(err) {
			x.convergeUnrecorded(ctx, err)
		}
		return err
	}
	x.learnt.unrecorded = nil
	written := x.write(ctx)
	outcomes := slices.Concat(written, objects.postponed)
	slices.SortStableFunc(outcomes, func(a, b object.Outcome) int { return object.Compare(a.Ref, b.Ref) })
	outcomes = append(outcomes, objects.blocked...)
	x.releaseCharts(outcomes)
	x.scheduleRetry(outcomes)
	if pause := handoverPause(x.facts, outcomes, time.Now()); pause > 0 {
		x.result.Add(slices.DeleteFunc(outcomes, func(o object.Outcome) bool { return !o.Done() })...)
		x.result.Merge(reconcile.Result{State: api.Applying, Note: handoverNote, Held: x.facts.status().Held, Next: queue.Soon(pause)})
		return nil
	}
	x.result.Add(outcomes...)
	// A held update counts, as the object that stays may still use what the file drops.
	incomplete := slices.ContainsFunc(outcomes, func(o object.Outcome) bool { return !o.Done() })
	if incomplete {
		x.reportProgress(owners.Failed)
	} else {
		x.reportProgress(owners.Applied)
	}
	x.prune(ctx, writeResult{incomplete: incomplete})
	return nil
}

func (x *executor) unpatch(ctx context.Context) error {
	for _, ref := range x.plan.objects.unpatch {
		x.loop.deps.Tracker.ForgetPatch(x.applier.Owner, ref)
		outcome := x.applier.WithdrawPatch(ctx, ref)
		if outcome.Err != nil {
			return outcome.Err
		}
		// An object that the file goes on to own has an outcome of its own.
		if _, owned := findEntry(x.status.Inventory, ref); !owned {
			outcome.Where = x.facts.path
			x.result.Add(outcome)
		}
	}
	return nil
}

// saveIntent records what is about to be written, so that a crash orphans nothing.
func (x *executor) saveIntent(ctx context.Context) error {
	stored := x.record.Stored
	recorded := stored != nil && stored.Status.Checksum == x.status.Checksum && slices.Equal(stored.Status.Inventory, x.status.Inventory)
	if recorded || !x.plan.objects.unwritten() {
		return nil
	}
	x.status.Objects = len(x.status.Inventory)
	return x.record.SaveIfUnchanged(ctx, x.status)
}

// write applies the file's prerequisites, waits for those of the other pending
// files, and applies the rest.
func (x *executor) write(ctx context.Context) []object.Outcome {
	var prerequisites, rest []object.Item
	for _, item := range x.plan.objects.apply {
		if item.Stage() == object.Foundation {
			prerequisites = append(prerequisites, item)
		} else {
			rest = append(rest, item)
		}
	}
	outcomes := x.applier.write(ctx, prerequisites)
	pending := x.loop.catalog.pending
	if _, holdsUpOthers := pending.get(x.facts.name); holdsUpOthers && len(rest) > 0 && !x.applier.DryRun {
		pending.prerequisitesDone(x.facts.name)
		slots.Yield(ctx)
		pending.awaitPrerequisites(ctx)
	}
	outcomes = append(outcomes, x.applier.write(ctx, rest)...)
	for i, item := range slices.Concat(prerequisites, rest) {
		outcomes[i] = x.makeWay(ctx, item, outcomes[i])
		x.noteWritten(item, outcomes[i])
		if o := outcomes[i]; o.Verb == object.Unchanged && o.Reason != "" {
			x.result.Warn(leftAloneWarning(o.Where, o.Ref, o.Reason))
		}
	}
	return outcomes
}

// makeWay deletes, given approval, the dropped objects that an item was refused for. The prune reports those that are held.
func (x *executor) makeWay(ctx context.Context, item object.Item, o object.Outcome) object.Outcome {
	o, deletions := x.applier.MakeWay(ctx, item, o, x.plan.objects.dropped)
	for _, deletion := range deletions {
		// In a dry run the prune still finds the object, and reports its deletion.
		if deletion.Done() && !x.applier.DryRun {
			deletion.Where = x.facts.path
			x.result.Add(deletion)
		}
	}
	return o
}

// noteWritten completes an object's entry in the inventory. After a dry run the
// entry stays unwritten, as the cluster doesn't have the object.
func (x *executor) noteWritten(item object.Item, o object.Outcome) {
	i, found := findEntry(x.status.Inventory, item.Ref)
	if !found || !o.Done() || x.applier.DryRun {
		return
	}
	if o.Verb == object.Unchanged && o.Reason != "" {
		return // A mark kept the object as it was, and the write is due once the mark has gone.
	}
	e := &x.status.Inventory[i]
	e.Hash, e.Fields = item.Hash(), o.Fields
	if len(o.Warnings) > 0 {
		warning := x.result.Clean(fmt.Sprintf("%s: %s: %s", o.Where, o.Ref, strings.Join(o.Warnings, "; ")))
		e.Warning = strings.ToValidUTF8(warning[:min(len(warning), maxWarningLength)], "")
	}
}

// releaseCharts lets the file's releases go ahead without waiting for its
// record, unless a config or a Secret is about to be tried again.
func (x *executor) releaseCharts(outcomes []object.Outcome) {
	if slices.ContainsFunc(outcomes, func(o object.Outcome) bool {
		return o.Verb == object.Failed && kube.IsTransient(o.Err) && (o.Is(api.HelmChartConfigs) || o.Is(kube.Secrets))
	}) {
		x.loop.catalog.pending.prerequisitesDone(x.facts.name)
		x.pendingVersion = nil
	}
	x.loop.markApplied(x.facts.name, x.pendingVersion)
}

func (x *executor) scheduleRetry(outcomes []object.Outcome) {
	retry := planRetry(retryFacts{
		outcomes:      outcomes,
		refused:       x.facts.objects.refused,
		tried:         x.plan.objects.unwritten(),
		backoff:       x.plan.backoff,
		othersPending: x.loop.catalog.pending.anyBut(x.facts.name),
	}, time.Now())
	x.learnt.failed, x.learnt.backoff = retry.failed, retry.backoff
	x.result.Schedule(retry.next)
	for _, o := range outcomes {
		// The watch tells when the object that a patch waits for has come.
		if i, found := findEntry(x.status.Inventory, o.Ref); found && o.Verb == object.Waiting && x.status.Inventory[i].Patch {
			x.loop.deps.Tracker.Look(x.applier.Owner, o.Ref, object.Patch)
		}
	}
}

// prune plans for the dropped objects, now that the outcome of the writes is known, and deletes them.
func (x *executor) prune(ctx context.Context, writes writeResult) {
	graph, node, dropped := x.loop.deps.Graph, depends.File(x.facts.name), x.plan.objects.dropped
	if x.facts.file == nil {
		graph.Link(node, depends.Nodes(x.facts.status().DependsOn), nil)
	}
	if len(dropped) == 0 {
		graph.SetLeaving(node, false)
		x.status.Pruning = api.Pruning{}
		return
	}
	f := x.loop.gatherPrune(x.facts, x.plan, writes.incomplete)
	if writes.unrecorded {
		// The arrivals fail because of what is to be pruned, and a hold could be neither recorded nor approved.
		f.arrivals = owners.Arrivals{}
	}
	p := planPrune(f, time.Now())
	for _, ref := range dropped {
		if p.state != orphaning && ref.Is(api.HelmCharts) {
			graph.SetLeaving(depends.Chart(ref.Key()), true)
		}
	}
	if p.state == needsRecheck {
		f.recheck = x.loop.recheckSources(ctx, x.facts, dropped)
		p = planPrune(f, time.Now())
	}
	x.result.Merge(p.result)
	outcomes := x.remove(ctx, f, p)
	undone := map[object.Ref]bool{}
	for _, o := range outcomes {
		undone[o.Ref] = !o.Done()
	}
	p.forget = append(p.forget, slices.DeleteFunc(p.delete, func(ref object.Ref) bool { return undone[ref] })...)
	waits := slices.ContainsFunc(outcomes, func(o object.Outcome) bool { return o.Verb == object.Waiting })
	retries := slices.ContainsFunc(outcomes, func(o object.Outcome) bool { return o.Verb == object.Failed && kube.IsTransient(o.Err) })
	graph.SetLeaving(node, p.state == pruneDelayed || waits || retries)
	// A passing wait is not worth a write where nothing could go anyway.
	if p.state != pruneDelayed || !f.isAllHeld() {
		x.status.Pruning = pruningStatus(f, x.status.Pruning, waits)
	}
	for _, ref := range p.forget {
		if i, found := findEntry(x.status.Inventory, ref); found {
			x.status.Inventory = slices.Delete(x.status.Inventory, i, i+1)
		}
	}
}

// remove deletes what the plan says, after the custom resources that other owners remove with it.
func (x *executor) remove(ctx context.Context, f pruneFacts, p prunePlan) []object.Outcome {
	if len(p.delete) == 0 {
		return nil
	}
	before := x.facts.status().Report
	how := x.loop.charts.RemovalOrder(x.applier.Owner, f.since, x.facts.source.PruneDelay, &before)
	how.Hold = p.hold
	outcomes, _ := x.applier.Remove(ctx, p.delete, how)
	for i := range outcomes {
		outcomes[i].Where = x.facts.path
	}
	x.result.AddRemovals(outcomes)
	if !x.applier.DryRun && slices.ContainsFunc(outcomes, func(o object.Outcome) bool { return o.Verb == object.Deleted }) {
		x.loop.catalog.deletions.Add(1)
		x.loop.queue.Wake()
	}
	return outcomes
}

// checkDrift adds drift and health, and puts objects back unless the file is frozen.
func (x *executor) checkDrift(ctx context.Context) {
	if state := x.facts.file.state(); state != snapshot.Parsed && state != snapshot.Broken {
		return
	}
	frozen, detector := x.plan.frozen(), x.loop.detector
	entries, wanted := appliedObjects(x.facts.objects.wanted, x.status.Inventory, frozen)
	x.learnt.forceRepair = x.plan.forceRepair && !frozen && !detector.StartWatches(x.applier.Owner, entries)
	detector.Check(ctx, drift.Inventory{
		Applier: x.applier.Applier,
		Entries: entries,
		Mode:    x.facts.source.Drift,
		Force:   x.plan.forceRepair,
		Held:    x.facts.status().Held,
		Frozen:  frozen,
		Wanted:  func(context.Context) (map[object.Ref]object.Item, error) { return wanted, nil },
	}, &x.result)
}

// appliedObjects gives the entries to check, and the objects to compare them
// with. An object that the file has changed since it was written is no measure.
func appliedObjects(items []object.Item, inventory []api.Entry, frozen bool) ([]api.Entry, map[object.Ref]object.Item) {
	wanted := make(map[object.Ref]object.Item, len(items))
	for _, item := range items {
		wanted[item.Ref] = item
	}
	var entries []api.Entry
	for _, e := range inventory {
		item, stated := wanted[e.Ref]
		if stated && item.Hash() != e.Hash {
			delete(wanted, e.Ref)
		}
		if e.Hash != "" && (stated || frozen) {
			entries = append(entries, e)
		}
	}
	return entries, wanted
}

// writeResult is how the writes before a prune went.
type writeResult struct {
	// incomplete says that some objects have failed, wait or are held; unrecorded, that admission refuses the file's record.
	incomplete, unrecorded bool
}
