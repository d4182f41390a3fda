package files

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/slots"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/depends"
	"keelson.io/keelson/sync/internal/queue"
	"keelson.io/keelson/sync/internal/records"
)

// RecordName is the name of the Manifest of a file, "source:path".
func RecordName(instance, name string) string {
	_, path, _ := strings.Cut(name, ":")
	return api.RecordName(instance, path, name)
}

func isTransient(err error) bool { return kube.IsTransient(err) || records.IsStale(err) }

func isAmiss(o object.Outcome) bool { return o.Verb == object.Failed || o.Verb == object.Waiting }

func feedsRelease(ref object.Ref) bool { return ref.Is(api.HelmChartConfigs) || ref.Is(kube.Secrets) }

func (l *Loop) applierFor(p *pass) *object.Applier {
	owner, approvals := p.owner(), l.Approvals(p.orders, p.snapshot.Approved)
	return &object.Applier{Client: l.Client, Owner: owner, Claim: l.claim,
		Approved: func(ref object.Ref) bool { return ref.MatchesAny(approvals) },
		Wrote: func(_ kube.Resource, ref object.Ref, result *kube.Object) {
			l.Keeper.Tracker.Wrote(owner, ref, result)
			if api.IsHelmKind(ref) {
				l.charts.Wrote(ref, result)
			}
		}}
}

// claim lets a file take over any object, as k3s does, but for one that a
// release or another Keelson still has. Between our own files the plan decides.
func (l *Loop) claim(ctx context.Context, w *object.Wanted, existing *kube.Object) error {
	holder := object.OwnerOf(existing)
	conflict := &object.ConflictError{Claimant: w.Where, Holder: holder.String()}
	switch {
	case holder.IsRelease() && holder != object.ReleaseOf(w.Annotations):
		held, err := l.charts.Holds(ctx, holder.Release, w.Ref)
		if !held || err != nil {
			return err
		}
		conflict.Hint = "remove it from one of the two, or annotate it " + api.PatchAnnotation + `: "true" to set only some of its fields`
		return conflict
	case holder.IsFile() && holder.Instance != l.Instance:
		o, err := l.Client.Get(ctx, api.Manifests, "", RecordName(holder.Instance, holder.File), kube.Whole)
		var record api.Manifest
		if o == nil || err != nil || o.Into(&record) == nil && record.Status.State == api.Orphaned {
			return err
		}
		conflict.Holder += " of the Keelson instance " + holder.Instance
		conflict.Hint = "remove it from one of the two"
		return conflict
	}
	return nil
}

// makePlan finishes gathering, and decides.
func (p *pass) makePlan() plan {
	if p.file != nil {
		p.facts.refused = maps.Clone(p.file.unserved)
		p.facts.wanted = slices.Clone(p.facts.wanted)
	}
	for i := range p.facts.wanted {
		if item := &p.facts.wanted[i]; api.IsHelmKind(item.Ref) && p.facts.refused[item.Ref] == nil {
			if err := p.charts.Admit(item); err != nil {
				if p.facts.refused == nil {
					p.facts.refused = map[object.Ref]error{}
				}
				p.facts.refused[item.Ref] = err
			} else if item.Marks[api.ClaimAnnotation] != "" {
				item.Finalizer = api.Finalizer
			}
		}
	}
	// Another file may have had the object and gone again since this one's last pass.
	p.facts.recorded = slices.Clone(p.facts.recorded)
	for i, e := range p.facts.recorded {
		if !e.Patch && p.Keeper.Tracker.OwnedByOther(p.owner(), e.Ref) {
			p.facts.recorded[i].Hash = ""
		}
	}
	return decide(p.facts)
}

// converge carries out the plan. done says that there is nothing to report.
func (p *pass) converge(ctx context.Context) (done bool, err error) {
	plan := p.makePlan()
	if needs := p.Graph.Needs(depends.File(p.name)); !needs.Ready && (len(plan.apply) > 0 || needs.Stuck && p.status.Checksum == "" && p.state() == snapshot.Parsed) {
		p.findings.Waits = append(p.findings.Waits, p.path+": "+needs.Why)
		p.next.Busy = !needs.Stuck
		return false, nil
	}
	for _, ref := range plan.unpatched {
		p.Keeper.Tracker.ForgetPatch(p.owner(), ref)
		if err := p.applier.Unpatch(ctx, ref); err != nil {
			return false, err
		}
	}
	if len(plan.apply)+len(plan.dropped) > 0 {
		for _, e := range p.facts.recorded {
			if !e.Patch {
				p.WatchForApproval(p.owner(), e.Ref)
			}
		}
	}
	p.advance(plan)
	if len(plan.apply) > 0 {
		if err := p.recordIntent(ctx); err != nil {
			return false, err
		}
	}
	outcomes := slices.Concat(p.apply(ctx, plan.apply), plan.blocked)
	// The file's releases need not wait for its record, only for all their parts.
	if slices.ContainsFunc(outcomes, func(o object.Outcome) bool {
		return o.Verb == object.Failed && kube.IsTransient(o.Err) && feedsRelease(o.Ref)
	}) {
		p.arrivals.foundationLaid(p.name)
		p.arrived = nil
	}
	p.welcome(p.name, p.arrived)
	p.findings.Add(outcomes...)
	p.planRetry(outcomes, len(plan.apply) > 0)
	p.incomplete = slices.ContainsFunc(outcomes, isAmiss)
	p.dropAll(ctx, plan.dropped)
	switch {
	case p.state() == snapshot.Parsed || p.record == nil:
		return false, nil
	case len(p.status.Inventory) == 0:
		if changes := p.findings.Changes(); changes != "" {
			p.Herald.Log.Info().Str("file", p.display(p.name)).Msg(changes)
		}
		p.Queue.Add(p.name)
		return true, p.Manifests.Delete(ctx, p.record)
	}
	// A file that was renamed is no news.
	return plan.bequeathed == len(p.status.Inventory) && slices.Equal(p.status.Inventory, p.facts.recorded), nil
}

