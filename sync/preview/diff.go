package preview

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/redact"
	"keelson.io/keelson/source/chart/values"
	"keelson.io/keelson/sync/api"
)

const changedMark = " (changed)"

// maxYAMLValues is the largest tree that is shown as YAML, whose encoder takes kilobytes of memory for each value.
const maxYAMLValues = 20_000

// copiesObject has the annotations in which other tools keep a whole object.
var copiesObject = []string{"kubectl.kubernetes.io/last-applied-configuration", "objectset.rio.cattle.io/applied", "kapp.k14s.io/original"}

// treeOf decodes a JSON object, and gives nil for anything else.
func treeOf(data []byte) map[string]any {
	var tree map[string]any
	if (&kube.Object{JSON: data}).Into(&tree) != nil {
		return nil
	}
	return tree
}

// contentOf is an object as a diff shows it, or nil. valuesContent is given as
// the values that it holds, so that each can be masked by its key.
func contentOf(ref object.Ref, o *kube.Object) map[string]any {
	if o == nil {
		return nil
	}
	tree, err := object.Content(o)
	if err != nil {
		return nil
	}
	spec, _ := tree["spec"].(map[string]any)
	if text, ok := spec["valuesContent"].(string); ok && api.IsHelmKind(ref) {
		spec["valuesContent"] = redact.Hidden + " (not valid YAML)"
		if merged, err := values.Merge([]values.Layer{{YAML: []byte(text)}}, nil); err == nil {
			spec["valuesContent"] = treeOf(merged.JSON)
		}
	}
	if text, ok := spec["chartContent"].(string); ok && api.IsHelmKind(ref) {
		spec["chartContent"] = fmt.Sprintf("(%d characters, sha256 %.6x)", len(text), sha256.Sum256([]byte(text)))
	}
	return tree
}

// withoutMarks drops what Keelson adds to every object of a file.
func withoutMarks(tree map[string]any) {
	metadata, _ := tree["metadata"].(map[string]any)
	for field, key := range map[string]string{"labels": object.InstanceLabel, "annotations": object.FileAnnotation} {
		marks, _ := metadata[field].(map[string]any)
		delete(marks, key)
		if len(marks) == 0 {
			delete(metadata, field)
		}
	}
}

// comparison masks two versions of an object, or of values.
type comparison struct {
	// all masks every value but an object's identity, which only declared does.
	all, declared *redact.Redactor
	// hides reports whether a leaf is secret whatever it holds.
	hides func(keys []string) bool
	// sealed says that the old version may hold secrets that are no longer known.
	sealed bool
}

func hiddenIn(ref object.Ref) func(keys []string) bool {
	return func(keys []string) bool {
		key := keys[len(keys)-1]
		return slices.Contains(copiesObject, key) || ref.Is(kube.Secrets) && (keys[0] == "data" || keys[0] == "stringData") ||
			api.IsHelmKind(ref) && isValuePath(keys) && isSecretKey(key)
	}
}

func isIdentity(keys []string) bool {
	return slices.Contains([]string{"apiVersion", "kind", "metadata.name", "metadata.namespace"}, dotted(keys[:min(len(keys), 2)]))
}

func (c comparison) leaf(keys []string, leaf any) any {
	text, isText := scalarText(leaf)
	mask := c.all.Value
	if isIdentity(keys) {
		mask = c.declared.Secrets
	}
	switch shown := mask(text); {
	case !isText || text == "":
		return leaf
	case c.hides(keys):
		return redact.Hidden
	case shown != text:
		return shown
	}
	return leaf
}

// linesOf gathers each line of each leaf, under its keys.
func linesOf(tree map[string]any) map[string]bool {
	lines := map[string]bool{}
	eachText(tree, func(keys []string, text string) {
		path := dotted(keys)
		lines[path] = true
		for line := range strings.SplitSeq(text, "\n") {
			lines[path+"\n"+line] = true
		}
	})
	return lines
}

// before masks the old version. Where it is sealed, only what stays is shown.
func (c comparison) before(old, next map[string]any) any {
	stays := linesOf(next)
	return rewrite(old, nil, func(keys []string, leaf any) any {
		text, isText := scalarText(leaf)
		if !c.sealed || !isText || c.hides(keys) {
			return c.leaf(keys, leaf)
		}
		lines := strings.Split(text, "\n")
		for i, line := range lines {
			if !stays[dotted(keys)+"\n"+line] {
				lines[i], leaf = redact.Hidden, nil
			}
		}
		if leaf == nil {
			leaf = strings.Join(lines, "\n")
		}
		return c.leaf(keys, leaf)
	})
}

// after masks the new version, and marks the changes that a mask would hide.
func (c comparison) after(old, next map[string]any) any {
	was := linesOf(old)
	return rewrite(next, nil, func(keys []string, leaf any) any {
		shown, path := c.leaf(keys, leaf), dotted(keys)
		masked, isMasked := shown.(string)
		if !isMasked || shown == leaf || !was[path] {
			return shown
		}
		text, _ := scalarText(leaf)
		lines, maskedLines := strings.Split(text, "\n"), strings.Split(masked, "\n")
		for i, line := range lines {
			switch {
			case was[path+"\n"+line]:
			case len(lines) != len(maskedLines):
				return masked + changedMark
			case maskedLines[i] != line:
				maskedLines[i] += changedMark
			}
		}
		return strings.Join(maskedLines, "\n")
	})
}

func countValues(value any) int {
	count := 1
	switch value := value.(type) {
	case map[string]any:
		for _, inner := range value {
			count += countValues(inner)
		}
	case []any:
		for _, inner := range value {
			count += countValues(inner)
		}
	}
	return count
}

func marshalJSON(value any) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(value)
	return kube.EscapeForYAML(text.Bytes()), err
}

// diff gives the hunks of a unified diff of the two as YAML, or as JSON if either is huge.
func (c comparison) diff(old, next map[string]any) string {
	if reflect.DeepEqual(old, next) {
		return ""
	}
	marshal := kube.MarshalYAML
	if max(countValues(old), countValues(next)) > maxYAMLValues {
		marshal = marshalJSON
	}
	var texts [2]string
	for i, shown := range []any{c.before(old, next), c.after(old, next)} {
		// What was decoded from JSON always encodes.
		if text, _ := marshal(shown); string(text) != "{}\n" {
			texts[i] = string(text)
		}
	}
	unified := udiff.Unified("", "", texts[0], texts[1])
	if at := strings.Index(unified, "@@"); at >= 0 {
		// A template may have made a key of a secret.
		return c.declared.Secrets(unified[at:])
	}
	return ""
}
