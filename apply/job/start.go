package job

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
)

const (
	defaultScheduleTimeout = time.Minute
	// refusedGrace is how long a pod may be refused, by admission or by the scheduler, before that is news.
	refusedGrace = 2 * time.Second
	// slowGrace is the same for a pod that may only be slow, as with a large image.
	slowGrace = 30 * time.Second
)

// startWatcher tells of a Job's pod until it runs.
type startWatcher struct {
	runner Runner
	job    *kube.Object
	spec   Spec

	told    string
	started bool
	// refusal is why the Job controller could not make a pod, as last read at refusalRead.
	refusal     string
	refusalRead time.Time
}

func (w *startWatcher) running(ctx context.Context) {
	if !w.started || w.told != "" {
		w.started = true
		w.tell(ctx, "")
	}
}

// pending returns an error once the pod, which is zero if there is none, has had its time.
func (w *startWatcher) pending(ctx context.Context, pod podState, waited time.Duration) error {
	if pod.exists {
		w.refusal = ""
	} else if waited > refusedGrace && time.Since(w.refusalRead) > slowGrace/3 {
		w.refusal, w.refusalRead = w.runner.refusal(ctx, w.job), time.Now()
	}
	why, grace := obstacle(kube.Key{Namespace: w.job.Namespace, Name: w.job.Name}, w.spec.Bootstrap, pod, w.refusal)
	if waited > w.spec.Timeout || !pod.placed && waited > cmp.Or(w.spec.ScheduleTimeout, defaultScheduleTimeout) {
		return &object.WaitingError{For: why}
	}
	if waited < grace {
		why = ""
	}
	if why != w.told {
		w.tell(ctx, why)
	}
	return nil
}

func (w *startWatcher) tell(ctx context.Context, why string) {
	w.told = why
	if w.spec.OnWait != nil {
		w.spec.OnWait(ctx, why)
	}
}

// obstacle words why a Job's pod has not started, and says how long that may last before it is news.
// The pod's name is left out, or each attempt would look like a new fault.
func obstacle(job kube.Key, bootstrap bool, pod podState, refusal string) (why string, grace time.Duration) {
	orBootstrap := ", and set bootstrap: true if the cluster's network depends on this chart"
	if bootstrap {
		orBootstrap = ""
	}
	subject := "the pod of Job " + job.Name
	unschedulable := pod.reason == corev1.PodReasonUnschedulable
	switch {
	case refusal != "":
		return fmt.Sprintf("%s can't be made: %s; create or allow what the message names", subject, refusal), refusedGrace
	case unschedulable && pod.onControlPlane:
		return fmt.Sprintf("%s fits no node: %s; give it a node with the label %s, which bootstrap: true needs; "+
			"for a node that runs the API server, that is kubectl label node NAME %[3]s=true", subject, pod.why, controlPlane), refusedGrace
	case unschedulable:
		return fmt.Sprintf("%s fits no node: %s; check kubectl describe nodes%s", subject, pod.why, orBootstrap), refusedGrace
	}
	return fmt.Sprintf("%s has not started: %s; check kubectl --namespace %s describe pods --selector job-name=%s%s",
		subject, cmp.Or(pod.why, "no node has run it"), job.Namespace, job.Name, orBootstrap), slowGrace
}

// refusal is why the Job controller could not make a pod, such as a quota.
func (r Runner) refusal(ctx context.Context, job *kube.Object) string {
	selector := "reason=FailedCreate,involvedObject.uid=" + string(job.UID)
	events, err := r.Client.List(ctx, kube.Selection{Resource: kube.Events, Namespace: job.Namespace, Fields: selector})
	var event corev1.Event
	if err != nil || len(events) == 0 || events[len(events)-1].Into(&event) != nil {
		return ""
	}
	if _, cause, ok := strings.Cut(event.Message, " is forbidden: "); ok {
		return cause // What goes before it names the pod.
	}
	return event.Message
}
