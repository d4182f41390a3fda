package podlog

import (
	"strings"
	"testing"
)

func TestSecretsAreMasked(t *testing.T) {
	secrets := []string{"p@ss word", "-----BEGIN KEY-----\nAAAABBBB\nCCCCDDDD\n-----END KEY-----\n", "with-newline\n"}
	for name, c := range map[string]struct{ log, want string }{
		"plain":                     {"login p@ss word failed", "login *** failed"},
		"base64":                    {"cEBzcyB3b3Jk", "***"},
		"URL-encoded":               {"?p=p%40ss+word", "?p=***"},
		"the end of a key":          {"CCCCDDDD\n-----END KEY-----\nbye", "***|***|bye"},
		"saved with a newline":      {"got with-newline here", "got *** here"},
		"unknown, but in a URL":     {"postgres://me:other@db/x", "postgres://me:***@db/x"},
		"across the cut of a line ": {strings.Repeat("x", 296) + "p@ss word and more", strings.Repeat("x", 296) + "*** ..."},
	} {
		if got := strings.Join(Tail(c.log, secrets), "|"); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
