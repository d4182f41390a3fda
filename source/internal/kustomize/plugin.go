package kustomize

import (
	"bytes"
	"strings"

	"keelson.io/keelson/source/internal/document"
)

// generated is what takes the place of a kustomization's charts and generators, as paths from its folder.
type generated struct{ resources, generators []string }

func (made *generated) addTo(root *document.Value) {
	if len(made.resources) > 0 {
		appendTo(root, "resources", made.resources...)
	}
	if field(root, "generators") != nil {
		remove(root, "generators")
		appendTo(root, "generators", made.generators...)
	}
}

// plugins gathers one entry of generators, transformers or validators.
func (g *gatherer) plugins(s scope, ref reference, made *generated) {
	in, documents := g.configurations(s, ref)
	// Paths in a configuration start from the kustomization, wherever the configuration is kept.
	if in.origin == s.origin {
		s = in
	}
	var builtin []*document.Value
	// What needs no change reaches kustomize as it was written.
	unchanged := 0
	for _, doc := range documents {
		root := new(unshared(*doc.Root))
		kind := root.Get("kind").Str()
		switch {
		case len(doc.Faults) > 0:
			g.report(in, root.Fault("give each key once", "the configuration is ambiguous"))
		case ref.role == generator && strings.HasPrefix(kind, "ksops") && strings.HasPrefix(root.Get("apiVersion").Str(), "viaduct.ai/"):
			g.ksops(s, root, made)
		case root.Get("apiVersion").Str() != "builtin" || strings.HasSuffix(kind, "List"):
			g.report(in, root.Fault("use kustomize's built-in fields, and list a SOPS file under resources",
				"%.80q is a plugin, and plugins are not run", kind))
		case ref.role == generator && kind == "HelmChartInflationGenerator":
			g.helmGenerator(s, root, made)
		default:
			g.checkPatches(s, root, "patch", "patches", "jsonOp")
			for _, inner := range references(root, pluginPaths) {
				g.reference(s, inner)
			}
			builtin = append(builtin, root)
			if bytes.Equal(root.AppendJSON(nil), doc.Root.AppendJSON(nil)) {
				unchanged++
			}
		}
	}
	name := ref.text
	if unchanged < len(documents) || !ref.isInline() && remote.MatchString(ref.text) {
		name = g.addDocuments(s, builtin)
	}
	if ref.role == generator {
		made.generators = append(made.generators, name)
	} else {
		ref.pointAt(name)
	}
}

// configurations reads the documents of an entry, and returns them with the file that they are in.
func (g *gatherer) configurations(s scope, ref reference) (scope, []document.Document) {
	if ref.isInline() {
		return s, g.inline(s, ref)
	}
	return g.documents(s, ref)
}

// documents reads the file that a reference names, and returns those of its documents that parse.
func (g *gatherer) documents(s scope, ref reference) (in scope, documents []document.Document) {
	in, data := g.open(s, ref)
	text, fault := document.Decode(data)
	if fault != nil {
		g.report(in, *fault)
		return in, nil
	}
	if _, has := g.files[in.file]; data != nil && !has {
		g.files[in.file] = text
	}
	for doc := range document.Read(text, false) {
		g.report(in, doc.Faults...)
		if doc.Root != nil {
			documents = append(documents, doc)
		}
	}
	return in, documents
}

// addDocuments is add for a file of YAML documents.
func (g *gatherer) addDocuments(s scope, documents []*document.Value) string {
	if len(documents) == 0 {
		return g.add(s, nil)
	}
	data, err := document.YAML(documents)
	if err != nil {
		g.report(s, document.Position{}.Fault("", "what it generates can't be written as YAML"))
	}
	return g.add(s, data)
}

// addObjects makes generated objects a resource of the kustomization.
func (g *gatherer) addObjects(s scope, objects []*document.Value, made *generated) {
	g.objects += len(objects)
	for _, object := range objects {
		g.note(object)
	}
	made.resources = append(made.resources, g.addDocuments(s, objects))
}

// itemsOf returns the objects that a document stands for: itself, a List's items, or none if it is empty.
func itemsOf(root *document.Value) (objects []*document.Value) {
	items := root.Get("items")
	switch {
	case root.Is(document.Map) && len(root.Children) == 0:
		return nil
	case !strings.HasSuffix(root.Get("kind").Str(), "List") || items == nil:
		return []*document.Value{root}
	}
	for i := range items.Children {
		objects = append(objects, itemsOf(&items.Children[i].Value)...)
	}
	return objects
}
