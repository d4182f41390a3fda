package object

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"keelson.io/keelson/apply/internal/fields"
	"keelson.io/keelson/apply/kube"
)

// onlyIfAbsent is a resourceVersion that no object has. An apply that carries
// it creates the object or fails with a conflict, so a new object costs one
// request and still can't overwrite somebody else's.
const onlyIfAbsent = "1"

// maxAttempts bounds how often a write that lost a race is tried.
const maxAttempts = 6

// write is one Apply under way.
type write struct {
	applier  *Applier
	item     Item
	resource kube.Resource
	body     *body
	manager  string
	outcome  Outcome
	// edit is set once the object is known to exist.
	edit *edit
}

// Apply makes one object equal to the item.
func (a *Applier) Apply(ctx context.Context, item Item) Outcome {
	_, _ = a.Client.Kinds.ResolveSoon(ctx, item.APIVersion, item.Kind) // If it doesn't come, prepare says so.
	w, err := a.prepare(item)
	if err == nil {
		err = w.run(kube.WithWarnings(ctx, w.warn))
	}
	if err != nil {
		w.outcome = w.outcome.With(withoutSecrets(&item.Wanted, withUndecodableField(&item.Wanted, err)))
	}
	if a.DryRun && w.outcome.Verb == Waiting {
		w.outcome.After = &kube.Object{JSON: item.JSON}
	}
	return w.outcome
}

func (a *Applier) prepare(item Item) (*write, error) {
	w := &write{applier: a, item: item, manager: a.Owner.Manager(), outcome: Outcome{Ref: item.Ref, Where: item.Where}}
	var err error
	w.resource, err = a.Client.Kinds.Resolve(item.APIVersion, item.Kind)
	if err != nil {
		return w, err
	}
	w.body, err = newBody(&item.Wanted)
	if err != nil {
		return w, err
	}
	w.body.add("labels", item.Labels)
	w.body.add("annotations", item.Marks)
	if finalizers, _ := w.body.meta["finalizers"].([]any); item.Finalizer != "" && !slices.Contains(finalizers, any(item.Finalizer)) {
		w.body.meta["finalizers"] = append(finalizers, item.Finalizer)
	}
	switch item.Role {
	case Owned:
		labels, annotations := a.Owner.marks()
		w.body.add("labels", labels)
		w.body.add("annotations", annotations)
	case Patch:
		w.manager = a.Owner.PatchManager()
	case Unmarked:
	}
	return w, nil
}

func (w *write) warn(text string) {
	if !slices.Contains(w.outcome.Warnings, text) {
		w.outcome.Warnings = append(w.outcome.Warnings, text)
	}
}

func (w *write) run(ctx context.Context) error {
	live := w.item.Live
	if live == nil && w.item.New && w.item.Role != Patch {
		// Any refusal may be about an object that exists, so look before judging it.
		if err := w.createNew(ctx); err == nil || MissingNamespace(err) != "" || kube.IsTransient(err) && !isRace(err) {
			return err
		}
	}
	var err error
	for range maxAttempts {
		if live == nil {
			live, err = w.applier.Client.Get(ctx, w.resource, w.item.Namespace, w.item.Name, kube.Whole)
			if err != nil {
				return err
			}
		}
		if live == nil {
			err = w.createNew(ctx)
		} else {
			err = w.update(ctx, live)
		}
		if !isRace(err) {
			return err
		}
		live = nil
	}
	return err
}

func isRace(err error) bool {
	return apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) && kube.IsTransient(err)
}

func (w *write) create(ctx context.Context) error {
	if w.item.Role == Patch {
		return &WaitingError{For: "the object to patch doesn't exist yet; check its kind, namespace and name"}
	}
	result, err := w.send(ctx, nil, onlyIfAbsent)
	if err != nil {
		return err
	}
	w.finish(Created, nil, result)
	return nil
}

func (w *write) update(ctx context.Context, live *kube.Object) error {
	if live.DeletionTimestamp != nil {
		finalizers := strings.Join(live.Finalizers, ", ")
		return &WaitingError{For: "it is being deleted, and is made again once it has gone; finalizers left: " + finalizers}
	}
	if mark := w.unreconciled(live.Annotations); mark != "" {
		w.outcome.Verb, w.outcome.Reason = Unchanged, "it is marked "+mark
		return nil
	}
	ours := w.item.Role == Owned && OwnerOf(live) == w.applier.Owner
	if !ours && w.item.Role != Patch && w.applier.Claim != nil {
		if err := w.applier.Claim(ctx, &w.item.Wanted, live); err != nil {
			return err
		}
	}
	if w.item.Repair || patchedByOthers(live, w.manager) {
		if err := w.keepOthersFields(live); err != nil {
			return err
		}
	}
	var err error
	w.edit, err = w.planEdit(ctx, live, w.applier.Method == ClientSide || w.annotatedEntries(live) != nil)
	if err != nil {
		return err
	}
	// A replacement must not carry over the fields of a former deployer either.
	live = w.edit.takenOver()
	if w.edit.endsHeadless() {
		return w.replace(ctx, live, "spec.clusterIP")
	}
	// The claim was judged on this version of the object, and on no other.
	condition := live.ResourceVersion
	if ours {
		condition = ""
	}
	result, err := w.sendGuarded(ctx, live, condition)
	if fixed := immutableFields(err); fixed != "" && w.item.Role != Patch {
		return w.replace(ctx, live, fixed)
	}
	if apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict) {
		return errors.New(strings.ReplaceAll(err.Error(), "\n", " ") + "; undo that edit, or set forceConflicts: true")
	}
	if err != nil {
		return err
	}
	verb := Updated
	if !w.applier.DryRun && result.ResourceVersion == live.ResourceVersion || w.applier.DryRun && sameContent(live, result) {
		verb = Unchanged
	}
	w.warnOfIgnored(ctx, w.edit, result)
	w.finish(verb, live, result)
	w.deleteStuckPods(ctx, result)
	return nil
}

