package convert

import (
	"encoding/base64"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/envsubst"
	"sigs.k8s.io/yaml"
)

const substituteMark = kustomizeGroup + "/substitute"

// expression matches ${NAME} with any function, and the escape $${.
var expression = regexp.MustCompile(`\$\$\{|\$\{#?([_a-zA-Z][_a-zA-Z0-9]*)([^}]*)\}`)

// variables are a cluster's, for keelson.yaml.
type variables struct {
	values map[string]string
	// secrets are the encrypted Secrets that hold more of them.
	secrets []*object
}

// variable is one of a Kustomization's.
type variable struct {
	value string
	// shared says that it is from a ConfigMap or a Secret, and so stays a variable.
	shared bool
	// encrypted is the Secret that has the value, if that is not known.
	encrypted *object
}

// substitution fills in the variables of one Kustomization.
type substitution struct {
	cluster   *cluster
	unit      *unit
	variables map[string]variable
	// object is the one being filled in; asText keeps placeholders out of it.
	object *object
	asText bool
}

// substitutionOf is nil for a unit that substitutes nothing.
func (c *cluster) substitutionOf(u *unit, report bool) *substitution {
	var spec fluxKustomization
	if u.owner == nil || u.owner.decodeSpec(&spec) != nil || spec.PostBuild == nil {
		return nil
	}
	s := &substitution{cluster: c, unit: u, variables: map[string]variable{}}
	for _, from := range spec.PostBuild.SubstituteFrom {
		source := c.find("", from.Kind, from.keyFrom(u.owner))
		if source == nil {
			if report && !from.Optional {
				c.lose(u.owner, fmt.Sprintf("its variables come from %s %s, which is not in the input", from.Kind, from.Name),
					"add that to the input, and convert again", "spec", "postBuild", "substituteFrom")
			}
			continue
		}
		for name, value := range dataOf(source) {
			// A Secret's plain value must not be copied to keelson.yaml, whose variables are not secret.
			v := variable{value: value, shared: from.Kind == "ConfigMap"}
			if source.isEncrypted() {
				v = variable{shared: true, encrypted: source}
			}
			s.variables[name] = v
		}
	}
	for name, value := range spec.PostBuild.Substitute {
		s.variables[name] = variable{value: value}
	}
	return s
}

// dataOf gives the keys of a ConfigMap or a Secret, with their text.
func dataOf(o *object) map[string]string {
	data := map[string]string{}
	for _, field := range []string{"data", "stringData"} {
		for key, value := range o.mapAt(field) {
			data[key] = fmt.Sprint(value)
			if o.GetKind() == "Secret" && field == "data" {
				plain, _ := base64.StdEncoding.DecodeString(data[key]) // An encrypted value has no text.
				data[key] = string(plain)
			}
		}
	}
	return data
}

// filledIn gives a nested Kustomization as its parent deploys it.
func (c *cluster) filledIn(parent *unit, o *object) *object {
	copied := &object{Unstructured: *o.DeepCopy(), file: o.file}
	probe := *c
	probe.conversion = &conversion{repo: c.repo} // substitute reports what is missing, once all is built.
	if s := probe.substitutionOf(parent, false); s != nil {
		s.fill(copied)
	}
	return copied
}

// substitute turns a unit's ${NAME} into placeholders, or into text where no placeholder can stand.
func (c *cluster) substitute(u *unit) {
	if s := c.substitutionOf(u, true); s != nil {
		for _, o := range u.built {
			s.fill(o)
		}
	}
}

func (s *substitution) fill(o *object) {
	if o.annotation(substituteMark) == "disabled" || o.mapAt("metadata", "labels")[substituteMark] == "disabled" || o.isEncrypted() {
		return
	}
	s.object = o
	for key, value := range o.Object {
		// Names are looked up during the conversion, and so is all of Flux's objects but for values.
		s.asText = key == "metadata" || key == "kind" || key == "apiVersion" || strings.HasSuffix(o.group(), fluxSuffix)
		o.Object[key] = s.value(value, []string{key})
	}
}

