package doctor

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"keelson.io/keelson/apply/kube"
)

// warnings returns the warning events of an object.
func (e *checker) warnings(ctx context.Context, o *kube.Object) (events []corev1.Event, err error) {
	selection := kube.Selection{Resource: kube.Events, Namespace: o.Namespace, Fields: "type=Warning,involvedObject.uid=" + string(o.UID)}
	err = e.client.Each(ctx, selection, func(o *kube.Object) error {
		events = append(events, corev1.Event{})
		return o.Into(&events[len(events)-1])
	})
	return events, err
}

// lastWarning is the message of the object's newest warning event, if it has one.
func (e *checker) lastWarning(ctx context.Context, o *kube.Object) (string, error) {
	events, err := e.warnings(ctx, o)
	return newestMessage(events), err
}

func newestMessage(events []corev1.Event) (message string) {
	var newest time.Time
	for i := range events {
		if when := lastSeen(&events[i]); !when.Before(newest) {
			newest, message = when, events[i].Message
		}
	}
	return message
}

// lastSeen allows for both APIs of events, which keep the time in different fields.
func lastSeen(event *corev1.Event) time.Time {
	if event.Series != nil {
		return event.Series.LastObservedTime.Time
	}
	return cmp.Or(event.LastTimestamp.Time, event.EventTime.Time, event.CreationTimestamp.Time)
}

// standing leaves out the warnings that the pod has since got past.
func standing(events []corev1.Event, p *corev1.Pod) []corev1.Event {
	progress := []time.Time{{}}
	for _, c := range p.Status.Conditions {
		if c.Status == corev1.ConditionTrue {
			progress = append(progress, c.LastTransitionTime.Time)
		}
	}
	for _, c := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
		if running := c.State.Running; running != nil {
			progress = append(progress, running.StartedAt.Time)
		}
	}
	since := slices.MaxFunc(progress, time.Time.Compare)
	return slices.DeleteFunc(events, func(event corev1.Event) bool {
		// Times are whole seconds, so they don't show that a pod which has a node was scheduled later.
		return event.Reason == "FailedScheduling" && p.Spec.NodeName != "" || lastSeen(&event).Before(since)
	})
}
