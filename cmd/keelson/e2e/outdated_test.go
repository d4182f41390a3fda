package e2e

import (
	"fmt"
	"testing"

	"keelson.io/keelson/cmd/internal/harness"
	"keelson.io/keelson/sync/preview"
)

func TestOutdatedAsksRepositoriesAndRegistries(t *testing.T) {
	s := harness.New(t)
	repo := newEchoRepo(s, "1.0.0", "1.4.0", "2.0.0", "3.0.0-rc.1")
	open, private := servePlain(t, repo).URL, servePlain(t, behindPassword(repo)).URL
	registry := "oci://" + startChartRegistry(t, s, nil) + "/charts"
	for _, version := range []string{"1.0.0", "1.1.0+up2", "2.0.0"} {
		chart := echoChart(s, version, nil)
		s.Helm4("push", chart.Path, registry, "--plain-http").WantExit(0)
		chart.Publish()
	}
	from := func(name, repo, version, more string) string {
		return diffedHelmChart(name, "echo", fmt.Sprintf("repo: '%s'\n  version: '%s'\n  %s", repo, version, more))
	}
	s.Keelson("outdated").WantExit(0).WantOutput("warning: ", "0 charts")
	s.Write("current.yaml", from("current", open, "2.0.0", "")+diffedHelmChart("archive", open+"/echo-1.0.0.tgz", ""))
	s.Keelson("outdated", s.ManifestsDir).WantExit(0).WantOutput("2 charts: 1 up to date, 1 not compared")

	s.Write("keelson.yaml", `
		substitute: [sites.yaml]
		targets: [{paths: range.yaml, clusters: c}]
		variables: [{set: {version: 1.0.0}}]
		clusters: [{name: a}, {name: b}, {name: c, variables: {version: 1.4.0}}]`)
	s.Write("sites.yaml", from("sites", open, "$(vars.version)", ""))
	s.Write("range.yaml", from("range", open, "1.x", ""))
	s.Write("others.yaml", diffedHelmChart("oci", registry+"/echo", "version: 1.0.0\n  plainHTTP: true")+
		diffedHelmChart("tag", registry+"/echo:1.1.0_up2", "plainHTTP: true")+
		from("folder", "https://%{KUBERNETES_API}%/static/charts", "1.0.0", "")+
		from("private", private, "1.4.0", "authSecret: {name: login}"))
	sealedWriter(s)("login.yaml", diffedObject("Secret", "login", "stringData: {username: user, password: hunter2}"))
	var report preview.Versions
	s.Keelson("outdated", "-o", "json").WantExit(1).WantNoOutput("hunter2").JSON(&report)
	var got []string
	for _, c := range report.Charts {
		got = append(got, fmt.Sprintf("%s %s [%s] [%s] %v", c.HelmChart[len(s.Namespace)+1:], c.Version, c.InRange, c.Beyond, c.Clusters))
	}
	wantSameChanges(t, "outdated", []string{
		"current 2.0.0 [] [] [a b c]", "archive  [] [] [a b c]",
		"oci 1.0.0 [1.1.0+up2] [2.0.0] [a b c]", "tag 1.1.0+up2 [] [2.0.0] [a b c]",
		"folder 1.0.0 [1.1.0+up2] [2.0.0] [a b c]", "private 1.4.0 [] [2.0.0] [a b c]",
		"range 1.x [1.4.0] [2.0.0] [c]",
		"sites 1.0.0 [1.4.0] [2.0.0] [a b]", "sites 1.4.0 [] [2.0.0] [c]",
	}, got)

	t.Log("what can't be asked is an error, and hides nothing else")
	s.Unsetenv("KEELSON_AGE_KEY_FILE")
	s.Write("broken.yaml", "a: [")
	s.Keelson("outdated", "--no-decrypt", "--cluster-name", "a").WantExit(2).
		WantOutput("$NS/sites", "others.yaml:", "without the credentials", "broken.yaml:1").WantNoOutput("$NS/range", "3.0.0", "login.yaml")
}
