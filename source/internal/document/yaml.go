package document

import (
	"encoding/base64"
	"strings"

	"go.yaml.in/yaml/v3"

	"keelson.io/keelson/source/snapshot"
)

func (s section) readYAML(aliasBudget *int) Document {
	node, fault := s.parse()
	if fault != nil {
		return unreadable(*fault)
	}
	if node == nil {
		return Document{Root: &Value{}}
	}
	c := converter{section: s, aliasBudget: aliasBudget, bareTags: bareTags(s.text)}
	root, _ := c.value(node, 1)
	if c.abandoned != nil {
		return unreadable(*c.abandoned)
	}
	return Document{Root: &root, Faults: c.faults}
}

// converter turns YAML nodes into values. An anchor is converted once and its
// extent is charged to each alias, so a bomb is refused without being expanded.
type converter struct {
	section
	findings
	anchors     map[*yaml.Node]anchor
	aliasBudget *int
	bareTags    map[Position]bool
	abandoned   *snapshot.Fault
}

type anchor struct {
	value  Value
	extent extent
}

// extent is what a value counts for towards maxAliasBytes, and its levels of nesting.
type extent struct{ bytes, levels int }

func (e *extent) include(child extent) {
	e.bytes += child.bytes
	e.levels = max(e.levels, child.levels+1)
}

func (c *converter) position(node *yaml.Node) Position {
	return c.shift(Position{int32(node.Line), int32(node.Column)})
}

func (c *converter) value(node *yaml.Node, depth int) (Value, extent) {
	v, size := Value{Position: c.position(node)}, extent{bytes: valueBytes}
	switch {
	case c.abandoned != nil:
	case node.Kind == yaml.AliasNode:
		return c.alias(node, depth)
	case node.Kind == yaml.ScalarNode:
		word := c.scalar(node)
		if word.kind == Number && word.text == "" {
			c.add(v.Fault("put it in quotes", "infinity and not-a-number have no form in JSON"))
			word = scalar{kind: Null}
		}
		v.Kind, v.Text, v.Literal = word.kind, word.text, node.Style&yaml.LiteralStyle != 0
		size.bytes += len(v.Text)
	case depth > MaxDepth:
		c.abandoned = new(tooDeep(v.Position))
	case node.Kind == yaml.SequenceNode:
		v.Kind, v.Children, size.levels = List, make([]Child, len(node.Content)), 1
		for i, item := range node.Content {
			var child extent
			v.Children[i].Value, child = c.value(item, depth+1)
			size.include(child)
		}
	default:
		v.Kind = Map
		v.Children, size = c.fields(node, depth)
	}
	node.Content = nil // nodes are large, so let them go as values take their place
	if node.Anchor != "" {
		c.remember(node, anchor{v, size})
	}
	return v, size
}

func (c *converter) remember(node *yaml.Node, a anchor) {
	if c.anchors == nil {
		c.anchors = map[*yaml.Node]anchor{}
	}
	c.anchors[node] = a
}

func (c *converter) alias(node *yaml.Node, depth int) (Value, extent) {
	at := c.position(node)
	target, known := c.anchors[node.Alias]
	if !known && node.Alias.Kind == yaml.ScalarNode { // the anchor is on a key
		target.value, target.extent = c.value(node.Alias, depth)
		known = true
	}
	switch {
	case !known:
		c.abandoned = new(at.Fault("move the alias out of its own anchor", "an alias refers to the value that holds it"))
	case depth+target.extent.levels-1 > MaxDepth:
		c.abandoned = new(tooDeep(at))
	default:
		c.charge(at, target.extent.bytes)
	}
	return target.value, target.extent
}

func (c *converter) charge(at Position, size int) {
	*c.aliasBudget -= size
	if *c.aliasBudget < 0 {
		c.abandoned = new(at.Fault("use fewer aliases, or split the file", "aliases expand to more than the limit of %d MB", maxAliasBytes>>20))
	}
}

