package kustomize

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/yaml"
	"sigs.k8s.io/kustomize/kyaml/yaml/merge2"
	kubeyaml "sigs.k8s.io/yaml"

	"keelson.io/keelson/source/chart/values"
	"keelson.io/keelson/source/internal/manifest"
)

// valuesFiles are a chart's valuesFile, which is nil if it has none, and its additionalValuesFiles.
type valuesFiles struct {
	main       *values.Layer
	additional []values.Layer
}

func (g *gatherer) valuesFiles(s scope, c helmChart) (files valuesFiles) {
	read := func(name string) values.Layer {
		ref := reference{Position: c.at, role: settings, text: name}
		_, data := g.open(s, ref)
		return values.Layer{Origin: ref.shown(), YAML: data}
	}
	if c.ValuesFile != "" {
		files.main = new(read(c.ValuesFile))
	}
	for _, name := range c.AdditionalValuesFiles {
		files.additional = append(files.additional, read(name))
	}
	return files
}

// values merges as kustomize does: valuesInline with valuesFile, which is the chart's own
// by default, and then the additional files as Helm does.
func (c *helmChart) values(archive []byte, files valuesFiles) ([]byte, error) {
	if files.main == nil {
		defaults, err := defaultValues(archive)
		if err != nil {
			return nil, err
		}
		files.main = &values.Layer{Origin: "the chart's values.yaml", YAML: defaults}
	}
	first := *files.main
	if len(c.ValuesInline) > 0 {
		// Merge applies the limits on size and aliases, which kustomize's merger lacks.
		plain, err := values.Merge([]values.Layer{first}, nil)
		if err != nil {
			return nil, err
		}
		if string(plain.JSON) == "{}" {
			first.YAML = plain.JSON
		}
		first.YAML, err = c.withInline(first.YAML)
		if err != nil {
			// The library's message quotes values.
			return nil, errors.New("valuesInline can't be merged with " + first.Origin + "; give each key the same type in both")
		}
	}
	merged, err := values.Merge(slices.Concat([]values.Layer{first}, files.additional), nil)
	if err != nil {
		return nil, err
	}
	return merged.JSON, nil
}

func (c *helmChart) withInline(file []byte) (merged []byte, err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("the merge crashed")
		}
	}()
	if c.ValuesMerge == "replace" {
		return kubeyaml.Marshal(c.ValuesInline)
	}
	loser, err := yaml.Parse(string(file))
	if err != nil {
		return nil, err
	}
	winner, err := yaml.FromMap(c.ValuesInline)
	if err != nil {
		return nil, err
	}
	if c.ValuesMerge == "merge" {
		winner, loser = loser, winner
	}
	node, err := merge2.Merge(winner, loser.Copy(), yaml.MergeOptions{})
	if err != nil {
		return nil, err
	}
	table, err := node.Map()
	if err != nil {
		return nil, err
	}
	return kubeyaml.Marshal(table)
}

// defaultValues returns the values.yaml at the top of a chart, or nil.
func defaultValues(archive []byte) ([]byte, error) {
	unzipped, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return nil, err
	}
	entries := tar.NewReader(unzipped)
	for {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		if _, name, _ := strings.Cut(header.Name, "/"); name == "values.yaml" {
			return io.ReadAll(io.LimitReader(entries, manifest.MaxFileSize+1))
		}
	}
}
