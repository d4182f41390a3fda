package render

import (
	"encoding/json"
	"strings"
	"testing"

	"keelson.io/keelson/source/chart/internal/charttest"
)

func TestAnErrorQuotesNoPartOfAValue(t *testing.T) {
	unquoted := charttest.Files{"templates/s.yaml": "kind: A\n---\nkind: Secret\nstringData:\n  p: {{ .Values.p }}\n"}
	throughTpl := printing("{{ tpl .Values.p . }}")
	schema := func(rule string) charttest.Files {
		return charttest.Files{"values.schema.json": `{"properties":{"p":` + rule + `}}`}
	}
	const patch = `[{"target": {"kind": "A"}, "patch": "a: b"}]`
	for _, row := range []struct {
		name               string
		files              charttest.Files
		value, patch, want string
	}{
		{"read as an alias", unquoted, "*hunter2", "", `s.yaml: line 5 of its output: invalid YAML: a value that starts with "*"`},
		{"read as an alias before a patch", unquoted, "*hunter2", patch, "s.yaml: line 5 of its output"},
		{"read as a tag", unquoted, "!!int hunter2", "", "does not fit its tag"},
		{"read as a key that is a list", unquoted, "{[hunter2]}", "", "a key is a list or a map"},
		{"read as a null key", unquoted, "{~: hunter2}", "", "a key is empty or null"},
		{"read as a function", throughTpl, "x{{hunter2}}", "", `function "***" not defined`},
		{"read as a variable", throughTpl, "error{{$hunter2}}", "", `error calling tpl: cannot parse template`},
		{"read as a field", throughTpl, "{{.a.hunter2}}", "", "nil pointer evaluating"},
		{"read as a pattern", printing(`{{ mustRegexMatch .Values.p "" }}`), "a[[:hunter2:]]", "", "NOTES.txt:1:3"},
		{"ranged over", printing("{{ range .Values.p }}{{ end }}"), "a\nhunter2", "", "range can't iterate over"},
		{"against a schema's pattern", schema(`{"pattern":"^x"}`), "it's\nhunter2", "", "does not match pattern '^x'"},
		{"an alias in a patch", unquoted, "a", `[{"patch": "a: *hunter2"}]`, "names no anchor"},
		{"a path in a value stays readable", throughTpl, "hunter2 {{ .Values.gone.host }}", "", "<.Values.gone.host>"},
	} {
		t.Run(row.name, func(t *testing.T) {
			input := inputOf(t, row.files)
			values, err := json.Marshal(map[string]string{"p": row.value})
			charttest.Must(t, err)
			input.Values = values
			if row.patch != "" {
				input.Patches = []string{row.patch}
			}
			_, err = shared.Render(t.Context(), input)
			charttest.WantError(t, err, row.want)
			if strings.Contains(err.Error(), "hunter2") {
				t.Errorf("quotes a value: %v", err)
			}
		})
	}
}
