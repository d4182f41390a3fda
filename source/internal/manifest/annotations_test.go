package manifest

import (
	"strings"
	"testing"

	"keelson.io/keelson/source/snapshot"
)

func TestKindsAndNames(t *testing.T) {
	for _, c := range []struct{ name, apiVersion, kind, metadata, want string }{
		{"an RBAC name", "rbac.authorization.k8s.io/v1", "Role", "name: 'system:Some Role'", ""},
		{"a custom kind in capitals", "x.io/v1", "VPC", "name: a", ""},
		{"a kind in lower case", "v1", "configmap", "name: a", "not the name of a kind"},
		{"a kind with a space", "x.io/v1", "'Thing '", "name: a", "not the name of a kind"},
		{"a slip in HelmChart", "helm.cattle.io/v1", "Helmchart", "name: a", "did you mean HelmChart"},
		{"an underscore", "apps/v1", "Deployment", "name: my_app", "will refuse the name"},
		{"a namespace with a dot", "v1", "Secret", "name: a.b, namespace: a.b", "can't be a namespace's name"},
	} {
		t.Run(c.name, func(t *testing.T) {
			faults := parse("apiVersion: "+c.apiVersion+"\nkind: "+c.kind+"\nmetadata: {"+c.metadata+"}", Options{}).Faults
			if len(faults) != min(1, len(c.want)) || c.want != "" && !strings.Contains(faults[0].Error(), c.want) {
				t.Errorf("got %v, want %q", faults, c.want)
			}
		})
	}
}

func TestOurAnnotations(t *testing.T) {
	const helmChart = "apiVersion: helm.cattle.io/v1\nkind: HelmChart\nspec: {chart: a}\nmetadata:\n  name: a\n"
	for _, c := range []struct{ name, head, marks, want string }{
		{"sound", helmChart, `annotations: {keelson.io/depends-on: "a.yaml, x/b", ` +
			`keelson.io/max-history: "3", keelson.io/prune: "False", keelson.io/wait-for: Degraded=False}`, ""},
		{"sound patches", helmChart, `annotations: {keelson.io/patches: "- patch: 'kind: A'"}`, ""},
		{"another tool's", configMap, "annotations: {nelson.example/colour: x, keel.sh/policy: major}", ""},
		{"camel case", configMap, "annotations: {keelson.io/dependsOn: a}", "did you mean keelson.io/depends-on"},
		{"wrong domain", configMap, "annotations: {keelson.com/drift: warn}", "did you mean keelson.io/drift"},
		{"unknown", configMap, "annotations: {keelson.io/sync-wave: '1'}", "allow-delete, chart,"},
		{"wrong kind", configMap, "annotations: {keelson.io/suspend: 'true'}", "no effect on a ConfigMap"},
		{"as a label", configMap, "labels: {keelson.io/drift: warn}", "move it to metadata.annotations"},
		{"prune as a label", configMap, "labels: {keelson.io/prune: 'false'}", ""},
		{"no for false", configMap, "annotations: {keelson.io/prune: 'no'}", `use one of "true", "false"`},
		{"no history", helmChart, "annotations: {keelson.io/max-history: '0'}", "from 1 up"},
		{"dependencies as a YAML list", configMap, "annotations: {keelson.io/depends-on: '[a, b]'}", "with commas"},
		{"one patch, not a list", helmChart, "annotations: {keelson.io/patches: 'patch: x'}", "a YAML list"},
	} {
		t.Run(c.name, func(t *testing.T) {
			result := parse(c.head+"  "+c.marks, Options{})
			if result.State != snapshot.Parsed || len(result.Faults) != min(1, len(c.want)) ||
				c.want != "" && !strings.Contains(result.Faults[0].Error(), c.want) {
				t.Errorf("got %s %v, want %q", result.State, result.Faults, c.want)
			}
		})
	}
}
