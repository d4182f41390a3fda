package e2e

import (
	"fmt"
	"strings"
	"testing"

	"keelson.io/keelson/cmd/internal/harness"
	"keelson.io/keelson/sync/preview"
)

var validatedChart = harness.Files{
	"values.yaml": "replicas: 1\nimage: {tag: a}\ncolour: none\n",
	"templates/a.yaml": `
		apiVersion: v1
		kind: ConfigMap
		metadata: {name: "{{ .Release.Name }}"}
		data:
		  says: "{{ .Values.replicas }} {{ .Values.image.tag }} {{ .Values.colour }}
		    {{ .Release.Namespace }} {{ .Capabilities.KubeVersion.Minor }}"
		{{ if eq .Values.colour "bad" }}{{ fail "that colour won't do" }}{{ end }}`,
}

func TestValidateFindsEachFaultAtItsPlace(t *testing.T) {
	s := harness.New(t)
	url := s.Chart("app", "1.0.0", validatedChart).Publish()
	// The spec's further fields start on line 6.
	chart := func(name, spec string) string {
		return "apiVersion: helm.cattle.io/v1\nkind: HelmChart\nmetadata: {name: " +
			name + ", namespace: x}\nspec:\n  chart: " + url + "\n" + spec
	}
	config := func(namespace, name, spec string) string {
		return "apiVersion: helm.cattle.io/v1\nkind: HelmChartConfig\nmetadata: {name: " +
			name + ", namespace: " + namespace + "}\nspec:\n" + spec
	}
	annotated := func(name, annotation string) string {
		return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name + "\n  annotations:\n    " + annotation + "\n"
	}
	cases := []struct{ situation, text, want string }{
		{"a-sound", chart("sound", "  set: {replicas: 2}"), ""},
		{"a-first", annotated("shared", "a: b"), ""},
		{"in-two-files", annotated("shared", "a: b"), "fault 1:1 is also in a-first.yaml:1"},
		{"value-under-spec", chart("a", "  replicas: 2"), "fault 6:3 move it into spec.valuesContent"},
		{"values-not-yaml", chart("b", "  valuesContent: |\n    a: 1\n     b: 2\n"), "fault 8: spec.valuesContent"},
		{"values-not-a-string", chart("c", "  valuesContent: {a: 1}"), "fault 6:18 not a string"},
		{"duplicate-key", chart("d", "  timeout: 1s\n  timeout: 2s"), "fault 7:3 given twice"},
		{"config-elsewhere", config("other", "sound", ""), "fault 1:1 set metadata.namespace to x"},
		{"config-of-k3s-chart", config("kube-system", "traefik", ""), "warning 1:1 matches no HelmChart"},
		{"no-tarball", strings.Replace(chart("e", ""), "1.0.0", "1.0.1", 1), "fault 5:3 no such chart"},
		{"does-not-render", chart("f", "  set: {colour: bad}"), "fault 5:3 that colour won't do"},
		{"unknown-value", chart("g", "  valuesContent: |\n    replicas: 2\n    image:\n      tga: b\n"), "warning 9:7 no value named image.tga"},
		{"unknown-in-set", chart("h", "  set:\n    replicas: 2\n    imgae.tag: b\n"), "warning 8:5 no value named imgae"},
		{"unknown-in-config", config("x", "sound", "  values:\n    color: red\n"), "warning 6:5 no value named color"},
		{"secret-elsewhere", chart("i", "  valuesSecrets: [{name: s, keys: [v]}]"), "warning 6:3 not in the source"},
		{"annotation-slip", annotated("j", "keelson.io/depend-on: a-first.yaml"), "fault 6:5 did you mean keelson.io/depends-on"},
		{"annotation-value", annotated("k", "keelson.io/drift: fix"), `fault 6:23 use one of "correct"`},
		{"variable-unfilled", annotated("p", "a: $(vars.x)"), "warning 1:1 applied as written"},
		{"dependency", annotated("l", "keelson.io/depends-on: a-first.yaml, x/sound"), ""},
		{"dependency-missing", annotated("m", "keelson.io/depends-on: none.yaml"), "fault 6:5 which doesn't exist"},
		{"cycle-one", annotated("nn", "keelson.io/depends-on: cycle-two.yaml"), "fault 6:5 forms a cycle"},
		{"cycle-two", annotated("o", "keelson.io/depends-on: cycle-one.yaml"), "fault 6:5 forms a cycle"},
	}
	// A file that doesn't parse silences the findings about what may be in it.
	for _, broken := range []bool{false, true} {
		dir := fmt.Sprint(s.Dir, "/", broken)
		for _, c := range cases {
			if strings.HasPrefix(c.situation, "values-not") == broken {
				s.Write(dir+"/"+c.situation+".yaml", c.text)
			}
		}
	}
	found := map[string][]string{}
	for _, dir := range []string{"false", "true"} {
		var verdict preview.Verdict
		s.Keelson("validate", dir, "-o", "json", "--kubeconfig", "absent").WantExit(1).JSON(&verdict)
		for _, f := range verdict.Findings {
			level := map[bool]string{false: "fault", true: "warning"}[f.Warning]
			found[f.File] = append(found[f.File], fmt.Sprintf("%s %d:%d %s; %s", level, f.Line, f.Column, f.Cause, f.Hint))
		}
	}
	for _, c := range cases {
		got, want := found[c.situation+".yaml"], strings.SplitN(c.want, " ", 3)
		if len(got) != min(1, len(c.want)) || len(got) == 1 && (!strings.HasPrefix(got[0], want[0]+" "+want[1]) ||
			!strings.Contains(got[0], want[2])) {
			t.Errorf("%s: got %q, want %q", c.situation, got, c.want)
		}
	}

	s.Write("a\x1b[2J.yaml", chart("a", "  set: {colur: red}"))
	s.Keelson("validate").WantExit(0).WantNoOutput("\x1b").
		WantOutput(".yaml:6:9: warning: chart app 1.0.0 has no value named colur", "1 file, 1 object: 0 faults, 1 warning")
}

