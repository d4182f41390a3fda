package files

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/depends"
	"keelson.io/keelson/sync/internal/peer"
	"keelson.io/keelson/sync/internal/queue"
	"keelson.io/keelson/sync/internal/records"
	"keelson.io/keelson/sync/internal/site"
)

// slowWrite is how long a file may be open for writing before that is news.
const slowWrite = 30 * time.Second

// pass is one look at one file.
type pass struct {
	*Loop
	name, path string
	src        *source
	snapshot   *snapshot.Snapshot
	// file is nil if it has gone, record if there is none yet.
	file   *file
	record *api.Manifest
	// arrived is the version of the file that others are waiting on, if any.
	arrived *snapshot.File
	// incomplete says that not all of the file could be applied.
	incomplete bool
	// chartsPending says that one of its releases has yet to be looked at.
	chartsPending bool
	// defers is set where another server's copy of the file stands.
	defers bool
	// memory is a copy, of which the pass hands back its own part.
	memory memory
	facts  facts
	orders api.Spec
	// retry joins the orders to retry; forced says that it is a new one.
	retry  string
	forced bool

	applier *object.Applier
	// before is the report that the pass found; status is the one it will leave.
	before   api.Report
	status   api.ManifestStatus
	findings records.Findings
	next     queue.Next
}

func (l *Loop) pass(ctx context.Context, name string) queue.Next {
	arrived := l.arrivals.current(name)
	defer func() { l.welcome(name, arrived) }()
	if arrived != nil && !l.arrivals.isFoundation(name) {
		l.arrivals.awaitFoundations(ctx)
	}
	p := l.gather(name)
	if p == nil {
		return queue.Next{}
	}
	p.arrived = arrived
	err := p.run(ctx)
	arrived = p.arrived
	if ctx.Err() != nil {
		return queue.Next{}
	}
	if err != nil {
		l.Herald.Trouble(p.subject(), err)
		p.memory.failures++
		p.next = queue.Next{After: queue.Backoff(p.memory.failures, isTransient(err)), Busy: isTransient(err)}
		// The file has not arrived until its objects have been tried.
		arrived = nil
	}
	l.remember(p)
	return p.next
}

// welcome ends a file's arrival, and lets its releases go ahead.
func (l *Loop) welcome(name string, arrived *snapshot.File) {
	for _, key := range l.arrivals.done(name, arrived) {
		l.charts.Look(key)
	}
}

func (l *Loop) gather(name string) *pass {
	l.mu.Lock()
	defer l.mu.Unlock()
	src, path := l.split(name)
	p := &pass{Loop: l, name: name, path: path, src: src, file: l.files[name], record: l.records[name]}
	if p.file == nil && p.record == nil {
		delete(l.memory, name)
		l.Graph.Remove(depends.File(name))
		l.Keeper.Forget(p.owner())
		return nil
	}
	if src == nil {
		// The records of a source that is no longer configured only give up
		// what other files take over.
		p.src = &source{Source: Source{Name: p.record.Status.Source, Location: p.record.Status.Location}, snapshot: &snapshot.Snapshot{}}
		if l.Herald.Brief {
			return nil
		}
	}
	if p.snapshot = p.src.snapshot; p.snapshot == nil {
		return nil
	}
	p.memory = *l.memoryOf(name)
	p.facts.stakes = l.stakesOf(name, p.file, p.record)
	p.findings.Resting = api.Applied
	p.findings.Warnings = slices.Clone(p.src.findings[path])
	p.status = api.ManifestStatus{Source: p.src.Name, Path: path, Location: p.src.Location}
	if p.record != nil {
		p.orders, p.status, p.before = p.record.Spec, p.record.Status, p.record.Status.Report
		p.facts.recorded = p.status.Inventory
	}
	p.retry = p.orders.Retry
	if p.file != nil {
		p.retry += p.file.Retry
		p.facts.wanted, p.findings.Secrets = p.file.items, p.file.Secrets
	}
	p.forced = p.record != nil && p.retry != p.status.Retried && p.retry != ""
	p.defers = src != nil && !p.forced && l.defers(src, name)
	p.applier = l.applierFor(p)
	return p
}

func (l *Loop) remember(p *pass) {
	l.mu.Lock()
	defer l.mu.Unlock()
	m := l.memoryOf(p.name)
	m.insist, m.failures, m.resting, m.restUntil, m.restingFor = p.memory.insist, p.memory.failures, p.memory.resting, p.memory.restUntil, p.memory.restingFor
	m.hopeful = p.memory.hopeful
	if p.record != nil && p.record.Status.Writer == string(l.Self) && !p.defers && p.memory.edited {
		m.foreign = false
	}
}

func (p *pass) owner() object.Owner { return object.Owner{Instance: p.Instance, File: p.name} }

func (p *pass) subject() records.Subject {
	s := records.Subject{Field: "file", Name: p.display(p.name)}
	if p.record != nil {
		s.Object = records.Involved{APIVersion: api.Manifests.APIVersion(), Kind: api.Manifests.Kind, Name: p.record.Name, UID: p.record.UID}
	}
	return s
}

func (p *pass) state() snapshot.State {
	if p.file == nil {
		return ""
	}
	return p.file.State
}

// stance is whether a file is acted on, or why not.
type stance int

const (
	actedOn stance = iota
	beingWritten
	suspended
	broken
	skipped
	hidden
)

const hiddenNote = "its folder can't be read, so its objects stay as they are"

func (p *pass) stance() stance {
	switch state := p.state(); {
	case state == snapshot.Writing:
		return beingWritten
	case p.orders.Suspend || p.file != nil && p.file.Suspended:
		return suspended
	case state == snapshot.Broken:
		return broken
	case state == snapshot.Skipped:
		return skipped
	case p.file == nil && p.snapshot.Hides(p.path):
		return hidden
	}
	return actedOn
}

