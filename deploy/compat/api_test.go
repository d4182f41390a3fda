//go:build compat

// Package compat holds the scripts of make compat.
package compat

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"keelson.io/keelson/deploy/toolbox"
)

// released is a module whose exported alias exposes an internal type.
var released = map[string]string{
	"go.mod":                         "module example.test/m\ngo 1.26\n",
	"engine/internal/files/files.go": "package files\ntype Source struct{ Name string }\n",
	"engine/source.go":               "package engine\nimport \"example.test/m/engine/internal/files\"\ntype Source = files.Source\n",
	"engine/run.go":                  "package engine\nfunc Run(int) {}\n",
	"cmd/internal/compat/exposed.go": "package compat\nimport \"example.test/m/engine\"\nvar _ string = engine.Source{}.Name\n",
	"deploy/compat/exposed.txt":      "./engine.Source\n",
}

func TestAPICheck(t *testing.T) {
	apidiff, err := toolbox.Path(t.Context(), toolbox.Apidiff)
	must(t, err)
	for _, row := range []struct {
		name   string
		edits  map[string]string
		exit   int
		output string
	}{
		{"a function is added", map[string]string{"engine/stop.go": "package engine\nfunc Stop() {}\n"}, 0, "no incompatible change"},
		{"a function is removed", map[string]string{"engine/run.go": "package engine\n"}, 1, "Run: removed"},
		{"a parameter changes", map[string]string{"engine/run.go": "package engine\nfunc Run(string) {}\n"}, 1, "Run: changed"},
		{"an exposed type moves and is renamed", map[string]string{
			"engine/internal/inputs/inputs.go": "package inputs\ntype Input struct{ Name string }\n",
			"engine/source.go":                 "package engine\nimport \"example.test/m/engine/internal/inputs\"\ntype Source = inputs.Input\n",
		}, 0, "no incompatible change"},
		{"an exposed type loses a field", map[string]string{
			"engine/internal/files/files.go": "package files\ntype Source struct{}\n",
		}, 1, "Name undefined"},
		{"the history lacks the release", map[string]string{
			"deploy/compat/releases.txt": strings.Repeat("1", 40),
		}, 2, "git fetch --unshallow"},
	} {
		t.Run(row.name, func(t *testing.T) {
			t.Parallel()
			dir := releasedModule(t)
			write(t, dir, row.edits)
			check := exec.CommandContext(t.Context(), "bash", filepath.Join(dir, "deploy/compat/api.sh"), apidiff)
			// The scripts get a cache of their own, and Go keeps its usual one.
			check.Env = append(os.Environ(), "GOCACHE="+run(t, dir, "go", "env", "GOCACHE"), "XDG_CACHE_HOME="+t.TempDir())
			output, err := check.CombinedOutput()
			if check.ProcessState.ExitCode() != row.exit || !strings.Contains(string(output), row.output) {
				t.Errorf("want exit status %d and %q, got %v and:\n%s", row.exit, row.output, err, output)
			}
		})
	}
}

// releasedModule makes a repository with the scripts, whose one commit is released.
func releasedModule(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	write(t, dir, released)
	run(t, ".", "cp", "api.sh", "release.sh", filepath.Join(dir, "deploy/compat"))
	run(t, dir, "git", "init")
	run(t, dir, "git", "add", ".")
	run(t, dir, "git", "-c", "user.name=test", "-c", "user.email=test@example.test", "commit", "--no-gpg-sign", "-m", "Release")
	write(t, dir, map[string]string{"deploy/compat/releases.txt": run(t, dir, "git", "rev-parse", "HEAD")})
	return dir
}

func write(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	for name, text := range files {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(t, os.WriteFile(path, []byte(text), 0o644))
	}
}

func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	return strings.TrimSpace(string(output))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
