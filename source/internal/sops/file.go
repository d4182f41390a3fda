package sops

import (
	"bytes"
	"path"
	"regexp"
	"slices"
	"strings"

	"keelson.io/keelson/source/internal/document"
	"keelson.io/keelson/source/snapshot"
)

var (
	flatMAC       = regexp.MustCompile(`(?m)^sops_mac=ENC\[`)
	flatRecipient = regexp.MustCompile(`^age__list_\d+__map_(enc|recipient)$`)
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
		return decryptDotenv(text, keys(), secrets)
	}
	var roots []*document.Value
	for doc := range document.Read(text, false) {
		roots = append(roots, doc.Root)
	}
	if slices.Contains(roots, nil) || !slices.ContainsFunc(roots, Encrypted) {
		if anyValue.Match(text) {
			return nil, new(document.Position{}.Fault("encrypt it with --input-type binary",
				"the file is encrypted with SOPS in a format other than YAML, JSON, dotenv or binary"))
		}
		return data, nil
	}
	plain, fault := Decrypt(roots, keys(), secrets)
	if fault != nil {
		return nil, fault
	}
	switch extension := strings.ToLower(path.Ext(name)); {
	case extension == ".json" && len(plain) == 1:
		return plain[0].AppendJSON(nil), nil
	case extension != ".yaml" && extension != ".yml" && len(plain[0].Children) == 1 && plain[0].Get("data").Is(document.String):
		return []byte(plain[0].Get("data").Text), nil
	}
	out, err := document.YAML(plain)
	if err != nil {
		return nil, new(document.Position{}.Fault(editHint, "the decrypted values can't be written as YAML"))
	}
	return out, nil
}

func decryptDotenv(text []byte, keys *Keys, secrets *Secrets) ([]byte, *snapshot.Fault) {
	root, metadata := document.Value{Kind: document.Map}, document.Value{Kind: document.Map}
	var recipients []document.Child
	for number, line := range strings.Split(string(text), "\n") {
		key, value, found := strings.Cut(line, "=")
		if !found || strings.HasPrefix(line, "#") {
			continue
		}
		field := document.Child{Key: key, Value: document.Text(strings.ReplaceAll(value, `\n`, "\n"))}
		field.Line = int32(number + 1)
		name, isMetadata := strings.CutPrefix(key, "sops_")
		switch part := flatRecipient.FindStringSubmatch(name); {
		case !isMetadata:
			root.Children = append(root.Children, field)
		case part == nil:
			metadata = metadata.With(name, field.Value)
		default:
			// SOPS sorts its keys, so "enc" opens each recipient.
			if part[1] == "enc" || len(recipients) == 0 {
				recipients = append(recipients, document.Child{Value: document.Value{Kind: document.Map}})
			}
			last := &recipients[len(recipients)-1]
			last.Value = last.With(part[1], field.Value)
		}
	}
	if len(metadata.Children) > 0 {
		root = root.With("sops", metadata.With("age", document.Value{Kind: document.List, Children: recipients}))
	}
	plain, fault := Decrypt([]*document.Value{&root}, keys, secrets)
	if fault != nil {
		return nil, fault
	}
	var out []byte
	for _, field := range plain[0].Children {
		out = append(out, field.Key+"="+strings.ReplaceAll(field.Text, "\n", `\n`)+"\n"...)
	}
	return out, nil
}
