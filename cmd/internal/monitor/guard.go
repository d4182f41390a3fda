package monitor

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"
)

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return err == nil && address.IsLoopback() || strings.EqualFold(host, "localhost")
}

// guard lets through those who show the token. Without one, it lets through
// requests for a loopback name: a web page that has pointed its own name at
// 127.0.0.1 still sends that name.
func (s *Server) guard(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch {
		case s.tokenFile == "" && !isLoopback((&url.URL{Host: r.Host}).Hostname()):
			http.Error(w, "use localhost or 127.0.0.1 in the address; other names need --status-token-file", http.StatusForbidden)
		case s.tokenFile != "" && !s.showsToken(r):
			w.Header().Set("WWW-Authenticate", `Basic realm="Keelson", charset="UTF-8"`)
			http.Error(w, "give the token in --status-token-file as a bearer token, or as the password of any user",
				http.StatusUnauthorized)
		default:
			next(w, r)
		}
	}
}

// showsToken reads the file each time, so that a new token holds at once.
func (s *Server) showsToken(r *http.Request) bool {
	_, shown, ok := r.BasicAuth()
	if scheme, rest, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		shown, ok = rest, true
	}
	if !ok {
		return false
	}
	token, err := readToken(s.tokenFile)
	got, want := sha256.Sum256([]byte(shown)), sha256.Sum256([]byte(token))
	return err == nil && subtle.ConstantTimeCompare(got[:], want[:]) == 1
}

func readToken(file string) (string, error) {
	data, err := os.ReadFile(file)
	token := strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff"))
	if err == nil && token == "" {
		err = fmt.Errorf("%s is empty", file)
	}
	if !utf8.ValidString(token) || strings.ContainsFunc(token, unicode.IsControl) {
		return "", fmt.Errorf("%s is damaged, as it holds bytes that are not text", file)
	}
	return token, err
}
