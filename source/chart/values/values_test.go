package values

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"keelson.io/keelson/source/chart/internal/charttest"
)

func layersOf(texts ...string) []Layer {
	var layers []Layer
	for i, text := range texts {
		layers = append(layers, Layer{Origin: fmt.Sprint("layer", i), YAML: []byte(text)})
	}
	return layers
}

func TestMerge(t *testing.T) {
	for _, row := range []struct {
		name   string
		layers []string
		set    []Set
		want   string
	}{
		{"nothing", nil, nil, `{}`},
		{"empty, null and comment-only layers", []string{"", "null", "# none\n", "---\n"}, nil, `{}`},
		{"maps merge and lists replace", []string{"a: {x: 1, l: [1, 2]}", `{"a": {"l": [3], "z": 2}}`}, nil, `{"a":{"l":[3],"x":1,"z":2}}`},
		{"a scalar and a map replace each other", []string{"a: {x: 1}\nb: 1", "a: 1\nb: {x: 1}"}, nil, `{"a":1,"b":{"x":1}}`},
		{"null stays to remove a default", []string{"a: {x: 1}", "a: null"}, nil, `{"a":null}`},
		{"YAML 1.1 booleans", []string{"a: yes\nb: Off\nc: 'no'"}, nil, `{"a":true,"b":false,"c":"no"}`},
		{"the last duplicate wins", []string{"a: {x: 1}\na: {z: 2}"}, nil, `{"a":{"z":2}}`},
		{"an alias is not changed through its anchor", []string{"a: &m {x: 1}\nb: *m", "a: {x: 2}"}, nil, `{"a":{"x":2},"b":{"x":1}}`},
		{"several documents", []string{"%YAML 1.1\n---\na: 1\nb: |\n  ---\n--- # more\na: 2\n"}, nil, `{"a":2,"b":"---\n"}`},
		{"an end marker", []string{"a: 1\n...\nb: 2\n"}, nil, `{"a":1,"b":2}`},
		{"BOM and CRLF", []string{"\ufeffa: |\r\n  x\r\n---\r\nb: 1\r\n"}, nil, `{"a":"x\n","b":1}`},
		{"UTF-16", []string{"\xff\xfea\x00:\x00 \x001\x00"}, nil, `{"a":1}`},
		{"set beats every layer", []string{"a: {x: 1, z: 1}"}, []Set{{"a.x", "2", true}}, `{"a":{"x":2,"z":1}}`},
		{"set types", nil, []Set{{"i", "3", true}, {"s", "3", false}, {"b", "TRUE", false}, {"n", "Null", false}, {"e", "", false}},
			`{"b":true,"e":"","i":3,"n":null,"s":"3"}`},
		{"set commas", nil, []Set{{"a", "x,y", false}, {"b", `x\,y`, false}, {"c", `x\\,y`, false}, {"d", "{x,y}", false}},
			`{"a":"x,y","b":"x,y","c":"x\\,y","d":["x,y"]}`},
		{"set keys", []string{"l: [a, b]"}, []Set{{`a\.b`, "x", false}, {"l[1]", "c", false}}, `{"a.b":"x","l":["a","c"]}`},
		{"set strings come after typed entries", nil, []Set{{"a", "text", false}, {"a.b", "1", true}}, `{"a":"text"}`},
		{"set leaves dollars alone", nil, []Set{{"a", "$$(HOME)", false}}, `{"a":"$$(HOME)"}`},
	} {
		t.Run(row.name, func(t *testing.T) {
			merged, err := Merge(layersOf(row.layers...), row.set)
			charttest.Must(t, err)
			if string(merged.JSON) != row.want {
				t.Errorf("got %s, want %s", merged.JSON, row.want)
			}
		})
	}
}

func TestMergeKeepsTrack(t *testing.T) {
	got, err := Merge([]Layer{
		{Origin: "chart", YAML: []byte("db: {host: h, password: old}\ngone: {x: 1}\nlist: [1]\na.b: {}")},
		{Origin: "secret", YAML: []byte("db: {password: hunter2, pin: 1234567, tls: true}\ngone: [k]"), Secret: true},
	}, []Set{{"list[1]", "7", true}, {"x/z", "1", true}})
	charttest.Must(t, err)
	want := &Merged{
		JSON:     got.JSON,
		Integers: []string{"/list/1", "/x~1z"},
		Origins: map[string]string{
			"db.host": "chart", "db.password": "secret", "db.pin": "secret",
			"db.tls": "secret", "gone": "secret", "list": "set", "x/z": "set", `a\.b`: "chart",
		},
		Secrets: []string{"1.234567e+06", "1234567", "hunter2", "k"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestMergeRefuses(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 8))
	}
	for _, row := range []struct{ name, text, want string }{
		{"bad syntax", "a: 1\nb: c: d\n", "layer0: line 2: invalid YAML"},
		{"bad syntax in a later document", "a: 1\n---\nb: 1\nc: d: e\n", "layer0: line 4: invalid YAML"},
		{"a wrong tag in a later document", "a: 1\n---\nb: 1\nc: !!int x\n", "line 4: the value does not fit its tag"},
		{"text left of the first line", "  a: 1\nb: 2\n", "line 2: invalid YAML: text follows the end"},
		{"a list", "\n- a\n", "line 2: values must be a map"},
		{"no space after the colon", "a:1", "values must be a map"},
		{"an unfilled template", "a: 1\nb: {{ name }}", "line 2: a key is itself a map"},
		{"an alias bomb", bomb, "limit of 32 MiB"},
		{"an alias to itself", "a: &a [*a]", "limit of 200 levels"},
		{"deep nesting", "a: " + strings.Repeat("[", 300) + strings.Repeat("]", 300), "limit of 200 levels"},
		{"a huge layer", strings.Repeat("#", maxLayerBytes+1), "limit of 16 MiB"},
		{"binary", "a: 1\nb: \xff\xff", "line 2: the text is not UTF-8"},
	} {
		t.Run(row.name, func(t *testing.T) {
			_, err := Merge(layersOf(row.text), nil)
			charttest.WantError(t, err, row.want)
		})
	}
	_, err := Merge(layersOf("a: text"), []Set{{"a.b", "1", true}})
	charttest.WantError(t, err, `set "a.b"`, "another shape")
	_, err = Merge(nil, []Set{{"a[x]", "1", true}})
	charttest.WantError(t, err, `set "a[x]"`, "syntax")
}

func TestErrorsNeverQuoteASecret(t *testing.T) {
	for _, text := range []string{"a: *hunter2", "hunter2", "a: !!int hunter2", "a: hunter2: b", "? [hunter2]\n: b", "~: hunter2"} {
		_, err := Merge([]Layer{{Origin: "Secret db", YAML: []byte(text), Secret: true}}, nil)
		charttest.WantError(t, err, "Secret db: ")
		if strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q leaks: %v", text, err)
		}
	}
}

func FuzzMerge(f *testing.F) {
	f.Add("a: &a {b: [1]}\n---\nc: {<<: {d: 1}}", "a.b[0]", "x,y")
	f.Fuzz(func(t *testing.T, text, key, value string) {
		merged, err := Merge(layersOf(text), []Set{{Key: key, Value: value}})
		if err == nil && (!json.Valid(merged.JSON) || merged.JSON[0] != '{') {
			t.Errorf("not a JSON object: %s", merged.JSON)
		}
	})
}
