package fields

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
)

// Stated names the fields of a manifest as the server's record would. Of the values, it holds only the keys of lists.
func Stated(wanted map[string]any, schema strategicpatch.LookupPatchMeta) *metav1.FieldsV1 {
	all := place{schema: schema}.fieldsIn(wanted)
	identity := []string{itself, "f:apiVersion", "f:kind", "f:name", "f:namespace"}
	for _, step := range identity {
		delete(all, step)
		delete(all["f:metadata"], step)
	}
	delete(all, "f:status")
	return withTree(metav1.ManagedFieldsEntry{}, all).FieldsV1
}

func (p place) fieldsIn(value any) tree {
	fields := tree{}
	switch v := value.(type) {
	case map[string]any:
		fields[itself] = tree{}
		for name, child := range v {
			if child != nil {
				fields["f:"+name] = p.field(name, child).fieldsIn(child)
			}
		}
	case []any:
		keys, merges := p.listKeys()
		if !merges {
			break
		}
		for _, item := range v {
			fields.add(tree{keys.step(item): place{schema: p.schema}.fieldsIn(item)})
		}
	}
	return fields
}

// step is how the server's record names an item.
func (keys listKeys) step(item any) string {
	prefix := "v:"
	if fields, isMap := item.(map[string]any); isMap && len(keys) > 0 {
		key := map[string]any{}
		for _, name := range keys {
			key[name] = keyField(fields, name)
		}
		prefix, item = "k:", key
	}
	text, _ := json.Marshal(item) // The item was decoded from JSON.
	return prefix + string(text)
}
