package charts

import (
	"errors"
	"fmt"
	"slices"

	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/internal/worker"
)

// operation is an install, upgrade, rollback or uninstall that has been tried.
type operation struct {
	target release.Target
	// decision is empty for an uninstall.
	decision release.Decision
	reason   string
	// from and history are the release as it was before.
	from    release.Chart
	history release.History
	result  release.Result
	// rendered is kept only in a dry run.
	rendered *release.Rendered
	err      error
}

func (o *operation) raced() bool { return errors.Is(o.err, release.ErrRaced) }

// held reports whether only a want of approval stopped the operation.
func (o *operation) held() bool { return o.err != nil && len(o.result.State.Held) > 0 }

// deleted is false of a nil operation.
func (o *operation) deleted(ref object.Ref) bool {
	return o != nil && slices.ContainsFunc(o.result.Outcomes, func(outcome object.Outcome) bool {
		return outcome.Ref == ref && outcome.Verb == object.Deleted
	})
}

// failure words the error of an install, upgrade or rollback. One that only waits has not failed.
func (o *operation) failure() error {
	if worker.IsWaiting(o.err) {
		return o.err
	}
	return &operationError{action: o.decision.Action, err: o.err}
}

// success words an install, upgrade or rollback that has succeeded.
func (o *operation) success() string {
	verbs := map[release.Action]string{release.Install: "installed", release.Upgrade: "upgraded to", release.Rollback: "rolled back to"}
	chart := o.result.State.Chart
	text := fmt.Sprintf("%s %s %s as revision %d", verbs[o.decision.Action], chart.Name, chart.Version, o.result.Revision.Number)
	if o.decision.Action == release.Install && !o.decision.Resume {
		return text
	}
	return text + " (" + o.decision.Reason + ")"
}
