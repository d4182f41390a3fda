package object

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	kjson "sigs.k8s.io/json"

	"keelson.io/keelson/apply/kube"
)

// body is an object on its way to the server. Only its metadata is decoded,
// since the rest can be megabytes.
type body struct {
	top  map[string]json.RawMessage
	meta map[string]any
}

func newBody(w *Wanted) (*body, error) {
	b := &body{}
	if err := json.Unmarshal(w.JSON, &b.top); err != nil {
		return nil, fmt.Errorf("not an object: %w", err)
	}
	if err := kjson.UnmarshalCaseSensitivePreserveInts(b.top["metadata"], &b.meta); err != nil || b.meta == nil {
		return nil, errors.New("metadata must be a map with a name in it")
	}
	// Files are often saved from kubectl get, with what only the server may set.
	for _, name := range []string{"resourceVersion", "uid", "managedFields", "creationTimestamp", "generation", "selfLink", "namespace"} {
		delete(b.meta, name)
	}
	if w.Namespace != "" {
		b.meta["namespace"] = w.Namespace
	}
	for _, field := range []string{"labels", "annotations"} {
		entries, isMap := b.meta[field].(map[string]any)
		if !isMap && b.meta[field] != nil {
			return nil, fmt.Errorf("metadata.%s must be a map", field)
		}
		maps.DeleteFunc(entries, func(key string, _ any) bool { return isK3sMark(key) })
		for key, value := range entries {
			if value == nil {
				entries[key] = "" // As a create would read it.
			}
		}
		if len(entries) == 0 {
			delete(b.meta, field)
		}
	}
	if w.Is(kube.Secrets) {
		return b, b.foldStringData()
	}
	return b, nil
}

// foldStringData moves stringData into data, where the server would put it
// without recording that it is ours to remove.
func (b *body) foldStringData() error {
	raw, ok := b.top["stringData"]
	if !ok {
		return nil
	}
	var text, data map[string]string
	if json.Unmarshal(raw, &text) != nil {
		return errors.New("every value under stringData must be a string; put numbers and booleans in quotes")
	}
	if raw, ok := b.top["data"]; ok && json.Unmarshal(raw, &data) != nil {
		return errors.New("every value under data must be a base64 string; use stringData for plain text")
	}
	if data == nil {
		data = map[string]string{}
	}
	for key, value := range text {
		data[key] = base64.StdEncoding.EncodeToString([]byte(value))
	}
	delete(b.top, "stringData")
	var err error
	b.top["data"], err = json.Marshal(data)
	return err
}

func (b *body) add(field string, entries map[string]string) {
	if len(entries) == 0 {
		return
	}
	merged, _ := b.meta[field].(map[string]any)
	if merged == nil {
		merged = map[string]any{}
	}
	for key, value := range entries {
		merged[key] = value
	}
	b.meta[field] = merged
}

func (b *body) has(field, key string) bool {
	entries, _ := b.meta[field].(map[string]any)
	_, ok := entries[key]
	return ok
}

// encode gives the JSON, on condition of resourceVersion unless that is empty.
func (b *body) encode(resourceVersion string) ([]byte, error) {
	delete(b.meta, "resourceVersion")
	if resourceVersion != "" {
		b.meta["resourceVersion"] = resourceVersion
	}
	var err error
	b.top["metadata"], err = json.Marshal(b.meta)
	if err != nil {
		return nil, err
	}
	return json.Marshal(b.top)
}

func (b *body) tree() (map[string]any, error) {
	data, err := b.encode("")
	if err != nil {
		return nil, err
	}
	var tree map[string]any
	err = kjson.UnmarshalCaseSensitivePreserveInts(data, &tree)
	return tree, err
}

func (b *body) setTree(tree map[string]any) error {
	data, err := json.Marshal(tree)
	if err != nil {
		return err
	}
	b.top = nil
	b.meta, _ = tree["metadata"].(map[string]any)
	return json.Unmarshal(data, &b.top)
}
