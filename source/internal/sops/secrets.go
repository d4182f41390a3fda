package sops

import (
	"encoding/base64"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"keelson.io/keelson/source/internal/document"
	"keelson.io/keelson/source/internal/redact"
	"keelson.io/keelson/source/snapshot"
)

// Secrets collects decrypted values. The zero value is ready to use.
type Secrets struct {
	exact, masked map[string]bool
	// Encrypted and MACs are as in snapshot.File.
	Encrypted map[string]string
	MACs      []snapshot.MAC
}

func (s *Secrets) noteEncrypted(label, digest string) {
	if s.Encrypted == nil {
		s.Encrypted = map[string]string{}
	}
	s.Encrypted[label] = digest
}

// List returns what no message may show, in the forms it may take, sorted.
func (s *Secrets) List() []string { return slices.Sorted(maps.Keys(s.masked)) }

// Holds reports whether a scalar is, or contains, a decrypted value.
func (s *Secrets) Holds(scalar string) bool {
	if s.exact[scalar] {
		return true
	}
	for secret := range s.masked {
		if s.exact[secret] && strings.Contains(scalar, secret) {
			return true
		}
	}
	return false
}

// Mask adds a value that was decrypted elsewhere to List, but not to what Holds finds.
func (s *Secrets) Mask(text string) {
	if s.exact == nil {
		s.exact, s.masked = map[string]bool{}, map[string]bool{}
	}
	s.maskNested(text)
	s.mask(base64.StdEncoding.EncodeToString([]byte(text)))
}

func (s *Secrets) add(v document.Value, path string) {
	// SOPS encrypts these too by default, yet every message must name its object.
	if slices.Contains([]string{"apiVersion:", "kind:", "type:", "metadata:name:", "metadata:namespace:"}, path) {
		return
	}
	if s.exact == nil {
		s.exact, s.masked = map[string]bool{}, map[string]bool{}
	}
	s.exact[v.Text] = true
	if v.Kind == document.Bool {
		return
	}
	s.maskNested(v.Text)
	if strings.HasPrefix(path, "stringData:") {
		s.mask(base64.StdEncoding.EncodeToString([]byte(v.Text)))
	}
	if decoded, err := base64.StdEncoding.DecodeString(v.Text); err == nil && strings.HasPrefix(path, "data:") && utf8.Valid(decoded) {
		s.maskNested(string(decoded))
	}
}

// maskNested also masks the leaves of a text that is itself YAML, as chart
// values are, since a chart will scatter them.
func (s *Secrets) maskNested(text string) {
	s.mask(text)
	if !strings.Contains(text, ":") {
		return
	}
	for doc := range document.Read([]byte(text), false) {
		if doc.Root.Is(document.Map) {
			doc.Root.Scalars(func(leaf *document.Value) {
				if leaf.Kind != document.Bool {
					s.mask(leaf.Text)
				}
			})
		}
	}
}

func (s *Secrets) mask(text string) {
	text = strings.TrimSpace(text)
	if len(text) >= redact.MinLength {
		s.masked[text] = true
	}
}
