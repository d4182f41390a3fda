package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	helm "helm.sh/helm/v3/pkg/release"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/redact"
)

// lastWrite bounds a write to the record that outlasts its operation's context.
const lastWrite = 40 * time.Second

// operation is one install, upgrade, rollback or uninstall under way.
type operation struct {
	req      *Request
	decision Decision
	history  History
	past     *past
	applier  *object.Applier

	record *record
	// resumed goes on in an existing record; interrupted, in one left pending.
	resumed, interrupted bool
	// namespaceAbsent says that the operation is to create the release's namespace.
	namespaceAbsent bool
	crds, parts     []part
	// defined has the "apiVersion/Kind" of the kinds that the chart brings.
	defined map[string]bool
	items   []object.Item
	// applied is the inventory as the attempt that is resumed left it.
	applied []Entry
	result  Result
}

// phase is the words and hooks that belong to an action.
type phase struct {
	pending       helm.Status
	before, after helm.HookEvent
	underway      string
	done          string
}

func (o *operation) phase() phase {
	switch o.decision.Action {
	case Install:
		return phase{helm.StatusPendingInstall, helm.HookPreInstall, helm.HookPostInstall, "Initial install underway", "Install complete"}
	case Rollback:
		good, _ := o.history.LastGood()
		text := fmt.Sprintf("Rollback to %d", cmp.Or(o.record.note.RolledBackTo, good.Number))
		return phase{helm.StatusPendingRollback, helm.HookPreRollback, helm.HookPostRollback, text, text}
	default:
		return phase{helm.StatusPendingUpgrade, helm.HookPreUpgrade, helm.HookPostUpgrade, "Preparing upgrade", "Upgrade complete"}
	}
}

func (r *Request) begin(ctx context.Context, history History) (*operation, error) {
	past, err := r.readPast(ctx, history)
	if err != nil {
		return nil, err
	}
	o := &operation{req: r, history: history, past: past, applier: r.applier()}
	o.applier.Claim, o.applier.RecordedKeep = o.claim, past.kept
	o.applier.Spares = r.spares(func(ref object.Ref) bool {
		return slices.ContainsFunc(o.parts, func(p part) bool { return p.Ref == ref })
	})
	o.applier.Previous, o.applier.Autoscaled = past.manifests(r), o.isAutoscaled
	return o, nil
}

// Deploy carries out a decision that Writes, made on history. Nothing is
// deleted until all that is wanted is in place. The result counts even with
// an error. Whatever interrupts it, the next decision resumes it.
func Deploy(ctx context.Context, r *Request, history History, decision Decision) (Result, error) {
	o, err := r.begin(ctx, history)
	if err != nil {
		return Result{}, err
	}
	o.decision, o.result.Past = decision, o.past.summaries
	if err := o.open(ctx); err != nil {
		return o.result, err
	}
	err = o.carryOut(ctx)
	if !r.DryRun {
		err = o.close(ctx, err)
		o.result.Revision = o.record.Revision
	}
	o.result.State = o.record.note.State
	return o.result, err
}

// open checks all that can be checked, then records the intent.
func (o *operation) open(ctx context.Context) error {
	if len(o.history) == 0 {
		if err := o.preflight(ctx); err != nil {
			return err
		}
	}
	if err := o.draft(ctx); err != nil {
		return err
	}
	if err := o.check(ctx); err != nil {
		o.result.State.Objects = o.record.note.Objects // Their holders may be waiting to learn what this release gives up.
		return err
	}
	phase := o.phase()
	o.record.Status, o.record.info.Status, o.record.info.Description = phase.pending, phase.pending, phase.underway
	o.record.info.LastDeployed.Time = o.req.Client.Now()
	encoded, err := o.record.encode()
	if err != nil {
		return err
	}
	if err := o.checkSize(encoded); err != nil {
		return err
	}
	if o.req.DryRun {
		if o.past.good != nil {
			o.result.OldValues = o.past.good.fields["config"]
		}
		return nil
	}
	if err := o.closeAbandoned(ctx); apierrors.IsConflict(err) {
		return ErrRaced
	} else if err != nil {
		return err
	}
	err = o.saveInNamespace(ctx, encoded)
	switch {
	case apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err):
		return ErrRaced
	case apierrors.HasStatusCause(err, "NamespaceTerminating"):
		return o.namespaceEnding()
	}
	return err
}

// saveInNamespace writes the pending record, and before it a namespace that is missing.
func (o *operation) saveInNamespace(ctx context.Context, encoded string) error {
	if !o.namespaceAbsent {
		err := o.req.saveEncoded(ctx, o.record, encoded)
		if object.MissingNamespace(err) == "" {
			return err
		}
	}
	if !o.req.CreateNamespace {
		return o.namespaceMissing()
	}
	namespace := corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: o.req.Namespace, Labels: map[string]string{"name": o.req.Namespace}}}
	_, err := o.req.Client.Create(ctx, kube.Namespaces, "", namespace, kube.MetadataOnly)
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("create namespace %s: %w", o.req.Namespace, err)
	}
	return o.req.saveEncoded(ctx, o.record, encoded)
}

