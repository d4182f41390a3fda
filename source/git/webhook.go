package git

import (
	"bytes"
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"keelson.io/keelson/source/internal/document"
)

// maxWebhook is the most that GitHub sends.
const maxWebhook = 25 << 20

// Webhook gives a handler that makes Watch poll at once when GitHub, GitLab, Gitea or
// Bitbucket calls with the secret in secretFile. The body is checked, never used.
func (s *Source) Webhook(secretFile string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			w.Header().Set("Allow", http.MethodPost)
			http.Error(w, "use POST", http.StatusMethodNotAllowed)
			return
		}
		secret, err := readWebhookSecret(secretFile)
		if err != nil || len(secret) == 0 {
			s.log.Error().Err(err).Str("file", secretFile).Msg("the webhook's secret is empty or can't be read")
			http.Error(w, "the webhook has no secret", http.StatusServiceUnavailable)
			return
		}
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(listTimeout)) // Not every writer has one.
		mac := hmac.New(sha256.New, secret)
		if _, err := io.Copy(mac, http.MaxBytesReader(w, r.Body, maxWebhook)); err != nil {
			http.Error(w, "the body is cut short or over the limit of 25 MiB", http.StatusRequestEntityTooLarge)
			return
		}
		given := cmp.Or(r.Header.Get("X-Hub-Signature-256"), r.Header.Get("X-Gitea-Signature"), r.Header.Get("X-Hub-Signature"))
		given = strings.TrimPrefix(given, "sha256=")
		signed := hmac.Equal([]byte(given), hex.AppendEncode(nil, mac.Sum(nil)))
		if !signed && !hmac.Equal([]byte(r.Header.Get("X-Gitlab-Token")), secret) {
			http.Error(w, "the signature does not match the secret", http.StatusUnauthorized)
			return
		}
		s.PollSoon()
		w.WriteHeader(http.StatusAccepted)
	})
}

// readWebhookSecret leaves line ends alone, since an HMAC key need not be text.
func readWebhookSecret(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	secret, err := document.ToUTF8(data)
	return bytes.TrimSpace(secret), err
}
