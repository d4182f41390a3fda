package e2e

import (
	"fmt"
	"slices"
	"testing"

	"keelson.io/keelson/cmd/internal/harness"
	"keelson.io/keelson/deploy/throwaway"
	"keelson.io/keelson/sync/api"
)

func TestReleasesAreOrderedByReadiness(t *testing.T) {
	r := newReleaseScene(t)
	needs := func(names string) string { return fmt.Sprintf("%s: %q", api.DependsOnAnnotation, names) }
	db := func(behave string) helmChartFields {
		return helmChartFields{name: "db", values: releaseObjects(releaseWorkload("Deployment", "db", "db", behave, ""))}
	}
	web := helmChartFields{
		name:        "web",
		annotations: needs("db"),
		values:      releaseObjects("{apiVersion: v1, kind: ConfigMap, metadata: {name: lingers, finalizers: [example.com/wait]}}"),
	}
	r.applyCharts(db("fail"), web, helmChartFields{name: "lost", annotations: needs("nowhere")},
		helmChartFields{name: "hen", annotations: needs("egg")}, helmChartFields{name: "egg", annotations: needs("hen")})
	r.Run()
	r.waitApplied("db", 1)
	r.WaitField("helmchart", "db", harness.Condition("Ready", "reason"), "Failing")
	r.waitState("web", api.Waiting, "waiting for HelmChart $NS/db to be ready")
	r.waitState("lost", api.Waiting, "HelmChart $NS/nowhere, which doesn't exist")
	r.waitState("hen", api.Waiting, "cycle: HelmChart $NS/hen -> HelmChart $NS/egg -> HelmChart $NS/hen")
	r.WantHistory("web")

	r.applyCharts(db("succeed"))
	r.Kubectl("wait", "helmchart/web", "helmchart/db", "--for=condition=Ready", "--timeout=2m").WantExit(0)
	r.WantField("helmchart", "web", harness.Condition("Ready", "message"), "app 1.0.0, revision 1")

	// What a release depends on stays until the release's objects have really gone.
	r.Delete("helmchart", "web")
	r.Delete("helmchart", "db")
	r.WaitGone("cm", "web")
	r.waitState("web", api.Applying, "uninstall under way")
	r.waitState("db", api.Waiting, "HelmChart $NS/web")
	r.WantExists("deploy", "db")
	r.Patch("cm", "lingers", "metadata: {finalizers: null}")
	r.WaitGone("helmchart", "db")
	r.WantGone("deploy", "db")

	r.Delete("helmchart", "hen")
	r.Delete("helmchart", "egg")
	r.waitForgotten("hen")
	r.waitForgotten("egg")
}

func TestReleaseDriftNeedsNoRevision(t *testing.T) {
	r := newReleaseScene(t)
	hooks := func(name string) string {
		return releaseObjects(releaseMarker(name+"-hook", "pre-install,pre-upgrade,post-upgrade"))
	}
	correct := helmChartFields{name: "correct", annotations: api.DriftAnnotation + ": correct", values: hooks("correct")}
	r.writeCharts(helmChartFields{name: "warn", values: hooks("warn")}, correct)
	r.Run()
	r.waitApplied("warn", 1)
	r.waitApplied("correct", 1)

	r.Patch("cm", "warn", "data: {word: edited}")
	r.waitState("warn", api.Applied, "drift in ConfigMap $NS/warn", "data.word changed by person")
	r.wantWord("warn", "edited")
	r.Delete("svc", "warn")
	r.WaitField("helmchart", "warn", harness.Condition("Ready", "reason"), "Failing")
	r.Keelson("retry", "warn").WantExit(0)
	r.WaitField("helmchart", "warn", harness.Condition("Ready", "status"), "True")
	r.wantWord("warn", "default")
	r.WantExists("svc", "warn")

	r.Patch("cm", "correct", "data: {word: edited}")
	r.Delete("svc", "correct")
	r.WaitField("cm", "correct", "{.data.word}", "default")
	r.WaitExists("svc", "correct")
	for _, name := range []string{"warn", "correct"} {
		r.WantHistory(name, "deployed")
		if runs := r.count("patch", "configmaps", name+"-hook", 201); runs != 1 {
			t.Errorf("%s: its hook ran %d times, want once", name, runs)
		}
	}

	r.Keelson("suspend", "$NS/correct").WantExit(0)
	r.waitState("correct", api.Suspended)
	writes := r.WritesDuring(func() {
		correct.values += ", word: new"
		r.writeCharts(correct)
		r.WaitField("helmchart", "correct", "{.spec.values.word}", "new")
		r.Patch("cm", "correct", "data: {word: incident}")
		r.Eventually(func() error {
			if status, _ := r.status("correct"); len(status.Drift) == 0 {
				return fmt.Errorf("no drift is reported of %s", status.HelmChart)
			}
			return nil
		})
	})
	if slices.ContainsFunc(writes, func(q throwaway.Request) bool { return q.Resource == "configmaps" || q.Resource == "secrets" }) {
		t.Errorf("a suspended release was written to: %q", writes)
	}
	r.Keelson("resume", "$NS/correct").WantExit(0)
	r.waitApplied("correct", 2)
	r.wantWord("correct", "new")
}

func TestReleaseHasOneHelmChart(t *testing.T) {
	r := newReleaseScene(t)
	r.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NS-other}}")
	r.applyCharts(helmChartFields{name: "web", values: "word: first"})
	r.Run()
	r.waitApplied("web", 1)
	nothingLost := r.guardData("web")
	r.Apply(
		`{apiVersion: helm.cattle.io/v1, kind: HelmChart, metadata: {name: web, namespace: $NS-other,
		 annotations: {helmcharts.cattle.io/managed-by: $NS}},
		spec: {targetNamespace: $NS, values: {word: second}, chartContent: ` + r.app.Base64() + `}}`)
	r.WaitField("helmchart", "$NS-other/web", harness.Condition("Failed", "message"),
		"release $NS/web is wanted by HelmChart $NS/web too, which has it; rename or remove one of the two")
	r.wantWord("web", "first")

	r.Delete("helmchart", "web")
	r.WaitHistory("web", "superseded", "deployed")
	r.wantWord("web", "second")
	nothingLost()
}
