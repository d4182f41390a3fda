package kube

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestASchedulerMessageEndsWithItsReason(t *testing.T) {
	const reason = "0/1 nodes are available: 1 Insufficient cpu."
	for _, rest := range []string{"", " preemption: no victims", " no new claims to deallocate, preemption: no victims"} {
		if got := SchedulerMessage(corev1.PodCondition{Message: reason + rest}); got != reason {
			t.Errorf("got %q", got)
		}
	}
}
