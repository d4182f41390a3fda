package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"keelson.io/keelson/apply/kube"
)

// causeInPod returns no cause for a pod that works or has succeeded.
func (e *checker) causeInPod(ctx context.Context, o owner, live *kube.Object) (cause, error) {
	p := &corev1.Pod{}
	if err := live.Into(p); err != nil || p.Status.Phase == corev1.PodSucceeded {
		return cause{}, err
	}
	for _, c := range p.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse && p.Spec.NodeName == "" {
			return e.nodes.causeOfUnschedulable(p, kube.SchedulerMessage(c), o.place), nil
		}
	}
	// What a silent kubelet last said of the containers may be long out of date.
	if c := e.nodes.causeOn(p, corev1.ConditionUnknown); c.what != "" && p.Status.Phase != corev1.PodFailed {
		return c, nil
	}
	containers := slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses)
	for _, container := range containers {
		if c := e.causeInContainer(ctx, o, p, container); c.what != "" {
			return c, nil
		}
	}
	if p.Status.Phase == corev1.PodFailed {
		return cause{what: fmt.Sprintf("pod %s failed: %s", p.Name, cmp.Or(p.Status.Message, p.Status.Reason))}, nil
	}
	if kube.IsPodReady(p) {
		return cause{}, nil
	}
	if c := e.nodes.causeOn(p, corev1.ConditionFalse); c.what != "" {
		return c, nil
	}
	events, err := e.warnings(ctx, live)
	warning := newestMessage(standing(events, p))
	if warning == "" {
		return cause{}, err
	}
	// A probe's event quotes what the container answered.
	return cause{what: fmt.Sprintf("pod %s: %s", p.Name, strings.Join(e.redactorFor(ctx, o, p)(warning), " "))}, err
}

func (e *checker) causeInContainer(ctx context.Context, o owner, p *corev1.Pod, c corev1.ContainerStatus) cause {
	who := fmt.Sprintf("container %s of pod %s", c.Name, p.Name)
	ended, previous := c.State.Terminated, false
	if waiting := c.State.Waiting; waiting != nil {
		switch waiting.Reason {
		case "ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "RegistryUnavailable":
			return cause{what: fmt.Sprintf("%s can't pull image %s: %s", who, c.Image, cmp.Or(waiting.Message, waiting.Reason)),
				fix: "correct the image's name or tag in " + o.place + "; for a private registry, add imagePullSecrets"}
		case "CreateContainerConfigError", "CreateContainerError":
			return cause{
				what: fmt.Sprintf("%s can't start: %s", who, waiting.Message),
				fix:  "create what the message names, or correct " + o.place,
			}
		}
	}
	if ended == nil && !c.Ready {
		ended, previous = c.LastTerminationState.Terminated, true
	}
	if ended == nil || ended.ExitCode == 0 && (c.RestartCount == 0 || c.Ready) {
		return cause{}
	}
	found := cause{
		what: fmt.Sprintf("%s exited with status %d", who, ended.ExitCode),
		log:  e.logTail(ctx, o, p, c.Name, previous, ended.Message),
	}
	if c.RestartCount > 0 {
		found.what = fmt.Sprintf("%s is in a crash loop, and last exited with status %d", who, ended.ExitCode)
		found.fix = fmt.Sprintf("correct what its log complains of, in %s; all of it is in %s --container %s --previous", o.place,
			kubectl(p.Namespace, "logs", p.Name), c.Name)
	}
	if ended.Reason == "OOMKilled" {
		found.what, found.fix = who+" was killed for using too much memory", "raise its resources.limits.memory in "+o.place
	}
	return found
}
