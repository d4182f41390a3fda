package jobs

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"keelson.io/keelson/apply/job"
	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/redact"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/internal/worker"
)

// report is what a Job's pod tells the daemon, through its termination message.
type report struct {
	Version string `json:"keelson"`
	// Revision is the one that the pod wrote, if any.
	Revision  int    `json:"revision,omitempty"`
	Leftovers int    `json:"leftovers,omitempty"`
	Fault     *fault `json:"fault,omitempty"`
	// Objects are those that are held, and then those deleted or replaced, as far as there is room.
	Objects []reported `json:"objects,omitempty"`
}

// faultKind keeps what the loop asks of an error.
type faultKind string

const (
	racedFault     faultKind = "raced"
	heldFault      faultKind = "held"
	waitingFault   faultKind = "waiting"
	transientFault faultKind = "passing"
)

type fault struct {
	Kind faultKind `json:"kind,omitempty"`
	Text string    `json:"text"`
}

type reported struct {
	object.Ref
	Verb object.Verb `json:"verb"`
	Why  string      `json:"why,omitempty"`
	Step string      `json:"step,omitempty"`
}

func newReport(version string, result release.Result, err error, secrets []string) report {
	r := report{Version: version, Revision: result.Revision.Number, Leftovers: len(result.State.Leftovers)}
	redactor := redact.New(secrets...)
	var held *object.HeldError
	var objects *release.ObjectsError
	if err != nil {
		r.Fault = &fault{Text: redactor.Message(err.Error())}
	}
	switch {
	case err == nil:
	case errors.Is(err, release.ErrRaced):
		r.Fault.Kind = racedFault
	case errors.As(err, &held) && errors.As(err, &objects):
		r.Fault.Kind = heldFault
		for _, o := range objects.Outcomes {
			if o.Verb == object.Held {
				r.Objects = append(r.Objects, reported{Ref: o.Ref, Verb: o.Verb, Why: redactor.Message(o.Err.Error()), Step: o.Step()})
			}
		}
	case worker.IsWaiting(err):
		r.Fault.Kind = waitingFault
	case release.IsTransient(err):
		r.Fault.Kind = transientFault
	}
	for _, o := range result.Outcomes {
		if o.Verb == object.Deleted || o.Verb == object.Replaced {
			r.Objects = append(r.Objects, reported{Ref: o.Ref, Verb: o.Verb, Why: o.Reason})
		}
	}
	return r
}

// encode shortens the report until the kubelet will pass it on whole.
func (r report) encode() []byte {
	const roomyText = 1000
	for {
		data, _ := json.Marshal(r) // A report is plain data.
		switch {
		case len(data) <= job.MaxReport:
			return data
		case r.Fault != nil && (len(r.Fault.Text) > roomyText || len(r.Objects) <= 1 && len(r.Fault.Text) > 10):
			r.Fault = &fault{Kind: r.Fault.Kind, Text: strings.ToValidUTF8(r.Fault.Text[:len(r.Fault.Text)*3/4-3], "") + "..."}
		case len(r.Objects) > 0:
			r.Objects = r.Objects[:len(r.Objects)*3/4]
		default:
			return data
		}
	}
}

// readReport returns the pod's report, or explains a pod that ended without one.
func readReport(exit job.Exit, name, image string) (report, error) {
	var r report
	if json.Unmarshal([]byte(exit.Message), &r) == nil && r.Version != "" {
		return r, nil
	}
	if strings.Contains(exit.Message, fmt.Sprintf("unknown command %q", job.Command)) {
		return r, fmt.Errorf("the image of Job %s, %s, is older than the daemon and can't run Jobs; "+
			"set --job-image to an image of the daemon's version", name, image)
	}
	log := strings.Join(strings.Fields(exit.Message), " ")
	log = strings.ToValidUTF8(log[max(len(log)-500, 0):], "")
	return r, fmt.Errorf("the pod of Job %s ended with status %d (%s) and no report: %s; "+
		"see kubectl logs job/%[1]s, and check that %[5]s is Keelson's image",
		name, exit.Code, cmp.Or(exit.Reason, "Error"), cmp.Or(log, "it printed nothing"), image)
}

func (r report) outcomes() (all []object.Outcome) {
	for _, o := range r.Objects {
		if o.Verb != object.Held {
			all = append(all, object.Outcome{Ref: o.Ref, Verb: o.Verb, Reason: o.Why})
		}
	}
	return all
}

// jobError has a pod's words, and for its cause an error of the same kind.
type jobError struct {
	text  string
	cause error
}

func (e *jobError) Error() string { return e.text }
func (e *jobError) Unwrap() error { return e.cause }

// failure is the pod's error, or nil.
func (r report) failure(name string) error {
	if r.Fault == nil {
		return nil
	}
	err := &jobError{text: "Job " + name + ": " + r.Fault.Text}
	switch r.Fault.Kind {
	case racedFault:
		err.cause = release.ErrRaced
	case waitingFault:
		err.cause = &object.WaitingError{For: r.Fault.Text}
	case transientFault:
		err.cause = &kube.UnreachableError{Err: errors.New(r.Fault.Text)}
	case heldFault:
		held := &release.ObjectsError{}
		for _, o := range r.Objects {
			if o.Verb == object.Held {
				held.Outcomes = append(held.Outcomes, object.Outcome{Ref: o.Ref}.With(&object.HeldError{Why: o.Why, Step: o.Step}))
				err.cause = held
			}
		}
	}
	return err
}
