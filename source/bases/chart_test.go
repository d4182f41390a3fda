package bases

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"keelson.io/keelson/deploy/toolbox"
	"keelson.io/keelson/source/chart"
)

func shop(version string) files {
	object := func(suffix, rest string) string { return configMap("{{ .Release.Name }}-"+suffix) + rest }
	return files{
		"Chart.yaml":  "{apiVersion: v2, name: shop, version: " + version + "}",
		"values.yaml": "a: chart\nb: chart\nnested: {c: chart, d: chart}\nlist: [1]\n",
		"crds/a.yaml": "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: as.x.io}\n" +
			"spec: {group: x.io, names: {kind: A}, versions: [{name: v1, served: true}]}\n",
		"templates/a.yaml": object("a", `  namespace: {{ .Release.Namespace }}
data:
  values: {{ toJson .Values | quote }}
  version: {{ .Chart.Version }}
  apis: "{{ range list "x.io/v1" "y.io/v1" "apps/v1" }}{{ $.Capabilities.APIVersions.Has . }} {{ end }}"
  kube: "{{ .Capabilities.KubeVersion.Minor | eq "29" }}"
  text: |
    two
    lines
`),
		"templates/bare.yaml": "apiVersion: v1\nkind: List\nitems:\n" +
			"- {apiVersion: v1, kind: Secret, metadata: {name: {{ .Release.Name }}-{{ .Release.Namespace }} }}\n",
		"templates/hook.yaml": object("hook-{{ .Release.Namespace }}", "  annotations: {helm.sh/hook: pre-install}\ndata:\n  text: |\n    a\n"),
		"templates/test.yaml": object("test-{{ .Release.Namespace }}", "  annotations: {helm.sh/hook: test}\n"),
	}
}

func (all files) fs() fstest.MapFS {
	mapped := fstest.MapFS{}
	for name, text := range all {
		mapped[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return mapped
}

// chartRepository serves shop in the versions that it is given.
func chartRepository(t *testing.T, versions func() []string) *httptest.Server {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if version, isArchive := strings.CutSuffix(r.URL.Path[1:], ".tgz"); isArchive {
			_, _ = w.Write(must(chart.Pack(shop(version).fs())).Data)
			return
		}
		index := "apiVersion: v1\nentries:\n  shop:\n"
		for _, version := range versions() {
			index += fmt.Sprintf("  - apiVersion: v2\n    name: shop\n    urls:\n    - %s.tgz\n    version: %[1]s\n", version)
		}
		_, _ = fmt.Fprint(w, index)
	}))
	t.Cleanup(server.Close)
	return server
}

func canonical(object []byte) string {
	var decoded any
	if err := json.Unmarshal(object, &decoded); err != nil {
		panic(err)
	}
	return string(must(json.Marshal(decoded)))
}

func TestHelmChartsGiveWhatKustomizeDoesWithHelm(t *testing.T) {
	url := chartRepository(t, func() []string { return []string{"2.0.0", "1.0.0"} }).URL
	all := files{
		"kustomization.yaml": `resources: [one, two]
generators: [generator.yaml]
labels: [{pairs: {k: v}}]
patches: [{target: {name: pulled-a}, patch: '- {op: add, path: /data/patched, value: "1"}'}]
helmCharts:
- {name: shop, repo: ` + url + `, version: 1.0.0, releaseName: pulled, namespace: own, includeCRDs: true, skipTests: true,
   valuesFile: v.yaml, additionalValuesFiles: [w.yaml], valuesInline: {b: inline, nested: {d: null}, list: [3]},
   apiVersions: [y.io/v1], kubeVersion: "1.29"}
- {name: shop, releaseName: merged, valuesMerge: merge, valuesInline: {a: inline, e: 1}, skipHooks: true}
- {name: shop, valuesMerge: replace, valuesFile: v.yaml, valuesInline: {e: 1.5}}
`,
		"v.yaml":                  "a: file\nb: file\nnested: {d: file}\nlist: [2]\n",
		"w.yaml":                  "nested: {c: additional}\n",
		"generator.yaml":          "{apiVersion: builtin, kind: HelmChartInflationGenerator, metadata: {name: g}, name: shop, releaseName: gen}",
		"one/kustomization.yaml":  "{namespace: one, resources: [../base]}",
		"two/kustomization.yaml":  "{namespace: two, resources: [../base]}",
		"base/kustomization.yaml": "resources: [a.yaml, inner]",
		"base/a.yaml":             configMap("plain"),
		"base/inner/kustomization.yaml": "helmGlobals: {chartHome: ../../charts}\n" +
			"helmCharts: [{name: shop, releaseName: shared, valuesInline: {nested: {c: null}}}]",
	}
	for name, text := range shop("0.1.0") {
		all["charts/shop/"+name] = text
	}
	builder := newBuilder(Options{})
	file := rootOf(must(builder.Build(t.Context(), all.tree())))
	expect(t, file, "Parsed", "chart shop gives some objects no namespace")
	var got, want []string
	for _, object := range file.Objects {
		got = append(got, canonical(object.JSON))
	}

	folder := t.TempDir()
	if err := os.CopyFS(folder, all.fs()); err != nil {
		t.Fatal(err)
	}
	options := krusty.MakeDefaultOptions()
	options.LoadRestrictions = types.LoadRestrictionsNone
	options.PluginConfig.HelmConfig = types.HelmConfig{Enabled: true, Command: must(toolbox.Path(t.Context(), toolbox.Helm3))}
	for _, resource := range must(krusty.MakeKustomizer(options).Run(filesys.MakeFsOnDisk(), folder)).Resources() {
		want = append(want, canonical(must(resource.MarshalJSON())))
	}
	for _, object := range slices.Concat(got, want) {
		if !slices.Contains(got, object) || !slices.Contains(want, object) {
			t.Errorf("ours: %t: %s", slices.Contains(got, object), object)
		}
	}

	t.Log("a new template is a change")
	all = maps.Clone(all)
	all["charts/shop/templates/new.yaml"] = configMap("{{ .Release.Name }}-new-{{ .Release.Namespace }}")
	expect(t, rootOf(must(builder.Build(t.Context(), all.tree()))), "Parsed", "gen-new-default")
}

func TestAChartsVersionIsKeptAndBundled(t *testing.T) {
	published := make(chan []string, 1)
	published <- []string{"1.0.0"}
	server := chartRepository(t, func() []string {
		versions := <-published
		published <- versions
		return versions
	})
	all := files{"kustomization.yaml": "helmCharts: [{name: shop, repo: '" + server.URL + "', version: 1.x}]"}
	wantVersion := func(options Options, version string) {
		t.Helper()
		file := build(t.Context(), options, all)
		if pins := fmt.Sprint(file.Pins); !strings.Contains(pins, ":"+version+"@") {
			t.Errorf("got %s and %v, want %s", pins, file.Faults, version)
		}
	}
	cache, static := t.TempDir(), t.TempDir()
	expect(t, build(t.Context(), Options{CacheDir: cache, Offline: true}, all), "Building", "chart shop needs the network")
	wantVersion(Options{CacheDir: cache, Refuse: true}, "1.0.0")
	published <- append(<-published, "1.1.0")
	wantVersion(Options{CacheDir: cache}, "1.0.0")
	wantVersion(Options{StaticDir: static, Bundle: true}, "1.1.0")
	server.Close()
	wantVersion(Options{CacheDir: cache, Offline: true}, "1.0.0")
	wantVersion(Options{StaticDir: static}, "1.1.0")
}
