package manifest

import (
	"errors"
	"io/fs"
	"slices"
	"strings"

	"keelson.io/keelson/source/internal/document"
	"keelson.io/keelson/source/snapshot"
)

const valuesFilesKey = "keelson.io/values-files"

func valuesFilesOf(v *document.Value) []string {
	return splitNames(v.Get("metadata").Get("annotations").Get(valuesFilesKey).Str())
}

// ValuesFiles gives the values files that an object of a file names, as paths from the source's root.
func ValuesFiles(file string, annotations map[string]string) []string {
	names := splitNames(annotations[valuesFilesKey])
	for i := range names {
		names[i] = fromRoot(file, names[i])
	}
	return names
}

func splitNames(listed string) (names []string) {
	for name := range strings.FieldsFuncSeq(listed, func(r rune) bool { return r == ',' || r == '\n' }) {
		if name := strings.TrimSpace(name); name != "" {
			names = append(names, name)
		}
	}
	return names
}

// withFiles resolves what a HelmChart or config names in the source. It adds to the
// secret fields if a values file holds a decrypted value.
func (p *parser) withFiles(v *document.Value, secret []string) (*document.Value, []string) {
	v, inside := withChartURL(v, p.name, p.Source)
	if !inside {
		p.add(relativeChart(v).Fault("move the chart into the source, or make the source's root a folder above it",
			"spec.chart leads out of the source"))
	}
	names := valuesFilesOf(v)
	if len(names) == 0 || p.ValuesFile == nil {
		return v, secret
	}
	at := v.Get("metadata").Get("annotations").Get(valuesFilesKey).Position
	merged := object()
	for _, name := range names {
		layers, decrypted := p.readValuesFile(fromRoot(p.name, name), at)
		for _, layer := range layers {
			merged = merged.Overlaid(layer)
		}
		if decrypted && !slices.Contains(secret, "valuesContent") {
			secret = slices.Insert(secret, 0, "valuesContent", "values")
		}
	}
	spec := object(v.Get("spec").All()...)
	inline, _ := document.Decode([]byte(spec.Get("valuesContent").Str())) // checkValuesContent has passed it.
	for doc := range document.Read(inline, false) {
		merged = merged.Overlaid(doc.Root)
	}
	text, err := document.YAML([]*document.Value{&merged})
	if err != nil {
		p.add(at.Fault("save them as UTF-8 text", "the values files can't be written as YAML"))
	}
	return new(v.With("spec", spec.With("valuesContent", document.Text(string(text))))), secret
}

// readValuesFile gives a file's documents with their placeholders filled. The annotation that names the file is at namedAt.
func (p *parser) readValuesFile(name string, namedAt document.Position) (layers []*document.Value, decrypted bool) {
	if !fs.ValidPath(name) {
		p.add(namedAt.Fault("move the file into the source", "the values file %.200q is outside the source", name))
		return nil, false
	}
	addInFile := func(fault snapshot.Fault) {
		fault.File = name
		p.add(fault)
	}
	text, decrypted, err := p.ValuesFile(name)
	if fault, ok := errors.AsType[snapshot.Fault](err); ok {
		addInFile(fault)
		return nil, false
	} else if err != nil {
		p.add(namedAt.Fault("add it, or correct "+valuesFilesKey, "the values file %.200q can't be read: %v", name, err))
		return nil, false
	}
	for doc := range Documents(name, text) {
		for _, fault := range doc.Faults {
			addInFile(fault)
		}
		root := doc.Root
		if root == nil {
			continue
		}
		if p.StandIns && snapshot.IsStandIn(root.Str()) {
			root = hiddenValues(root.Text)
		}
		if root.Kind != document.Map {
			addInFile(root.Fault(`write them as "key: value", with a space after the colon`, "the values are %s, not a map", root.Kind))
			continue
		}
		if !p.checkChartValues(root, namedAt) {
			return nil, false
		}
		decrypted = decrypted || p.holdsDecrypted(root)
		if p.Substitute != nil {
			root, err = p.substitute(root, p.encode(root))
			if err != nil {
				addInFile(doc.Root.Fault("", "%v", err))
				continue
			}
			p.substituted = p.substituted || root != doc.Root
		}
		layers = append(layers, root)
	}
	return layers, decrypted
}
