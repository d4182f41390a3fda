package podlog

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"keelson.io/keelson/apply/kube"
)

// secretName matches the names under which passwords are written in the clear.
var secretName = regexp.MustCompile(`(?i)passw|passphrase|secret|token|credential|(api|access|private)[-_]?key`)

// Secrets returns the values of the Secrets that a pod uses, and the passwords in its spec.
func Secrets(ctx context.Context, client *kube.Client, pod *corev1.Pod) ([]string, error) {
	names, secrets := podSecrets(&pod.Spec)
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if name == "" {
			continue
		}
		live, err := client.Get(ctx, kube.Secrets, pod.Namespace, name, kube.Whole)
		if err != nil {
			return nil, err
		}
		var secret corev1.Secret
		if live != nil && live.Into(&secret) != nil {
			return nil, fmt.Errorf("the data of Secret %s/%s doesn't decode", pod.Namespace, name)
		}
		for _, value := range secret.Data {
			secrets = append(secrets, string(value))
		}
	}
	return secrets, nil
}

// podSecrets returns the names of the Secrets that a pod uses, and the passwords in its spec.
func podSecrets(spec *corev1.PodSpec) (names, passwords []string) {
	for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, variable := range c.Env {
			if variable.ValueFrom != nil && variable.ValueFrom.SecretKeyRef != nil {
				names = append(names, variable.ValueFrom.SecretKeyRef.Name)
			}
			if secretName.MatchString(variable.Name) {
				passwords = append(passwords, variable.Value)
			}
		}
		for _, from := range c.EnvFrom {
			if from.SecretRef != nil {
				names = append(names, from.SecretRef.Name)
			}
		}
	}
	for _, volume := range spec.Volumes {
		if volume.Secret != nil {
			names = append(names, volume.Secret.SecretName)
		}
		if volume.Projected == nil {
			continue
		}
		for _, source := range volume.Projected.Sources {
			if source.Secret != nil {
				names = append(names, source.Secret.Name)
			}
		}
	}
	return names, passwords
}

// Passwords returns those of a release's values, given as JSON, that are named as passwords.
func Passwords(values []byte) []string {
	var tree any
	_ = json.Unmarshal(values, &tree) // A release may have no values.
	return passwordsIn(tree, false)
}

func passwordsIn(node any, under bool) (found []string) {
	switch node := node.(type) {
	case map[string]any:
		for key, child := range node {
			found = append(found, passwordsIn(child, under || secretName.MatchString(key))...)
		}
	case []any:
		for _, child := range node {
			found = append(found, passwordsIn(child, under)...)
		}
	case string:
		if under {
			found = append(found, node)
		}
	}
	return found
}
