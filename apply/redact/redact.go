// Package redact hides secrets in text that is logged, stored or shown.
package redact

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Hidden takes the place of a secret.
const Hidden = "***"

const (
	// shortestSecret is the length below which a value turns up inside ordinary
	// words, where hiding it would give it away.
	shortestSecret = 4
	// shortestLine is the same for one line of a longer secret.
	shortestLine = 8
)

var (
	base64Word     = regexp.MustCompile(`[A-Za-z0-9+/]{8,}={0,2}`)
	urlCredentials = regexp.MustCompile(`(://[^/\s:@]*:|https?://)[^/\s]+@`)
)

// Redactor hides a set of secrets. It is safe for concurrent use, and a nil
// Redactor knows no secrets.
type Redactor struct {
	// common has the secrets that are too short or too common to replace.
	common map[string]bool
	// whole and parts are built on first use, as most reconciles have nothing to say.
	whole func() *strings.Replacer
	parts func() *partIndex
}

// New returns a Redactor of the secrets.
func New(secrets ...string) *Redactor {
	if len(secrets) == 0 {
		return nil
	}
	common, distinctive := map[string]bool{}, map[string]bool{}
	for _, secret := range secrets {
		switch trimmed := strings.TrimSpace(secret); {
		case len(trimmed) >= shortestSecret && trimmed != "true" && trimmed != "false":
			distinctive[secret] = true
		case secret != "":
			common[secret] = true
		}
	}
	return &Redactor{
		common: common,
		whole:  sync.OnceValue(func() *strings.Replacer { return newReplacer(distinctive) }),
		parts:  sync.OnceValue(func() *partIndex { return newPartIndex(distinctive) }),
	}
}

// Message is for errors, warnings and log lines. It hides what Value does, and
// also a telling part of a secret, such as a parser quotes.
func (r *Redactor) Message(text string) string {
	text = r.Value(text)
	if r == nil || text == "" {
		return text
	}
	return r.parts().hide(text)
}

// Value is for the content of an object. It hides what Secrets does, and also
// the credentials in any URL.
func (r *Redactor) Value(text string) string {
	text = r.Secrets(text)
	if !strings.Contains(text, "@") {
		return text
	}
	return urlCredentials.ReplaceAllString(text, "${1}"+Hidden+"@")
}

// Secrets hides each secret, and each line of one, whether it is plain, escaped
// or in base64.
func (r *Redactor) Secrets(text string) string {
	if r == nil || text == "" {
		return text
	}
	replacer := r.whole()
	// Inside a longer text, a secret's base64 depends on what is before it.
	text = base64Word.ReplaceAllStringFunc(text, func(word string) string {
		plain, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(word, "="))
		if err == nil && replacer.Replace(string(plain)) != string(plain) {
			return Hidden
		}
		return word
	})
	return replacer.Replace(text)
}

// Contains reports whether text holds a secret, even one that is too short to
// be replaced. It is for callers that then hide the whole text.
func (r *Redactor) Contains(text string) bool {
	if r == nil {
		return false
	}
	for secret := range r.common {
		if strings.Contains(text, secret) {
			return true
		}
	}
	return r.Secrets(text) != text
}

func newReplacer(secrets map[string]bool) *strings.Replacer {
	forms := map[string]bool{}
	for secret := range secrets {
		for _, form := range formsOf(secret) {
			forms[form] = true
		}
	}
	longestFirst := func(a, b string) int { return cmp.Compare(len(b), len(a)) }
	var pairs []string
	for _, form := range slices.SortedFunc(maps.Keys(forms), longestFirst) {
		pairs = append(pairs, form, Hidden)
	}
	return strings.NewReplacer(pairs...)
}

// formsOf lists the ways in which templates and messages write a secret.
func formsOf(stored string) []string {
	secret := strings.TrimSpace(stored)
	inJSON, _ := json.Marshal(secret) // A string always encodes.
	forms := []string{
		secret,
		goEscaped(secret),
		string(inJSON[1 : len(inJSON)-1]),
		url.QueryEscape(secret),
		url.PathEscape(secret),
		strings.ReplaceAll(secret, "'", "''"),
		base64.StdEncoding.EncodeToString([]byte(secret)),
		base64.StdEncoding.EncodeToString([]byte(stored)),
	}
	// A template may indent each line.
	for line := range strings.Lines(secret) {
		line = strings.TrimSpace(line)
		if len(line) >= shortestLine && !strings.HasSuffix(line, ":") {
			forms = append(forms, line)
		}
	}
	return forms
}

func goEscaped(text string) string {
	quoted := strconv.Quote(text)
	return quoted[1 : len(quoted)-1]
}
