package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"keelson.io/keelson/cmd/internal/harness"
	"keelson.io/keelson/deploy/gitserver"
	"keelson.io/keelson/deploy/toolbox"
	"keelson.io/keelson/sync/fleet"
)

// fleetDiffOf commits files, and checks what fleet diff says of that commit, as "Action object-or-path [clusters] marks".
func (s *gitScene) fleetDiffOf(files harness.Files, exit int, want ...string) *harness.Result {
	s.t.Helper()
	s.push(files)
	var changes []fleet.Change
	result := s.Keelson("fleet", "diff", "--git-url", s.repo.Work, "HEAD~1", "-o", "json").WantExit(exit).JSON(&changes)
	var got []string
	for _, c := range changes {
		line := strings.Join(strings.Fields(fmt.Sprint(c.Action, " ", c.Path, " ", c.Object, " ", c.Clusters)), " ")
		if c.Held != "" {
			line += " held"
		}
		if c.Kept != "" {
			line += " kept"
		}
		got = append(got, strings.ReplaceAll(line, s.Namespace+"/", ""))
	}
	wantSameChanges(s.t, "fleet diff", want, got)
	return result
}

func TestFleetDiffSeesInsideCharts(t *testing.T) {
	s := newGitScene(t, gitserver.Options{})
	cm := func(name, value string) string { return diffedObject("ConfigMap", name, "data: {k: '"+value+"'}") }
	const kept = "{apiVersion: v1, kind: ConfigMap, metadata: {name: kept, annotations: {helm.sh/resource-policy: keep}}}"
	web := func(values string) string { return diffedHelmChart("web", "./charts/web", values) }
	s.push(harness.Files{
		"keelson.yaml":          "substitute: [web.yaml]\nclusters: [{name: a, variables: {size: s}}, {name: b, variables: {size: l}}]",
		"web.yaml":              web("set: {size: $(vars.size)}"),
		"charts/web/Chart.yaml": "{apiVersion: v2, name: web, version: 1.0.0}", "charts/web/values.yaml": "size: s",
		"charts/web/templates/a.yaml":      cm("web", "one"),
		"charts/web/templates/secret.yaml": diffedObject("Secret", "web", "stringData: {password: 'hunter2-{{ .Values.size }}'}"),
		"charts/web/templates/claim.yaml":  diffedObject("PersistentVolumeClaim", "data", ""),
		"charts/web/templates/kept.yaml":   kept,
		"random.yaml":                      diffedHelmChart("random", "./charts/random", ""),
		"charts/random/Chart.yaml":         "{apiVersion: v2, name: random, version: 1.0.0}",
		"charts/random/templates/a.yaml":   cm("random", "{{ randAlphaNum 20 }}"),
	})
	s.fleetDiffOf(harness.Files{"README.md": "words"}, 0)
	s.fleetDiffOf(harness.Files{"charts/web/templates/a.yaml": cm("web", `{{ eq .Values.size "l" | ternary "two" "one" }}`)}, 1,
		"Changed web.yaml ConfigMap/web [b]").WantOutput(`+  k: two`, `"helmChart": "$NS/web"`)
	s.fleetDiffOf(harness.Files{"charts/web/templates/b.yaml": `{{ if eq .Values.size "s" }}{{ fail "too small" }}{{ end }}`}, 2,
		"Broken web.yaml [a]").WantOutput("too small")
	s.fleetDiffOf(harness.Files{"charts/web/templates/b.yaml": ""}, 1, "Unrendered web.yaml HelmChart/web [a]")
	s.fleetDiffOf(harness.Files{"web.yaml": ""}, 1,
		"Removed web.yaml HelmChart/web [a]", "Removed web.yaml HelmChart/web [b]",
		"Removed web.yaml ConfigMap/kept [a b] kept",
		"Removed web.yaml ConfigMap/web [a]", "Removed web.yaml ConfigMap/web [b]",
		"Removed web.yaml PersistentVolumeClaim/data [a b] held",
		"Removed web.yaml Secret/web [a b]").WantNoOutput("hunter2")

	t.Log("a chart from a repository")
	url := servePlain(t, newEchoRepo(s.Scene, "1.0.0", "1.1.0")).URL
	echo := func(version string) string {
		return diffedHelmChart("echo", "echo", "repo: "+url+"\n  version: "+version)
	}
	s.push(harness.Files{"echo.yaml": echo("1.0.0")})
	s.push(harness.Files{"echo.yaml": echo("1.1.0")})
	diff := []string{"fleet", "diff", "--git-url", s.repo.Work, "HEAD~1"}
	s.Keelson(append(diff, "--no-fetch")...).WantExit(1).WantOutput("Unrendered HelmChart/$NS/echo in echo.yaml on a, b",
		"1 chart not rendered")
	s.Keelson(diff...).WantExit(1).WantOutput("of HelmChart $NS/echo in echo.yaml on a, b")
	s.fleetDiffOf(harness.Files{"echo.yaml": echo("1.2.0")}, 2, "Broken echo.yaml [a b]", "Changed echo.yaml HelmChart/echo [a b]")
}

func TestFleetDiffNeedsNoKeyNorBranch(t *testing.T) {
	s := newGitScene(t, gitserver.Options{})
	work := s.repo.Work
	sealedWriter(s.Scene)(work+"/secret.yaml", diffedObject("Secret", "db", "stringData: {user: admin, password: hunter2}"))
	first := s.push(harness.Files{"keelson.yaml": "clusters: [{name: a}]"})
	s.Setenv("SOPS_AGE_KEY_FILE", s.Dir+"/age.txt")
	s.Tool(toolbox.Sops, "set", work+"/secret.yaml", `["stringData"]["password"]`, `"hunter3"`).WantExit(0)
	s.push(nil)
	s.push(nil)
	s.Keelson("fleet", "diff", first[:7]).WantExit(1).WantOutput("*** (changed)").WantNoOutput("hunter")

	for _, name := range []string{"KEELSON_AGE_KEY_FILE", "SOPS_AGE_KEY_FILE", "KEELSON_GIT_REF"} {
		s.Unsetenv(name)
	}
	s.git("checkout", "-q", "--detach")
	s.Setenv("KEELSON_GIT_URL", work)
	s.Keelson("fleet", "diff", first[:5]).WantExit(2).WantOutput("Broken secret.yaml on a")
	s.Keelson("fleet", "diff", first[:7], "--no-decrypt").WantExit(1).
		WantOutput("Encrypted secret.yaml on a\n    changed stringData.password\nChanged Secret/$NS/db").WantNoOutput("stringData.user", "ENC[")
	s.Keelson("fleet", "diff", "HEAD~9").WantExit(2).WantOutput("if the clone is shallow")

	t.Log("an edit of a clear value breaks the MAC")
	sealed, err := os.ReadFile(work + "/secret.yaml")
	if err == nil {
		err = os.WriteFile(work+"/secret.yaml", []byte(strings.Replace(string(sealed), "name: db", "name: renamed", 1)), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	s.git("commit", "-qam", "edit by hand")
	s.Keelson("fleet", "diff", "HEAD~1", "--no-decrypt").WantExit(2).WantOutput("Broken secret.yaml on a", "edited without sops")
}
