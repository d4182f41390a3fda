// Package yamlfile reads a YAML file that is no manifest, such as the config
// file, with the same encodings, document markers and messages as a manifest.
package yamlfile

import (
	"go.yaml.in/yaml/v3"

	"keelson.io/keelson/source/internal/document"
	"keelson.io/keelson/source/snapshot"
)

// Parse gives the top node of each document that is not empty, or the first
// fault. The fault names no file, and never quotes the text.
func Parse(data []byte) ([]*yaml.Node, *snapshot.Fault) {
	documents, fault := document.ParseNodes(data)
	var roots []*yaml.Node
	for _, parsed := range documents {
		roots = append(roots, parsed.Root)
	}
	return roots, fault
}
