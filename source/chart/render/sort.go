package render

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"helm.sh/helm/v3/pkg/release"
	"helm.sh/helm/v3/pkg/releaseutil"
	"sigs.k8s.io/yaml"
)

// renderedDocument is one YAML document of a rendered file.
type renderedDocument struct {
	file, text string
	head       releaseutil.SimpleHead
	// json is what the document means as the manifest holds it.
	json []byte
	err  error
}

// stored is the document as the manifest holds it.
func (d *renderedDocument) stored() []byte {
	return fmt.Appendf(nil, "# Source: %s\n%s\n", d.file, d.text)
}

func (d *renderedDocument) parse() {
	d.json, d.err = yaml.YAMLToJSON(d.stored())
	if d.err != nil || json.Unmarshal(d.json, &d.head) != nil {
		// Helm's way is slower, but takes a number for a name.
		d.err = yaml.Unmarshal([]byte(d.text), &d.head)
	}
}

func (d *renderedDocument) isHook() bool {
	if d.head.Metadata == nil {
		return false
	}
	_, annotated := d.head.Metadata.Annotations[release.HookAnnotation]
	return annotated
}

// setDocuments splits rendered files into the manifest and the hooks, in Helm's
// order. Helm's own sorter would take most of a large chart's time, so it gets
// only the files with hooks.
func (o *Output) setDocuments(files map[string]string) error {
	var objects []*renderedDocument
	withHooks := map[string]string{}
	for _, d := range parseDocuments(files) {
		switch {
		case d.err != nil:
			return outputError(d.file, files[d.file], d.text)
		case d.isHook():
			withHooks[d.file] = files[d.file]
		default:
			objects = append(objects, d)
		}
	}
	slices.SortStableFunc(objects, func(a, b *renderedDocument) int {
		return cmp.Or(installRank(a.head.Kind)-installRank(b.head.Kind), strings.Compare(a.head.Kind, b.head.Kind))
	})
	var manifest strings.Builder
	o.JSON = map[[sha256.Size]byte][]byte{}
	for _, d := range objects {
		text := d.stored()
		manifest.WriteString("---\n")
		manifest.Write(text)
		if d.json != nil {
			o.JSON[sha256.Sum256(text)] = d.json
		}
	}
	o.Manifest = manifest.String()
	hooks, _, err := releaseutil.SortManifests(withHooks, nil, releaseutil.InstallOrder)
	if len(hooks) > 0 && err == nil {
		o.Hooks, err = json.Marshal(hooks)
	}
	return err
}

func installRank(kind string) int {
	if rank := slices.Index(releaseutil.InstallOrder, kind); rank >= 0 {
		return rank
	}
	return len(releaseutil.InstallOrder)
}

func parseDocuments(files map[string]string) (documents []*renderedDocument) {
	var parsers errgroup.Group
	parsers.SetLimit(runtime.GOMAXPROCS(0))
	for _, file := range slices.Sorted(maps.Keys(files)) {
		if strings.HasPrefix(path.Base(file), "_") {
			continue
		}
		for _, text := range splitDocuments(files[file]) {
			d := &renderedDocument{file: file, text: text}
			documents = append(documents, d)
			parsers.Go(func() error {
				d.parse()
				return nil
			})
		}
	}
	_ = parsers.Wait() // Each document keeps its own error, so that the first is the one reported.
	return documents
}

// splitDocuments cuts where Helm does: at a "---" that starts a line, unless
// only blanks lie between it and the last one. YAML's own rule, which package
// document follows, would give a manifest that differs from Helm's.
func splitDocuments(text string) (documents []string) {
	const blanks = " \t\n\f\r"
	for rest := "\n" + strings.TrimSpace(text); rest != ""; rest = strings.TrimLeft(rest, blanks) {
		var before string
		before, rest, _ = strings.Cut(rest, "\n---")
		if strings.Trim(before, blanks) != "" {
			documents = append(documents, strings.TrimSpace(before))
		}
	}
	return documents
}
