package e2e

import (
	"fmt"
	"testing"

	"keelson.io/keelson/cmd/internal/harness"
	"keelson.io/keelson/sync/api"
)

func TestStuckReleasesHoldUpNoOther(t *testing.T) {
	// The chart loop works on eight at a time.
	const each = 5
	r := newReleaseScene(t)
	silent := silentServer(t, r.Scene)
	hook := func(i int, timeout, behave string) helmChartFields {
		name := fmt.Sprint("hook", i)
		return helmChartFields{name: name, spec: "timeout: " + timeout, values: releaseObjects(releaseJob(name, "pre-install", behave))}
	}
	repo := func(i int, timeout string) helmChartFields {
		return helmChartFields{name: fmt.Sprint("repo", i), spec: fmt.Sprintf("chart: a, repo: 'http://%s/%d', timeout: %s", silent, i, timeout)}
	}
	for i := range each {
		r.applyCharts(hook(i, "1h", "hang"), repo(i, "1h"))
	}
	r.Run()
	for i := range each {
		r.WaitExists("job", fmt.Sprint("hook", i))
		r.waitState(fmt.Sprint("hook", i), api.Applying, "install under way")
	}
	r.writeCharts(helmChartFields{name: "good"})
	r.waitApplied("good", 1)

	// A newer spec, an annotation or a deletion ends the wait.
	skipping := hook(2, "1h", "hang")
	skipping.annotations = api.SkipHooksAnnotation + ": 'true'"
	r.applyCharts(hook(0, "1h", "succeed"), hook(1, "1s", "hang"), skipping,
		hook(3, "1h", "fail"), helmChartFields{name: "repo0"}, repo(1, "1s"))
	r.Delete("helmchart", "hook4")
	r.Delete("helmchart", "repo2")
	r.WaitHistory("hook0", "failed", "deployed")
	r.waitState("hook1", api.Failed, "pre-install hook", "Job $NS/hook1", "not finished after 1s")
	r.waitApplied("hook2", 1)
	r.waitState("hook3", api.Failed, "Job $NS/hook3", "it failed")
	r.WantGone("cm", "hook3")
	r.WaitGone("helmchart", "hook4")
	r.waitApplied("repo0", 1)
	r.waitState("repo1", api.Failed, "did not deliver it in 1s")
	r.WaitGone("helmchart", "repo2")
}

func TestReleaseOutlivesADeadWebhookAndAFailedHook(t *testing.T) {
	r := newReleaseScene(t)
	r.applyCharts(helmChartFields{name: "web"}, helmChartFields{name: "slow"}, helmChartFields{
		name:   "leaving",
		values: releaseObjects(releaseJob("bye", "pre-delete", "fail")),
	})
	addDeadWebhook(t, r.Scene, 1)
	r.Run()
	for _, name := range []string{"web", "slow", "leaving"} {
		r.waitApplied(name, 1)
	}
	nothingLost := r.guardData("web", "slow")
	r.applyCharts(helmChartFields{
		name:   "web",
		values: releaseObjects("{apiVersion: v1, kind: ConfigMap, metadata: {name: checked, labels: {stuck: 'yes'}}}"),
	},
		helmChartFields{
			name:   "slow",
			spec:   "timeout: 1s, failurePolicy: abort",
			values: "word: new, " + releaseObjects(releaseJob("slow", "pre-upgrade", "hang")),
		})
	r.Delete("helmchart", "leaving")

	r.waitState("web", api.Failed, "ConfigMap $NS/checked", "dead.keelson.test")
	r.Delete("validatingwebhookconfiguration", "$NS")
	r.WaitHistory("web", "superseded", "deployed")
	r.waitState("slow", api.Failed, "not finished after 1s", "failurePolicy is abort")
	r.WantHistory("slow", "deployed", "failed")
	r.wantWord("slow", "default")
	nothingLost()

	r.waitState("leaving", api.Failed, "uninstall failed", "Job $NS/bye", api.SkipHooksAnnotation)
	r.WantExists("cm", "leaving")
	r.Patch("helmchart", "leaving", "metadata: {annotations: {keelson.io/skip-hooks: 'true'}}")
	r.WaitGone("helmchart", "leaving")
	r.WantGone("cm", "leaving")
}

func TestReleaseTemplatesThatRunAwayAreEnded(t *testing.T) {
	r := newReleaseScene(t)
	run := func(name, template, timeout, want string) {
		t.Helper()
		r.writeCharts(helmChartFields{
			name:  name,
			chart: r.Chart(name, "1.0.0", harness.Files{"values.yaml": "self: '{{ tpl .Values.self . }}'", "templates/a.yaml": template}),
		})
		r.Keelson("sync", "--render-timeout", timeout).WantExit(1)
		r.wantState(name, api.Failed, want)
		r.WantHistory(name)
		r.Write(name+".yaml.skip", "")
		r.Patch("helmchart", name, "metadata: {annotations: {keelson.io/suspend: 'true'}}")
	}
	run("loop", "{{ range until 9999 }}{{ range until 9999 }}{{ range until 9999 }}{{ end }}{{ end }}{{ end }}",
		"1s", "longer than the limit of 1s")
	r.writeCharts(helmChartFields{name: "good"})
	run("memory", `{{ repeat 2000000000 "x" | len }}`, "5m", "memory")
	r.wantState("good", api.Applied)
	run("recursion", "{{ tpl .Values.self . }}", "5m", "itself")
}
