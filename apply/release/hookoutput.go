package release

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rs/zerolog"
	helm "helm.sh/helm/v3/pkg/release"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/redact"
)

// The bounds on copying one hook's output, and of those the ones for each container.
const (
	outputTimeout = 20 * time.Second
	outputLines   = 200
	outputBytes   = 256 << 10
)

// copyOutput copies the logs of a hook's pods to ours, if its hook-output-log-policy asks for that.
func (o *operation) copyOutput(ctx context.Context, run hookRun, failure error) {
	policy := helm.HookOutputOnSucceeded
	if failure != nil {
		policy = helm.HookOutputOnFailed
	}
	if !slices.Contains(run.OutputLogPolicies, policy) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, outputTimeout)
	defer cancel()
	for _, ref := range run.made {
		if !runs(ref) {
			continue
		}
		log := zerolog.Ctx(ctx).With().Stringer("release", o.req.Key()).Stringer("hook", ref).Logger()
		pods := kube.Selection{Resource: kube.Pods, Namespace: ref.Namespace, Labels: batchv1.JobNameLabel + "=" + ref.Name}
		if ref.Is(kube.Pods) {
			pods.Labels, pods.Fields = "", "metadata.name="+ref.Name
		}
		err := o.req.Client.Each(ctx, pods, func(pod *kube.Object) error { return o.copyPodOutput(ctx, log, pod) })
		if err != nil {
			log.Warn().Msg("the hook's output can't be shown: " + redact.New(o.req.Secrets...).Message(err.Error()))
		}
	}
}

func (o *operation) copyPodOutput(ctx context.Context, log zerolog.Logger, live *kube.Object) error {
	var pod corev1.Pod
	if err := live.Into(&pod); err != nil {
		return err
	}
	secrets, err := o.secretsKnownTo(ctx, live)
	if err != nil {
		return err
	}
	for _, container := range pod.Spec.Containers {
		query := url.Values{"container": {container.Name}, "tailLines": {strconv.Itoa(outputLines)}, "limitBytes": {strconv.Itoa(outputBytes)}}
		path := kube.Pods.Path(pod.Namespace, pod.Name) + "/log"
		output, err := o.req.Client.Do(ctx, kube.Request{Method: http.MethodGet, Path: path, Accept: "*/*", Query: query})
		if err != nil {
			return err
		}
		text := string(output)
		if len(text) >= outputBytes {
			text = text[:strings.LastIndexByte(text, '\n')+1] // Half a secret would not be recognized.
		}
		for line := range strings.Lines(redact.New(secrets...).Message(text)) {
			log.Info().Str("pod", pod.Name).Str("container", container.Name).Msg(strings.TrimSpace(line))
		}
	}
	return nil
}

// secretsKnownTo returns the release's secret values, and those of the Secrets that the pod uses.
func (o *operation) secretsKnownTo(ctx context.Context, pod *kube.Object) ([]string, error) {
	secrets := slices.Clone(o.req.Secrets)
	for _, p := range o.parts {
		secrets = append(secrets, object.SecretValues(&p.Wanted)...)
	}
	for _, ref := range usedBy(object.Wanted{Ref: object.Ref{Kind: kube.Pods.Kind, Namespace: pod.Namespace}, JSON: pod.JSON}) {
		if !ref.Is(kube.Secrets) {
			continue
		}
		live, err := o.req.Client.Get(ctx, kube.Secrets, ref.Namespace, ref.Name, kube.Whole)
		if err != nil {
			return nil, err
		}
		if live != nil {
			secrets = append(secrets, object.SecretValues(&object.Wanted{Ref: ref, JSON: live.JSON})...)
		}
	}
	return secrets, nil
}
