// Package podlog reads the last lines that a container wrote, and hides the secrets in them.
package podlog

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

// Read returns the end of a container's log, or with previous of its run before. The text may hold secrets.
func Read(ctx context.Context, client *kube.Client, pod *corev1.Pod, container string, previous bool) (string, error) {
	return ReadLast(ctx, client, pod, container, previous, logLines)
}

// ReadLast is Read for another number of lines.
func ReadLast(ctx context.Context, client *kube.Client, pod *corev1.Pod, container string, previous bool, lines int) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	log, err := client.Do(ctx, kube.Request{
		Method: http.MethodGet,
		Path:   kube.Pods.Path(pod.Namespace, pod.Name) + "/log",
		Accept: "*/*",
		Query: url.Values{
			"container":  {container},
			"previous":   {strconv.FormatBool(previous)},
			"tailLines":  {strconv.Itoa(lines)},
			"limitBytes": {strconv.Itoa(logBytes)},
		},
	})
	text := string(log)
	if len(log) >= logBytes {
		// A secret that is cut in two would not be recognized.
		text = text[:strings.LastIndexByte(text, '\n')+1]
	}
	return text, err
}

// Mask hides the secrets in the end of a log.
func Mask(text string, secrets []string) string {
	// The tail may begin in the middle of a secret that has many lines, even short ones.
	forms := slices.Clone(secrets)
	for _, secret := range secrets {
		for line := range strings.Lines(secret) {
			forms = append(forms, strings.TrimSpace(line))
		}
	}
	return redact.New(forms...).Message(text)
}

// Tail makes a few short lines of the end of a text, with none of the secrets in them.
func Tail(text string, secrets []string) []string {
	lines := strings.Split(strings.TrimSpace(Mask(text, secrets)), "\n")
	lines = lines[max(len(lines)-logLines, 0):]
	for i, line := range lines {
		if len(line) > logLineLength {
			line = line[:logLineLength] + "..."
		}
		lines[i] = strings.ToValidUTF8(strings.ReplaceAll(strings.TrimRight(line, "\r"), "\t", "  "), "?")
	}
	return lines
}
