package tree

import (
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"keelson.io/keelson/source/snapshot"
)

func chartWith(valuesFiles, spec string) string {
	return "apiVersion: helm.cattle.io/v1\nkind: HelmChart\nmetadata:\n  name: web\n  annotations:\n" +
		"    keelson.io/values-files: " + valuesFiles + "\nspec: " + spec + "\n"
}

// textAt gives the string at a path of keys in an object.
func textAt(t *testing.T, object snapshot.Object, keys ...string) string {
	t.Helper()
	var at any
	if err := json.Unmarshal(object.JSON, &at); err != nil {
		t.Fatal(err)
	}
	for _, key := range keys {
		fields, _ := at.(map[string]any)
		at = fields[key]
	}
	text, _ := at.(string)
	return text
}

func TestValuesFiles(t *testing.T) {
	f := newFixture(t, Options{Source: "apps", ClusterName: "prod"}, files{
		"keelson.yaml":  "substitute: [a]\n",
		"a/chart.yaml":  chartWith("values.yaml, $(cluster.name).yaml", `{chart: ../charts/web, valuesContent: "m: {inline: 3}"}`),
		"a/values.yaml": "\ufeffkind: DaemonSet\r\nm: {first: 1, later: 1, inline: 1}\r\n",
		"a/prod.yaml":   "m: {later: 2, gone: null}\n---\nsite: $(cluster.name)\nkey: |\n  last",
	})
	const states = "a/chart.yaml=[web] a/prod.yaml=Skipped a/values.yaml=Skipped keelson.yaml=Skipped"
	before := f.expect(states)
	chart := before.Files[0].Objects[0]
	want := "kind: DaemonSet\nm:\n    first: 1\n    later: 2\n    inline: 3\n    gone: null\nkey: |\n    last\nsite: prod\n"
	if got := textAt(t, chart, "spec", "valuesContent"); got != want || faultsOf(before) != "" {
		t.Errorf("got %q and faults %q", got, faultsOf(before))
	}
	if got := textAt(t, chart, "spec", "chart"); got != "https://%{KUBERNETES_API}%/static/charts/web?source=apps" {
		t.Errorf("the chart is %q", got)
	}
	f.files["a/values.yaml"] = "edited: true"
	after := f.expect(states).Files[0]
	if after.Checksum == before.Files[0].Checksum || !strings.Contains(string(after.Objects[0].JSON), "edited: true") {
		t.Errorf("an edit gave %s", after.Objects[0].JSON)
	}
}

func TestFaultsInWhatAChartNames(t *testing.T) {
	for _, c := range []struct{ name, valuesFiles, chart, values, want string }{
		{"a missing file", "other.txt", "web", "", `chart.yaml:6:30: the values file "other.txt" can't be read`},
		{"a file above the source", "../v.txt", "web", "", "is outside the source"},
		{"bad YAML", "v.txt", "web", "a: 1\n\tb: 2", "v.txt:2:1: invalid YAML"},
		{"a list", "v.txt", "web", "- a", "v.txt:1:1: the values are a list"},
		{"a chart above the source", "v.txt", "../web", "", "chart.yaml:7:15: spec.chart leads out of the source"},
	} {
		f := newFixture(t, Options{}, files{"chart.yaml": chartWith(c.valuesFiles, "{chart: "+c.chart+"}"), "v.txt": c.values})
		if got := faultsOf(f.expect("chart.yaml=Broken")); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q", c.name, got)
		}
	}
}

func TestPathsInABaseStartFromItsOwnFile(t *testing.T) {
	chart := newFixture(t, Options{}, files{
		"prod/kustomization.yaml": "resources: [../base]\nnamePrefix: prod-\n",
		"prod/values.yaml":        "from: prod",
		"base/kustomization.yaml": "resources: [web/chart.yaml]\n",
		"base/web/chart.yaml":     chartWith("values.yaml", "{chart: ./chart}"),
		"base/web/values.yaml":    "from: base",
	}).expect("prod/kustomization.yaml=[prod-web] prod/values.yaml=Skipped").Files[0].Objects[0]
	if textAt(t, chart, "spec", "valuesContent") != "from: base\n" ||
		!strings.HasSuffix(textAt(t, chart, "spec", "chart"), "/base/web/chart") {
		t.Errorf("got %s", chart.JSON)
	}
}

