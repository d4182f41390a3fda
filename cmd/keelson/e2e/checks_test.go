package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"filippo.io/age"

	"keelson.io/keelson/cmd/internal/harness"
	"keelson.io/keelson/deploy/toolbox"
	"keelson.io/keelson/sync/preview"
)

func kilnDefinition(group string) string {
	return `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: kilns.` + group + `}
spec:
  group: ` + group + `
  scope: Namespaced
  names: {kind: Kiln, plural: kilns}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {heat: {type: integer}}}}}
`
}

func TestAllClustersReportsEachFindingOnce(t *testing.T) {
	s := harness.New(t)
	archive := s.Chart("app", "1.0.0", harness.Files{"templates/a.yaml": `
		{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: "app:{{ .Values.tag }}"}]}}`}).Archive
	server, requests := serveCountedArchive(t, archive)
	s.Write("web.yaml", diffedHelmChart("web", server.URL+"/app.tgz", "set: {tag: $(vars.tag)}"))
	s.Keelson("validate", "--all-clusters").WantExit(2).WantOutput("no cluster is listed")

	fleet := "substitute: [web.yaml]\ntargets: [{paths: sites/$(cluster.name)/}]\nclusters:\n"
	for i := range 100 {
		fleet += fmt.Sprintf("- {name: c%02d, variables: {tag: v%d}}\n", i, i%2)
	}
	s.Write("keelson.yaml", fleet)
	s.Write("all.yaml", diffedObject("ConfigMap", "all", "dtaa: {}"))
	s.Write("sites/c07/own.yaml", diffedObject("ConfigMap", "own", ""))
	s.Keelson("validate", "--all-clusters", "--fetch").WantExit(0).
		WantOutput("did you mean data? (on all 100 clusters)", "100 clusters, 3 files, 3 objects: 0 faults, 1 warning")
	if n := requests.Load(); n != 1 {
		t.Errorf("the chart was fetched %d times, want once", n)
	}
	if got := s.Keelson("bundle", "--all-clusters").WantExit(0).WantOutput("1 chart at hand").Stdout; got != "app:v0\napp:v1\n" {
		t.Errorf("got the images %q, want those of both sorts of cluster", got)
	}

	s.Write("keelson.yaml", fleet+"- {name: south}\n- {name: east}\n")
	s.Write("sites/c07/own.yaml", diffedObject("ConfigMap", "all", ""))
	s.Write("sites/gone/own.yaml", diffedObject("ConfigMap", "own", ""))
	s.Keelson("bundle", "--all-clusters").WantExit(1).WantOutput("(on east, south)")
	git := []string{"-C", s.ManifestsDir, "-c", "user.name=test", "-c", "user.email=test@example.invalid"}
	for _, args := range [][]string{{"init", "-q"}, {"add", "."}, {"commit", "-qm", "first"}} {
		s.Exec("git", append(git, args...)...).WantExit(0)
	}
	var verdict preview.FleetVerdict
	s.Keelson("validate", "--all-clusters", "--manifests-dir=", "--git-url", s.ManifestsDir, "-o", "json").WantExit(1).JSON(&verdict)
	var got []string
	for _, f := range verdict.Findings {
		got = append(got, fmt.Sprint(f.File, " ", f.Warning, " ", len(f.Clusters)))
	}
	want := []string{
		"all.yaml true 102", "keelson.yaml true 102", "sites/c07/own.yaml false 1", "sites/gone/own.yaml true 0", "web.yaml false 2",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	s.Write("keelson.yaml", "clustres: []\n")
	s.Keelson("validate", "--all-clusters").WantExit(1).WantOutput("keelson.yaml:1:1:")
}

func TestChartsSeeTheSourcesCRDs(t *testing.T) {
	s := harness.New(t)
	group := s.Namespace + ".example.test"
	needs := func(api string) string {
		return `{{ if not (.Capabilities.APIVersions.Has "` + api + `") }}{{ fail "no kilns" }}{{ end }}`
	}
	publish := func(name string, files harness.Files) {
		s.Write(name+".yaml", diffedHelmChart(name, s.Chart(name, "1.0.0", files).Publish(), ""))
	}
	// A file brings the API for the second chart, and that brings the one for the first and the third.
	publish("first", harness.Files{"templates/a.yaml": needs("b."+group+"/v1/Kiln") + "\n" + diffedObject("ConfigMap", "first", "")})
	publish("second", harness.Files{"templates/a.yaml": needs("a." + group + "/v1"), "crds/b.yaml": kilnDefinition("b." + group)})
	publish("third", harness.Files{"templates/a.yaml": `{{ if .Capabilities.APIVersions.Has "b.` + group + `/v1" }}` + "\n" +
		diffedObject("ConfigMap", "optional", "") + "{{ end }}"})
	s.Keelson("validate").WantExit(1).WantOutput("no kilns", "the chart asked about a."+group+"/v1; name with --api-versions")
	s.Keelson("validate", "--api-versions", "a."+group+"/v1").WantExit(0)
	s.Keelson("diff").WantExit(2).WantOutput("no kilns")
	s.Keelson("diff", "--api-versions", "a."+group+"/v1").WantExit(1).WantNoOutput("no kilns")

	s.Write("kind.yaml", kilnDefinition("a."+group))
	s.Keelson("validate").WantExit(0).WantNoOutput("warning:")
	s.Keelson("bundle").WantExit(0)
	s.Keelson("render", "--charts").WantExit(0).WantOutput("name: optional")
	s.Keelson("diff").WantExit(1).WantOutput("ConfigMap $NS/first", "ConfigMap $NS/optional").WantNoOutput("no kilns")

	s.Write("kilns.yaml", fmt.Sprintf("{apiVersion: a.%s/v1, kind: Kiln, metadata: {name: a},\n haet: 1}\n---\n"+
		"{apiVersion: b.%[1]s/v1, kind: Kiln, metadata: {name: b},\n haet: 1}\n", group))
	s.Keelson("validate").WantExit(1).WantOutput("kilns.yaml:2:2: Kiln has no field haet", "kilns.yaml:5:2: warning: Kiln has no field haet")
}

func TestEachPreviewSaysWhyASourceYieldsNothing(t *testing.T) {
	s := harness.New(t)
	s.Write("a.yaml.txt", diffedObject("ConfigMap", "a", ""))
	for _, command := range []string{"validate", "render", "bundle", "diff"} {
		s.Keelson(command).WantExit(0).WantOutput("yields no objects, as it has only 1 file (a.yaml.txt) not named .yaml")
	}
}

var strictChart = harness.Files{
	"values.yaml":        "replicas: 1\nsize: 1\ncolour: none\nimage: {tag: a}\nresources: {}\ntoken: abc\n",
	"values.schema.json": `{"properties": {"size": {"type": "integer"}, "token": {"maxLength": 3}}}`,
	"templates/a.yaml": `
		apiVersion: apps/v1
		kind: Deployment
		metadata: {name: {{ .Release.Name }}}
		spec:
		  replicas: {{ .Values.replicas }}
		  template: {spec: {containers: [{image: "a:{{ .Values.image.tag }}", resources: {{ toJson .Values.resources }}}]}}
		{{ if eq .Values.colour "bad" }}{{ fail "that colour won't do" }}{{ end }}`,
}

func TestABadValueIsBlamedOnTheFileThatSetIt(t *testing.T) {
	s := harness.New(t)
	url := s.Chart("app", "1.0.0", strictChart).Publish()
	cases := []struct{ name, values, want string }{
		{"schema", "size: big", ":7:5: the values don't fit the schema"},
		{"template", "image: b", ":7:5: "},
		{"mistyped", "replicas: two", ":7:5: in Deployment mistyped of app/templates/a.yaml, spec.replicas must be a whole number"},
		{"misspelt", "resources: {limit: {cpu: 1}}", ":7:17: warning: in Deployment misspelt"},
		{"refused", "colour: bad", ":4:1: with this config, "},
	}
	var want []string
	for _, c := range cases {
		s.Write(c.name+".yaml", diffedHelmChart(c.name, url, "valuesContent: 'size: 2'"))
		s.Write(c.name+"-config.yaml", "apiVersion: helm.cattle.io/v1\nkind: HelmChartConfig\nmetadata: {name: "+c.name+
			", namespace: $NS}\nspec:\n  valuesContent: |\n    token: x\n    "+c.values+"\n")
		want = append(want, c.name+"-config.yaml"+c.want)
	}
	s.Write("filed.yaml", "apiVersion: helm.cattle.io/v1\nkind: HelmChart\n"+
		"metadata: {name: filed, annotations: {keelson.io/values-files: 'values/a.yaml, values/b.yaml'}}\nspec:\n  chart: "+url+"\n")
	s.Write("values/a.yaml", "token: x\nreplicas: two\n")
	s.Write("values/b.yaml", "token: z\n")
	s.Write("own.yaml", "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec:\n  containers:\n  - name: a\n  - name: b\n    stdin: sure\n")
	s.Keelson("validate").WantExit(1).WantOutput(want...).WantOutput("6 faults, 1 warning").
		WantOutput("values/a.yaml:2:1: in Deployment filed", "own.yaml:8:5: spec.containers[1].stdin must be true or false")
}

func TestNoDecryptNeedsNoKey(t *testing.T) {
	s := harness.New(t)
	identity, err := age.GenerateX25519Identity()
	s.Must(err)
	s.Setenv("SOPS_DISABLE_VERSION_CHECK", "1")
	encrypt := func(name, fields, text string) {
		plain := s.Dir + "/plain.yaml"
		s.Write(plain, text)
		sealed := s.Tool(toolbox.Sops, "--encrypt", "--age", identity.Recipient().String(), "--encrypted-regex", fields, plain).WantExit(0)
		s.WriteBytes(name, []byte(sealed.Stdout))
	}
	url := s.Chart("app", "1.0.0", strictChart).Publish()
	encrypt("secret.yaml", "^stringData$", diffedObject("Secret", "values", "stringData: {v: 'colour: red'}"))
	s.Write("a.yaml", diffedHelmChart("a", url, "valuesSecrets: [{name: values, keys: [v]}]"))
	encrypt("b.yaml", "^valuesContent$", diffedHelmChart("b", url, "valuesContent: 'colour: red'"))
	encrypt("c.yaml", "^(colour|replicas)$", diffedHelmChart("c", url, "values: {colour: red, replicas: 3}"))
	s.Keelson("validate").WantExit(1)
	s.Keelson("validate", "--no-decrypt").WantExit(0).WantOutput("0 faults, 0 warnings")
	rendered := s.Keelson("render", "--no-decrypt", "--charts").WantExit(0).WantOutput("nothing was decrypted").WantNoOutput("ENC[")
	if n := strings.Count(rendered.Stdout, "kind: Deployment"); n != 3 {
		t.Errorf("got %d rendered charts, want 3", n)
	}

	encrypt("c.yaml", "^token$", diffedHelmChart("c", url, "values: {token: abc}"))
	s.Keelson("validate", "--no-decrypt").WantExit(0).WantOutput("warning: the values don't fit the schema")
	encrypt("c.yaml", "^colour$", diffedHelmChart("c", url, "values: {colour: red, size: big}"))
	s.Keelson("validate", "--no-decrypt").WantExit(1).WantOutput("the values don't fit the schema")

	// The Secret's hidden values may be what this chart requires.
	archive := s.Chart("needy", "1.0.0", harness.Files{"templates/a.yaml": `{{ required "give a word" .Values.word }}`}).Archive
	var sawCredentials atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		sawCredentials.CompareAndSwap(false, r.Header.Get("Authorization") != "")
		_, _ = w.Write(archive)
	}))
	defer server.Close()
	encrypt("login.yaml", "^stringData$", diffedObject("Secret", "login", "stringData: {username: me, password: letmein}"))
	s.Write("c.yaml", diffedHelmChart("c", server.URL+"/needy.tgz", "authSecret: {name: login}\n  valuesSecrets: [{name: values, keys: [v]}]"))
	s.Keelson("validate", "--no-decrypt", "--fetch").WantExit(0).WantOutput("give a word; its encrypted values were left out")
	if sawCredentials.Load() {
		t.Error("a stand-in was sent as a password")
	}
}

