package document

import (
	"bytes"
	"iter"
	"slices"

	"keelson.io/keelson/source/snapshot"
)

// Limits on what one file may cost.
const (
	// MaxDepth is how deeply lists and maps may nest.
	MaxDepth = 200
	// maxAliasBytes is how much the aliases of one file may expand to.
	maxAliasBytes = 16 << 20
	// valueBytes is what a value counts for in that, beside its text.
	valueBytes = 16
	// maxEntries bounds the lines, commas and brackets of one document, and so
	// the size of its syntax tree, before that is built.
	maxEntries = 150_000
	// maxBytes bounds one document. The API server takes no object over 3 MB, but a List may hold many.
	maxBytes = 8 << 20
	// maxDocuments is how many documents one file may hold, objects or not.
	maxDocuments = 20_000

	maxFaults = 20
)

// Document is one document that is not empty.
type Document struct {
	// Root is nil if the text does not parse; Faults then says why.
	Root *Value
	// Faults beside a Root are duplicate keys and values that JSON can't hold.
	Faults []snapshot.Fault
}

// Read yields the documents of decoded text one at a time. With strictJSON,
// what starts like JSON is not given a second reading as YAML.
func Read(text []byte, strictJSON bool) iter.Seq[Document] {
	return read(text, strictJSON, false)
}

func read(text []byte, strictJSON, unmerged bool) iter.Seq[Document] {
	return func(yield func(Document) bool) {
		if fault := conflictMarker(text); fault != nil {
			yield(unreadable(*fault))
			return
		}
		aliasBudget, count := maxAliasBytes, 0
		for part := range split(text) {
			part.unmerged = unmerged
			for document := range part.read(strictJSON, &aliasBudget) {
				count++
				if count > maxDocuments {
					yield(unreadable(part.shift(Position{1, 1}).Fault("split it into several files",
						"the file has more than the limit of %d documents", maxDocuments)))
					return
				}
				if document.Root.Is(Null) && len(document.Faults) == 0 {
					continue
				}
				if !yield(document) {
					return
				}
			}
		}
	}
}

func unreadable(fault snapshot.Fault) Document {
	return Document{Faults: []snapshot.Fault{fault}}
}

// section is the text between two document markers.
type section struct {
	text        []byte
	linesBefore int32
	// unmerged keeps "<<" as a key.
	unmerged bool
}

// split cuts at "---" and "...", leaving out sections with nothing to parse.
func split(text []byte) iter.Seq[section] {
	return func(yield func(section) bool) {
		var start, offset int
		var linesBefore, lines int32
		content := false
		for line := range bytes.Lines(text) {
			rest := line
			if isMarker(line) {
				if content && !yield(section{text: text[start:offset], linesBefore: linesBefore}) {
					return
				}
				content, rest = false, line[3:]
			}
			if !content && hasContent(rest) {
				content, start, linesBefore = true, offset, lines
			}
			offset += len(line)
			lines++
		}
		if content {
			yield(section{text: text[start:], linesBefore: linesBefore})
		}
	}
}

func isMarker(line []byte) bool {
	if !bytes.HasPrefix(line, []byte("---")) && !bytes.HasPrefix(line, []byte("...")) {
		return false
	}
	// "---#" is no marker in YAML, but it is one to Kubernetes.
	return len(line) == 3 || line[3] == ' ' || line[3] == '\t' || line[3] == '\n' || line[0] == '-' && line[3] == '#'
}

func hasContent(line []byte) bool {
	trimmed := bytes.TrimLeft(line, " \t\n")
	return len(trimmed) > 0 && trimmed[0] != '#' && !bytes.HasPrefix(line, []byte("%YAML "))
}

func (s section) read(strictJSON bool, aliasBudget *int) iter.Seq[Document] {
	return func(yield func(Document) bool) {
		tooLarge := s.checkSize()
		if tooLarge != nil && startsLikeJSON.Match(s.text) {
			tooLarge = s.checkJSONSizes()
		}
		if tooLarge != nil {
			yield(unreadable(*tooLarge))
			return
		}
		first := bytes.TrimLeft(s.text, " \t")[0]
		if first != '{' && first != '[' && (first != '/' || !strictJSON) {
			yield(s.readYAML(aliasBudget))
			return
		}
		fault := s.checkJSON()
		if fault == nil {
			s.readJSON(yield)
			return
		}
		if !strictJSON {
			document := s.readYAML(aliasBudget)
			if document.Root != nil || !startsLikeJSON.Match(s.text) {
				yield(document)
				return
			}
		}
		yield(unreadable(*fault))
	}
}

// checkSize refuses a document whose syntax tree would take too much memory.
func (s section) checkSize() *snapshot.Fault {
	const hint = `split it into several files, or into documents with "---"`
	start := s.shift(Position{1, 1})
	if len(s.text) > maxBytes {
		return new(start.Fault(hint, "the document is larger than the limit of %d MB", maxBytes>>20))
	}
	entries := 0
	for _, mark := range []string{"\n", ",", "[", "{", "- -", "? "} {
		entries += bytes.Count(s.text, []byte(mark))
	}
	if entries > maxEntries {
		return new(start.Fault(hint, "the document has more than the limit of %d lines and entries", maxEntries))
	}
	return nil
}

// shift turns a position in the section into one in the file.
func (s section) shift(p Position) Position {
	p.Line += s.linesBefore
	return p
}

// findings collects a document's faults, up to a number that a person can use.
type findings struct {
	faults           []snapshot.Fault
	errors, warnings int
}

func (f *findings) add(fault snapshot.Fault) {
	count := &f.errors
	if fault.Warning {
		count = &f.warnings
	}
	*count++
	if *count <= maxFaults {
		f.faults = append(f.faults, fault)
	}
}

// fieldSet builds a map in which the last field of a name wins.
type fieldSet struct {
	fields []Child
	// index is kept only once searching fields would be slow.
	index map[string]int
}

// put returns the field that the new one replaces, if any.
func (s *fieldSet) put(field Child) (old Child, replaced bool) {
	if s.index == nil && len(s.fields) >= 32 {
		s.index = make(map[string]int, cap(s.fields))
		for i := range s.fields {
			s.index[s.fields[i].Key] = i
		}
	}
	at, replaced := s.index[field.Key]
	for i := 0; s.index == nil && !replaced && i < len(s.fields); i++ {
		at, replaced = i, s.fields[i].Key == field.Key
	}
	if replaced {
		old, s.fields[at] = s.fields[at], field
		return old, true
	}
	if s.index != nil {
		s.index[field.Key] = len(s.fields)
	}
	s.fields = append(s.fields, field)
	return Child{}, false
}

// repeated marks a field that has just replaced another, and gives its fault.
// At the top of an object, a second kind is the start of the next object.
func (s *fieldSet) repeated(field Child, top bool) snapshot.Fault {
	field.Repeated = true
	s.put(field)
	if top && field.Key == "kind" && slices.ContainsFunc(s.fields, func(c Child) bool { return c.Key == "apiVersion" }) {
		return field.KeyAt.Fault(`put a line with "---" between them`, "kind is given twice, so two objects have run together")
	}
	return field.KeyAt.Warning("merge the two, or remove one", "key %.80q is given twice, and only this later one counts", field.Key)
}

func tooDeep(at Position) snapshot.Fault {
	return at.Fault("flatten the document", "lists and maps nest deeper than the limit of %d levels", MaxDepth)
}
