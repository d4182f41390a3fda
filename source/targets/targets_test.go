package targets

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"
)

const fleet = `clusters:
  - name: lab
    labels: {tier: lab}
    variables: {replicas: 7}
targets:
  - {paths: [edge/, "**/pos-*.yaml"], selector: tier=edge}
  - {paths: edge/shared.yaml, clusters: lab}
substitute: [apps]
variables:
  - set: {replicas: 1, debug: false, version: 1.10, tricky: "no", again: $(vars.debug), list: "{a,b}"}
  - selector: {tier: edge}
    set: {replicas: 3}
waves:
  - {name: canary, clusters: lab, rollbackAfter: 5m}
  - {name: stores, selector: tier=edge, soak: 1h, threshold: 90%, spread: 2h}
suspend:
  - {paths: apps/db.yaml, clusters: "store-*"}
retry:
  - {paths: apps, clusters: store-1, token: 2}
approve:
  - {objects: PersistentVolumeClaim/shop/*, clusters: store-1}
`

var edge = map[string]string{"tier": "edge"}

func parse(t *testing.T, text string) *Config {
	t.Helper()
	config, faults := Parse([]byte(text))
	if len(faults) > 0 {
		t.Fatal(faults)
	}
	return config
}

func view(t *testing.T, text, name string, labels map[string]string) *View {
	t.Helper()
	v, faults := parse(t, text).For(name, labels)
	if len(faults) > 0 {
		t.Fatal(faults)
	}
	return v
}

func TestFaults(t *testing.T) {
	bomb := "variables:\n- &a {set: {"
	for i := range 2000 {
		bomb += fmt.Sprintf("k%d: 1, ", i)
	}
	bomb += "}}\n" + strings.Repeat("- *a\n", 2000)
	for _, tt := range []struct{ name, text, want string }{
		{"mistyped key", "\ntargts: []", `keelson.yaml:2:1: unknown key "targts"; did you mean targets?`},
		{"mistyped selector key", "targets:\n- paths: a\n  selectr: a=b", `3:3: unknown key "selectr"; did you mean selector?`},
		{"key twice", "waves: []\nwaves: []", "already on line 1"},
		{"no paths", "targets: [{clusters: a}]", `"paths" is missing`},
		{"no token", "retry: [{paths: a}]", `"token" is missing`},
		{"empty cluster list", "targets: [{paths: a, clusters: []}]", "the list is empty"},
		{"blank selector", "targets: [{paths: a, selector: }]", "expected a single value"},
		{"empty selector", "targets: [{paths: a, selector: {}}]", "the selector is empty"},
		{"bad selector", "targets: [{paths: a, selector: a in b}]", "bad selector"},
		{"path outside", "substitute: ../a", "not a path in the source"},
		{"bad pattern", `substitute: "a["`, "not a pattern"},
		{"structured variable", "variables: [{set: {a: [1]}}]", "expected a single value"},
		{"cluster twice", "clusters: [{name: a}, {name: a}]", "already on line"},
		{"name unfit for a ref", "clusters: [{name: a..b}]", "not a cluster name"},
		{"soak on the first wave", "waves: [{name: a, soak: 1h}]", "no wave to wait for"},
		{"unreachable wave", "waves: [{name: a}, {name: b}]", "leaves no cluster"},
		{"count as threshold", "waves: [{name: a, clusters: a}, {name: b, threshold: 2}]", "not a percentage"},
		{"days as duration", "waves: [{name: a, spread: 2d}]", "not a duration"},
		{"unknown zone", "windows: [{from: 1:00, to: 2:00, timeZone: Mars}]", "unknown time zone"},
		{"no zone", "windows: [{from: 1:00, to: 2:00}]", `"timeZone" is missing`},
		{"bare approval", "approve: [{objects: data}]", "names no object"},
		{"two documents", "waves: []\n---\nwaves: []", "3:1: a second document"},
		{"not YAML", "a: b\n\tc", "keelson.yaml:2:1: invalid YAML: the line is indented with a tab"},
		{"saved as Latin-1", "waves: []\n# caf\xe9 one", "keelson.yaml:2:6: the text is not UTF-8"},
		{"too large", strings.Repeat("#", maxSize+1), "limit of 4 MiB"},
		{"alias bomb", bomb, "limit of 1000000 values"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			config, faults := Parse([]byte(tt.text))
			if config != nil || len(faults) != 1 || !strings.Contains(faults[0].Error(), tt.want) {
				t.Fatalf("got %v, want only %q", faults, tt.want)
			}
		})
	}
}

