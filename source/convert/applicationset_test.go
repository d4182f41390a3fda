package convert

import "testing"

func TestApplicationSets(t *testing.T) {
	const folders = "generators: [{git: {repoURL: 'https://git.test/us/fleet', " +
		"directories: [{path: apps/old, exclude: true}, {path: 'apps/*'}]}}]"
	const nested = "source: {repoURL: 'https://git.test/us/fleet', path: nested}"
	template := func(name, dir string) string {
		return ", template: {metadata: {name: '" + name + "'}, spec: {destination: {name: in-cluster, namespace: 'of-" + name + "'}, " +
			"syncPolicy: {automated: {}}, source: {repoURL: 'https://git.test/us/fleet', path: '" + dir + "'}}}"
	}
	generated := []string{"my-web.yaml\n", "name: web\n  namespace: of-my-web", "nested.yaml\n", "!name: old", "!name: hidden"}
	for name, row := range map[string]struct {
		spec             string
		output, findings []string
	}{
		"directories": {folders + template("{{ path.basenameNormalized }}", "{{path[0]}}/{{path.basename}}"), generated, []string{"!lost"}},
		"a Go template": {"goTemplate: true, " + folders + template("{{ .path.basename | normalize | lower }}", "{{.path.path}}"),
			generated, []string{"!lost"}},
		"a list": {"generators: [{list: {elements: [{app: my-web, values: {dir: My_Web}}]}}]" + template("{{app}}", "apps/{{values.dir}}"),
			generated, []string{"!lost"}},
		"a generator that needs a cluster": {"generators: [{clusters: {}}]" + template("{{name}}", "apps/old"),
			[]string{"!name: old"}, []string{"lost set.yaml:5: ApplicationSet argocd/all: it is not converted"}},
		"a template that reads the environment": {"goTemplate: true, " + folders + template(`{{ env "HOME" }}`, "apps/old"),
			[]string{"!name: old"}, []string{`function "env" not defined`}},
	} {
		t.Run(name, func(t *testing.T) {
			output, findings := converted(t, files{
				"set.yaml":            doc(argoGroup+"/v1alpha1", "ApplicationSet", "argocd", "all", "spec: {"+row.spec+"}"),
				"apps/My_Web/a.yaml":  doc("v1", "ConfigMap", "", "web", "") + argoApp("nested", nested),
				"apps/old/a.yaml":     doc("v1", "ConfigMap", "", "old", ""),
				"apps/.hidden/a.yaml": doc("v1", "ConfigMap", "", "hidden", ""),
				"nested/a.yaml":       doc("v1", "ConfigMap", "", "nested", ""),
			}, ".")
			want(t, output.text(), row.output...)
			want(t, findings, row.findings...)
		})
	}
}
