package convert

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"

	"keelson.io/keelson/source/chart/values"
)

const (
	helmAPIVersion    = "helm.cattle.io/v1"
	suspendAnnotation = "keelson.io/suspend"
)

// helmChartSpec has the fields of a HelmChart that a conversion sets.
type helmChartSpec struct {
	Repo                 string                        `json:"repo,omitempty"`
	Chart                string                        `json:"chart,omitempty"`
	Version              string                        `json:"version,omitempty"`
	AuthSecret           *nameRef                      `json:"authSecret,omitempty"`
	AuthPassCredentials  bool                          `json:"authPassCredentials,omitempty"`
	DockerRegistrySecret *nameRef                      `json:"dockerRegistrySecret,omitempty"`
	PlainHTTP            bool                          `json:"plainHTTP,omitempty"`
	TargetNamespace      string                        `json:"targetNamespace,omitempty"`
	CreateNamespace      bool                          `json:"createNamespace,omitempty"`
	TakeOwnership        bool                          `json:"takeOwnership,omitempty"`
	Timeout              string                        `json:"timeout,omitempty"`
	FailurePolicy        string                        `json:"failurePolicy,omitempty"`
	Set                  map[string]intstr.IntOrString `json:"set,omitempty"`
	ValuesContent        string                        `json:"valuesContent,omitempty"`
	ValuesSecrets        []valuesSecret                `json:"valuesSecrets,omitempty"`
}

type nameRef struct {
	Name string `json:"name"`
}

type valuesSecret struct {
	Name          string   `json:"name"`
	Keys          []string `json:"keys"`
	IgnoreUpdates bool     `json:"ignoreUpdates,omitempty"`
}

// valuesLayer is values, and the Secrets that override them: what one HelmChart or config can hold.
type valuesLayer struct {
	values  map[string]any
	secrets []valuesSecret
}

// helmChart is a HelmChart in the making.
type helmChart struct {
	*object
	spec   helmChartSpec
	layers []valuesLayer
}

func newHelmChart(from *object, namespace, name string) *helmChart {
	h := &helmChart{object: newObject(helmAPIVersion, "HelmChart", namespace, name), layers: []valuesLayer{{}}}
	h.file = from.file
	return h
}

// addValues puts values on top of all so far.
func (h *helmChart) addValues(values map[string]any) {
	if len(values) == 0 {
		return
	}
	if len(h.layers[len(h.layers)-1].secrets) > 0 {
		h.layers = append(h.layers, valuesLayer{})
	}
	top := &h.layers[len(h.layers)-1]
	top.values = mergeValues(top.values, values)
}

// addValuesText is addValues for a values file.
func (h *helmChart) addValuesText(text string) error {
	var values map[string]any
	if yaml.Unmarshal([]byte(text), &values) != nil {
		return errNotValues // The parser's message may quote a password.
	}
	h.addValues(values)
	return nil
}

var errNotValues = errors.New("it is not a YAML map")

func (h *helmChart) addSecret(secret valuesSecret) {
	top := &h.layers[len(h.layers)-1]
	top.secrets = append(top.secrets, secret)
}

// setVersion leaves out the range that allows every version.
func (h *helmChart) setVersion(version string) {
	if version != "*" {
		h.spec.Version = version
	}
}

// set is helm's --set, or --set-string.
func (h *helmChart) set(key, value string, asString bool) {
	// A HelmChart's set can't hold these words as strings, so they go among the values.
	if asString && slices.Contains([]string{"true", "false", "null"}, strings.ToLower(value)) {
		top := &h.layers[len(h.layers)-1]
		top.values = mergeValues(top.values, nil)
		if values.SetString(top.values, key, value) == nil {
			delete(h.spec.Set, key)
			return
		}
	}
	if h.spec.Set == nil {
		h.spec.Set = map[string]intstr.IntOrString{}
	}
	h.spec.Set[key] = intstr.FromString(value)
	if number := intstr.Parse(value); !asString && number.String() == value {
		h.spec.Set[key] = number
	}
}

// mergeValues merges maps and replaces all else, as Helm does.
func mergeValues(base, over map[string]any) map[string]any {
	if base == nil {
		base = map[string]any{}
	}
	for key, value := range over {
		if inner, isMap := value.(map[string]any); isMap {
			below, _ := base[key].(map[string]any)
			value = mergeValues(below, inner)
		}
		base[key] = value
	}
	return base
}

// objects gives the HelmChart, and a HelmChartConfig for each further layer of values.
func (h *helmChart) objects() []*object {
	if h.incomplete {
		// An upgrade with half of its values could delete what runs.
		h.annotate(suspendAnnotation, "true")
	}
	var objects []*object
	for i, layer := range h.layers {
		o, spec := h.object, h.spec
		if i > 0 {
			o, spec = newObject(helmAPIVersion, "HelmChartConfig", h.GetNamespace(), fmt.Sprintf("%s-%02d", h.GetName(), i)), helmChartSpec{}
			o.file = h.file
			o.annotate("keelson.io/chart", h.GetName())
		}
		spec.ValuesSecrets = layer.secrets
		if layer.values != nil {
			text, _ := yaml.Marshal(layer.values) // It came from JSON.
			spec.ValuesContent = string(text)
		}
		var fields map[string]any
		data, _ := json.Marshal(spec)
		_ = json.Unmarshal(data, &fields) // Both are plain data.
		o.Object["spec"] = fields
		objects = append(objects, o)
	}
	return objects
}

// copyChart copies a chart of the input, and gives the path by which the unit's file names it.
func (c *cluster) copyChart(u *unit, dir string) (string, error) {
	to := path.Join("charts", dir)
	if dir == "." {
		to = "charts/root"
	}
	if !c.repo.has(path.Join(dir, "Chart.yaml")) {
		return "", fmt.Errorf("%s has no Chart.yaml", dir)
	}
	err := fs.WalkDir(c.repo.files.FS(), dir, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.Name() == ".git" && entry.IsDir():
			return fs.SkipDir
		case entry.Name() != ".git" && !entry.IsDir(): // A submodule's .git is a file.
			within, _ := filepath.Rel(dir, name)
			c.files[path.Join(to, within)], err = c.repo.read(name)
		}
		return err
	})
	relative, _ := filepath.Rel(path.Dir(path.Join(c.name, u.name)), to)
	if !filepath.IsLocal(relative) {
		return filepath.ToSlash(relative), err
	}
	return "./" + filepath.ToSlash(relative), err
}