func (p *pass) run(ctx context.Context) error {
	if p.file != nil {
		for _, fault := range p.file.Faults {
			if fault.Warning {
				p.findings.Warnings = append(p.findings.Warnings, fault.Error())
			} else {
				p.findings.Fail(fault)
			}
		}
	}
	frozen := true
	switch state, stance := p.state(), p.stance(); {
	case p.record == nil && state != snapshot.Parsed && state != snapshot.Broken && state != snapshot.Writing && len(p.findings.Warnings) == 0:
		// Nothing came of the file and nothing will, so it needs no record.
		p.Graph.Set(depends.File(p.name), depends.Standing{Ready: state != snapshot.Disabled, Stuck: state == snapshot.Disabled})
		return nil
	case stance == beingWritten:
		left := slowWrite - time.Since(p.memory.changed)
		if p.next = queue.Soon(left); left > 0 {
			return nil
		}
		p.next = queue.Next{Busy: true}
		p.findings.Waits = append(p.findings.Waits, p.path+": still open for writing; it is applied once the writer closes it")
	case stance == suspended:
		p.findings.Resting, p.findings.Note = api.Suspended, records.SuspendedNote
		p.findings.Warnings, p.findings.Failures = append(p.findings.Warnings, p.findings.Failures...), nil
	case stance == broken:
	case stance == skipped:
		p.findings.Resting, p.findings.Note = api.Skipped, "skipped; any objects that it made stay"
	case stance == hidden:
		p.findings.Waits = append(p.findings.Waits, p.path+": "+hiddenNote)
	case p.defers && p.memory.foreign && !p.Shared() && p.writerAtWork():
		p.Graph.Set(depends.File(p.name), site.StandingOf(&p.before, queue.Next{}))
		p.next.After = 2 * time.Second
		return nil
	case p.defers:
		p.noteDisagreement()
	default:
		frozen = false
		if done, err := p.converge(ctx); done || err != nil {
			return err
		}
	}
	if frozen {
		p.status.Inventory = slices.DeleteFunc(slices.Clone(p.status.Inventory), func(e api.Entry) bool { return p.facts.stakes[e.Ref].inherited && !e.Patch })
	}
	p.inspect(ctx, frozen)
	return p.finish(ctx)
}

// writerAtWork is true while another process may still be writing the record.
// Of two single passes, neither has the last word.
func (p *pass) writerAtWork() bool {
	writer := peer.Writer(p.status.Writer)
	alive, _ := writer.Alive()
	return p.Herald.Brief || writer != p.Self && (alive || p.status.State == api.Applying)
}

func (p *pass) noteDisagreement() {
	ours, _ := checksumOf(p.file)
	if p.status.Checksum == "" {
		p.findings.Resting = api.Orphaned
	}
	p.findings.Note = fmt.Sprintf("servers disagree: %s applied %s, and this server, %s, has %s; edit the file there, or run keelson retry to apply that copy",
		cmp.Or(p.status.Server, "another"), cmp.Or(api.Short(p.status.Checksum), "its removal"), p.serverOf(p.src), cmp.Or(api.Short(ours), "no such file"))
	p.findings.Warnings = append(p.findings.Warnings, p.findings.Note)
	if slices.ContainsFunc(p.status.Inventory, func(e api.Entry) bool { return e.Hash == "" }) {
		p.findings.Waits = append(p.findings.Waits, "not all of it is applied, and "+p.findings.Note)
	}
}

// finish writes the report if it is news, and says so.
func (p *pass) finish(ctx context.Context) error {
	for _, e := range p.status.Inventory {
		if e.Warning != "" {
			p.findings.Warnings = append(p.findings.Warnings, e.Warning)
		}
	}
	left := records.QuietWait - time.Since(p.memory.changed)
	if len(p.findings.Waits) > 0 && p.Client.Kinds.Expecting() {
		left = max(left, time.Second)
	}
	p.next = p.findings.Hush(left, p.before.State, p.next)
	report := p.findings.Report(p.status.Report, p.display(p.name))
	if p.findings.Resting != api.Suspended {
		report.Retried = p.retry
	}
	if p.file != nil && p.file.State == snapshot.Parsed {
		report.DependsOn = depends.Strings(p.file.needs)
	}
	p.status.Report, p.status.Objects = report, len(p.status.Inventory)
	standing := site.StandingOf(&report, p.next)
	if p.chartsPending {
		standing = depends.Standing{}
	}
	defer p.Graph.Set(depends.File(p.name), standing)

	changes, approved := p.findings.Changes(), p.findings.Unused(p.orders)
	var stored api.ManifestStatus
	if p.record != nil {
		stored = p.record.Status
	}
	rest := stored
	rest.Report = report
	if !p.Herald.Worth(p.name, stored.Report, report, p.record == nil || changes != "" || approved != nil || !records.Same(rest, p.status)) {
		p.Herald.Trouble(p.subject(), nil)
		return nil
	}
	headline := records.Headline(p.before, report, changes)
	p.Herald.Stamp(&p.status.Report, api.Short(p.status.Revision), headline)
	if err := p.save(ctx, records.Write[api.ManifestStatus]{Approved: approved}); err != nil {
		return err
	}
	p.Herald.Tell(ctx, p.subject(), p.before, report, headline)
	return nil
}

func (p *pass) save(ctx context.Context, w records.Write[api.ManifestStatus]) error {
	p.status.Writer = string(p.Self)
	w.Name, w.Old, w.Status = RecordName(p.Instance, p.name), p.record, p.status
	record, err := p.Manifests.Save(ctx, w)
	if err == nil {
		p.record = record
	}
	return err
}
