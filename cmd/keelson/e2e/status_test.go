package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"keelson.io/keelson/cmd/internal/harness"
	"keelson.io/keelson/sync/status"
)

func statusPodReady(s *harness.Scene, app, ready string) {
	troublePodStatus(app, "Running", "restartCount: 0")(s)
	s.Patch("pod", s.List("pod", "app="+app)[0].GetName(), "status: {conditions: [{type: Ready, status: '"+ready+"'}]}", "status")
}

func TestStatusWithNoDaemon(t *testing.T) {
	s := harness.New(t)
	s.Keelson("status").WantExit(1).WantOutput("has no record of a Keelson named")

	chart := s.Chart("web", "1.2.3", harness.Files{
		"templates/all.yaml": troubleDeployment("web", troubleUnscheduled),
		"values.yaml":        "{colour: blue, size: 0, db: {key: none}}",
	})
	s.Apply("{apiVersion: v1, kind: Secret, metadata: {name: web}, stringData: {values.yaml: 'db: {key: " + troubleSecret + "}'}}")
	s.Write("web.yaml", flowChart("web", "",
		"chartContent: "+chart.Base64()+", values: {colour: red, size: 1}, valuesSecrets: [{name: web, keys: [values.yaml]}]"))
	s.Write("site/web-config.yaml",
		"{apiVersion: helm.cattle.io/v1, kind: HelmChartConfig, metadata: {name: web, namespace: $NS}, spec: {valuesContent: 'size: 2'}}")
	s.Keelson("sync").WantExit(0).WantNoOutput("\x1b")

	watch := s.Start(harness.Binary(t), "status", "--watch", "-o", "json")
	watched := func(summary string) {
		s.Eventually(func() error {
			lines := strings.Split(strings.TrimSpace(watch.Stdout()), "\n")
			var report status.Report
			if err := json.Unmarshal([]byte(lines[len(lines)-1]), &report); err != nil || report.Summary != summary {
				return fmt.Errorf("the last report says %q, want %q: %w", report.Summary, summary, err)
			}
			return nil
		})
	}
	watched("2 files, 1 release: 2 unready, 1 ready")

	t.Log("the records still say unready, and status knows better")
	s.WantNoWrites(func() {
		statusPodReady(s, "web", "True")
		watched("2 files, 1 release: 3 ready")
		watch.Stop()
		s.Keelson("doctor").WantExit(0).WantOutput("workloads").WantNoOutput("problem", "skipped")
	})
	detail := s.Keelson("status", "web.yaml").WantExit(0).WantNoOutput(troubleSecret)
	for _, want := range []string{
		`File web.yaml: ready`, `Deployment $NS/web`, `installed web 1.2.3 as revision 1`, `1 .* deployed +web 1.2.3 +by keelson`,
		`colour +web.yaml: HelmChart web values`,
		`size +site/web-config.yaml: HelmChartConfig web valuesContent`, `db.key +Secret web key values.yaml`,
	} {
		if !regexp.MustCompile(s.Expand(want)).MatchString(detail.Stdout) {
			t.Errorf("no %q in:\n%s", want, detail.Stdout)
		}
	}
	s.Keelson("status", "nothing").WantExit(2).WantOutput(`no file or HelmChart is named "nothing"`)

	t.Log("the records say ready, and status knows better")
	s.Keelson("sync", "--wait").WantExit(0)
	statusPodReady(s, "web", "False")
	s.WaitField("deployment", "web", "{.status.unavailableReplicas}", "1")
	s.Keelson("status").WantExit(1).WantOutput("not healthy", "HelmChart $NS/web (web.yaml): Deployment $NS/web")
}

// statusTerminal gives the lines that a terminal ends up showing. It knows
// the few codes that sync sends.
func statusTerminal(output string) []string {
	var lines []string
	for line := range strings.SplitSeq(regexp.MustCompile("\x1b\\[[0-9]*m").ReplaceAllString(output, ""), "\r\n") {
		parts := strings.Split(line, "\r\x1b[K")
		lines = append(lines, parts[len(parts)-1])
	}
	return lines
}

func TestSyncShowsProgressOnATerminal(t *testing.T) {
	s := harness.New(t)
	s.Setenv("TERM", "xterm")
	s.Setenv("SHELL", "/bin/sh")
	s.Write("web.yaml", troubleDeployment("web", troubleUnscheduled))
	// util-linux's script provides the terminal.
	sync := s.Start("script", "--quiet", "--return", "--command", harness.Binary(t)+" sync --wait", os.DevNull)
	shows := func(text string) {
		s.Eventually(func() error {
			if lines := statusTerminal(sync.Stdout()); !strings.Contains(lines[len(lines)-1], text) {
				return fmt.Errorf("the terminal shows %q", lines)
			}
			return nil
		})
	}
	shows("0 of 1 done; manifests:web.yaml: Deployment")
	s.Write("later.yaml", troubleMap("later", ""))
	shows("1 of 2 done")
	statusPodReady(s, "web", "True")
	shown := strings.Join(statusTerminal(sync.Wait().WantExit(0).Stdout), "\n")
	if strings.Contains(shown, " done") || !strings.Contains(shown, "INF created ConfigMap") ||
		!strings.Contains(shown, "\n2 files, 0 charts: 2 applied\n") {
		t.Errorf("the terminal is left with:\n%s", shown)
	}
}

func TestATerminalGetsMessagesWrappedAtWords(t *testing.T) {
	s := harness.New(t)
	s.Setenv("TERM", "xterm")
	s.Setenv("SHELL", "/bin/sh")
	s.Write("bad.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: Not A Name}\n")
	// The log is left out of the sync, as its lines stay whole.
	for command, exit := range map[string]int{"validate": 1, "sync 2>/dev/null": 1, "rollback web the-last-one": 2} {
		script := "stty cols 50; " + harness.Binary(t) + " " + command
		output := s.Exec("script", "--quiet", "--return", "--command", script, os.DevNull).WantExit(exit).Stdout
		lines := strings.Split(strings.TrimSpace(output), "\r\n")
		unwrapped := func(line string) bool { return len(line) >= 50 && len(strings.Fields(line)) > 1 }
		if len(lines) < 2 || slices.ContainsFunc(lines, unwrapped) {
			t.Errorf("keelson %s wrote\n%s\nwant several lines of fewer than 50 columns", command, output)
		}
	}
}
