package charts

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/internal/peer"
	"keelson.io/keelson/sync/internal/queue"
)

// converge brings the release to what the HelmChart asks for, unless frozen.
func (p *pass) converge(ctx context.Context, frozen bool) error {
	target := TargetOf(p.chart)
	invalid := p.readSettings()
	if p.status.Target.Name == "" && invalid == nil && p.namesChart() {
		p.status.Target = target
		if _, err := p.histories.of(ctx, target); err != nil {
			return err
		}
		if former, moved := p.histories.elsewhere(p.key.String(), target); moved && !p.unconfinedIn(former.Namespace) {
			p.status.Target = former
		}
	}
	if p.status.Target.Name != "" {
		if err := p.observe(ctx); err != nil || frozen {
			return err
		}
	}
	switch {
	case frozen && invalid == nil:
		return nil
	case invalid != nil:
		p.settings.history = 0
		return invalid
	case !p.namesChart():
		return errNoChart
	}
	p.secrets.keep(p.key, secretsOf(p.chart, p.configs))
	if err := p.move(ctx, target); err != nil {
		return err
	}
	decision, err := p.decide(ctx, false)
	if err == nil && decision.Writes() {
		decision, err = p.deploy(ctx)
	}
	if err == nil && p.attempt.failure != nil && !decision.Writes() {
		p.attempt.failure, p.attempt.failures = nil, 0
	}
	if err != nil {
		return err
	}
	return p.rest(decision)
}

// decide gathers the release's inputs and says what to do. fresh reads past
// the mirrors, as is right before a change.
func (p *pass) decide(ctx context.Context, fresh bool) (decision release.Decision, err error) {
	if p.values.Merged == nil || fresh && len(secretsOf(p.chart, p.configs)) > 0 {
		if p.values, err = p.mergeValues(ctx, fresh); err != nil {
			p.values = merged{}
			return decision, err
		}
		p.findings.Secrets = append(p.findings.Secrets, p.values.Secrets...)
	}
	if fresh {
		if p.history, err = p.freshHistory(ctx); err == nil {
			err = p.takeIn(ctx)
		}
	} else if err = p.resolveChart(ctx); err == nil {
		err = p.inherit(ctx)
	}
	if err != nil {
		return decision, err
	}
	return p.judge(), nil
}

func (p *pass) judge() release.Decision {
	newest := p.history.Newest()
	s := release.Situation{History: p.history, Inputs: p.inputsDigest(), Handled: p.status.Inputs, Damaged: p.damaged,
		Abort: p.settings.abort, RollBack: p.settings.rollBack, Timeout: p.settings.timeout}
	edited := p.status.Failure != "" && p.status.Spec != "" && p.status.Spec != p.specDigest()
	// To retry a release that is sound only puts its objects back.
	sound := newest.Deployed() && newest.Ours() && newest.Action != release.Rollback
	s.Forced = (p.forced || edited && !newest.Unfinished()) && !sound
	if newest.Unfinished() {
		known, live := p.histories.sighting(p.status.Target, newest)
		s.Age = max(known, p.Client.Now().Sub(newest.Changed))
		if !p.attempt.started.IsZero() {
			s.Age = max(s.Age, p.Client.Now().Sub(p.attempt.started))
		}
		s.WriterAlive = p.isAtWork(peer.Writer(newest.Writer), live)
	}
	decision := release.Decide(s)
	if api := p.appeared(p.status.Contents.Missing); api != "" && decision.Action == release.NoOp && newest.Ours() {
		decision = release.Decision{Action: release.Upgrade, Reason: "the API " + api + " has appeared"}
	}
	return decision
}

// isAtWork reports whether another Keelson may still be writing a revision.
func (p *pass) isAtWork(writer peer.Writer, seenWriting bool) bool {
	if writer == "" || writer == p.Self {
		return false
	}
	// A daemon writes only while it leads, and now this one does.
	if writer.IsDaemon() && p.Shared() && !p.Herald.Brief {
		return false
	}
	if alive, known := writer.Alive(); known {
		return alive
	}
	return seenWriting || writer == p.Holder()
}

// appeared returns one of the APIs that the cluster serves, if it does any.
func (l *Loop) appeared(missing []string) string {
	for _, api := range missing {
		if _, found := slices.BinarySearch(l.Client.Kinds.APIs(), api); found {
			return api
		}
	}
	return ""
}

// rest reports a decision that changes nothing.
func (p *pass) rest(decision release.Decision) error {
	switch decision.Action {
	case release.Wait:
		p.findings.Waits = append(p.findings.Waits, decision.Reason)
		p.next = p.next.And(queue.Soon(min(decision.For, time.Second)))
	case release.Stalled:
		p.status.Inputs, p.status.Spec = p.inputsDigest(), p.specDigest()
		return fmt.Errorf("%s; %s", cmp.Or(p.status.Failure, "the release failed"), decision.Reason)
	case release.NoOp:
		p.status.Inputs, p.status.Failure, p.findings.Note = p.inputsDigest(), "", decision.Reason
	case release.Install, release.Upgrade, release.Rollback:
	}
	return nil
}
