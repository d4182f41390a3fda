package document

import (
	"bytes"
	"regexp"
	"unicode/utf8"
)

var bareTag = regexp.MustCompile(`(?:&[\w-]+\s+)?(!)(?:\s|$)`)

// bareTags finds where a node with the tag "!" could start. The tag makes a
// word a string, and the parser keeps no other trace of it.
func bareTags(text []byte) map[Position]bool {
	if bytes.IndexByte(text, '!') < 0 {
		return nil
	}
	starts := map[Position]bool{}
	at, done := Position{1, 1}, 0
	for _, match := range bareTag.FindAllSubmatchIndex(text, -1) {
		for _, offset := range []int{match[0], match[2]} {
			passed := text[done:offset]
			if last := bytes.LastIndexByte(passed, '\n'); last >= 0 {
				at = Position{at.Line + int32(bytes.Count(passed, []byte("\n"))), 1}
				passed = passed[last+1:]
			}
			at.Column += int32(utf8.RuneCount(passed))
			starts[at], done = true, offset
		}
	}
	return starts
}
