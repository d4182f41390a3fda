package convert

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"keelson.io/keelson/source/bases"
	"keelson.io/keelson/source/chart"
	"keelson.io/keelson/source/chart/render"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/source/tree"
)

func TestMain(m *testing.M) {
	if render.IsChild() {
		os.Exit(render.ServeChild())
	}
	os.Exit(m.Run())
}

func argoApp(name, source string) string {
	return doc(argoGroup+"/v1alpha1", "Application", "argocd", name,
		"spec: {destination: {name: in-cluster, namespace: store}, syncPolicy: {automated: {}}, "+source+"}")
}

func (all files) text() (text string) {
	for name, content := range all {
		text += name + "\n" + content
	}
	return text
}

func TestOnlyTheInputsOwnPathsAreBuilt(t *testing.T) {
	const remote = "[remote \"origin\"]\n\turl = git@git.test:us/Fleet.git\n"
	gitRepository := func(name, url string) string {
		return doc(sourceGroup+"/v1", "GitRepository", "flux-system", name, "spec: {url: '"+url+"', ref: {tag: v1}}")
	}
	from := func(source, rest string) string {
		return doc(kustomizeGroup+"/v1", "Kustomization", "flux-system", "web",
			"spec: {path: ./deploy, sourceRef: {kind: GitRepository, name: "+source+"}"+rest+"}")
	}
	ours := argoApp("ours", "source: {repoURL: 'https://git.test/us/fleet', path: ours}")
	theirs := func(rest string) string {
		return argoApp("web", "source: {repoURL: 'https://git.test/them/web', "+rest+"}")
	}
	notBuilt := []string{"https://git.test/them/web//deploy?ref=", "!name: local"}
	for name, row := range map[string]struct {
		config, units    string
		output, findings []string
	}{
		"Flux, beside its bootstrap source": {"", kustomization("ours", "path: ./ours") + gitRepository("web", "https://git.test/them/web") +
			from("web", ", images: [{name: a, newTag: b}]"), append([]string{"newTag: b", "name: mine"}, notBuilt...), []string{"!lost"}},
		"Flux, by the remote": {remote, gitRepository("web", "https://git.test/them/web") + from("web", ""), notBuilt, nil},
		"Flux, at a tag of the input": {remote, gitRepository("web", "ssh://git@git.test:2222/us/fleet") + from("web", ""),
			[]string{"name: local"}, []string{"it deploys v1"}},
		"Flux, with a source that is not stated": {"", kustomization("ours", "path: ./ours") + from("web", ""),
			[]string{"!name: local"}, []string{"lost", "its source is neither"}},
		"a chart of another repository": {remote, gitRepository("web", "https://git.test/them/web") +
			release("web", "chart: {spec: {chart: chart, sourceRef: {kind: GitRepository, name: web, namespace: flux-system}}}"),
			[]string{`suspend: "true"`, "!charts/chart"}, nil},
		"Argo CD, by the remote": {remote, ours + theirs("path: deploy"), append([]string{"name: mine"}, notBuilt...), nil},
		"Argo CD, in a fork":     {strings.Replace(remote, "us/", "me/", 1), ours + theirs("path: deploy"), []string{"name: mine"}, nil},
		"Argo CD, by the paths": {"", argoApp("root", "source: {repoURL: 'https://git.test/us/fleet', path: units}") + theirs("path: deploy"),
			notBuilt, []string{"git.test/us/fleet is taken for the input"}},
		"Argo CD, with no way to tell": {"", ours + theirs("path: deploy"), append([]string{"!name: mine"}, notBuilt...), nil},
		"Argo CD, with another's chart": {remote, theirs("path: chart, helm: {releaseName: web}"), []string{"!HelmChart"},
			[]string{"lost", "in another repository"}},
		"Argo CD, with another's values": {remote, argoApp("web", "sources: [{repoURL: 'https://git.test/them/web', ref: v}, "+
			"{repoURL: 'https://charts.test', chart: web, helm: {valueFiles: [$v/values.yaml], ignoreMissingValueFiles: true}}]"),
			[]string{`suspend: "true"`, "!local"}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			output, findings := converted(t, files{
				".git/config": row.config, "units/all.yaml": row.units, "values.yaml": "a: local", "chart/Chart.yaml": "name: local",
				"deploy/a.yaml": doc("v1", "ConfigMap", "a", "local", ""), "ours/a.yaml": doc("v1", "ConfigMap", "a", "mine", ""),
			}, "units")
			want(t, output.text(), row.output...)
			want(t, findings, row.findings...)
		})
	}
}

