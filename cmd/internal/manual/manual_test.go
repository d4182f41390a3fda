package main

import (
	"go/scanner"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"keelson.io/keelson/cmd/internal/cli"
)

const top = "../../.."

func TestReferenceIsCurrent(t *testing.T) {
	written, err := os.ReadFile(top + "/docs/reference/commands.md")
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(written), reference(cli.Tree(""))); diff != "" {
		t.Errorf("docs/reference/commands.md is stale; run make generate\n%s", diff)
	}
}

var markName = regexp.MustCompile(`(?:^|[^.\w])(keelson\.io/[a-z][a-z0-9-]+)`)

// marksInCode finds the names in the string literals of the product, with a file for each.
func marksInCode(t *testing.T) map[string]string {
	found := map[string]string{}
	for _, folder := range []string{"source", "apply", "sync", "cmd"} {
		if err := filepath.WalkDir(filepath.Join(top, folder), func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") || strings.Contains(path, "/harness/") {
				return err
			}
			code, err := os.ReadFile(path)
			var tokens scanner.Scanner
			tokens.Init(token.NewFileSet().AddFile(path, -1, len(code)), code, nil, 0)
			for _, kind, text := tokens.Scan(); kind != token.EOF; _, kind, text = tokens.Scan() {
				for _, match := range markName.FindAllStringSubmatch(text, -1) {
					if name := match[1]; kind == token.STRING && name != "keelson.io/keelson" && name != "keelson.io/v1" {
						found[name] = path
					}
				}
			}
			return err
		}); err != nil {
			t.Fatal(err)
		}
	}
	return found
}

func TestReferenceHasEveryMark(t *testing.T) {
	inCode := marksInCode(t)
	for _, row := range regexp.MustCompile("(?m)^\\| `(keelson.io/[^`]+)`").FindAllStringSubmatch(marks, -1) {
		if inCode[row[1]] == "" {
			t.Errorf("marks.md has %s, which the code doesn't use", row[1])
		}
		delete(inCode, row[1])
	}
	for _, name := range slices.Sorted(maps.Keys(inCode)) {
		t.Errorf("%s uses %s; add a row to cmd/internal/manual/marks.md, and run make generate", inCode[name], name)
	}
}

func TestShareIsTheSameEachTime(t *testing.T) {
	var runs [2]map[string]string
	for i := range runs {
		dir := t.TempDir()
		if err := run([]string{"share", dir, "v1.2.3"}); err != nil {
			t.Fatal(err)
		}
		runs[i] = map[string]string{}
		paths, _ := filepath.Glob(dir + "/*/*")
		for _, path := range paths {
			content, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			runs[i][filepath.Base(path)] = string(content)
		}
	}
	if !maps.Equal(runs[0], runs[1]) {
		t.Error("two runs differ")
	}
	for _, name := range []string{"keelson.1.gz", "keelson-sync.1.gz", "keelson.bash", "_keelson", "keelson.fish"} {
		if runs[0][name] == "" {
			t.Errorf("%s is missing", name)
		}
	}
}
