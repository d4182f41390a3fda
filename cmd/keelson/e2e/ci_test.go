package e2e

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"keelson.io/keelson/cmd/internal/harness"
	"keelson.io/keelson/deploy/gitserver"
)

// ciScripts gives the shell scripts of the example CI files, by step or job.
func ciScripts(s *harness.Scene) map[string]string {
	var github struct {
		Jobs map[string]struct{ Steps []struct{ Name, Run string } }
	}
	var gitlab map[string]struct {
		Before []string `json:"before_script"`
		Script []string
	}
	s.Must(yaml.Unmarshal([]byte(s.Read(harness.Root("examples/ci/github-actions.yaml"))), &github))
	s.Must(yaml.Unmarshal([]byte(s.Read(harness.Root("examples/ci/gitlab-ci.yaml"))), &gitlab))
	scripts := map[string]string{}
	for _, step := range github.Jobs["keelson"].Steps {
		scripts[step.Name] = `PATH=$(cat "$GITHUB_PATH"):$PATH` + "\n" + step.Run
	}
	for name, job := range gitlab {
		scripts[name] = strings.Join(append(gitlab[".keelson"].Before, job.Script...), "\n")
	}
	return scripts
}

func TestExampleCIFiles(t *testing.T) {
	s := newGitScene(t, gitserver.Options{})
	work, scripts := s.repo.Work, ciScripts(s.Scene)
	// The download is a script that starts the binary under test, which is too large to copy for each job.
	program, notes := "#!/bin/sh\nexec '"+harness.Binary(t)+"' \"$@\"\n", make(chan string, 2)
	host := http.NewServeMux()
	host.Handle("/charts/", newEchoRepo(s.Scene, "1.0.0", "2.0.0"))
	host.HandleFunc("GET /keelson", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, program) })
	host.HandleFunc("POST /projects/7/merge_requests/8/notes", func(_ http.ResponseWriter, r *http.Request) {
		notes <- r.Header.Get("Private-Token") + " " + r.FormValue("body")
	})
	url := servePlain(t, host).URL

	s.Must(os.CopyFS(work, os.DirFS(harness.Root("examples/fleet/repo"))))
	sealedWriter(s.Scene)(work+"/secret.yaml", diffedObject("Secret", "db", "stringData: {password: hunter2}"))
	s.push(harness.Files{
		"echo.yaml":                      diffedHelmChart("echo", "echo", "repo: "+url+"/charts\n  version: 1.0.0"),
		".gitlab-ci.yml":                 s.Read(harness.Root("examples/ci/gitlab-ci.yaml")),
		".github/workflows/keelson.yaml": s.Read(harness.Root("examples/ci/github-actions.yaml")),
		".renovaterc.json":               s.Read(harness.Root("examples/ci/renovate.json")),
	})
	for _, name := range strings.Fields("AGE_KEY_FILE GIT_URL GIT_REF KUBECONFIG STATE_DIR STATIC_DIR") {
		s.Unsetenv("KEELSON_" + name)
	}
	s.Write(s.Dir+"/path", "")
	for name, value := range map[string]string{
		"BINARY_URL": url + "/keelson", "BINARY_SHA256": fmt.Sprintf("%x", sha256.Sum256([]byte(program))),
		"RUNNER_TEMP": s.Dir, "TMPDIR": t.TempDir(), "GITHUB_PATH": s.Dir + "/path", "GITHUB_STEP_SUMMARY": s.Dir + "/summary",
		"COMMENT_TOKEN": "token", "CI_API_V4_URL": url, "CI_MERGE_REQUEST_PROJECT_ID": "7", "CI_MERGE_REQUEST_IID": "8",
	} {
		s.Setenv(name, value)
	}
	// Both hosts check out a commit, not a branch, and GitHub's clone is shallow.
	checkOut := func(files harness.Files) func(script string) *harness.Result {
		s.Setenv("CI_MERGE_REQUEST_DIFF_BASE_SHA", s.push(nil))
		s.push(files)
		clone := t.TempDir()
		s.git("clone", "-q", "--depth", "2", "file://"+work, clone)
		s.git("-C", clone, "checkout", "-q", "--detach")
		return func(script string) *harness.Result {
			return s.Exec("bash", "-e", "-c", "cd '"+clone+"'\n"+scripts[script])
		}
	}

	run := checkOut(harness.Files{"stores/new.yaml": diffedObject("ConfigMap", "new", "data: {k: $(vars.currency)}")})
	run("Install Keelson").WantExit(0)
	for _, script := range []string{"Validate every cluster", "validate"} {
		run(script).WantExit(0).WantOutput("0 faults")
	}
	for _, script := range []string{"Look for newer charts", "outdated"} {
		run(script).WantExit(1).WantOutput("2.0.0")
	}
	run("Show what changes").WantExit(0)
	run("diff").WantExit(0)
	summary := s.Read(s.Dir + "/summary")
	if note := <-notes; note != "token "+summary || !strings.Contains(summary, "in stores/new.yaml on store-001, store-002") {
		t.Errorf("the summary is\n%s\nand the note\n%s", summary, note)
	}

	run = checkOut(harness.Files{"stores/new.yaml": diffedObject("ConfigMap", "new", "data: {k: $(vars.unset)}")})
	for _, script := range []string{"Validate every cluster", "validate", "diff"} {
		run(script).WantExit(1).WantOutput("vars.unset")
	}
	run("Show what changes").WantExit(1)
}
