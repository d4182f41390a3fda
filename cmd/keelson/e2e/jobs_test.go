package e2e

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"keelson.io/keelson/cmd/internal/harness"
)

func jobFlags(s *harness.Scene) []string {
	return []string{
		"--helm-mode=job", "--job-image=example.com/keelson:test", "--listen=" + s.FreeAddress(), "--prune-delay=200ms", "--prune-removed",
	}
}

func waitJobRightsGone(s *harness.Scene, chart string) {
	s.WaitGone("secret", "keelson-job-"+chart)
	s.WantGone("clusterrolebinding", "keelson-job:$NS:"+chart)
	s.WantGone("serviceaccount", "keelson-job-"+chart)
}

// editOrder changes the order as the pod sees it.
func (p *localPod) editOrder(pattern, replacement string) {
	s, file := p.kubelet.s, p.root+"/var/run/keelson/order.json.gz"
	packed, err := os.ReadFile(file)
	s.Must(err)
	unzip, err := gzip.NewReader(bytes.NewReader(packed))
	s.Must(err)
	text, err := io.ReadAll(unzip)
	s.Must(err)
	var edited bytes.Buffer
	zip := gzip.NewWriter(&edited)
	_, err = zip.Write(regexp.MustCompile(pattern).ReplaceAll(text, []byte(replacement)))
	s.Must(err)
	s.Must(zip.Close())
	s.WriteBytes(file, edited.Bytes())
}

func TestJobInstallsUpgradesAndUninstalls(t *testing.T) {
	s := harness.New(t)
	node := newLocalKubelet(t, s)
	url := echoChart(s, "1.0.0", harness.Files{"templates/claim.yaml": `
		apiVersion: v1
		kind: PersistentVolumeClaim
		metadata: {name: data}
		spec: {accessModes: [{{ .Values.mode | default "ReadWriteOnce" }}], resources: {requests: {storage: 1Gi}}}`}).Publish()
	write := func(values string) {
		s.Write("web.yaml",
			flowChart("web", "", fmt.Sprintf("chart: %q, backOffLimit: 3, jobImage: rancher/klipper-helm, values: {%s}", url, values)))
	}
	write("a: 1")
	daemon := s.Run(jobFlags(s)...)

	pod := node.next("web")
	s.WantField("helmchart", "web", "{.status.jobName}", "helm-install-web")
	s.WantField("job", "helm-install-web", "{.spec.template.spec.containers[0].image}", "example.com/keelson:test")
	// Where the API server drops the failure policy, the Job may replace no pod.
	got := s.Field("job", "helm-install-web", "{.spec.backoffLimit}{.spec.podFailurePolicy.rules[0].action}")
	if got != "3FailJob" && got != "0" {
		t.Errorf("the Job's backoffLimit and failure policy are %s", got)
	}
	s.WantField("pod", pod.Name,
		"{.spec.securityContext.runAsNonRoot} {.spec.containers[0].securityContext.readOnlyRootFilesystem}", "true true")
	pod.run().WantExit(0)
	s.WaitField("helmchart", "web", harness.Condition("Ready", "status"), "True")
	s.WantField("configmap", "web", "{.data.values}", `{"a":1}`)
	s.WaitField("job", "helm-install-web", harness.Condition("Complete", "status"), "True")
	waitJobRightsGone(s, "web")
	daemon.WaitLog("jobImage is ignored")
	for _, write := range s.Writes() {
		if write.Resource == "configmaps" || strings.HasPrefix(write.Name, "sh.helm") {
			t.Errorf("the daemon itself did %s", write)
		}
	}

	// A newer spec ends the Job of the one before.
	write("a: 2")
	node.next("web").markRunning()
	write("a: 3")
	node.next("web").run().WantExit(0)
	s.WaitHistory("web", "superseded", "deployed")
	s.WantField("configmap", "web", "{.data.values}", `{"a":3}`)

	// A replacement that would lose data is held, and its approval reaches the next Job.
	claim := s.UID("pvc", "data")
	write("mode: ReadWriteMany")
	node.next("web").run().WantExit(1)
	s.WaitField("helmchart", "web", harness.Condition("Ready", "reason"), "Held")
	s.WantField("pvc", "data", "{.metadata.uid}", claim)
	s.Keelson("approve", "PersistentVolumeClaim/$NS/data").WantExit(0)
	node.next("web").run().WantExit(0)
	s.WaitField("pvc", "data", "{.spec.accessModes[0]}", "ReadWriteMany")
	s.WaitField("helmchart", "web", harness.Condition("Ready", "status"), "True")

	s.Remove("web.yaml")
	pod = node.next("web")
	if !strings.HasPrefix(pod.Name, "helm-delete-web-") {
		t.Fatalf("the uninstall has the pod %s", pod.Name)
	}
	pod.run().WantExit(0)
	s.WaitGone("helmchart", "web")
	s.WantGone("configmap", "web")
	s.WantGone("job", "helm-delete-web")
	s.WantHistory("web")
	waitJobRightsGone(s, "web")
	s.WantExists("pvc", "data")
	s.Keelson("approve", "PersistentVolumeClaim/$NS/data").WantExit(0)
	s.WaitGone("pvc", "data")
}

