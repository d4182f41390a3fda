package manifest

import (
	"bytes"
	"io/fs"
	"net/url"
	"path"
	"slices"
	"strings"

	"keelson.io/keelson/source/internal/document"
)

const staticURL = "https://%{KUBERNETES_API}%/static/"

// escapePath escapes only what the chart store would misread, so that a placeholder stays one.
var escapePath = strings.NewReplacer("%", "%25", "?", "%3F")

// relativeChart gives spec.chart if that is a path from the object's file.
func relativeChart(v *document.Value) *document.Value {
	spec := v.Get("spec")
	chart := spec.Get("chart")
	isPath := strings.HasPrefix(chart.Str(), "./") || strings.HasPrefix(chart.Str(), "../")
	if !isPath || v.Get("kind").Str() != ChartKind || spec.Get("repo").Str() != "" {
		return nil
	}
	return chart
}

// withChartURL names a relative chart by its address below /static/. It reports false if the path leaves the source.
func withChartURL(v *document.Value, file, source string) (*document.Value, bool) {
	chart := relativeChart(v)
	if chart == nil {
		return v, true
	}
	name := path.Join(path.Dir(file), chart.Text)
	if !fs.ValidPath(name) {
		return v, false
	}
	address := staticURL + escapePath.Replace(name)
	if source != "" {
		address += "?source=" + url.QueryEscape(source)
	}
	return new(v.With("spec", v.Get("spec").With("chart", document.Text(address)))), true
}

// fromRoot resolves a name in keelson.io/values-files. The result starts with "../" if it leaves the source.
func fromRoot(file, name string) string {
	if strings.HasPrefix(name, "/") {
		return path.Clean(strings.TrimLeft(name, "/"))
	}
	return path.Join(path.Dir(file), name)
}

// RootPaths rewrites the relative paths of a file's HelmCharts and configs to start at the source's
// root, since what kustomize builds no longer tells which file it came from. Other files stay as they are.
func RootPaths(file, source string, data []byte) []byte {
	text, fault := document.Decode(data)
	if fault != nil || !bytes.Contains(text, []byte(ChartKind)) {
		return data
	}
	var roots []*document.Value
	changed := false
	for doc := range document.Read(text, false) {
		if len(doc.Faults) > 0 {
			return data
		}
		root := rootPaths(doc.Root, file, source)
		roots, changed = append(roots, root), changed || root != doc.Root
	}
	if !changed {
		return data
	}
	rewritten, err := document.YAML(roots)
	if err != nil {
		return data
	}
	return rewritten
}

// rootPaths gives v itself if it has no relative path.
func rootPaths(v *document.Value, file, source string) *document.Value {
	for i, item := range v.Get("items").All() {
		if rooted := rootPaths(&item.Value, file, source); rooted != &item.Value {
			items := *v.Get("items")
			items.Children = slices.Clone(items.Children)
			items.Children[i].Value = *rooted
			v = new(v.With("items", items))
		}
	}
	if !isHelm(v) {
		return v
	}
	v, _ = withChartURL(v, file, source) // Parse reports a path that leaves the source.
	names := valuesFilesOf(v)
	if len(names) == 0 {
		return v
	}
	for i, name := range names {
		names[i] = "/" + fromRoot(file, name)
	}
	metadata := v.Get("metadata")
	annotations := metadata.Get("annotations").With(valuesFilesKey, document.Text(strings.Join(names, ", ")))
	return new(v.With("metadata", metadata.With("annotations", annotations)))
}
