package render

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"keelson.io/keelson/source/chart/internal/charttest"
)

var shared *Pool

func TestMain(m *testing.M) {
	if IsChild() {
		os.Exit(ServeChild())
	}
	shared = NewPool(Options{})
	status := m.Run()
	shared.Close()
	os.Exit(status)
}

func inputOf(t testing.TB, files charttest.Files) Input {
	return Input{Archive: charttest.Archive(t, "app", "1.0.0", files), Name: "demo", Namespace: "apps"}
}

// printing is a chart whose notes are the template.
func printing(template string) charttest.Files {
	return charttest.Files{"templates/NOTES.txt": template}
}

func mustRender(t *testing.T, input Input) *Output {
	t.Helper()
	output, err := shared.Render(t.Context(), input)
	charttest.Must(t, err)
	return output
}

const widgetCRD = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
  - {name: v0, served: false, storage: false, schema: {openAPIV3Schema: {type: object}}}
`

func TestWhatTemplatesSee(t *testing.T) {
	for _, row := range []struct {
		name, template string
		change         func(*Input)
		want           string
	}{
		{"an install", "{{ .Release.Name }} {{ .Release.Namespace }} {{ .Release.Revision }} {{ .Release.IsInstall }}", func(*Input) {},
			"demo apps 1 true"},
		{"an upgrade", "{{ .Release.Revision }} {{ .Release.IsInstall }} {{ .Release.IsUpgrade }}",
			func(in *Input) { in.Revision, in.Upgrade = 4, true }, "4 false true"},
		{"a vendor's version", "{{ .Capabilities.KubeVersion }} {{ .Capabilities.KubeVersion.GitVersion }} {{ " +
			".Capabilities.KubeVersion.Minor }}", func(in *Input) { in.KubeVersion = "v1.33.1+k3s1" }, "v1.33.1+k3s1 v1.33.1+k3s1 33"},
		{"defaults with no cluster",
			`{{ .Capabilities.KubeVersion.Version }} {{ .Capabilities.APIVersions.Has "apps/v1" }}`, func(*Input) {}, DefaultKubeVersion + " true"},
		{"a copied context", `{{ (deepCopy .).Capabilities.APIVersions.Has "a/v1" }}`,
			func(in *Input) { in.APIVersions = []string{"a/v1"} }, "true"},
		{"Helm's version", "{{ .Capabilities.HelmVersion.Version }}", func(*Input) {}, HelmVersion},
		{"Helm 4's functions", `{{ mustToYaml (list 1) }}|{{ tpl "{{ mustToToml . }}" (dict "a" "b") }}`, func(*Input) {}, "- 1|a = \"b\"\n"},
		{"no DNS", `[{{ getHostByName "localhost" }}]`, func(*Input) {}, "[]"},
		{"no cluster to look in", `{{ lookup "v1" "Secret" "a" "b" }} {{ lookup "v1" "Secret" "" "" }}`, func(*Input) {}, "map[] map[]"},
	} {
		t.Run(row.name, func(t *testing.T) {
			input := inputOf(t, printing(row.template))
			row.change(&input)
			if got := mustRender(t, input).Notes; got != row.want {
				t.Errorf("got %q, want %q", got, row.want)
			}
		})
	}
}

func TestVersionsFollowTheModule(t *testing.T) {
	module := charttest.Read(t, "../../../go.mod")
	minor := strings.Split(DefaultKubeVersion, ".")[1]
	for _, want := range []string{"helm.sh/helm/v3 " + HelmVersion + "\n", "k8s.io/client-go v0." + minor + "."} {
		if !strings.Contains(module, want) {
			t.Errorf("go.mod lacks %q; update the constant", want)
		}
	}
}

func TestQuestionsAboutAPIs(t *testing.T) {
	files := printing(
		`{{ range list "v1" "a.io/v1" "example.com/v1/Widget" "example.com/v0" }}{{ $.Capabilities.APIVersions.Has . }} {{ end }}`)
	files["crds/widget.yaml"] = "# first\n---\n" + widgetCRD
	input := inputOf(t, files)
	input.APIVersions = []string{"v1"}
	got := mustRender(t, input)
	want := &Output{
		Chart: got.Chart, JSON: got.JSON, Notes: "true false true false ", CRDs: []string{files["crds/widget.yaml"]},
		Asked: map[string]bool{"v1": true, "a.io/v1": false, "example.com/v0": false},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}

	files["templates/NOTES.txt"] = `{{ join " " .Capabilities.APIVersions }}`
	input.Archive = inputOf(t, files).Archive
	if got := mustRender(t, input); got.Notes != "v1 example.com/v1 example.com/v1/Widget" || len(got.Asked) > 0 {
		t.Errorf("got %q and %v", got.Notes, got.Asked)
	}
}

func TestLookup(t *testing.T) {
	denied := errors.New("forbidden")
	lookup := func(_ context.Context, apiVersion, kind, namespace, name string) ([]byte, error) {
		switch strings.Join([]string{apiVersion, kind, namespace, name}, " ") {
		case "v1 Secret apps db":
			return []byte(`{"metadata":{"generation":1000000}}`), nil
		case "v1 Node  ":
			return []byte(`{"kind":"NodeList","items":[{"metadata":{"name":"a"}}]}`), nil
		case "v1 Secret other db":
			return nil, denied
		}
		return nil, nil
	}
	input := inputOf(t, printing(`{{ (lookup "v1" "Secret" "apps" "db").metadata.generation }} {{ range (lookup `+
		`"v1" "Node" "" "").items }}{{ .kind }}/{{ .metadata.name }}{{ end }} {{ lookup "v1" "Secret" "apps" "gone" }}`))
	input.Lookup = lookup
	if got := mustRender(t, input); got.Notes != "1000000 Node/a map[]" || !got.LookedUp {
		t.Errorf("got %q, looked up: %v", got.Notes, got.LookedUp)
	}
	input.Archive = inputOf(t, printing(`{{ lookup "v1" "Secret" "other" "db" }}`)).Archive
	_, err := shared.Render(t.Context(), input)
	charttest.WantError(t, err, "NOTES.txt:1", "forbidden")
	if !errors.Is(err, denied) {
		t.Error("the lookup's error is not wrapped")
	}
}

func TestFaults(t *testing.T) {
	const head = "name: app\nversion: 1.0.0\n"
	const schema = `{"properties":{"port":{"type":"integer"}}}`
	for _, row := range []struct {
		name   string
		files  charttest.Files
		values string
		want   string
	}{
		{"a required value", printing("\n" + `{{ required "set a host" .Values.host }}`), "", "app/templates/NOTES.txt:2:3): set a host"},
		{"output that is not YAML", charttest.Files{"templates/a.yaml": "a: b: c"}, "", "YAML parse error on app/templates/a.yaml"},
		{"the environment", printing(`{{ env "HOME" }}`), "", `function "env" not defined`},
		{"a function of a later Helm", printing(`{{ toHologram . }}`), "", "wants a newer Helm, got " + HelmVersion},
		{"a newer chart format", charttest.Files{"Chart.yaml": head + "apiVersion: v3"}, "", "wants chart apiVersion v3, got Helm"},
		{"a newer Kubernetes", charttest.Files{"Chart.yaml": head + "kubeVersion: '>=1.99'"},
			"", "wants Kubernetes >=1.99, got " + DefaultKubeVersion},
		{"a library", charttest.Files{"Chart.yaml": head + "type: library"}, "", "is a library"},
		{"a missing dependency", charttest.Files{"Chart.yaml": head + "dependencies: [{name: db, version: 1.0.0}]"}, "", "depends on db"},
		{"values against the schema", charttest.Files{"values.schema.json": schema},
			`{"port":"x"}`, "schema of chart app: at '/port': got string, want integer"},
		{"values against a subchart's schema", charttest.Files{"charts/db/Chart.yaml": "name: db\nversion: 1.0.0",
			"charts/db/values.schema.json": schema}, `{"db":{"port":1.5}}`, "schema of chart db"},
		{"a broken schema", charttest.Files{"values.schema.json": "{"}, "", "values.schema.json of chart app is not valid"},
		{"a value that is a broken template", printing("{{ tpl .Values.a . }}"), `{"a":"hunter2 {{ .a.b.c }}"}`, "nil pointer"},
		{"a value that does not parse as one", printing("{{ tpl .Values.a . }}"), `{"a":"hunter2 {{"}`, "unclosed action"},
		{"a template that includes itself", printing(`{{ define "x" }}{{ include "x" . }}{{ end }}{{ include "x" . }}`),
			"", `"x" includes itself`},
	} {
		t.Run(row.name, func(t *testing.T) {
			input := inputOf(t, row.files)
			input.Values = []byte(row.values)
			_, err := shared.Render(t.Context(), input)
			charttest.WantError(t, err, row.want)
			if strings.Contains(err.Error(), "hunter2") {
				t.Errorf("quotes a value: %v", err)
			}
		})
	}
}

func TestAVendorSuffixIsNoPreRelease(t *testing.T) {
	input := inputOf(t, charttest.Files{"Chart.yaml": "name: app\nversion: 1.0.0\nkubeVersion: '>=1.30.0'", "templates/NOTES.txt": "fits"})
	input.KubeVersion = "v1.33.1-eks-1"
	if got := mustRender(t, input).Notes; got != "fits" {
		t.Errorf("got %q", got)
	}
}

func TestASchemaReadsNothingOutsideTheChart(t *testing.T) {
	refuseAll := filepath.Join(charttest.Write(t, t.TempDir(), charttest.Files{"no.json": `{"a":false}`}), "no.json")
	input := inputOf(t, charttest.Files{"values.schema.json": fmt.Sprintf(
		`{"properties":{"a":{"$ref":"file://%s#/a"},"b":{"oneOf":[{"$ref":"urn:x"},{"type":"string"}]},`+
			`"c":{"$ref":"#/$defs/n"}},"$defs":{"n":{"type":"number"}}}`, refuseAll)})
	input.Values = []byte(`{"a":1,"b":"x","c":1}`)
	if got := mustRender(t, input).Warnings; len(got) != 1 || !strings.Contains(got[0], "outside the chart") {
		t.Errorf("got warnings %q", got)
	}
	input.Values = []byte(`{"c":"x"}`)
	_, err := shared.Render(t.Context(), input)
	charttest.WantError(t, err, "at '/c'")
}

func TestWarningsNameTheKeyButNotTheValue(t *testing.T) {
	input := inputOf(t, charttest.Files{"values.yaml": "a: {b: 1, c: {d: 1}}"})
	input.Values = []byte(`{"a":{"b":{"x":"hunter2"},"c":"hunter2"}}`)
	got := strings.Join(mustRender(t, input).Warnings, "\n")
	if !strings.Contains(got, "app.a.b") || !strings.Contains(got, "app.a.c") || strings.Contains(got, "hunter2") {
		t.Errorf("got %q", got)
	}
}

func TestUnknownValues(t *testing.T) {
	input := inputOf(t, charttest.Files{
		"Chart.yaml": "apiVersion: v2\nname: app\nversion: 1.0.0\n" +
			"dependencies: [{name: db, version: 1.0.0, alias: store, condition: store.enabled}]",
		"values.yaml": "replicaCount: 1\nimage: {tag: a}\nlabels: {}\nresources: {limits: {cpu: 1}}\n# commented: true\n",
		"templates/NOTES.txt": `replicas: {{ .Values.replicaCount }} {{ .Values.image.tag }} {{ .Values.image.digest }}
			{{ toYaml .Values.resources }} {{ .Values.undeclared }} {{ index .Values "with-dash" }}`,
		"charts/db/Chart.yaml":  "name: db\nversion: 1.0.0",
		"charts/db/values.yaml": "size: 1",
	})
	for _, row := range []struct {
		name, values string
		want         []string
	}{
		{"keys with defaults", `{"replicaCount":2,"image":{"tag":"b"},"store":{"size":2}}`, nil},
		{"maps of free form", `{"labels":{"a":"b"},"resources":{"limits":{"memory":1},"requests":{}},"global":{"a":1}}`, nil},
		{"keys that only templates or comments have", `{"image":{"digest":"d"},"undeclared":{"a":1},"with-dash":1,"commented":1}`, nil},
		{"a subchart's condition", `{"store":{"enabled":false}}`, nil},
		{"slips", `{"replicas":2,"image":{"tags":"b"},"tag":"b","store":{"sise":2,"enabled":false}}`,
			[]string{"image.tags", "replicas", "store.sise", "tag"}},
	} {
		t.Run(row.name, func(t *testing.T) {
			input.Values = []byte(row.values)
			if diff := cmp.Diff(row.want, mustRender(t, input).UnknownValues); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestImages(t *testing.T) {
	got := Images(`kind: CronJob
metadata: {annotations: {image: not-one}}
spec: {jobTemplate: {spec: {template: {spec: {
  initContainers: [{image: &b busybox}], containers: [{image: "app:1"}, {image: *b}], volumes: [{image: {reference: data@sha256:1}}]}}}}}
---
{"kind": "Prometheus", "spec": {"image": "prom:2"}}
---
kind: ConfigMap
data: {image: logo.png}
---
# nothing
`)
	if diff := cmp.Diff([]string{"app:1", "busybox", "data@sha256:1", "prom:2"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestARenderingAsksEachLookupOnce(t *testing.T) {
	const namespace = `(lookup "v1" "Namespace" "" "apps")`
	input := inputOf(t, printing(`{{ $_ := set `+namespace+` "kind" "edited" }}{{ `+namespace+`.kind }}`))
	asked := 0
	input.Lookup = func(context.Context, string, string, string, string) ([]byte, error) {
		asked++
		return []byte(`{"kind": "Namespace"}`), nil
	}
	for rendering := 1; rendering <= 2; rendering++ {
		if got := mustRender(t, input); got.Notes != "Namespace" || asked != rendering {
			t.Errorf("rendering %d gave %q, after %d lookups in all", rendering, got.Notes, asked)
		}
	}
}
