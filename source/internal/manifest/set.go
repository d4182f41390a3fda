package manifest

import (
	"slices"
	"strings"

	"keelson.io/keelson/source/chart/values"
	"keelson.io/keelson/source/internal/document"
)

// setAsValues gives spec.set as a values file.
func (p *parser) setAsValues(spec *document.Value) []byte {
	var set []values.Set
	var lists []values.Layer
	for _, entry := range spec.Get("set").All() {
		if entry.Kind == document.Null {
			continue
		}
		set = append(set, values.Set{Key: entry.Key, Value: entry.Text, IsInt: entry.Kind == document.Number})
		// A key like "a.b[0]" changes one item, but a values file replaces a list whole.
		prefix, _, indexed := strings.Cut(entry.Key, "[")
		if !indexed {
			continue
		}
		if list := ownList(spec, strings.Split(prefix, ".")); list != nil {
			lists = append(lists, values.Layer{Origin: "values", YAML: list, Secret: true})
		} else if len(spec.Get("valuesSecrets").All()) > 0 {
			p.add(entry.KeyAt.Warning("write the whole list in spec.valuesContent",
				"spec.set is encrypted, so %.80q replaces any list of that name from a Secret", entry.Key))
		}
	}
	merged, err := values.Merge(lists, set)
	if err != nil {
		p.add(spec.Get("set").Fault("", "%v", err))
		return nil
	}
	return merged.JSON
}

// ownList returns, as a values file, just the list that the chart's own values
// hold at keys, or nil if they hold none.
func ownList(spec *document.Value, keys []string) []byte {
	layers := []*document.Value{spec.Get("values")} // highest first
	for doc := range document.Read([]byte(spec.Get("valuesContent").Str()), false) {
		layers = slices.Insert(layers, 1, doc.Root)
	}
	for _, found := range layers {
		for _, key := range keys {
			found = found.Get(key)
		}
		if !found.Is(document.List) {
			continue
		}
		for _, key := range slices.Backward(keys) {
			found = new(object(field(key, *found)))
		}
		return found.AppendJSON(nil)
	}
	return nil
}
