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

// hooksFor returns an event's hooks in the order to run them.
func (o *operation) hooksFor(event helm.HookEvent) []parsedHook {
	var hooks []parsedHook
	for _, hook := range o.record.hooks {
		if slices.Contains(hook.Events, event) && !o.req.SkipHooks {
			// A hook that doesn't parse fails when its turn comes.
			parts, _ := parseManifest(o.req.Client.Kinds, hook.Manifest, hook.Path, o.req.Namespace)
			hooks = append(hooks, parsedHook{Hook: hook, parts: parts})
		}
	}
	return orderHooks(hooks)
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
		run := hookRun{Hook: hook.Hook, event: event, place: place}
		err := o.runHook(ctx, &run, running)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		o.copyOutput(ctx, run, err)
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
	parts, err := parseManifest(o.req.Client.Kinds, run.Manifest, run.Path, o.req.Namespace)
	if err != nil {
		return err
	}
	// What runs is made last, since it may need the other items of a List.
	slices.SortStableFunc(parts, func(a, b part) int { return cmp.Compare(a.Stage(), b.Stage()) })
	if running != nil && run.place < running.Place {
		run.made = namedRefs(parts)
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
	fail := func(ref object.Ref, where string, err error) error {
		// Whichever request the deadline cut short, the hook is to blame and not the network.
		if errors.Is(context.Cause(ctx), errHookTimeout) {
			err = fmt.Errorf("not finished after %s; raise spec.timeout, or run keelson doctor to see why", o.req.Timeout)
		}
		ref.Name = cmp.Or(ref.Name, "(generated name)")
		return &ObjectsError{Outcomes: []object.Outcome{object.Outcome{Ref: ref, Where: where}.With(err)}}
	}
	if running.isOf(run, parts) {
		run.made = append(slices.DeleteFunc(namedRefs(parts), func(ref object.Ref) bool { return ref == running.Ref }), running.Ref)
		parts = nil
	}
	// As in Helm, all of a List is made before any of it is waited for.
	for _, p := range parts {
		if err := o.makeHookObject(ctx, run, p.Wanted); err != nil {
			return fail(p.Ref, p.Where, err)
		}
	}
	for _, ref := range run.made {
		if err := o.await(ctx, run, ref); err != nil {
			return fail(ref, run.Path, err)
		}
	}
	return nil
}

// isOf reports whether the hook is the one that an interrupted attempt was waiting for.
func (a *awaited) isOf(run *hookRun, parts []part) bool {
	return a != nil && a.Place == run.place && slices.ContainsFunc(parts, func(p part) bool { return p.Ref == a.Ref || p.Name == "" })
}

func namedRefs(parts []part) (refs []object.Ref) {
	for _, p := range parts {
		if p.Name != "" {
			refs = append(refs, p.Ref)
		}
	}
	return refs
}

var errHookTimeout = errors.New("the hook's time is up")

// await waits for the end of an object that runs, having recorded that it does.
func (o *operation) await(ctx context.Context, run *hookRun, ref object.Ref) error {
	if !runs(ref) {
		return nil
	}
	if o.decision.Writes() {
		o.record.note.Awaited = &awaited{Event: run.event, Place: run.place, Ref: ref}
		if err := o.savePending(ctx); err != nil {
			return err
		}
	}
	slots.Yield(ctx)
	return o.req.Client.Until(ctx, runner(ref), ref.Namespace, ref.Name, func(live *kube.Object) (bool, error) {
		return hookEnded(ref, live)
	})
}

func (o *operation) makeHookObject(ctx context.Context, run *hookRun, w object.Wanted) error {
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
	if live != nil {
		if err := o.claim(ctx, &w, live); err != nil {
			return err
		}
		// Where Helm would fail on what an earlier attempt left, we go on.
		if runs(w.Ref) || slices.Contains(run.DeletePolicies, helm.HookBeforeHookCreation) && !w.Is(kube.CRDs) {
			if err := o.clearForHook(ctx, resource, w.Ref, live); err != nil {
				return err
			}
		}
	}
	item := object.Item{Wanted: w, Role: object.Unmarked, New: live == nil}
	if o.decision.Writes() && o.states(w.Ref) {
		item.Role = object.Owned // The manifest has the same object, which must stay the release's.
	}
	outcome := o.applier.Apply(ctx, item)
	if outcome.Err != nil {
		return outcome.Err
	}
	o.noteMethod(outcome)
	run.made = append(run.made, w.Ref)
	o.past.madeHooks[w.Ref] = true
	if !slices.Contains(o.record.note.MadeHooks, w.Ref) {
		o.record.note.MadeHooks = append(o.record.note.MadeHooks, w.Ref)
	}
	return nil
}

func (o *operation) clearForHook(ctx context.Context, resource kube.Resource, ref object.Ref, live *kube.Object) error {
	outcome := o.applier.Delete(ctx, ref, object.Deletion{Proven: true, Dependents: runs(ref)})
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
