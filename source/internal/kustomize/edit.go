package kustomize

import (
	"slices"
	"strings"

	"keelson.io/keelson/source/internal/document"
)

// helmChartReferences tells kustomize where HelmCharts name Secrets and ConfigMaps, so that those names follow a prefix or a hash.
const helmChartReferences = `nameReference:
- kind: Secret
  version: v1
  fieldSpecs:
  - {group: helm.cattle.io, kind: HelmChart, path: spec/valuesSecrets/name}
  - {group: helm.cattle.io, kind: HelmChart, path: spec/authSecret/name}
  - {group: helm.cattle.io, kind: HelmChart, path: spec/dockerRegistrySecret/name}
  - {group: helm.cattle.io, kind: HelmChartConfig, path: spec/valuesSecrets/name}
- kind: ConfigMap
  version: v1
  fieldSpecs:
  - {group: helm.cattle.io, kind: HelmChart, path: spec/repoCAConfigMap/name}
`

// unshared copies a value, so that a change to one place in it reaches no alias of that place.
func unshared(v document.Value) document.Value {
	v.Children = slices.Clone(v.Children)
	for i := range v.Children {
		v.Children[i].Value = unshared(v.Children[i].Value)
	}
	return v
}

// field is Value.Get, but ignores the case of keys, as kustomize does.
func field(v *document.Value, key string) *document.Value {
	for i, child := range v.All() {
		if strings.EqualFold(child.Key, key) {
			return &v.Children[i].Value
		}
	}
	return nil
}

func remove(root *document.Value, key string) {
	root.Children = slices.DeleteFunc(root.Children, func(c document.Child) bool { return strings.EqualFold(c.Key, key) })
}

// appendTo adds entries to a list of a kustomization, which it creates if need be.
func appendTo(root *document.Value, key string, entries ...string) {
	list := document.Value{Kind: document.List, Children: slices.Clone(field(root, key).All())}
	for _, entry := range entries {
		list.Children = append(list.Children, document.Child{Value: document.Text(entry)})
	}
	remove(root, key)
	*root = root.With(key, list)
}

// withEntry returns a copy of a map, which may be absent, with one more string in it.
func withEntry(v *document.Value, key, text string) document.Value {
	if !v.Is(document.Map) {
		v = &document.Value{Kind: document.Map}
	}
	return v.With(key, document.Text(text))
}

// annotated returns a copy of an object with one more annotation.
func annotated(object *document.Value, key, text string) *document.Value {
	metadata := object.Get("metadata")
	return new(object.With("metadata", metadata.With("annotations", withEntry(metadata.Get("annotations"), key, text))))
}
