package kustomize

import (
	"bytes"
	"encoding/json"
	"errors"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"

	"keelson.io/keelson/source/internal/document"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/source/spelling"
)

// FileNames are the names that kustomize looks for in a folder.
var FileNames = []string{"kustomization.yaml", "kustomization.yml", "Kustomization"}

func parseKustomization(data []byte) (*document.Value, []snapshot.Fault) {
	text, fault := document.Decode(data)
	if fault != nil {
		return nil, []snapshot.Fault{*fault}
	}
	var root *document.Value
	var faults []snapshot.Fault
	for doc := range document.Read(text, false) {
		faults = append(faults, doc.Faults...)
		if slices.ContainsFunc(faults, isError) {
			return nil, faults
		}
		if root != nil {
			return nil, append(faults,
				doc.Root.Fault("move it to a file of its own, and list that under resources", "a kustomization holds only one document"))
		}
		root = doc.Root
	}
	if !root.Is(document.Map) {
		return nil, append(faults, document.Position{}.Fault(`list its resources, or write "resources: []"`, "the kustomization has no fields"))
	}
	return root, slices.Concat(faults, checkType(root), checkFields(root))
}

// checkType refuses the kind or apiVersion that kustomize would, whose own error has no line.
func checkType(root *document.Value) []snapshot.Fault {
	kind, version := root.Get("kind"), root.Get("apiVersion")
	wantedVersion := types.KustomizationVersion
	switch kind.Str() {
	case "", types.KustomizationKind:
	case types.ComponentKind:
		wantedVersion = types.ComponentVersion
	default:
		return []snapshot.Fault{kind.Fault("write Kustomization or Component", "%.80q is not the kind of a kustomization", kind.Text)}
	}
	if version.Str() != "" && version.Text != wantedVersion {
		return []snapshot.Fault{version.Fault("write "+wantedVersion, "%.80q is not the apiVersion of this kind", version.Text)}
	}
	return nil
}

// checkFields decodes each field alone, so that a fault has a line.
func checkFields(root *document.Value) (faults []snapshot.Fault) {
	for _, field := range root.Children {
		alone := document.Value{Kind: document.Map, Children: []document.Child{field}}
		var decoded types.Kustomization
		err := decoded.Unmarshal(alone.AppendJSON(nil))
		if err == nil {
			for _, message := range *decoded.CheckDeprecatedFields() {
				cause, _, _ := strings.Cut(strings.TrimPrefix(message, "# Warning: "), " Run ")
				faults = append(faults, advice(field.KeyAt, "run kustomize edit fix", "kustomize: %s", strings.TrimSuffix(cause, ".")))
			}
			continue
		}
		if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			given, _, _ := strings.Cut(mismatch.Value, " ")
			faults = append(faults, field.KeyAt.Fault("check its dashes, quotes and indentation", "%s can't be a JSON %s", mismatch.Field, given))
			continue
		}
		hint := "correct or remove it"
		if near := spelling.Nearest(field.Key, fieldNames()); near != "" && !strings.EqualFold(near, field.Key) {
			hint = "did you mean " + near
		}
		faults = append(faults, field.KeyAt.Fault(hint, "%.200s", strings.Replace(err.Error(), " json:", "", 1)))
	}
	return faults
}

func fieldNames() (names []string) {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[types.Kustomization]()) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		names = append(names, name)
	}
	return names
}

var (
	listItem = regexp.MustCompile(`(?m)^[^#\n]+`)
	pathWord = regexp.MustCompile(`[^\s,"'\[\]=]+`)
)

// Outline is what a kustomization says of its place among the others.
type Outline struct {
	// Component is never applied by itself.
	Component bool
	// Uses are the files and folders that it names, from the tree's root.
	Uses []string
	// Guessed says that the file is faulty, and that Uses is every word of it
	// that could be a path. A typo in an overlay must not set its base free.
	Guessed bool
}

// ReadOutline reads the kustomization at name without building it.
func ReadOutline(name string, data []byte) Outline {
	var outline Outline
	use := func(relative string) {
		if target := path.Join(path.Dir(name), relative); target != path.Dir(name) {
			outline.Uses = append(outline.Uses, target)
		}
	}
	root, faults := parseKustomization(data)
	outline.Component = root.Get("kind").Str() == "Component"
	outline.Guessed = slices.ContainsFunc(faults, isError)
	if !outline.Guessed {
		for _, ref := range references(root, slices.Concat(kustomizationPaths, valuesPaths)) {
			use(ref.text)
		}
		return outline
	}
	if text, fault := document.Decode(data); fault == nil {
		data = text
	}
	data = bytes.ReplaceAll(data, []byte{0}, nil) // A file that is refused for zero bytes still names its bases.
	for _, line := range listItem.FindAll(data, -1) {
		for _, word := range pathWord.FindAll(line, -1) {
			use(strings.TrimLeft(string(word), "-"))
		}
	}
	return outline
}