func TestJobOutlivesItsDaemon(t *testing.T) {
	s := harness.New(t)
	node := newLocalKubelet(t, s)
	url := echoChart(s, "1.0.0", harness.Files{"templates/hook.yaml": `
		apiVersion: v1
		kind: Pod
		metadata:
		  name: migrate
		  labels: {throwaway.keelson.io/behave: manual}
		  annotations: {helm.sh/hook: pre-install}
		spec: {restartPolicy: Never, containers: [{name: a, image: a}]}`}).Publish()
	s.Write("web.yaml", flowChart("web", "", fmt.Sprintf("chart: %q", url)))
	flags := jobFlags(s)

	// A pod that hasn't started has lost its token with the daemon, and is replaced.
	daemon := s.Run(flags...)
	node.next("web")
	daemon.Kill()
	daemon = s.Run(flags...)

	// One that is at work is left to finish.
	pod := node.next("web")
	pod.start()
	s.WaitExists("pod", "migrate")
	job := s.UID("job", "helm-install-web")
	daemon.Kill()
	daemon = s.Run(flags...)
	daemon.WaitLog("waiting for Job helm-install-web")
	s.Patch("pod", "migrate", "{status: {phase: Succeeded}}", "status")
	pod.wait().WantExit(0)
	s.WaitField("helmchart", "web", harness.Condition("Ready", "status"), "True")
	s.WantHistory("web", "deployed")
	s.WantField("job", "helm-install-web", "{.metadata.uid}", job)
	waitJobRightsGone(s, "web")
	daemon.Stop()
	s.WantNoWrites(func() { s.Keelson(append([]string{"sync"}, flags...)...).WantExit(0) })

	// A single pass serves its own Jobs.
	s.Write("web.yaml", flowChart("web", "", fmt.Sprintf("chart: %q, set: {a: b}", url)))
	sync := s.Start(harness.Binary(t), append([]string{"sync"}, flags...)...)
	node.next("web").run().WantExit(0)
	sync.Wait().WantExit(0)
	s.WantHistory("web", "superseded", "deployed")

	// No Job can run in a namespace that is going, so the daemon uninstalls.
	s.Remove("web.yaml")
	s.Delete("namespace", "$NS")
	s.Delete("helmchart", "web")
	s.Run(flags...)
	s.WaitGone("helmchart", "web")
}

