package e2e

import (
	"testing"

	"keelson.io/keelson/cmd/internal/harness"
	"keelson.io/keelson/deploy/gitserver"
)

func TestDiffOfAWorkingCopyShowsWhatThePushDoes(t *testing.T) {
	s := newGitScene(t, gitserver.Options{})
	cm := func(name, value string) string { return diffedObject("ConfigMap", name, "data: {k: "+value+"}") }
	s.Setenv("KEELSON_GIT_PATH", "site")
	s.push(harness.Files{
		".gitignore": "local.yaml\n", "site/edited.yaml": cm("edited", "a"), "site/gone.yaml": cm("gone", "a"), "site/same.yaml": cm("same", "a"),
		"site/web.yaml":                    diffedHelmChart("web", "./charts/web", ""),
		"site/charts/web/Chart.yaml":       "{apiVersion: v2, name: web, version: 1.0.0}",
		"site/charts/web/templates/a.yaml": cm("web", "a"),
	})
	s.Keelson("sync").WantExit(0)

	// A laptop knows the cluster and the working copy, and has none of the server's settings.
	laptop, work := s.Peer(), s.repo.Work
	laptop.Unsetenv("KEELSON_MANIFESTS_DIR")
	laptop.Setenv("KEELSON_SYSTEM_NAMESPACE", "$NS")
	laptop.Keelson("diff", work).WantExit(0).WantOutput("nothing would change")
	laptop.Keelson("diff", laptop.Dir).WantExit(2).WantOutput("not in a git working copy")
	laptop.Keelson("diff", work, "--source", "other").WantExit(2).WantOutput(`no repository named "other"`)

	s.Remove(work + "/site/gone.yaml")
	s.Write(work+"/site/edited.yaml", cm("edited", "b"))
	s.Write(work+"/site/new.yaml", cm("new", "b"))
	s.Write(work+"/site/local.yaml", cm("ignored", "b"))
	s.Write(work+"/site/charts/web/templates/a.yaml", cm("web", "b"))
	want := []string{"create ConfigMap new", "delete ConfigMap gone", "update ConfigMap edited", "update ConfigMap web"}
	for how, c := range map[string]struct {
		where *harness.Scene
		args  []string
	}{
		"as the argument":     {laptop, []string{work}},
		"as the directory":    {laptop, []string{"--manifests-dir", work + "/site"}},
		"with the git source": {s.Scene, []string{work + "/site"}},
	} {
		_, _, got := diffReport(c.where, 1, c.args...)
		wantSameChanges(t, how, want, got)
	}
	laptop.Keelson("diff", "--manifests-dir", work+"/site", "--as-directory").WantOutput("ignored").WantNoOutput("delete ConfigMap")
	laptop.Keelson("diff", work, "--summary").WantExit(1).WantOutput("gone.yaml: 1 to delete\n  delete ConfigMap $NS/gone").WantNoOutput("@@")
	laptop.Keelson("diff", work, "--summary", "-o", "json").WantExit(1).WantOutput(`"edited"`).WantNoOutput("@@")
	laptop.Keelson("diff", work, "-o", "markdown").WantExit(1).WantOutput("### keelson diff: 1 to create, 2 to update", "\n+  k: b\n")

	s.push(nil)
	wantSameChanges(t, "the push", want, changesMadeBy(s.Scene, func() { s.Keelson("sync").WantExit(0) }))
}
