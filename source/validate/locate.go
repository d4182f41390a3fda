package validate

import (
	"strconv"
	"strings"

	"keelson.io/keelson/source/internal/document"
	"keelson.io/keelson/source/internal/manifest"
	"keelson.io/keelson/source/snapshot"
)

// Namespace is where an object will land, as far as is known with no cluster.
func Namespace(o snapshot.Object) string { return manifest.Namespace(o) }

// Text is a manifest file, parsed in order to find places in it.
type Text struct {
	text    []byte
	objects map[int]*document.Value
}

// ReadText parses a file's content. What doesn't parse has no places.
func ReadText(name string, data []byte) *Text {
	t := &Text{objects: map[int]*document.Value{}}
	t.text, _ = document.Decode(data)
	for doc := range manifest.Documents(name, t.text) {
		t.index(doc.Root)
	}
	return t
}

func (t *Text) index(v *document.Value) {
	items := v.Get("items")
	if v.Is(document.List) {
		items = v
	} else if v != nil {
		t.objects[int(v.Line)] = v
	}
	for i := range items.All() {
		t.index(&items.Children[i].Value)
	}
}

// Locate returns the line and column of a field of the object that starts on
// line start, or of as much of the way to it as exists. The keys may lead into
// a "|" block that holds YAML, or spell one dotted key, as spec.set has them.
func (t *Text) Locate(start int, keys ...string) (line, column int) {
	v := t.objects[start]
	if v == nil {
		return start, 0
	}
	at, rest := descend(v, v.Position, keys)
	if len(rest.keys) > 0 && rest.value.Literal {
		block := []byte(rest.value.Text)
		for doc := range document.Read(block, false) {
			if inner, _ := descend(doc.Root, document.Position{}, rest.keys); inner.Line > 0 {
				at.Line = rest.value.Line + inner.Line
				at.Column = inner.Column + int32(max(0, len(document.Line(t.text, int(at.Line)))-len(document.Line(block, int(inner.Line)))))
			}
		}
	}
	return int(at.Line), int(at.Column)
}

// ValuesFiles gives the paths in keelson.io/values-files of an object in the file at path, the lowest first.
func ValuesFiles(path string, annotations map[string]string) []string {
	return manifest.ValuesFiles(path, annotations)
}

// Sets reports whether the object that starts on line start has a value at the keys, in its spec.valuesContent.
func (t *Text) Sets(start int, keys ...string) bool {
	_, _, found := ReadText("", []byte(t.objects[start].Get("spec").Get("valuesContent").Str())).LocateValue(keys...)
	return found
}

// LocateValue finds the last place where a file of values sets the one at the keys, or a list or scalar above it.
func (t *Text) LocateValue(keys ...string) (line, column int, found bool) {
	for doc := range document.Read(t.text, false) {
		if at, rest := descend(doc.Root, document.Position{}, keys); at.Line > 0 && !rest.value.Is(document.Map) {
			line, column, found = int(at.Line), int(at.Column), true
		}
	}
	return line, column, found
}

// remainder is the keys that could not be followed from a value.
type remainder struct {
	value *document.Value
	keys  []string
}

func descend(v *document.Value, at document.Position, keys []string) (document.Position, remainder) {
	if len(keys) == 0 {
		return at, remainder{}
	}
	whole := strings.Join(keys, ".")
	for i := range v.All() {
		switch child := &v.Children[i]; {
		case v.Kind == document.List && strconv.Itoa(i) == keys[0]:
			return descend(&child.Value, child.Position, keys[1:])
		case v.Kind == document.List:
		case child.Key == keys[0]:
			return descend(&child.Value, child.KeyAt, keys[1:])
		case child.Key == whole || strings.HasPrefix(child.Key, whole+".") || strings.HasPrefix(child.Key, whole+"["):
			return child.KeyAt, remainder{}
		}
	}
	return at, remainder{v, keys}
}
