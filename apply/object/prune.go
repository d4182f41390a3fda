package object

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/slots"
)

// terminationPoll is how often an object that is on its way out is read again.
const terminationPoll = 100 * time.Millisecond

// Removal says how to go about deleting what an owner no longer wants.
type Removal struct {
	// Hold is as in Deletion.
	Hold string `json:"hold,omitempty"`
	// Patience is how long to wait for an object's finalizers, from its deletion on.
	Patience time.Duration `json:"patience,omitempty"`
	// After has other owners' custom resources that are going too. They may need what
	// this owner deletes, unless they were deleted before Since.
	After []Ref     `json:"after,omitempty"`
	Since time.Time `json:"since,omitzero"`
	// Staying has other owners' custom resources that were to go too, and are held or could not be deleted.
	Staying []Ref `json:"staying,omitempty"`
}

// IsCustom reports whether the object is of a kind that an operator may look after.
func (r Ref) IsCustom() bool { return r.Stage() == customStage && !r.IsHelmChart() }

// Remove deletes objects in reverse order, and deletes nothing that may be an operator until the
// custom resources have gone. An object that stays terminating has a second outcome, which
// is Waiting. blocked says that some objects wait their turn, and have not been tried.
func (a *Applier) Remove(ctx context.Context, refs []Ref, how Removal) (outcomes []Outcome, blocked bool) {
	var custom, charts, secrets, upper, lower []Ref
	for _, ref := range refs {
		switch {
		case ref.IsHelmChart():
			charts = append(charts, ref)
		case ref.Stage() >= customStage:
			custom = append(custom, ref)
		case ref.Is(kube.Secrets) && a.Owner.IsRelease():
			secrets = append(secrets, ref)
		case ref.Stage() == Foundation:
			lower = append(lower, ref)
		default:
			upper = append(upper, ref)
		}
	}
	plain := Deletion{Hold: how.Hold}
	outcomes = a.DeleteAll(ctx, custom, plain)
	stuck := a.stillTerminating(ctx, outcomes, how.Patience)
	outcomes = append(outcomes, stuck...)
	if i := slices.IndexFunc(stuck, func(o Outcome) bool { return o.IsCustom() }); i >= 0 {
		return waitInTurn(outcomes, slices.Concat(charts, upper, secrets, lower), stuck[i].String()+", as "+stuck[i].Err.Error())
	}
	if slices.ContainsFunc(refs, mayBeOperator) {
		if ref, found := a.firstWithFinalizers(ctx, refsWith(outcomes, Failed)); found {
			return waitInTurn(outcomes, slices.Concat(charts, upper, secrets, lower), ref.String()+", which could not be deleted")
		}
		if ref, found := a.firstWithFinalizers(ctx, slices.Concat(refsWith(outcomes, Held), how.Staying)); found {
			plain.Hold = cmp.Or(how.Hold, operatorHoldPrefix+ref.String()+", and goes when that does")
		}
	}
	// A release waits for others' resources as it is uninstalled. Its own may be among After.
	outcomes = append(outcomes, a.DeleteAll(ctx, charts, plain)...)
	rest := slices.Concat(upper, secrets, lower)
	if len(rest) == 0 {
		return outcomes, false
	}
	if first := a.awaitOthers(ctx, how); first != "" {
		return waitInTurn(outcomes, rest, first)
	}
	deleted := a.DeleteAll(ctx, upper, plain)
	deleted = append(deleted, a.DeleteAll(ctx, secrets, Deletion{Hold: cmp.Or(secretsHold(outcomes, deleted), plain.Hold)})...)
	deleted = append(deleted, a.DeleteAll(ctx, lower, plain)...)
	return slices.Concat(outcomes, deleted, a.stillTerminating(ctx, deleted, how.Patience)), false
}

// operatorHoldPrefix begins the reason to hold what may be an operator.
const operatorHoldPrefix = "it may be needed to clear the finalizers of "

// AwaitsResource reports whether the outcome is a hold that ends once a custom resource has gone.
func (o Outcome) AwaitsResource() bool {
	return o.Verb == Held && strings.HasPrefix(o.Err.Error(), operatorHoldPrefix)
}

// mayBeOperator is true of what runs a controller, or gives one its rights.
func mayBeOperator(r Ref) bool {
	return r.Group == "apps" || r.Group == "rbac.authorization.k8s.io" || r.Is(kube.ServiceAccounts) || r.IsHelmChart()
}

func refsWith(outcomes []Outcome, verb Verb) (refs []Ref) {
	for _, o := range outcomes {
		if o.Verb == verb {
			refs = append(refs, o.Ref)
		}
	}
	return refs
}