func TestLoadTellsAManifestFromBrokenTargets(t *testing.T) {
	const object = "apiVersion: v1\nkind: Namespace\nmetadata: {name: keelson}\n"
	for _, tt := range []struct {
		name, text string
		manifest   bool
	}{
		{"an object", object, true},
		{"a List", "apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: Namespace, metadata: {name: keelson}}", true},
		{"a damaged object", object + "spec: [", true},
		{"a typo", "targts: []", false},
		{"targets under an object's header", object + fleet, false},
		{"targets beside an object", fleet + "---\n" + object, false},
		{"damaged targets under a header", object + "targets: [", false},
		{"targets in JSON", `{"apiVersion": "v1", "kind": "Fleet", "metadata": {}, "targets": []}`, false},
	} {
		if config, err := Load([]byte(tt.text)); config != nil || (err == nil) != tt.manifest {
			t.Errorf("%s: got %v, %v", tt.name, config, err)
		}
	}
}

func TestAsPeopleSaveIt(t *testing.T) {
	crlf := strings.ReplaceAll(fleet, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	if err != nil {
		t.Fatal(err)
	}
	want := view(t, fleet, "store-1", edge)
	for name, text := range map[string]string{
		"BOM": "\ufeff" + fleet, "CRLF": crlf, "UTF-16": utf16, "empty documents": "---\n---\n" + fleet + "---\n",
	} {
		if got := view(t, text, "store-1", edge); got.Digest() != want.Digest() || got.Retry("apps/a") != "2" {
			t.Errorf("%s reads differently", name)
		}
	}
	if !view(t, "# nothing yet\n", "", nil).Includes("a.yaml") {
		t.Error("an empty file excludes something")
	}
}

func TestView(t *testing.T) {
	store, lab := view(t, fleet, "store-1", edge), view(t, fleet, "lab", nil)
	for path, want := range map[string][2]bool{
		"base.yaml": {true, true}, "edge/a/b.yaml": {true, false}, "edgeless.yaml": {true, true},
		"edge/shared.yaml": {true, true}, "pos-1.yaml": {true, false}, "a/b/pos-1.yaml": {true, false},
	} {
		if got := [2]bool{store.Includes(path), lab.Includes(path)}; got != want {
			t.Errorf("%s: got %v, want %v", path, got, want)
		}
	}
	if !store.Suspended("apps/db.yaml") || store.Suspended("apps/web.yaml") || lab.Suspended("apps/db.yaml") {
		t.Error("suspend picks the wrong files")
	}
	if lab.Retry("apps/a") != "" || len(lab.Approved()) != 0 || len(store.Approved()) != 1 {
		t.Error("orders reach the wrong cluster")
	}
	if store.Digest() == lab.Digest() || lab.values["vars.replicas"] != "7" || lab.values["cluster.labels.tier"] != "lab" {
		t.Errorf("lab has %v", lab.values)
	}
	config := parse(t, fleet)
	if got := [3]int{config.WaveOf("lab", nil), config.WaveOf("s", edge), config.WaveOf("stray", nil)}; got != [3]int{0, 1, 1} {
		t.Errorf("waves are %v", got)
	}
	if _, faults := config.For("lab", edge); len(faults) != 1 || !faults[0].Warning {
		t.Errorf("labels that disagree gave %v", faults)
	}
}

func TestSubstitute(t *testing.T) {
	const chart = "apiVersion: helm.cattle.io/v1\nspec: "
	v := view(t, fleet, "store-1", edge)
	for _, tt := range []struct{ name, in, want, fault string }{
		{name: "text", in: "a: [$(cluster.name)-$(cluster.labels.tier), $(vars.version)]", want: `{"a":["store-1-edge","1.10"]}`},
		{name: "typed", in: "{a: $(vars.replicas|number), b: $(vars.debug|bool), c: 9007199254740993}",
			want: `{"a":3,"b":false,"c":9007199254740993}`},
		{name: "shell", in: "a: ${X} $(date) $$(Y) $(vars.replicas)", want: `{"a":"${X} $(date) $$(Y) 3"}`},
		{name: "escaped", in: "a: $$(vars.none)", want: `{"a":"$(vars.none)"}`},
		{name: "one pass", in: "a: $(vars.again)", want: `{"a":"$(vars.debug)"}`},
		{name: "comment in values", in: chart + `{valuesContent: "a: 1 # $(vars.none)"}`,
			want: `{"apiVersion":"helm.cattle.io/v1","spec":{"valuesContent":"a: 1 # $(vars.none)"}}`},
		{name: "unset", in: "a: [$(vars.replica)]", fault: ".a[0]: vars.replica is not set for this cluster; did you mean vars.replicas?"},
		{name: "key", in: "$(vars.debug): a", fault: "in a key"},
		{name: "kind", in: "kind: $(vars.debug)", fault: "apiVersion or kind"},
		{name: "typed part", in: "a: x$(vars.replicas|number)", fault: "whole value"},
		{name: "not a number", in: "a: $(vars.tricky|number)", fault: "not a number"},
		{name: "unknown type", in: "a: $(vars.tricky|yaml)", fault: "unknown type"},
		{name: "list in set", in: chart + "{set: {a: $(vars.list)}}", fault: "can't make a list"},
		{name: "broken values", in: chart + `{valuesContent: "a: [$(vars.debug)"}`, fault: "not one valid YAML document"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			in, err := yaml.YAMLToJSON([]byte(tt.in))
			if err != nil {
				t.Fatal(err)
			}
			got, err := v.Substitute("apps/a.yaml", in)
			if string(got) != tt.want || tt.fault != "" && !strings.Contains(fmt.Sprint(err), tt.fault) {
				t.Errorf("got %s, %v", got, err)
			}
			got, err = v.Substitute("other.yaml", in)
			if err != nil || string(got) != string(in) {
				t.Errorf("a file that did not opt in gave %s, %v", got, err)
			}
		})
	}
}

