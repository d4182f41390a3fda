// Package schema finds misspelt and mistyped fields with no cluster, by the Go
// types of the built-in kinds and by the schemas of CRDs. A strict decode would
// stop at the first wrong type, and knows no CRDs.
package schema

import (
	"encoding/json"
	"hash/maphash"
	"reflect"
	"strings"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
)

// node is the part of an OpenAPI schema that the checks use.
type node struct {
	Type                 string           `json:"type"`
	Properties           map[string]*node `json:"properties"`
	AdditionalProperties additional       `json:"additionalProperties"`
	Items                *node            `json:"items"`
	Enum                 []any            `json:"enum"`
	PreservesUnknown     bool             `json:"x-kubernetes-preserve-unknown-fields"`
	IntOrString          bool             `json:"x-kubernetes-int-or-string"`
	Embedded             bool             `json:"x-kubernetes-embedded-resource"`

	// scalar is set for a Go type that has its own form in JSON, such as a quantity.
	scalar reflect.Type
}

// additional is the schema of a map's values, and nil for an object with fixed fields.
type additional struct{ *node }

// UnmarshalJSON takes a boolean too.
func (a *additional) UnmarshalJSON(data []byte) error {
	switch string(data) {
	case "false":
		return nil
	case "true":
		a.node = &node{PreservesUnknown: true}
		return nil
	}
	return json.Unmarshal(data, &a.node)
}

// Definition is a CRD. A nil one defines nothing.
type Definition struct {
	served []kube.Resource
	// schemas is by version.
	schemas map[string]*node
}

// APIs gives each "group/version" and "group/version/Kind" that the CRD serves.
func (d *Definition) APIs() []string {
	if d == nil {
		return nil
	}
	return APIsOf(d.served...)
}

// APIsOf names resources as a chart's .Capabilities.APIVersions does.
func APIsOf(resources ...kube.Resource) (apis []string) {
	for _, r := range resources {
		apis = append(apis, r.APIVersion(), r.APIVersion()+"/"+r.Kind)
	}
	return apis
}

// Kinds has the custom kinds, by "group/version/Kind".
type Kinds map[string]kind

type kind struct {
	root *node
	// exact says that the clusters will have this very schema.
	exact bool
}

// Add takes in a CRD's kinds, in the place of earlier ones. With exact, the clusters will have this very version of it.
func (k Kinds) Add(d *Definition, exact bool) {
	if d == nil {
		return
	}
	for _, r := range d.served {
		k[r.APIVersion()+"/"+r.Kind] = kind{d.schemas[r.Version], exact}
	}
}

// Checker reads CRDs and checks objects, each once however often it is asked. It is not safe for concurrent use.
type Checker struct {
	seed        maphash.Seed
	builtIn     goTypes
	definitions map[uint64]*Definition
	problems    map[checked][]Problem
}

type checked struct {
	kind
	object uint64
}

// NewChecker returns a Checker that has seen nothing yet.
func NewChecker() *Checker {
	return &Checker{seed: maphash.MakeSeed(), builtIn: newGoTypes(), definitions: map[uint64]*Definition{}, problems: map[checked][]Problem{}}
}

// Define reads a CRD. It gives nil for any other object.
func (c *Checker) Define(w *object.Wanted) *Definition {
	if !w.Is(kube.CRDs) {
		return nil
	}
	sum := maphash.Bytes(c.seed, w.JSON)
	if c.definitions[sum] == nil {
		c.definitions[sum] = &Definition{served: object.Defines(w), schemas: schemasOf(w.JSON)}
	}
	return c.definitions[sum]
}

// schemasOf gives none for a CRD that doesn't decode, whose own check says why.
func schemasOf(text []byte) map[string]*node {
	var crd struct {
		Spec struct {
			Versions []struct {
				Name   string
				Schema struct{ OpenAPIV3Schema *node }
			}
		}
	}
	if json.Unmarshal(text, &crd) != nil {
		return nil
	}
	schemas := map[string]*node{}
	for _, version := range crd.Spec.Versions {
		schemas[version.Name] = version.Schema.OpenAPIV3Schema
	}
	return schemas
}

// Check gives an object's problems, and none where its kind is neither built in nor among kinds.
func (c *Checker) Check(kinds Kinds, w *object.Wanted) []Problem {
	k, custom := kinds[w.APIVersion+"/"+w.Kind]
	if !custom {
		if problems := unservedVersion(kinds, w); problems != nil {
			return problems
		}
		k.root = c.builtIn.ofKind(w.APIVersion, w.Kind)
	}
	if k.root == nil {
		return misspeltKind(kinds, w)
	}
	key := checked{k, maphash.Bytes(c.seed, w.JSON)}
	problems, known := c.problems[key]
	if !known {
		walk := walker{kind: w.Kind, custom: custom, exact: k.exact, metadata: c.builtIn.ofMetadata()}
		problems = walk.check(k.root, w.JSON)
		c.problems[key] = problems
	}
	return problems
}

// misspeltKind warns of a kind that an otherwise known API lacks. Another CRD may add to a custom one, so there it must look like a slip.
func misspeltKind(kinds Kinds, w *object.Wanted) []Problem {
	names := builtInKinds(w.APIVersion)
	isBuiltIn := IsBuiltInGroup(w.Group) || w.Is(kube.CRDs)
	for name := range kinds {
		if kind, found := strings.CutPrefix(name, w.APIVersion+"/"); found {
			names = append(names, kind)
		}
	}
	hint := didYouMean(w.Kind, names)
	if _, defined := kinds[w.APIVersion+"/"+w.Kind]; defined || hint == "" && !isBuiltIn {
		return nil
	}
	if hint == "" {
		hint = "check the apiVersion and the kind"
	}
	return []Problem{{Keys: []string{"kind"}, Cause: w.APIVersion + " has no kind " + w.Kind, Hint: hint, Value: w.Kind, Unknown: true}}
}
