// Package document reads YAML and JSON the way Kubernetes does, into values
// that remember where they were written. sigs.k8s.io/yaml keeps no positions,
// passes duplicate keys, and quotes the input, which may be secret, in its errors.
package document

import (
	"fmt"

	"keelson.io/keelson/source/snapshot"
)

// Kind is the JSON type of a value.
type Kind uint8

// The kinds of value.
const (
	Null Kind = iota
	Bool
	Number
	String
	List
	Map
)

// String names the kind for a message.
func (k Kind) String() string {
	return [...]string{"empty", "a boolean", "a number", "a string", "a list", "a map"}[k]
}

// Position counts from 1; 0 means unknown.
type Position struct{ Line, Column int32 }

// Fault reports an error at the position. The caller fills in the file.
func (p Position) Fault(hint, format string, args ...any) snapshot.Fault {
	return snapshot.Fault{Line: int(p.Line), Column: int(p.Column), Cause: fmt.Sprintf(format, args...), Hint: hint}
}

// Warning is Fault for what does not stop a file from being applied.
func (p Position) Warning(hint, format string, args ...any) snapshot.Fault {
	fault := p.Fault(hint, format, args...)
	fault.Warning = true
	return fault
}

// Value is a node of a document, with aliases and merges resolved. Aliases
// share their children, so change a copy rather than the value itself.
type Value struct {
	Position
	Kind Kind
	// Literal marks a "|" block, whose lines are lines of the file.
	Literal bool
	// Repeated marks a field that replaced an earlier one of the same key.
	Repeated bool
	// merges marks the value of a "<<" that ReadUnmerged left in place.
	merges bool
	// Text is a string's content, or the JSON form of a boolean or number.
	Text string
	// Children are a list's items or a map's fields, in the file's order.
	Children []Child
}

// Child is a field of a map, or an item of a list, which has no key.
type Child struct {
	Key   string
	KeyAt Position
	Value
}

// Text makes a string value.
func Text(text string) Value { return Value{Kind: String, Text: text} }

// Get returns the field with that key, or nil. It accepts a nil receiver.
func (v *Value) Get(key string) *Value {
	if v == nil || v.Kind != Map {
		return nil
	}
	for i := range v.Children {
		if v.Children[i].Key == key {
			return &v.Children[i].Value
		}
	}
	return nil
}

// Is reports whether the value is present and of that kind.
func (v *Value) Is(kind Kind) bool { return v != nil && v.Kind == kind }

// Unset reports whether the value is absent or null.
func (v *Value) Unset() bool { return v == nil || v.Kind == Null }

// Str returns a string's content, and "" for anything else.
func (v *Value) Str() string {
	if !v.Is(String) {
		return ""
	}
	return v.Text
}

// All returns the children of a value that may be absent.
func (v *Value) All() []Child {
	if v == nil {
		return nil
	}
	return v.Children
}

// Without returns a copy of a map that lacks the key.
func (v *Value) Without(key string) Value {
	out := *v
	out.Children = make([]Child, 0, len(v.Children)+1)
	for _, child := range v.Children {
		if child.Key != key {
			out.Children = append(out.Children, child)
		}
	}
	return out
}

// With returns a copy of a map in which the key has that value.
func (v *Value) With(key string, value Value) Value {
	out := v.Without(key)
	out.Children = append(out.Children, Child{Key: key, Value: value})
	return out
}

// Scalars calls visit for every string, number and boolean at or below v.
func (v *Value) Scalars(visit func(*Value)) {
	if v.Unset() {
		return
	}
	if v.Kind != Map && v.Kind != List {
		visit(v)
	}
	for i := range v.Children {
		v.Children[i].Scalars(visit)
	}
}

// PlaceLike gives v, a rewritten copy, the positions of its original. With no
// original, the positions become unknown.
func (v *Value) PlaceLike(original *Value) {
	v.Position, v.Literal = Position{}, false
	if original != nil {
		v.Position, v.Literal = original.Position, original.Literal
	}
	sources := original.All()
	byKey := make(map[string]*Child, len(sources))
	for i := range sources {
		byKey[sources[i].Key] = &sources[i]
	}
	for i := range v.Children {
		child := &v.Children[i]
		source := byKey[child.Key]
		if v.Kind == List && i < len(sources) {
			source = &sources[i]
		}
		if source == nil {
			child.KeyAt = Position{}
			child.PlaceLike(nil)
			continue
		}
		child.KeyAt = source.KeyAt
		child.PlaceLike(&source.Value)
	}
}
