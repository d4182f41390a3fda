package schema

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/source/spelling"
)

// maxProblems bounds those of one object.
const maxProblems = 20

// Problem is a field that a cluster would ignore or refuse. Cause and Hint never quote its value, which may be secret.
type Problem struct {
	// Keys lead to the field. An item of a list has its index.
	Keys        []string
	Value       any
	Cause, Hint string
	// Unknown marks a field that the schema lacks, as opposed to one with a wrong value.
	Unknown bool
	// Certain is false where a cluster's version may know better.
	Certain bool
}

var (
	typeNames = map[string]string{
		"object": "a map", "array": "a list", "string": "a string", "boolean": "true or false", "integer": "a whole number", "number": "a number",
	}
	scalarNames = map[reflect.Type]string{
		reflect.TypeFor[resource.Quantity]():  "a quantity, such as 500m or 1Gi",
		reflect.TypeFor[intstr.IntOrString](): "a whole number or a string",
		reflect.TypeFor[metav1.Time]():        "a time, such as 2030-01-02T15:04:05Z",
		reflect.TypeFor[[]byte]():             "base64",
	}
)

// walker checks one object.
type walker struct {
	kind string
	// custom says that the schema is a CRD's, and exact that the clusters will have that very one.
	custom, exact bool
	metadata      *node

	keys     []string
	path     string
	problems []Problem
}

func (w *walker) check(root *node, text []byte) []Problem {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var top map[string]any
	if decoder.Decode(&top) != nil {
		return nil
	}
	// A server takes no status from a manifest.
	delete(top, "status")
	// Every kind has the same metadata, whatever its CRD says.
	common := walker{kind: w.kind}
	common.below("metadata", "metadata", func() { common.value(w.metadata, top["metadata"]) })
	w.problems = common.problems
	w.fields(root, top, true)
	return w.problems
}

func (w *walker) below(key, step string, do func()) {
	path := w.path
	w.keys, w.path = append(w.keys, key), strings.TrimPrefix(path+step, ".")
	do()
	w.keys, w.path = w.keys[:len(w.keys)-1], path
}

func (w *walker) add(p Problem) {
	if len(w.problems) < maxProblems {
		p.Keys = slices.Clone(w.keys)
		w.problems = append(w.problems, p)
	}
}

func (w *walker) value(n *node, value any) {
	text, _ := value.(string)
	if n == nil || value == nil || snapshot.HoldsStandIn(text) {
		return
	}
	if wanted := n.misfit(value); wanted != "" {
		w.add(Problem{Value: value, Cause: w.path + " must be " + wanted, Hint: typeHint(n, value), Certain: w.exact || !w.custom})
		return
	}
	switch value := value.(type) {
	case map[string]any:
		if n.Type == "object" {
			w.fields(n, value, n.Embedded)
		}
	case []any:
		items := n.Items
		if n.PreservesUnknown && items != nil {
			items = new(*items)
			items.PreservesUnknown = true // A server keeps the unknown fields of such a list's items.
		}
		for i, item := range value {
			w.below(strconv.Itoa(i), fmt.Sprintf("[%d]", i), func() { w.value(items, item) })
		}
	}
}

// fields checks a map. Of a whole object, it passes over the fields that all kinds have.
func (w *walker) fields(n *node, values map[string]any, whole bool) {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		w.below(key, "."+key, func() {
			switch inner, known := n.Properties[key]; {
			case whole && (key == "apiVersion" || key == "kind" || key == "metadata"):
			case known:
				w.value(inner, values[key])
			case n.AdditionalProperties.node != nil:
				w.value(n.AdditionalProperties.node, values[key])
			case !n.PreservesUnknown && values[key] != nil:
				w.unknown(n, key, values[key])
			}
		})
	}
}

func (w *walker) unknown(n *node, key string, value any) {
	hint := didYouMean(key, slices.Collect(maps.Keys(n.Properties)))
	if hint == "" {
		hint = "check its spelling and its indentation"
	}
	w.add(Problem{Value: value, Cause: w.kind + " has no field " + w.path, Hint: hint, Unknown: true, Certain: w.exact})
}

func didYouMean(word string, candidates []string) string {
	if near := spelling.Nearest(word, slices.Sorted(slices.Values(candidates))); near != "" {
		return "did you mean " + near + "?"
	}
	return ""
}

// misfit says what a value should be, or nothing if it fits.
func (n *node) misfit(value any) string {
	switch got := typeOf(value); {
	case n.scalar != nil:
		text, err := json.Marshal(value)
		if name := scalarNames[n.scalar]; name != "" && err == nil && json.Unmarshal(text, reflect.New(n.scalar).Interface()) != nil {
			return name
		}
	case n.IntOrString && got != "integer" && got != "string":
		return scalarNames[reflect.TypeFor[intstr.IntOrString]()]
	case n.Type != "" && n.Type != got && (n.Type != "number" || got != "integer"):
		return typeNames[n.Type]
	case got == "string" && len(n.Enum) > 0 && !slices.Contains(n.Enum, value):
		return "one of " + strings.ReplaceAll(strings.Trim(fmt.Sprintf("%q", n.Enum), "[]"), `" "`, `", "`)
	}
	return ""
}

func typeOf(value any) string {
	switch value := value.(type) {
	case map[string]any:
		return "object"
	case []any:
		return "array"
	case bool:
		return "boolean"
	case json.Number:
		if number, err := value.Float64(); err == nil && number == math.Trunc(number) {
			return "integer"
		}
		return "number"
	}
	return "string"
}

func typeHint(n *node, value any) string {
	text, isText := value.(string)
	switch got := typeOf(value); {
	case n.Type == "array" && got != "array":
		return `start each item with "- "`
	case n.Type == "object" || got == "object" || got == "array":
		return "check its indentation"
	case n.Type == "string" && !isText:
		return "put it in quotes"
	case n.scalar == reflect.TypeFor[[]byte]():
		return "encode it, or in a Secret move it to stringData"
	case n.Type != "string" && n.scalar == nil && isText && json.Valid([]byte(text)):
		return "take it out of its quotes, or end its placeholder with |number or |bool"
	}
	return "correct the value"
}
