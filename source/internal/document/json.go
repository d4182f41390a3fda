package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"keelson.io/keelson/source/snapshot"
)

var (
	startsLikeJSON = regexp.MustCompile(`^[\s\[]*\{\s*"`)
	// quotedCharacter is the part of encoding/json's errors that shows content.
	quotedCharacter = regexp.MustCompile(`^invalid character '.+?' `)
)

// ParseJSON reads one JSON value that a program wrote.
func ParseJSON(data []byte) (*Value, error) {
	if !json.Valid(data) {
		return nil, errors.New("not valid JSON")
	}
	reader := jsonReader{text: data, line: 1}
	document := reader.document()
	for _, fault := range document.Faults {
		if !fault.Warning {
			return nil, errors.New(fault.Cause)
		}
	}
	return document.Root, nil
}

// checkJSON finds the first fault in a stream of JSON values.
func (s section) checkJSON() *snapshot.Fault {
	if json.Valid(s.text) {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(s.text))
	for {
		start := int(decoder.InputOffset())
		var value json.RawMessage
		err := decoder.Decode(&value)
		if err == nil {
			continue
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		// Only Unmarshal counts its offset exactly.
		syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(s.text[start:], &value))
		if !ok || errors.Is(err, io.ErrUnexpectedEOF) {
			end := positionOf(s.text, len(bytes.TrimRight(s.text, " \t\n")))
			return new(s.shift(end).Fault("close every bracket and quote, or copy the file again", "the JSON ends too early"))
		}
		return new(s.jsonFault(syntax, start+int(syntax.Offset)-1))
	}
}

// checkJSONSizes is checkSize for JSON values in a row, each of which is a document.
func (s section) checkJSONSizes() *snapshot.Fault {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(s.text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for {
		value, err := decoder.ReadValue()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return s.checkSize() // It may be YAML, and is then one document.
		}
		if fault := (section{text: value}).checkSize(); fault != nil {
			start := s.shift(positionOf(s.text, int(decoder.InputOffset())-len(value)))
			return new(start.Fault(fault.Hint, "%s", fault.Cause))
		}
	}
}

func (s section) jsonFault(err *json.SyntaxError, offset int) snapshot.Fault {
	at := positionOf(s.text, offset)
	if strings.Contains(err.Error(), "exceeded max depth") {
		return tooDeep(s.shift(at))
	}
	if fault := s.templateOn(at.Line); fault != nil && !startsLikeJSON.Match(Line(s.text, int(at.Line))) {
		return *fault
	}
	hint := "check the commas, quotes and brackets here"
	switch c := s.text[offset]; {
	case c == '/' || c == '#':
		hint = "JSON has no comments, so remove this one"
	case (c == '}' || c == ']') && bytes.HasSuffix(bytes.TrimSpace(s.text[:offset]), []byte(",")):
		hint = "remove the comma before this bracket"
	}
	return s.shift(at).Fault(hint, "invalid JSON: %s", quotedCharacter.ReplaceAllString(err.Error(), "unexpected character "))
}

func (s section) readJSON(yield func(Document) bool) {
	reader := jsonReader{text: s.text, line: s.linesBefore + 1}
	for reader.skip(); reader.offset < len(reader.text); reader.skip() {
		if document := reader.document(); !yield(document) || document.Root == nil {
			return
		}
	}
}

// jsonReader walks text that encoding/json has found valid. That package
// keeps no positions, and the YAML parser refuses some of JSON's escapes.
type jsonReader struct {
	findings
	text              []byte
	offset, lineStart int
	line              int32
	abandoned         *snapshot.Fault
}

func (r *jsonReader) document() Document {
	r.findings = findings{}
	root := r.value(1)
	if r.abandoned != nil {
		return unreadable(*r.abandoned)
	}
	return Document{Root: &root, Faults: r.faults}
}

// skip passes white space and separators, and returns the byte after them.
func (r *jsonReader) skip() byte {
	for ; r.offset < len(r.text); r.offset++ {
		switch c := r.text[r.offset]; c {
		case '\n':
			r.line++
			r.lineStart = r.offset + 1
		case ' ', '\t', '\r', ',', ':':
		default:
			return c
		}
	}
	return 0
}

func (r *jsonReader) position() Position {
	return Position{r.line, int32(r.offset - r.lineStart + 1)}
}

func (r *jsonReader) value(depth int) Value {
	first := r.skip()
	v := Value{Position: r.position()}
	switch {
	case (first == '{' || first == '[') && depth > MaxDepth:
		r.abandoned = new(tooDeep(v.Position))
	case first == '{':
		v.Kind, v.Children = Map, r.fields(depth)
	case first == '[':
		v.Kind = List
		for r.offset++; r.abandoned == nil && r.skip() != ']'; {
			v.Children = append(v.Children, Child{Value: r.value(depth + 1)})
		}
		r.offset++
	case first == '"':
		v.Kind, v.Text = String, r.quoted()
	default:
		start := r.offset
		for r.offset < len(r.text) && strings.IndexByte(" \t\r\n,]}[{\"", r.text[r.offset]) < 0 {
			r.offset++
		}
		word := resolve(string(r.text[start:r.offset]))
		v.Kind, v.Text = word.kind, word.text
		if v.Kind == String {
			r.add(v.Fault("put it in quotes", "the number is out of range"))
		}
	}
	return v
}

func (r *jsonReader) fields(depth int) []Child {
	var set fieldSet
	for r.offset++; r.abandoned == nil && r.skip() != '}'; {
		field := Child{KeyAt: r.position()}
		field.Key = r.quoted()
		field.Value = r.value(depth + 1)
		if _, replaced := set.put(field); replaced {
			r.add(set.repeated(field, false))
		}
	}
	r.offset++
	return set.fields
}

func (r *jsonReader) quoted() string {
	at, start, escaped := r.position(), r.offset, false
	for r.offset++; r.text[r.offset] != '"'; r.offset++ {
		if r.text[r.offset] == '\\' {
			escaped = true
			r.offset++
		}
	}
	r.offset++
	if !escaped {
		return string(r.text[start+1 : r.offset-1])
	}
	var text string
	if err := json.Unmarshal(r.text[start:r.offset], &text); err != nil {
		r.add(at.Fault("check its backslashes", "the string can't be read"))
	}
	return text
}
