package doctor

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/redact"
)

const (
	logLines      = 10
	logLineLength = 300
	logBytes      = 256 << 10
	logTimeout    = 10 * time.Second
)

// logTail is the end of a container's log, or else its termination message.
func (e *checker) logTail(ctx context.Context, o owner, p *corev1.Pod, container string, previous bool, lastMessage string) []string {
	bounded, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	log, err := e.client.Do(bounded, kube.Request{
		Method: http.MethodGet,
		Path:   kube.Pods.Path(p.Namespace, p.Name) + "/log",
		Accept: "*/*",
		Query: url.Values{
			"container":  {container},
			"previous":   {strconv.FormatBool(previous)},
			"tailLines":  {strconv.Itoa(logLines)},
			"limitBytes": {strconv.Itoa(logBytes)},
		},
	})
	text := string(log)
	if len(log) >= logBytes {
		// A secret that is cut in two would not be recognized.
		text = text[:strings.LastIndexByte(text, '\n')+1]
	}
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
		return maskedTail(text, secrets)
	}
}

func maskedTail(text string, secrets []string) []string {
	// The tail may begin in the middle of a secret that has many lines, even short ones.
	forms := slices.Clone(secrets)
	for _, secret := range secrets {
		for line := range strings.Lines(secret) {
			forms = append(forms, strings.TrimSpace(line))
		}
	}
	lines := strings.Split(strings.TrimSpace(redact.New(forms...).Message(text)), "\n")
	lines = lines[max(len(lines)-logLines, 0):]
	for i, line := range lines {
		if len(line) > logLineLength {
			line = line[:logLineLength] + "..."
		}
		lines[i] = strings.ToValidUTF8(strings.ReplaceAll(strings.TrimRight(line, "\r"), "\t", "  "), "?")
	}
	return lines
}
