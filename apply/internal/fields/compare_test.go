package fields

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func decode(t *testing.T, text string) (tree map[string]any) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &tree); err != nil {
		t.Fatal(err)
	}
	return tree
}

// managed maps "manager" or "manager/subresource" to its fields.
func managed(byManager map[string]string) (entries []metav1.ManagedFieldsEntry) {
	for name, text := range byManager {
		manager, subresource, _ := strings.Cut(name, "/")
		entry := metav1.ManagedFieldsEntry{Manager: manager, Subresource: subresource, FieldsV1: &metav1.FieldsV1{}}
		entry.FieldsV1.SetRawString(text)
		entries = append(entries, entry)
	}
	return entries
}

func TestCompare(t *testing.T) {
	type owners = map[string]string
	for name, row := range map[string]struct {
		wanted, live string
		owners       owners
		ignored      []string
		edits        string
		// after is what a repair would apply, where that is not wanted itself.
		after string
	}{
		"the server's spelling of our value": {
			wanted: `{"cpu":"0.5"}`,
			live:   `{"cpu":"500m"}`,
			owners: owners{"us": `{"f:cpu":{}}`},
			edits:  "[]",
		},
		"another's same amount": {
			wanted: `{"cpu":"0.5"}`,
			live:   `{"cpu":"500m"}`,
			owners: owners{"x": `{"f:cpu":{}}`},
			edits:  "[]",
		},
		"a version is no amount": {
			wanted: `{"v":"1.1"}`,
			live:   `{"v":"1.10"}`,
			owners: owners{"x": `{"f:v":{}}`},
			edits:  "[{v x}]",
		},
		"a default and an addition": {
			wanted: `{"a":1}`,
			live:   `{"a":1,"b":2}`,
			owners: owners{"x": `{"f:b":{}}`},
			edits:  "[]",
		},
		"zero values are not stored": {
			wanted: `{"a":false,"b":{},"c":[],"d":null,"e":0}`,
			live:   `{}`,
			edits:  "[]",
		},
		"an empty leftover takes no blame": {
			wanted: `{"d":{"a":1}}`,
			live:   `{"d":{"a":2}}`,
			owners: owners{"x": `{"f:d":{"f:a":{}}}`, "y": `{"f:d":{}}`, "z": `{"f:d":{}}`},
			edits:  "[{d.a x}]",
		},
		"a removed field": {
			wanted: `{"a":{"b":1}}`,
			live:   `{}`,
			edits:  "[{a.b }]",
		},
		"a port with its default protocol": {
			wanted: `{"ports":[{"port":53,"to":1}]}`,
			live:   `{"ports":[{"port":53,"protocol":"UDP","to":1},{"port":53,"protocol":"TCP","to":2}]}`,
			owners: owners{"x": `{"f:ports":{"k:{\"port\":53,\"protocol\":\"TCP\"}":{"f:to":{}},"k:{\"port\":53,\"protocol\":\"UDP\"}":{".":{}}}}`},
			edits:  "[{ports[53].to x}]",
		},
		"an injected item": {
			wanted: `{"c":[{"name":"a"}]}`,
			live:   `{"c":[{"name":"sidecar"},{"name":"a"}]}`,
			owners: owners{"us": `{"f:c":{"k:{\"name\":\"a\"}":{".":{},"f:name":{}}}}`},
			edits:  "[]",
		},
		"a list replaced whole": {
			wanted: `{"args":["a"]}`,
			live:   `{"args":["a","b"]}`,
			owners: owners{"x": `{"f:args":{}}`},
			edits:  "[{args x}]",
		},
		"kubectl scale": {
			wanted: `{"replicas":1}`,
			live:   `{"replicas":3}`,
			owners: owners{"kubectl/scale": `{"f:replicas":{}}`},
			edits:  "[{replicas kubectl}]",
		},
		"an autoscaler": {
			wanted: `{"replicas":1}`,
			live:   `{"replicas":3}`,
			owners: owners{"keda/scale": `{"f:replicas":{}}`},
			edits:  "[]",
			after:  `{"replicas":3}`,
		},
		"an injected CA": {
			wanted: `{"c":{"caBundle":"Cg=="}}`,
			live:   `{"c":{"caBundle":"real"}}`,
			owners: owners{"injector": `{"f:c":{"f:caBundle":{}}}`},
			edits:  "[]",
			after:  `{"c":{"caBundle":"real"}}`,
		},
		"an ignored field of any item": {
			wanted:  `{"c":[{"name":"a","image":"1"}]}`,
			live:    `{"c":[{"name":"a","image":"2"}]}`,
			ignored: []string{"c.image"},
			owners:  owners{"x": `{"f:c":{"k:{\"name\":\"a\"}":{"f:image":{}}}}`},
			edits:   "[]",
			after:   `{"c":[{"name":"a","image":"2"}]}`,
		},
	} {
		wanted := decode(t, row.wanted)
		if got := fmt.Sprint(Compare(wanted, decode(t, row.live), managed(row.owners), "us", row.ignored)); got != row.edits {
			t.Errorf("%s: edits %s, want %s", name, got, row.edits)
		}
		if row.after == "" {
			row.after = row.wanted
		}
		if got, want := fmt.Sprint(wanted), fmt.Sprint(decode(t, row.after)); got != want {
			t.Errorf("%s: would apply %s, want %s", name, got, want)
		}
	}
}
