package reconcile

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/dryrun"
	"keelson.io/keelson/sync/internal/queue"
)

// SuspendedNote is the message of a file or chart that is suspended.
const SuspendedNote = "suspended; nothing changes until it is resumed"

// What is said of an unready object.
const (
	DeletedNote = "deleted by someone else; keelson retry puts it back"
	// UnknownNote begins the remark on an object that could not be looked at.
	UnknownNote = "its state is not known"
)

// QuietWait is how long a file or a release may wait for something before its status says so.
const QuietWait = 2 * time.Second

// Result is what came of one reconcile. A sync words it as a record's report,
// and a diff as a step.
type Result struct {
	// State and Note are the report's state and message if nothing is wrong.
	State api.State
	Note  string

	// Outcomes has what became of each object that was written, deleted or refused.
	Outcomes []object.Outcome
	// Repairs has the outcomes of putting back objects that had drifted.
	Repairs []Repair
	// Done lists the changes that are not about one object, such as an upgrade.
	Done []string

	// Failures, Waits and Held are in addition to those among the Outcomes.
	Failures, Waits []string
	Held            []api.Hold
	Warnings        []string
	Drift, Unready  []api.Remark
	// Unchecked has the objects that could not be checked for drift.
	Unchecked []object.Ref
	// Pending has the IDs of objects whose step the reconcile did not get to, so that their approvals last.
	Pending []string
	// Undecided says the same of all objects.
	Undecided bool
	// Secrets are hidden in all of the above.
	Secrets []string

	// Next is when to look again.
	Next queue.Next
	// retry is set by RetryLater.
	retry, retryTransient bool
}

// Repair is one object that was put back.
type Repair struct {
	Outcome object.Outcome
	Drift   object.Drift
}

// Fail notes a failure.
func (r *Result) Fail(err error) { r.Failures = append(r.Failures, err.Error()) }

// Wait notes something that is still to come.
func (r *Result) Wait(what string) { r.Waits = append(r.Waits, what) }

// Warn notes something that is wrong and stops nothing.
func (r *Result) Warn(texts ...string) { r.Warnings = append(r.Warnings, texts...) }

// Add notes what became of objects.
func (r *Result) Add(outcomes ...object.Outcome) { r.Outcomes = append(r.Outcomes, outcomes...) }

// Schedule adds a reason to look again.
func (r *Result) Schedule(next queue.Next) { r.Next = r.Next.And(next) }

// Merge adds what a plan has to say. Its state and note, if set, replace the result's.
func (r *Result) Merge(other Result) {
	if other.State != "" {
		r.State, r.Note = other.State, other.Note
	}
	r.Add(other.Outcomes...)
	r.Warn(other.Warnings...)
	r.Failures = append(r.Failures, other.Failures...)
	r.Waits = append(r.Waits, other.Waits...)
	r.Held = append(r.Held, other.Held...)
	r.Pending = append(r.Pending, other.Pending...)
	r.Schedule(other.Next)
}

// RetryLater asks for another reconcile because a step failed with err. The
// pause grows with each reconcile in a row that asks; see Reporter.End.
func (r *Result) RetryLater(err error) {
	r.retry = true
	r.retryTransient = r.retryTransient || kube.IsTransient(err)
}

// problems words the outcomes with that verb, after the others given.
func (r *Result) problems(verb object.Verb, others []string) []string {
	all := slices.Clone(others)
	for _, o := range r.Outcomes {
		if o.Verb == verb {
			all = append(all, o.Problem().Error())
		}
	}
	return all
}

func (r *Result) refs(verb object.Verb) []object.Ref {
	var refs []object.Ref
	for _, o := range r.Outcomes {
		if o.Verb == verb {
			refs = append(refs, o.Ref)
		}
	}
	return refs
}

func (r *Result) has(verb object.Verb) bool {
	return slices.ContainsFunc(r.Outcomes, func(o object.Outcome) bool { return o.Verb == verb })
}

// Failed reports whether anything has failed.
func (r *Result) Failed() bool { return len(r.Failures) > 0 || r.has(object.Failed) }

// Waiting reports whether anything waits.
func (r *Result) Waiting() bool { return len(r.Waits) > 0 || r.has(object.Waiting) }

// Changes says in a few words what the reconcile did, or nothing.
func (r *Result) Changes() string {
	parts := slices.Clone(r.Done)
	for _, repair := range r.Repairs {
		if repair.Outcome.Done() {
			parts = append(parts, fmt.Sprintf("put back %s (%s)", repair.Outcome.Ref, repair.Drift))
		}
	}
	for _, verb := range []object.Verb{object.Created, object.Updated, object.Replaced, object.Deleted, object.Kept} {
		switch refs := r.refs(verb); len(refs) {
		case 0:
		case 1:
			parts = append(parts, fmt.Sprintf("%s %s", verb, refs[0]))
		case 2:
			parts = append(parts, fmt.Sprintf("%s %s and %s", verb, refs[0], refs[1]))
		default:
			parts = append(parts, fmt.Sprintf("%s %d objects", verb, len(refs)))
		}
	}
	return r.Clean(strings.Join(parts, "; "))
}

// Clean makes text fit for a record or the log; see CleanLine.
func (r *Result) Clean(text string) string { return CleanLine(text, r.Secrets...) }

// Step words the result of a dry run for keelson diff.
func (r *Result) Step(name string) *dryrun.Step {
	step := &dryrun.Step{
		Name:     name,
		Outcomes: slices.Clone(r.Outcomes),
		Drift:    map[object.Ref]string{},
		Problems: slices.Concat(r.Failures, r.Waits),
		Notes:    slices.Clone(r.Warnings),
		Secrets:  r.Secrets,
	}
	for _, repair := range r.Repairs {
		step.Outcomes = append(step.Outcomes, repair.Outcome)
		step.Drift[repair.Outcome.Ref] = repair.Drift.String()
	}
	for _, drift := range r.Drift {
		if step.Drift[drift.Ref] == "" {
			step.Note("%s has drifted and would stay so: %s", drift.Ref, drift.What)
		}
	}
	for _, ref := range r.Unchecked {
		step.Fail(fmt.Sprintf("%s could not be checked for drift; try again", ref))
	}
	return step
}
