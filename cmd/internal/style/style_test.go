// Package style holds the rules of style for which golangci-lint has no linter.
package style

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const (
	root = "../../.."
	// maxMethods is about where a type stops having one job.
	maxMethods = 30
)

func TestNoHeaderChangesState(t *testing.T) {
	positions := token.NewFileSet()
	for _, file := range parseTree(t, positions, root) {
		for _, statement := range changesInHeaders(file) {
			t.Errorf("%s: this header changes state; move the statement to a line of its own", positions.Position(statement.Pos()))
		}
	}
}

func TestNoTypeInSyncHasTooManyMethods(t *testing.T) {
	methods := map[string]int{}
	for path, file := range parseTree(t, token.NewFileSet(), filepath.Join(root, "sync")) {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		for _, name := range receivers(file) {
			methods[filepath.Dir(path)+"."+name]++
		}
	}
	for name, count := range methods {
		if count > maxMethods {
			t.Errorf("%s has %d methods, and the limit is %d; split it by job", name, count, maxMethods)
		}
	}
}

func TestChangesInHeaders(t *testing.T) {
	for _, row := range []struct {
		name, code string
		want       int
	}{
		{"a declaration", "if x := f(); x {}", 0},
		{"an error that is checked at once", "if _, err = f(); err != nil {}", 0},
		{"an assignment", "if x = f(); x {}", 1},
		{"a field beside an error", "if p.x, err = f(); err != nil {}", 1},
		{"a decrement", "if n--; n == 0 {}", 1},
		{"a call for its effect", "if f(); x {}", 1},
		{"an else branch", "if x {} else if y = f(); y {}", 1},
		{"a switch", "switch n -= 1; {}", 1},
		{"a type switch", "switch x = f(); x.(type) {}", 1},
	} {
		if got := len(changesInHeaders(parse(t, "func _() {"+row.code+"}"))); got != row.want {
			t.Errorf("%s: found %d changes, want %d", row.name, got, row.want)
		}
	}
}

func TestReceivers(t *testing.T) {
	got := receivers(parse(t, "func f() {}; func (A) f() {}; func (b *B) f() {}; func (c *C[K, V]) f() {}"))
	if want := []string{"A", "B", "C"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// changesInHeaders finds the statements in if and switch headers that change state.
func changesInHeaders(file *ast.File) []ast.Stmt {
	var found []ast.Stmt
	for node := range ast.Preorder(file) {
		var header ast.Stmt
		switch node := node.(type) {
		case *ast.IfStmt:
			header = node.Init
		case *ast.SwitchStmt:
			header = node.Init
		case *ast.TypeSwitchStmt:
			header = node.Init
		}
		if header != nil && changesState(header) {
			found = append(found, header)
		}
	}
	return found
}

// changesState is false for a declaration, and for an assignment to err alone.
func changesState(statement ast.Stmt) bool {
	assignment, ok := statement.(*ast.AssignStmt)
	if !ok {
		return true
	}
	return assignment.Tok != token.DEFINE && slices.ContainsFunc(assignment.Lhs, func(target ast.Expr) bool {
		name, ok := target.(*ast.Ident)
		return !ok || name.Name != "err" && name.Name != "_"
	})
}

// receivers gives the name of the receiver's type for each method in the file.
func receivers(file *ast.File) []string {
	var names []string
	for _, declaration := range file.Decls {
		method, ok := declaration.(*ast.FuncDecl)
		if !ok || method.Recv == nil {
			continue
		}
		for node := range ast.Preorder(method.Recv.List[0].Type) {
			if name, ok := node.(*ast.Ident); ok {
				names = append(names, name.Name)
				break
			}
		}
	}
	return names
}

// parseTree parses the Go files below dir, by path.
func parseTree(t *testing.T, positions *token.FileSet, dir string) map[string]*ast.File {
	t.Helper()
	files := map[string]*ast.File{}
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case path != dir && entry.IsDir() && (entry.Name() == "testdata" || strings.HasPrefix(entry.Name(), ".")):
			return fs.SkipDir
		case strings.HasSuffix(path, ".go"):
			files[path], err = parser.ParseFile(positions, path, nil, parser.SkipObjectResolution)
		}
		return err
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("found %d Go files in %s: %v", len(files), dir, err)
	}
	return files
}

func parse(t *testing.T, code string) *ast.File {
	t.Helper()
	file, err := parser.ParseFile(token.NewFileSet(), "", "package p;"+code, parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	return file
}
