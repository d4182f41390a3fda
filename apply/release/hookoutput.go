package release

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"
	helm "helm.sh/helm/v3/pkg/release"
	corev1 "k8s.io/api/core/v1"

	"keelson.io/keelson/apply/podlog"
	"keelson.io/keelson/apply/redact"
)

const (
	// outputTimeout is for all of a hook's output, and outputLines for each container's.
	outputTimeout = 20 * time.Second
	outputLines   = 200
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
		log := zerolog.Ctx(ctx).With().Stringer("release", o.req.Key()).Stringer("hook", ref).Logger()
		for _, pod := range slices.Backward(o.hookPods(ctx, ref)) {
			if err := o.copyPodOutput(ctx, log, pod); err != nil {
				log.Warn().Msg("the hook's output can't be shown: " + redact.New(o.req.Secrets...).Message(err.Error()))
			}
		}
	}
}

func (o *operation) copyPodOutput(ctx context.Context, log zerolog.Logger, pod *corev1.Pod) error {
	secrets, err := o.secretsKnownTo(ctx, pod)
	if err != nil {
		return err
	}
	for _, container := range pod.Spec.Containers {
		text, err := podlog.ReadLast(ctx, o.req.Client, pod, container.Name, false, outputLines)
		if err != nil {
			return err
		}
		for line := range strings.Lines(podlog.Mask(text, secrets)) {
			log.Info().Str("pod", pod.Name).Str("container", container.Name).Msg(strings.TrimSpace(line))
		}
	}
	return nil
}
