package e2e

import (
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"keelson.io/keelson/cmd/internal/harness"
	"keelson.io/keelson/deploy/throwaway"
)

var stallFor = flag.Duration("stall", 30*time.Second, "how long the datastore stalls in TestOutagesCostOnlyTime")

func TestOutagesCostOnlyTime(t *testing.T) {
	s := harness.NewPrivate(t, throwaway.Options{Bare: true})
	proxy := startFaultProxy(t, s, 1)
	url := s.Chart("app", "1.0.0", harness.Files{
		"values.yaml":      "value: none",
		"templates/a.yaml": cm("of-chart", "{{ .Values.value }}") + pvc("data"),
	}).Publish()
	helmChart := func(value string) string {
		return "apiVersion: helm.cattle.io/v1\nkind: HelmChart\nmetadata: {name: app, namespace: $NS}\n" +
			"spec: {chart: '" + url + "', failurePolicy: abort, set: {value: " + value + "}}\n"
	}
	s.Write("chart.yaml", helmChart("a"))
	s.Write("a.yaml", cm("a", "1"))

	t.Log("the clock is years off at boot, and then jumps")
	proxy.clockShift.Store(int64(-7 * 365 * 24 * time.Hour))
	s.Run("--leader-elect", quickPrune)
	s.WaitHistory("app", "deployed")
	claim := s.UID("pvc", "data")
	proxy.clockShift.Store(0)
	s.Write("chart.yaml", helmChart("b"))
	s.WaitHistory("app", "superseded", "deployed")

	t.Log("the datastore stalls")
	s.Must(s.Cluster.PauseEtcd())
	s.Write("chart.yaml", helmChart("c"))
	s.Write("a.yaml", cm("a", "2"))
	time.Sleep(*stallFor) // This is the fault, not a wait for a result.
	s.Must(s.Cluster.ResumeEtcd())
	s.WaitField("cm", "a", "{.data.k}", "2")
	s.WaitField("cm", "of-chart", "{.data.k}", "c")
	s.WaitHistory("app", "superseded", "superseded", "deployed")

	t.Log("an API group stops answering, just as its object is dropped")
	s.Write("widgets.yaml", widgetCRD)
	s.Write("w.yaml", widget("w"))
	waitFile(s, "w.yaml", "Applied")
	s.Apply(`
		apiVersion: apiregistration.k8s.io/v1
		kind: APIService
		metadata: {name: v1.$NS.test}
		spec: {group: $NS.test, version: v1, groupPriorityMinimum: 1000, versionPriority: 100,
		  insecureSkipTLSVerify: true, service: {namespace: $NS, name: absent}}`)
	s.Patch("apiservice", s.Expand("v1.$NS.test"), `{metadata: {labels: {kube-aggregator.kubernetes.io/automanaged: null}},
		spec: {insecureSkipTLSVerify: true, service: {namespace: $NS, name: absent}}}`)
	s.WaitField("apiservice", s.Expand("v1.$NS.test"), harness.Condition("Available", "status"), "False")
	s.Write("w.yaml", "")
	waitFile(s, "w.yaml", "Failed", "Widget $NS/w")
	s.Write("chart.yaml", helmChart("d"))
	s.WaitField("cm", "of-chart", "{.data.k}", "d")
	s.Delete("apiservice", s.Expand("v1.$NS.test"))
	waitFile(s, "w.yaml", "Applied")
	s.WaitGone(s.Expand("widgets.$NS.test"), "w")

	if s.UID("pvc", "data") != claim {
		t.Error("the claim was lost")
	}
}

func TestFilesStuckOnADeadWebhookHoldUpNoOther(t *testing.T) {
	s := harness.New(t)
	addDeadWebhook(t, s, 10)
	s.Run()
	roundTrip(s, "1")
	const stuck = 30
	for i := range stuck {
		s.Write(fmt.Sprintf("stuck-%d.yaml", i), strings.Replace(cm(fmt.Sprint("stuck", i), "1"), "$NS}", `$NS, labels: {stuck: "yes"}}`, 1))
	}
	roundTrip(s, "2")
	for i := range stuck {
		waitFile(s, fmt.Sprintf("stuck-%d.yaml", i), "Failed", "dead.keelson.test")
	}
	roundTrip(s, "3")
	s.Delete("validatingwebhookconfiguration", s.Namespace)
	for i := range stuck {
		s.WaitExists("cm", fmt.Sprint("stuck", i))
	}
}
