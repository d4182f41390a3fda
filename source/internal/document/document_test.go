package document

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"keelson.io/keelson/source/snapshot"
)

// readAll gives each document as JSON, and every fault.
func readAll(data []byte, strictJSON bool) (documents []string, faults []snapshot.Fault) {
	text, fault := Decode(data)
	if fault != nil {
		return nil, []snapshot.Fault{*fault}
	}
	for doc := range Read(text, strictJSON) {
		faults = append(faults, doc.Faults...)
		if doc.Root != nil {
			documents = append(documents, string(doc.Root.AppendJSON(nil)))
		}
	}
	return documents, faults
}

func toUTF16(text string, order binary.AppendByteOrder) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		out = order.AppendUint16(out, unit)
	}
	return string(out)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "a: |\n  é😀\n  x\n---\nb: 2\n"
	want := []string{`{"a":"é😀\nx\n"}`, `{"b":2}`}
	for name, text := range map[string]string{
		"clean":                    clean,
		"byte order mark":          "\ufeff" + clean,
		"joined with cat":          "\ufeffa: |\n  é😀\n  x\n\ufeff---\n\ufeffb: 2\n",
		"CRLF":                     strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":                       strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16LE from PowerShell": toUTF16("\ufeff"+strings.ReplaceAll(clean, "\n", "\r\n"), binary.LittleEndian),
		"UTF-16BE":                 toUTF16("\ufeff"+clean, binary.BigEndian),
		"empty documents":          "---\n---\n# c\n\t\n---\n" + clean + "---\nnull\n---",
		"comments on markers":      "--- # one\na: |\n  é😀\n  x\n---# two\nb: 2",
		"content on a marker":      "a: |\n  é😀\n  x\n--- {b: 2}\n",
		"end markers":              "a: |\n  é😀\n  x\n...\nb: 2\n...\n",
		"version directive":        "%YAML 1.2\n---\n" + clean,
		"JSON stream with tabs":    "{\n\t\"a\": \"\\u00e9\\ud83d\\ude00\\nx\\n\"\n}{\"b\":2.0}\n",
		"JSON between markers":     `{"a":"é😀\nx\n"}` + "\n---\n" + `{"b":2}`,
	} {
		t.Run(name, func(t *testing.T) {
			if got, faults := readAll([]byte(text), false); !slices.Equal(got, want) || faults != nil {
				t.Errorf("got %v with faults %v", got, faults)
			}
		})
	}
}