func (c *converter) fields(node *yaml.Node, depth int) ([]Child, extent) {
	set, size := fieldSet{fields: make([]Child, 0, len(node.Content)/2)}, extent{bytes: valueBytes, levels: 1}
	var merged map[string]bool
	for i := 0; i+1 < len(node.Content) && c.abandoned == nil; i += 2 {
		keyNode := node.Content[i]
		field := Child{KeyAt: c.position(keyNode)}
		isMerge := keyNode.Kind == yaml.ScalarNode && keyNode.Value == "<<" && keyNode.Tag == "!!merge"
		if !isMerge {
			field.Key = c.key(keyNode, depth)
		}
		var child extent
		field.Value, child = c.value(node.Content[i+1], depth+1)
		child.bytes += len(field.Key)
		size.include(child)
		if isMerge && c.unmerged {
			field.Key, field.merges = "<<", true
		} else if isMerge {
			if merged == nil {
				merged = map[string]bool{}
			}
			c.merge(&set, field, merged)
			continue
		}
		if _, replaced := set.put(field); replaced && !merged[field.Key] {
			c.add(set.repeated(field, depth == 1))
		}
		delete(merged, field.Key)
	}
	return set.fields, size
}

// merge applies "<<" as Kubernetes does: it overrides the keys above it, and
// in a list of maps the first wins.
func (c *converter) merge(set *fieldSet, field Child, merged map[string]bool) {
	sources := []Child{field}
	if field.Kind == List {
		sources = field.Children
	}
	for i := len(sources) - 1; i >= 0 && c.abandoned == nil; i-- {
		if sources[i].Kind != Map {
			c.add(field.KeyAt.Fault("give it a map or a list of maps", `"<<" merges maps, but this is %s`, sources[i].Kind))
			continue
		}
		// A merged field is a copy, which costs more than its text.
		c.charge(field.KeyAt, 32*len(sources[i].Children))
		for _, inherited := range sources[i].Children {
			if old, replaced := set.put(inherited); replaced && !merged[old.Key] {
				c.add(old.KeyAt.Warning(`move "<<" above it`, `key %.80q is overridden by the "<<" below it`, old.Key))
			}
			merged[inherited.Key] = true
		}
	}
}

func (c *converter) key(node *yaml.Node, depth int) string {
	at := c.position(node)
	if node.Kind == yaml.AliasNode {
		node = node.Alias
		c.charge(at, len(node.Value))
	} else if node.Kind != yaml.ScalarNode {
		c.value(node, depth+1) // later aliases may use anchors inside it
	}
	if node.Kind != yaml.ScalarNode {
		// "{{ name }}" is valid YAML: a map whose key is a map.
		fault := &snapshot.Fault{}
		if c.errors < maxFaults {
			fault = c.templateOn(at.Line - c.linesBefore)
		}
		if fault == nil {
			fault = new(at.Fault("put it in quotes", "a key is a list or a map"))
		}
		c.add(*fault)
		return ""
	}
	word := c.scalar(node)
	if word.kind == Null {
		c.add(at.Fault("name the key, or put it in quotes", "a key is empty or null"))
	}
	if node.Style == 0 && strings.HasPrefix(word.text, noBreakSpace) {
		c.add(at.Warning(noBreakHint, "the line is indented with a no-break space, which is read as part of its key"))
	}
	return word.key()
}

func (c *converter) scalar(node *yaml.Node) scalar {
	text := scalar{kind: String, text: node.Value}
	if node.Style == 0 && !c.bareTags[Position{int32(node.Line), int32(node.Column)}] {
		return resolve(node.Value)
	}
	if node.Style&yaml.TaggedStyle == 0 {
		return text
	}
	word, fits := resolve(node.Value), false
	switch node.Tag {
	case "!!null":
		fits = word.kind == Null
	case "!!bool":
		fits = word.kind == Bool
	case "!!int":
		fits = word.kind == Number && !word.isFloat
	case "!!float":
		word, fits = floatScalar(word.float), word.kind == Number
	case "!!binary":
		data, err := base64.StdEncoding.DecodeString(node.Value)
		word, fits = scalar{kind: String, text: string(data)}, err == nil
	default:
		return text
	}
	if !fits {
		c.add(c.position(node).Fault("correct the value, or remove the tag", "the value does not fit its tag %s", node.Tag))
		return text
	}
	return word
}
