package render

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"helm.sh/helm/v3/pkg/chart"
)

const schemaURL = "file:///values.schema.json"

// checkSchemas holds the values of a chart and its subcharts against their values.schema.json.
func checkSchemas(c *chart.Chart, values map[string]any, warnings *warningLog) error {
	if len(c.Schema) > 0 {
		schema, err := compileSchema(c, warnings)
		if err != nil {
			return fmt.Errorf("the values.schema.json of chart %s is not valid: %w", c.Name(), err)
		}
		if err := schema.Validate(values); err != nil {
			return fmt.Errorf("the values don't fit the schema of chart %s: %s", c.Name(), violations(err))
		}
	}
	subcharts := slices.SortedFunc(slices.Values(c.Dependencies()), func(a, b *chart.Chart) int { return strings.Compare(a.Name(), b.Name()) })
	for _, subchart := range subcharts {
		if own, ok := values[subchart.Name()].(map[string]any); ok {
			if err := checkSchemas(subchart, own, warnings); err != nil {
				return err
			}
		}
	}
	return nil
}

// violations puts the validator's report on one line, in an order that is the same each time.
func violations(err error) string {
	lines := strings.Split(err.Error(), "\n")
	if len(lines) > 1 {
		lines = lines[1:]
	}
	for i, line := range lines {
		lines[i] = strings.TrimLeft(line, " -")
	}
	slices.Sort(lines)
	return strings.Join(slices.Compact(lines), "; ")
}

// noLoader refuses every schema that the chart doesn't carry.
type noLoader struct{ asked bool }

func (l *noLoader) Load(string) (any, error) {
	l.asked = true
	return nil, errors.New("schemas outside the chart are not read")
}

func compileSchema(c *chart.Chart, warnings *warningLog) (*jsonschema.Schema, error) {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(c.Schema))
	if err != nil {
		return nil, err
	}
	loader := new(noLoader)
	compile := func() (*jsonschema.Schema, error) {
		compiler := jsonschema.NewCompiler()
		compiler.UseLoader(loader)
		if err := compiler.AddResource(schemaURL, document); err != nil {
			return nil, err
		}
		return compiler.Compile(schemaURL)
	}
	schema, err := compile()
	if err != nil && loader.asked {
		warnings.add(fmt.Sprintf("the values.schema.json of chart %s refers to schemas outside the chart; those parts are not checked", c.Name()))
		dropOutsideReferences(document)
		return compile()
	}
	return schema, err
}

// dropOutsideReferences loosens a schema until it stands alone, and reports
// whether it changed. What a loosened part would make stricter goes too.
func dropOutsideReferences(node any) (changed bool) {
	switch node := node.(type) {
	case []any:
		for _, inner := range node {
			changed = dropOutsideReferences(inner) || changed
		}
	case map[string]any:
		for key, inner := range node {
			address, isText := inner.(string)
			switch {
			case isText && key == "$ref" && !strings.HasPrefix(address, "#"):
				delete(node, key)
				changed = true
			case isText && key == "$schema" && !strings.Contains(address, "//json-schema.org/"):
				delete(node, key)
			case dropOutsideReferences(inner):
				changed = true
				if key == "oneOf" || key == "not" || key == "if" {
					delete(node, key)
				}
			}
		}
	}
	return changed
}
