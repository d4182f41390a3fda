package document

import (
	"bytes"
	"errors"
	"io"

	"go.yaml.in/yaml/v3"

	"keelson.io/keelson/source/snapshot"
)

// Parsed is a YAML document as the parser gives it, for a reader with rules of its own.
type Parsed struct {
	// Root is the top node. Its lines count from the start of the file.
	Root *yaml.Node
	// Text is the document alone, and LinesBefore is how much of the file lies above it.
	Text        []byte
	LinesBefore int
}

// ParseNodes decodes a file and gives its documents that are not empty, or the first fault.
func ParseNodes(data []byte) ([]Parsed, *snapshot.Fault) {
	text, fault := Decode(data)
	if fault != nil {
		return nil, fault
	}
	if fault := conflictMarker(text); fault != nil {
		return nil, fault
	}
	var documents []Parsed
	for part := range split(text) {
		if fault := part.checkSize(); fault != nil {
			return nil, fault
		}
		root, fault := part.parse()
		if fault != nil {
			return nil, fault
		}
		if root != nil && root.Tag != "!!null" {
			shiftLines(root, int(part.linesBefore))
			documents = append(documents, Parsed{root, part.text, int(part.linesBefore)})
		}
	}
	return documents, nil
}

func shiftLines(node *yaml.Node, lines int) {
	node.Line += lines
	for _, child := range node.Content {
		shiftLines(child, lines)
	}
}

// Explain says why another YAML parser refused text. Use it in place of that
// parser's error, which may quote a secret. It gives nil if the YAML is sound.
func Explain(text []byte) *snapshot.Fault {
	text, fault := Decode(text)
	if fault != nil {
		return fault
	}
	for document := range Read(text, false) {
		for _, fault := range document.Faults {
			if !fault.Warning {
				return &fault
			}
		}
	}
	return nil
}

// parse gives the section's top node, or nil if the section is empty.
func (s section) parse() (root *yaml.Node, fault *snapshot.Fault) {
	// The parser panics on states that it thinks impossible; one file must not stop the rest.
	defer func() {
		if recover() != nil {
			fault = new(s.shift(Position{1, 1}).Fault("simplify its comments and flow syntax", "the YAML parser failed on this document"))
		}
	}()
	decoder := yaml.NewDecoder(bytes.NewReader(s.text))
	var node, extra yaml.Node
	if err := decoder.Decode(&node); errors.Is(err, io.EOF) {
		return nil, nil
	} else if err != nil {
		return nil, new(s.syntaxFault(decoder, err))
	}
	// The parser stops without complaint where indentation falls below that of
	// the first line; what follows must not be lost in silence.
	if err := decoder.Decode(&extra); err == nil {
		at := s.shift(Position{int32(extra.Line), 1})
		return nil, new(at.Fault("save the file with ordinary line ends", "a document starts after an unusual line break"))
	} else if !errors.Is(err, io.EOF) {
		return nil, new(s.syntaxFault(decoder, err))
	}
	return node.Content[0], nil
}
