package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/podlog"
)

const (
	// hookLogBytes leaves room for the rest of the error in a record's line.
	hookLogBytes    = 700
	hookExitTimeout = 20 * time.Second
)

// withExit adds to a hook's error how its container ended. A delete policy or the
// next attempt is about to remove the pod, so this is the last chance to ask.
func (o *operation) withExit(ctx context.Context, run hookRun, cause error) error {
	if len(run.made) == 0 || kube.IsTransient(cause) {
		return cause
	}
	ctx, cancel := context.WithTimeout(ctx, hookExitTimeout)
	defer cancel()
	for _, pod := range o.hookPods(ctx, run.made[len(run.made)-1]) {
		for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			ended := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
			if ended == nil || ended.ExitCode == 0 {
				continue
			}
			// The pod's name is left out, or each attempt would look like a new error.
			exit := fmt.Sprintf("container %s exited with status %d", c.Name, ended.ExitCode)
			if ended.Reason != "" && ended.Reason != "Error" {
				exit += " (" + ended.Reason + ")"
			}
			text, _ := podlog.Read(ctx, o.req.Client, pod, c.Name, c.State.Terminated == nil) // The termination message stands in.
			return fmt.Errorf("%w; %s%s", cause, exit, o.lastLines(ctx, pod, cmp.Or(strings.TrimSpace(text), ended.Message)))
		}
	}
	return cause
}

// hookPods returns the pods of a hook that runs, the newest first. Those that can't be read are left out.
func (o *operation) hookPods(ctx context.Context, ref object.Ref) []*corev1.Pod {
	selection := kube.Selection{Resource: kube.Pods, Namespace: ref.Namespace}
	switch {
	case ref.Is(kube.Pods):
		selection.Fields = "metadata.name=" + ref.Name
	case ref.Is(kube.Jobs):
		// The labels that tie a pod to its Job differ between versions of Kubernetes.
		var job batchv1.Job
		live, _ := o.req.Client.Get(ctx, kube.Jobs, ref.Namespace, ref.Name, kube.Whole)
		if live == nil || live.Into(&job) != nil {
			return nil
		}
		selection.Labels = metav1.FormatLabelSelector(job.Spec.Selector)
	default:
		return nil
	}
	var pods []*corev1.Pod
	_ = o.req.Client.Each(ctx, selection, func(live *kube.Object) error {
		pods = append(pods, &corev1.Pod{})
		return live.Into(pods[len(pods)-1])
	})
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	return pods
}

// lastLines words the end of what a pod wrote, with all that the pod or its release holds secret hidden.
func (o *operation) lastLines(ctx context.Context, pod *corev1.Pod, text string) string {
	if text == "" {
		return ""
	}
	secrets, err := o.secretsKnownTo(ctx, pod)
	if err != nil {
		return "; its last lines are withheld, since " + err.Error()
	}
	lines := podlog.Tail(text, secrets)
	for len(strings.Join(lines, " | ")) > hookLogBytes && len(lines) > 1 {
		lines = lines[1:]
	}
	return "; its last lines: " + strings.Join(lines, " | ")
}

// secretsKnownTo returns all that the pod or its release holds secret.
func (o *operation) secretsKnownTo(ctx context.Context, pod *corev1.Pod) ([]string, error) {
	secrets, err := podlog.Secrets(ctx, o.req.Client, pod)
	if err != nil {
		return nil, errors.New("its Secrets can't be read to mask them")
	}
	secrets = slices.Concat(secrets, o.req.Secrets, podlog.Passwords(o.record.fields["config"]))
	manifests := []string{o.record.manifest}
	for _, hook := range o.record.hooks {
		manifests = append(manifests, hook.Manifest)
	}
	for _, manifest := range manifests {
		parts, err := parseManifest(o.req.Client.Kinds, manifest, "", o.req.Namespace)
		if err != nil {
			return nil, errors.New("the release's Secrets can't be read to mask them")
		}
		for _, p := range parts {
			secrets = append(secrets, object.SecretValues(&p.Wanted)...)
		}
	}
	return secrets, nil
}
