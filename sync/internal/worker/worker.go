// Package worker carries out one operation on a release: in the daemon, in a
// Job's pod, or as a dry run.
package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/apply/slots"
	"keelson.io/keelson/apply/undo"
	"keelson.io/keelson/source/chart"
	"keelson.io/keelson/source/chart/render"
)

// maxUnknownValues bounds how many misspelt values a warning names.
const maxUnknownValues = 10

// Task is one operation on a release, as plain data. Jobs read its JSON.
type Task struct {
	Target  release.Target  `json:"target"`
	Options release.Options `json:"options"`
	// Decision is empty for an uninstall.
	Decision release.Decision `json:"decision"`
	// Integers and Patches are as in render.Input.
	Integers []string `json:"integers,omitempty"`
	Patches  []string `json:"patches,omitempty"`
}

// IsUninstall reports whether the task ends the release.
func (t Task) IsUninstall() bool { return t.Decision.Action == "" }

// Worker carries out tasks in this process.
type Worker struct {
	Client    *kube.Client
	Pool      *render.Pool
	Preflight *release.PreflightCache

	// Undo, if set, takes the place of a task's.
	Undo undo.Options
	// Spares is as in release.Request.
	Spares func(ref object.Ref, data bool) string

	// DryRun keeps no write.
	DryRun bool
	// DeletedEarlier, which only a dry run may set, is true of the objects that
	// earlier steps would have deleted, and that the cluster therefore still has.
	DeletedEarlier func(object.Ref) bool
	// ComingAPIs, which only a dry run may set, are those that charts see beside the cluster's.
	ComingAPIs []string

	// OnRecord, OnApply and OnRender may be nil. They are told of each of Helm's
	// records and each object that is written, and of the rendered chart.
	OnRecord func(*kube.Object)
	OnApply  func(kube.Resource, object.Ref, *kube.Object)
	OnRender func(*release.Rendered)
	// Spare and WantedBy are as in release.Request.
	Spare    func(context.Context, []object.Ref) []object.Ref
	WantedBy func(object.Ref) object.Owner
}

// SpareAll is Worker.Spares outside the daemon. Only the daemon knows what the sources
// state, so it is the one to delete a leftover that takes others along.
func SpareAll(object.Ref, bool) string { return "which a source may state" }

// Store returns the records of a release.
func (w Worker) Store(target release.Target) *release.Store {
	return &release.Store{Client: w.Client, Target: target, Wrote: w.OnRecord}
}

// Request returns the task as package release takes it, with nothing to render.
func (w Worker) Request(task Task) *release.Request {
	request := &release.Request{Store: *w.Store(task.Target), Options: task.Options, DryRun: w.DryRun, Applied: w.OnApply, Ground: w.Preflight}
	request.Undo, request.Spares = cmp.Or(w.Undo, task.Options.Undo), w.Spares
	request.Spare, request.WantedBy = w.Spare, w.WantedBy
	return request
}

// Do carries out the task, which was decided on history. An uninstall or a rollback needs no archive.
func (w Worker) Do(ctx context.Context, task Task, history release.History, archive *chart.Archive) (release.Result, error) {
	switch {
	case task.IsUninstall():
		return release.Uninstall(ctx, w.Request(task), history)
	case w.DeletedEarlier != nil:
		return w.deployAfterDeletions(ctx, task, history, archive)
	}
	return w.deploy(ctx, task, history, archive)
}

// Purge deletes Helm's records of a release that has been uninstalled.
func (w Worker) Purge(ctx context.Context, target release.Target) error {
	if w.DryRun {
		return nil
	}
	return w.Store(target).Purge(ctx)
}

