package values

import (
	"fmt"

	nodes "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"

	"keelson.io/keelson/source/internal/document"
	"keelson.io/keelson/source/snapshot"
)

// Limits on one layer. A Secret, and so a release, holds 1 MiB compressed.
const (
	maxLayerBytes    = 16 << 20
	maxExpandedBytes = 32 << 20
	// nodeBytes is what a node counts for, beside its text.
	nodeBytes = 16
)

// parse returns the documents of a layer. Helm 4, which k3s runs, reads all of them.
func parse(layer Layer) ([]table, error) {
	if len(layer.YAML) > maxLayerBytes {
		return nil, fmt.Errorf("%s: values are larger than the limit of %d MiB", layer.Origin, maxLayerBytes>>20)
	}
	documents, fault := document.ParseNodes(layer.YAML)
	if fault != nil {
		return nil, layer.errorOf(fault)
	}
	var tables []table
	budget := maxExpandedBytes
	for _, parsed := range documents {
		values, fault := toTable(parsed, &budget)
		if fault != nil {
			return nil, layer.errorOf(fault)
		}
		tables = append(tables, values)
	}
	return tables, nil
}

func (l Layer) errorOf(fault *snapshot.Fault) error {
	unplaced := snapshot.Fault{Cause: fault.Cause, Hint: fault.Hint}
	if fault.Line == 0 {
		return fmt.Errorf("%s: %s", l.Origin, unplaced.Error())
	}
	return fmt.Errorf("%s: line %d: %s", l.Origin, fault.Line, unplaced.Error())
}

func toTable(parsed document.Parsed, budget *int) (table, *snapshot.Fault) {
	if parsed.Root.Kind != nodes.MappingNode {
		return nil, faultAt(parsed.Root, `write "key: value" lines, with a space after each colon`, "values must be a map")
	}
	if fault := check(parsed.Root, 1, budget); fault != nil {
		return nil, fault
	}
	// Helm's own parser has the last word: it reads YAML 1.1 and lets the last duplicate win.
	var values table
	if yaml.Unmarshal(parsed.Text, &values) == nil {
		return values, nil
	}
	fault := document.Explain(parsed.Text)
	if fault == nil {
		return nil, faultAt(parsed.Root, "use fewer aliases and tags", "Helm can't read the document that starts here")
	}
	fault.Line += parsed.LinesBefore
	return nil, fault
}

func faultAt(node *nodes.Node, hint, format string, args ...any) *snapshot.Fault {
	return &snapshot.Fault{Line: node.Line, Cause: fmt.Sprintf(format, args...), Hint: hint}
}

// check walks node with its aliases expanded, until the budget is spent.
func check(node *nodes.Node, depth int, budget *int) *snapshot.Fault {
	if depth > document.MaxDepth {
		return faultAt(node, "", "values are nested deeper than the limit of %d levels", document.MaxDepth)
	}
	*budget -= nodeBytes + len(node.Value)
	if *budget < 0 {
		return faultAt(node, "", "values with their aliases expanded are larger than the limit of %d MiB", maxExpandedBytes>>20)
	}
	if node.Kind == nodes.AliasNode {
		return check(node.Alias, depth+1, budget)
	}
	for i, child := range node.Content {
		isKey := node.Kind == nodes.MappingNode && i%2 == 0
		if isKey && (child.Kind == nodes.MappingNode || child.Kind == nodes.SequenceNode) {
			return faultAt(child, `quote the value if it is meant as text, or fill in its "{{ }}"`, "a key is itself a map or a list")
		}
		if fault := check(child, depth+1, budget); fault != nil {
			return fault
		}
	}
	return nil
}
