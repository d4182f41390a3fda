package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"keelson.io/keelson/source/internal/document"
	"keelson.io/keelson/source/snapshot"
)

const (
	configMap = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n"
	// chart and config end on line 5, so their spec's fields start on line 6.
	chart  = "apiVersion: helm.cattle.io/v1\nkind: HelmChart\nmetadata:\n  name: web\nspec:\n"
	config = "apiVersion: helm.cattle.io/v1\nkind: HelmChartConfig\nmetadata:\n  name: web\nspec:\n"
)

func parse(text string, options Options) Result {
	return Parse("f.yaml", []byte(text), Documents("f.yaml", []byte(text)), options)
}

func inline(name string) string {
	return fmt.Sprintf(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":%q}}`, name)
}

func TestShapes(t *testing.T) {
	for _, c := range []struct{ name, text, want string }{
		{"empty", "", ""},
		{"only comments", "# gone\n---\n", ""},
		{"two documents", "# c\n" + configMap + "---\n" + inline("b"), "ConfigMap/a:2 ConfigMap/b:7"},
		{"List", "apiVersion: v1\nkind: List\nitems:\n- " + inline("a") + "\n- " + inline("b"), "ConfigMap/a:4 ConfigMap/b:5"},
		{"empty List", "apiVersion: v1\nkind: List\nitems: []", ""},
		{"typed list from the API", "apiVersion: v1\nkind: SecretList\nitems:\n- metadata: {name: a}", "Secret/a:4"},
		{"items with no kind", "items:\n- " + inline("a"), "ConfigMap/a:2"},
		{"JSON array", "[\n" + inline("a") + ",\n" + inline("b") + "]", "ConfigMap/a:2 ConfigMap/b:3"},
		{"a kind that only ends in List", "apiVersion: x.io/v1\nkind: AllowList\nmetadata: {name: a}", "AllowList/a:1"},
		{"an object with items of its own", "apiVersion: x.io/v1\nkind: Menu\nmetadata: {name: a}\nitems: [tea]", "Menu/a:1"},
		{"templates in data", configMap + "data:\n  a: '{{ x }} ${y} %{Referer}i'", "ConfigMap/a:1"},
		{"the static folder as a repository", chart + "  chart: a\n  repo: https://%{KUBERNETES_API}%/static/charts", "HelmChart/web:1"},
		{"a sound chart", chart + "  chart: https://%{KUBERNETES_API}%/a.tgz\n  timeout: 5m\n  valuesContent: ''\n  set: {a: 1, b: 'true'}",
			"HelmChart/web:1"},
	} {
		t.Run(c.name, func(t *testing.T) {
			result := parse(c.text, Options{})
			var got []string
			for _, o := range result.Objects {
				got = append(got, fmt.Sprintf("%s/%s:%d", o.Kind, o.Name, o.Line))
			}
			if result.State != snapshot.Parsed || len(result.Faults) > 0 || strings.Join(got, " ") != c.want {
				t.Errorf("got %s %v %v", result.State, got, result.Faults)
			}
		})
	}
}

func TestFaults(t *testing.T) {
	const parsed, broken, skipped = snapshot.Parsed, snapshot.Broken, snapshot.Skipped
	var many strings.Builder
	for i := range MaxObjects + 1 {
		many.WriteString(inline(fmt.Sprint("n", i)) + "\n")
	}
	for _, c := range []struct {
		name, text string
		state      snapshot.State
		// want is the only fault's place, then text that it holds.
		want string
	}{
		{"values file", "replicas: 2\nimage: {{ x }}\n", skipped, ""},
		{"playbook", "- hosts: all\n", skipped, ""},
		{"empty JSON object", "{}", skipped, ""},
		{"kind cluster", "apiVersion: kind.x-k8s.io/v1alpha4\nkind: Cluster\n", skipped, ""},
		{"kubeconfig", "apiVersion: v1\nkind: Config\n", skipped, ""},
		{"lost its kind", "apiVersion: v1\nmetadata: {name: a}", skipped, "1:1 has no kind, so the file is skipped"},
		{"misspelt apiVersion", "apiversion: v1\nkind: Secret", skipped, `1:1 in place of "apiversion"`},
		{"cut in its first word", "apiVers", skipped, "1:1 a string, not an object"},
		{"misnamed kustomization", "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization", skipped, "1:1 name it kustomization.yaml"},
		{"one document lost its kind", configMap + "---\napiVersion: v1\n", broken, "6:1 has no kind"},
		{"one document does not parse", configMap + "---\na: [", broken, "6:5 invalid YAML"},
		{"unparsable, and perhaps not ours", "a: b: c", broken, "1:5 list it in .keelsonignore"},
		{"List cut before its items", "apiVersion: v1\nkind: List\n", broken, "1:1 no list of items"},
		{"List cut after the word items", "apiVersion: v1\nkind: List\nitems:\n", broken, "1:1 no list of items"},
		{"no name", "apiVersion: v1\nkind: Secret\n", broken, "1:1 the Secret has no metadata.name"},
		{"generateName", "apiVersion: v1\nkind: Pod\nmetadata: {generateName: a}", broken, "1:1 fixed name"},
		{"number as a name", "apiVersion: v1\nkind: Pod\nmetadata: {name: 123}", broken, "3:18 a number, not a string"},
		{"variable in a namespace", configMap + "  namespace: ${ns}", broken, "5:14 ${ } variable"},
		{"substitution left off", configMap + "  namespace: $(vars.ns)", broken, "5:14 under substitute"},
		{"boolean label", configMap + "  labels:\n    ready: yes", broken, `6:12 label "ready" is a boolean`},
		{"number annotation", configMap + "  annotations:\n    port: 80", broken, `6:11 annotation "port" is a number`},
		{"labels as a list", configMap + "  labels:\n  - a=b", broken, "6:3 a list, not a map"},
		{"too many objects", many.String(), broken, "5001:1 limit of 5000 objects"},
		{"k3s variable", configMap + "data: {a: '%{CLUSTER_DOMAIN}%'}", parsed, "5:12 applied as written"},
		{"values under spec", chart + "  chart: a\n  replicas: 2", parsed, "7:3 move it into spec.valuesContent"},
		{"near miss", chart + "  chart: a\n  valueContent: x", parsed, "7:3 did you mean spec.valuesContent"},
		{"field beside spec", chart + "  chart: a\nversion: v1", parsed, "7:1 indent it below spec"},
		{"chart field in a config", config + "  version: v1", parsed, "6:3 move it to the HelmChart"},
		{"old group", strings.Replace(chart, "helm.", "k3s.", 1) + "  chart: a", parsed, "1:13 helm.cattle.io/v1"},
		{"no chart", chart + "  version: v1", parsed, "1:1 names no chart"},
		{"Secret with no keys", config + "  valuesSecrets: [{name: a}]", parsed, "6:19 has no keys"},
		{"duplicate value", config + "  valuesContent: |\n    a: 1\n    a: 2", parsed, `8:5 "a" is given twice`},
		{"values as a map", config + "  valuesContent:\n    a: 1", broken, "7:5 a map, not a string"},
		{"values that do not parse", "#\n" + config + "  valuesContent: |-\n\n    a: 1\n    b: c: d", broken,
			"10:9 spec.valuesContent: invalid YAML"},
		{"quoted values that do not parse", config + `  valuesContent: "a: 1\nb: c: d"`, broken, "6:18 spec.valuesContent, line 2"},
		{"values as a list", config + "  valuesContent: |\n    - a", broken, "7:5 a list, not a map"},
		{"bare boolean in set", chart + "  chart: a\n  set: {a: true}", broken, "7:12 bare boolean"},
		{"float in set", chart + "  chart: a\n  set: {a: 1.5}", broken, "7:12 32-bit integer"},
		{"map in set", chart + "  chart: a\n  set: {a: {b: c}}", broken, "7:9 only strings and integers"},
		{"version as a number", chart + "  chart: a\n  version: 1.10", broken, "7:12 put it in quotes"},
		{"timeout with no unit", chart + "  chart: a\n  timeout: '300'", broken, "7:12 not a duration"},
		{"unknown policy", chart + "  chart: a\n  failurePolicy: ignore", broken, "7:18 reinstall, abort, retry"},
		{"repo with a URL", chart + "  chart: oci://r/a\n  repo: https://r", broken, "7:9 can't be combined"},
	} {
		t.Run(c.name, func(t *testing.T) {
			result := parse(c.text, Options{})
			if result.State != c.state || (result.Objects != nil) != (c.state == parsed) || len(result.Faults) != min(1, len(c.want)) {
				t.Fatalf("got %s, %d objects, %v", result.State, len(result.Objects), result.Faults)
			}
			at, want, _ := strings.Cut(c.want, " ")
			for _, fault := range result.Faults {
				if got := fault.Error(); !strings.HasPrefix(got, "f.yaml:"+at+": ") || !strings.Contains(got, want) ||
					fault.Warning == (c.state == broken) {
					t.Errorf("got %q (warning: %v), want %q", got, fault.Warning, c.want)
				}
			}
		})
	}
}

func TestTheLaterOfTwoCopiesCounts(t *testing.T) {
	result := parse(configMap+"---\n"+configMap+"  namespace: default\n  annotations: {k: v}\n", Options{})
	if len(result.Objects) != 1 || result.Objects[0].Annotations["k"] != "v" {
		t.Errorf("got %+v", result.Objects)
	}
	if len(result.Faults) != 1 || !strings.Contains(result.Faults[0].Error(), `f.yaml:6:1: ConfigMap "a" is also on line 1`) {
		t.Errorf("got %v", result.Faults)
	}
}

func TestChecksFollowSubstitutionAndKeepTheirLines(t *testing.T) {
	text := chart + "  chart: a\n  bootstrap: VALUE\n"
	fill := func(value string) Options {
		return Options{Substitute: func(json []byte) ([]byte, error) {
			return bytes.ReplaceAll(json, []byte(`"VALUE"`), []byte(value)), nil
		}}
	}
	if got := parse(text, fill("true")); got.State != snapshot.Parsed || !got.Substituted ||
		!bytes.Contains(got.Objects[0].JSON, []byte(`"bootstrap":true`)) {
		t.Errorf("got %+v", got)
	}
	if got := parse(text, fill("3")); got.State != snapshot.Broken || got.Faults[0].Line != 7 {
		t.Errorf("got %+v", got)
	}
	unset := Options{Substitute: func([]byte) ([]byte, error) { return nil, errors.New("x is not set") }}
	if got := parse(text, unset); got.State != snapshot.Broken || got.Faults[0].Error() != `f.yaml:1:1: HelmChart "web": x is not set` {
		t.Errorf("got %+v", got)
	}
}

func TestDecryptedValuesMoveToASecret(t *testing.T) {
	for _, c := range []struct {
		name, text, spec string
		data             map[string]string
	}{
		{
			"values rank below the chart's own Secrets, and a plain set stays",
			chart + "  chart: a\n  valuesContent: 'p: hunter2'\n  values: {q: 1}\n  set: {r: 2}\n  valuesSecrets: [{name: own, keys: [k]}]",
			`{"chart":"a","set":{"r":2},"valuesSecrets":[{"keys":["valuesContent.yaml",` +
				`"values.yaml"],"name":"web-sops-values"},{"keys":["k"],"name":"own"}]}`,
			map[string]string{"valuesContent.yaml": "p: hunter2", "values.yaml": `{"q":1}`},
		},
		{
			"set ranks above them, typed as k3s types it",
			chart + "  chart: a\n  valuesContent: 'l: [{a: 1}, b]'\n" +
				"  set: {p.q: 'hunter2,x', i: 2, s: '3', t: 'True', u: 'null', 'l[0].c': d}\n  valuesSecrets: [{name: own, keys: [k]}]",
			`{"chart":"a","valuesContent":"l: [{a: 1}, ` +
				`b]","valuesSecrets":[{"keys":["k"],"name":"own"},{"keys":["set.yaml"],"name":"web-sops-values"}]}`,
			map[string]string{"set.yaml": `{"i":2,"l":[{"a":1,"c":"d"},"b"],"p":{"q":"hunter2,x"},"s":"3","t":true,"u":null}`},
		},
		{
			"a config has a Secret of its own",
			config + "  values: {p: hunter2}",
			`{"valuesSecrets":[{"keys":["values.yaml"],"name":"web-sops-config"}]}`,
			map[string]string{"values.yaml": `{"p":"hunter2"}`},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			result := parse(c.text, Options{Decrypted: func(s string) bool { return strings.Contains(s, "hunter2") }})
			if len(result.Objects) != 2 || len(result.Faults) > 0 || result.Objects[0].Kind != "Secret" {
				t.Fatalf("got %+v", result)
			}
			var secret struct{ Data map[string][]byte }
			var sealed struct{ Spec json.RawMessage }
			if err := errors.Join(json.Unmarshal(result.Objects[0].JSON, &secret), json.Unmarshal(result.Objects[1].JSON, &sealed)); err != nil {
				t.Fatal(err)
			}
			if string(sealed.Spec) != c.spec {
				t.Errorf("spec is %s", sealed.Spec)
			}
			if !maps.EqualFunc(secret.Data, c.data, func(got []byte, want string) bool { return string(got) == want }) {
				t.Errorf("data is %s", secret.Data)
			}
		})
	}
}

