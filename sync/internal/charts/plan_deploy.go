package charts

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"time"

	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/source/chart"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/jobs"
	"keelson.io/keelson/sync/internal/peer"
	"keelson.io/keelson/sync/internal/queue"
	"keelson.io/keelson/sync/internal/reconcile"
)

// planRevision is for a release that is where the HelmChart wants it, and whose values are known.
func planRevision(f *facts, now time.Time) plan {
	switch archiveOf(f) {
	case archiveUnusable:
		return plan{state: stateInvalid, err: f.inputs.localErr}
	case archiveLocal:
		return need(useLocalArchive)
	case archiveRemote:
		return planDownload(f, now)
	case archiveSettled, archiveOfPeer, archiveLost:
	}
	if mayBeAdopted(f) && !f.done[readAdopted] {
		if f.status.Resolved.Version == "" && !f.done[fetchArchive] {
			return need(fetchArchive)
		}
		return need(readAdopted)
	}
	decision := decide(f, now)
	if !decision.Writes() {
		return planNoChange(f, decision)
	}
	return planDeploy(f, decision, now)
}

// archiveState says where the release's chart archive stands.
type archiveState int

const (
	// archiveSettled is the one that status.Resolved names.
	archiveSettled archiveState = iota
	// archiveLocal and archiveRemote are still to be resolved, on this server or over the network.
	archiveLocal
	archiveRemote
	// archiveOfPeer came from another server, and this one's copy differs.
	archiveOfPeer
	// archiveLost can't be read, but a deployed release doesn't need it until something changes.
	archiveLost
	archiveUnusable
)

// archiveOf asks for the network only if the HelmChart names its chart differently than before.
func archiveOf(f *facts) archiveState {
	in := f.inputs
	sameName := f.status.Reference == f.spec.Reference()
	differs := sameName && (in.local || in.localErr != nil) && in.localDigest != f.status.Resolved.Digest
	// A copy that was replaced while this server led is an edit, not a disagreement.
	untouched := in.localDigest == f.memory.localDigest
	switch {
	case f.archive != nil || f.done[useLocalArchive]:
		return archiveSettled
	case differs && f.process.shared && f.status.Server != f.process.server && untouched && !f.forced():
		return archiveOfPeer
	case differs && in.localErr != nil && f.newest().Deployed():
		return archiveLost
	case in.localErr != nil:
		return archiveUnusable
	case sameName && !differs && (len(f.history.revisions) > 0 || !f.forced()):
		return archiveSettled
	case in.local:
		return archiveLocal
	}
	return archiveRemote
}

func planDownload(f *facts, now time.Time) plan {
	if p, active := planBackoff(f, now); active {
		return p
	}
	p := need(resolveArchive)
	p.progress = progressOf(f, release.Decision{Action: downloadAction})
	running := f.status.Contents.Chart
	if f.status.Reference == "" && len(f.history.revisions) > 0 && f.spec.Allows(running) {
		p.pin = chart.Pin{Version: running.Version, Digest: running.Digest} // So that a takeover is no upgrade.
	}
	return p
}

// mayBeAdopted reports whether the newest revision is the one that keelson adopt found, and could stand.
func mayBeAdopted(f *facts) bool {
	newest := f.newest()
	return f.status.Inputs == "" && newest.Deployed() && !newest.Ours() && !f.history.damaged && len(f.settings.Patches) == 0 &&
		f.annotation(api.AdoptedAnnotation) == strconv.Itoa(newest.Number)
}

// adoptedStands reports whether the adopted revision has the wanted chart and values. Rendering
// it again would run its hooks, and change each pod template that holds a random value or a time.
func adoptedStands(f *facts) bool {
	if f.adopted == nil || !mayBeAdopted(f) {
		return false
	}
	has, wants := f.adopted.State.Chart, f.status.Resolved
	return has.Name == wants.Name && has.Version == wants.Version && sameValues(f.adopted.Values, f.inputs.values.JSON)
}

// overridden reports whether the revision that stands is a person's, and not what the HelmChart asks for.
func overridden(f *facts) bool {
	newest := f.newest()
	adopted := f.annotation(api.AdoptedAnnotation) == strconv.Itoa(newest.Number)
	return newest.Manual || newest.Deployed() && !newest.Ours() && !adopted
}

// sameValues takes a record with no values for one with empty ones.
func sameValues(a, b []byte) bool {
	var x, y map[string]any
	_, _ = json.Unmarshal(a, &x), json.Unmarshal(b, &y)
	return len(x) == 0 && len(y) == 0 || reflect.DeepEqual(x, y)
}

// decide asks package release how to bring the release forward.
func decide(f *facts, now time.Time) release.Decision {
	newest := f.newest()
	editedSinceFailure := f.status.Failure != "" && f.status.Spec != "" && f.status.Spec != f.specDigest()
	// To retry a release that is sound only puts its objects back.
	sound := newest.Deployed() && newest.Ours() && newest.Action != release.Rollback
	s := release.Situation{
		History:    f.history.revisions,
		Inputs:     f.inputsDigest(),
		Handled:    f.status.Inputs,
		Forced:     !sound && (f.forced() || editedSinceFailure && !newest.Unfinished()),
		Damaged:    f.history.damaged,
		Abort:      f.settings.Abort,
		RollBack:   f.settings.RollBack,
		Timeout:    f.settings.Timeout,
		ReadyCheck: f.status.Contents.ReadyCheck,
	}
	if adoptedStands(f) {
		s.Handled = s.Inputs
	}
	if newest.Unfinished() {
		s.Age, s.WriterAlive = ageOfNewest(f, now), writerAtWork(f)
	}
	decision := release.Decide(s)
	appeared := firstServed(f.status.Contents.Missing, f.surroundings.apis)
	if appeared != "" && decision.Action == release.NoOp && newest.Ours() {
		return release.Decision{Action: release.Upgrade, Reason: "the API " + appeared + " has appeared"}
	}
	return decision
}

