package dryrun

import (
	"encoding/base64"
	"encoding/json"
	"fmt"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
)

// AsStored gives an object that no server has seen much as one would keep it:
// in its namespace, with marks, and with a Secret's text under data.
func AsStored(w *object.Wanted, labels, annotations map[string]string) (*kube.Object, error) {
	var tree map[string]any
	if err := (&kube.Object{JSON: w.JSON}).Into(&tree); err != nil {
		return nil, err
	}
	metadata := tableAt(tree, "metadata")
	delete(metadata, "namespace")
	if w.Namespace != "" {
		metadata["namespace"] = w.Namespace
	}
	for field, marks := range map[string]map[string]string{"labels": labels, "annotations": annotations} {
		for key, value := range marks {
			tableAt(metadata, field)[key] = value
		}
	}
	if text, ok := tree["stringData"].(map[string]any); ok && w.Is(kube.Secrets) {
		for key, value := range text {
			tableAt(tree, "data")[key] = base64.StdEncoding.EncodeToString(fmt.Append(nil, value))
		}
		delete(tree, "stringData")
	}
	data, err := json.Marshal(tree)
	if err != nil {
		return nil, err
	}
	stored := &kube.Object{JSON: data}
	return stored, stored.Into(stored)
}

func tableAt(parent map[string]any, key string) map[string]any {
	table, ok := parent[key].(map[string]any)
	if !ok {
		table = map[string]any{}
		parent[key] = table
	}
	return table
}
