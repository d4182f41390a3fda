package fields

import (
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"sigs.k8s.io/yaml"
)

func TestStatedFieldsStandInForTheServersRecord(t *testing.T) {
	schema, err := strategicpatch.NewPatchMetaFromStruct(&corev1.Pod{})
	if err != nil {
		t.Fatal(err)
	}
	pod := func(container string) (parsed map[string]any) {
		if err := yaml.Unmarshal([]byte("spec: {containers: [{name: c, "+container+"}]}"), &parsed); err != nil {
			t.Fatal(err)
		}
		return parsed
	}
	const twice = "{name: A, value: hunter2}, {name: A, value: b}"
	for situation, row := range map[string]struct{ before, live, wanted, want string }{
		"a dropped field goes":        {"tty: true", "tty: true, stdin: true", "", "stdin: true"},
		"both duplicates go":          {"env: [" + twice + "]", "env: [" + twice + ", {name: B}]", "", "env: [{name: B}]"},
		"a port has its protocol":     {"ports: [{containerPort: 53}]", "ports: [{containerPort: 53, protocol: TCP}]", "", ""},
		"an empty map claims nothing": {"resources: {}", "resources: {limits: {cpu: 1}}", "resources: {}", "resources: {limits: {cpu: 1}}"},
	} {
		stated := Stated(pod(row.before), schema)
		merge := Merge{Manager: "keelson", Schema: schema, Entries: []metav1.ManagedFieldsEntry{{Manager: "keelson", FieldsV1: stated}}}
		if got := merge.Into(pod(row.live), pod(row.wanted)).Object; !reflect.DeepEqual(got, pod(row.want)) {
			t.Errorf("%s: got %v", situation, got)
		}
		if text := string(stated.GetRawBytes()); strings.Contains(text, "hunter2") {
			t.Errorf("%s: a value is in %s", situation, text)
		}
	}
}
