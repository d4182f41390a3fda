package redact

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
)

func encode(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func TestMessageHides(t *testing.T) {
	const token = "ghp_A1b2C3d4E5f6G7h8I9j0K1l2M3n4O5p6Q7r8"
	for _, c := range []struct{ name, secret, text, want string }{
		{"plain", "hunter22", "bad value hunter22", "bad value ***"},
		{"saved with a newline", "hunter22\n", "got hunter22 here", "got *** here"},
		{"quoted by Go", "a\"b\tc", `got "a\"b\tc"`, `got "***"`},
		{"escaped for JSON", "a<b&c", `got "a\u003cb\u0026c"`, `got "***"`},
		{"escaped for YAML", "it's", "got 'it''s'", "got '***'"},
		{"in a query", "p@ss word", "?p=p%40ss+word", "?p=***"},
		{"in a path", "p/ss word", "/p%2Fss%20word/x", "/***/x"},
		{"in base64", "abcd\n", "got " + encode("abcd\n"), "got ***"},
		{"inside longer base64", "hunter22", "Basic " + encode("u:hunter22"), "Basic ***"},
		{"one line of a key", "first-line\nsecond-line", "near second-line", "near ***"},
		{"a password in a URL", "other", "postgres://me:pw@db/x", "postgres://me:***@db/x"},
		{"a token in a URL", "other", "https://tok@git/x", "https://***@git/x"},
		{"taken for an alias", "*Kx93hunter2", "unknown anchor 'Kx93hunter2' referenced", "unknown anchor '***' referenced"},
		{"a word taken for an alias", "*swordfish", "unknown anchor swordfish", "unknown anchor ***"},
		{"an alias that ends at a sign", "*sword!fish", "unknown anchor 'sword'", "unknown anchor '***'"},
		{"cut short", "Kx93hunter2", "unmarshal !!str `Kx93hun...` into", "unmarshal !!str `***...` into"},
		{"a phrase cut short", "correct horse battery staple", "!!str `correct...`", "!!str `***...`"},
		{"a token cut short", token, "!!str `ghp_A1b...`", "!!str `***...`"},
		{"the middle of a token", token, "near x" + token[10:22] + "x", "near x***x"},
		{"taken for a map", "Kx93: hunter2", "got map[Kx93:hunter2]", "got map[***:***]"},
		{"words taken for a map", "sword: fishes", `got {"sword":"fishes"}`, `got {"***":"***"}`},
		{"before a comment", "Kx93hu #nter2", "invalid value Kx93hu for port", "invalid value *** for port"},
		{"words before a comment", "swordfish #tail", `invalid value "swordfish"`, `invalid value "***"`},
		{"most of a phrase", "correct horse battery staple", "near horse battery staple", "near ***"},
		{"letters outside ASCII", "*пароль", "anchor 'пароль'", "anchor '***'"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if got := New(c.secret).Message(c.text); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestMessageKeepsOrdinaryText(t *testing.T) {
	const settings = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  namespace: default\ndata:\n  port: 8080\n  sum: sha256\n  debug: no\n"
	for _, c := range []struct{ name, secret, text string }{
		{"a short secret", "ab", "about a table"},
		{"a boolean", "true", "wait is true"},
		{"a word of a password", "password123", "the password is wrong"},
		{"a word of a name", "my-release", "the release failed"},
		{"words of a phrase", "the service is not ready for all of us", "Deployment web is not ready: the service has no address"},
		{"words of a file", settings, `ConfigMap "default" in v1: metadata.namespace, port 8080, sha256`},
		{"the start of a word", "*conf", "a conflict"},
		{"a user in an SSH address", "other", "ssh://git@host/x"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if got := New(c.secret).Message(c.text); got != c.text {
				t.Errorf("got %q, want %q", got, c.text)
			}
		})
	}
}

func TestStrengths(t *testing.T) {
	const text = "*Kx93hunter2 Kx93hunter2 https://u:p@h"
	r := New("*Kx93hunter2")
	for name, c := range map[string]struct{ got, want string }{
		"Secrets":    {r.Secrets(text), "*** Kx93hunter2 https://u:p@h"},
		"Value":      {r.Value(text), "*** Kx93hunter2 https://***@h"},
		"Message":    {r.Message(text), "*** *** https://***@h"},
		"no secrets": {New().Message(text), "*Kx93hunter2 Kx93hunter2 https://***@h"},
	} {
		if c.got != c.want {
			t.Errorf("%s: got %q, want %q", name, c.got, c.want)
		}
	}
}

func TestContains(t *testing.T) {
	r := New("71", "hunter22", "")
	for text, want := range map[string]bool{"pin 71": true, encode("hunter22"): true, "pin 72": false, "": false} {
		if got := r.Contains(text); got != want {
			t.Errorf("Contains(%q) = %t", text, got)
		}
	}
}

func TestNoSecretsCostNothing(t *testing.T) {
	if allocations := testing.AllocsPerRun(10, func() { New().Message("all is well") }); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func BenchmarkMessage(b *testing.B) {
	for _, count := range []int{100, 1000, 10000} {
		var secrets []string
		for i := range count {
			secrets = append(secrets, fmt.Sprintf("password-%d-Kx93", i))
		}
		text := strings.Repeat("the password is wrong; ", count)
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			for b.Loop() {
				New(secrets...).Message(text)
			}
		})
	}
}
