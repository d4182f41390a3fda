package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"keelson.io/keelson/deploy/toolbox"
)

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	// Exit is the exit status, or -1 after a signal.
	Exit int

	title string
	scene *Scene
}

// Keelson runs keelson to its end. A sync is checked against a diff that runs just before it.
func (s *Scene) Keelson(args ...string) *Result {
	s.t.Helper()
	if len(args) > 0 && args[0] == "sync" {
		return s.checkedSync(Binary(s.t), quickBinary(s.t), args[1:])
	}
	return s.Exec(Binary(s.t), args...)
}

// Kubectl runs kubectl as a person, in the scene's namespace. It is slow to
// start; to look at objects, use Field and its kin.
func (s *Scene) Kubectl(args ...string) *Result {
	s.t.Helper()
	return s.Tool(toolbox.Kubectl, args...)
}

// Helm3 runs Helm 3 as a person, in the scene's namespace and with its own home.
func (s *Scene) Helm3(args ...string) *Result {
	s.t.Helper()
	return s.Tool(toolbox.Helm3, args...)
}

// Helm4 is Helm3 for Helm 4.
func (s *Scene) Helm4(args ...string) *Result {
	s.t.Helper()
	return s.Tool(toolbox.Helm4, args...)
}

// Tool runs any program of the toolbox, for tables over both Helms.
func (s *Scene) Tool(tool toolbox.Tool, args ...string) *Result {
	s.t.Helper()
	path, err := toolbox.Path(context.Background(), tool)
	s.Must(err)
	return s.Exec(path, args...)
}

// Exec runs a program to its end, in the scene's directory and environment.
func (s *Scene) Exec(program string, args ...string) *Result {
	s.t.Helper()
	return s.Start(program, args...).Wait()
}

// WantExit checks the exit status.
func (r *Result) WantExit(want int) *Result {
	r.scene.t.Helper()
	if r.Exit != want {
		r.scene.t.Fatalf("%s: exit status %d, want %d", r.title, r.Exit, want)
	}
	return r
}

// WantOutput checks that each text is in stdout or stderr.
func (r *Result) WantOutput(texts ...string) *Result {
	r.scene.t.Helper()
	for _, text := range texts {
		if !r.printed(text) {
			r.scene.t.Fatalf("%s did not print %q", r.title, r.scene.Expand(text))
		}
	}
	return r
}

// WantNoOutput checks that none of the texts is in stdout or stderr.
func (r *Result) WantNoOutput(text string, more ...string) *Result {
	r.scene.t.Helper()
	for _, text := range append([]string{text}, more...) {
		if r.printed(text) {
			r.scene.t.Fatalf("%s printed %q", r.title, r.scene.Expand(text))
		}
	}
	return r
}

func (r *Result) printed(text string) bool {
	text = r.scene.Expand(text)
	return strings.Contains(r.Stdout, text) || strings.Contains(r.Stderr, text)
}

// JSON decodes stdout.
func (r *Result) JSON(into any) *Result {
	r.scene.t.Helper()
	if err := json.Unmarshal([]byte(r.Stdout), into); err != nil {
		r.scene.Must(fmt.Errorf("%s: stdout: %w", r.title, err))
	}
	return r
}
