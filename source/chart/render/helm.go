package render

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"log"
	"path"
	"slices"
	"strconv"
	"strings"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/engine"

	"keelson.io/keelson/source/chart/internal/tgz"
)

const (
	notesFile = "NOTES.txt"
	// maxRenderedBytes protects the parent, which has no memory limit.
	maxRenderedBytes = 128 << 20
)

// renderChart takes the steps of `helm install` up to its first write. It uses
// the process's globals, so it runs only in a child, one job at a time.
func renderChart(input *Input, lookup func(query) ([]byte, error)) (*Output, error) {
	var warnings warningLog
	log.SetFlags(0)
	log.SetOutput(&warnings)

	loaded, err := loadChart(input.Archive)
	if err != nil {
		return nil, err
	}
	given, err := decodeValues(input.Values, input.Integers)
	if err != nil {
		return nil, err
	}
	if loaded.Metadata.Deprecated {
		warnings.add("the chart is deprecated")
	}
	// Disabled subcharts are about to be dropped, and their values with them.
	output := &Output{UnknownValues: unknownValues(loaded, given)}
	if err := chartutil.ProcessDependenciesWithMerge(loaded, given); err != nil {
		return nil, err
	}
	crds := loaded.CRDObjects()
	// The loader orders subcharts at random.
	slices.SortStableFunc(crds, func(a, b chart.CRD) int { return cmp.Compare(a.Filename, b.Filename) })
	for _, crd := range crds {
		output.CRDs = append(output.CRDs, string(crd.File.Data))
	}

	top, err := templateContext(loaded, given, input, output.CRDs, &warnings)
	if err != nil {
		return nil, err
	}
	answers := map[query][]byte{}
	files, err := engine.RenderWithClientProvider(loaded, top, lookupClient{ask: lookup, answers: answers})
	if err != nil {
		return nil, withoutValues(err, loaded, given)
	}
	output.Asked, output.LookedUp = questions.asked, len(answers) > 0
	output.Notes = files[path.Join(loaded.Name(), "templates", notesFile)]
	size := 0
	for name, text := range files {
		size += len(text)
		if strings.HasSuffix(name, notesFile) {
			delete(files, name)
		}
	}
	if size > maxRenderedBytes {
		return nil, fmt.Errorf("the rendered chart is larger than the limit of %d MiB", maxRenderedBytes>>20)
	}
	if err := applyPatches(files, input.Patches, input.Namespace, &warnings); err != nil {
		return nil, err
	}
	if err := output.setDocuments(files); err != nil {
		return nil, err
	}
	output.Chart, err = json.Marshal(loaded)
	if err != nil {
		return nil, err
	}
	output.Warnings = warnings.sorted()
	return output, nil
}

func loadChart(archive []byte) (*chart.Chart, error) {
	loader.MaxDecompressedChartSize, loader.MaxDecompressedFileSize = tgz.MaxUnpackedBytes, tgz.MaxUnpackedBytes
	loaded, err := loader.LoadArchive(bytes.NewReader(archive))
	if err != nil {
		return nil, fmt.Errorf("load the chart: %w", err)
	}
	metadata := loaded.Metadata
	// Helm installs charts with misspelt versions, so only a newer one is refused.
	if format, err := strconv.Atoi(strings.TrimPrefix(metadata.APIVersion, "v")); err == nil && format > 2 {
		return nil, fmt.Errorf("chart %s is for a newer Helm: it wants chart apiVersion %s, got Helm %s, which reads v1 and v2; "+
			"use an older version of the chart", metadata.Name, metadata.APIVersion, HelmVersion)
	}
	if metadata.Type == "library" {
		return nil, fmt.Errorf("chart %s is a library, which can't be installed; name a chart that depends on it", metadata.Name)
	}
	var missing []string
	for _, wanted := range metadata.Dependencies {
		if !slices.ContainsFunc(loaded.Dependencies(), func(c *chart.Chart) bool { return c.Name() == wanted.Name }) {
			missing = append(missing, wanted.Name)
		}
	}
	if len(missing) > 0 {
		return nil, fmt.Errorf("chart %s depends on %s, which its charts/ folder lacks; "+
			"run `helm dependency build` and keep the result with the chart", metadata.Name, strings.Join(missing, ", "))
	}
	return loaded, nil
}

var pointerEscaper = strings.NewReplacer("~", "~0", "/", "~1")

func decodeValues(encoded []byte, integers []string) (map[string]any, error) {
	var given map[string]any
	if len(encoded) > 0 {
		if err := json.Unmarshal(encoded, &given); err != nil {
			return nil, fmt.Errorf("the values are not a JSON object: %w", err)
		}
	}
	if given == nil {
		given = map[string]any{}
	}
	if len(integers) > 0 {
		restoreIntegers(given, "", integers)
	}
	return given, nil
}

func restoreIntegers(value any, pointer string, integers []string) any {
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			value[key] = restoreIntegers(inner, pointer+"/"+pointerEscaper.Replace(key), integers)
		}
	case []any:
		for i, inner := range value {
			value[i] = restoreIntegers(inner, pointer+"/"+strconv.Itoa(i), integers)
		}
	case float64:
		if slices.Contains(integers, pointer) {
			return int64(value)
		}
	}
	return value
}

// templateContext builds what templates see as ".", having checked the chart's demands.
func templateContext(
	loaded *chart.Chart, given map[string]any, input *Input, crds []string, warnings *warningLog,
) (chartutil.Values, error) {
	capabilities, err := newCapabilities(loaded, input, crds)
	if err != nil {
		return nil, err
	}
	release := chartutil.ReleaseOptions{
		Name: input.Name, Namespace: input.Namespace, Revision: max(input.Revision, 1),
		IsInstall: !input.Upgrade, IsUpgrade: input.Upgrade,
	}
	// Helm's own schema check would read files and URLs.
	top, err := chartutil.ToRenderValuesWithSchemaValidation(loaded, given, release, nil, true)
	if err != nil {
		return nil, err
	}
	top["Capabilities"] = capabilities
	values, err := top.Table("Values")
	if err != nil {
		return nil, err
	}
	if err := checkSchemas(loaded, values, warnings); err != nil {
		return nil, withoutValues(err, loaded, given)
	}
	return top, nil
}
