package api

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.io/keelson/apply/object"
)

// State is how far a file or a chart has got.
type State string

// The states.
const (
	Applying State = "Applying"
	Applied  State = "Applied"
	// Waiting needs something that is still to come.
	Waiting State = "Waiting"
	// Held needs a person's yes.
	Held   State = "Held"
	Failed State = "Failed"
	// Orphaned is a file that was removed and whose objects stay.
	Orphaned State = "Orphaned"
	// Skipped is left alone on purpose.
	Skipped   State = "Skipped"
	Suspended State = "Suspended"
)

// Settled reports whether nothing is wrong and nothing is left to do.
func (s State) Settled() bool { return s == Applied || s == Orphaned || s == Skipped || s == Suspended }

// Report is what a file's and a chart's status share.
type Report struct {
	State State `json:"state"`
	// Message is the one line that matters most.
	Message  string   `json:"message,omitempty"`
	Problems []string `json:"problems,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	Held     []Hold   `json:"held,omitempty"`
	Drift    []Remark `json:"drift,omitempty"`
	Unready  []Remark `json:"unready,omitempty"`
	// Conditions has Applied and Ready.
	Conditions []Condition `json:"conditions,omitempty"`
	// History is the last few changes, oldest first.
	History   []Event  `json:"history,omitempty"`
	DependsOn []string `json:"dependsOn,omitempty"`
	// Retried is the last order to retry that was carried out.
	Retried string `json:"retried,omitempty"`
	// RetriedTokens has the parts of Retried, if it joins several.
	RetriedTokens []string `json:"retriedTokens,omitempty"`
	// Writer is the process that wrote the status.
	Writer string `json:"writer,omitempty"`
}

// Hold is a step that waits for approval.
type Hold struct {
	// ID is "Kind/namespace/name".
	ID     string `json:"id"`
	Reason string `json:"reason"`
	// Step digests the object's UID and what would be lost.
	Step string `json:"step,omitempty"`
}

// Approval is the entry of Spec.Approved that says yes to this hold, and to no other.
func (h Hold) Approval() string { return object.Approval(h.ID, h.Step, h.Reason) }

// ApprovedBy reports whether one of the approvals is for this hold.
func (h Hold) ApprovedBy(approvals []string) bool {
	return object.Covers(approvals, h.ID, h.Step, h.Reason)
}

// Remark says something of one object.
type Remark struct {
	object.Ref `json:",inline"`
	What       string `json:"what"`
	// Failing marks an unready object that won't recover by waiting.
	Failing bool `json:"failing,omitempty"`
}

// Event is one line of history.
type Event struct {
	Time     metav1.Time `json:"time"`
	Revision string      `json:"revision,omitempty"`
	State    State       `json:"state"`
	Message  string      `json:"message"`
	// Author and Subject are set if Revision is a commit.
	Author  string `json:"author,omitempty"`
	Subject string `json:"subject,omitempty"`
	// HelmRevision is the revision of a release that was written.
	HelmRevision int `json:"helmRevision,omitempty"`
}

// The types of condition.
const (
	ConditionApplied = "Applied"
	ConditionReady   = "Ready"
	// ConditionFailed is on a HelmChart, where k3s has it too.
	ConditionFailed = "Failed"
)

// Condition has only the fields that k3s's schema keeps.
type Condition struct {
	Type    string                 `json:"type"`
	Status  metav1.ConditionStatus `json:"status"`
	Reason  string                 `json:"reason,omitempty"`
	Message string                 `json:"message,omitempty"`
}

// NewCondition makes a condition that is true or false.
func NewCondition(kind string, isTrue bool, reason, message string) Condition {
	c := Condition{Type: kind, Status: metav1.ConditionFalse, Reason: reason, Message: message}
	if isTrue {
		c.Status = metav1.ConditionTrue
	}
	return c
}

// Find returns the condition of that type, or a zero one.
func Find(conditions []Condition, kind string) Condition {
	if i := slices.IndexFunc(conditions, func(c Condition) bool { return c.Type == kind }); i >= 0 {
		return conditions[i]
	}
	return Condition{}
}

// Ready reports whether all is applied and working.
func (r *Report) Ready() bool {
	return Find(r.Conditions, ConditionReady).Status == metav1.ConditionTrue
}

// Stalled reports whether waiting alone won't make it ready.
func (r *Report) Stalled() bool {
	return r.State == Failed || r.State == Held || slices.ContainsFunc(r.Unready, func(u Remark) bool { return u.Failing })
}

// DriftMode says what to do about edits by hand.
type DriftMode string

// The modes.
const (
	DriftCorrect DriftMode = "correct"
	DriftWarn    DriftMode = "warn"
	DriftOff     DriftMode = "off"
)

// Or returns the mode that an object's annotations ask for, else m.
func (m DriftMode) Or(annotations map[string]string) DriftMode {
	switch asked := DriftMode(annotations[DriftAnnotation]); asked {
	case DriftCorrect, DriftWarn, DriftOff:
		return asked
	}
	return m
}
