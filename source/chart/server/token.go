package server

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"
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

func refuse(w http.ResponseWriter) {
	w.Header().Set("WWW-Authenticate", `Basic realm="keelson"`)
	http.Error(w, "show the server's token, as a bearer token or as a basic-auth password", http.StatusUnauthorized)
}