func TestValidateFindsAChartsObjectThatHasAnotherOwner(t *testing.T) {
	s := harness.New(t)
	const shared = "{apiVersion: v1, kind: ConfigMap, metadata: {name: shared}}"
	plain := s.Chart("plain", "1.0.0", harness.Files{"templates/a.yaml": shared}).Publish()
	careful := s.Chart("careful", "1.0.0", harness.Files{
		"templates/a.yaml": `{{ if not (lookup "v1" "ConfigMap" .Release.Namespace "shared") }}` + shared + "{{ end }}",
	}).Publish()
	s.Write("a.yaml", diffedHelmChart("a", plain, ""))
	for _, c := range []struct {
		other string
		exit  int
		want  string
	}{
		{diffedObject("ConfigMap", "shared", ""), 1, "the chart makes ConfigMap $NS/shared, which is also in b.yaml"},
		{diffedHelmChart("b", plain, ""), 1, "which is also in the chart of HelmChart $NS/a"},
		{diffedHelmChart("b", careful, ""), 0, "0 faults, 1 warning"},
		{diffedHelmChart("b", plain, "targetNamespace: other"), 0, "0 faults, 0 warnings"},
		{diffedHelmChart("b", plain, "takeOwnership: true"), 0, "0 faults, 0 warnings"},
	} {
		s.Write("b.yaml", c.other)
		s.Keelson("validate").WantExit(c.exit).WantOutput(c.want)
	}
}
