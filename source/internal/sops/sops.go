// Package sops decrypts, in memory, files that SOPS encrypted to age, SSH or OpenPGP
// keys. The SOPS library would bring five cloud SDKs into the binary.
package sops

import (
	"bytes"
	"cmp"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/subtle"
	"encoding/base64"
	"fmt"
	"hash"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"keelson.io/keelson/source/internal/document"
	"keelson.io/keelson/source/snapshot"
)

const (
	marker    = "ENC[AES256_GCM,"
	keySize   = 32
	nonceSize = 32

	editHint = "restore the file, and edit it only with sops"
)

var envelope = regexp.MustCompile(`^ENC\[AES256_GCM,data:([^,]*),iv:([^,]+),tag:([^,]+),type:(\w+)\]$`)

// Suspect is a quick test that passes every encrypted file, and few others.
func Suspect(text []byte) bool { return bytes.Contains(text, []byte(marker)) }

// Encrypted reports whether a document holds an encrypted value.
func Encrypted(root *document.Value) (found bool) {
	root.Scalars(func(v *document.Value) { found = found || strings.HasPrefix(v.Text, marker+"data:") })
	return found
}

// Roots reads a file's documents as SOPS does. One that does not parse is nil.
func Roots(text []byte) (roots []*document.Value) {
	for doc := range document.ReadUnmerged(text) {
		roots = append(roots, doc.Root)
	}
	return roots
}

// Decrypt opens all the documents of one file, checks their MAC, and adds what
// was hidden to secrets. The roots are from Roots.
func Decrypt(name string, roots []*document.Value, keys *Keys, secrets *Secrets) ([]*document.Value, *snapshot.Fault) {
	first := slices.IndexFunc(roots, func(root *document.Value) bool { return root.Get("sops").Is(document.Map) })
	if first < 0 {
		return nil, new(roots[0].Fault(editHint, "the file has encrypted values but no sops section"))
	}
	metadata := roots[first].Get("sops")
	if keys.standIns {
		return withStandIns(name, roots, metadata, secrets)
	}
	key, fault := keys.dataKey(metadata)
	if fault != nil {
		return nil, fault
	}
	d, err := newDecrypter(key, metadata, secrets)
	if err != nil {
		return nil, new(metadata.Fault(editHint, "the file's key is unusable: %v", err))
	}
	plain := make([]*document.Value, len(roots))
	for i, root := range roots {
		body := *root
		if root.Kind == document.Map {
			body = root.Without("sops")
		}
		value, _ := d.value(body, "")
		plain[i] = new(value.Merged())
	}
	// Only the MAC can show that what did not decrypt was written in the clear.
	if !d.macMatches(metadata) || d.uncovered {
		return nil, cmp.Or(d.fault, new(metadata.Fault(editHint, "the SOPS MAC does not match, so the file was changed after it was encrypted")))
	}
	return plain, nil
}

type decrypter struct {
	aead          cipher.AEAD
	mac           hash.Hash
	onlyEncrypted bool
	secrets       *Secrets
	// fault is the first value that looks encrypted and does not decrypt.
	fault *snapshot.Fault
	// uncovered says that the MAC leaves out such a value, and so can't vouch for it.
	uncovered bool
}

func newDecrypter(key []byte, metadata *document.Value, secrets *Secrets) (*decrypter, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCMWithNonceSize(block, nonceSize)
	if err != nil {
		return nil, err
	}
	d := &decrypter{aead: aead, mac: sha512.New(), secrets: secrets}
	if coversOnlyEncrypted(metadata) {
		// SOPS seeds this kind of MAC so that it can't pass for the other.
		seed := sha256.Sum256([]byte("sops"))
		d.onlyEncrypted = true
		d.mac.Write(seed[:])
	}
	return d, nil
}

func coversOnlyEncrypted(metadata *document.Value) bool {
	only := metadata.Get("mac_only_encrypted")
	return only != nil && only.Text == "true"
}

// value decrypts v, whose keys from the root make up path, as "a:b:". A
// comment in a list is stored as an item, and is not kept.
func (d *decrypter) value(v document.Value, path string) (plain document.Value, keep bool) {
	switch {
	case v.Kind == document.Map || v.Kind == document.List:
		children := make([]document.Child, 0, len(v.Children))
		for _, child := range v.Children {
			below := path
			if v.Kind == document.Map {
				below += child.Key + ":"
			}
			child.Value, keep = d.value(child.Value, below)
			if keep {
				children = append(children, child)
			}
		}
		v.Children = children
	case !envelope.MatchString(v.Str()):
		d.addClear(v)
	case strings.HasSuffix(v.Text, ",type:comment]"):
		return v, false
	default:
		text, kind, ok := d.open(v.Text, path)
		if !ok || !setTyped(&v, text, kind) {
			d.uncovered = d.uncovered || d.onlyEncrypted
			d.addClear(v)
			break
		}
		d.mac.Write([]byte(macForm(v)))
		d.secrets.add(v, path)
	}
	return v, true
}

func (d *decrypter) addClear(v document.Value) {
	if !d.onlyEncrypted {
		d.mac.Write([]byte(macForm(v)))
	}
	if d.fault == nil && strings.HasPrefix(v.Str(), marker) {
		d.fault = new(v.Fault(editHint, "this value does not decrypt, so it was changed, or moved to another key"))
	}
}

// partsOf gives the data, nonce and tag of an encrypted value, and its type.
func partsOf(sealed string) (parts [3][]byte, kind string, ok bool) {
	match := envelope.FindStringSubmatch(sealed)
	if match == nil {
		return parts, "", false
	}
	for i := range parts {
		var err error
		parts[i], err = base64.StdEncoding.DecodeString(match[i+1])
		if err != nil {
			return parts, "", false
		}
	}
	return parts, match[4], len(parts[1]) == nonceSize
}

func (d *decrypter) open(sealed, associated string) (text, kind string, ok bool) {
	parts, kind, ok := partsOf(sealed)
	if !ok {
		return "", "", false
	}
	data, nonce, tag := parts[0], parts[1], parts[2]
	plain, err := d.aead.Open(nil, nonce, slices.Concat(data, tag), []byte(associated))
	return string(plain), kind, err == nil
}

func setTyped(v *document.Value, text, kind string) bool {
	v.Literal = false
	switch kind {
	case "str", "bytes", "time":
		v.Text = text
		return true
	case "int", "float", "bool":
		typed, err := document.ParseJSON([]byte(strings.ToLower(text)))
		if err != nil || typed.Kind != document.Number && typed.Kind != document.Bool {
			return false
		}
		v.Kind, v.Text = typed.Kind, typed.Text
		return true
	}
	return false
}

// macForm is a scalar as SOPS hashes it.
func macForm(v document.Value) string {
	switch {
	case v.Kind == document.Bool:
		return strings.ToUpper(v.Text[:1]) + v.Text[1:]
	case v.Kind == document.Number && strings.Contains(v.Text, "e"):
		if f, err := strconv.ParseFloat(v.Text, 64); err == nil {
			return strconv.FormatFloat(f, 'f', -1, 64)
		}
	}
	return v.Text
}

func (d *decrypter) macMatches(metadata *document.Value) bool {
	modified, err := time.Parse(time.RFC3339, metadata.Get("lastmodified").Str())
	if err != nil {
		return false
	}
	stated, _, ok := d.open(metadata.Get("mac").Str(), modified.Format(time.RFC3339))
	return ok && subtle.ConstantTimeCompare([]byte(stated), fmt.Appendf(nil, "%X", d.mac.Sum(nil))) == 1
}
