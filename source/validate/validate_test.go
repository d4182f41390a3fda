package validate

import (
	"strings"
	"testing"

	"keelson.io/keelson/source/snapshot"
)

func TestSnapshot(t *testing.T) {
	object := func(apiVersion, kind, id string) snapshot.Object {
		namespace, name, _ := strings.Cut(id, "/")
		return snapshot.Object{APIVersion: apiVersion, Kind: kind, Namespace: namespace, Name: name, Line: 3}
	}
	chart := func(id string) snapshot.Object { return object("helm.cattle.io/v1", "HelmChart", id) }
	config := func(id string) snapshot.Object { return object("helm.cattle.io/v1", "HelmChartConfig", id) }
	joined := config("x/site")
	joined.Annotations = map[string]string{"keelson.io/chart": "ingress"}
	for _, c := range []struct {
		name    string
		a, b    snapshot.Object
		want    string
		warning bool
	}{
		{"default namespace", object("v1", "Secret", "/s"), object("v1", "Secret", "default/s"),
			"b.yaml:3: Secret default/s is also in a.yaml:3", false},
		{"cluster-scoped", object("v1", "Namespace", "x/n"), object("v1", "Namespace", "/n"), "Namespace n is also in", false},
		{"two versions", object("x.io/v1", "T", "x/t"), object("x.io/v2", "T", "x/t"), "is also in", false},
		{"two groups", object("x.io/v1", "T", "x/t"), object("y.io/v1", "T", "x/t"), "", false},
		{"two namespaces", object("v1", "Secret", "x/s"), object("v1", "Secret", "y/s"), "", false},
		{"config before its chart", config("/ingress"), chart("default/ingress"), "", false},
		{"config joined by annotation", chart("x/ingress"), joined, "", false},
		{"annotation that names no chart", chart("x/site"), joined, "matches no HelmChart x/ingress", true},
		{"config in another namespace", chart("x/ingress"), config("y/ingress"), "set metadata.namespace to x", true},
		{"config with a slip", chart("x/ingress"), config("x/ingres"), "did you mean ingress", true},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := &snapshot.Snapshot{Files: []*snapshot.File{
				{Path: "a.yaml", State: snapshot.Parsed, Objects: []snapshot.Object{c.a}},
				{Path: "b.yaml", State: snapshot.Parsed, Objects: []snapshot.Object{c.b}},
			}}
			faults := Snapshot(s)
			if len(faults) != min(1, len(c.want)) ||
				len(faults) == 1 && (!strings.Contains(faults[0].Error(), c.want) || faults[0].Warning != c.warning) {
				t.Errorf("got %v, want %q", faults, c.want)
			}
			s.Files = append(s.Files, &snapshot.File{Path: "c.yaml", State: snapshot.Broken})
			if faults := Snapshot(s); c.warning && len(faults) > 0 {
				t.Errorf("the chart could be in the broken file, yet got %v", faults)
			}
		})
	}
}
