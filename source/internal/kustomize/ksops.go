package kustomize

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	"github.com/joho/godotenv"
	"sigs.k8s.io/kustomize/api/types"

	"keelson.io/keelson/source/internal/document"
)

// A plugin asks for a hash, or to change an object of a base, with these annotations on its output.
const (
	needsHashAnnotation = "kustomize.config.k8s.io/needs-hash"
	behaviorAnnotation  = "kustomize.config.k8s.io/behavior"
	// hashSuffixAnnotation is how kustomize marks an object whose name is to get a hash.
	hashSuffixAnnotation = "internal.config.kubernetes.io/needsHashSuffix"
)

// ksops makes the objects that the ksops plugin would print.
func (g *gatherer) ksops(s scope, config *document.Value, made *generated) {
	if field(config, "files").Unset() && field(config, "secretFrom").Unset() {
		g.report(s, config.Fault("add one of them", "the ksops generator has neither files nor secretFrom"))
	}
	var objects []*document.Value
	emit := func(in scope, object *document.Value) {
		if faults := checkObject(object); faults != nil || !object.Get("metadata").Is(document.Map) {
			g.report(in, faults...)
		} else if kept := g.pluginOutput(in, object, made); kept != nil {
			objects = append(objects, kept)
		}
	}
	for _, ref := range references(config, []pathField{{"files", settings, false}}) {
		in, documents := g.documents(s, ref)
		for _, doc := range documents {
			for _, object := range itemsOf(doc.Root) {
				emit(in, object)
			}
		}
	}
	for _, from := range field(config, "secretFrom").All() {
		emit(s, g.secretFrom(s, &from.Value))
	}
	g.addObjects(s, objects, made)
}

func (g *gatherer) secretFrom(s scope, from *document.Value) *document.Value {
	secret := withEntry(new(withEntry(nil, "apiVersion", "v1")), "kind", "Secret")
	secret.Position = from.Position
	for _, key := range []string{"metadata", "type"} {
		if value := field(from, key); !value.Unset() {
			secret = secret.With(key, *value)
		}
	}
	put := func(section, key, text string) {
		secret = secret.With(section, withEntry(secret.Get(section), key, text))
	}
	for _, ref := range references(from, []pathField{{"files", content, false}}) {
		_, data := g.open(s, ref)
		put("stringData", ref.key, string(data))
	}
	for _, ref := range references(from, []pathField{{"binaryFiles", content, false}}) {
		_, data := g.open(s, ref)
		put("data", ref.key, base64.StdEncoding.EncodeToString(data))
	}
	for _, ref := range references(from, []pathField{{"envs", variables, false}}) {
		in, data := g.open(s, ref)
		pairs, err := godotenv.UnmarshalBytes(data)
		if err != nil {
			// The library's message quotes the line.
			g.report(in, document.Position{}.Fault("write KEY=value lines, and close each quote", "the file is not in the dotenv format"))
		}
		for _, key := range slices.Sorted(maps.Keys(pairs)) {
			put("stringData", key, pairs[key])
		}
	}
	return &secret
}

// pluginOutput acts on an object's annotations as kustomize does for a plugin. It returns
// the object as a resource, or nil if the object has become a generator.
func (g *gatherer) pluginOutput(s scope, object *document.Value, made *generated) *document.Value {
	metadata := object.Get("metadata")
	annotations := metadata.Get("annotations")
	if !annotations.Is(document.Map) {
		return object
	}
	needsHash := false
	if given := annotations.Get(needsHashAnnotation); given != nil {
		var err error
		needsHash, err = strconv.ParseBool(given.Text)
		if err != nil {
			g.report(s, given.Fault(`write "true" or "false"`, "%s is not a boolean", needsHashAnnotation))
		}
	}
	behavior := annotations.Get(behaviorAnnotation).Str()
	rest := new(annotations.Without(needsHashAnnotation)).Without(behaviorAnnotation)
	object = new(object.With("metadata", metadata.With("annotations", rest)))
	switch {
	case behavior == "merge" || behavior == "replace":
		g.note(object)
		made.generators = append(made.generators, g.add(s, g.generatorOf(s, object, behavior, needsHash)))
		return nil
	case needsHash:
		return annotated(object, hashSuffixAnnotation, "enabled")
	}
	return object
}

// builtinGenerator is the configuration of kustomize's SecretGenerator or ConfigMapGenerator.
type builtinGenerator struct {
	types.TypeMeta
	types.SecretArgs
	Metadata types.ObjectMeta `json:"metadata"`
}

// generatorOf restates an object as a built-in generator, since only a generator can merge into a base's object or replace it.
func (g *gatherer) generatorOf(s scope, object *document.Value, behavior string, needsHash bool) []byte {
	kind, metadata := object.Get("kind").Str(), object.Get("metadata")
	if kind != "Secret" && kind != "ConfigMap" {
		g.report(s, object.Fault("use a patch", "%s works on a Secret or a ConfigMap, not on a %.80s", behaviorAnnotation, kind))
	}
	var config builtinGenerator
	config.APIVersion, config.Kind = "builtin", kind+"Generator"
	config.Metadata = types.ObjectMeta{Name: metadata.Get("name").Str(), Namespace: metadata.Get("namespace").Str()}
	config.Behavior, config.Type = behavior, object.Get("type").Str()
	config.Options = &types.GeneratorOptions{
		Labels: stringsOf(metadata.Get("labels")), Annotations: stringsOf(metadata.Get("annotations")),
		DisableNameSuffixHash: !needsHash, Immutable: object.Get("immutable").Is(document.Bool) && object.Get("immutable").Text == "true",
	}
	contents := map[string][]byte{}
	for _, section := range []string{"data", "binaryData", "stringData"} {
		for _, entry := range object.Get(section).All() {
			contents[entry.Key] = []byte(entry.Text)
			if section == "binaryData" || section == "data" && kind == "Secret" {
				decoded, err := base64.StdEncoding.DecodeString(entry.Text)
				if err != nil {
					g.report(s, object.Fault("encode it", "%s.%.80s is not base64", section, entry.Key))
				}
				contents[entry.Key] = decoded
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(contents)) {
		config.FileSources = append(config.FileSources, key+"="+g.add(s, contents[key]))
	}
	data, _ := json.Marshal(config) // It holds only strings and booleans.
	return data
}

func stringsOf(v *document.Value) map[string]string {
	texts := map[string]string{}
	for _, child := range v.All() {
		texts[child.Key] = child.Text
	}
	return texts
}