// advance moves the status on to the file as it is now.
func (p *pass) advance(plan plan) {
	p.status.Inventory = plan.inventory
	if checksum, _ := checksumOf(p.file); checksum != p.status.Checksum {
		p.memory.insist = p.record != nil
		p.status.Checksum, p.status.Revision, p.status.Server = checksum, p.snapshot.Revision, p.serverOf(p.src)
		p.status.Serial++
		if len(plan.apply) > 0 {
			p.status.State, p.status.Message, p.status.Problems, p.status.Held = api.Applying, "", nil, nil
			p.status.Conditions = records.Conditions(&p.status.Report)
		}
	}
	if p.stranger() {
		p.status.Former = p.status.Location
	}
	if len(plan.dropped) == 0 || p.status.Former == p.src.Location && !p.stranger() {
		p.status.Former = ""
	}
	if p.file != nil && (p.src.Git || !p.Shared()) {
		p.status.Location = p.src.Location
	}
}

func (p *pass) recordIntent(ctx context.Context) error {
	if p.record != nil && p.record.Status.Checksum == p.status.Checksum && slices.Equal(p.record.Status.Inventory, p.status.Inventory) {
		return nil
	}
	p.status.Objects = len(p.status.Inventory)
	return p.save(ctx, records.Write[api.ManifestStatus]{Exclusive: true})
}

// attemptKey changes with whatever could make a failed object succeed at once.
func (p *pass) attemptKey() string {
	return fmt.Sprint(p.status.Serial, p.retry, p.orders.Approved, p.snapshot.Approved)
}

func (p *pass) apply(ctx context.Context, items []object.Item) []object.Outcome {
	var outcomes []object.Outcome
	if p.memory.restingFor != p.attemptKey() {
		p.memory.resting, p.memory.failures = nil, 0
	}
	resting := time.Now().Before(p.memory.restUntil)
	var foundation, rest []object.Item
	for _, item := range items {
		if failed, ok := p.memory.resting[item.Ref]; ok && resting {
			outcomes = append(outcomes, failed)
		} else if item.Stage() == object.Foundation {
			foundation = append(foundation, item)
		} else {
			rest = append(rest, item)
		}
	}
	outcomes = append(outcomes, p.applier.ApplyAll(ctx, foundation, object.GoOn)...)
	if p.arrivals.isFoundation(p.name) && len(rest) > 0 {
		p.arrivals.foundationLaid(p.name)
		slots.Yield(ctx)
		p.arrivals.awaitFoundations(ctx)
	}
	outcomes = append(outcomes, p.applier.ApplyAll(ctx, rest, object.GoOn)...)

	hashes := make(map[object.Ref]string, len(items))
	for i := range items {
		hashes[items[i].Ref] = items[i].Hash()
	}
	p.status.Inventory = slices.Clone(p.status.Inventory)
	for _, o := range outcomes {
		i, found := slices.BinarySearchFunc(p.status.Inventory, o.Ref, func(e api.Entry, ref object.Ref) int { return object.Compare(e.Ref, ref) })
		if !found || !o.Done() {
			continue
		}
		e := &p.status.Inventory[i]
		e.Hash, e.Fields = hashes[o.Ref], o.Fields
		if len(o.Warnings) > 0 {
			warning := p.findings.Clean(fmt.Sprintf("%s: %s: %s", o.Where, o.Ref, strings.Join(o.Warnings, "; ")))
			e.Warning = strings.ToValidUTF8(warning[:min(len(warning), 400)], "")
		}
	}
	slices.SortStableFunc(outcomes, func(a, b object.Outcome) int { return object.Compare(a.Ref, b.Ref) })
	return outcomes
}

// planRetry says when to try again what is not done.
func (p *pass) planRetry(outcomes []object.Outcome, tried bool) {
	failed := map[object.Ref]object.Outcome{}
	passing := false
	for _, o := range outcomes {
		switch o.Verb {
		case object.Waiting:
			p.next = p.next.And(queue.Next{After: 30 * time.Second, Blocked: true})
			if slices.ContainsFunc(p.status.Inventory, func(e api.Entry) bool { return e.Ref == o.Ref && e.Patch }) {
				p.Keeper.Tracker.Look(p.owner(), o.Ref, object.Patch) // Its coming is then seen.
			}
		case object.Failed:
			failed[o.Ref] = o
			passing = passing || kube.IsTransient(o.Err)
			p.next.Blocked = p.next.Blocked || p.facts.refused[o.Ref] != nil
		}
	}
	if len(failed) == 0 || !tried {
		p.memory.resting, p.memory.failures = nil, 0
		return
	}
	if p.memory.resting == nil || !time.Now().Before(p.memory.restUntil) {
		p.memory.failures++
		// What it lacks, a service account say, may be in a file that came with it.
		p.memory.hopeful = passing || p.memory.failures == 1 || p.arrivals.anyBut(p.name)
		p.memory.restUntil = time.Now().Add(queue.Backoff(p.memory.failures, p.memory.hopeful))
	}
	p.memory.resting, p.memory.restingFor = failed, p.attemptKey()
	p.next = p.next.And(queue.Next{After: max(time.Until(p.memory.restUntil), time.Millisecond), Busy: p.memory.hopeful})
}
