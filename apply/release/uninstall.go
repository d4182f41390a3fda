package release

import (
	"context"
	"fmt"
	"maps"
	"slices"

	helm "helm.sh/helm/v3/pkg/release"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/slots"
)

// Uninstall runs the delete hooks and deletes the release's objects. Those
// that are held come back as the state's leftovers; once the caller has
// recorded them, Purge ends the release.
func Uninstall(ctx context.Context, r *Request, history History) (Result, error) {
	o, err := r.begin(ctx, history)
	if err != nil {
		return Result{}, err
	}
	o.record = o.past.newest
	recorded := o.record != nil && !r.DryRun
	if o.record == nil {
		o.record = &record{}
	}
	if o.record.note == nil {
		o.record.note = &note{State: r.stateOf(o.record)}
	}
	if len(o.record.hooks) > 0 {
		// Nothing can be made in a namespace that is going.
		namespace, err := r.Client.As("").Get(ctx, kube.Namespaces, "", r.Namespace, kube.MetadataOnly)
		if kube.IsTransient(err) {
			return Result{}, err
		}
		r.SkipHooks = r.SkipHooks || err == nil && (namespace == nil || namespace.DeletionTimestamp != nil)
	}
	if o.record.Status != helm.StatusUninstalling {
		if err := o.runHooks(ctx, helm.HookPreDelete); err != nil {
			return o.result, err
		}
	}
	if recorded && o.record.Status != helm.StatusUninstalling {
		o.record.info.Deleted.Time = r.Client.Now()
		o.record.Inputs, o.record.Writer, o.record.Owner = "uninstall", r.Writer, r.Owner
		if err := r.save(ctx, o.record, helm.StatusUninstalling, "Deletion in progress"); err != nil {
			return o.result, err
		}
	}
	left, blocked := o.prune(ctx, slices.SortedFunc(maps.Keys(o.past.objects), object.Compare))
	o.result.State.Leftovers = left
	failed := slices.DeleteFunc(slices.Clone(o.result.Outcomes), func(outcome object.Outcome) bool {
		return outcome.Verb != object.Failed && (outcome.Verb != object.Waiting || !blocked)
	})
	if err := undone(failed); err != nil {
		return o.result, err
	}
	if (r.AwaitDeletion || len(o.hooksFor(helm.HookPostDelete)) > 0) && !r.DryRun {
		o.awaitDeletions(ctx)
	}
	return o.result, o.runHooks(ctx, helm.HookPostDelete)
}

// awaitDeletions lets objects finish going before what comes next. One that is
// stuck on a finalizer only delays that.
func (o *operation) awaitDeletions(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, o.req.Timeout)
	defer cancel()
	slots.Yield(ctx)
	for _, outcome := range o.result.Outcomes {
		resource, err := o.req.Client.Kinds.Preferred(outcome.Group, outcome.Kind)
		if err == nil && (outcome.Verb == object.Deleted || outcome.Verb == object.Gone) {
			_ = o.req.Client.Until(ctx, resource, outcome.Namespace, outcome.Name, func(live *kube.Object) (bool, error) {
				return live == nil || live.DeletionTimestamp == nil, nil
			})
		}
	}
}

// Sweep tries again to delete the leftovers of r.Known, and returns an
// outcome for each, and a second for one that stays terminating.
func Sweep(ctx context.Context, r *Request) []object.Outcome {
	outcomes, _ := r.applier().Remove(ctx, r.Known.Leftovers, r.Removal)
	return outcomes
}

// Repairer returns an applier that puts the release's own objects back, with
// no revision and no hook. It takes nothing that another owner wants.
func Repairer(r *Request) *object.Applier {
	applier := r.applier()
	applier.Method = object.Force
	applier.Claim = func(_ context.Context, w *object.Wanted, live *kube.Object) error {
		if holder := object.OwnerOf(live); holder != (object.Owner{}) && !r.isOffered(w.Ref, holder) {
			return &object.ConflictError{Claimant: r.owner().String(), Holder: holder.String(),
				Hint: fmt.Sprintf("remove it from one of them, or run keelson retry %s", r.Name)}
		}
		return nil
	}
	return applier
}
