package e2e

import (
	"fmt"
	"strings"
	"testing"

	"keelson.io/keelson/cmd/internal/harness"
	"keelson.io/keelson/sync/api"
)

func TestAReleaseIsFrozenWhileItsSourceIsUnreadable(t *testing.T) {
	r := newReleaseScene(t)
	r.Setenv("KEELSON_DRIFT", "correct")
	r.writeCharts(helmChartFields{name: "paused"}, helmChartFields{name: "active"}, helmChartFields{name: "deleted"})
	r.Keelson("sync").WantExit(0)
	r.Write("keelson.yaml", "suspend:\n  - paths: paused.yaml\n")
	r.Keelson("sync").WantExit(0)
	r.wantState("paused", api.Suspended)

	r.Patch("cm", "paused", "data: {word: edited}")
	r.Patch("cm", "active", "data: {word: edited}")
	r.Delete("helmchart", "deleted")
	r.Rename(r.Path("."), r.Dir+"/away")
	daemon := r.Run()
	// A reconcile that reports drift has already decided not to put it back.
	r.Eventually(func() error {
		if status, _ := r.status("paused"); len(status.Drift) == 0 {
			return fmt.Errorf("the suspended release reports no drift: %s, %s", status.State, status.Message)
		}
		return nil
	})
	r.wantState("paused", api.Suspended)
	r.waitState("active", api.Applied, "drift in ConfigMap")
	r.waitState("deleted", api.Waiting, "once its source can be read")
	r.wantWord("paused", "edited")
	r.wantWord("active", "edited")
	r.WantHistory("deleted", "deployed")

	r.Rename(r.Dir+"/away", r.Path("."))
	r.WaitField("cm", "active", "{.data.word}", "default")
	daemon.Stop()
	r.wantState("paused", api.Suspended)
	r.wantWord("paused", "edited")
	r.WantHistory("active", "deployed")
}

func TestDiffKnowsWhetherAJobCouldRun(t *testing.T) {
	r := newReleaseScene(t)
	r.writeCharts(helmChartFields{name: "web", annotations: api.HelmModeAnnotation + ": job"})
	const refusal = "a Job needs Keelson to run with --job-image"
	r.WantNoWrites(func() {
		r.Keelson("diff").WantExit(2).WantOutput(refusal).WantNoOutput("install release")
		r.Setenv("KEELSON_JOB_IMAGE", "keelson")
		r.Setenv("KEELSON_LISTEN", r.FreeAddress())
		r.Keelson("diff").WantExit(1).WantOutput("install release").WantNoOutput(refusal)
	})
	r.Unsetenv("KEELSON_JOB_IMAGE")
	r.Keelson("sync").WantExit(1).WantOutput(refusal)
}

func TestDiffSeesNoConflictWhenAHelmChartMoves(t *testing.T) {
	// The ClusterRole's name is the same wherever the release is.
	files := harness.Files{"templates/role.yaml": `
		apiVersion: rbac.authorization.k8s.io/v1
		kind: ClusterRole
		metadata: {name: "{{ .Values.role }}"}`}
	for _, row := range []struct {
		situation, namespace, target string
		wantReleases                 []string
	}{
		{"targetNamespace changes", "$NS", "$NS-new", []string{"uninstall $NS/web", "install $NS-new/web"}},
		{"the HelmChart moves, and its release with it", "$NS-new", "$NS-new", []string{"install $NS-new/web", "uninstall $NS/web"}},
		{"the HelmChart moves, and its release stays", "$NS-new", "$NS", nil},
	} {
		t.Run(row.situation, func(t *testing.T) {
			r := newReleaseScene(t)
			r.Setenv("KEELSON_ALLOW_DELETE", "true")
			r.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NS-new}}")
			web := helmChartFields{name: "web", chart: r.Chart("role", "1.0.0", files), values: "role: $NS"}
			r.writeCharts(web)
			r.Keelson("sync").WantExit(0)

			web.spec = "targetNamespace: " + row.target
			r.Write("web.yaml", strings.Replace(r.text(web), "namespace: $NS,", "namespace: "+row.namespace+",", 1))
			_, report, changes := diffReport(r.Scene, 1)
			var releases []string
			for _, chart := range report.Charts {
				if chart.Action != "" {
					releases = append(releases, strings.ReplaceAll(chart.Action+" "+chart.Release, r.Namespace, "$NS"))
				}
			}
			wantSameChanges(t, "releases", row.wantReleases, releases)

			before := r.UID("clusterrole", r.Namespace)
			r.Keelson("sync").WantExit(0)
			r.WantField("clusterrole", r.Namespace, `{.metadata.annotations.meta\.helm\.sh/release-namespace}`, r.Expand(row.target))
			announced := strings.Contains(fmt.Sprint(changes), "create ClusterRole")
			if madeAnew := r.UID("clusterrole", r.Namespace) != before; madeAnew != announced {
				t.Errorf("diff announced %q, and the ClusterRole was made anew: %t", changes, madeAnew)
			}
			diffReport(r.Scene, 0)
		})
	}
}

func TestAPasswordThatLooksLikeAnAliasIsNotShown(t *testing.T) {
	r := newReleaseScene(t)
	const password = "Kx93hunter2"
	r.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: values}, stringData: {v: 'password: "*` + password + `"'}}`)
	unquoted := harness.Files{"templates/a.yaml": `
		apiVersion: v1
		kind: Secret
		metadata: {name: a}
		stringData:
		  p: {{ .Values.password }}`}
	r.writeCharts(helmChartFields{name: "web", chart: r.Chart("a", "1.0.0", unquoted), spec: "valuesSecrets: [{name: values, keys: [v]}]"})

	r.Keelson("diff").WantExit(2).WantOutput("names no anchor").WantNoOutput(password)
	r.Keelson("sync", "--debug").WantExit(1).WantNoOutput(password)
	r.wantState("web", api.Failed, "names no anchor")
	stored := fmt.Sprint(r.Records("release"), r.Records("manifest"), r.List("events", ""), r.List("helmchart", ""))
	if strings.Contains(stored, password) {
		t.Errorf("the cluster holds the password: %s", stored)
	}
}