func TestAnArtifactOfOneFolder(t *testing.T) {
	output, findings := converted(t, files{
		"k8s/clusters/root.yaml": doc(kustomizeGroup+"/v1", "Kustomization", "flux-system", "root",
			"spec: {path: ./apps, sourceRef: {kind: OCIRepository, name: flux-system}}"),
		"k8s/apps/web.yaml": doc(kustomizeGroup+"/v1", "Kustomization", "flux-system", "web",
			"spec: {path: ./to, sourceRef: {kind: ExternalArtifact, name: web}}"),
		"k8s/apps/flux/generator.yaml": doc("source.extensions.fluxcd.io/v1beta1", "ArtifactGenerator", "flux-system", "g",
			"spec: {sources: [{alias: r, kind: OCIRepository, name: flux-system}], "+
				"artifacts: [{name: web, copy: [{from: '@r/web/', to: '@artifact/to/'}]}]}"),
		"k8s/web/a.yaml": doc("v1", "ConfigMap", "a", "found", ""),
	}, ".")
	want(t, output["web.yaml"], "name: found")
	want(t, findings, "!lost")
}

func TestWhatNeedsTheNetworkIsLeftForKeelsonToBuild(t *testing.T) {
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte(doc("v1", "ConfigMap", "", "far", "") + doc("v1", "ConfigMap", "other", "elsewhere", "")))
	}))
	defer web.Close()
	output, findings := converted(t, files{
		"app.yaml": argoApp("web", "source: {path: web, kustomize: {namePrefix: p-}}"),
		"web/kustomization.yaml": "resources: ['" + web.URL + "/a.yaml', ../base]\nhelmCharts: [{name: shop, releaseName: shop}]\n" +
			"patches: [{patch: '{apiVersion: v1, kind: ConfigMap, metadata: {name: far}, data: {patched: x}}'}]",
		"web/charts/shop/Chart.yaml":       "apiVersion: v2\nname: shop\nversion: 1.0.0",
		"web/charts/shop/templates/a.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: inflated}",
		"base/kustomization.yaml":          "resources: [a.yaml]",
		"base/a.yaml":                      doc("v1", "ConfigMap", "", "near", ""),
	}, ".")
	want(t, findings, "!lost")

	source := tree.Tree{Read: func(name string) ([]byte, error) { return []byte(output[name]), nil }}
	for name, text := range output {
		source.Entries = append(source.Entries, tree.Entry{Path: name, ID: "#" + text})
	}
	pool := render.NewPool(render.Options{})
	defer pool.Close()
	fetcher := bases.New(bases.Options{Charts: chart.NewStore(chart.Options{})})
	built, err := tree.NewBuilder(tree.Options{Pool: pool, Bases: fetcher}).Build(t.Context(), source)
	if err != nil {
		t.Fatal(err)
	}
	var got string
	for _, file := range built.Files {
		if file.State == snapshot.Broken {
			t.Errorf("%s: %v", file.Path, file.Faults)
		}
		for _, o := range file.Objects {
			got += o.Namespace + "/" + o.Name + " " + string(o.JSON) + "\n"
		}
	}
	want(t, got, "store/p-far ", "other/p-elsewhere ", "store/p-near ", "store/p-inflated ", "patched",
		`"keelson.io/prune":"false"`, "!internal")
}

func TestAFailedBuildNamesItsCauseAndNoValue(t *testing.T) {
	for text, cause := range map[string]string{
		"resources: [missing.yaml]": `web/kustomization.yaml:1:13: "missing.yaml" is neither`,
		"resources: [a.yaml]\nhelmCharts: [{name: a, repo: 'https://charts.test', valuesInline: {password: hunter2}}]": "has helmCharts",
		"resources: [a.yaml]\npatches: [{path: 'https://files.test/a.yaml?token=hunter2'}]":                            "has a remote patch",
	} {
		_, findings := converted(t, files{
			"root.yaml": kustomization("web", "path: web"), "web/kustomization.yaml": text, "web/a.yaml": release("web", shop),
		}, ".")
		want(t, findings, cause, "!hunter2")
	}
}

