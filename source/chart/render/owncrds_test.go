package render

import (
	"context"
	"testing"
)

func TestLookupSeesTheChartsOwnCRDs(t *testing.T) {
	const crds = `lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" `
	const live = `{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "widgets.example.com"},
		"spec": {"scope": "Cluster"}}`
	const names = `{{ range (` + crds + `"").items }}{{ .metadata.name }} {{ end }}`
	for _, row := range []struct{ name, template, cluster, want string }{
		{"one that is still to come", `{{ (` + crds + `"widgets.example.com").spec.scope }}`, "", "Namespaced"},
		{"one that the cluster has", `{{ (` + crds + `"widgets.example.com").spec.scope }}`, live, "Cluster"},
		{"one that the chart lacks", `{{ ` + crds + `"example.com" }}`, "", "map[]"},
		{"a list of others", names, `{"kind": "L", "items": [{"kind": "K", "metadata": {"name": "other"}}]}`, "other widgets.example.com "},
		{"a list that has it", names, `{"kind": "L", "items": [` + live + `]}`, "widgets.example.com "},
		{"a list of its kind", `{{ len (lookup "example.com/v1" "Widget" "" "").items }}`, "", "0"},
	} {
		t.Run(row.name, func(t *testing.T) {
			files := printing(row.template)
			files["crds/widget.yaml"] = "# first\n---\n" + widgetCRD
			input := inputOf(t, files)
			input.Lookup = func(context.Context, string, string, string, string) ([]byte, error) { return []byte(row.cluster), nil }
			if got := mustRender(t, input).Notes; got != row.want {
				t.Errorf("got %q, want %q", got, row.want)
			}
		})
	}
}