func (w Worker) deploy(ctx context.Context, task Task, history release.History, archive *chart.Archive) (release.Result, error) {
	request := w.Request(task)
	request.Render = func(ctx context.Context, revision int, upgrade bool) (*release.Rendered, error) {
		defer slots.Waiting(ctx)() // The render timeout may be longer than the watchdog's.
		out, err := w.Pool.Render(ctx, render.Input{
			Archive:     archive.Data,
			Values:      task.Options.Values,
			Integers:    task.Integers,
			Patches:     task.Patches,
			Name:        task.Target.Name,
			Namespace:   task.Target.Namespace,
			Revision:    revision,
			Upgrade:     upgrade,
			KubeVersion: w.Client.Kinds.ServerVersion(),
			APIVersions: w.Client.Kinds.APIs(),
			Lookup:      w.lookup,

			MoreAPIVersions: w.ComingAPIs,
		})
		if err != nil {
			return nil, err
		}
		rendered := Rendered(archive, out)
		if w.OnRender != nil {
			w.OnRender(rendered)
		}
		return rendered, nil
	}
	return release.Deploy(ctx, request, history, task.Decision)
}

// deployAfterDeletions is a dry run in which the objects that would have gone by then count as absent.
func (w Worker) deployAfterDeletions(ctx context.Context, task Task, history release.History,
	archive *chart.Archive) (release.Result, error) {
	result, err := w.deploy(ctx, task, history, archive)
	vacated := func(o object.Outcome) bool {
		var conflict *object.ConflictError
		return errors.As(o.Err, &conflict) && w.DeletedEarlier(o.Ref)
	}
	var refused *release.ObjectsError
	if errors.As(err, &refused) {
		standing := slices.DeleteFunc(slices.Clone(refused.Outcomes), vacated)
		if len(standing) > 0 {
			return result, &release.ObjectsError{Outcomes: standing}
		}
		task.Options.TakeOwnership = true
		result, err = w.deploy(ctx, task, history, archive)
	}
	for i, o := range result.Outcomes {
		if o.Before != nil && o.After != nil && w.DeletedEarlier(o.Ref) {
			reason := "once " + object.OwnerOf(o.Before).String() + " has let it go"
			result.Outcomes[i] = object.Outcome{Ref: o.Ref, Where: o.Where, Verb: object.Created, Reason: reason, After: o.After}
		}
	}
	return result, err
}

// lookup answers the template function of that name.
func (w Worker) lookup(ctx context.Context, apiVersion, kind, namespace, name string) ([]byte, error) {
	resource, err := w.Client.Kinds.Resolve(apiVersion, kind)
	var unknown *kube.UnknownKindError
	if errors.As(err, &unknown) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	body, err := w.Client.Do(ctx, kube.Request{Method: http.MethodGet, Path: resource.Path(namespace, name)})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return body, err
}

// Rendered gives a renderer's output as package release takes it.
func Rendered(archive *chart.Archive, out *render.Output) *release.Rendered {
	r := &release.Rendered{
		Chart:    release.Chart{Name: archive.Name, Version: archive.Version, Digest: archive.Digest},
		Stored:   out.Chart,
		Hooks:    out.Hooks,
		Manifest: out.Manifest,
		Notes:    out.Notes,
		CRDs:     out.CRDs,
		JSON:     out.JSON,
		LookedUp: out.LookedUp,
		Warnings: out.Warnings,
	}
	r.Missing = MissingAPIs(out.Asked)
	if unknown := out.UnknownValues; len(unknown) > 0 {
		r.Warnings = append(r.Warnings, fmt.Sprintf("chart %s has no value named %s; check the spelling and the indentation",
			archive.Name, strings.Join(unknown[:min(len(unknown), maxUnknownValues)], ", ")))
	}
	return r
}

// MissingAPIs lists, sorted, the APIs that a chart asked about in vain.
func MissingAPIs(asked map[string]bool) (missing []string) {
	for _, api := range slices.Sorted(maps.Keys(asked)) {
		if !asked[api] {
			missing = append(missing, api)
		}
	}
	return missing
}

// IsWaiting reports whether an operation's error is for want of something that is still to come.
func IsWaiting(err error) bool { return object.Outcome{}.With(err).Verb == object.Waiting }
