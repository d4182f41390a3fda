package document

import (
	"bytes"
	"reflect"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"keelson.io/keelson/source/snapshot"
)

var (
	errorPrefix   = regexp.MustCompile(`^yaml: (line \d+: )?`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced$`)
	templateMark  = regexp.MustCompile(`\{\{|\{%|%\{|\$\{|\$\((vars|cluster)\.`)
	placeholder   = regexp.MustCompile(`(^\s*|: +)@[A-Z_]+@`)
	k3sVariable   = regexp.MustCompile(`^%\{[A-Z_]+\}%`)
)

const (
	indentHint = "line it up with the lines around it, and check the line above"
	quoteHint  = "put the value in quotes"

	// Text pasted from a web page has these where it seems to have spaces.
	noBreakSpace = "\u00a0"
	noBreakHint  = "replace it with an ordinary space"
)

// explanations put the parser's commonest complaints in a user's words. Some
// are noticed late, and so belong where the construct started.
var explanations = []struct {
	problem, cause, hint string
	atStart              bool
}{
	{"mapping values are not allowed", `a ":" stands where no key can`,
		`check the indentation here and the ":" on the line above, or quote a value that holds ": "`, false},
	{"did not find expected key", "this does not fit the map around it",
		"check its indentation, and quote a value that starts with a bracket or a quote", false},
	{"did not find expected '-' indicator", "this does not fit the list around it", indentHint, false},
	{"block sequence entries are not allowed", "a list item stands where no list can start", "start the list on a line of its own", false},
	{"could not find expected ':'", "this line is not a key and a value",
		`write "key: value", with a space after the colon, or indent the line`, true},
	{"did not find expected <document start>", "text follows the end of the document",
		`check the indentation, or put "---" between documents`, false},
	{"found unexpected end of stream", "a quote is never closed", "close it, or copy the file again if it was cut off", true},
	{"did not find expected ',' or ']'", `a "[" is not closed, or lacks a comma`, "close the list, or " + quoteHint, true},
	{"did not find expected ',' or '}'", `a "{" is not closed, or lacks a comma`, "close the map, or " + quoteHint, true},
	{"did not find expected node content", "a value is missing", "add it, and close every bracket", false},
	{"found character that cannot start any token", "a value can't start with this character", quoteHint, false},
	{"did not find expected alphabetic or numeric", `a value that starts with "*" or "&" is read as an alias or anchor`, quoteHint, true},
	{"found unknown escape character", "a backslash in double quotes starts no known escape",
		"use single quotes, or double the backslash", false},
}

// syntaxFault explains a parser error. It never quotes the text, which may be
// a Secret's.
func (s section) syntaxFault(decoder *yaml.Decoder, err error) snapshot.Fault {
	problem := errorPrefix.ReplaceAllString(err.Error(), "")
	if name := unknownAnchor.FindStringSubmatch(problem); name != nil {
		at := positionOf(s.text, bytes.Index(s.text, []byte("*"+name[1])))
		return s.shift(at).Fault("define the anchor earlier in this document, or "+quoteHint,
			`invalid YAML: a value that starts with "*" names no anchor`)
	}
	if strings.HasPrefix(problem, "control characters") {
		at := positionOf(s.text, bytes.IndexFunc(s.text, isControl))
		return s.shift(at).Fault("remove it, or write it as an escape in double quotes", "invalid YAML: the text holds a control character")
	}
	at, start := parserMark(decoder, "problem_mark"), parserMark(decoder, "context_mark")
	if strings.HasPrefix(problem, "exceeded max depth") {
		return tooDeep(s.shift(at))
	}
	cause, hint := problem, "correct the YAML here"
	for _, known := range explanations {
		if strings.HasPrefix(problem, known.problem) {
			cause, hint = known.cause, known.hint
			if known.atStart {
				at = start
			}
			break
		}
	}
	if end := positionOf(s.text, len(bytes.TrimRight(s.text, " \t\n"))); at.Line > end.Line {
		at = end
	}
	line := Line(s.text, int(at.Line))
	indent := line[:len(line)-len(bytes.TrimLeft(line, " \t"))]
	if i := bytes.IndexByte(indent, '\t'); i >= 0 {
		return s.shift(Position{at.Line, int32(i + 1)}).Fault("indent with spaces", "invalid YAML: the line is indented with a tab")
	}
	if fault := s.pasteFault(at.Line); fault != nil {
		return *fault
	}
	if fault := s.templateOn(at.Line); fault != nil {
		return *fault
	}
	// A template directive on a line of its own is only noticed on the next.
	if above := templateMark.FindIndex(Line(s.text, int(at.Line-1))); above != nil && above[0] == 0 {
		return *s.templateOn(at.Line - 1)
	}
	return s.shift(at).Fault(hint, "invalid YAML: %s", cause)
}

// pasteFault looks, on and above a faulty line, for what comes with copied text.
func (s section) pasteFault(number int32) *snapshot.Fault {
	for _, n := range []int32{number - 1, number} {
		line := Line(s.text, int(n))
		if n == number && bytes.HasPrefix(line, []byte("```")) {
			return new(s.shift(Position{n, 1}).Fault("remove the line", "invalid YAML: the file holds a Markdown code fence"))
		}
		if i := bytes.Index(line, []byte(noBreakSpace)); i >= 0 {
			return new(s.shift(Position{n, positionOf(line, i).Column}).Fault(noBreakHint, "invalid YAML: the line holds a no-break space"))
		}
	}
	return nil
}

func isControl(r rune) bool {
	return r < ' ' && r != '\n' && r != '\t' || r >= 0x7f && r < 0xa0 && r != 0x85 || r == 0xfffe || r == 0xffff
}

// parserMark reads a position that the parser keeps to itself. Its error text
// has no column, and often gives the line where the enclosing block began.
func parserMark(decoder *yaml.Decoder, name string) Position {
	mark := reflect.ValueOf(decoder)
	for _, field := range []string{"parser", "parser", name} {
		mark = reflect.Indirect(mark)
		if mark.Kind() != reflect.Struct {
			return Position{Line: 1}
		}
		mark = mark.FieldByName(field)
	}
	if mark.Kind() != reflect.Struct || !mark.FieldByName("line").CanInt() || !mark.FieldByName("column").CanInt() {
		return Position{Line: 1}
	}
	return Position{int32(mark.FieldByName("line").Int() + 1), int32(mark.FieldByName("column").Int() + 1)}
}

// templateOn reports a template that was left on a line of the section.
func (s section) templateOn(number int32) *snapshot.Fault {
	line := Line(s.text, int(number))
	offset, cause, hint := Template(string(line))
	if offset < 0 {
		return nil
	}
	return new(s.shift(Position{number, positionOf(line, offset).Column}).Fault(hint, "found %s", cause))
}

// Template finds the first mark of a template language in text, and says what
// it is and what to do. The offset is -1 if there is none.
func Template(text string) (offset int, cause, hint string) {
	const render = "render the file first, or list it in .keelsonignore"
	found := templateMark.FindStringIndex(text)
	if found == nil {
		found = placeholder.FindStringSubmatchIndex(text)
		if found != nil {
			return found[3], "an unreplaced @NAME@ placeholder", render
		}
		return -1, "", ""
	}
	offset = found[0]
	switch mark := text[offset:found[1]]; {
	case mark == "{{":
		return offset, "an unrendered {{ }} template", "render the file first, or quote the value if the braces are meant"
	case mark == "{%":
		return offset, "an unrendered {% %} template", render
	case mark == "${":
		return offset, "an unreplaced ${ } variable", "write the value itself, or use $(vars.NAME) and set it in keelson.yaml"
	case strings.HasPrefix(mark, "$("):
		return offset, "a variable that was not filled in", "list the file under substitute in keelson.yaml"
	case k3sVariable.MatchString(text[offset:]):
		return offset, "a %{NAME}% variable, which k3s fills in only in its own packaged files", "write the value itself"
	}
	return offset, "an unrendered %{ } template", render
}

func conflictMarker(text []byte) *snapshot.Fault {
	for _, marker := range []string{"\n<<<<<<< ", "\n>>>>>>> "} {
		offset := 0
		if !bytes.HasPrefix(text, []byte(marker[1:])) {
			offset = bytes.Index(text, []byte(marker)) + 1
			if offset == 0 {
				continue
			}
		}
		return new(positionOf(text, offset).Fault("finish the merge, and remove the markers", "the file holds a git conflict marker"))
	}
	return nil
}
