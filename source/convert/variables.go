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

const (
	substituteMark = kustomizeGroup + "/substitute"
	// thenResume ends the hint of a loss for which a file is suspended.
	thenResume = ", then remove its file from suspend in keelson.yaml"
)

// expression matches ${NAME} with any function, and the escape $${.
var expression = regexp.MustCompile(`\$\$\{|\$\{#?([_a-zA-Z][_a-zA-Z0-9]*)([^}]*)\}`)

// variable is one of a Kustomization's.
type variable struct {
	value string
	// shared says that it is from a ConfigMap or a Secret, and so stays a variable.
	shared bool
	// encrypted is the Secret that has the value, if that is not known.
	encrypted *object
	// missing names where the value may come from, if the input does not tell it.
	missing string
}

func (v variable) isKnown() bool { return v.encrypted == nil && v.missing == "" }

// substitution fills in the variables of one Kustomization.
type substitution struct {
	cluster   *cluster
	variables map[string]variable
	// required and optional name the sources of variables that the input lacks.
	required, optional []string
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
	s := &substitution{cluster: c, variables: map[string]variable{}}
	for _, from := range spec.PostBuild.SubstituteFrom {
		source := c.find("", from.Kind, from.keyFrom(u.owner))
		if source == nil {
			if from.Optional {
				s.optional = append(s.optional, from.Kind+" "+from.keyFrom(u.owner))
				continue
			}
			s.required = append(s.required, from.Kind+" "+from.keyFrom(u.owner))
			if report {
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
			} else if expression.MatchString(value) && c.isSubstituted(source) {
				v = variable{shared: true, missing: "other variables, in " + source.String()}
			}
			s.variables[name] = v
		}
	}
	for name, value := range spec.PostBuild.Substitute {
		s.variables[name] = variable{value: value}
	}
	return s
}

// isSubstituted reports whether the unit that deploys an object fills in its variables.
func (c *cluster) isSubstituted(o *object) bool {
	return slices.ContainsFunc(c.units, func(u *unit) bool {
		return u.owner != nil && u.owner.mapAt("spec", "postBuild") != nil && slices.Contains(u.built, o)
	})
}

// lookUp takes a variable that is not set to come from a source that the input lacks, if there is one.
func (s *substitution) lookUp(name string, hasDefault bool) (v variable, set bool) {
	v, set = s.variables[name]
	missing := s.required
	if !hasDefault {
		missing = slices.Concat(missing, s.optional)
	}
	if set || len(missing) == 0 {
		return v, set
	}
	return variable{shared: true, missing: strings.Join(missing, " or ") + ", which is not in the input"}, true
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
	copied := &object{Unstructured: *o.DeepCopy(), file: o.file, madeBy: o.madeBy}
	probe := *c
	probe.conversion = &conversion{repo: c.repo} // substitute reports what is missing, once all is built.
	if s := probe.substitutionOf(parent, false); s != nil {
		s.fill(copied)
	}
	return copied
}

// substitute turns each ${NAME} into a placeholder, or into text where no placeholder can stand.
func (c *cluster) substitute() {
	// All variables are read before the objects that hold them are filled in.
	all := make([]*substitution, len(c.units))
	for i, u := range c.units {
		all[i] = c.substitutionOf(u, true)
	}
	for i, u := range c.units {
		for _, o := range u.built {
			switch {
			case all[i] == nil:
			case o.deferred != nil:
				o.incomplete = true
				c.lose(u.owner, "its variables are not filled into what is fetched or decrypted", "patch in any that are used"+thenResume,
					"spec", "postBuild")
			default:
				all[i].fill(o)
			}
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
	if v, _ := s.lookUp(match[1], isDefault(match[2])); match[0] != text || match[1] == "" || !v.isKnown() {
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
		v, set := s.lookUp(name, isDefault(function))
		lose := func(cause, hint string) {
			s.object.incomplete = true
			s.cluster.lose(s.object, "${"+name+"} "+cause, hint+thenResume, keys...)
		}
		plain := !strings.HasPrefix(found, "${#") && (function == "" || isDefault(function) && (v.value != "" || !v.isKnown()))
		canStand := v.shared && plain && !s.asText
		if canStand && v.missing != "" {
			placeholder := s.cluster.variables.addMissing(s.cluster.repo, name, v)
			lose("may come from "+v.missing, "set "+placeholder+" under variables in keelson.yaml")
			s.object.substitutes = true
			return "$(vars." + placeholder + ")"
		}
		if canStand && s.cluster.variables.add(s.cluster.repo, name, v) {
			s.object.substitutes = true
			return "$(vars." + name + ")"
		}
		literal, err := s.evaluate(found)
		switch {
		case v.missing != "":
			lose("may come from "+v.missing, "write its value in the output")
		case v.encrypted != nil && canStand:
			lose("is encrypted in "+v.encrypted.String()+", and has another source elsewhere in the cluster",
				"give it a name of its own in that Secret, and write $(vars.NAME) for it")
		case v.encrypted != nil:
			lose("is encrypted, and no placeholder can stand there", "write the value in the output")
		case err != nil:
			lose("can't be evaluated", "write the value in the output")
		case !set && !isDefault(function):
			s.cluster.warn(s.object, found+" is not set, and is empty as in Flux", "if it should have a value, write that in the output", keys...)
			return literal
		default:
			return literal
		}
		return found
	})
}

// isDefault reports whether what follows a variable's name gives a value for when it has none.
func isDefault(function string) bool {
	return strings.HasPrefix(function, ":=") || strings.HasPrefix(function, ":-") || strings.HasPrefix(function, "=")
}
