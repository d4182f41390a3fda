package charts

import (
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
	"keelson.io/keelson/source/chart"
	"keelson.io/keelson/source/chart/render"
)

// Task is one operation on a release, as plain data.
type Task struct {
	Target  release.Target  `json:"target"`
	Options release.Options `json:"options"`
	// Decision is empty for an uninstall.
	Decision release.Decision `json:"decision"`
	// Integers and Patches are as in render.Input.
	Integers []string `json:"integers,omitempty"`
	Patches  []string `json:"patches,omitempty"`
}

func (t Task) isUninstall() bool { return t.Decision.Action == "" }

// Worker carries out tasks in this process.
type Worker struct {
	Client *kube.Client
	Pool   *render.Pool
	Ground *release.PreflightCache
	DryRun bool
	// Recorded and Applied, if set, are told of each write.
	Recorded func(*kube.Object)
	Applied  func(kube.Resource, object.Ref, *kube.Object)
}

func (w Worker) request(task Task) *release.Request {
	return &release.Request{Store: release.Store{Client: w.Client, Target: task.Target, Wrote: w.Recorded},
		Options: task.Options, DryRun: w.DryRun, Applied: w.Applied, Ground: w.Ground}
}

// Do carries out the task, which was decided on history. An uninstall or a
// rollback needs no archive.
func (w Worker) Do(ctx context.Context, task Task, history release.History, archive *chart.Archive) (release.Result, error) {
	request := w.request(task)
	if task.isUninstall() {
		return release.Uninstall(ctx, request, history)
	}
	request.Render = func(ctx context.Context, revision int, upgrade bool) (*release.Rendered, error) {
		defer slots.Waiting(ctx)() // The render timeout may be longer than the watchdog's.
		out, err := w.Pool.Render(ctx, render.Input{Archive: archive.Data, Values: task.Options.Values, Integers: task.Integers, Patches: task.Patches,
			Name: task.Target.Name, Namespace: task.Target.Namespace, Revision: revision, Upgrade: upgrade,
			KubeVersion: w.Client.Kinds.ServerVersion(), APIVersions: w.Client.Kinds.APIs(), Lookup: w.lookup})
		if err != nil {
			return nil, err
		}
		return rendered(archive, out), nil
	}
	return release.Deploy(ctx, request, history, task.Decision)
}

func rendered(archive *chart.Archive, out *render.Output) *release.Rendered {
	r := &release.Rendered{Chart: release.Chart{Name: archive.Name, Version: archive.Version, Digest: archive.Digest},
		Stored: out.Chart, Hooks: out.Hooks, Manifest: out.Manifest, Notes: out.Notes, CRDs: out.CRDs, LookedUp: out.LookedUp, Warnings: out.Warnings}
	for _, api := range slices.Sorted(maps.Keys(out.Asked)) {
		if !out.Asked[api] {
			r.Missing = append(r.Missing, api)
		}
	}
	if unknown := out.UnknownValues; len(unknown) > 0 {
		r.Warnings = append(r.Warnings, fmt.Sprintf("chart %s has no value named %s; check the spelling and the indentation",
			archive.Name, strings.Join(unknown[:min(len(unknown), 10)], ", ")))
	}
	return r
}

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

func (p *pass) worker(target release.Target) Worker {
	owner := object.Owner{Release: target.Key()}
	return Worker{Client: p.Client.As(p.status.User), Pool: p.Pool, Ground: &p.ground, Recorded: p.histories.mirror(target.Driver).Put,
		Applied: func(_ kube.Resource, ref object.Ref, result *kube.Object) { p.Keeper.Tracker.Wrote(owner, ref, result) }}
}
