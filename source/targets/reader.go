package targets

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/source/spelling"
)

const (
	maxFaults = 50
	// maxVisits bounds what aliases can multiply a file into.
	maxVisits = 1_000_000
)

// reader walks YAML nodes strictly and gathers faults with their lines.
type reader struct {
	faults []snapshot.Fault
	visits int
	// pathsRead and namesRead become a Config's paths and names.
	pathsRead, namesRead []mention
}

// fields says how to read each key of a mapping.
type fields map[string]func(*yaml.Node)

func (r *reader) fail(n *yaml.Node, hint, cause string, args ...any) {
	if len(r.faults) < maxFaults && r.visits <= maxVisits {
		r.faults = append(r.faults, snapshot.Fault{
			File: FileName, Line: n.Line, Column: n.Column, Cause: fmt.Sprintf(cause, args...), Hint: hint,
		})
	}
}

// resolve follows an alias. Past the limit every node reads as null.
func (r *reader) resolve(n *yaml.Node) *yaml.Node {
	if r.visits == maxVisits {
		r.fail(n, "use fewer aliases", "the file expands past the limit of %d values", maxVisits)
	}
	r.visits++
	if r.visits > maxVisits {
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}
	}
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

func (r *reader) pairs(n *yaml.Node, visit func(key, value *yaml.Node)) {
	n = r.resolve(n)
	if isNull(n) {
		return
	}
	if n.Kind != yaml.MappingNode {
		r.fail(n, "write key: value pairs", "expected a mapping")
		return
	}
	seen := map[string]int{}
	for i := 0; i+1 < len(n.Content); i += 2 {
		key := r.resolve(n.Content[i])
		if line, twice := seen[key.Value]; twice {
			r.fail(key, "merge the two", "key %q is already on line %d", key.Value, line)
			continue
		}
		seen[key.Value] = key.Line
		visit(key, n.Content[i+1])
	}
}

func (r *reader) mapping(n *yaml.Node, known fields, required ...string) {
	before := len(r.faults)
	r.pairs(n, func(key, value *yaml.Node) {
		if read, ok := known[key.Value]; ok {
			required = slices.DeleteFunc(required, func(name string) bool { return name == key.Value })
			read(value)
			return
		}
		names := slices.Sorted(maps.Keys(known))
		hint := "use one of " + strings.Join(names, ", ")
		if near := spelling.Nearest(key.Value, names); near != "" {
			hint = "did you mean " + near + "?"
		}
		r.fail(key, hint, "unknown key %q", key.Value)
	})
	if len(required) > 0 && len(r.faults) == before {
		r.fail(n, "add it", "key %q is missing", required[0])
	}
}

// each reads a list.
func (r *reader) each(visit func(*yaml.Node)) func(*yaml.Node) {
	return func(n *yaml.Node) {
		n = r.resolve(n)
		if isNull(n) {
			return
		}
		if n.Kind != yaml.SequenceNode {
			r.fail(n, `start each entry with "- "`, "expected a list")
			return
		}
		for _, item := range n.Content {
			visit(item)
		}
	}
}

// scalar reads one value as it is written, so 1.10 and no stay as they are.
func (r *reader) scalar(visit func(*yaml.Node)) func(*yaml.Node) {
	return func(n *yaml.Node) {
		n = r.resolve(n)
		if n.Kind != yaml.ScalarNode || isNull(n) {
			r.fail(n, "give a text, number or boolean", "expected a single value")
			return
		}
		visit(n)
	}
}

// scalars reads one value or a list of at least one.
func (r *reader) scalars(visit func(*yaml.Node)) func(*yaml.Node) {
	return func(n *yaml.Node) {
		n = r.resolve(n)
		switch {
		case n.Kind != yaml.SequenceNode:
			r.scalar(visit)(n)
		case len(n.Content) == 0:
			r.fail(n, "add an entry, or remove the key", "the list is empty")
		default:
			r.each(r.scalar(visit))(n)
		}
	}
}

func (r *reader) text(into *string) func(*yaml.Node) {
	return r.scalar(func(n *yaml.Node) {
		*into = n.Value
		if n.Value == "" {
			r.fail(n, "give it a value", "the text is empty")
		}
	})
}

func (r *reader) boolean(into *bool) func(*yaml.Node) {
	return r.scalar(func(n *yaml.Node) {
		if n.Decode(into) != nil {
			r.fail(n, "use true or false", "%q is not a boolean", n.Value)
		}
	})
}

func (r *reader) duration(into *time.Duration) func(*yaml.Node) {
	return r.scalar(func(n *yaml.Node) {
		var err error
		*into, err = time.ParseDuration(n.Value)
		if err != nil || *into < 0 {
			r.fail(n, "write it like 90s, 30m or 48h", "%q is not a duration", n.Value)
		}
	})
}
