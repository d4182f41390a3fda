// Package release installs, upgrades, rolls back and uninstalls Helm
// releases, in Helm's own formats but as short plans over the one applier.
package release

import (
	"fmt"
	"time"

	helm "helm.sh/helm/v3/pkg/release"
)

// Action is what to do about a release.
type Action string

// The actions.
const (
	// NoOp means that the release is as it should be.
	NoOp Action = "leave"
	// Wait leaves someone else's operation to finish.
	Wait Action = "wait"
	// Stalled leaves a failure as it is, by the user's policy.
	Stalled  Action = "stay"
	Install  Action = "install"
	Upgrade  Action = "upgrade"
	Rollback Action = "rollback"
)

// Situation is all that a decision rests on.
type Situation struct {
	History History
	// Inputs digests everything that goes into the release now. Handled is
	// the digest that a revision was last made for, or that was stopped at.
	Inputs, Handled string
	// Forced asks for another attempt although the inputs are the same.
	Forced bool
	// Damaged says that the newest record doesn't decode.
	Damaged bool
	// Abort and RollBack are the user's policies on failure.
	Abort, RollBack bool
	// ReadyCheck is the newest revision's, if that has yet to pass one.
	ReadyCheck *ReadyCheck
	// WriterAlive says that another Keelson is at work on the newest revision.
	WriterAlive bool
	// Age is how long the newest revision has been as it is.
	Age, Timeout time.Duration
}

// Decision is an action and its reason.
type Decision struct {
	Action Action `json:"action"`
	Reason string `json:"reason"`
	// Resume goes on in the newest revision, so that retries make no new ones.
	Resume bool `json:"resume,omitempty"`
	// For is the longest that Wait lasts.
	For time.Duration `json:"for,omitempty"`
	// To is the revision that a Rollback restores, or 0 for the last good one.
	To int `json:"to,omitempty"`
	// Manual says that a person asked for the Rollback.
	Manual bool `json:"manual,omitempty"`
}

// Writes reports whether the decision changes the release.
func (d Decision) Writes() bool {
	return d.Action == Install || d.Action == Upgrade || d.Action == Rollback
}

// Decide says how to bring a release forward from whatever state it is in.
// It never answers by uninstalling.
func Decide(s Situation) Decision {
	newest := s.History.Newest()
	if len(s.History) == 0 || newest.Status == helm.StatusUninstalled {
		return Decision{Action: Install, Reason: "it is not installed"}
	}
	forward := func(format string, args ...any) Decision {
		d := Decision{Action: Upgrade, Reason: fmt.Sprintf(format, args...)}
		if s.neverDeployed() {
			d.Action = Install
		}
		return d
	}
	same := newest.Inputs == s.Inputs
	switch {
	case newest.Unfinished() && (!newest.Ours() || s.WriterAlive) && s.Age < s.Timeout && !s.Forced:
		return Decision{Action: Wait, For: s.Timeout - s.Age,
			Reason: fmt.Sprintf("revision %d is %s by %s, and has %s to finish", newest.Number, newest.Status, writerOf(newest), s.Timeout)}
	case s.Damaged:
		return forward("the record of revision %d is damaged", newest.Number)
	case newest.Deployed():
		return s.decideDeployed(newest, forward)
	case newest.Status.IsPending() && same, newest.Status == helm.StatusFailed && same && newest.Passing:
		return Decision{Action: newest.Action, Resume: true, Reason: fmt.Sprintf("revision %d was interrupted", newest.Number)}
	case newest.Status != helm.StatusFailed:
		return forward("revision %d was left %s", newest.Number, newest.Status)
	}
	return s.decideFailed(newest, forward)
}

func writerOf(r Revision) string {
	if r.Manual {
		return "keelson rollback"
	}
	return "someone else"
}

func (s Situation) decideDeployed(newest Revision, forward func(string, ...any) Decision) Decision {
	switch {
	case s.Forced:
		return forward("another attempt was asked for")
	case newest.Inputs == s.Inputs && newest.Manual:
		reason := fmt.Sprintf("revision %d was made by keelson rollback, and stands until the chart or its values change", newest.Number)
		return Decision{Action: NoOp, Reason: reason}
	case newest.Inputs == s.Inputs && newest.Action == Rollback:
		reason := "rolled back to the last good revision; change the chart or its values, or run keelson retry NAME"
		return Decision{Action: Stalled, Reason: reason}
	case newest.Inputs == s.Inputs:
		return Decision{Action: NoOp}
	case !newest.Ours() && s.tried():
		reason := fmt.Sprintf("revision %d was made with the helm CLI, and stands until the chart or its values change", newest.Number)
		return Decision{Action: NoOp, Reason: reason}
	case !newest.Ours() && s.Handled == "":
		return forward("taking over from revision %d", newest.Number)
	}
	return forward("the chart or its values changed")
}

func (s Situation) decideFailed(newest Revision, forward func(string, ...any) Decision) Decision {
	same := newest.Inputs == s.Inputs
	unchanged := same || !newest.Ours() && (s.tried() || s.Handled == "")
	switch {
	case same && newest.Action == Rollback && !s.Forced:
		return Decision{Action: Rollback, Resume: true, Reason: fmt.Sprintf("the rollback in revision %d failed", newest.Number)}
	case same && s.RollBack && s.History.Fallback(s.ReadyCheck) != 0 && !s.Forced:
		d := Decision{Action: Rollback, Reason: fmt.Sprintf("revision %d failed", newest.Number)}
		if s.ReadyCheck != nil {
			d.To = s.ReadyCheck.Fallback
		}
		return d
	case unchanged && s.Abort && !s.Forced:
		return Decision{Action: Stalled, Reason: "failurePolicy is abort; change the chart or its values, or run keelson retry NAME"}
	case same && newest.Unready && !s.Forced:
		// To apply the same objects again would mend nothing, and would repeat the hooks.
		return Decision{Action: Stalled, Reason: "it counts as deployed once its objects are ready; mend them, or change the chart or its values"}
	}
	d := forward("revision %d failed", newest.Number)
	d.Resume = same && newest.Action == d.Action
	return d
}

// tried reports whether these inputs had their turn before a person made the
// newest revision. An attempt that died is known only by its record.
func (s Situation) tried() bool {
	before := s.History[:len(s.History)-1].Newest()
	return s.Handled == s.Inputs || before.Inputs == s.Inputs
}

// neverDeployed is true while a first install has yet to succeed, so that the
// install hooks are still to run.
func (s Situation) neverDeployed() bool {
	newest := s.History.Newest()
	if newest.Unready || newest.Status != helm.StatusFailed && newest.Status != helm.StatusPendingInstall {
		return false
	}
	_, hasGood := s.History.LastGood()
	return newest.Action == Install || !hasGood && (newest.Number == 1 || newest.Status == helm.StatusPendingInstall)
}
