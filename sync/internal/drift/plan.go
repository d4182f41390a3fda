package drift

import (
	"fmt"
	"strings"
	"time"

	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/queue"
)

// An object is contested once it has been put back this often, each time within the window.
const (
	contestedAfter = 3
	contestWindow  = 20 * time.Second
	firstBackoff   = 30 * time.Second
	longestBackoff = 30 * time.Minute
)

// observation is what is remembered of one object that differs from its last write.
type observation struct {
	// version names the live object, the wanted one and the mode that drift was found for.
	version string
	drift   object.Drift
	mode    api.DriftMode

	// repairs and failures count the successful and the failed repairs in a row.
	repairs, failures int
	// problem is why the last repair failed.
	problem string
	// notBefore is the time of the last repair, or the end of the backoff after it.
	notBefore time.Time
}

// action is the next step for an object that differs from its last write.
type action int

const (
	// leave reports the drift, if there is any, and does nothing.
	leave action = iota
	// compare reads the object and finds its drift.
	compare
	// repair writes the object again.
	repair
	// backOff waits until notBefore.
	backOff
)

// policy is how an owner's drift is treated in this reconcile.
type policy struct{ force, frozen bool }

// planBeforeRead says whether the object, now at version, needs to be read.
func planBeforeRead(o observation, version string, p policy, now time.Time) action {
	switch next := planAfterRead(o, p, now); {
	case o.backsOff(p, now):
		return backOff
	case o.version != version || next == repair:
		return compare
	}
	return leave
}

// planAfterRead says what to do about drift that has been found.
func planAfterRead(o observation, p policy, now time.Time) action {
	switch {
	case o.drift.None(), p.frozen, !p.force && o.mode != api.DriftCorrect:
		return leave
	case o.backsOff(p, now):
		return backOff
	}
	return repair
}

func (o observation) backsOff(p policy, now time.Time) bool {
	struggling := o.repairs >= contestedAfter || o.problem != ""
	return struggling && !p.force && !o.drift.None() && now.Before(o.notBefore)
}

// repaired returns the observation after a repair that succeeded.
func (o observation) repaired(p policy, now time.Time) observation {
	if p.force || now.Sub(o.notBefore) > contestWindow {
		o.repairs = 0
	}
	next := observation{mode: o.mode, repairs: o.repairs + 1, notBefore: now}
	if next.repairs >= contestedAfter {
		next.notBefore = now.Add(min(firstBackoff<<min(next.repairs-contestedAfter, 10), longestBackoff))
	}
	return next
}

// repairFailed returns the observation after a repair that failed.
func (o observation) repairFailed(err error, transient bool, now time.Time) observation {
	o.failures++
	o.problem = err.Error()
	o.notBefore = now.Add(queue.Backoff(o.failures, transient))
	return o
}

// describe words the drift for a report, or gives nothing if it is not to be reported.
func (o observation) describe() string {
	if o.drift.None() || o.mode == api.DriftOff {
		return ""
	}
	what := o.drift.String()
	if o.problem != "" {
		return what + "; it can't be put back: " + o.problem
	}
	if o.repairs < contestedAfter {
		return what
	}
	who := "something"
	if len(o.drift.Managers) > 0 {
		who = strings.Join(o.drift.Managers, ", ")
	}
	return fmt.Sprintf("%s; %s keeps undoing Keelson's changes, so Keelson is backing off; "+
		"stop it, or list the field in keelson.io/ignore-fields", what, who)
}