// closeAbandoned marks failed the revision that a dead writer left open. A
// damaged record is kept, as someone may want to recover it.
func (o *operation) closeAbandoned(ctx context.Context) error {
	newest := o.history.Newest()
	switch {
	case o.past.newest != nil && o.past.newest.Number == newest.Number && !o.resumed && o.past.newest.Version != newest.Version:
		return ErrRaced
	case o.resumed || !newest.Unfinished() && len(o.past.damaged) == 0:
		return nil
	case o.past.newest == nil || o.past.newest.Number != newest.Number:
		if newest.Status == helm.StatusFailed {
			return nil
		}
		return o.req.relabel(ctx, newest, helm.StatusFailed)
	case newest.Unfinished():
		return o.req.save(ctx, o.past.newest, helm.StatusFailed, "Abandoned while "+newest.Status.String())
	}
	return nil
}

func (o *operation) carryOut(ctx context.Context) error {
	phase := o.phase()
	if err := o.applyCRDs(ctx); err != nil {
		return err
	}
	if !o.record.note.PreHooksDone && len(o.hooksFor(phase.before)) > 0 {
		if err := o.runHooks(ctx, phase.before); err != nil {
			return err
		}
		// A migration that has run must not run again with each retry.
		o.record.note.PreHooksDone = true
		if !o.req.DryRun {
			if err := o.savePending(ctx); err != nil {
				return err
			}
		}
	}
	if err := o.applyObjects(ctx); err != nil {
		return err
	}
	state := &o.record.note.State
	state.Leftovers, _ = o.prune(ctx, state.Leftovers)
	if err := o.runHooks(ctx, phase.after); err != nil {
		return err
	}
	o.noteHookEdits(ctx)
	return ctx.Err()
}

// savePending records progress. It is not cut short, or what was done would be done again.
func (o *operation) savePending(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastWrite)
	defer cancel()
	return o.req.save(ctx, o.record, o.phase().pending, o.phase().underway)
}

func (o *operation) applyObjects(ctx context.Context) error {
	running, err := o.stillRunning(ctx, o.phase().after)
	if err != nil {
		return err
	}
	if running != nil {
		// The objects are in place, and to apply them again would undo what the hook has written.
		o.record.note.Objects = o.applied
		return nil
	}
	var items []object.Item
	var entries []*Entry
	for i, item := range o.items {
		if item.JSON != nil {
			items, entries = append(items, item), append(entries, &o.record.note.Objects[i])
		}
	}
	outcomes := o.applyMakingWay(ctx, items)
	for i, outcome := range outcomes {
		entries[i].Fields = outcome.Fields
	}
	return o.collect(outcomes)
}

// collect adds outcomes to the result and returns those not done as an error.
func (o *operation) collect(outcomes []object.Outcome) error {
	for _, outcome := range outcomes {
		if outcome.Verb != "" {
			o.result.Outcomes = append(o.result.Outcomes, outcome)
		}
		o.noteMethod(outcome)
		for _, warning := range outcome.Warnings {
			o.warn(outcome.String() + ": " + warning)
		}
	}
	if o.req.DryRun {
		return nil
	}
	return undone(outcomes)
}

func (o *operation) warn(text string) {
	const most = 20
	text = redact.New(o.req.Secrets...).Message(text)
	if state := &o.record.note.State; len(state.Warnings) < most && !slices.Contains(state.Warnings, text) {
		state.Warnings = append(state.Warnings, text)
	}
}

// close records how the operation ended. A cancelled one stays pending, which
// is what it is.
func (o *operation) close(ctx context.Context, cause error) error {
	if cause == nil {
		o.record.note.PreHooksDone = false
		// All the work is done, so a stop can wait for this one write.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastWrite)
		defer cancel()
		if err := o.req.save(ctx, o.record, helm.StatusDeployed, o.phase().done); err != nil {
			o.record.Status = o.phase().pending
			return err
		}
		return nil
	}
	if ctx.Err() != nil {
		return cause
	}
	o.record.Passing, o.record.note.Held = IsTransient(cause), o.obstacles(ctx, cause)
	description := fmt.Sprintf("Release %q failed: %s", o.req.Name, redact.New(o.req.Secrets...).Message(cause.Error()))
	if err := o.req.save(ctx, o.record, helm.StatusFailed, description[:min(len(description), 2000)]); err != nil {
		o.record.Status = o.phase().pending
	}
	return cause
}

// IsTransient reports whether an operation's error says nothing against the
// chart or its values, so that the policies on failure don't apply.
func IsTransient(err error) bool {
	var held *object.HeldError
	var waiting *object.WaitingError
	var unknown *kube.UnknownKindError
	return errors.As(err, &held) || errors.As(err, &waiting) || errors.As(err, &unknown) || errors.Is(err, ErrRaced) || isOutage(err)
}
