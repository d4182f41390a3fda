package fields

import (
	"reflect"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

func TestCarryOver(t *testing.T) {
	const sidecar = `{'f:containers': {'k:{"name":"b"}': {'.': {}, 'f:name': {}, 'f:image': {}}}}`
	for name, row := range map[string]struct{ wanted, live, theirs, want string }{
		"another's field":        {"{a: 1}", "{a: 2, b: 3, c: 4}", "{'f:b': {}}", "{a: 1, b: 3}"},
		"a field that is stated": {"{b: 1}", "{b: 3}", "{'f:b': {}}", "{b: 1}"},
		"one key of a map":       {"{}", "{m: {a: 1, b: 2}}", "{'f:m': {'.': {}, 'f:b': {}}}", "{m: {b: 2}}"},
		"an item of a list": {"{containers: [{name: a}]}", "{containers: [{name: a, image: x}, {name: b, image: z}]}", sidecar,
			"{containers: [{name: a}, {name: b, image: z}]}"},
		"a field of an item that has gone": {"{containers: [{name: a}]}", "{containers: [{name: b, image: z}]}",
			`{'f:containers': {'k:{"name":"b"}': {'f:image': {}}}}`, "{containers: [{name: a}]}"},
	} {
		var trees [3]map[string]any
		for i, text := range []string{row.wanted, row.live, row.want} {
			if err := yaml.Unmarshal([]byte(text), &trees[i]); err != nil {
				t.Fatal(err)
			}
		}
		entry := metav1.ManagedFieldsEntry{Manager: "other", FieldsV1: &metav1.FieldsV1{}}
		if err := yaml.Unmarshal([]byte(row.theirs), entry.FieldsV1); err != nil {
			t.Fatal(err)
		}
		CarryOver(trees[0], trees[1], []metav1.ManagedFieldsEntry{entry})
		if !reflect.DeepEqual(trees[0], trees[2]) {
			t.Errorf("%s: got %v, want %s", name, trees[0], row.want)
		}
	}
}