func TestValidateUsesTheNetworkOnlyIfAsked(t *testing.T) {
	s := harness.New(t)
	archive := s.Chart("app", "1.0.0", validatedChart).Archive
	server, requests := serveCountedArchive(t, archive)
	s.Write("a.yaml", diffedHelmChart("web", server.URL+"/app.tgz", "set: {colour: bad}"))
	s.Keelson("validate").WantExit(0).WantOutput("1 chart not checked")
	s.Keelson("validate", "--fetch").WantExit(1).WantOutput("that colour won't do")
	s.Keelson("validate").WantExit(1).WantOutput("that colour won't do")
	if n := requests.Load(); n != 1 {
		t.Errorf("the server got %d requests, want 1", n)
	}
}

func TestRenderGivesOneClustersObjects(t *testing.T) {
	s := harness.New(t)
	s.Write("keelson.yaml", `
		targets: [{paths: edge/, selector: tier=edge}]`)
	s.Write("edge/web.yaml", diffedHelmChart("web", s.Chart("app", "1.0.0", validatedChart).Publish(),
		"targetNamespace: there\n  set: {replicas: 3}\n  valuesSecrets: [{name: values, keys: [v]}]")+
		diffedObject("Secret", "values", "stringData: {v: 'image: {tag: b}'}"))
	s.Write("edge/config.yaml", `
		apiVersion: helm.cattle.io/v1
		kind: HelmChartConfig
		metadata: {name: web, namespace: $NS}
		spec: {valuesContent: "{replicas: 2, colour: red}"}`)
	s.Write("all.yaml", diffedObject("ConfigMap", "all", "data: {big: '9007199254740993'}"))
	s.Keelson("render", "--cluster-label", "tier=core").WantExit(0).
		WantOutput("# Source: all.yaml:1", `big: "9007199254740993"`).WantNoOutput("HelmChart")
	s.Keelson("render", "--cluster-label", "tier=edge", "--charts", "--kube-version", "1.31.2").WantExit(0).
		WantOutput("kind: HelmChartConfig", "# Source: app/templates/a.yaml, of HelmChart $NS/web", "says: 3 b red there 31")

	git := []string{"-C", s.ManifestsDir, "-c", "user.name=test", "-c", "user.email=test@example.invalid"}
	s.Write("edge/slip.yaml", "# a comment\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: all, namespace: $NS}\n")
	for _, args := range [][]string{{"init", "-q"}, {"add", "."}, {"commit", "-qm", "first"}} {
		s.Exec("git", append(git, args...)...).WantExit(0)
	}
	s.Remove("edge/slip.yaml")
	s.Keelson("validate", "--manifests-dir=", "--git-url", s.ManifestsDir, "--cluster-label", "tier=edge").
		WantExit(1).WantOutput("edge/slip.yaml:2:1: ConfigMap $NS/all is also in all.yaml:1")

	s.Write("broken.yaml", "apiVersion: v1\nkind: [\n")
	if result := s.Keelson("render", "--cluster-label", "tier=core").
		WantExit(1); !strings.Contains(result.Stdout, "name: all") || !strings.HasPrefix(result.Stderr, "broken.yaml:") {
		t.Errorf("want the sound object on stdout and the fault on stderr, got %q and %q", result.Stdout, result.Stderr)
	}
	s.Write("keelson.yaml", "targest: []\n")
	s.Keelson("validate").WantExit(1).WantOutput("keelson.yaml:1:1:")
	if len(s.Requests()) > 0 {
		t.Errorf("the cluster was asked: %q", s.Requests())
	}
}

func TestValidateGivesUpOnASlowKustomization(t *testing.T) {
	s := harness.New(t)
	// Kustomize needs many seconds for these, on any machine.
	var objects strings.Builder
	for i := range 4000 {
		fmt.Fprintf(&objects, "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: c%d}}\n", i)
	}
	s.Write("app/all.yaml", objects.String())
	s.Write("app/kustomization.yaml", "{resources: [all.yaml], namePrefix: p-}")
	s.Keelson("validate", "--timeout=500ms").WantExit(2).WantOutput("still being read: --timeout of 500ms has passed")
}
