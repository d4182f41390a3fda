package e2e

import (
	"fmt"
	"strings"
	"testing"

	"keelson.io/keelson/cmd/internal/harness"
	"keelson.io/keelson/deploy/throwaway"
	"keelson.io/keelson/sync/status"
)

// waitStatusSays waits until keelson status exits so, and says all of the texts.
func waitStatusSays(s *harness.Scene, exit int, texts ...string) {
	s.Eventually(func() error {
		result := s.Keelson("status", "--all")
		for _, text := range texts {
			if !strings.Contains(result.Stdout, s.Expand(text)) {
				return fmt.Errorf("status lacks %q:\n%s", text, result.Stdout)
			}
		}
		if result.Exit != exit {
			return fmt.Errorf("status exits %d, want %d:\n%s", result.Exit, exit, result.Stdout)
		}
		return nil
	})
}

func TestADaemonOutlivesItsClustersData(t *testing.T) {
	s := harness.NewPrivate(t, throwaway.Options{Bare: true})
	url := s.Chart("app", "1.0.0", harness.Files{"templates/a.yaml": cm("of-chart", "{{ .Values.value }}")}).Publish()
	write := func(value string) {
		s.Write("a.yaml", cm("a", value))
		s.Write("chart.yaml", "apiVersion: helm.cattle.io/v1\nkind: HelmChart\nmetadata: {name: app, namespace: $NS}\n"+
			"spec: {chart: '"+url+"', set: {value: "+value+"}}\n")
	}
	converged := func(value string) status.Report {
		s.WaitField("cm", "a", "{.data.k}", value)
		s.WaitField("cm", "of-chart", "{.data.k}", value)
		waitStatusSays(s, 0, "last checked against the cluster")
		var report status.Report
		s.Keelson("status", "-o", "json").JSON(&report)
		return report
	}
	s.Write("namespace.yaml", "apiVersion: v1\nkind: Namespace\nmetadata: {name: $NS}\n")
	write("old")
	s.Run(quickPrune)
	converged("old")

	t.Log("etcd is restored from a snapshot")
	snapshot := t.TempDir()
	s.Must(s.Cluster.SnapshotEtcd(snapshot))
	write("new")
	before := converged("new")
	s.Must(s.Cluster.RestoreEtcd(t.Context(), snapshot))
	if after := converged("new"); !after.Checked.After(before.Checked) {
		t.Errorf("the last check was at %s before the restore, and at %s after it", before.Checked, after.Checked)
	}

	t.Log("the cluster is made anew")
	s.Must(s.Cluster.RestoreEtcd(t.Context(), t.TempDir()))
	converged("new")

	t.Log("a dead webhook refuses every write, and status knows what no record says")
	dead := s.FreeAddress()
	webhook := func(policy string) string {
		return "apiVersion: admissionregistration.k8s.io/v1\nkind: ValidatingWebhookConfiguration\nmetadata: {name: all}\n" +
			"webhooks:\n- {name: all.keelson.test, sideEffects: None, admissionReviewVersions: [v1], failurePolicy: " + policy + ",\n" +
			"   clientConfig: {url: 'https://" + dead + "/'},\n" +
			"   rules: [{apiGroups: ['*'], apiVersions: ['*'], resources: ['*'], operations: [CREATE, UPDATE]}]}\n"
	}
	wedge := func(file string) {
		s.Write("hook.yaml", webhook("Fail"))
		s.Eventually(func() error {
			if s.Kubectl("create", "configmap", "probe", "--dry-run=server").Exit == 0 {
				return fmt.Errorf("the webhook is not in force")
			}
			return nil
		})
		s.Write(file+".yaml", cm(file, "1"))
		waitStatusSays(s, 1, file+".yaml", "all.keelson.test")
		s.Keelson("status", "a.yaml").WantExit(1).WantOutput("all.keelson.test")
	}
	wedge("b")
	s.Write("hook.yaml", webhook("Ignore"))
	s.WaitExists("cm", "b")
	waitStatusSays(s, 0)

	t.Log("the cure is to drop the webhook, in an edit that also adds an object")
	wedge("c")
	s.Write("hook.yaml", cm("d", "1"))
	s.WaitExists("cm", "d")
	s.WantGone("validatingwebhookconfiguration", "all")
}
