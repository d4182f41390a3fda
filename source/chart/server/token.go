package server

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"
	"unicode"
	"unicode/utf8"
)

// hasToken reports whether a request has the token, as a bearer token or as
// a basic-auth password with any user name.
func hasToken(r *http.Request, token []byte) bool {
	_, shown, isBasic := r.BasicAuth()
	if scheme, rest, _ := strings.Cut(r.Header.Get("Authorization"), " "); !isBasic && strings.EqualFold(scheme, "Bearer") {
		shown = strings.TrimSpace(rest)
	}
	got, want := sha256.Sum256([]byte(shown)), sha256.Sum256(token)
	return len(token) > 0 && subtle.ConstantTimeCompare(got[:], want[:]) == 1
}

// isDamaged is true of what a power cut leaves in a file, such as zero bytes, which anyone could guess.
func isDamaged(token []byte) bool {
	return !utf8.Valid(token) || bytes.ContainsFunc(token, unicode.IsControl)
}

// isCutShort is true of the first part of a generated token.
func isCutShort(token []byte) bool {
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"
	return len(token) > 0 && len(token) < len(rand.Text()) && len(bytes.Trim(token, alphabet)) == 0
}

func refuse(w http.ResponseWriter) {
	w.Header().Set("WWW-Authenticate", `Basic realm="keelson"`)
	http.Error(w, "show the server's token, as a bearer token or as a basic-auth password", http.StatusUnauthorized)
}
