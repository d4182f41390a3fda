package schema

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// IsBuiltInGroup reports whether Kubernetes itself serves an API group.
func IsBuiltInGroup(group string) bool { return scheme.Scheme.IsGroupRegistered(group) }

func typesOf(apiVersion string) map[string]reflect.Type {
	if apiVersion == apiextensionsv1.SchemeGroupVersion.String() {
		return map[string]reflect.Type{"CustomResourceDefinition": reflect.TypeFor[apiextensionsv1.CustomResourceDefinition]()}
	}
	version, err := runtimeschema.ParseGroupVersion(apiVersion)
	if err != nil {
		return nil
	}
	return scheme.Scheme.KnownTypes(version)
}

func builtInKinds(apiVersion string) []string { return slices.Collect(maps.Keys(typesOf(apiVersion))) }

// goTypes has the schemas that have been made of Go types, by the type, or by "apiVersion/Kind".
type goTypes struct {
	byType map[reflect.Type]*node
	byKind map[string]*node
}

func newGoTypes() goTypes {
	return goTypes{byType: map[reflect.Type]*node{}, byKind: map[string]*node{}}
}

// ofKind gives nil for a kind that is not built in.
func (g goTypes) ofKind(apiVersion, kind string) *node {
	root, known := g.byKind[apiVersion+"/"+kind]
	if known {
		return root
	}
	if t := typesOf(apiVersion)[kind]; t != nil {
		root = g.of(t)
	}
	g.byKind[apiVersion+"/"+kind] = root
	return root
}

func (g goTypes) ofMetadata() *node { return g.of(reflect.TypeFor[metav1.ObjectMeta]()) }

func (g goTypes) of(t reflect.Type) *node {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if known := g.byType[t]; known != nil {
		return known
	}
	n := &node{}
	g.byType[t] = n // A type may contain itself.
	switch kind := t.Kind(); {
	case reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()), t == reflect.TypeFor[[]byte]():
		n.scalar = t
	case kind == reflect.Struct:
		n.Type, n.Properties = "object", map[string]*node{}
		g.addFields(n, t)
	case kind == reflect.Map:
		n.Type, n.AdditionalProperties.node = "object", g.of(t.Elem())
	case kind == reflect.Slice:
		n.Type, n.Items = "array", g.of(t.Elem())
	case kind == reflect.String:
		n.Type = "string"
	case kind == reflect.Bool:
		n.Type = "boolean"
	case kind == reflect.Float64:
		n.Type = "number"
	case kind == reflect.Int32, kind == reflect.Int64:
		n.Type = "integer"
	}
	return n
}

func (g goTypes) addFields(n *node, t reflect.Type) {
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case name == "" && field.Anonymous:
			g.addFields(n, field.Type)
		case name != "" && name != "-":
			n.Properties[name] = g.of(field.Type)
		}
	}
}
