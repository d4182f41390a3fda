package object

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"keelson.io/keelson/apply/kube"
)

// Method is how objects are written.
type Method int

// The methods.
const (
	// Force is server-side apply that takes over fields set by others.
	Force Method = iota
	// NoForce is server-side apply that fails on fields set by others.
	NoForce
	// ClientSide creates or patches, as Helm 3 does.
	ClientSide
)

// Applier writes and deletes objects for one owner, during one reconcile.
type Applier struct {
	Client *kube.Client
	Owner  Owner
	Method Method
	// DryRun has the server check and answer every write but keep none.
	DryRun bool
	// Claim says whether Owner may have an object that exists and is not yet
	// marked as its own.
	Claim func(ctx context.Context, w *Wanted, live *kube.Object) error
	// Approved says whether there is a standing yes to whatever the object may lose.
	Approved func(Ref) bool
	// Approvals are each a yes to one step; see Approval.
	Approvals []string
	// Spares, if set, says why an object must not go with an approved Namespace
	// or CRD, as in "which a.yaml states". data is true of one that needs a yes of its own.
	Spares func(ref Ref, data bool) string
	// WantedBy, if set, names another owner that wants a dropped object, or nobody. MakeWay leaves such an object.
	WantedBy func(Ref) Owner
	// RecordedKeep has the objects that a release's recorded manifest tells Helm to keep.
	RecordedKeep map[Ref]bool
	// KeepCopy, if set, is given each object before it is deleted or replaced. The step
	// fails if that fails. discard is called if the object stays after all.
	KeepCopy func(ctx context.Context, ref Ref, live *kube.Object, verb Verb) (discard func(), err error)
	// Wrote, if set, is told of each object as the server returned it, and
	// with nil of each that is deleted.
	Wrote func(r kube.Resource, ref Ref, result *kube.Object)
	// Previous, if set, gives the JSON from which the object was last deployed, or nil.
	Previous func(Ref) []byte
	// Autoscaled, if set, says whether an autoscaler is wanted for the object. It need not exist yet.
	Autoscaled func(Ref) bool

	cascades cascades
}

// Role is what an object is to its owner.
type Role int

// The roles.
const (
	// Owned is marked as the owner's.
	Owned Role = iota
	// Unmarked is written but gets no marks, as Helm has it for hooks and crds/.
	Unmarked
	// Patch is a few fields on an object of someone else's. It is never
	// created, replaced or deleted.
	Patch
)

// Item is one object to apply, with what is known of it.
type Item struct {
	Wanted
	Role Role
	// Labels and Marks (annotations) are added to the object.
	Labels, Marks map[string]string
	// Finalizer, if not empty, is added too.
	Finalizer string
	// New saves a read where the object probably doesn't exist yet.
	New bool
	// Live saves a read where the object was just read, whole.
	Live *kube.Object
	// Repair leaves ignored fields, and those rightly another's, as they are.
	Repair bool
}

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

// parallel is how many requests one owner may have under way.
const parallel = 12

// Parallel calls do for each index below n, a few at a time.
func Parallel(n int, do func(i int)) {
	if n == 1 {
		do(0)
		return
	}
	next := make(chan int)
	var workers sync.WaitGroup
	for range min(n, parallel) {
		workers.Go(func() {
			for i := range next {
				do(i)
			}
		})
	}
	for i := range n {
		next <- i
	}
	close(next)
	workers.Wait()
}

// inStages calls do with the indexes of each stage, first or last stage first.
func inStages(n int, stage func(i int) int, reverse bool, do func(indexes []int) (goOn bool)) {
	byStage := map[int][]int{}
	var order []int
	for i := range n {
		s := stage(i)
		if byStage[s] == nil {
			order = append(order, s)
		}
		byStage[s] = append(byStage[s], i)
	}
	slices.Sort(order)
	if reverse {
		slices.Reverse(order)
	}
	for _, s := range order {
		if !do(byStage[s]) {
			return
		}
	}
}

// OnFailure says whether later stages are tried once an object was not applied.
type OnFailure bool

// The choices.
const (
	GoOn OnFailure = false
	Stop OnFailure = true
)

// ApplyAll applies the items stage by stage, and returns their outcomes in the
// items' order. Those that Stop kept from being tried have no verb.
func (a *Applier) ApplyAll(ctx context.Context, items []Item, onFailure OnFailure) []Outcome {
	outcomes := make([]Outcome, len(items))
	inStages(len(items), func(i int) int { return items[i].Stage() }, false, func(stage []int) bool {
		Parallel(len(stage), func(i int) { outcomes[stage[i]] = a.Apply(ctx, items[stage[i]]) })
		failed := false
		for _, i := range stage {
			failed = failed || !outcomes[i].Done()
		}
		return !failed || onFailure == GoOn
	})
	return outcomes
}

// DeleteAll deletes the objects in reverse order of stages, and returns their
// outcomes in the order given.
func (a *Applier) DeleteAll(ctx context.Context, refs []Ref, how Deletion) []Outcome {
	outcomes := make([]Outcome, len(refs))
	inStages(len(refs), func(i int) int { return refs[i].Stage() }, true, func(stage []int) bool {
		Parallel(len(stage), func(i int) { outcomes[stage[i]] = a.Delete(ctx, refs[stage[i]], how) })
		return true
	})
	return outcomes
}

func (a *Applier) wrote(r kube.Resource, ref Ref, result *kube.Object) {
	if a.Wrote != nil && !a.DryRun {
		a.Wrote(r, ref, result)
	}
}
