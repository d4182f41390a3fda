package convert

import "testing"

func encryptedSecret(name, keys string) string {
	return doc("v1", "Secret", "flux-system", name, "stringData: {"+keys+"}\nsops: {mac: 'ENC[y]'}")
}

func TestAVariableIsNeverGivenAnotherValue(t *testing.T) {
	const suspendsB = "suspend:\n- paths:\n  - b.yaml\n"
	for name, row := range map[string]struct {
		// The Kustomizations a and b each have these sources of variables, and a ConfigMap with this text.
		fromA, textA, fromB, textB string
		b, config, findings        []string
	}{
		"a missing Secret": {"", "", "{kind: Secret, name: absent}", "${TOKEN} ${SIZE:=1}",
			[]string{"$(vars.TOKEN) $(vars.SIZE)"}, []string{suspendsB}, []string{"lost b/a.yaml:5: ConfigMap apps/b: ${TOKEN} may come from"}},
		"a missing optional Secret": {"", "", "{kind: Secret, name: absent, optional: true}", "${TOKEN}",
			[]string{"$(vars.TOKEN)"}, []string{suspendsB}, nil},
		"a default beside a missing optional Secret": {"", "", "{kind: Secret, name: absent, optional: true}", "x${SIZE:=1}",
			[]string{"x1"}, []string{"!suspend"}, []string{"!lost"}},
		"a missing Secret with a name that another has": {"{kind: Secret, name: one}", "${TOKEN}", "{kind: Secret, name: absent}", "${TOKEN}",
			[]string{"$(vars.TOKEN_2)"}, []string{suspendsB}, []string{"set TOKEN_2 under"}},
		"a missing Secret with a name that another leaves unused": {
			"{kind: Secret, name: two}", "${TWO}", "{kind: Secret, name: absent}", "${TOKEN}", []string{"$(vars.TOKEN_2)"}, nil, nil},
		"one name in two Secrets": {"{kind: Secret, name: one}", "${TOKEN}", "{kind: Secret, name: two}", "${TOKEN}",
			[]string{"${TOKEN}"}, []string{suspendsB, "!two.yaml"}, []string{"has another source"}},
		"a Secret that would override a name in use": {"{kind: Secret, name: one}", "${TOKEN}", "{kind: Secret, name: two}", "${TWO}",
			[]string{"$(vars.TWO)"}, []string{"two/two.yaml\n- from: vars/one/one.yaml", "!suspend"}, []string{"!lost"}},
		"a ConfigMap's name in a Secret": {"{kind: ConfigMap, name: plain}", "${TOKEN}", "{kind: Secret, name: two}", "${TWO}",
			[]string{"$(vars.TWO)"}, []string{"two/two.yaml\n- set:\n    TOKEN: clear"}, []string{"!lost"}},
		"a Secret's name in a ConfigMap": {"{kind: Secret, name: one}", "${TOKEN}", "{kind: ConfigMap, name: plain}", "${TOKEN}",
			[]string{"text: clear"}, []string{"!set:"}, []string{"!lost"}},
		"an encrypted value in a function": {"", "", "{kind: Secret, name: one}", "${TOKEN^^}",
			[]string{"${TOKEN^^}"}, []string{suspendsB}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			output, findings := converted(t, files{
				"root/all.yaml": kustomization("vars", "path: vars") +
					kustomization("a", "path: a, postBuild: {substituteFrom: ["+row.fromA+"]}") +
					kustomization("b", "path: b, postBuild: {substituteFrom: ["+row.fromB+"]}"),
				"vars/one.yaml":   encryptedSecret("one", "TOKEN: 'ENC[1]'"),
				"vars/two.yaml":   encryptedSecret("two", "TOKEN: 'ENC[2]', TWO: 'ENC[2]'"),
				"vars/plain.yaml": doc("v1", "ConfigMap", "flux-system", "plain", "data: {TOKEN: clear}"),
				"a/a.yaml":        doc("v1", "ConfigMap", "apps", "a", "data: {text: '"+row.textA+"'}"),
				"b/a.yaml":        doc("v1", "ConfigMap", "apps", "b", "data: {text: '"+row.textB+"'}"),
			}, ".")
			want(t, output["b.yaml"], row.b...)
			want(t, output["keelson.yaml"], row.config...)
			want(t, findings, row.findings...)
		})
	}
}

func TestAnUnknownValueSuspendsWhatItIsPassedTo(t *testing.T) {
	const absent = ", postBuild: {substituteFrom: [{kind: Secret, name: absent}]}"
	output, _ := converted(t, files{
		"root/all.yaml": kustomization("parent", "path: parent"+absent) + kustomization("values", "path: values"+absent) +
			kustomization("release", "path: release"),
		"parent/a.yaml": kustomization("child", "path: child, postBuild: {substitute: {X: '${TOKEN}'}}") +
			doc("v1", "ConfigMap", "apps", "whole", ""),
		"child/a.yaml":   doc("v1", "ConfigMap", "apps", "child", "data: {text: '${X}'}"),
		"values/a.yaml":  doc("v1", "ConfigMap", "apps", "values", "data: {values.yaml: 'a: ${TOKEN}'}"),
		"release/a.yaml": repositories + release("web", shop+"valuesFrom: [{kind: ConfigMap, name: values}]"),
	}, ".")
	want(t, output["keelson.yaml"], "paths:\n  - child.yaml", "paths:\n  - release.yaml", "\n- release.yaml", "!parent.yaml")
}

func TestEncryptedSecretsOfOneNameAreBothKept(t *testing.T) {
	secret := func(namespace string) string { return doc("v1", "Secret", namespace, "login", "sops: {mac: 'ENC[y]'}") }
	output, _ := converted(t, files{"a/s.yaml": secret("a"), "b/s.yaml": secret("b")}, ".")
	want(t, output["cluster/login/s.yaml"]+output["cluster/login-2/s.yaml"], secret("a"), secret("b"))
}

func TestMissingSecretsOfOneNameAreKeptApart(t *testing.T) {
	in := func(namespace string) string {
		return doc(kustomizeGroup+"/v1", "Kustomization", namespace, "app", "spec: {path: app, targetNamespace: "+namespace+
			", sourceRef: {kind: GitRepository, name: flux-system}, postBuild: {substituteFrom: [{kind: Secret, name: vars}]}}")
	}
	output, _ := converted(t, files{
		"k8s/lab/cluster/all.yaml": in("a") + in("b"), "k8s/prod/cluster/all.yaml": in("a"),
		"app/a.yaml": doc("v1", "ConfigMap", "", "a", "data: {text: '${URL}'}"),
	}, ".")
	want(t, output["lab/a/app.yaml"], "$(vars.URL)")
	want(t, output["lab/b/app.yaml"], "$(vars.URL_2)")
	want(t, output["prod/a/app.yaml"], "$(vars.URL)")
}
