package job

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/slots"
	"keelson.io/keelson/apply/wakeup"
)

// stuckReasons are the reasons for which a container waits until someone helps.
var stuckReasons = []string{
	"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError", "CreateContainerError",
}

// Exit is how a Job's container ended.
type Exit struct {
	Code   int    `json:"exitCode"`
	Reason string `json:"reason"`
	// Message is what the pod gave to WriteReport, or else the end of its log.
	Message string `json:"message"`
}

type jobState struct {
	uid                 types.UID
	finished, suspended bool
	failure             string
}

func jobStateOf(o *kube.Object) (jobState, bool) {
	var job batchv1.Job
	err := o.Into(&job)
	state := jobState{uid: o.UID, suspended: ptr.Deref(job.Spec.Suspend, false)}
	for _, c := range job.Status.Conditions {
		if c.Status == corev1.ConditionTrue && (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed) {
			state.finished, state.failure = true, c.Message
		}
	}
	return state, err == nil
}

type podState struct {
	exists, placed, running bool
	// onControlPlane is true of a pod that only a control-plane node may run.
	onControlPlane bool
	exit           *Exit
	// reason and why say what the pod waits for.
	reason, why string
}

func podStateOf(o *kube.Object, job *kube.Object) (podState, bool) {
	var pod corev1.Pod
	if !metav1.IsControlledBy(o, job) || o.Into(&pod) != nil {
		return podState{}, false
	}
	state := podState{exists: true, placed: pod.Spec.NodeName != ""}
	state.onControlPlane = equality.Semantic.DeepEqual(pod.Spec.Affinity, controlPlaneAffinity())
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			state.reason, state.why = c.Reason, strings.TrimRight(kube.SchedulerMessage(c), ". ")
		}
	}
	for _, c := range pod.Status.ContainerStatuses {
		if c.Name != containerName {
			continue
		}
		state.running = c.State.Running != nil
		if ended := c.State.Terminated; ended != nil {
			state.exit = &Exit{Code: int(ended.ExitCode), Reason: ended.Reason, Message: ended.Message}
		}
		if waiting := c.State.Waiting; waiting != nil {
			state.reason, state.why = waiting.Reason, strings.TrimSuffix(waiting.Reason+": "+waiting.Message, ": ")
		}
	}
	return state, true
}

// watch is a Job and its pods, as they change.
type watch struct {
	job     *kube.Cache[jobState]
	pods    *kube.Cache[podState]
	changed chan struct{}
}

// watch follows the Job until ctx ends.
func (r Runner) watch(ctx context.Context, job *kube.Object) (*watch, error) {
	slots.Yield(ctx)
	context.AfterFunc(ctx, slots.Waiting(ctx)) // The Job has a deadline of its own.
	w := &watch{changed: make(chan struct{}, 1)}
	w.job = kube.NewCache(ctx, r.Client, r.selection(kube.Jobs), jobStateOf, func(kube.Change[jobState]) { wakeup.Send(w.changed) })
	w.pods = kube.NewCache(ctx, r.Client, r.selection(kube.Pods), func(o *kube.Object) (podState, bool) { return podStateOf(o, job) },
		func(kube.Change[podState]) { wakeup.Send(w.changed) })
	return w, cmp.Or(w.job.Wait(ctx), w.pods.Wait(ctx))
}

// follow returns how the Job's pod ended, or why none did.
func (r Runner) follow(ctx context.Context, job *kube.Object, spec Spec) (Exit, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	w, err := r.watch(ctx, job)
	if err != nil {
		return Exit{}, err
	}
	w.job.Put(job)
	began, start := time.Now(), startWatcher{runner: r, job: job, spec: spec}
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	for {
		var pod podState
		for _, p := range w.pods.All() {
			if p.exit != nil {
				return *p.exit, nil
			}
			if !pod.running {
				pod = p
			}
		}
		state, exists := w.job.Get(kube.Key{Namespace: job.Namespace, Name: job.Name})
		switch waited := time.Since(began); {
		case !exists || state.uid != job.UID:
			return Exit{}, &object.WaitingError{For: "Job " + job.Name + " was deleted before it ended, and is made again"}
		case state.finished:
			return r.lastExit(ctx, job, state.failure)
		case pod.running:
			began = time.Now()
			start.running(ctx)
		case slices.Contains(stuckReasons, pod.reason):
			const hint = "check --job-image and the HelmChart's security contexts"
			return Exit{}, fmt.Errorf("the pod of Job %s can't start: %s; %s", job.Name, pod.why, hint)
		default:
			if err := start.pending(ctx, pod, waited); err != nil {
				return Exit{}, err
			}
		}
		select {
		case <-w.changed:
		case <-tick.C:
		case <-ctx.Done():
			return Exit{}, context.Cause(ctx)
		}
	}
}

// Exit returns how a pod of the Job ended, or nil if none has.
func (r Runner) Exit(ctx context.Context, found Found) (*Exit, error) {
	pods, err := r.Client.List(ctx, r.selection(kube.Pods))
	for _, o := range pods {
		if pod, ok := podStateOf(o, found.object); ok && pod.exit != nil {
			return pod.exit, nil
		}
	}
	return nil, err
}

// lastExit asks past the watch of the pods, which may lag behind the Job's.
func (r Runner) lastExit(ctx context.Context, job *kube.Object, failure string) (Exit, error) {
	exit, err := r.Exit(ctx, Found{object: job})
	if exit != nil {
		return *exit, nil
	}
	return Exit{}, cmp.Or(err, fmt.Errorf("no pod of Job %s has said how it ended: %s", job.Name, cmp.Or(failure, "the pod has gone")))
}

// Await returns once the Job is not at work. If it has to wait, it calls
// waiting first.
func (r Runner) Await(ctx context.Context, found Found, waiting func()) error {
	if found.Finished {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	w, err := r.watch(ctx, found.object)
	if err != nil {
		return err
	}
	for said := false; w.atWork(found); said = true {
		if !said {
			waiting()
		}
		select {
		case <-w.changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// atWork is true while a container runs. k3s's Job also counts while it is
// about to start, but not between failures, of which it allows a thousand.
// One of ours that hasn't started has lost its chart with the daemon that made it.
func (w *watch) atWork(found Found) bool {
	pods := w.pods.All()
	if slices.ContainsFunc(pods, func(p podState) bool { return p.running }) {
		return true
	}
	state, exists := w.job.Get(kube.Key{Namespace: found.object.Namespace, Name: found.Name})
	return found.K3s && exists && !state.finished && !state.suspended && !slices.ContainsFunc(pods, func(p podState) bool {
		return p.exit != nil || p.reason == "CrashLoopBackOff" || slices.Contains(stuckReasons, p.reason)
	})
}