// firstWithFinalizers finds a custom resource that will need its operator when it is deleted.
func (a *Applier) firstWithFinalizers(ctx context.Context, refs []Ref) (Ref, bool) {
	passed := func(*kube.Object) time.Time { return time.Unix(0, 0) }
	for _, ref := range refs {
		if ref.IsCustom() && a.awaitFinalizers(ctx, ref, passed) != nil {
			return ref, true
		}
	}
	return Ref{}, false
}

// inTurnPrefix begins the reason of a deletion that waits for another.
const inTurnPrefix = "it is deleted after "

// WaitsItsTurn reports whether the outcome is a deletion that has not been tried, as another must finish first.
func (o Outcome) WaitsItsTurn() bool {
	return o.Verb == Waiting && strings.HasPrefix(o.Err.Error(), inTurnPrefix)
}

func waitInTurn(outcomes []Outcome, refs []Ref, first string) (all []Outcome, blocked bool) {
	for _, ref := range refs {
		outcomes = append(outcomes, Outcome{Ref: ref}.With(&WaitingError{For: inTurnPrefix + first}))
	}
	return outcomes, len(refs) > 0
}

// secretsHold says why a release's Secrets stay, if an object that keeps a volume does.
func secretsHold(outcomes ...[]Outcome) string {
	for _, o := range slices.Concat(outcomes...) {
		ownsClaim := o.Verb == Held && strings.Contains(o.Err.Error(), kube.Claims.Kind)
		if !o.Done() && (o.Is(kube.Claims) || o.Is(kube.PersistentVolumes) || isStatefulSet(o.Ref) || ownsClaim) {
			return "it may be needed to use the data of " + o.String() + ", and goes when that does"
		}
	}
	return ""
}

// stillTerminating gives a Waiting outcome for each deleted object that its finalizers still keep once patience has run out.
func (a *Applier) stillTerminating(ctx context.Context, outcomes []Outcome, patience time.Duration) []Outcome {
	stuck := make([]Outcome, len(outcomes))
	Parallel(len(outcomes), func(i int) {
		// A dry run can judge only what was terminating before it.
		if o := outcomes[i]; o.Verb == Gone || o.Verb == Deleted && !a.DryRun {
			deadline := func(live *kube.Object) time.Time {
				if live.DeletionTimestamp == nil {
					return time.Time{}
				}
				return live.DeletionTimestamp.Add(patience + time.Second) // The timestamp is rounded down.
			}
			if live := a.awaitFinalizers(ctx, o.Ref, deadline); live != nil {
				stuck[i] = Outcome{Ref: o.Ref}.With(&WaitingError{For: terminating(o.Ref, live)})
			}
		}
	})
	return slices.DeleteFunc(stuck, Outcome.Done)
}

// awaitOthers describes one of the removal's After that has finalizers and is still there, if any is.
func (a *Applier) awaitOthers(ctx context.Context, how Removal) string {
	end := a.Client.Now().Add(how.Patience)
	for _, ref := range how.After {
		live := a.awaitFinalizers(ctx, ref, func(live *kube.Object) time.Time {
			switch at := live.DeletionTimestamp; {
			case at == nil && a.DryRun, at != nil && at.Time.Before(how.Since):
				return time.Time{}
			case at != nil:
				return at.Add(how.Patience + time.Second)
			}
			return end
		})
		switch {
		case live == nil:
		case live.DeletionTimestamp == nil:
			return ref.String() + ", which is going too and has finalizers"
		default:
			return ref.String() + ", as " + terminating(ref, live)
		}
	}
	return ""
}

// awaitFinalizers returns the object if it still has finalizers at its deadline, by the server's
// clock. A zero deadline says that the object is not one to wait for.
func (a *Applier) awaitFinalizers(ctx context.Context, ref Ref, deadline func(*kube.Object) time.Time) *kube.Object {
	resource, err := a.Client.Kinds.Preferred(ref.Group, ref.Kind)
	if err != nil {
		return nil
	}
	for {
		live, err := a.Client.As("").Get(ctx, resource, ref.Namespace, ref.Name, kube.MetadataOnly)
		if kube.IsTransient(err) || ctx.Err() != nil {
			return &kube.Object{} // Not knowing is not absence.
		}
		// A Namespace has its finalizers in its spec.
		if live == nil || len(live.Finalizers) == 0 && !ref.Is(kube.Namespaces) || deadline(live).IsZero() {
			return nil
		}
		slots.Yield(ctx)
		if a.DryRun || a.Client.Now().After(deadline(live)) || kube.Sleep(ctx, terminationPoll) != nil {
			return live
		}
	}
}

func terminating(ref Ref, live *kube.Object) string {
	switch {
	case live.DeletionTimestamp == nil:
		return "it could not be read to see whether it has gone"
	case ref.Is(kube.Namespaces):
		return "it is still terminating; kubectl describe namespace says what is left in it"
	}
	return fmt.Sprintf("it is still terminating, and waits for the finalizers %s; check the controller that should remove them",
		strings.Join(live.Finalizers, ", "))
}
