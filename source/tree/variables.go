package tree

import (
	"encoding/base64"
	"slices"

	"keelson.io/keelson/source/internal/document"
	"keelson.io/keelson/source/internal/manifest"
	"keelson.io/keelson/source/internal/sops"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/source/targets"
)

// readVariables reads a file that keelson.yaml names with "from". A fault is also a warning of the snapshot.
func (p *pass) readVariables(name string) (targets.VariableFile, error) {
	file, err := p.decryptVariables(name)
	if err != nil {
		fault := asFault(name, err)
		fault.Warning = true
		p.warnings = append(slices.Clip(p.warnings), fault)
		return targets.VariableFile{}, fault
	}
	return file, nil
}

func (p *pass) decryptVariables(name string) (file targets.VariableFile, err error) {
	entry := p.find(name)
	if entry == nil {
		return file, snapshot.Fault{Cause: "the file does not exist", Hint: `add it, or correct "from" in ` + targets.FileName}
	}
	// Only the ciphertext is kept, as the keys may change while the file does not.
	kept, err := p.readControl(entry, func(data []byte) (control, error) { return control{data: data}, nil })
	if err != nil {
		return file, err
	}
	text, encrypted, err := decryptText(name, kept.data, p.keys, &p.variables)
	if err != nil {
		return file, err
	}
	file = targets.VariableFile{Variables: map[string]string{}, Secret: encrypted}
	for doc := range manifest.Documents(name, text) {
		if at := slices.IndexFunc(doc.Faults, func(f snapshot.Fault) bool { return !f.Warning }); at >= 0 {
			return file, doc.Faults[at]
		}
		if err := addVariables(&file, doc.Root); err != nil {
			return file, err
		}
	}
	return file, nil
}

// decryptText gives a file's text in the clear. The error is a snapshot.Fault.
func decryptText(name string, data []byte, keys func() *sops.Keys, secrets *sops.Secrets) (text []byte, encrypted bool, err error) {
	plain, fault := sops.DecryptFile(name, data, func() *sops.Keys {
		encrypted = true
		return keys()
	}, secrets)
	if fault == nil {
		text, fault = document.Decode(plain)
	}
	if fault != nil {
		return nil, encrypted, *fault
	}
	return text, encrypted, nil
}

// addVariables takes a flat map, or the keys of a Secret.
func addVariables(file *targets.VariableFile, root *document.Value) error {
	const hint = "give a map of names to single values, or a Secret"
	if root.Kind != document.Map {
		return root.Fault(hint, "the variables are %s", root.Kind)
	}
	plain := root
	if root.Get("kind").Str() == "Secret" && root.Get("apiVersion").Str() == "v1" {
		file.Secret, plain = true, root.Get("stringData")
		for _, field := range root.Get("data").All() {
			decoded, err := base64.StdEncoding.DecodeString(field.Text)
			if err != nil {
				return field.Fault("encode it, or move it to stringData", "the value of %.80q is not base64", field.Key)
			}
			file.Variables[field.Key] = string(decoded)
		}
	}
	for _, field := range plain.All() {
		if field.Kind == document.Map || field.Kind == document.List {
			return field.KeyAt.Fault(hint, "the variable %.80q is %s", field.Key, field.Kind)
		}
		file.Variables[field.Key] = field.Text
	}
	return nil
}
