package live

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"keelson.io/keelson/apply/kube"
)

// schedulingGrace is how long a pod may fit no node before that counts as a failure. Its
// claims may be about to bind, and the pod that it replaces about to go.
const schedulingGrace = 10 * time.Second

// cause is why a pod won't work without help. The zero value is none.
type cause struct {
	// fault stays the same while the kubelet's words for it alternate.
	fault string
	text  string
	// from is when the cause begins to count, by the API server's clock.
	from time.Time
}

// causeOf judges a pod by its status.
func causeOf(pod *corev1.Pod) cause {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse && c.Reason == corev1.PodReasonUnschedulable {
			message := kube.SchedulerMessage(c)
			text := withDetail(fmt.Sprintf("pod %s fits no node (%s)", pod.Name, c.Reason), message)
			return cause{fault: c.Reason + " " + message, text: text, from: pod.CreationTimestamp.Add(schedulingGrace)}
		}
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if fault, text := faultOf(c); fault != "" {
			return cause{fault: c.Name + " " + fault, text: fmt.Sprintf("container %s of pod %s %s", c.Name, pod.Name, text)}
		}
	}
	return cause{}
}

// IsPodCause reports whether a Health's Why is a pod's cause, which the kubelet or the scheduler may yet overcome.
func IsPodCause(why string) bool {
	return strings.HasPrefix(why, "pod ") || strings.HasPrefix(why, "container ")
}

func faultOf(c corev1.ContainerStatus) (fault, text string) {
	// A kubelet may show a container as terminated for much of its backoff.
	if ended := c.State.Terminated; ended != nil && ended.ExitCode != 0 && c.RestartCount > 1 && ranBriefly(ended) {
		return crashLoop(ended)
	}
	waiting := c.State.Waiting
	if waiting == nil {
		return "", ""
	}
	switch waiting.Reason {
	case "CrashLoopBackOff":
		return crashLoop(c.LastTerminationState.Terminated)
	case "ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "RegistryUnavailable":
		return "image " + c.Image, withDetail(fmt.Sprintf("can't pull image %s (%s)", c.Image, waiting.Reason), waiting.Message)
	case "CreateContainerConfigError", "CreateContainerError", "RunContainerError":
		return waiting.Reason, withDetail(fmt.Sprintf("can't start (%s)", waiting.Reason), waiting.Message)
	}
	return "", ""
}

// ranBriefly tells a crash from the end of a long run, as at a reboot of the node.
func ranBriefly(ended *corev1.ContainerStateTerminated) bool {
	return ended.FinishedAt.Sub(ended.StartedAt.Time) < 10*time.Minute
}

func crashLoop(last *corev1.ContainerStateTerminated) (fault, text string) {
	text = "is in CrashLoopBackOff"
	if last != nil {
		text += fmt.Sprintf(", and last exited with status %d", last.ExitCode)
	}
	if last != nil && last.Reason != "" {
		text += " (" + last.Reason + ")"
	}
	return text, text
}

func withDetail(text, detail string) string { return strings.TrimSuffix(text+": "+detail, ": ") }

// podState is what is kept of a pod.
type podState struct {
	cause cause
	// unready is false for a pod that is ready, has ended or has gone.
	unready bool
}

// next returns the cause that holds after a pod's change. A crashing container runs for a
// moment at each restart, and that is no recovery until the pod is ready.
func (c cause) next(pod podState) cause {
	if pod.cause.fault == c.fault || pod.cause.fault == "" && pod.unready && strings.Contains(c.fault, "CrashLoopBackOff") {
		return c
	}
	return pod.cause
}

// firstCause picks, of the pods' causes by name, the first that counts by now. If none does, wait is how soon one will.
func firstCause(causes []cause, now time.Time) (text string, wait time.Duration) {
	for _, c := range causes {
		left := c.from.Sub(now)
		switch {
		case c.fault == "":
		case left <= 0:
			return c.text, 0
		case wait == 0 || left < wait:
			wait = left
		}
	}
	return "", wait
}
