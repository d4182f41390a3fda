package targets

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	yamlnode "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"

	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/source/spelling"
)

// maxFilled bounds the text that placeholders add to one object.
const maxFilled = 4 << 20

var (
	// placeholder is loose on purpose: a typo inside one is an error, not text.
	placeholder = regexp.MustCompile(`(\$?)\$\(((?:vars|cluster)\.[^()|\n"]*)(?:\|([^()\n"]*))?\)`)
	jsonNumber  = regexp.MustCompile(`^-?(0|[1-9][0-9]*)(\.[0-9]+)?$`)
)

// Substitute fills the placeholders in one object of the file at path, if the
// file opted in. It takes and gives canonical JSON. Only scalars change, and
// the object's name and namespace may be among them.
func (v *View) Substitute(path string, object []byte) ([]byte, error) {
	if !v.substitute.match(path) || !placeholder.Match(object) {
		return object, nil
	}
	root, err := decodeJSON(object)
	if err != nil {
		return nil, err
	}
	f := filler{View: v}
	if top, ok := root.(map[string]any); ok {
		version, _ := top["apiVersion"].(string)
		kind, _ := top["kind"].(string)
		if placeholder.MatchString(version + " " + kind) {
			return nil, errors.New("a placeholder can't stand in apiVersion or kind; write it out")
		}
		f.chart = strings.HasPrefix(version, "helm.cattle.io/")
	}
	root, err = f.walk(root, "")
	if err != nil {
		return nil, err
	}
	return json.Marshal(root)
}

func decodeJSON(data []byte) (any, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var root any
	if err := decoder.Decode(&root); err != nil {
		return nil, fmt.Errorf("reading the object: %w", err)
	}
	return root, nil
}

// filler fills one object.
type filler struct {
	*View
	chart  bool
	filled int
}

func (f *filler) walk(node any, field string) (any, error) {
	var err error
	switch node := node.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(node)) {
			if placeholder.MatchString(key) {
				return nil, fmt.Errorf("%s.%s: a placeholder can't stand in a key; use it in a value", field, key)
			}
			node[key], err = f.walk(node[key], field+"."+key)
			if err != nil {
				return nil, err
			}
		}
	case []any:
		for i := range node {
			node[i], err = f.walk(node[i], fmt.Sprintf("%s[%d]", field, i))
			if err != nil {
				return nil, err
			}
		}
	case string:
		if !placeholder.MatchString(node) {
			return node, nil
		}
		if f.chart && field == ".spec.valuesContent" {
			return f.embedded(node, field)
		}
		value, err := f.scalar(node)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", field, err)
		}
		// Helm reads a --set value that starts with a brace as a list.
		if text, _ := value.(string); f.chart && strings.HasPrefix(field, ".spec.set.") && strings.HasPrefix(text, "{") {
			return nil, fmt.Errorf("%s: a placeholder can't make a list; move it to valuesContent", field)
		}
		return value, nil
	}
	return node, nil
}

// embedded fills the scalars of a YAML text, read as Helm reads it.
func (f *filler) embedded(text, field string) (any, error) {
	data, err := yaml.YAMLToJSON([]byte(text))
	if err != nil || !oneDocument(text) {
		// The parser's message may quote a decrypted value.
		return nil, fmt.Errorf("%s: has placeholders but is not one valid YAML document; correct it", field)
	}
	root, err := decodeJSON(data)
	if err != nil {
		return nil, err
	}
	if !placeholder.Match(data) { // All the placeholders were in comments.
		return text, nil
	}
	root, err = f.walk(root, field+":")
	if err != nil {
		return nil, err
	}
	data, err = yamlnode.Marshal(valuesNode(root))
	if err != nil {
		return nil, fmt.Errorf("%s: writing the values: %w", field, err)
	}
	return string(data), nil
}

// valuesNode quotes every string, so that none is read back as something else.
func valuesNode(value any) *yamlnode.Node {
	node := &yamlnode.Node{Kind: yamlnode.ScalarNode}
	switch value := value.(type) {
	case map[string]any:
		node.Kind = yamlnode.MappingNode
		for _, key := range slices.Sorted(maps.Keys(value)) {
			node.Content = append(node.Content, valuesNode(key), valuesNode(value[key]))
		}
	case []any:
		node.Kind = yamlnode.SequenceNode
		for _, item := range value {
			node.Content = append(node.Content, valuesNode(item))
		}
	case string:
		node.Value, node.Style = value, yamlnode.DoubleQuotedStyle
	case nil:
		node.Value = "null"
	default:
		node.Value = fmt.Sprint(value)
	}
	return node
}

func oneDocument(text string) bool {
	decoder := yamlnode.NewDecoder(strings.NewReader(text))
	for first := true; ; first = false {
		var document yamlnode.Node
		if err := decoder.Decode(&document); err != nil {
			return errors.Is(err, io.EOF)
		}
		if !first && !isNull(document.Content[0]) {
			return false
		}
	}
}

// scalar fills one string in a single pass: a value is never searched again.
func (f *filler) scalar(text string) (any, error) {
	var out strings.Builder
	end := 0
	for _, at := range placeholder.FindAllStringSubmatchIndex(text, -1) {
		out.WriteString(text[end:at[0]])
		end = at[1]
		whole, name := text[at[0]:end], strings.TrimSpace(text[at[4]:at[5]])
		if at[3] > at[2] {
			out.WriteString(whole[1:])
			continue
		}
		value, ok := f.lookUp(name)
		if f.unknown != nil && strings.HasPrefix(name, "vars.") {
			return nil, f.unknown
		}
		if !ok {
			return nil, f.unset(name)
		}
		if at[6] >= 0 {
			if whole != text {
				return nil, fmt.Errorf("%s must be the whole value; remove the type or the text around it", whole)
			}
			return f.typed(name, value, strings.TrimSpace(text[at[6]:at[7]]))
		}
		f.filled += len(value)
		if f.filled > maxFilled {
			return nil, fmt.Errorf("placeholders add more than the limit of %d MiB to one object; split it", maxFilled>>20)
		}
		out.WriteString(value)
	}
	return out.String() + text[end:], nil
}

func (f *filler) typed(name, value, kind string) (any, error) {
	switch {
	case kind == "number" && jsonNumber.MatchString(value):
		return json.Number(value), nil
	case kind == "bool" && (value == "true" || value == "false"):
		return value == "true", nil
	case kind == "number" && snapshot.IsStandIn(value):
		return json.Number("1"), nil
	case kind == "bool" && snapshot.IsStandIn(value):
		return false, nil
	case (kind == "number" || kind == "bool") && f.secret[name]:
		return nil, fmt.Errorf("%s is not a %s; correct it with sops", name, kind)
	case kind == "number" || kind == "bool":
		return nil, fmt.Errorf("%s is %q, which is not a %s; correct it in %s", name, value, kind, FileName)
	}
	return nil, fmt.Errorf("unknown type %q for %s; use number or bool", kind, name)
}

func (v *View) unset(name string) error {
	hint := "set it under variables in " + FileName
	if name == "cluster.name" {
		hint = "set --cluster-name"
	} else if near := spelling.Nearest(name, slices.Sorted(maps.Keys(v.values))); near != "" {
		hint = "did you mean " + near + "?"
	} else if strings.HasPrefix(name, "cluster.") {
		hint = "use cluster.name, or cluster.labels.KEY with --cluster-label"
	}
	return fmt.Errorf("%s is not set for this cluster; %s", name, hint)
}
