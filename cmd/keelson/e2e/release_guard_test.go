package e2e

import (
	"fmt"
	"strings"
	"testing"

	"keelson.io/keelson/cmd/internal/harness"
	"keelson.io/keelson/sync/api"
)

func TestGuardKeepsAReleaseThatItsHelmChartNeverHad(t *testing.T) {
	s := harness.New(t)
	chart := echoChart(s, "1.0.0", nil)
	specs := map[string]string{"ignored": "", "mistyped": "chart: nowhere"}
	for name, spec := range specs {
		s.Helm3("install", name, chart.Path, "-n", "$NS").WantExit(0)
		s.Apply(flowChart(name, api.ClaimAnnotation+": $NS", spec))
	}
	s.Patch("configmap", "ignored", "{data: {values: by-hand}}")
	s.Apply(flowChart("shared", api.ClaimAnnotation+": $NS", "chartContent: "+chart.Base64()))
	s.Keelson("sync", "--drift=correct").WantExit(1)
	s.WantField("configmap", "ignored", "{.data.values}", "by-hand")

	s.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NS-other}}")
	s.Apply(strings.Replace(flowChart("shared", api.ClaimAnnotation+": another", "chart: echo, targetNamespace: $NS"), "$NS", "$NS-other", 1))
	names := []string{"ignored", "mistyped", "shared"}
	for _, name := range names {
		s.Delete("helmchart", name)
	}
	s.Keelson("sync").WantExit(0)
	for _, name := range names {
		s.WantGone("helmchart", name)
		s.WantHistory(name, "deployed")
		s.WantExists("configmap", name)
	}
}

func TestGuardLendsNoRightsToAChartFromBeforeAccountsWereRequired(t *testing.T) {
	s := harness.New(t)
	chart := echoChart(s, "1.0.0", harness.Files{"templates/hook.yaml": releaseMarker("farewell", "pre-delete")})
	s.Apply(flowChart("web", api.ClaimAnnotation+": $NS", "chartContent: "+chart.Base64()))
	s.Keelson("sync").WantExit(0)

	s.Patch("configmap", "web", "{data: {values: by-hand}}")
	s.Keelson("sync", "--drift=correct", "--require-service-account").WantExit(1).WantOutput("must name a service account")
	s.WantField("configmap", "web", "{.data.values}", "by-hand")
	s.Delete("helmchart", "web")
	s.Keelson("sync", "--require-service-account").WantExit(0)
	s.WantGone("helmchart", "web")
	s.WantGone("configmap", "farewell")
	s.WantHistory("web", "deployed")
}

func TestGuardKeepsTheAccountOfAJobThatUninstalls(t *testing.T) {
	s := harness.New(t)
	node := newLocalKubelet(t, s)
	s.Apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: tenant}}")
	grantTenant(s, "configmaps, secrets, persistentvolumeclaims, services")
	s.Apply(flowChart("web", api.ClaimAnnotation+": $NS, keelson.io/service-account: tenant",
		"chartContent: "+echoChart(s, "1.0.0", nil).Base64()))
	s.Keelson("sync", "--require-service-account").WantExit(0)

	s.Patch("helmchart", "web", "{metadata: {annotations: {keelson.io/service-account: null}}}")
	s.Delete("helmchart", "web")
	s.Run(append(jobFlags(s), "--require-service-account")...)
	pod := node.next("web")
	s.WantField("pod", pod.Name, "{.spec.serviceAccountName}", "tenant")
	s.WantGone("clusterrolebinding", "keelson-job:$NS:web")
	pod.run().WantExit(0)
	s.WaitGone("helmchart", "web")
}

func TestGuardUninstallHidesSecretsAndTakesANewAccount(t *testing.T) {
	s := harness.New(t)
	chart := echoChart(s, "1.0.0", harness.Files{"templates/hook.yaml": `
		apiVersion: v1
		kind: ConfigMap
		metadata: {name: farewell, annotations: {helm.sh/hook: pre-delete}, labels: {a: "{{ .Values.password }}"}}`})
	grantTenant(s, "configmaps, secrets")
	s.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: values}, stringData: {v: "password: hunter2 hunter2"}}`)
	s.Apply(flowChart("web", api.ClaimAnnotation+": $NS, keelson.io/service-account: tenant",
		fmt.Sprintf("chartContent: %s, valuesSecrets: [{name: values, keys: [v]}]", chart.Base64())))
	s.Keelson("sync").WantExit(0)
	s.Delete("helmchart", "web")
	s.SyncWithoutDiff("a hook fails, and diff runs no hooks").WantExit(1).WantOutput("uninstall failed").WantNoOutput("hunter2")

	s.Patch("helmchart", "web", `{metadata: {annotations: {keelson.io/service-account: nobody, keelson.io/skip-hooks: "true"}}}`)
	s.Keelson("sync").WantExit(1).WantOutput("system:serviceaccount:$NS:nobody")
	s.Patch("helmchart", "web", "{metadata: {annotations: {keelson.io/service-account: tenant}}}")
	s.Keelson("sync").WantExit(0)
	s.WantHistory("web")
}
