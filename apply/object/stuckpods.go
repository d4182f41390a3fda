package object

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/slots"
)

// observeTimeout bounds the wait for the StatefulSet controller to see a new template.
const observeTimeout = 15 * time.Second

// deleteStuckPods lets a StatefulSet's rolling update go on. Its controller replaces no pod while one is
// unready, so neither a rollback nor a correction would ever reach the pod that a bad template broke.
func (w *write) deleteStuckPods(ctx context.Context, result *kube.Object) {
	var set appsv1.StatefulSet
	if !isStatefulSet(w.item.Ref) || w.applier.DryRun || w.item.Role != Owned || result.Into(&set) != nil || !waitsForPods(&set) {
		return
	}
	stuck, err := w.findStuckPods(ctx, &set)
	for _, pod := range stuck {
		if refusal := w.deleteIfUnready(ctx, pod); refusal != nil {
			err = refusal
		}
	}
	if err != nil {
		w.warn(fmt.Sprintf("if an unready pod keeps the new template from rolling out, delete that pod; Keelson could not: %v", err))
	}
}

// waitsForPods is true of a set whose controller would update a pod, were all of them ready.
func waitsForPods(set *appsv1.StatefulSet) bool {
	return set.Spec.UpdateStrategy.Type == appsv1.RollingUpdateStatefulSetStrategyType && set.Status.ReadyReplicas < set.Status.Replicas
}

func (w *write) findStuckPods(ctx context.Context, written *appsv1.StatefulSet) ([]*corev1.Pod, error) {
	selector, err := metav1.LabelSelectorAsSelector(written.Spec.Selector)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, observeTimeout)
	defer cancel()
	slots.Yield(ctx)
	// Until the controller has seen the write, it would make the pod again from the old template.
	var set appsv1.StatefulSet
	err = w.applier.Client.Until(ctx, w.resource, written.Namespace, written.Name, func(o *kube.Object) (bool, error) {
		set = appsv1.StatefulSet{}
		if o == nil {
			return true, nil
		}
		err := o.Into(&set)
		return set.Status.ObservedGeneration >= set.Generation, err
	})
	if err != nil || !waitsForPods(&set) {
		return nil, err
	}
	var stuck []*corev1.Pod
	pods := kube.Selection{Resource: kube.Pods, Namespace: set.Namespace, Labels: selector.String()}
	err = w.applier.Client.Each(ctx, pods, func(o *kube.Object) error {
		pod := &corev1.Pod{}
		if err := o.Into(pod); err != nil {
			return err
		}
		if isStuck(&set, pod) {
			stuck = append(stuck, pod)
		}
		return nil
	})
	return stuck, err
}

// deleteIfUnready leaves to the controller a pod that has since become ready.
func (w *write) deleteIfUnready(ctx context.Context, pod *corev1.Pod) error {
	var err error
	for range maxAttempts {
		options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.UID, ResourceVersion: &pod.ResourceVersion}}
		err = w.applier.Client.Delete(ctx, kube.Pods, pod.Namespace, pod.Name, options)
		if !isRace(err) {
			return err
		}
		live, err := w.applier.Client.Get(ctx, kube.Pods, pod.Namespace, pod.Name, kube.Whole)
		if live == nil || live.UID != pod.UID {
			return err
		}
		pod = &corev1.Pod{}
		if err := live.Into(pod); err != nil || kube.IsPodReady(pod) {
			return err
		}
	}
	return err
}

// isStuck is true of an unready pod that the update would replace anyway, and that is not worth waiting for.
// A pod of the last revision that rolled out may only be slow, as a database in recovery is, so it must show a fault.
func isStuck(set *appsv1.StatefulSet, pod *corev1.Pod) bool {
	revision := pod.Labels[appsv1.ControllerRevisionHashLabelKey]
	if !metav1.IsControlledBy(pod, set) || pod.DeletionTimestamp != nil || kube.IsPodReady(pod) || revision == set.Status.UpdateRevision {
		return false
	}
	return !isBelowPartition(set, pod) && (revision != set.Status.CurrentRevision || showsFault(&pod.Status))
}

func isBelowPartition(set *appsv1.StatefulSet, pod *corev1.Pod) bool {
	first := 0
	if update := set.Spec.UpdateStrategy.RollingUpdate; update != nil && update.Partition != nil {
		first = int(*update.Partition)
	}
	if set.Spec.Ordinals != nil {
		first += int(set.Spec.Ordinals.Start)
	}
	ordinal, err := strconv.Atoi(strings.TrimPrefix(pod.Name, set.Name+"-"))
	return err != nil || ordinal < first
}

// showsFault is true of a pod that fits no node, or has a container that crashes or can't start.
func showsFault(status *corev1.PodStatus) bool {
	unschedulable := func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable
	}
	fails := func(c corev1.ContainerStatus) bool {
		if waiting := c.State.Waiting; waiting != nil {
			return waiting.Reason != "ContainerCreating" && waiting.Reason != "PodInitializing"
		}
		return c.State.Terminated != nil && c.State.Terminated.ExitCode != 0
	}
	return slices.ContainsFunc(status.Conditions, unschedulable) ||
		slices.ContainsFunc(slices.Concat(status.InitContainerStatuses, status.ContainerStatuses), fails)
}
