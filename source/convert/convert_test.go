package convert

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

type files map[string]string

// converted converts the files, and returns the output and the findings as text.
func converted(t *testing.T, input files, start string) (output files, findings string) {
	t.Helper()
	dir, out := t.TempDir(), filepath.Join(t.TempDir(), "out")
	input[".git/HEAD"] = ""
	for name, text := range input {
		if err := os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o444); err != nil {
			t.Fatal(err)
		}
	}
	report, err := Directory(filepath.Join(dir, start), out)
	if err != nil {
		t.Fatal(err)
	}
	output = files{}
	for _, name := range report.Files {
		data, err := os.ReadFile(filepath.Join(out, name))
		if err != nil {
			t.Fatal(err)
		}
		output[name] = string(data)
	}
	for _, finding := range report.Findings {
		findings += fmt.Sprintln(map[bool]string{true: "warning", false: "lost"}[finding.Warning], finding.Error())
	}
	return output, findings
}

// want checks that the text has each part, or lacks those that start with "!".
func want(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if unwanted, negated := strings.CutPrefix(part, "!"); strings.Contains(text, unwanted) == negated {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func doc(apiVersion, kind, namespace, name, rest string) string {
	return fmt.Sprintf("---\napiVersion: %s\nkind: %s\nmetadata: {name: %q, namespace: %q}\n%s\n", apiVersion, kind, name, namespace, rest)
}

func release(name, spec string) string {
	return doc(helmGroup+"/v2", "HelmRelease", "apps", name, "spec:\n  "+strings.ReplaceAll(spec, "\n", "\n  "))
}

func kustomization(name, spec string) string {
	return doc(kustomizeGroup+"/v1", "Kustomization", "flux-system", name,
		"spec: {prune: true, sourceRef: {kind: GitRepository, name: flux-system}, "+spec+"}")
}

const shop = "chart: {spec: {chart: shop, version: 1.x, sourceRef: {kind: HelmRepository, name: ours}}}\n"

var repositories = doc(sourceGroup+"/v1", "HelmRepository", "apps", "ours",
	"spec: {url: 'https://charts.test', secretRef: {name: login}}") +
	doc(sourceGroup+"/v1", "HelmRepository", "apps", "oci", "spec: {url: 'oci://registry.test/charts', type: oci}") +
	doc(sourceGroup+"/v1", "OCIRepository", "apps", "artifact", "spec: {url: 'oci://registry.test/a', ref: {tag: 2.0.0}}") +
	doc("v1", "ConfigMap", "apps", "base", "data: {values.yaml: 'a: {b: 1, c: 1}', port: '80'}")

func TestHelmReleases(t *testing.T) {
	for name, row := range map[string]struct {
		spec             string
		output, findings []string
	}{
		"a chart of a repository": {shop + "values: {a: 1}",
			[]string{"name: web\n", "repo: https://charts.test", "version: 1.x", "authSecret:\n    name: login", "a: 1", "!HelmRe"},
			[]string{"!web"}},
		"a target namespace is part of the name, and moves the records": {shop + "targetNamespace: store",
			[]string{"name: store-web\n", "targetNamespace: store"}, []string{"warning web.yaml:7:", "namespace apps, and Keelson in store"}},
		"records that are in the target already": {shop + "targetNamespace: store\nstorageNamespace: store\nreleaseName: kept",
			[]string{"name: kept\n"}, []string{"!records"}},
		"a name that Flux shortens": {shop + "releaseName: release-name-with-very-long-name-which-is-longer-than-53-characters",
			[]string{"name: release-name-with-very-long-name-which-i-788ca0d0d7b0\n"}, nil},
		"an OCI repository": {"chart: {spec: {chart: shop, version: '*', sourceRef: {kind: HelmRepository, name: oci}}}",
			[]string{"chart: oci://registry.test/charts/shop", "!version"}, nil},
		"an OCI artifact": {"chartRef: {kind: OCIRepository, name: artifact}",
			[]string{"chart: oci://registry.test/a\n", "version: 2.0.0"}, []string{"digest"}},
		"a chart in the repository": {"chart: {spec: {chart: ./mine, sourceRef: {kind: GitRepository, name: flux-system}}}",
			[]string{"chart: ./charts/mine"}, nil},
		"values over a ConfigMap's": {shop + "valuesFrom: [{kind: ConfigMap, name: base}]\nvalues: {a: {c: 2}}",
			[]string{"      b: 1\n      c: 2"}, nil},
		"values over a Secret's": {shop + "valuesFrom: [{kind: Secret, name: s}]\nvalues: {a: 2}",
			[]string{"- values.yaml\n    name: s\n  version", "keelson.io/chart: web", "name: web-01"}, nil},
		"one key of a ConfigMap": {shop + "valuesFrom: [{kind: ConfigMap, name: base, valuesKey: port, targetPath: a.port}]",
			[]string{"a.port: 80\n"}, nil},
		"values that can't be carried suspend it": {shop + "valuesFrom: [{kind: Secret, name: s, targetPath: password}]",
			[]string{`keelson.io/suspend: "true"`}, []string{"lost web.yaml:7: HelmRelease apps/web: it sets password"}},
		"an unknown repository suspends it": {"chart: {spec: {chart: shop, sourceRef: {kind: Bucket, name: b}}}",
			[]string{`keelson.io/suspend: "true"`}, []string{"lost web.yaml:6:"}},
		"a rollback": {shop + "timeout: 3m\nupgrade: {remediation: {retries: 3}}",
			[]string{`rollback-on-failure: "true"`, "ready-within: 3m"}, nil},
		"no retries": {shop + "upgrade: {remediation: {retries: 0}}", []string{"failurePolicy: abort", "!rollback"}, nil},
		"patches": {shop + "postRenderers: [{kustomize: {patches: [{target: {kind: Job}, patch: '[]'}]}}]",
			[]string{"keelson.io/patches: |", "kind: Job"}, nil},
		"a dependency goes by its release's name": {shop + "dependsOn: [{name: db}]", []string{"depends-on: apps/postgres"}, nil},
		"a field with no counterpart":             {shop + "test: {enable: true}", nil, []string{"warning web.yaml:7:", "spec.test"}},
	} {
		t.Run(name, func(t *testing.T) {
			output, findings := converted(t, files{
				"web.yaml": release("web", row.spec), "sources.yaml": repositories, "mine/Chart.yaml": "name: mine",
				"db.yaml": release("db", "releaseName: postgres\nchart: {spec: {chart: db, sourceRef: {kind: HelmRepository, name: oci}}}"),
			}, ".")
			want(t, output["cluster.yaml"], row.output...)
			want(t, findings, row.findings...)
		})
	}
}

func TestAFluxRepositoryWithTwoClusters(t *testing.T) {
	const encrypted = "apiVersion: v1\nkind: Secret\nmetadata: {name: private}\nstringData: {TOKEN: 'ENC[x]'}\nsops: {mac: 'ENC[y]'}\n"
	cluster := func(name string) string {
		return kustomization("infra", "path: ./infra, targetNamespace: flux-system") + kustomization("apps", "path: ./apps/"+name+
			", dependsOn: [{name: infra}], postBuild: {substitute: {APP: "+name+"}, "+
			"substituteFrom: [{kind: ConfigMap, name: settings}, {kind: Secret, name: private}]}")
	}
	input := files{
		"clusters/lab/all.yaml":  cluster("lab"),
		"clusters/prod/all.yaml": cluster("prod"),
		"infra/settings.yaml":    doc("v1", "ConfigMap", "", "settings", "data: {DOMAIN: example.test, COUNT: '3'}"),
		"infra/secret.yaml":      encrypted,
		"apps/base/all.yaml": repositories + release("web", shop+
			"values: {host: 'a.${DOMAIN}', count: '${COUNT}', token: '${TOKEN}', size: '${SIZE:=2}', script: '$${HOME} ${UNSET}'}") +
			doc("v1", "Service", "apps", "${APP}", ""),
		"apps/base/kustomization.yaml": "resources: [all.yaml]",
		"apps/lab/kustomization.yaml":  "resources: [../base, 'https://git.test/x//y?ref=v1']",
		"apps/prod/kustomization.yaml": "\ufeffresources: [../base]\r\npatches: [{target: {kind: HelmRelease}, patch: '" +
			`[{"op": "replace", "path": "/spec/chart/spec/version", "value": "2.x"}]'}]`,
	}
	output, findings := converted(t, input, ".")
	want(t, output["prod/apps.yaml"], "version: 2.x", "name: prod\n", "# From apps/base/all.yaml",
		"depends-on: prod/infra.yaml, prod/infra/private/kustomization.yaml",
		"host: a.$(vars.DOMAIN)", "count: $(vars.COUNT|number)", "token: $(vars.TOKEN)", "size: 2\n", "script: '${HOME} '")
	want(t, output["lab/apps.yaml"], "version: 1.x")
	want(t, output["lab/apps/remote-1/kustomization.yaml"], "https://git.test/x//y?ref=v1")
	want(t, output["keelson.yaml"], "- name: lab", "- prod/\n", "DOMAIN: example.test",
		"from: prod/infra/private/secret.yaml", "- lab/apps.yaml")
	want(t, output["prod/infra/private/kustomization.yaml"], "namespace: flux-system")
	if output["prod/infra/private/secret.yaml"] != encrypted {
		t.Errorf("the encrypted file has become %q", output["prod/infra/private/secret.yaml"])
	}
	want(t, findings, "${UNSET} is not set", "lost clusters/lab/all.yaml:10: Kustomization flux-system/apps: its variables are not filled",
		"!lost clusters/prod", "!lost apps")
	want(t, output["keelson.yaml"], "suspend:\n- paths:\n  - lab/apps/remote-1/kustomization.yaml\ntargets")

	output, _ = converted(t, input, "clusters/prod")
	want(t, output["apps.yaml"], "version: 2.x", "depends-on: infra.yaml")
}

func TestNestedKustomizations(t *testing.T) {
	output, findings := converted(t, files{
		"flux/root.yaml": kustomization("root", "path: ./flux"),
		"flux/apps.yaml": kustomization("apps", "path: ./apps, commonMetadata: {annotations: {team: a}}, suspend: true") +
			kustomization("broken", "path: ./broken"),
		"flux/cut.yaml": doc(kustomizeGroup+"/v1", "Kustomization", "flux-system", "cut",
			"spec: {path: ./to, sourceRef: {kind: ExternalArtifact, name: part}}") +
			doc("source.extensions.fluxcd.io/v1beta1", "ArtifactGenerator", "flux-system", "g",
				"spec: {sources: [{alias: repo, kind: GitRepository, name: flux-system}], "+
					"artifacts: [{name: part, copy: [{from: '@repo/from/here/**', to: '@artifact/to/'}]}]}"),
		"from/here/b.yaml":          doc("v1", "ConfigMap", "a", "b", ""),
		"apps/a.yaml":               doc("v1", "ConfigMap", "a", "a", ""),
		"broken/kustomization.yaml": "resources: [missing.yaml]",
	}, ".")
	want(t, output["apps.yaml"], "team: a")
	want(t, output["cut.yaml"], "name: b", `keelson.io/prune: "false"`)
	want(t, output["keelson.yaml"], "suspend:", "- apps.yaml")
	want(t, findings, "lost flux/apps.yaml:10: Kustomization flux-system/broken: broken doesn't build", "missing.yaml")
}

func TestApplications(t *testing.T) {
	app := func(name, spec string) string {
		return doc(argoGroup+"/v1alpha1", "Application", "argocd", name, "spec: {destination: {name: in-cluster, namespace: store}, "+
			"syncPolicy: {automated: {prune: true}, syncOptions: [CreateNamespace=true]}, "+spec+"}")
	}
	output, findings := converted(t, files{
		"root.yaml": app("root", "source: {path: argo}"),
		"argo/all.yaml": app("plain", "source: {path: plain, directory: {exclude: 'old*'}, kustomize: {images: ['app=mirror.test/app:2']}}") +
			app("shop", "sources: [{ref: values}, {repoURL: 'https://charts.test', chart: shop, targetRevision: 1.0.0, "+
				"helm: {valueFiles: [$values/shop.yaml], valuesObject: {b: 2}, parameters: [{name: c, value: '3'}]}}]") +
			app("plugin", "source: {path: plain, plugin: {name: p}}"),
		"plain/pod.yaml": doc("v1", "Pod", "", "p", "spec: {containers: [{name: c, image: 'app:1'}]}") +
			doc("rbac.authorization.k8s.io/v1", "ClusterRole", "", "r", ""),
		"plain/old.yaml": doc("v1", "ConfigMap", "", "old", ""),
		"shop.yaml":      "a: 1\nb: 1",
	}, ".")
	want(t, output["plain.yaml"], "name: p\n  namespace: store", "image: mirror.test/app:2", "!name: old", "!name: r\n  namespace: store")
	want(t, output["shop.yaml"], "name: shop\n", "targetNamespace: store", "takeOwnership: true", "a: 1\n    b: 2", "c: 3\n")
	want(t, findings, "lost argo/all.yaml:15: Application argocd/plugin")
}

func TestTheInputIsNeverWritten(t *testing.T) {
	dir, full := t.TempDir(), t.TempDir()
	link := filepath.Join(full, "link")
	if err := os.Symlink(dir, link); err != nil {
		t.Fatal(err)
	}
	for out, cause := range map[string]string{dir: "inside the input", filepath.Join(link, "a", "b"): "inside the input", full: "not empty"} {
		if _, err := Directory(dir, out); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("--out %s: got %v, want %q", out, err, cause)
		}
	}
}

func TestAChartThatIsASubmoduleIsCopiedWhole(t *testing.T) {
	output, _ := converted(t, files{
		"app.yaml":              argoApp("web", "source: {path: mine}"),
		"mine/.git":             "gitdir: ../.git/modules/mine",
		"mine/Chart.yaml":       "name: mine",
		"mine/templates/a.yaml": "a: 1",
	}, ".")
	want(t, output.text(), "charts/mine/Chart.yaml", "charts/mine/templates/a.yaml", "!gitdir")
}

func TestARangeThatStartsWithAStarIsKept(t *testing.T) {
	output, _ := converted(t, files{
		"flux.yaml": repositories + release("flux", strings.Replace(shop, "1.x", "'*.*.*'", 1)),
	}, ".")
	want(t, output.text(), "version: '*.*.*'")
	output, _ = converted(t, files{
		"argo.yaml": argoApp("argo", "source: {repoURL: 'https://charts.test', chart: shop, targetRevision: '*.*.*'}"),
	}, ".")
	want(t, output.text(), "version: '*.*.*'")
}

func TestAForcedStringStaysAString(t *testing.T) {
	output, _ := converted(t, files{
		"app.yaml": argoApp("web", `source: {repoURL: 'https://charts.test', chart: shop, helm: {
  valuesObject: {notes: {kept: 1}, env: [{name: A}]},
  parameters: [
    {name: 'notes.example\.com/scrape', value: 'true', forceString: true},
    {name: 'env[0].value', value: 'False', forceString: true},
    {name: word, value: 'null', forceString: true},
    {name: port, value: '80', forceString: true},
    {name: enabled, value: 'true'}]}}`),
	}, ".")
	want(t, output["web.yaml"], "set:\n    enabled: \"true\"\n    port: \"80\"\n  t",
		"- name: A\n      value: \"False\"", "example.com/scrape: \"true\"\n      kept: 1", `word: "null"`)
}
