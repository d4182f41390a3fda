package fleet

import (
	"slices"
	"time"
)

// State is how a cluster fares on its commit.
type State string

// A cluster reports one of the first four states; the rest are inferred.
const (
	Progressing State = "Progressing"
	Healthy     State = "Healthy"
	Failed      State = "Failed"
	// RolledBack is healthy on an older commit, after a newer one failed.
	RolledBack State = "RolledBack"
	// Silent has missed three heartbeats.
	Silent State = "Silent"
	// Unknown has never reported, or its status can't be read.
	Unknown State = "Unknown"
)

// maxRuns keeps a status small.
const maxRuns = 16

// run is a cluster's experience of one commit.
type run struct {
	Commit string `json:"commit"`
	// Since is when the cluster became healthy. It has stayed so, on this commit or on
	// later ones, up to Until, or to the present if that is zero.
	Since  time.Time `json:"since,omitzero"`
	Until  time.Time `json:"until,omitzero"`
	Failed bool      `json:"failed,omitempty"`
	// Soak is what the next wave asked for when the commit was taken.
	Soak time.Duration `json:"soak,omitempty"`
}

// terms are what the policy in force says of a commit about to be taken.
type terms struct {
	// soak and spread are the next wave's.
	soak, spread  time.Duration
	rollbackAfter time.Duration
}

// record is what a cluster remembers. Its methods give a changed copy.
type record struct {
	Commit string    `json:"commit"`
	Taken  time.Time `json:"taken"`
	State  State     `json:"state"`
	Error  string    `json:"error,omitempty"`
	// Unwell is when the cluster was last healthy; zero while it is.
	Unwell time.Time `json:"unwell,omitzero"`
	// Good is the last commit that the cluster left while healthy, or that had proved itself when it failed.
	Good string `json:"good,omitempty"`
	// RollbackAfter is fixed when a commit is taken, so the commit can't lift it.
	RollbackAfter time.Duration `json:"rollbackAfter,omitempty"`
	// Intervened is as in Health, and stops the time of RollbackAfter. Resumed is when that last ended.
	Intervened bool      `json:"intervened,omitempty"`
	Resumed    time.Time `json:"resumed,omitzero"`
	// Rejected is the commit that was rolled back, and RejectedFor its error.
	Rejected    string `json:"rejected,omitempty"`
	RejectedFor string `json:"rejectedFor,omitempty"`
	// Runs are in the order taken.
	Runs []run `json:"runs,omitempty"`
}

// take moves on to a commit. A commit that is left while not healthy counts as failed.
func (r record) take(commit string, t terms, now time.Time) record {
	switch {
	case r.Commit == "":
		r.Unwell = now
	case r.State == Healthy:
		r.Good, r.Unwell = r.Commit, now
	default:
		r = r.observe(Failed, r.Error, now)
	}
	r.Runs = slices.DeleteFunc(slices.Clone(r.Runs), func(old run) bool { return old.Commit == commit })
	r.Runs = thin(append(r.Runs, run{Commit: commit, Soak: t.soak}), now.Add(-t.soak-t.spread))
	r.Commit, r.Taken, r.State, r.Error = commit, now, Progressing, ""
	r.RollbackAfter, r.Rejected, r.RejectedFor = t.rollbackAfter, "", ""
	r.Intervened, r.Resumed = false, time.Time{}
	return r
}

// rollBack returns to the last good commit.
func (r record) rollBack(now time.Time) record {
	r = r.observe(Failed, r.Error, now)
	r.Rejected, r.RejectedFor = r.Commit, r.Error
	r.Commit, r.Taken, r.State, r.Error, r.RollbackAfter = r.Good, now, Progressing, "", 0
	return r
}

// observe notes how the current commit fares.
func (r record) observe(state State, firstError string, now time.Time) record {
	r.Runs = slices.Clone(r.Runs)
	at := slices.IndexFunc(r.Runs, func(old run) bool { return old.Commit == r.Commit })
	if at < 0 {
		at, r.Runs = len(r.Runs), append(r.Runs, run{Commit: r.Commit})
	}
	current := &r.Runs[at]
	switch {
	case state == Healthy:
		cutShort := !current.Until.IsZero() && current.Until.Sub(current.Since) < current.Soak
		if current.Since.IsZero() || current.Failed || cutShort {
			*current = run{Commit: r.Commit, Since: now, Soak: current.Soak}
		}
		r.Unwell = time.Time{}
	case state == Failed && r.State != Failed:
		if r.State == Healthy {
			r.Unwell = now
			if now.Sub(current.Since) >= max(current.Soak, r.RollbackAfter) {
				r.RollbackAfter, r.Good = 0, r.Commit // It had proved itself, so the cause lies elsewhere.
			}
		}
		for i, open := range r.Runs {
			if !open.Since.IsZero() && open.Until.IsZero() {
				r.Runs[i].Until = r.Unwell
			}
		}
		current.Failed = true
	case state == Progressing && r.State != Progressing:
		return r // A retry is not yet a recovery.
	}
	r.State, r.Error = state, firstError
	return r
}

// noteIntervention notes whether a person's doing is all that is wrong.
func (r record) noteIntervention(intervened bool, now time.Time) record {
	if r.Intervened && !intervened {
		r.Resumed = now
	}
	r.Intervened = intervened
	return r
}

// thin drops one run if there are too many. Dropping the oldest would starve
// the next wave when more commits come in one soak than fit, so that goes only
// once a newer one is past the horizon; else the most crowded one goes.
func thin(runs []run, horizon time.Time) []run {
	if len(runs) <= maxRuns {
		return runs
	}
	victim, least := 0, time.Duration(1<<63-1)
	for i := 1; i < len(runs)-2; i++ {
		before, this, after := runs[i-1], runs[i], runs[i+1]
		switch {
		case this.Failed && before.Failed:
			return slices.Delete(runs, i, i+1)
		case this.Failed:
		case this.Since.Before(horizon) && (this.Until.IsZero() || this.Until.Sub(this.Since) >= this.Soak):
			return slices.Delete(runs, 0, 1)
		case !before.Failed && !after.Failed && after.Since.Sub(before.Since) < least:
			victim, least = i, after.Since.Sub(before.Since)
		}
	}
	return slices.Delete(runs, victim, victim+1)
}
