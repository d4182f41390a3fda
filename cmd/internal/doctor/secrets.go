package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/podlog"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/source/chart/values"
	"keelson.io/keelson/sync/api"
)

// secretsOf gathers what a pod could know: the Secrets that it mounts, and those of its file or release.
func (e *checker) secretsOf(ctx context.Context, o owner, p *corev1.Pod) ([]string, error) {
	secrets, err := podlog.Secrets(ctx, e.client, p)
	if err != nil {
		return nil, err
	}
	keys := map[kube.Key]bool{}
	if o.file != nil {
		for _, entry := range o.file.Inventory {
			if entry.Is(kube.Secrets) {
				keys[entry.Key()] = true
			}
		}
	} else {
		more, err := e.releaseSecrets(ctx, o)
		if err != nil {
			return nil, err
		}
		secrets = append(secrets, more...)
	}
	for key := range keys {
		data, err := e.secretData(ctx, key)
		if err != nil {
			return nil, err
		}
		for _, value := range data {
			secrets = append(secrets, string(value))
		}
	}
	return secrets, nil
}

func (e *checker) secretData(ctx context.Context, key kube.Key) (map[string][]byte, error) {
	if key.Name == "" {
		return nil, nil
	}
	live, err := e.client.Get(ctx, kube.Secrets, key.Namespace, key.Name, kube.Whole)
	if live == nil {
		return nil, err
	}
	var secret corev1.Secret
	if live.Into(&secret) != nil {
		return nil, fmt.Errorf("the data of Secret %s doesn't decode", key)
	}
	return secret.Data, nil
}

// releaseSecrets is the values that came from Secrets or are named as
// passwords, and the Secrets that the chart made of them.
func (e *checker) releaseSecrets(ctx context.Context, o owner) ([]string, error) {
	secrets, err := e.secretValues(ctx, o)
	if err != nil {
		return nil, err
	}
	store := e.storeOf(o)
	history, err := store.History(ctx)
	if err != nil {
		return nil, err
	}
	// A hook that failed may be of the revision before a rollback.
	for _, revision := range history[max(len(history)-2, 0):] {
		more, err := revisionSecrets(ctx, store, revision.Number)
		if err != nil {
			return nil, err
		}
		secrets = append(secrets, more...)
	}
	return secrets, nil
}

func revisionSecrets(ctx context.Context, store *release.Store, number int) ([]string, error) {
	summary, readErr := store.Read(ctx, number)
	objects, objectsErr := store.Objects(ctx, number)
	hooks, hooksErr := store.HookObjects(ctx, number)
	if errors.Join(readErr, objectsErr, hooksErr) != nil {
		return nil, fmt.Errorf("revision %d can't be read", number)
	}
	secrets := podlog.Passwords(summary.Values)
	for _, w := range slices.Concat(objects, hooks) {
		secrets = append(secrets, object.SecretValues(&w)...)
	}
	return secrets, nil
}

// secretValues reads the valuesSecrets of a HelmChart and its configs.
func (e *checker) secretValues(ctx context.Context, o owner) ([]string, error) {
	namespace, name, _ := strings.Cut(o.Name, "/")
	holders, err := e.client.List(ctx, kube.Selection{Resource: api.HelmChartConfigs, Namespace: namespace})
	if err != nil {
		return nil, err
	}
	holders = slices.DeleteFunc(holders, func(c *kube.Object) bool {
		return api.ChartOf(kube.Key{Namespace: namespace, Name: c.Name}, c.Annotations).Name != name
	})
	if chart, err := e.client.Get(ctx, api.HelmCharts, namespace, name, kube.Whole); err != nil {
		return nil, err
	} else if chart != nil {
		holders = append(holders, chart)
	}
	var layers []values.Layer
	for _, holder := range holders {
		var content struct {
			Spec struct{ ValuesSecrets []api.ValuesSecret }
		}
		if err := decode(holder, &content); err != nil {
			return nil, err
		}
		for _, secret := range content.Spec.ValuesSecrets {
			data, err := e.secretData(ctx, kube.Key{Namespace: namespace, Name: secret.Name})
			if err != nil {
				return nil, err
			}
			for _, key := range secret.Keys {
				layers = append(layers, values.Layer{Origin: "Secret " + secret.Name, YAML: data[key], Secret: true})
			}
		}
	}
	merged, err := values.Merge(layers, nil)
	if err != nil {
		return nil, err
	}
	return merged.Secrets, nil
}
