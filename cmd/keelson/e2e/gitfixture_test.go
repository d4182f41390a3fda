package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"keelson.io/keelson/cmd/internal/harness"
	"keelson.io/keelson/deploy/gitserver"
)

// gitScene is a scene whose source is a repository on a real git server.
type gitScene struct {
	*harness.Scene
	t      *testing.T
	server *gitserver.Server
	repo   *gitserver.Repo
}

func newGitScene(t *testing.T, options gitserver.Options) *gitScene {
	s := &gitScene{Scene: harness.New(t), t: t}
	options.Dir = t.TempDir()
	var err error
	s.server, err = gitserver.Start(options)
	s.Must(err)
	t.Cleanup(s.server.Close)
	s.repo = s.newRepo("config")
	s.follow(s.Scene)
	return s
}

// follow points a server at the repository.
func (s *gitScene) follow(server *harness.Scene) {
	server.Unsetenv("KEELSON_MANIFESTS_DIR")
	server.Setenv("KEELSON_SYSTEM_NAMESPACE", "$NS")
	server.Setenv("KEELSON_GIT_URL", s.repo.URL)
	server.Setenv("KEELSON_GIT_REF", "main")
	server.Setenv("KEELSON_GIT_INTERVAL", "250ms")
	if s.server.CAFile != "" {
		server.Setenv("KEELSON_GIT_CA_FILE", s.server.CAFile)
		server.Setenv("KEELSON_GIT_TOKEN_FILE", s.server.TokenFile)
	}
}

func (s *gitScene) newRepo(name string) *gitserver.Repo {
	repo, err := s.server.NewRepo(name)
	s.Must(err)
	return repo
}

func (s *gitScene) git(args ...string) string {
	s.t.Helper()
	out, err := s.repo.Git(args...)
	s.Must(err)
	return out
}

// push commits files, of which an empty one is removed, and gives the hash.
func (s *gitScene) push(files harness.Files) string {
	s.t.Helper()
	return s.pushTo(s.repo, files)
}

func (s *gitScene) pushTo(repo *gitserver.Repo, files harness.Files) string {
	s.t.Helper()
	for name, text := range files {
		if path := filepath.Join(repo.Work, name); text == "" {
			s.Must(os.Remove(path))
		} else {
			s.Write(path, text)
		}
	}
	hash, err := repo.Commit("change", nil)
	s.Must(err)
	return hash
}

func gitHelmChart(name, chart, more string) string {
	return fmt.Sprintf("apiVersion: helm.cattle.io/v1\nkind: HelmChart\nmetadata: {name: %s, namespace: $NS}\n"+
		"spec:\n  chart: https://%%{KUBERNETES_API}%%/static/%s\n%s", name, chart, more)
}

func (s *gitScene) waitValue(name, want string) {
	s.t.Helper()
	s.WaitField("configmap", name, "{.data.k}", want)
}

// waitRecord waits for a record of a kind for which the template gives text
// that holds want.
func (s *gitScene) waitRecord(kind, template, want string) {
	s.t.Helper()
	s.Eventually(func() error {
		var got []string
		for _, record := range s.Records(kind) {
			got = append(got, s.FieldOf(&record, template))
			if strings.Contains(got[len(got)-1], want) {
				return nil
			}
		}
		return fmt.Errorf("the %s records have %q, want %q", kind, got, want)
	})
}

// waitSource waits for the source to be at a commit, with an error that starts so.
func (s *gitScene) waitSource(commit, fault string) {
	s.t.Helper()
	if fault == "" {
		s.waitRecord("source", "{.status.revision} [{.status.error}]", commit+" []")
		return
	}
	s.waitRecord("source", "{.status.error}", fault)
	s.waitRecord("source", "{.status.revision}", commit)
}

// waitPolls lets the daemon ask the git server that many more times.
func (s *gitScene) waitPolls(n int64) {
	s.t.Helper()
	want := s.server.Counts().Requests + n
	s.Eventually(func() error {
		if got := s.server.Counts().Requests; got < want {
			return fmt.Errorf("the git server has had %d requests, want %d", got, want)
		}
		return nil
	})
}

// wantEnforced edits a ConfigMap by hand, and waits for it to be put back.
func (s *gitScene) wantEnforced(name, value string) {
	s.t.Helper()
	s.WantField("configmap", name, "{.data.k}", value)
	s.Patch("configmap", name, `{data: {k: by hand}}`)
	s.waitValue(name, value)
}

// logAfterStart gives the lines of a log beside the two with which every start begins.
func logAfterStart(daemon *harness.Daemon) []string {
	return slices.DeleteFunc(slices.Collect(strings.Lines(daemon.Log())), func(line string) bool {
		return strings.Contains(line, `"version":`) || strings.Contains(line, `"context":`)
	})
}
