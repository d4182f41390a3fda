package doctor

import (
	"context"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"keelson.io/keelson/apply/job"
	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/sync/status"
)

// checkJob looks at the Job that Keelson has made for a release, if there is one. The daemon
// itself reports a pod that can't start, but would wait in silence for one whose node has gone.
func (e *checker) checkJob(ctx context.Context, o owner) (found []Finding, running bool, err error) {
	if o.Health == status.Healthy {
		return nil, false, nil
	}
	chart := o.release.Key()
	jobs, err := job.Runner{Client: e.client, Chart: chart}.Find(ctx)
	if apierrors.IsForbidden(err) {
		return nil, false, nil // Only Job mode needs that right.
	}
	for _, j := range jobs {
		if j.K3s || j.Finished {
			continue
		}
		ref := object.RefOf(kube.Jobs, kube.Key{Namespace: chart.Namespace, Name: j.Name})
		pods, err := e.podsOfRunner(ctx, ref)
		if err != nil {
			return nil, false, err
		}
		for _, p := range pods {
			running = running || p.Status.Phase == corev1.PodRunning
			if c := e.nodes.causeOn(p, corev1.ConditionUnknown); c.what != "" {
				found = append(found, c.explain(Finding{Severity: Problem, Subject: o.subject, Message: "it waits for " + ref.String()}))
			}
		}
	}
	return found, running, err
}

// podsOfRunner returns the pods of a Job, or a Pod itself.
func (e *checker) podsOfRunner(ctx context.Context, ref object.Ref) ([]*corev1.Pod, error) {
	live, err := e.get(ctx, ref)
	if live == nil {
		return nil, err
	}
	listed := []*kube.Object{live}
	if ref.Is(kube.Jobs) {
		var j batchv1.Job
		if err := live.Into(&j); err != nil {
			return nil, err
		}
		listed, err = e.podsOf(ctx, ref.Namespace, j.Spec.Selector)
	}
	pods := make([]*corev1.Pod, len(listed))
	for i, p := range listed {
		pods[i] = &corev1.Pod{}
		if err := p.Into(pods[i]); err != nil {
			return nil, err
		}
	}
	return pods, err
}
