package charts

import (
	"slices"
	"time"

	"keelson.io/keelson/apply/release"
)

// The methods in this file add the outcome of a step to the facts. They do no I/O.

// noteFailure ends the work on the release for this reconcile.
func (f *facts) noteFailure(s step, err error, now time.Time) {
	f.failure = &failure{step: s, err: err}
	if s.backsOff() {
		f.memory.attempt = f.memory.attempt.failed(f.attemptKey(), err, now)
	}
}

// noteDeploy takes an install, upgrade or rollback, however far it got. clean makes its error fit for the record.
func (f *facts) noteDeploy(op *operation, clean func(string) string, now time.Time) {
	f.deployed = op
	f.status.deployed(f, op, clean)
	written := op.result.Revision
	if written.Number > 0 {
		resumed := func(r release.Revision) bool { return r.Number == written.Number }
		f.history = history{revisions: append(slices.DeleteFunc(slices.Clone(f.history.revisions), resumed), written)}
	}
	if op.err == nil || op.held() {
		f.memory.attempt = attempt{}
		return
	}
	f.memory.attempt = f.memory.attempt.failed(f.attemptKey(), op.failure(), now)
	if written.Number == 0 {
		f.memory.attempt.refusal = newRefusal(op.err, f.surroundings)
	}
}

// noteUninstall takes an uninstall that has succeeded.
func (f *facts) noteUninstall(op *operation) {
	f.uninstalled = op
	f.status.uninstalled(op.result.State.Leftovers)
}

// conclude takes the verdict on the release.
func (f *facts) conclude(verdict plan) {
	f.verdict = verdict
	f.status.concluded(f)
	switch verdict.state {
	case stateUpToDate, stateWaitingForWriter, stateStalled:
		f.memory.attempt = attempt{} // No attempt is due, so the next one starts afresh.
	case stateConflict, stateWaitingForRival, stateGone:
		f.history = history{} // The release is not this HelmChart's to maintain.
	}
}
