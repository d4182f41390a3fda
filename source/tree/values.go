package tree

import (
	"keelson.io/keelson/source/internal/manifest"
	"keelson.io/keelson/source/snapshot"
)

// manifestOptions says how the objects of the file at name get their variables and values files.
func (r *reader) manifestOptions(name string) manifest.Options {
	options := manifest.Options{Source: r.options.Source, ValuesFile: r.valuesFile, StandIns: r.options.NoDecrypt}
	view := r.view.Recording(func(placeholder string) { r.outcome.placeholders[placeholder] = true })
	if r.view.Digest() != "" {
		options.Substitute = func(json []byte) ([]byte, error) {
			for _, value := range view.Secrets(name, string(json)) {
				r.secrets.Mask(value)
			}
			return view.Substitute(name, json)
		}
	}
	encrypted := r.outcome.keys != ""
	options.Decrypted = func(scalar string) bool {
		return encrypted && r.secrets.Holds(scalar) || len(view.Secrets(name, scalar)) > 0
	}
	return options
}

func (r *reader) valuesFile(name string) (text []byte, encrypted bool, err error) {
	data, err := r.open(name)
	if err != nil {
		return nil, false, err
	}
	return decryptText(name, data, r.useKeys, &r.secrets)
}

// valuesInputs gives the files that another file takes values from. A key such as
// "kind" in one is no sign of a damaged manifest.
func valuesInputs(units []unit) map[string]bool {
	named := map[string]bool{}
	for _, u := range units {
		if u.outcome == nil || u.outcome.file.State != snapshot.Parsed {
			continue
		}
		for _, in := range u.outcome.inputs {
			if in.path != u.path {
				named[in.path] = true
			}
		}
	}
	return named
}
