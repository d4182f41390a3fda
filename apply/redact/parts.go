package redact

import (
	"index/suffixarray"
	"maps"
	"regexp"
	"slices"
	"sort"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The lengths from which a part of a secret is hidden.
const (
	// randomPart is for a part that no sentence would hold.
	randomPart = 8
	// phrasePart is for ordinary words that make up half of a secret.
	phrasePart = 12
	// anyPart is for anything.
	anyPart = 32
)

// mostOwners bounds how many secrets are compared with one part.
const mostOwners = 16

// random matches what words and Kubernetes kinds lack: digits beside letters,
// a long number, or a capital that starts no syllable.
var random = regexp.MustCompile(`\pL\d|\d\pL|\d{6}|\p{Ll}\p{Lu}\p{Ll}?\p{Lu}`)

// partIndex finds the pieces of a text that also occur in a secret.
type partIndex struct {
	index *suffixarray.Index
	// secrets are joined in the index, each at its offset in starts.
	secrets []string
	starts  []int
}

func newPartIndex(secrets map[string]bool) *partIndex {
	forms := map[string]bool{}
	for secret := range secrets {
		secret = strings.TrimSpace(secret)
		forms[secret], forms[goEscaped(secret)] = true, true
	}
	p := &partIndex{secrets: slices.Sorted(maps.Keys(forms))}
	var joined []byte
	for _, secret := range p.secrets {
		p.starts = append(p.starts, len(joined))
		joined = append(append(joined, secret...), 0)
	}
	p.index = suffixarray.New(joined)
	return p
}

// hide replaces each telling part of a secret in text.
func (p *partIndex) hide(text string) string {
	var shown strings.Builder
	data := []byte(text)
	copied := 0
	for at := 0; at < len(text); {
		length := p.tellingAt(text, data, at)
		if length == 0 {
			_, size := utf8.DecodeRuneInString(text[at:])
			at += size
			continue
		}
		shown.WriteString(text[copied:at])
		shown.WriteString(Hidden)
		at += length
		copied = at
	}
	return shown.String() + text[copied:]
}

// tellingAt returns the length of the part to hide that starts at an offset of
// text, or 0. data is text as bytes.
func (p *partIndex) tellingAt(text string, data []byte, at int) int {
	occurs := func(length int) bool { return len(p.index.Lookup(data[at:at+length], 1)) > 0 }
	rest := text[at:]
	if len(rest) < shortestSecret || !startsWithWord(rest) || !occurs(shortestSecret) {
		return 0
	}
	longest := sort.Search(len(rest), func(i int) bool { return !occurs(i + 1) })
	for longest < len(rest) && longest > 0 && !utf8.RuneStart(rest[longest]) {
		longest--
	}
	if longest >= anyPart {
		return longest
	}
	// The longest match may run on into the message's own words by chance.
	for length := longest; length >= shortestSecret; length-- {
		q := quote{before: text[:at], part: rest[:length], after: rest[length:]}
		if !endsWithWord(q.part) || length < longest && startsWithWord(q.after) {
			continue
		}
		for _, offset := range p.index.Lookup(data[at:at+length], mostOwners) {
			owner := sort.SearchInts(p.starts, offset+1) - 1
			if q.reveals(p.secrets[owner]) {
				return length
			}
		}
	}
	return 0
}

// quote is a part of a secret, and the message around it.
type quote struct{ before, part, after string }

// reveals reports whether the part is more likely quoted from the secret than
// the message's own words. Hiding those would spoil the message, and give the
// secret away to a reader who knows it.
func (q quote) reveals(secret string) bool {
	isRandom := random.MatchString(q.part)
	if isRandom && len(q.part) >= randomPart {
		return true
	}
	if endsWithWord(q.before) || startsWithWord(q.after) {
		return false
	}
	core := strings.TrimFunc(secret, func(r rune) bool { return !isWordRune(r) })
	isStart := strings.HasPrefix(core, q.part)
	isEnd := strings.HasSuffix(core, q.part)
	isThird := 3*len(q.part) >= len(core)
	switch {
	case q.part == core:
		return true
	case strings.HasPrefix(q.after, "...") && (isStart || isRandom):
		return true
	case isRandom:
		return isThird || isStart || isEnd
	case q.isDelimited():
		return isThird
	}
	return len(q.part) >= phrasePart && 2*len(q.part) >= len(core)
}

// isDelimited reports whether the part is in quotes, or is a key or a value as Go prints a map.
func (q quote) isDelimited() bool {
	if q.before == "" || q.after == "" {
		return false
	}
	return strings.ContainsAny(q.before[len(q.before)-1:], "\"'`[{:") && strings.ContainsAny(q.after[:1], "\"'`]}:\\")
}

func isWordRune(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

func startsWithWord(text string) bool {
	r, _ := utf8.DecodeRuneInString(text)
	return isWordRune(r)
}

func endsWithWord(text string) bool {
	r, _ := utf8.DecodeLastRuneInString(text)
	return isWordRune(r)
}
