package object

import (
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"keelson.io/keelson/apply/kube"
)

// Verb is what became of an object.
type Verb string

// The verbs.
const (
	Created   Verb = "created"
	Updated   Verb = "updated"
	Unchanged Verb = "unchanged"
	Replaced  Verb = "replaced"
	Deleted   Verb = "deleted"
	// Kept was not deleted, and is no longer the owner's concern.
	Kept Verb = "kept"
	// Gone did not exist.
	Gone Verb = "gone"
	// Held needs a person's yes.
	Held Verb = "held"
	// Waiting needs something that is still to come: a kind, a namespace.
	Waiting Verb = "waiting"
	Failed  Verb = "failed"
)

// Outcome is the result for one object.
type Outcome struct {
	Ref
	Where string
	Verb  Verb
	// Err says why for Held, Waiting and Failed. It holds no Secret's values.
	Err error
	// Reason says why for Kept and Replaced.
	Reason   string
	Warnings []string
	// ClientSide says that server-side apply refused the object's text, so a create or a patch wrote it.
	ClientSide bool
	// Fields is the fingerprint of the fields that the owner now holds.
	Fields string
	// Before and After are set in a dry run, where there is an object.
	Before, After *kube.Object
}

// Done reports whether nothing is left to do for the object.
func (o Outcome) Done() bool { return o.Err == nil }

// Step is what an approval of a held outcome is bound to.
func (o Outcome) Step() string {
	var held *HeldError
	if errors.As(o.Err, &held) {
		return held.Step
	}
	return ""
}

// Problem gives "where: Kind namespace/name: cause".
func (o Outcome) Problem() error {
	if o.Where == "" {
		return fmt.Errorf("%s: %w", o.Ref, o.Err)
	}
	return fmt.Errorf("%s: %s: %w", o.Where, o.Ref, o.Err)
}

// HeldError is a step that would destroy data and has no approval.
type HeldError struct {
	Why string
	// Step is what an approval is bound to.
	Step string
	// Approved says that the step has its yes, and waits for what must not go with it.
	Approved bool
}

func (e *HeldError) Error() string { return e.Why }

// WaitingError is an object that can't be written until something else happens.
type WaitingError struct{ For string }

func (e *WaitingError) Error() string { return e.For }

// With gives the outcome that err stands for.
func (o Outcome) With(err error) Outcome {
	var held *HeldError
	var waiting *WaitingError
	var unknown *kube.UnknownKindError
	o.Err = err
	switch {
	case errors.As(err, &held):
		o.Verb = Held
	case errors.As(err, &waiting), errors.As(err, &unknown) && len(unknown.Served) == 0:
		o.Verb = Waiting
	case MissingNamespace(err) != "":
		o.Verb = Waiting
		o.Err = &WaitingError{For: fmt.Sprintf("namespace %s doesn't exist yet; create it, or add it to a file", MissingNamespace(err))}
	default:
		o.Verb = Failed
	}
	return o
}

// MissingNamespace returns the namespace whose absence caused err, if any.
func MissingNamespace(err error) string {
	var status *apierrors.StatusError
	if !errors.As(err, &status) || !apierrors.IsNotFound(err) {
		return ""
	}
	if details := status.ErrStatus.Details; details != nil && details.Kind == "namespaces" {
		return details.Name
	}
	return ""
}