func TestSecretValuesFilesAndVariables(t *testing.T) {
	v := newVault(t)
	encoded := "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\ndata: {pin: " + base64.StdEncoding.EncodeToString([]byte("42")) + "}\n"
	f := v.fixture(t, files{
		"keelson.yaml": "substitute: [a]\nvariables:\n- set: {password: low, open: low}\n- from: flat.yaml\n" +
			"- {from: s.yaml, set: {open: public}}\n- {from: absent.yaml, clusters: other}\n",
		"flat.yaml":       v.encrypt("flat.yaml", "password: hunter2\nopen: sealed\n"),
		"s.yaml":          v.encrypt("s.yaml", encoded),
		"a/1-inline.yaml": chartWith("''", `{chart: web, valuesContent: "p: x$(vars.pin)"}`),
		"a/2-file.yaml":   chartWith("sealed.txt", "{chart: web}"),
		"a/sealed.txt":    v.encrypt("v.yaml", "p: hunter2\n"),
		"a/3-both.yaml":   chartWith("plain.txt", "{chart: web}"),
		"a/plain.txt":     "p: $(vars.password)",
		"a/4-open.yaml":   chartWith("''", `{chart: web, valuesContent: "p: $(vars.open)"}`),
	})
	const moved, rest = "=[web-sops-values,web] ", " keelson.yaml=Skipped s.yaml=[s]"
	s := f.expect("a/1-inline.yaml" + moved + "a/2-file.yaml" + moved + "a/3-both.yaml" + moved +
		"a/4-open.yaml=[web] flat.yaml=Skipped" + rest)
	for i, want := range []string{"x42", "hunter2", "hunter2"} {
		file := s.Files[i]
		values, _ := base64.StdEncoding.DecodeString(textAt(t, file.Objects[0], "data", "valuesContent.yaml"))
		if !strings.Contains(string(values), want) || strings.Contains(string(file.Objects[1].JSON), want) {
			t.Errorf("%s: got %q and %s", file.Path, values, file.Objects[1].JSON)
		}
		if i > 0 && !slices.Contains(file.Secrets, want) {
			t.Errorf("%s masks %q", file.Path, file.Secrets)
		}
	}
	if open := s.Files[3]; len(open.Secrets) > 0 || !strings.Contains(string(open.Objects[0].JSON), "public") {
		t.Errorf("a public variable gave %+v", open)
	}

	f.files["a/4-open.yaml"] = configMap("c") + "data: {a: $(vars.password|number)}"
	if got := faultsOf(f.build()); !strings.Contains(got, "vars.password is not a number") {
		t.Errorf("got %q", got)
	}

	delete(f.files, "flat.yaml")
	s = f.expect("a/1-inline.yaml=Broken a/2-file.yaml" + moved + "a/3-both.yaml=Broken a/4-open.yaml=Broken" + rest)
	if got := faultsOf(s); !strings.Contains(got, "flat.yaml: the file does not exist") || len(s.Faults) != 1 {
		t.Errorf("got %q and %v", got, s.Faults)
	}
}

func TestScalarsReadAsKubectlReadsThem(t *testing.T) {
	text := configMap("a") + "data:\n  é: ! 123\n  b: &x ! yes\n  c: *x\n  key: |\n    first\n    last"
	got := newFixture(t, Options{}, files{"a.yaml": text}).expect("a.yaml=[a]").Files[0].Objects[0].JSON
	if want := `{"b":"yes","c":"yes","key":"first\nlast\n","é":"123"}`; !strings.Contains(string(got), want) {
		t.Errorf("got %s", got)
	}
}
