package release

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
)

// A record's apply_method is how Helm 4 makes the next revision unless it is told otherwise.
// k3s neither tells it nor forces conflicts, and uninstalls a release whose upgrade fails.
const (
	methodField = "apply_method"
	serverSide  = `"ssa"`
	clientSide  = `"csa"`
)

// isServerSide is false of Helm 3's records, which have no method.
func (r *record) isServerSide() bool { return string(r.fields[methodField]) == serverSide }

func (r *record) markClientSide() { r.fields[methodField] = json.RawMessage(clientSide) }

// markMethod gives a new record its method. As in Helm, a client-side release stays so until it is told otherwise.
func (o *operation) markMethod() {
	o.record.fields[methodField] = json.RawMessage(serverSide)
	last := o.past.newest
	if o.req.Method == object.ClientSide || last != nil && !last.isServerSide() && !o.req.ServerSide {
		o.record.markClientSide()
	}
}

// noteMethod marks the record client-side if server-side apply could not write the object.
func (o *operation) noteMethod(outcome object.Outcome) {
	if outcome.ClientSide && o.decision.Writes() {
		o.record.markClientSide()
	}
}

// HandBack readies a release for k3s. If an unforced server-side apply would now fail,
// as it does after an edit by hand, the newest record is marked client-side.
func HandBack(ctx context.Context, r *Request) error {
	history, err := r.History(ctx)
	newest := history.Newest()
	if err != nil || r.DryRun || !newest.Ours() || !newest.Deployed() {
		return err
	}
	rec, err := r.load(ctx, newest.Number)
	var corrupt *CorruptError
	if errors.As(err, &corrupt) {
		return nil
	}
	if err != nil || !rec.isServerSide() {
		return err
	}
	parts, _ := parseManifest(r.Client.Kinds, rec.manifest, "", r.Namespace) // What can't be parsed was never applied.
	objects := len(parts)
	for _, hook := range rec.hooks {
		more, _ := parseManifest(r.Client.Kinds, hook.Manifest, hook.Path, r.Namespace)
		parts = append(parts, more...)
	}
	errs := make([]error, len(parts))
	object.Parallel(len(parts), func(i int) {
		errs[i] = r.tryServerSide(ctx, parts[i].Wanted)
		// Helm makes a hook anew, so an earlier one is not in its way.
		if i >= objects && (apierrors.IsConflict(errs[i]) || apierrors.IsInvalid(errs[i])) {
			errs[i] = nil
		}
	})
	if i := slices.IndexFunc(errs, isOutage); i >= 0 {
		return errs[i]
	}
	if !slices.ContainsFunc(errs, func(err error) bool { return err != nil }) {
		return nil
	}
	rec.markClientSide()
	return r.save(ctx, rec, rec.Status, rec.info.Description)
}

// tryServerSide is a dry run of the request that Helm 4 would make, with none of the applier's remedies.
func (r *Request) tryServerSide(ctx context.Context, w object.Wanted) error {
	resource, err := r.Client.Kinds.Resolve(w.APIVersion, w.Kind)
	if err != nil || w.Name == "" {
		return err
	}
	query := url.Values{"fieldManager": {r.owner().Manager()}, "dryRun": {metav1.DryRunAll}}
	_, err = r.Client.Do(ctx, kube.Request{Method: http.MethodPatch, Path: resource.Path(w.Namespace, w.Name), Query: query,
		ContentType: string(types.ApplyPatchType), Body: w.JSON})
	return err
}

func isOutage(err error) bool { return kube.IsTransient(err) && !kube.IsFromWebhook(err) }
