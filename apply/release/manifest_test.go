package release

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
)

func noKinds() *kube.Mapper {
	return kube.Deferred(func() (*rest.Config, error) { return nil, errors.New("parsing needs no cluster") }).Kinds
}

const (
	objectA    = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"
	objectB    = "{apiVersion: x.io/v1, kind: Thing, metadata: {name: b, namespace: own}}\n"
	clusterCRD = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: things.x.io}, " +
		"spec: {group: x.io, scope: Cluster, names: {kind: Thing}, versions: [{name: v1, served: true}]}}\n"
)

func TestParseManifest(t *testing.T) {
	for _, c := range []struct{ name, manifest, want string }{
		{"nothing", "---\n# Source: c/a.yaml\n# only a comment\n---\n---\n{}", ""},
		{"namespaces", objectA + "---\n" + objectB, "ConfigMap ns/a; Thing own/b; "},
		{"CRLF", strings.ReplaceAll("---\n"+objectA+"--- \n"+objectB, "\n", "\r\n"), "ConfigMap ns/a; Thing own/b; "},
		{"dashes in a value", objectA + "data:\n  k: |\n    ---\n    text\n", "ConfigMap ns/a; "},
		{"stated twice", objectA + "---\n" + objectB + "---\n" + objectA, "ConfigMap ns/a; Thing own/b; "},
		{"a list", "apiVersion: v1\nkind: List\nitems:\n- " + objectB + "- null", "Thing own/b; "},
		{"a list that a range left empty", "apiVersion: v1\nkind: List\nitems:\n", ""},
		{"a kind that only ends in List", "{apiVersion: x.io/v1, kind: AllowList, metadata: {name: a}, items: [1, 2]}", "AllowList ns/a; "},
		{"the scope of a kind to come", objectB + "---\n" + clusterCRD, "Thing b; "},
		{"not YAML", "# Source: c/a.yaml\na: [\n---\n" + objectA, "ConfigMap ns/a; c/a.yaml: the template's output is not YAML"},
		{"no name", "# Source: c/a.yaml\napiVersion: v1\nkind: Secret", "c/a.yaml: the template's output lacks"},
		{"a number for a name", "{apiVersion: v1, kind: Secret, metadata: {name: 1}}", "chart: names and annotations must be strings"},
	} {
		t.Run(c.name, func(t *testing.T) {
			parts, err := parseManifest(noKinds(), c.manifest, "chart", "ns")
			got := ""
			for _, p := range parts {
				if !p.Is(kube.CRDs) {
					got += p.String() + "; "
				}
			}
			if err == nil && got != c.want || err != nil && (!strings.HasPrefix(got+err.Error(), c.want) || len(got) == len(c.want)) {
				t.Errorf("got %q and %v, want %q", got, err, c.want)
			}
		})
	}
}

func TestParseManifestSkipsOnlyWhatIsIntact(t *testing.T) {
	list := "{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: Secret, metadata: {name: c}}, " +
		"{apiVersion: v1, kind: Secret, metadata: {name: edited}}]}"
	manifest := objectA + "---\n" + objectB + "---\n" + list
	parts, err := parseManifest(noKinds(), manifest, "", "ns")
	if err != nil {
		t.Fatal(err)
	}
	parts, err = parser{known: []Entry{parts[0].entry(), parts[2].entry()}}.manifest(noKinds(), manifest, "", "ns")
	var got []string
	for _, p := range parts {
		got = append(got, fmt.Sprint(p.Name, " ", p.JSON != nil))
	}
	// An object that went unlisted would be deleted as a leftover.
	if want := "a false, b true, c true, edited true"; err != nil || strings.Join(got, ", ") != want {
		t.Errorf("got %q and %v, want %s", got, err, want)
	}
}

func FuzzManifest(f *testing.F) {
	f.Add(objectA + "---\n" + objectB + "---\n" + clusterCRD)
	f.Add("# Source: a\nkind: List\nitems:\n- " + objectB + "- {kind: List, items: []}")
	f.Add("a: &a [*a]\n---")
	kinds := noKinds()
	f.Fuzz(func(t *testing.T, manifest string) {
		parts, _ := parseManifest(kinds, manifest, "", "ns")
		seen := map[object.Ref]bool{}
		var known []Entry
		for i, p := range parts {
			if p.Kind == "" || p.APIVersion == "" || !json.Valid(p.JSON) || seen[p.Ref] && p.Name != "" {
				t.Fatalf("unusable or repeated: %+v", p)
			}
			seen[p.Ref] = true
			// A CRD that is intact is served, and here nothing is.
			if i%2 == 0 && !p.Is(kube.CRDs) {
				known = append(known, p.entry())
			}
		}
		again, _ := parser{known: known}.manifest(kinds, manifest, "", "ns")
		for _, p := range again {
			delete(seen, p.Ref)
		}
		if len(seen) > 0 {
			t.Fatalf("knowing some objects loses %v", seen)
		}
	})
}

func TestASummaryGivesTheWantedObjectsOfAListToo(t *testing.T) {
	manifest := objectA + "---\n{apiVersion: v1, kind: Secret, metadata: {name: alone}}\n---\n" +
		"{apiVersion: v1, kind: List, items: [" + objectB + ", {apiVersion: v1, kind: Secret, metadata: {name: listed}}]}"
	store := &Store{Client: &kube.Client{Kinds: noKinds()}, Target: Target{Namespace: "ns"}}
	summary := Summary{State: store.stateOf(&record{manifest: manifest}), store: store, manifest: manifest}
	var got []string
	for _, w := range summary.Objects(func(ref object.Ref) bool { return ref.Is(kube.Secrets) }) {
		got = append(got, fmt.Sprint(w.Name, " ", w.JSON != nil))
	}
	if want := "alone true, listed true"; strings.Join(got, ", ") != want {
		t.Errorf("got %q, want %s", got, want)
	}
}