func (w *write) finish(verb Verb, before, result *kube.Object) {
	w.outcome.Verb = verb
	w.outcome.Fields = fields.Fingerprint(result.ManagedFields, w.manager)
	if w.applier.DryRun {
		w.outcome.Before, w.outcome.After = before, result
	}
	if !w.applier.DryRun {
		for _, r := range Defines(&w.item.Wanted) {
			w.applier.Client.Kinds.Expect(r)
		}
	}
	if w.item.Role == Owned {
		w.applier.wrote(w.resource, w.item.Ref, result)
	}
}

// send writes the body, and sees to it that there is a record of its fields.
func (w *write) send(ctx context.Context, live *kube.Object, condition string) (*kube.Object, error) {
	result, err := w.sendBody(ctx, live, condition)
	if err != nil || w.applier.DryRun || !w.isUntracked(result) {
		return result, err
	}
	return w.recordFields(ctx, result)
}

// sendBody writes by the owner's method, or by a plain create or patch where
// server-side apply refuses what k3s and Helm 3 accept.
func (w *write) sendBody(ctx context.Context, live *kube.Object, condition string) (*kube.Object, error) {
	if live != nil {
		return w.change(ctx, w.edit, condition)
	}
	if w.applier.Method != ClientSide {
		result, err := w.apply(ctx, applyOptions{condition: condition})
		if !w.fallsBack(err) {
			return result, err
		}
	}
	data, err := w.body.encode("")
	if err != nil {
		return nil, err
	}
	return w.applier.Client.Call(ctx, w.request(http.MethodPost, "", data), w.detail())
}

// applyOptions add to what the applier's settings ask for.
type applyOptions struct {
	// condition, if not empty, is the resourceVersion that the object must have.
	condition     string
	force, dryRun bool
}

// apply sends the body as a server-side apply.
func (w *write) apply(ctx context.Context, options applyOptions) (*kube.Object, error) {
	data, err := w.body.encode(options.condition)
	if err != nil {
		return nil, err
	}
	req := w.request(http.MethodPatch, w.item.Name, data)
	req.ContentType = string(types.ApplyPatchType)
	// On an apply it only finds duplicate keys, by parsing the body a second
	// time. Ours has none, and unknown fields are refused all the same.
	req.Query.Set("fieldValidation", metav1.FieldValidationIgnore)
	if w.applier.Method == Force || options.force {
		req.Query.Set("force", "true")
	}
	if options.dryRun {
		req.Query.Set("dryRun", metav1.DryRunAll)
	}
	return w.applier.Client.Call(ctx, req, w.detail())
}

// fallsBack reports, with a warning, that an apply's error calls for a plain create or patch.
func (w *write) fallsBack(err error) bool {
	cause := strictRefusal(err)
	if cause == "" || w.item.Role == Patch {
		return false
	}
	w.outcome.ClientSide = true
	w.warn("applied by a plain patch, as server-side apply refuses it: " + withoutSecrets(&w.item.Wanted, errors.New(cause)).Error())
	return true
}

func (w *write) request(method, name string, data []byte) kube.Request {
	query := url.Values{"fieldManager": {w.manager}}
	if w.applier.DryRun {
		query.Set("dryRun", metav1.DryRunAll)
	}
	return kube.Request{Method: method, Path: w.resource.Path(w.item.Namespace, name), Query: query, Body: data}
}

func (w *write) detail() kube.Detail {
	if w.applier.DryRun {
		return kube.Whole
	}
	return Detail(w.resource)
}

// strictSigns are the API server's words for what only server-side apply refuses.
var strictSigns = []string{
	"duplicate entries for key",
	"field not declared in schema",
	"associative list with keys has an element that omits key field",
	"associative list with keys may not have a null element",
	`Invalid value: "null"`,
}

// strictRefusal returns the cause if err is server-side apply being stricter
// than a create would be.
func strictRefusal(err error) string {
	var status *apierrors.StatusError
	if !errors.As(err, &status) || kube.IsFromWebhook(err) {
		return ""
	}
	message := status.ErrStatus.Message
	if status.ErrStatus.Code == http.StatusUnsupportedMediaType {
		return "its API doesn't support it"
	}
	for _, sign := range strictSigns {
		if strings.Contains(message, sign) {
			if _, cause, ok := strings.Cut(message, "): "); ok {
				message = cause
			}
			return strings.Join(strings.Fields(message), " ")
		}
	}
	return ""
}
