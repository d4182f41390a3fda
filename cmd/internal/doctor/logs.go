package doctor

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"keelson.io/keelson/apply/podlog"
)

// logTail is the end of a container's log, or else its termination message.
func (e *checker) logTail(ctx context.Context, o owner, p *corev1.Pod, container string, previous bool, lastMessage string) []string {
	text, err := podlog.Read(ctx, e.client, p, container, previous)
	if strings.TrimSpace(text) == "" {
		text = lastMessage
	}
	switch {
	case text != "":
		return e.redactorFor(ctx, o, p)(text)
	case err != nil:
		return []string{"its log can't be read: " + err.Error()}
	}
	return nil
}

// redactorFor returns a function that makes a few short lines of what a pod said,
// with no secret in them. If the secrets can't be read, the text is withheld.
func (e *checker) redactorFor(ctx context.Context, o owner, p *corev1.Pod) func(string) []string {
	secrets, err := e.secretsOf(ctx, o, p)
	return func(text string) []string {
		if err != nil {
			return []string{"what it said is withheld, since its secrets can't be read to mask them: " + err.Error()}
		}
		return podlog.Tail(text, secrets)
	}
}
