package files

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/depends"
	"keelson.io/keelson/sync/internal/queue"
	"keelson.io/keelson/sync/internal/reconcile"
)

// slowWrite is how long a file may be open for writing before its status says so.
const slowWrite = 30 * time.Second

// state is the situation that a file is in.
type state string

const (
	// gone has neither a file nor a record.
	gone state = "gone"
	// ignored needs no record, or has one that this process leaves alone.
	ignored state = "ignored"
	// sourceUnknown is in a source or a folder that can't be read.
	sourceUnknown state = "source unknown"
	beingWritten  state = "being written"
	beingBuilt    state = "being built"
	suspended     state = "suspended"
	broken        state = "broken"
	skipped       state = "skipped"
	// withheld was kept back by a kustomization or a keelson.yaml that is missing.
	withheld state = "withheld"
	// otherWriter is being applied by another process, from another copy.
	otherWriter state = "another writer"
	// serversDisagree was applied by another server, and this server's copy is not known to be newer.
	serversDisagree      state = "servers disagree"
	waitingForDependency state = "waiting for a dependency"
	// converging is the only state in which objects are written or pruned.
	converging state = "converging"
)

// plan is what to do for one file.
type plan struct {
	state state
	// result is what there is to say before anything is done.
	result reconcile.Result
	// silent leaves the record as it is. readiness, if set, is then told to those that depend on the file.
	silent    bool
	readiness *depends.Readiness

	// status is the record's next, but for the outcomes. It is saved before any write.
	status  api.ManifestStatus
	objects objectPlan
	// backoff is the one that holds for the file as it is now.
	backoff reconcile.Backoff
	// forceRepair puts back drift whatever the mode.
	forceRepair bool
}

// frozen reports whether even drift is left as it is.
func (p *plan) frozen() bool { return p.state != converging && p.state != waitingForDependency }

// planFile decides what to do for a file. It is a pure function.
func planFile(f *facts, now time.Time) plan {
	p := plan{
		state:       stateOf(f),
		result:      reconcile.Result{State: api.Applied},
		status:      f.status(),
		backoff:     f.memory.backoff,
		forceRepair: f.retryRequested() || f.memory.forceRepair,
	}
	p.result.Warnings, p.result.Failures = faultsOf(f)
	switch p.state {
	case gone:
		p.silent = true
	case ignored:
		p.silent = true
		if f.record == nil {
			disabled := f.file.state() == snapshot.Disabled
			p.readiness = &depends.Readiness{Ready: !disabled, Stalled: disabled}
		}
	case sourceUnknown:
		// A source that has never been read says so in its own record.
		p.silent = f.source.snapshot == nil
		if !p.silent {
			p.result.Wait(f.path + ": its folder can't be read, so its objects stay as they are")
		}
	case beingWritten:
		p.awaitClose(f, now)
	case beingBuilt:
		p.awaitBuild(f, now)
	case suspended:
		p.result.State, p.result.Note = api.Suspended, reconcile.SuspendedNote
		p.result.Warn(p.result.Failures...)
		p.result.Failures = nil
	case skipped:
		p.result.State, p.result.Note = api.Skipped, "skipped; any objects that it made stay"
	case withheld:
		p.withhold(f)
	case otherWriter:
		p.silent = true
		p.readiness = new(reconcile.ReadinessOf(&p.status.Report, queue.Next{}))
		p.result.Schedule(queue.Next{After: 2 * time.Second})
	case serversDisagree:
		p.describeDisagreement(f)
	case converging:
		p.converge(f, now)
	case broken, waitingForDependency:
	}
	if p.frozen() {
		// Even a frozen file gives up what another file has taken over.
		p.status.Inventory = slices.DeleteFunc(slices.Clone(p.status.Inventory), func(e api.Entry) bool {
			return f.objects.claims[e.Ref].applied && !e.Patch
		})
	}
	return p
}

func stateOf(f *facts) state {
	fileState := f.file.state()
	switch {
	case f.file == nil && f.record == nil:
		return gone
	case !f.source.configured && f.mode != reconcile.Daemon:
		return ignored // The source may be a daemon's.
	case f.source.snapshot == nil:
		return sourceUnknown
	case f.record == nil && !needsRecord(f):
		return ignored
	case fileState == snapshot.Writing:
		return beingWritten
	case fileState == snapshot.Building:
		return beingBuilt
	case f.spec().Suspend || f.file != nil && f.file.Suspended:
		return suspended
	case fileState == snapshot.Broken:
		return broken
	case fileState == snapshot.Skipped:
		return skipped
	case f.file == nil && f.source.snapshot.Hides(f.path):
		return sourceUnknown
	case isWithheld(f):
		return withheld
	case !yieldsToOtherCopy(f):
		return converging
	case f.memory.foreign && !f.peers.shared && writerAtWork(f):
		return otherWriter
	}
	return serversDisagree
}

// needsRecord is false of a file of which nothing comes, and of which there is nothing to say.
func needsRecord(f *facts) bool {
	warnings, _ := faultsOf(f)
	return f.file.isParsed() || f.file.isUnreadable() || len(warnings) > 0
}

