package kustomize

import (
	"path"
	"regexp"
	"strings"

	"keelson.io/keelson/source/internal/document"
	"keelson.io/keelson/source/snapshot"
)

// role is what kustomize does with a path.
type role int

const (
	resource  role = iota // a file of objects, or a folder to build
	settings              // YAML that is not objects: a patch, a replacement
	content               // bytes for a generator
	variables             // KEY=value lines for a generator
	plugin                // a transformer's or validator's configuration
	generator             // a generator's configuration
)

type reference struct {
	document.Position
	role role
	text string
	// inline marks YAML that stands where a path could.
	inline bool
	// key is the name that a generator gives the file.
	key string
	// value is the string in its document.
	value *document.Value
}

func (r reference) isInline() bool {
	found := remote.FindStringIndex(r.text)
	startsRemote := found != nil && (found[0] == 0 || !strings.ContainsAny(r.text[:found[0]], " \n{"))
	return r.inline && !startsRemote
}

// shown is the text, less any token in a URL.
func (r reference) shown() string {
	if remote.MatchString(r.text) {
		return withoutCredentials(r.text)
	}
	return r.text
}

func (r reference) missing() snapshot.Fault {
	if r.role == resource {
		return r.Fault("add it, or correct the path", "%.200q is neither a file nor a folder with a kustomization.yaml", r.shown())
	}
	return r.Fault("add it, or correct the path", "%.200q is not a file in the source", r.shown())
}

// pointAt changes the path in the reference's document.
func (r reference) pointAt(name string) {
	r.value.Text = name
	if r.key != "" {
		r.value.Text = r.key + "=" + name
	}
}

// pathField leads to strings that kustomize takes as paths. Lists are entered
// wherever they stand.
type pathField struct {
	keys      string
	role      role
	mayInline bool
}

var (
	kustomizationPaths = []pathField{
		{"resources", resource, false},
		{"bases", resource, false},
		{"components", resource, false},
		{"crds", settings, false},
		{"configurations", settings, false},
		{"openapi.path", content, false},
		{"patches.path", settings, false},
		{"patchesJson6902.path", settings, false},
		{"patchesStrategicMerge", settings, true},
		{"replacements.path", settings, false},
		{"configMapGenerator.files", content, false},
		{"configMapGenerator.envs", variables, false},
		{"configMapGenerator.env", variables, false},
		{"secretGenerator.files", content, false},
		{"secretGenerator.envs", variables, false},
		{"secretGenerator.env", variables, false},
		{"generators", generator, true},
		{"transformers", plugin, true},
		{"validators", plugin, true},
	}
	// valuesPaths are read with their chart.
	valuesPaths = []pathField{
		{"helmCharts.valuesFile", settings, false},
		{"helmCharts.additionalValuesFiles", settings, false},
		{"helmChartInflationGenerator.values", settings, false},
	}
	pluginPaths = []pathField{
		{"path", settings, false},
		{"paths", settings, true},
		{"replacements.path", settings, false},
		{"targetFilePath", settings, false},
		{"files", content, false},
		{"envs", variables, false},
		{"env", variables, false},
	}

	// remote matches all that kustomize would fetch by HTTP or clone by git.
	remote = regexp.MustCompile(`(?i)^(https?:|git::|github\.com[/:]|[a-z][a-z0-9-]*@)|://`)
	// remoteOrChart finds either outside the comments of a kustomization that doesn't parse.
	remoteOrChart = regexp.MustCompile(`(?im)^[^#\n]*(://|github\.com[/:]|git@|helmChart)`)
)

func references(root *document.Value, fields []pathField) []reference {
	var found []reference
	for _, field := range fields {
		follow(root, strings.Split(field.keys, "."), func(v *document.Value) {
			ref := reference{Position: v.Position, role: field.role, text: v.Text, value: v}
			if field.role == content && field.keys != "openapi.path" {
				ref.key, ref.text = splitKey(v.Text)
			}
			ref.inline = field.mayInline && (strings.Contains(ref.text, "\n") || strings.HasPrefix(ref.text, "{"))
			found = append(found, ref)
		})
	}
	return found
}

// splitKey reads a generator's "key=path", in which the key is the file's name by default.
func splitKey(text string) (key, file string) {
	key, file, named := strings.Cut(text, "=")
	if !named || remote.MatchString(key) {
		return path.Base(withoutCredentials(text)), text
	}
	return key, file
}

// follow ignores the case of keys, as kustomize does.
func follow(v *document.Value, keys []string, visit func(*document.Value)) {
	if len(keys) == 0 && v.Str() != "" {
		visit(v)
	}
	for i := range v.Children {
		switch child := &v.Children[i]; {
		case v.Kind == document.List:
			follow(&child.Value, keys, visit)
		case len(keys) > 0 && strings.EqualFold(child.Key, keys[0]):
			follow(&child.Value, keys[1:], visit)
		}
	}
}
