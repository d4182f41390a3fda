package release

import (
	"fmt"
	"strings"
	"testing"

	helm "helm.sh/helm/v3/pkg/release"

	"keelson.io/keelson/apply/kube"
)

func TestOrderOfHooks(t *testing.T) {
	hook := func(weight int, apiVersion, kind, name, more string) parsedHook {
		parts, err := parser{}.document(fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s}, %s}", apiVersion, kind, name, more), "", "")
		if err != nil {
			t.Fatal(err)
		}
		parts[0].Group = kube.GroupOf(apiVersion)
		return parsedHook{Hook: &helm.Hook{Name: name, Weight: weight}, parts: parts}
	}
	job := func(name, spec string) parsedHook {
		return hook(0, "batch/v1", "Job", name, "spec: {template: {spec: {"+spec+"}}}")
	}
	plain := func(kind, name string) parsedHook { return hook(0, "v1", kind, name, "") }
	binding := hook(0, "rbac.authorization.k8s.io/v1", "RoleBinding", "c", "subjects: [{kind: ServiceAccount, name: a}]")
	for _, row := range []struct {
		name  string
		hooks []parsedHook
		want  string
	}{
		{"unrelated hooks keep Helm's order", []parsedHook{plain("Secret", "b"), job("a", "containers: [{name: b}]")}, "a b"},
		{"an account goes first, with its like",
			[]parsedHook{job("a", "serviceAccountName: d"), job("b", ""), plain("Secret", "c"), plain("ServiceAccount", "d")}, "c d a b"},
		{"an account's rights go first", []parsedHook{plain("ServiceAccount", "a"), job("b", "serviceAccountName: a"), binding}, "a c b"},
		{"a volume goes first", []parsedHook{job("a", "volumes: [{configMap: {name: b}}]"), plain("ConfigMap", "b")}, "b a"},
		{"a weight is obeyed", []parsedHook{job("a", "serviceAccountName: b"), hook(1, "v1", "ServiceAccount", "b", "")}, "a b"},
	} {
		var names []string
		for _, h := range orderHooks(row.hooks) {
			names = append(names, h.Name)
		}
		if got := strings.Join(names, " "); got != row.want {
			t.Errorf("%s: got %s, want %s", row.name, got, row.want)
		}
	}
}