func faultsOf(f *facts) (warnings, failures []string) {
	warnings = slices.Clone(f.source.warnings)
	if f.file == nil {
		return warnings, nil
	}
	for _, fault := range f.file.Faults {
		if fault.Warning {
			warnings = append(warnings, fault.Error())
		} else {
			failures = append(failures, fault.Error())
		}
	}
	return warnings, failures
}

// yieldsToOtherCopy reports whether this server's copy of the file differs from
// what another process applied, with nothing to show that it is the newer.
func yieldsToOtherCopy(f *facts) bool {
	checksum, known := f.file.checksum()
	if f.record == nil || !f.source.configured || !known || f.record.Status.Checksum == checksum {
		return false
	}
	editedSinceSnapshot := f.memory.rewound && f.peers.copyBase > f.record.Status.Serial
	if f.memory.edited || editedSinceSnapshot || f.retryRequested() {
		return false
	}
	editedFromOlder := !f.source.Git && f.peers.copyBase != f.record.Status.Serial
	if f.memory.foreign {
		return !f.peers.shared || editedFromOlder
	}
	return f.peers.shared && f.record.Status.Server != f.source.server && editedFromOlder
}

// writerAtWork is true while another process may still be writing the record.
// Of two single syncs, neither has the last word.
func writerAtWork(f *facts) bool {
	if f.mode != reconcile.Daemon {
		return true
	}
	return !f.peers.writerIsSelf && (f.peers.writerAlive || f.record.Status.State == api.Applying)
}

func (p *plan) awaitClose(f *facts, now time.Time) {
	if open := f.sinceChange(now); open < slowWrite {
		p.silent = true
		p.result.Schedule(queue.Soon(slowWrite - open))
		return
	}
	p.result.Schedule(queue.Next{Busy: true})
	p.result.Wait(f.path + ": still open for writing; it is applied once the writer closes it")
}

func (p *plan) describeDisagreement(f *facts) {
	ours, _ := f.file.checksum()
	if p.status.Checksum == "" {
		p.result.State = api.Orphaned
	}
	p.result.Note = fmt.Sprintf("servers disagree: %s applied %s, and this server, %s, has %s; "+
		"edit the file there, or run keelson retry NAME to apply that copy",
		cmp.Or(p.status.Server, "another"), cmp.Or(api.Short(p.status.Checksum), "its removal"),
		f.source.server, cmp.Or(api.Short(ours), "no such file"))
	p.result.Warn(p.result.Note)
	if slices.ContainsFunc(p.status.Inventory, func(e api.Entry) bool { return e.Hash == "" }) {
		p.result.Wait("not all of it is applied, and " + p.result.Note)
	}
}

// converge plans the writes, unless they must wait for a dependency.
func (p *plan) converge(f *facts, now time.Time) {
	objects := planObjects(f.objects)
	neverApplied := p.status.Checksum == "" && f.file.isParsed()
	if !f.needs.Ready && (objects.unwritten() || f.needs.Stalled && neverApplied) {
		p.state = waitingForDependency
		p.result.Wait(f.path + ": " + f.needs.Why)
		p.result.Schedule(queue.Next{Busy: !f.needs.Stalled})
		return
	}
	p.objects = objects
	p.result.Warn(objects.warnings...)
	p.status.Inventory = objects.inventory
	if f.file.isParsed() {
		p.status.Pins = f.file.Pins
	}
	if checksum, _ := f.file.checksum(); checksum != p.status.Checksum {
		p.startVersion(f, checksum)
	}
	p.trackLocation(f)

	// The key changes with whatever could make a failed object succeed at once.
	key := fmt.Sprint(p.status.Serial, f.retryTokens(), f.spec().Approved, f.source.snapshot.Approved, heldByReleases(f), f.deletions)
	p.backoff = p.backoff.For(key)
	if p.backoff.Active(now) {
		p.objects.postpone(f.memory.failed)
	}
}

// startVersion moves the status on to the file's new content.
func (p *plan) startVersion(f *facts, checksum string) {
	p.forceRepair = f.record != nil
	p.status.Checksum, p.status.Revision, p.status.Server = checksum, f.source.snapshot.Revision, f.source.server
	p.status.Serial++
	p.status.Pruning.Since = metav1.Time{}
	if p.objects.unwritten() {
		p.status.Held = nil
		reconcile.MarkApplying(&p.status.Report, "")
	}
}

// trackLocation notes where the record came from, for as long as it lists
// objects that may be those of another file of the same name.
func (p *plan) trackLocation(f *facts) {
	switch {
	case len(p.objects.dropped) == 0:
		p.status.Former = ""
	case isOfAnotherFile(f):
		p.status.Former = p.status.Location
	case p.status.Former == f.source.Location:
		p.status.Former = ""
	}
	if f.file != nil && (f.source.Git || !f.peers.shared) {
		p.status.Location = f.source.Location
	}
}

// isOfAnotherFile is true if the record may be of another directory's file of the
// same name: it was written from elsewhere, and the two have no object in common.
func isOfAnotherFile(f *facts) bool {
	if f.record == nil || f.record.Status.Location == f.source.Location || f.source.relocated || f.peers.shared && !f.source.Git {
		return false
	}
	recorded := map[object.Ref]bool{}
	for _, e := range f.objects.recorded {
		recorded[e.Ref] = true
	}
	return !slices.ContainsFunc(f.objects.wanted, func(item object.Item) bool { return recorded[item.Ref] })
}
