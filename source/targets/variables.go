package targets

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
)

// VariableFile is what a file that a variables entry names with "from" holds.
type VariableFile struct {
	Variables map[string]string
	// Secret says that no message and no HelmChart may hold the values.
	Secret bool
}

// WithFiles gives the view with the variables that are in files. If one can't be read, no
// variable is known, since the file may override any, and Substitute fails where one is needed.
func (v *View) WithFiles(read func(path string) (VariableFile, error)) *View {
	filled := *v
	filled.fill(read)
	return &filled
}

// fill lays the groups' variables over the cluster's identity.
func (v *View) fill(read func(path string) (VariableFile, error)) {
	v.values, v.secret, v.unknown = map[string]string{}, map[string]bool{}, nil
	add := func(prefix string, from VariableFile) {
		for key, value := range from.Variables {
			v.values[prefix+key], v.secret[prefix+key] = value, from.Secret
		}
	}
	add("", VariableFile{Variables: v.identity})
	for _, g := range v.groups {
		if g.from != "" && read != nil {
			file, err := read(g.from)
			if err != nil {
				v.unknown = fmt.Errorf("the variables are not known: %w", err)
			}
			add("vars.", file)
		}
		add("vars.", VariableFile{Variables: g.variables})
	}
	if len(v.substitute) > 0 {
		// fmt prints a map in the order of its keys.
		sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %v %v", v.substitute, v.values, v.secret, v.unknown))
		v.digest = hex.EncodeToString(sum[:])
	}
}

// Secrets gives the secret values that Substitute would put into text of the file at path.
func (v *View) Secrets(path, text string) (values []string) {
	if !strings.Contains(text, "$(vars.") || !v.substitute.match(path) {
		return nil
	}
	for _, match := range placeholder.FindAllStringSubmatch(text, -1) {
		name := strings.TrimSpace(match[2])
		if value, _ := v.lookUp(name); match[1] == "" && v.secret[name] {
			values = append(values, value)
		}
	}
	return values
}
