package document

import (
	"bytes"
	"os"
	"regexp"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"keelson.io/keelson/source/snapshot"
)

const byteOrderMark = "\ufeff"

var (
	replacement  = []byte(string(utf8.RuneError))
	topLevelKind = regexp.MustCompile(`(?m)^kind *:|"kind"\s*:`)
)

// ToUTF8 decodes data as its byte order mark says. With no mark, data is UTF-8 already.
func ToUTF8(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text, err
}

// Decode gives a file's text as UTF-8 with plain line feeds, and refuses what is not text.
func Decode(data []byte) ([]byte, *snapshot.Fault) {
	text, err := ToUTF8(data)
	// The decoder puts a replacement character where the input ends too early.
	if err != nil || bytes.HasSuffix(text, replacement) && !bytes.HasSuffix(data, replacement) {
		at := positionOf(text, len(text)-len(replacement))
		return nil, new(at.Fault("copy the file again, or save it as UTF-8", "the text is cut off in the middle of a character"))
	}
	text = plainLines(text)
	if i := bytes.IndexByte(text, 0); i >= 0 {
		return nil, new(positionOf(text, i).Fault("restore the file, or save it as UTF-8",
			"the file holds a zero byte, so it is binary, damaged, UTF-32, or UTF-16 with no byte order mark"))
	}
	if !utf8.Valid(text) {
		return nil, new(positionOf(text, firstInvalid(text)).Fault("save the file as UTF-8", "the text is not UTF-8 or UTF-16"))
	}
	return text, nil
}

// plainLines ends each line with a line feed, and drops the mark that each of
// several files keeps when they are joined with cat.
func plainLines(text []byte) []byte {
	for _, lineEnd := range []string{"\r\n", "\r", "\n" + byteOrderMark} {
		if bytes.Contains(text, []byte(lineEnd)) {
			text = bytes.ReplaceAll(text, []byte(lineEnd), []byte("\n"))
		}
	}
	return bytes.TrimLeft(text, byteOrderMark)
}

func firstInvalid(data []byte) int {
	for i := 0; i < len(data); {
		r, size := utf8.DecodeRune(data[i:])
		if r == utf8.RuneError && size == 1 {
			return i
		}
		i += size
	}
	return len(data)
}

func positionOf(text []byte, offset int) Position {
	before := text[:max(0, min(offset, len(text)))]
	line := before[bytes.LastIndexByte(before, '\n')+1:]
	return Position{int32(bytes.Count(before, []byte("\n")) + 1), int32(utf8.RuneCount(line) + 1)}
}

// Line returns a line of text, counted from 1, or nil if there is none.
func Line(text []byte, number int) []byte {
	for line := range bytes.Lines(text) {
		number--
		if number == 0 {
			return bytes.TrimSuffix(line, []byte("\n"))
		}
	}
	return nil
}

// HasKind reports whether text seems to state a Kubernetes object. It doesn't
// parse, so that a damaged manifest counts too.
func HasKind(text []byte) bool {
	return topLevelKind.Match(text) && bytes.Contains(text, []byte("apiVersion"))
}

// ReadFile reads a file of keys or credentials, however an editor saved it.
func ReadFile(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	text, err := ToUTF8(data)
	return plainLines(text), err
}
