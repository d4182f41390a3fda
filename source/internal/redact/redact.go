// Package redact hides secrets in the messages of libraries and servers.
// It stands beside apply/redact because source/ may not import apply/.
package redact

import (
	"strconv"
	"strings"
)

// MinLength is the shortest secret that is hidden. A shorter one turns up
// inside ordinary words, where its mask would give it away.
const MinLength = 4

const mask = "***"

// Text hides each secret in text, as it is and as Go quotes it. Secrets that
// overlap or touch share one mask, so that no part of either is left.
func Text(text string, secrets ...string) string {
	hidden := make([]bool, len(text))
	for _, secret := range secrets {
		if len(secret) < MinLength {
			continue
		}
		quoted := strconv.Quote(secret)
		mark(hidden, text, secret)
		mark(hidden, text, quoted[1:len(quoted)-1])
	}
	var result strings.Builder
	for i := range len(text) {
		switch {
		case !hidden[i]:
			result.WriteByte(text[i])
		case i == 0 || !hidden[i-1]:
			result.WriteString(mask)
		}
	}
	return result.String()
}

// mark sets hidden wherever text holds secret.
func mark(hidden []bool, text, secret string) {
	for from, marked := 0, 0; ; from++ {
		at := strings.Index(text[from:], secret)
		if at < 0 {
			return
		}
		from += at
		for i := max(from, marked); i < from+len(secret); i++ {
			hidden[i] = true
		}
		marked = from + len(secret)
	}
}
