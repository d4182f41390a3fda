package release

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	helm "helm.sh/helm/v3/pkg/release"
	helmtime "helm.sh/helm/v3/pkg/time"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/slots"
)

// hooksFor returns an event's hooks in Helm's order.
func (o *operation) hooksFor(event helm.HookEvent) []*helm.Hook {
	var hooks []*helm.Hook
	for _, hook := range o.record.hooks {
		if slices.Contains(hook.Events, event) && !o.req.SkipHooks {
			hooks = append(hooks, hook)
		}
	}
	slices.SortStableFunc(hooks, func(a, b *helm.Hook) int { return cmp.Or(cmp.Compare(a.Weight, b.Weight), cmp.Compare(a.Name, b.Name)) })
	return hooks
}

// hookRun is a hook and the objects that it made.
type hookRun struct {
	*helm.Hook
	event helm.HookEvent
	// place is the hook's among those of its event.
	place int
	made  []object.Ref
}

// awaited is the Job or Pod that a revision waits for. After an interruption
// the wait goes on, since a migration may not survive being started over.
type awaited struct {
	Event helm.HookEvent `json:"event"`
	Place int            `json:"place"`
	Ref   object.Ref     `json:"object"`
}

func (o *operation) runHooks(ctx context.Context, event helm.HookEvent) error {
	if o.req.DryRun {
		for _, hook := range o.hooksFor(event) {
			o.result.Hooks = append(o.result.Hooks, fmt.Sprintf("%s %s %s", event, hook.Kind, hook.Name))
		}
		return nil
	}
	running, err := o.stillRunning(ctx, event)
	if err != nil {
		return err
	}
	var succeeded []hookRun
	for place, hook := range o.hooksFor(event) {
		if len(hook.DeletePolicies) == 0 {
			hook.DeletePolicies = []helm.HookDeletePolicy{helm.HookBeforeHookCreation}
		}
		run := hookRun{Hook: hook, event: event, place: place}
		err := o.runHook(ctx, &run, running)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err != nil {
			err = o.withExit(ctx, run, err)
			// The hook's own failure is the one to report.
			_ = o.cleanUp(ctx, []hookRun{run}, helm.HookFailed)
			_ = o.cleanUp(ctx, succeeded, helm.HookSucceeded)
			return fmt.Errorf("%s hook: %w", event, err)
		}
		succeeded = append(succeeded, run)
	}
	slices.Reverse(succeeded)
	return o.cleanUp(ctx, succeeded, helm.HookSucceeded)
}

// stillRunning returns what an interrupted attempt was waiting for, if it is still there.
func (o *operation) stillRunning(ctx context.Context, event helm.HookEvent) (*awaited, error) {
	running := o.record.note.Awaited
	if running == nil || running.Event != event {
		return nil, nil
	}
	live, err := o.req.Client.Get(ctx, runner(running.Ref), running.Ref.Namespace, running.Ref.Name, kube.MetadataOnly)
	if live == nil || live.DeletionTimestamp != nil {
		return nil, err
	}
	return running, nil
}

// runner is the resource of a hook that runs.
func runner(ref object.Ref) kube.Resource {
	if ref.Is(kube.Pods) {
		return kube.Pods
	}
	return kube.Jobs
}

func (o *operation) runHook(ctx context.Context, run *hookRun, running *awaited) (err error) {
	parts, err := parseManifest(o.req.Client.Kinds, run.Manifest, run.Path, o.req.Namespace, nil)
	if err != nil {
		return err
	}
	if running != nil && run.place < running.Place {
		for _, p := range parts {
			if p.Name != "" {
				run.made = append(run.made, p.Ref)
			}
		}
		return nil
	}
	run.LastRun = helm.HookExecution{StartedAt: helmtime.Time{Time: o.req.Client.Now()}, Phase: helm.HookPhaseRunning}
	defer func() {
		o.record.note.Awaited = nil
		run.LastRun.CompletedAt.Time = o.req.Client.Now()
		run.LastRun.Phase = helm.HookPhaseSucceeded
		if err != nil {
			run.LastRun.Phase = helm.HookPhaseFailed
		}
	}()
	ctx, cancel := context.WithTimeoutCause(ctx, o.req.Timeout, errHookTimeout)
	defer cancel()
	for _, p := range parts {
		if running != nil && run.place == running.Place && len(parts) == 1 {
			run.made = append(run.made, running.Ref)
			err = o.await(ctx, running.Ref)
		} else {
			err = o.runHookObject(ctx, run, p.Wanted)
		}
		// Whichever request the deadline cut short, the hook is to blame and not the network.
		if err != nil && errors.Is(context.Cause(ctx), errHookTimeout) {
			err = fmt.Errorf("not finished after %s; raise spec.timeout, or run keelson doctor to see why", o.req.Timeout)
		}
		if err != nil {
			p.Name = cmp.Or(p.Name, "(generated name)")
			return &ObjectsError{Outcomes: []object.Outcome{object.Outcome{Ref: p.Ref, Where: p.Where}.With(err)}}
		}
	}
	return nil
}