func TestJobFailuresReachTheStatus(t *testing.T) {
	s := harness.New(t)
	node := newLocalKubelet(t, s)
	url := echoChart(s, "1.0.0", harness.Files{"templates/fail.yaml": `{{ with .Values.password }}{{ fail (print "weak: " .) }}{{ end }}`}).
		Publish()
	s.Apply(`
		{apiVersion: v1, kind: Secret, metadata: {name: values}, stringData: {v: "password: hunter2-hunter2"}}
		---
		{apiVersion: v1, kind: ServiceAccount, metadata: {name: tenant}}`)
	grantTenant(s, "secrets")
	rows := []struct {
		name, annotations, spec string
		act                     func(*localPod)
		want                    string
	}{
		{name: "template", spec: "valuesSecrets: [{name: values, keys: [v]}]", want: "weak: ***",
			act: func(p *localPod) { p.run().WantExit(1).WantNoOutput("hunter2") }},
		{name: "other-bytes", want: "has digest sha256:",
			act: func(p *localPod) { p.editOrder(`"digest":"sha256:....`, `"digest":"sha256:xxxx`); p.run().WantExit(1) }},
		{name: "wrong-token", want: "fetch the chart from the daemon",
			act: func(p *localPod) { p.editOrder(`"token":"`, `"token":"x`); p.run().WantExit(1) }},
		{name: "older-image", want: "which is older than the daemon's",
			act: func(p *localPod) { p.editOrder(`"format":\d+`, `"format":999`); p.run().WantExit(1) }},
		{name: "no-rights", annotations: ", keelson.io/service-account: tenant", want: `"system:serviceaccount:$NS:tenant" cannot`,
			act: func(p *localPod) { s.WantGone("clusterrolebinding", "keelson-job:$NS:no-rights"); p.run().WantExit(1) }},
		{name: "killed", want: "ended with status 137", act: func(p *localPod) { p.markEnded(137, "") }},
		{name: "no-image", want: "ImagePullBackOff: not found; check --job-image", act: func(p *localPod) {
			p.setState(corev1.PodPending,
				corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff", Message: "not found"}})
		}},
	}
	for _, row := range rows {
		s.Write(row.name+".yaml",
			flowChart(row.name, "keelson.io/helm-mode: job"+row.annotations, fmt.Sprintf("chart: %q, backOffLimit: 0, %s", url, row.spec)))
	}
	s.Write("plain.yaml", flowChart("plain", "", fmt.Sprintf("chart: %q", url)))
	s.Write("typo.yaml", flowChart("typo", "keelson.io/helm-mode: jobs", fmt.Sprintf("chart: %q", url)))
	s.Write("cni.yaml", flowChart("cni", "keelson.io/helm-mode: job",
		fmt.Sprintf("chart: %q, bootstrap: true, podSecurityContext: {runAsUser: 7}, securityContext: {runAsGroup: 8}", url)))
	s.Write("early.yaml", flowChart("early", "keelson.io/helm-mode: job", fmt.Sprintf("chart: %q, targetNamespace: $NS-late", url)))
	daemon := s.Run(append(jobFlags(s), "--helm-mode=daemon")...)

	for _, row := range rows {
		row.act(node.next(row.name))
		waitChartSays(s, row.name, row.want, "backOffLimit is reached")
		waitJobRightsGone(s, row.name)
		s.WantGone("configmap", row.name)
	}
	waitChartSays(s, "typo", "use job or daemon")
	s.WaitHistory("plain", "deployed")
	s.WantGone("job", "helm-install-plain")

	pod := node.next("cni")
	s.WantField("pod", pod.Name,
		"{.spec.hostNetwork} {.spec.dnsPolicy} {.spec.containers[0].env[0].value} {.spec.securityContext} {.spec.containers[0].securityContext}",
		`true Default 127.0.0.1 {"runAsUser":7} {"runAsGroup":8}`)
	s.WantField("pod", pod.Name, `{.spec.tolerations[?(@.key=="node.kubernetes.io/not-ready")].operator}`, "Exists")
	pod.run().WantExit(0)
	s.WaitHistory("cni", "deployed")

	node.next("early").run().WantExit(1)
	waitChartSays(s, "early", "namespace $NS-late doesn't exist yet")
	s.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NS-late}}")
	node.next("early").run().WantExit(0)
	s.WaitField("helmchart", "early", harness.Condition("Ready", "status"), "True")

	// The limit holds until someone asks again.
	s.Keelson("retry", "killed").WantExit(0)
	node.next("killed").run().WantExit(0)
	s.WaitHistory("killed", "deployed")
	if pods := s.List("pod", "helmcharts.helm.cattle.io/chart=template"); len(pods) != 1 || !node.taken[pods[0].GetUID()] {
		t.Error("a Job was made past backOffLimit")
	}
	daemon.Stop().WantNoOutput("hunter2")
	s.Keelson("sync", "--helm-mode=job").WantExit(2).WantOutput("needs --job-image")
}