func TestValuesKeepTheirStructure(t *testing.T) {
	const object = `{"apiVersion":"helm.cattle.io/v1","spec":{"valuesContent":"a: $(vars.x)\nb: [$(vars.n|number), on, ~, {}]"}}`
	for _, value := range []string{"x\nadmin: true", "no", "", "1e3", "{a: b}", `"'`, "*a", " # c", "\u2028\u0085", "<<", "2020-01-01"} {
		got, err := view(t, fmt.Sprintf("substitute: .\nvariables: [{set: {n: 2, x: %q}}]", value), "", nil).Substitute("a", []byte(object))
		if err != nil {
			t.Fatal(err)
		}
		var chart struct {
			Spec struct{ ValuesContent string }
		}
		if err := json.Unmarshal(got, &chart); err != nil {
			t.Fatal(err)
		}
		var values map[string]any
		if err := yaml.Unmarshal([]byte(chart.Spec.ValuesContent), &values); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(map[string]any{"a": value, "b": []any{2.0, true, nil, map[string]any{}}}, values); diff != "" {
			t.Error(diff)
		}
	}
}

func TestWindow(t *testing.T) {
	const nights = "days: Mon-Fri, from: 22:00, to: 06:00, timeZone: Europe/Berlin"
	for _, tt := range []struct{ name, window, now, want string }{
		{"before it opens in winter", nights, "2026-01-05T20:59:00Z", "2026-01-05T21:00:00Z"},
		{"same hour in summer", nights, "2026-07-06T20:59:00Z", "2026-07-06T20:59:00Z"},
		{"Friday's night runs into Saturday", nights, "2026-01-10T04:00:00Z", "2026-01-10T04:00:00Z"},
		{"shut over the weekend", nights, "2026-01-10T05:00:00Z", "2026-01-12T21:00:00Z"},
		{"over the change of clocks", nights, "2026-03-28T12:00:00Z", "2026-03-30T20:00:00Z"},
		{"whole day", "days: [sunday], from: 00:00, to: 24:00, timeZone: Asia/Tokyo", "2026-01-10T14:00:00Z", "2026-01-10T15:00:00Z"},
	} {
		now, err := time.Parse(time.RFC3339, tt.now)
		if err != nil {
			t.Fatal(err)
		}
		if got := parse(t, "windows: [{"+tt.window+"}]").Windows("a", nil)[0].Next(now).UTC().Format(time.RFC3339); got != tt.want {
			t.Errorf("%s: got %s, want %s", tt.name, got, tt.want)
		}
	}
}

func TestTheManualsExamples(t *testing.T) {
	for _, name := range []string{"fleets.md", "waves.md"} {
		page, err := os.ReadFile("../../docs/reference/" + name)
		if err != nil {
			t.Fatal(err)
		}
		examples := strings.Split(string(page), "```yaml\n# keelson.yaml\n")[1:]
		if len(examples) == 0 {
			t.Fatalf("%s has none", name)
		}
		for _, example := range examples {
			text, _, _ := strings.Cut(example, "```")
			parse(t, text)
		}
	}
}