func (s *substitution) value(value any, keys []string) any {
	switch v := value.(type) {
	case map[string]any:
		filled := make(map[string]any, len(v))
		for _, key := range slices.Sorted(maps.Keys(v)) {
			asText := s.asText
			s.asText = true
			name := s.text(key, keys)
			below := append(slices.Clip(keys), key)
			s.asText = asText && !s.takesPlaceholders(below)
			filled[name] = s.value(v[key], below)
			s.asText = asText
		}
		return filled
	case []any:
		for i := range v {
			v[i] = s.value(v[i], keys)
		}
	case string:
		return s.scalar(v, keys)
	}
	return value
}

func (s *substitution) takesPlaceholders(keys []string) bool {
	if s.object.is(helmGroup, "HelmRelease") {
		return dotted(keys) == "spec.values"
	}
	return !strings.HasSuffix(s.object.group(), fluxSuffix) && dotted(keys) == "metadata.annotations"
}

// scalar gives a whole value the type that YAML would read, as Flux substitutes before it parses.
func (s *substitution) scalar(text string, keys []string) any {
	match := expression.FindStringSubmatch(text)
	if match == nil {
		return text
	}
	filled := s.text(text, keys)
	if match[0] != text || match[1] == "" || s.variables[match[1]].encrypted != nil {
		return filled
	}
	literal, _ := s.evaluate(text)
	var typed any
	if yaml.Unmarshal([]byte(literal), &typed) != nil || literal == "" {
		return filled
	}
	suffix := ""
	switch typed.(type) {
	case float64:
		suffix = "|number)"
	case bool:
		suffix = "|bool)"
	case string:
		if typed == literal {
			return filled
		}
	}
	if suffix != "" && filled != literal {
		return strings.TrimSuffix(filled, ")") + suffix
	}
	return typed
}

func (s *substitution) evaluate(expression string) (string, error) {
	return envsubst.Eval(expression, func(name string) (string, bool) { return s.variables[name].value, true })
}

func (s *substitution) text(text string, keys []string) string {
	return expression.ReplaceAllStringFunc(text, func(found string) string {
		match := expression.FindStringSubmatch(found)
		name, function := match[1], match[2]
		if name == "" {
			return "${"
		}
		v, set := s.variables[name]
		isDefault := strings.HasPrefix(function, ":=") || strings.HasPrefix(function, ":-") || strings.HasPrefix(function, "=")
		plain := !strings.HasPrefix(found, "${#") && (function == "" || isDefault && (v.value != "" || v.encrypted != nil))
		if v.shared && plain && !s.asText && s.cluster.variables.add(name, v) {
			s.unit.substitutes = true
			return "$(vars." + name + ")"
		}
		literal, err := s.evaluate(found)
		switch {
		case v.encrypted != nil:
			s.cluster.lose(s.object, found+" is encrypted, and no placeholder can stand there", "write the value in the output", keys...)
			return found
		case err != nil:
			s.cluster.lose(s.object, found+" can't be evaluated", "write the value in the output", keys...)
			return found
		case !set && !isDefault:
			s.cluster.warn(s.object, found+" is not set, and is empty as in Flux", "if it should have a value, write that in the output", keys...)
		}
		return literal
	})
}

// add reports whether the cluster has the variable with that value.
func (vs *variables) add(name string, v variable) bool {
	if v.encrypted != nil {
		if !slices.ContainsFunc(vs.secrets, func(o *object) bool { return o.file == v.encrypted.file }) {
			vs.secrets = append(vs.secrets, v.encrypted)
		}
		return true
	}
	if known, ok := vs.values[name]; ok {
		return known == v.value
	}
	if vs.values == nil {
		vs.values = map[string]string{}
	}
	vs.values[name] = v.value
	return true
}