func TestFluxAndArgoCDAreNotStartedAgain(t *testing.T) {
	output, findings := converted(t, files{
		"apps.yaml": argoApp("chart", "source: {repoURL: 'https://charts.test', chart: argo-cd}") +
			argoApp("base", "source: {path: base}") + argoApp("inflated", "source: {path: inflated}") +
			argoApp("wrapped", "source: {path: wrapped}"),
		"flux.yaml": doc(sourceGroup+"/v1", "OCIRepository", "flux-system", "flux", "spec: {url: 'oci://registry.test/fluxcd/flux-manifests'}") +
			doc(kustomizeGroup+"/v1", "Kustomization", "flux-system", "flux", "spec: {sourceRef: {kind: OCIRepository, name: flux}}"),
		"base/kustomization.yaml":     "resources: ['https://files.test/argoproj/argo-cd/v3.0.0/manifests/install.yaml']",
		"inflated/kustomization.yaml": "helmCharts:\n  - name: argo-cd\n    repo: https://charts.test\n",
		"wrapped/Chart.yaml":          "name: wrapped\ndependencies:\n- name: argo-cd\n",
	}, ".")
	want(t, output.text(), "!chart: argo-cd")
	want(t, output["wrapped.yaml"], `suspend: "true"`)
	want(t, output["keelson.yaml"], "- base/base/kustomization.yaml", "- inflated/inflated/kustomization.yaml")
	want(t, findings, "argocd/chart: it is left out", "flux-system/flux: it is left out")
}

func TestAPluginsKustomizationIsBuiltAndSuspended(t *testing.T) {
	output, findings := converted(t, files{
		"app.yaml":               argoApp("web", "source: {path: web, plugin: {name: kustomize-with-helm}}"),
		"web/kustomization.yaml": "resources: [a.yaml]",
		"web/a.yaml":             doc("v1", "ConfigMap", "", "built", ""),
	}, ".")
	want(t, output["web.yaml"], "name: built")
	want(t, output["keelson.yaml"], "suspend:\n- paths:\n  - web.yaml")
	want(t, findings, "lost app.yaml:5: Application argocd/web: its plugin is not run")
}

func TestANamespaceThatABuildStatesIsNotStatedAgain(t *testing.T) {
	creating := func(name string) string {
		return strings.Replace(argoApp(name, "source: {path: "+name+"}"), "automated: {}", "syncOptions: [CreateNamespace=true]", 1)
	}
	input := files{
		"apps.yaml":              creating("plain") + creating("web"),
		"plain/a.yaml":           doc("v1", "ConfigMap", "", "a", ""),
		"web/kustomization.yaml": "namespace: store\nresources: [a.yaml, 'https://files.test/a.yaml']",
		"web/a.yaml":             doc("v1", "Namespace", "", "renamed-by-the-build", ""),
	}
	output, _ := converted(t, input, ".")
	want(t, output["plain.yaml"]+output["web.yaml"], "kind: ConfigMap", "!kind: Namespace")
	input["web/a.yaml"] = doc("v1", "ConfigMap", "", "b", "")
	output, _ = converted(t, input, ".")
	want(t, output["plain.yaml"], "kind: Namespace")
}

func TestAResourceSetIsMissed(t *testing.T) {
	_, findings := converted(t, files{"a.yaml": doc("fluxcd.controlplane.io/v1", "ResourceSet", "a", "b", "")}, ".")
	want(t, findings, "lost a.yaml", "what it generates")
}

func TestNothingOfADamagedInputIsDroppedInSilence(t *testing.T) {
	second := kustomization("b", "path: b")
	for name, row := range map[string]struct{ root, object, finding string }{
		"a root that doesn't parse": {second + "\tx: 1\n", "", "lost root/b.yaml:"},
		"a file beside the roots":   {doc("v1", "ConfigMap", "a", "b", "data: {"), "", "lost root/b.yaml"},
		"a misspelt kind":           {strings.Replace(second, "kind: Kustomization", "kind: Kustomisation", 1), "", "Flux has no such kind"},
		"a name with a comma":       {"", doc("v1", "ConfigMap", "a", "x, y", ""), "a doesn't build"},
	} {
		t.Run(name, func(t *testing.T) {
			_, findings := converted(t, files{
				"root/a.yaml": kustomization("a", "path: a, targetNamespace: c"), "root/b.yaml": row.root, "a/a.yaml": row.object,
			}, ".")
			want(t, findings, row.finding)
		})
	}
	output, _ := converted(t, files{"root.yaml": kustomization("", "path: a"), "a/a.yaml": doc("v1", "ConfigMap", "a", "kept", "")}, ".")
	want(t, output["unnamed.yaml"], "name: kept")
}
