package sops

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"keelson.io/keelson/source/internal/document"
	"keelson.io/keelson/source/snapshot"
)

var (
	flatMAC       = regexp.MustCompile(`(?m)^sops_mac=ENC\[`)
	flatMACWithCR = regexp.MustCompile(`(?m)^sops_mac=[^\n]*\r`)
	flatRecipient = regexp.MustCompile(`^(age|pgp)__list_(\d+)__map_(\w+)$`)
	anyValue      = regexp.MustCompile(`(?m)^\s*"?mac"?\s*[:=]\s*"?ENC\[AES256_GCM,`)
)

// DecryptFile returns a whole file in the clear, in the format that SOPS took
// it from: YAML, JSON, dotenv, or any other as bytes. A file that is not
// encrypted comes back as it is, and keys is then not called.
func DecryptFile(name string, data []byte, keys func() *Keys, secrets *Secrets) ([]byte, *snapshot.Fault) {
	text, fault := document.Decode(data)
	if fault != nil || !Suspect(text) {
		return data, nil
	}
	if flatMAC.Match(text) || bytes.Contains(text, []byte("="+marker+"data:")) {
		// SOPS keeps a clear value's CR, and hashes it. Only an editor or git puts one on the MAC's line.
		if saved, err := document.ToUTF8(data); err == nil && !flatMACWithCR.Match(saved) {
			text = saved
		}
		return decryptDotenv(name, text, keys(), secrets)
	}
	roots := Roots(text)
	if slices.Contains(roots, nil) || !slices.ContainsFunc(roots, Encrypted) {
		if anyValue.Match(text) {
			return nil, new(document.Position{}.Fault("encrypt it with --input-type binary",
				"the file is encrypted with SOPS in a format other than YAML, JSON, dotenv or binary"))
		}
		return data, nil
	}
	plain, fault := Decrypt(name, roots, keys(), secrets)
	if fault != nil {
		return nil, fault
	}
	// SOPS wraps a file of any other format in an object with the one key "data".
	wrapped := len(plain[0].Children) == 1 && plain[0].Get("data").Is(document.String)
	switch {
	case wrapped && !document.HasExtension(name):
		return []byte(plain[0].Get("data").Text), nil
	case json.Valid(text):
		return plain[0].AppendJSON(nil), nil
	}
	out, err := document.YAML(plain)
	if err != nil {
		return nil, new(document.Position{}.Fault(editHint, "the decrypted values can't be written as YAML"))
	}
	return out, nil
}

func decryptDotenv(name string, text []byte, keys *Keys, secrets *Secrets) ([]byte, *snapshot.Fault) {
	root, metadata := document.Value{Kind: document.Map}, document.Value{Kind: document.Map}
	for number, line := range strings.Split(string(text), "\n") {
		key, value, found := strings.Cut(line, "=")
		if !found || strings.HasPrefix(line, "#") {
			continue
		}
		field := document.Child{Key: key, Value: document.Text(strings.ReplaceAll(value, `\n`, "\n"))}
		field.Line = int32(number + 1)
		setting, isMetadata := strings.CutPrefix(key, "sops_")
		switch part := flatRecipient.FindStringSubmatch(setting); {
		case !isMetadata:
			root.Children = append(root.Children, field)
		case part == nil:
			metadata = metadata.With(setting, field.Value)
		default:
			metadata = metadata.With(part[1], withRecipientField(metadata.Get(part[1]), part[2], part[3], field.Value))
		}
	}
	if len(metadata.Children) > 0 {
		root = root.With("sops", metadata)
	}
	plain, fault := Decrypt(name, []*document.Value{&root}, keys, secrets)
	if fault != nil {
		return nil, fault
	}
	var out []byte
	for _, field := range plain[0].Children {
		out = append(out, field.Key+"="+strings.ReplaceAll(field.Text, "\n", `\n`)+"\n"...)
	}
	return out, nil
}

// withRecipientField sets one field of a recipient. The recipients are kept as a map by their index.
func withRecipientField(recipients *document.Value, index, key string, value document.Value) document.Value {
	all := document.Value{Kind: document.Map, Children: recipients.All()}
	recipient := document.Value{Kind: document.Map, Children: all.Get(index).All()}
	return all.With(index, recipient.With(key, value))
}