func TestTheSecretStaysWithItsChart(t *testing.T) {
	text := strings.Replace(config, "spec:", "  namespace: x\n  labels: {objectset.rio.cattle.io/prune: 'false', app: a}\nspec:", 1) +
		"  values: {p: q}"
	got := string(parse(text, Options{Decrypted: func(string) bool { return true }}).Objects[0].JSON)
	if !strings.Contains(got, `"metadata":{"labels":{"objectset.rio.cattle.io/prune":"false"},"name":"web-sops-config","namespace":"x"}`) {
		t.Errorf("got %s", got)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(chart + "  chart: a\n  valuesContent: |\n    l: [1]\n" +
		"  values: {a: b}\n  set: {'l[0]': x}\n  valuesSecrets: [{name: a, keys: [b]}]\n"))
	f.Add([]byte("apiVersion: v1\nkind: List\nitems:\n- " + inline("a") + "\n---\n" + configMap + "  labels: &l {a: b}\n  annotations: *l\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		text, fault := document.Decode(data)
		if fault != nil {
			return
		}
		result := parse(string(text), Options{Decrypted: func(string) bool { return true }})
		if failed := slices.ContainsFunc(result.Faults,
			func(f snapshot.Fault) bool { return !f.Warning }); failed != (result.State == snapshot.Broken) {
			t.Fatalf("%s with faults %v", result.State, result.Faults)
		}
		for _, o := range result.Objects {
			if result.State != snapshot.Parsed || o.Name == "" || o.Kind == "" || o.APIVersion == "" || !json.Valid(o.JSON) {
				t.Fatalf("%s with object %+v", result.State, o)
			}
		}
	})
}