var errHookTimeout = errors.New("the hook's time is up")

func (o *operation) await(ctx context.Context, ref object.Ref) error {
	slots.Yield(ctx)
	return o.req.Client.Until(ctx, runner(ref), ref.Namespace, ref.Name, func(live *kube.Object) (bool, error) {
		return hookEnded(ref, live)
	})
}

func (o *operation) runHookObject(ctx context.Context, run *hookRun, w object.Wanted) error {
	resource, err := o.req.Client.Kinds.ResolveSoon(ctx, w.APIVersion, w.Kind)
	if err != nil {
		return err
	}
	if w.Name == "" {
		if err := generateName(&w); err != nil {
			return err
		}
	}
	live, err := o.req.Client.Get(ctx, resource, w.Namespace, w.Name, kube.MetadataOnly)
	if err != nil {
		return err
	}
	runs := w.Is(kube.Jobs) || w.Is(kube.Pods)
	if live != nil {
		if err := o.claim(ctx, &w, live); err != nil {
			return err
		}
		// Where Helm would fail on what an earlier attempt left, we go on.
		if runs || slices.Contains(run.DeletePolicies, helm.HookBeforeHookCreation) && !w.Is(kube.CRDs) {
			if err := o.clearForHook(ctx, resource, w.Ref, live, runs); err != nil {
				return err
			}
		}
	}
	outcome := o.applier.ApplyAll(ctx, []object.Item{{Wanted: w, Role: object.Unmarked, New: live == nil}}, object.Stop)[0]
	if outcome.Err != nil {
		return outcome.Err
	}
	run.made = append(run.made, w.Ref)
	if !runs {
		return nil
	}
	if o.decision.Writes() {
		o.record.note.Awaited = &awaited{Event: run.event, Place: run.place, Ref: w.Ref}
		if err := o.savePending(ctx); err != nil {
			return err
		}
	}
	return o.await(ctx, w.Ref)
}

func (o *operation) clearForHook(ctx context.Context, resource kube.Resource, ref object.Ref, live *kube.Object, runs bool) error {
	outcome := o.applier.Delete(ctx, ref, object.Deletion{Proven: true, Dependents: runs})
	if outcome.Verb == object.Held {
		o.warn(fmt.Sprintf("%s: this hook was updated in place and not made anew, since %v; to allow that, annotate it %s=true",
			ref, outcome.Err, object.AllowDeleteAnnotation))
		return nil
	}
	if outcome.Err != nil {
		return outcome.Err
	}
	slots.Yield(ctx)
	return o.req.Client.Gone(ctx, resource, live)
}

func (o *operation) cleanUp(ctx context.Context, runs []hookRun, policy helm.HookDeletePolicy) error {
	for _, run := range runs {
		for _, ref := range run.made {
			if !slices.Contains(run.DeletePolicies, policy) || ref.Is(kube.CRDs) {
				continue
			}
			outcome := o.applier.Delete(ctx, ref, object.Deletion{Proven: true})
			if outcome.Verb == object.Held {
				o.warn(fmt.Sprintf("%s: this hook was kept, since %v; delete it by hand, or annotate it %s=true",
					ref, outcome.Err, object.AllowDeleteAnnotation))
			} else if outcome.Err != nil {
				return outcome.Problem()
			}
		}
	}
	return nil
}

// generateName names the object as the server would, since an apply needs a name.
func generateName(w *object.Wanted) error {
	var top map[string]json.RawMessage
	var meta map[string]any
	if err := json.Unmarshal(w.JSON, &top); err != nil {
		return err
	}
	if err := json.Unmarshal(top["metadata"], &meta); err != nil {
		return err
	}
	prefix, _ := meta["generateName"].(string)
	w.Name = prefix[:min(len(prefix), 58)] + rand.String(5)
	meta["name"] = w.Name
	var err error
	top["metadata"], err = json.Marshal(meta)
	if err == nil {
		w.JSON, err = json.Marshal(top)
	}
	return err
}

// hookEnded judges a Job or a Pod. As in Helm, one that has gone has ended.
func hookEnded(ref object.Ref, live *kube.Object) (bool, error) {
	if live == nil {
		return true, nil
	}
	if ref.Is(kube.Pods) {
		var pod corev1.Pod
		err := live.Into(&pod)
		if pod.Status.Phase == corev1.PodFailed {
			return true, errors.New("it failed")
		}
		return pod.Status.Phase == corev1.PodSucceeded, err
	}
	var job batchv1.Job
	if err := live.Into(&job); err != nil {
		return false, err
	}
	for _, c := range job.Status.Conditions {
		if c.Status == corev1.ConditionTrue && c.Type == batchv1.JobFailed {
			return true, errors.New("it failed: " + c.Message)
		}
		if c.Status == corev1.ConditionTrue && c.Type == batchv1.JobComplete {
			return true, nil
		}
	}
	return false, nil
}
