// Package values merges a chart's values from their layers, as k3s and Helm do.
package values

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Layer is one values file, as for helm's --values.
type Layer struct {
	// Origin names the layer in errors and in Merged.Origins.
	Origin string
	// YAML may be JSON too. Several documents merge in order.
	YAML []byte
	// Secret lists the layer's values in Merged.Secrets. No error quotes any layer.
	Secret bool
}

// Merged is the user's values, without the chart's defaults.
type Merged struct {
	// JSON is canonical, and "{}" when there are no values.
	JSON []byte
	// Integers holds a JSON pointer to each number that came from a Set. Helm
	// gives templates those as int64 and all others as float64, which JSON
	// can't tell apart: pass it on as render.Input.Integers.
	Integers []string
	// Origins maps the dotted path of each leaf to its layer's Origin, or to
	// "set". A list is a leaf, and a dot in a key is written `\.`.
	Origins map[string]string
	// Secrets holds the strings and numbers of Secret layers, sorted.
	Secrets []string
}

type table = map[string]any

// Merge merges layers, lowest first, and then applies set. Maps merge and all
// else replaces. A null is kept, so that it can remove a chart's default.
func Merge(layers []Layer, set []Set) (*Merged, error) {
	merged := table{}
	origins := map[string]string{}
	var secrets []string
	for _, layer := range layers {
		documents, err := parse(layer)
		if err != nil {
			return nil, err
		}
		for _, document := range documents {
			eachLeaf("", document, func(path string) { origins[path] = layer.Origin })
			if layer.Secret {
				secrets = appendScalars(secrets, document)
			}
			overlay(merged, document)
		}
	}
	if err := applySet(merged, set, func(path string) { origins[path] = "set" }); err != nil {
		return nil, err
	}

	encoded, err := json.Marshal(merged)
	if err != nil {
		return nil, fmt.Errorf("encode values: %w", err)
	}
	slices.Sort(secrets)
	result := &Merged{
		JSON:     encoded,
		Integers: appendIntegers(nil, "", merged),
		Origins:  map[string]string{},
		Secrets:  slices.Compact(secrets),
	}
	eachLeaf("", merged, func(path string) { result.Origins[path] = origins[path] })
	return result, nil
}

func overlay(base, top table) {
	for key, value := range top {
		lower, lowerIsTable := base[key].(table)
		upper, upperIsTable := value.(table)
		if lowerIsTable && upperIsTable {
			overlay(lower, upper)
		} else {
			base[key] = value
		}
	}
}

func eachLeaf(prefix string, values table, visit func(path string)) {
	for key, value := range values {
		path := prefix + strings.ReplaceAll(key, ".", `\.`)
		if inner, ok := value.(table); ok && len(inner) > 0 {
			eachLeaf(path+".", inner, visit)
		} else {
			visit(path)
		}
	}
}

// appendScalars leaves booleans out: masking "true" would garble every message.
func appendScalars(found []string, value any) []string {
	switch value := value.(type) {
	case table:
		for _, inner := range value {
			found = appendScalars(found, inner)
		}
	case []any:
		for _, inner := range value {
			found = appendScalars(found, inner)
		}
	case string:
		if value != "" {
			found = append(found, value)
		}
	case float64:
		// A template prints a large number in the second form.
		found = append(found, strconv.FormatFloat(value, 'f', -1, 64), fmt.Sprint(value))
	}
	return found
}

var pointerEscaper = strings.NewReplacer("~", "~0", "/", "~1")

func appendIntegers(found []string, pointer string, value any) []string {
	switch value := value.(type) {
	case table:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			found = appendIntegers(found, pointer+"/"+pointerEscaper.Replace(key), value[key])
		}
	case []any:
		for i, inner := range value {
			found = appendIntegers(found, pointer+"/"+strconv.Itoa(i), inner)
		}
	case int64:
		found = append(found, pointer)
	}
	return found
}