func aliasBomb() string {
	text := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 30; i++ {
		text += fmt.Sprintf("a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	return text
}

func TestFaultsNameThePlaceAndNeverTheValue(t *testing.T) {
	for _, c := range []struct {
		name, text, at, want string
		json, warning        bool
	}{
		{name: "tab", text: "a:\n\tb: hunter2\n", at: "2:1", want: "indented with a tab"},
		{name: "tab after a value", text: "a:\n  b: hunter2\n\tc: 1\n", at: "3:1", want: "indented with a tab"},
		{name: "bad indent in a later document", text: "x: 1\n---\n# c\na:\n    b: 1\n    c: 2\n  d: hunter2\n",
			at: "7:3", want: "does not fit the map"},
		{name: "colon in a value", text: "a: hunter2: x\n", at: "1:11", want: "no key can"},
		{name: "no space after the colon", text: "a: 1\nb:hunter2\nc: 1\n", at: "2:1", want: "space after the colon"},
		{name: "open quote", text: "a: 1\nb: \"hunter2\nc: 1\n", at: "2:4", want: "never closed"},
		{name: "open bracket", text: "a: 1\nb: [hunter2\nc: 1\n", at: "2:4", want: `"[" is not closed`},
		{name: "dedent below the first line", text: "  a: 1\nb: hunter2\n", at: "2:1", want: "follows the end"},
		{name: "password read as an alias", text: "a: 1\nb: *hunter2\n", at: "2:4", want: "names no anchor"},
		{name: "wrong tag", text: "a: !!int hunter2\n", at: "1:4", want: "does not fit its tag"},
		{name: "infinity", text: "a: .inf\n", at: "1:4", want: "no form in JSON"},
		{name: "control character", text: "a: 1\nb: hunter2\x1b\n", at: "2:11", want: "control character"},
		{name: "Markdown fence", text: "```yaml\na: 1\n", at: "1:1", want: "code fence"},
		{name: "no-break space after a colon", text: "a:\u00a0hunter2\nb: 1\n", at: "1:3", want: "no-break space"},
		{name: "indented with no-break spaces", text: "a:\n\u00a0\u00a0b: hunter2\n", at: "2:1", want: "no-break space", warning: true},
		{name: "endless documents", text: strings.Repeat("~\n---\n", maxDocuments+1), at: "40001:1", want: "limit of 20000 documents"},
		{name: "comment above JSON", text: "// c\n{}", json: true, at: "1:1", want: "no comments"},
		{name: "Latin-1", text: "a: 1\nb: caf\xe9\n", at: "2:7", want: "not UTF-8"},
		{name: "Latin-1 after a mark", text: "\ufeffa: caf\xe9\n", at: "1:7", want: "not UTF-8"},
		{name: "UTF-16 with no mark", text: toUTF16("a: hunter2\n", binary.LittleEndian), at: "1:2", want: "no byte order mark"},
		{name: "UTF-16 cut off", text: toUTF16("\ufeffa: hunter2", binary.LittleEndian) + "x", at: "1:11", want: "cut off"},
		{name: "zeroed by a crash", text: "\x00\x00\x00\x00", at: "1:1", want: "zero byte"},
		{name: "conflict", text: "a: 1\n<<<<<<< HEAD\nb: 1\n=======\nb: 2\n>>>>>>> x\n", at: "2:1", want: "conflict marker"},
		{name: "Go template value", text: "a:\n  b: {{ hunter2 }}\n", at: "2:6", want: "{{ }} template"},
		{name: "Jinja block", text: "a: 1\n{% if x %}\nb: 1\n", at: "2:1", want: "{% %} template"},
		{name: "Terraform directive", text: "a: 1\n%{ if x }\nb: 1\n", at: "2:1", want: "%{ } template"},
		{name: "k3s variable", text: "a: %{CLUSTER_DNS}%\n", at: "1:4", want: "packaged files"},
		{name: "shell variable as a line", text: "a: 1\n${extra}\nb: 1\n", at: "2:1", want: "${ } variable"},
		{name: "alias to itself", text: "a: &a [*a]\n", at: "1:8", want: "refers to the value that holds it"},
		{name: "alias bomb", text: aliasBomb(), at: "7:", want: "limit of 16 MB"},
		{name: "deep YAML", text: "a: " + strings.Repeat("[", 300) + strings.Repeat("]", 300), at: "1:203", want: "limit of 200 levels"},
		{name: "very deep YAML", text: "a: " + strings.Repeat("[", 20000), at: "1:", want: "limit of 200 levels"},
		{name: "deep JSON", text: strings.Repeat("[", 300) + strings.Repeat("]", 300), at: "1:201", want: "limit of 200 levels"},
		{name: "endless list", text: "a: [" + strings.Repeat("1,", maxEntries) + "]", at: "1:1", want: "limit of 150000"},
		{name: "endless string", text: "a: " + strings.Repeat("x", maxBytes), at: "1:1", want: "limit of 8 MB"},
		{name: "endless second JSON", text: "{\"a\": 1}\n {\"a\": \"" + strings.Repeat("x", maxBytes) + "\"}", at: "2:2", want: "limit of 8 MB"},
		{name: "endless YAML that starts like JSON", text: "{\"a\": " + strings.Repeat("x", maxBytes) + "}", at: "1:1", want: "limit of 8 MB"},
		{name: "JSON trailing comma", text: "{\n\"a\": \"hunter2\",\n}", json: true, at: "3:1", want: "remove the comma"},
		{name: "JSON comment", text: "{}\n{\n// c\n}", json: true, at: "3:1", want: "no comments"},
		{name: "JSON cut off", text: "{\n\"a\": \"hunter2", json: true, at: "2:14", want: "ends too early"},
		{name: "duplicate key", text: "a: hunter2\nb: 1\na: 2\n", at: "3:1", want: `"a" is given twice`, warning: true},
		{name: "duplicate JSON key", text: "{\"a\": 1,\n \"a\": 2}", at: "2:2", want: `"a" is given twice`, warning: true},
		{name: "merge after a key", text: "a: &a {b: 1}\nc:\n  b: 2\n  <<: *a\n", at: "3:3", want: "overridden", warning: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, faults := readAll([]byte(c.text), c.json)
			if len(faults) != 1 {
				t.Fatalf("want one fault, got %v", faults)
			}
			got := faults[0].Error()
			if !strings.HasPrefix(got, ":"+c.at) || !strings.Contains(got, c.want) || strings.Contains(got, "hunter2") ||
				faults[0].Warning != c.warning {
				t.Errorf("got %q (warning: %v), want %q at %s", got, faults[0].Warning, c.want, c.at)
			}
		})
	}
}

var kubernetesSeeds = []string{
	"a: [y, Y, n, no, NO, nO, on, Off, true, TRUE, tRUE, ~, null, Null, '', 'yes', \"1\"]",
	"a: [0644, 0o17, 089, 0x1F, 0b101, -0b11, 0b-1, 1_000, +1, -0, 1e3, 1.0, .5, 5., 1e999, 1:30, 1.2.3, -, 1e21, 1e-7, -0.0]",
	"a: [9007199254740993, 9223372036854775807, 18446744073709551615, 18446744073709551616, -9223372036854775809]",
	"a: [2024-01-02, 2024-01-02T03:04:05Z, !!str 1, !!float 1, !!int '3', !!binary aGk=, !!null '', !custom 1]",
	"on: 1\n2: b\n1.5: c\n0x10: d\n.inf: e\n'no': f",
	"a: &a {x: 1, z: 2}\nb: &b {x: 3}\nc:\n  <<: [*b, *a]\n  z: 4\nd:\n  x: 9\n  <<: *a\ne: <<\n'<<': 1",
	"&k a: &v b\n*v : *k",
	"a: |+\n  x\n\nb: >-\n  x\n  y\n\n  z\nc: \"<&>\\u2028\\x01\\t\\b\\f\\\"\"\n",
	"a: 1\na: {b: 1}\na: {c: 2}",
	`{"b":[1,2.50,true,null,{}],"a":"\u00e9"}`,
}

func TestValuesAreWhatKubernetesReads(t *testing.T) {
	for _, text := range kubernetesSeeds {
		want, err := yaml.YAMLToJSON([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := readAll([]byte(text), false); !slices.Equal(got, []string{string(want)}) {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}

// incomparable matches where the two are meant to differ: several documents,
// other encodings, and the bare "!" tag, which the node API does not report.
var incomparable = regexp.MustCompile(`(?m)^(---|\.\.\.|%)|[\x00\r\x{feff}\x{85}\x{2028}\x{2029}]|![^!a-z\s]`)

func FuzzAgainstKubernetes(f *testing.F) {
	for _, seed := range kubernetesSeeds {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		got, faults := readAll(data, false)
		for _, doc := range got {
			if !json.Valid([]byte(doc)) {
				t.Fatalf("not JSON: %s", doc)
			}
		}
		// Keys such as 1 and "1" collide at random in the other reader, so duplicates are left out.
		if len(faults) > 0 || len(got) != 1 || incomparable.Match(data) || bytes.HasPrefix(data, []byte{0xff}) {
			return
		}
		if want, err := yaml.YAMLToJSON(data); err == nil && got[0] != string(want) {
			t.Errorf("got %s, want %s", got[0], want)
		}
	})
}

func FuzzJSON(f *testing.F) {
	f.Add([]byte(`{"a":[1,-2.5e3,"\ud83d\ude00\/",null,{"b":false}]} [true]1"x"`))
	f.Fuzz(func(t *testing.T, data []byte) {
		readAll(data, true)
		value, err := ParseJSON(data)
		var want, got any
		if err != nil || json.Unmarshal(data, &want) != nil {
			return
		}
		canonical := value.AppendJSON(nil)
		if err := json.Unmarshal(canonical, &got); err != nil {
			t.Fatal(err)
		}
		if !cmp.Equal(got, want) && utf8.Valid(data) {
			t.Errorf("%s became %s", data, canonical)
		}
	})
}

func TestWrittenYAMLReadsBackTheSame(t *testing.T) {
	for _, text := range kubernetesSeeds[:5] {
		for doc := range Read([]byte(text), false) {
			written, err := YAML([]*Value{doc.Root})
			if err != nil {
				t.Fatal(err)
			}
			want := strings.Replace(string(doc.Root.AppendJSON(nil)), ",-0]", ",0]", 1)
			if got, _ := readAll(written, false); !slices.Equal(got, []string{want}) {
				t.Errorf("got %s, want %s", got, want)
			}
		}
	}
}

func TestEachJSONValueInARowHasTheLimitsToItself(t *testing.T) {
	const rows = 3
	row := `{"a": "` + strings.Repeat("x", maxBytes/2) + `", "b": [` + strings.Repeat("1,", maxEntries/2) + "1]}\n"
	sound := 0
	for document := range Read([]byte(strings.Repeat(row, rows)), true) {
		if document.Root != nil {
			sound++
		}
	}
	if sound != rows {
		t.Errorf("%d of %d documents were read", sound, rows)
	}
}
