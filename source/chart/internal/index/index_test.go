package index

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"

	"keelson.io/keelson/source/chart/internal/charttest"
)

const helmLayout = `apiVersion: v1
entries:
  app:
  - annotations:
      changes: |
        version: 9.9.9
        - urls: [wrong]
    dependencies:
    - name: db
      version: 8.8.8
    description: "two lines,
      version: 7.7.7"
    digest: abc
    urls:
    - app-1.10.tgz # a comment

    version: 1.10
  - version: 0.0.1
  empty: []
  "quoted": 
  - urls: [q.tgz]
    version: "2.0.0"
generated: "2026-01-01T00:00:00Z"
`

var wantApp = []Entry{{Version: "1.10", URLs: []string{"app-1.10.tgz"}, Digest: "abc"}}

var layouts = []struct {
	name, text string
	irregular  bool
}{
	{"as helm writes it", helmLayout, false},
	{"BOM and CRLF", "\ufeff" + strings.ReplaceAll(helmLayout, "\n", "\r\n"), false},
	{"indented lists and folded addresses", "---\nentries:\n    app:\n        -\n            urls:\n                - >-\n" +
		"                  app-1.10.tgz\n            'version': '1.10'\n            digest: abc\n", false},
	{"JSON", `{"apiVersion":"v1","entries":{"app":[{"name":"app","version":"1.10","urls":["app-1.10.tgz"],"digest":"abc"}]}}`, false},
	{"a quoted text with a line like a key", "entries:\n  app:\n  - description: 'it''s\n    version: 7.7.7\n    '\n" +
		"    notes: |\n      a: \"b\n    version: 1.10\n    urls: [app-1.10.tgz]\n    digest: abc\n", false},
	{"entries that Helm skips", "entries:\n  app:\n  - name: app\n    version: 1.10\n    urls: [app-1.10.tgz]\n    digest: abc\n" +
		"    dependencies:\n    - alias: db\n      version: '*'\n" +
		"  - version: 2.0.0\n    urls: [a]\n  - name: app\n    type: plugin\n    version: 3.0.0\n    urls: [a]\n" +
		"  - name: app\n    version: latest\n    urls: [a]\n" +
		"  - name: app\n    dependencies:\n    - name: db\n      alias: a.b\n    version: 4.0.0\n    urls: [a]\n", false},
	{"flow entries", "entries:\n  app:\n  - {version: 1.10, urls: [app-1.10.tgz], digest: abc}\n", true},
	{"all in flow", "{entries: {app: [{version: 1.10, urls: [app-1.10.tgz], digest: abc}]}}", true},
	{"a quote closed at the margin", "entries:\n  app:\n  - description: 'text\n" +
		"\n'\n    version: 1.10\n    urls: [app-1.10.tgz]\n    digest: abc\n", true},
	{"an alias", "entries:\n  app:\n  - appVersion: &v 1.10\n    version: *v\n    urls: [app-1.10.tgz]\n    digest: abc\n", true},
	{"a merge key", "base: &b {digest: abc}\nentries:\n  app:\n  - <<: *b\n    version: 1.10\n    urls: [app-1.10.tgz]\n", true},
}

func TestLayouts(t *testing.T) {
	for _, row := range layouts {
		t.Run(row.name, func(t *testing.T) {
			whole, err := Parse(strings.NewReader(row.text))
			charttest.Must(t, err)
			results := []Index{whole}
			cut, err := Cut(strings.NewReader(row.text))
			if errors.Is(err, ErrIrregular) != row.irregular {
				t.Fatalf("Cut gave %v", err)
			}
			if !row.irregular {
				results = append(results, cut)
			}
			for _, index := range results {
				got, err := index.Entries("app")
				charttest.Must(t, err)
				if diff := cmp.Diff(wantApp, got); diff != "" || len(index) != len(whole) {
					t.Errorf("%d charts, want %d\n%s", len(index), len(whole), diff)
				}
			}
		})
	}
}

func TestABrokenStreamIsNoIndex(t *testing.T) {
	broken := errors.New("connection reset")
	for end := range len(helmLayout) {
		if _, err := Cut(io.MultiReader(strings.NewReader(helmLayout[:end]), iotest.ErrReader(broken))); !errors.Is(err, broken) {
			t.Fatalf("cut after %d bytes: got %v", end, err)
		}
	}
}

func TestAnotherPageIsNotQuoted(t *testing.T) {
	for _, text := range []string{"<html>private</html>", "", "private: 1", `{"entries":"private"}`, `{"entries":{`} {
		if _, err := Cut(strings.NewReader(text)); !errors.Is(err, ErrIrregular) {
			t.Errorf("Cut(%q) gave %v", text, err)
		}
		if _, err := Parse(strings.NewReader(text)); !errors.Is(err, errNotIndex) {
			t.Errorf("Parse(%q) gave %v", text, err)
		}
	}
}

func FuzzCut(f *testing.F) {
	for _, row := range layouts {
		f.Add(row.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if index, err := Cut(strings.NewReader(text)); (index == nil) == (err == nil) {
			t.Errorf("got %v and %v", index, err)
		}
	})
}

func BenchmarkCut25MB(b *testing.B) {
	text := []byte("apiVersion: v1\nentries:\n")
	for chart := 0; len(text) < 25<<20; chart++ {
		text = fmt.Appendf(text, "  chart%d:\n", chart)
		for version := range 150 {
			text = fmt.Appendf(text, "  - annotations:\n%s    digest: %064d\n    urls:\n"+
				"    - https://charts.example.com/chart%d-1.%d.0.tgz\n    version: 1.%[4]d.0\n",
				strings.Repeat("      note: some forty bytes that nobody needs\n", 25), version, chart, version)
		}
	}
	index := string(text)
	b.SetBytes(int64(len(index)))
	b.ReportAllocs()
	for b.Loop() {
		_, err := Cut(strings.NewReader(index))
		charttest.Must(b, err)
	}
}
