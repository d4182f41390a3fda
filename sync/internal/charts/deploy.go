package charts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/source/chart"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/queue"
)

// maxOrigins bounds how many values a record traces to their file.
const maxOrigins = 300

// deploy changes the release, if that is still the thing to do on a fresh look.
func (p *pass) deploy(ctx context.Context) (release.Decision, error) {
	if needs := p.Graph.Needs(p.node()); !needs.Ready {
		p.next.Busy = !needs.Stuck
		return release.Decision{}, &object.WaitingError{For: needs.Why}
	}
	if err := p.stillHeld(ctx); err != nil {
		return release.Decision{}, err
	}
	if p.judge().Action != release.Rollback || p.history.Newest().Action == release.Rollback {
		if err := p.mayTry(); err != nil {
			return release.Decision{}, err
		}
	}
	decision, err := p.prepare(ctx)
	if err != nil {
		return decision, p.failed(err)
	}
	if !decision.Writes() {
		return decision, nil
	}
	p.Graph.Unsettle(p.node())
	inputs, apis := p.inputsDigest(), p.Client.Kinds.APIs()
	stop := p.showProgress(ctx, decision)
	result, err := p.execute(ctx, p.task(ctx, decision, inputs), p.history)
	stop()
	p.status.Spec = p.specDigest()
	if written := result.Revision; written.Number > 0 {
		p.history = append(slices.DeleteFunc(p.history, func(r release.Revision) bool { return r.Number == written.Number }), written)
		p.status.Revision, p.status.RecordVersion, p.status.Contents = written.Number, written.Version, result.State
		p.status.Remains = slices.DeleteFunc(slices.Clone(p.status.Remains), func(r api.Remains) bool { return r.Target == p.status.Target })
		p.damaged, p.status.Inputs = false, inputs
	}
	if err != nil && len(result.State.Held) == 0 {
		if err = p.deployFailed(decision, err); result.Revision.Number == 0 {
			p.attempt.refusedWith, p.next.Blocked = apis, true
		}
		return decision, err
	}
	if p.attempt.failure, p.attempt.failures = nil, 0; err != nil {
		p.status.Failure = ""
		return decision, err // Time won't help what is held.
	}
	p.noteSuccess(decision, result)
	return p.judgeAgain(), nil
}

// stillHeld returns what stopped the last attempt, if that still needs approval.
func (p *pass) stillHeld(ctx context.Context) error {
	newest := p.history.Newest()
	if len(p.status.Contents.Held) == 0 || newest.Unfinished() || p.forced || newest.Inputs != p.inputsDigest() || p.status.Spec != p.specDigest() {
		return nil
	}
	for _, held := range p.status.Contents.Held {
		p.WatchForApproval(object.Owner{Release: p.status.Target.Key()}, held.Ref)
	}
	task := Task{Target: p.status.Target, Options: release.Options{Approved: p.approvals(), Known: p.status.Contents}}
	return release.StillHeld(ctx, p.worker(task.Target).request(task))
}

func (p *pass) prepare(ctx context.Context) (release.Decision, error) {
	if p.borrowed {
		return release.Decision{}, &object.WaitingError{For: "the change needs the archive that " + p.status.Server + " has, and this server's differs; copy it here, or run keelson retry to use this one"}
	}
	if p.archive == nil && p.judge().Action != release.Rollback {
		if err := p.fetch(ctx, chart.Pin{Version: p.status.Resolved.Version, Digest: p.status.Resolved.Digest}); err != nil {
			return release.Decision{}, err
		}
	}
	decision, err := p.decide(ctx, true)
	if err == nil && decision.Writes() && decision.Action != release.Rollback && p.archive == nil {
		err = release.ErrRaced
	}
	return decision, err
}

// judgeAgain says what holds once an order to retry has been carried out.
func (p *pass) judgeAgain() release.Decision {
	p.forced = false
	decision := p.judge()
	if decision.Writes() {
		p.next = p.next.And(queue.Soon(0))
	}
	return decision
}

func (p *pass) deployFailed(decision release.Decision, err error) error {
	err = fmt.Errorf("%s failed: %w", decision.Action, err)
	if isWaiting(err) {
		err = errors.Unwrap(err)
	}
	if decision.Action != release.Rollback && !release.IsTransient(err) {
		p.status.Failure = p.findings.Clean(err.Error())
	}
	_ = p.failed(err)
	p.forced = false
	switch next := p.judge(); {
	case next.Action == release.Rollback && decision.Action != release.Rollback:
		p.next = p.next.And(queue.Soon(0))
	case next.Action == release.Stalled:
		return p.rest(next)
	}
	return err
}

func (p *pass) task(ctx context.Context, decision release.Decision, inputs string) Task {
	known := p.status.Contents
	for _, remains := range p.status.Remains {
		if remains.Target == p.status.Target {
			known.Leftovers = slices.Concat(known.Leftovers, remains.Objects)
		}
	}
	task := Task{Target: p.status.Target, Decision: decision, Patches: p.settings.patches, Options: release.Options{
		Owner: p.key.String(), Writer: string(p.Self), Inputs: inputs, Timeout: cmp.Or(p.settings.timeout, defaultTimeout), Method: p.settings.method,
		Approved: p.approvals(), Known: known, KnownRevision: p.status.Revision, Secrets: p.findings.Secrets}}
	if p.chart != nil {
		task.Options.CreateNamespace, task.Options.TakeOwnership = p.chart.Spec.CreateNamespace, p.chart.Spec.TakeOwnership
		task.Options.AwaitDeletion = len(needsOf(p.chart)) > 0
		task.Options.SkipHooks = p.chart.Annotations[api.SkipHooksAnnotation] == "true"
	}
	if p.values.Merged != nil {
		task.Options.Values, task.Integers = p.values.JSON, p.values.Integers
	}
	if !decision.Writes() {
		return task
	}
	owner, entries := object.Owner{Release: task.Target.Key()}, entriesOf(known)
	p.Keeper.Watching(owner, entries) // So that the watches start together.
	for i, e := range known.Objects {
		if e.Fields != "" && p.Keeper.Intact(ctx, owner, entries[i]) {
			task.Options.Intact = append(task.Options.Intact, e)
		}
	}
	return task
}

func (p *pass) noteSuccess(decision release.Decision, result release.Result) {
	verb := map[release.Action]string{release.Install: "installed", release.Upgrade: "upgraded to", release.Rollback: "rolled back to"}[decision.Action]
	done := fmt.Sprintf("%s %s %s as revision %d", verb, result.State.Chart.Name, result.State.Chart.Version, result.Revision.Number)
	if decision.Action != release.Install || decision.Resume {
		done += " (" + decision.Reason + ")"
	}
	p.findings.Done = append(p.findings.Done, done)
	// What is left over is reported by the sweep that follows.
	p.findings.Add(slices.DeleteFunc(result.Outcomes, func(o object.Outcome) bool { return o.Verb != object.Replaced && o.Verb != object.Deleted })...)
	if decision.Action == release.Rollback {
		return
	}
	p.status.Failure, p.status.Origins = "", p.values.Origins
	if len(p.status.Origins) > maxOrigins {
		p.status.Origins = map[string]string{}
		for _, path := range slices.Sorted(maps.Keys(p.values.Origins))[:maxOrigins] {
			p.status.Origins[path] = p.values.Origins[path]
		}
	}
}
