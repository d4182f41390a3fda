package inputs

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/source/chart/values"
	"keelson.io/keelson/sync/api"
)

// Values are a release's merged values.
type Values struct {
	values.Merged
	// tracked leaves out the Secrets in ignored, whose changes cause no upgrade.
	tracked values.Merged
	ignored []api.ValuesSecret
}

// layer is one source of values.
type layer struct {
	values.Layer
	ignoreUpdates bool
}

// Values merges the values. Even with an error, the result's Secrets has all that was read from Secrets.
func (s Spec) Values(ctx context.Context, reader Reader) (Values, error) {
	layers, ignored, err := s.layers(ctx, reader)
	var v Values
	if err == nil {
		v, err = s.merge(layers, ignored)
	}
	if err != nil {
		return Values{Merged: values.Merged{Secrets: secretsIn(layers)}}, err
	}
	return v, nil
}

// layers returns the layers lowest first. It reads on after an error, so that every secret is known.
func (s Spec) layers(ctx context.Context, reader Reader) (layers []layer, ignored []api.ValuesSecret, firstErr error) {
	add := func(origin string, spec api.Overridable) {
		layers = append(layers,
			layer{Layer: values.Layer{Origin: origin + " valuesContent", YAML: []byte(spec.ValuesContent)}},
			layer{Layer: values.Layer{Origin: origin + " values", YAML: kube.EscapeForYAML(spec.Values)}})
		for _, secret := range spec.ValuesSecrets {
			if !s.uses(secret) {
				continue
			}
			found, err := s.secretLayers(ctx, reader, secret)
			layers = append(layers, found...)
			firstErr = cmp.Or(firstErr, err)
			if secret.IgnoreUpdates {
				ignored = append(ignored, secret)
			}
		}
	}
	add(originOf(api.HelmCharts, &s.Chart.ObjectMeta), s.Chart.Spec.Overridable)
	for _, c := range s.Configs {
		add(originOf(api.HelmChartConfigs, &c.ObjectMeta), c.Spec)
	}
	return layers, ignored, firstErr
}

func (s Spec) secretLayers(ctx context.Context, reader Reader, secret api.ValuesSecret) (layers []layer, firstErr error) {
	key := s.keyOf(secret.Name)
	data, err := reader.Read(ctx, kube.Secrets, key)
	if err != nil {
		return nil, fmt.Errorf("read Secret %s: %w", key, err)
	}
	for _, name := range secret.Keys {
		if text, found := data[name]; found {
			own := values.Layer{Origin: secretOrigin(secret.Name, name), YAML: text, Secret: true}
			layers = append(layers, layer{Layer: own, ignoreUpdates: secret.IgnoreUpdates})
		} else if !secret.IgnoreUpdates {
			firstErr = cmp.Or(firstErr, missingKeyError(key, name, data))
		}
	}
	return layers, firstErr
}

func missingKeyError(secret kube.Key, name string, data Data) error {
	if data == nil {
		return &object.WaitingError{For: fmt.Sprintf("valuesSecrets names Secret %s, which doesn't exist yet; create it", secret)}
	}
	has := slices.Sorted(maps.Keys(data))
	return &object.WaitingError{For: fmt.Sprintf("valuesSecrets names key %s of Secret %s, which has only %q", name, secret, has)}
}

func (s Spec) merge(layers []layer, ignored []api.ValuesSecret) (Values, error) {
	var all, tracked []values.Layer
	for _, l := range layers {
		all = append(all, l.Layer)
		if !l.ignoreUpdates {
			tracked = append(tracked, l.Layer)
		}
	}
	merged, err := s.mergeWithSet(all)
	if err != nil {
		return Values{}, err
	}
	v := Values{Merged: merged, tracked: merged, ignored: ignored}
	if len(ignored) > 0 {
		v.tracked, err = s.mergeWithSet(tracked)
	}
	return v, err
}

// mergeWithSet merges the layers, and spec.set over them.
func (s Spec) mergeWithSet(layers []values.Layer) (values.Merged, error) {
	// A source moves an encrypted spec.set into a Secret, which must still beat the configs.
	encryptedSet := secretOrigin(s.Chart.Name+"-sops-values", "set.yaml")
	if i := slices.IndexFunc(layers, func(l values.Layer) bool { return l.Origin == encryptedSet }); i >= 0 {
		layers = slices.Concat(layers[:i], layers[i+1:], layers[i:i+1])
	}
	var set []values.Set
	for _, key := range slices.Sorted(maps.Keys(s.Chart.Spec.Set)) {
		value := s.Chart.Spec.Set[key]
		set = append(set, values.Set{Key: key, Value: value.String(), IsInt: value.Type == intstr.Int})
	}
	merged, err := values.Merge(layers, set)
	if err != nil {
		return values.Merged{}, err
	}
	for path, origin := range merged.Origins {
		if origin == "set" {
			merged.Origins[path] = originOf(api.HelmCharts, &s.Chart.ObjectMeta) + " set"
		}
	}
	return *merged, nil
}

// secretsIn finds the secrets of layers that can't be merged. A layer that doesn't parse is secret as a whole.
func secretsIn(layers []layer) []string {
	var secrets []string
	for _, l := range layers {
		if !l.Secret {
			continue
		}
		if alone, err := values.Merge([]values.Layer{l.Layer}, nil); err == nil {
			secrets = append(secrets, alone.Secrets...)
		} else {
			secrets = append(secrets, string(l.YAML))
		}
	}
	return secrets
}

// originOf says where values are written: in which object, and in which file if in any.
func originOf(r kube.Resource, meta *metav1.ObjectMeta) string {
	if _, path, inFile := strings.Cut(meta.Annotations[object.FileAnnotation], ":"); inFile {
		return path + ": " + r.Kind + " " + meta.Name
	}
	return r.Kind + " " + meta.Name
}

func secretOrigin(name, key string) string { return kube.Secrets.Kind + " " + name + " key " + key }

// IsSecretOrigin reports whether one of a Values' Origins is a Secret.
func IsSecretOrigin(origin string) bool { return strings.HasPrefix(origin, kube.Secrets.Kind+" ") }
