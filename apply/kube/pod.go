package kube

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// IsPodReady reports whether the pod's Ready condition is true.
func IsPodReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// SchedulerMessage is the message of a PodScheduled condition without the part on preemption, which changes with every attempt.
func SchedulerMessage(c corev1.PodCondition) string {
	message, _, _ := strings.Cut(c.Message, " preemption:")
	// The scheduler lists what else it tried before preemption, with commas.
	return strings.TrimSuffix(strings.TrimSuffix(message, ","), " no new claims to deallocate")
}
