// Package crd compares two definitions of a custom resource.
package crd

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
)

// Definition is a CustomResourceDefinition.
type Definition struct{ v1.CustomResourceDefinition }

// Parse decodes a definition.
func Parse(data []byte) (*Definition, error) {
	d := &Definition{}
	return d, json.Unmarshal(data, &d.CustomResourceDefinition)
}

// Served returns the version of that name, or nil if the definition doesn't serve it.
func (d *Definition) Served(name string) *v1.CustomResourceDefinitionVersion {
	for i, version := range d.Spec.Versions {
		if version.Name == name && version.Served {
			return &d.Spec.Versions[i]
		}
	}
	return nil
}

// Storage returns the version in which resources are written, or an empty one.
func (d *Definition) Storage() *v1.CustomResourceDefinitionVersion {
	for i, version := range d.Spec.Versions {
		if version.Storage {
			return &d.Spec.Versions[i]
		}
	}
	return &v1.CustomResourceDefinitionVersion{}
}

// ConvertsByWebhook is false where all versions share one stored form.
func (d *Definition) ConvertsByWebhook() bool {
	return d.Spec.Conversion != nil && d.Spec.Conversion.Strategy == v1.WebhookConverter
}

// Shape lists, sorted, the served versions and the fields and enumerated values of each.
func (d *Definition) Shape() []string {
	shape := sets.New[string]()
	for _, version := range d.Spec.Versions {
		if !version.Served {
			continue
		}
		shape.Insert(version.Name)
		if version.Schema != nil {
			addFields(shape, version.Name, version.Schema.OpenAPIV3Schema)
		}
	}
	return sets.List(shape)
}

func addFields(shape sets.Set[string], path string, s *v1.JSONSchemaProps) {
	if s == nil {
		return
	}
	shape.Insert(path)
	for _, value := range s.Enum {
		shape.Insert(path + "=" + string(value.Raw))
	}
	if ptr.Deref(s.XPreserveUnknownFields, false) {
		shape.Insert(path + ".**")
	}
	for name, property := range s.Properties {
		addFields(shape, path+"."+name, &property)
	}
	if s.Items != nil {
		addFields(shape, path+"[]", s.Items.Schema)
	}
	if s.AdditionalProperties != nil {
		shape.Insert(path + ".*")
		addFields(shape, path+".*", s.AdditionalProperties.Schema)
	}
}

// Lacks lists what other's shape has and d's has not.
func (d *Definition) Lacks(other *Definition) []string {
	own := sets.New(d.Shape()...)
	return slices.DeleteFunc(other.Shape(), own.Has)
}

// Pruner removes from a resource what the API server would, and names the fields.
type Pruner func(resource map[string]any) []string

var index = regexp.MustCompile(`\[\d+\]`)

// NewPruner gives the Pruner for one version's schema.
func NewPruner(version *v1.CustomResourceDefinitionVersion) (Pruner, error) {
	if version.Schema == nil || version.Schema.OpenAPIV3Schema == nil {
		return nil, fmt.Errorf("version %q has no schema", version.Name)
	}
	var internal apiextensions.JSONSchemaProps
	err := v1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(version.Schema.OpenAPIV3Schema, &internal, nil)
	if err != nil {
		return nil, err
	}
	structural, err := schema.NewStructural(&internal)
	if err != nil {
		return nil, fmt.Errorf("the schema of version %q: %w", version.Name, err)
	}
	return func(resource map[string]any) []string {
		paths := pruning.PruneWithOptions(resource, structural, true, schema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})
		for i, path := range paths {
			paths[i] = index.ReplaceAllString(path, "[]")
		}
		return paths
	}, nil
}
