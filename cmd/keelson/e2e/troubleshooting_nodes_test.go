package e2e

import (
	"fmt"
	"strings"
	"testing"

	"keelson.io/keelson/cmd/internal/harness"
	"keelson.io/keelson/deploy/throwaway"
)

const controlPlaneLabel = "node-role.kubernetes.io/control-plane"

// troubleJobChart is troubleChart for a HelmChart in Job mode.
func troubleJobChart(name, template, spec string) func(*harness.Scene) {
	return func(s *harness.Scene) {
		chart := s.Chart(name, "1.0.0", harness.Files{"templates/all.yaml": template})
		s.Write(name+".yaml", flowChart(name, "keelson.io/helm-mode: job", "chartContent: "+chart.Base64()+spec))
	}
}

var nodeTroubles = troubles{
	"A Job's pod fits no node": {want: []string{"cni.yaml", "Job helm-install-cni", "kubectl label node NAME " + controlPlaneLabel},
		before: troubleJobChart("cni", troubleMap("cni", ""), ", bootstrap: true, targetNamespace: default")},
	"A node is not ready": {want: []string{"web.yaml", "node throwaway", "no network plugin", "fix: repair the node"},
		before: troubleChart("web", troubleDeployment("web", "nodeSelector: {kubernetes.io/os: linux}"), "")},
}

func TestTroubleshootingNodes(t *testing.T) {
	s := harness.NewPrivate(t, throwaway.Options{})
	setReady := func(status, message string) {
		s.Patch("node", "throwaway", fmt.Sprintf("status: {conditions: [{type: Ready, status: %q, message: %q}]}", status, message), "status")
	}
	s.Patch("node", "throwaway", "{metadata: {labels: {"+controlPlaneLabel+": null}}, "+
		"spec: {taints: [{key: node.kubernetes.io/not-ready, effect: NoSchedule}]}}")
	setReady("False", "no network plugin")
	nodeTroubles.prepare(s)
	daemon := s.Run(append(jobFlags(s), "--helm-mode=daemon")...)
	if printed := nodeTroubles.diagnose(t, s, s.Keelson); strings.Contains(printed, "the chart's values") {
		t.Errorf("the values are blamed:\n%s", printed)
	}
	s.Keelson("status").WantExit(1).WantOutput("waiting", "fits no node", controlPlaneLabel)
	waitChartSays(s, "cni", controlPlaneLabel)
	daemon.WaitLog(`"level":"warn"`, `"chart":"$NS/cni"`, `"release":"default/cni"`, "fits no node", controlPlaneLabel)

	// The same pod goes on as soon as a node fits.
	job := s.UID("job", "helm-install-cni")
	s.Patch("node", "throwaway", "metadata: {labels: {"+controlPlaneLabel+": 'true'}}")
	pod := newLocalKubelet(t, s).next("cni")
	pod.markRunning()
	waitChartSays(s, "cni", "install under way")
	s.WantField("job", "helm-install-cni", "{.metadata.uid}", job)

	setReady("Unknown", "Kubelet stopped posting node status.")
	s.Keelson("doctor").WantExit(1).WantOutput("it waits for Job $NS/helm-install-cni", "is on node throwaway, which is not ready: Kubelet")
	pod.run().WantExit(0)
	daemon.WaitLog(`"chart":"$NS/cni"`, `"release":"default/cni"`, "installed cni 1.0.0")
}

var jobTroubles = troubles{
	"A Job's pod is refused": {want: []string{"unmade.yaml", "exceeded quota"}},
	"A Job can't reach the API server": {want: []string{"cut.yaml", "Job helm-install-cut", "fix: check that pods can reach"},
		before: troubleJobChart("cut", troubleMap("cut", ""), "")},
	"A hook runs on and on": {want: []string{"busy.yaml", "it waits for its hook Job $NS/busy-", " --follow --container main"},
		before: troubleJobChart("busy", `
			apiVersion: batch/v1
			kind: Job
			metadata: {generateName: busy-, annotations: {helm.sh/hook: pre-install}}
			spec:
			  template:
			    metadata: {labels: {throwaway.keelson.io/behave: hang}}
			    spec: {restartPolicy: Never, containers: [{name: main, image: app}]}`, "")},
}

func TestTroubleshootingJobs(t *testing.T) {
	s := harness.New(t)
	node := newLocalKubelet(t, s)
	jobTroubles.prepare(s)
	s.Run(jobFlags(s)...)
	node.next("busy").start()
	cut := node.next("cut")
	_, closedPort, _ := strings.Cut(s.FreeAddress(), ":")
	cut.setEnv("KUBERNETES_SERVICE_PORT", closedPort)
	cut.run().WantExit(1)

	// The quota counts only pods with a priority class, which bootstrap gives.
	s.Apply(`
		apiVersion: v1
		kind: ResourceQuota
		metadata: {name: none}
		spec: {hard: {pods: "0"}, scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: Exists}]}}`)
	s.WaitField("resourcequota", "none", "{.status.used.pods}", "0")
	troubleJobChart("unmade", troubleMap("unmade", ""), ", bootstrap: true")(s)
	if printed := jobTroubles.diagnose(t, s, s.Keelson); strings.Contains(printed, "skip-hooks") || strings.Contains(printed, "is stuck") {
		t.Errorf("the advice is for another failure:\n%s", printed)
	}
}