// ageOfNewest takes the longest time that any clock gives, so that a wrong one can't make a wait endless.
func ageOfNewest(f *facts, now time.Time) time.Duration {
	serverNow := now.Add(f.surroundings.clockSkew)
	age := serverNow.Sub(f.newest().Changed)
	if started := f.memory.foreignStart; !started.IsZero() {
		age = max(age, serverNow.Sub(started))
	}
	if seen := f.history.writer.firstSeen; !seen.IsZero() {
		age = max(age, now.Sub(seen))
	}
	return max(age, 0)
}

// writerAtWork reports whether another Keelson may still be writing the newest revision.
func writerAtWork(f *facts) bool {
	name, w := peer.Writer(f.newest().Writer), f.history.writer
	switch {
	case name == "" || name == f.process.self:
		return false
	case name.IsDaemon() && f.process.shared && f.process.mode == reconcile.Daemon:
		return false // A daemon writes only while it leads, and now this one does.
	case w.knownAlive || w.knownDead:
		return w.knownAlive
	}
	return w.seenWriting || w.holdsLease
}

// firstServed returns the first of the wanted APIs that is among the served ones, which are sorted.
func firstServed(wanted, served []string) string {
	for _, name := range wanted {
		if _, found := slices.BinarySearch(served, name); found {
			return name
		}
	}
	return ""
}

// planNoChange words a decision that writes nothing.
func planNoChange(f *facts, decision release.Decision) plan {
	switch decision.Action {
	case release.Wait:
		return plan{state: stateWaitingForWriter, reason: decision.Reason, next: queue.Soon(min(decision.For, time.Second))}
	case release.Stalled:
		return plan{state: stateStalled, err: fmt.Errorf("%s; %s", cmp.Or(f.status.Failure, "the release failed"), decision.Reason)}
	}
	return plan{state: stateUpToDate, reason: decision.Reason}
}

// planDeploy goes through all that stands before a new revision.
func planDeploy(f *facts, decision release.Decision, now time.Time) plan {
	if p, blocked := planObstacle(f, decision, now); blocked {
		return p
	}
	inJob, err := wantsJob(f)
	if inJob && !f.process.jobsAvailable {
		err = jobs.ErrUnavailable
	}
	switch {
	case err != nil:
		return plan{state: stateInvalid, err: err}
	case archiveOf(f) == archiveOfPeer && decision.Action != release.Rollback:
		p := waitFor(stateWaitingForArchive, "the change needs the archive that "+f.status.Server+" has, and this server's differs; "+
			"copy it here, or run keelson retry "+f.key.String()+" to use this one")
		p.retry = true
		return p
	case f.archive == nil && decision.Action != release.Rollback:
		p := need(fetchArchive)
		p.pin = chart.Pin{Version: f.status.Resolved.Version, Digest: f.status.Resolved.Digest}
		return p
	case !f.done[reread]:
		return need(reread)
	}
	return plan{state: stateDeploy, step: deploy, reason: decision.Reason, decision: decision, inJob: inJob, progress: progressOf(f, decision)}
}

// planObstacle finds what keeps a decision from being carried out now.
func planObstacle(f *facts, decision release.Decision, now time.Time) (p plan, blocked bool) {
	newest, dependencies := f.newest(), f.surroundings.dependencies
	// What a release depends on may be unready because of the revision that a rollback ends.
	if !dependencies.Ready && decision.Action != release.Rollback {
		p = waitFor(stateWaitingForDependency, dependencies.Why)
		p.next.Busy = !dependencies.Stalled
		return p, true
	}
	wasHeld := len(f.status.Contents.Held) > 0 && !newest.Unfinished() && !f.forced()
	if wasHeld && newest.Inputs == f.inputsDigest() && f.status.Spec == f.specDigest() {
		if !f.done[checkHolds] {
			return need(checkHolds), true
		}
		if f.stillHeld != nil {
			return plan{state: stateHeld, err: f.stillHeld}, true
		}
	}
	if decision.Action == release.Rollback && newest.Action != release.Rollback {
		return plan{}, false // The first rollback follows its failure at once.
	}
	return planBackoff(f, now)
}

func wantsJob(f *facts) (bool, error) {
	return jobs.Wanted(f.spec.Chart, f.process.jobsByDefault, f.process.trusted)
}

// planAfterDeploy is the verdict on the one revision that a reconcile may try.
func planAfterDeploy(f *facts, now time.Time) plan {
	op, next := f.deployed, decide(f, now)
	switch {
	case op.err == nil && next.Writes():
		return plan{state: stateDeploy, next: queue.Soon(0)}
	case op.err == nil:
		return planNoChange(f, next)
	case op.held():
		return plan{state: stateHeld, err: op.err} // Time won't help, so nothing is scheduled.
	}
	p := plan{state: stateFailed, err: op.failure()}
	if next.Action == release.Stalled {
		p = planNoChange(f, next)
	}
	p.next = f.memory.attempt.next(now)
	if next.Action == release.Rollback && op.decision.Action != release.Rollback {
		p.next = p.next.And(queue.Soon(0))
	}
	return p
}
