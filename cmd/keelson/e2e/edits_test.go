package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"keelson.io/keelson/cmd/internal/harness"
)

// pausedDeployment makes no pod. spec and container are more fields in YAML's flow style.
func pausedDeployment(name, spec, container string) string {
	return fmt.Sprintf("---\n{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s, namespace: $NS}, spec: {paused: true, "+
		"selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}}, "+
		"spec: {containers: [{name: main, %[3]s}]}}, %[2]s}}\n", name, spec, container)
}

func writeAs(s *harness.Scene, documents string, kubectl ...string) {
	path := filepath.Join(s.Dir, "by-kubectl.yaml")
	s.Write(path, documents)
	s.Kubectl(append(kubectl, "--validate=false", "-f", path)...).WantExit(0)
}

func saveChart(s *harness.Scene, name, version, spec, documents string) {
	url := s.Chart(name, version, harness.Files{"templates/all.yaml": documents}).Publish()
	s.Write(name+"-chart.yaml", flowChart(name, "", fmt.Sprintf("chart: %q, %s", url, spec)))
}

const mainContainer = ".spec.template.spec.containers[0]"

func TestEditsWinOverFieldsInTheWay(t *testing.T) {
	s := harness.New(t)
	save := func(version, spec, container string) {
		s.Write("file.yaml", pausedDeployment("file", spec, container))
		saveChart(s, "polite", version, `serverSide: "true"`, pausedDeployment("polite", spec, container))
	}
	save("1.0.0", "", "image: a")
	s.Keelson("sync").WantExit(0)
	uid := s.UID("deployment", "file")
	s.Apply(`
		apiVersion: apps/v1
		kind: Deployment
		metadata: {name: file}
		spec:
		  template:
		    spec:
		      containers:
		      - name: main
		        env: [{name: TOKEN, value: by-hand}, {name: MINE, value: stays}]
		        livenessProbe: {exec: {command: [a]}, periodSeconds: 77}`)

	edited := "image: a, livenessProbe: {tcpSocket: {port: 1}}, env: [{name: TOKEN, valueFrom: {secretKeyRef: {name: a, key: b}}}]"
	save("1.0.1", "strategy: {type: Recreate}", edited)
	s.Keelson("sync").WantExit(0)
	s.WantField("deployment", "polite", "{.spec.strategy}", `{"type":"Recreate"}`)
	s.WantField("deployment", "file", "{.metadata.uid} {.spec.strategy}", uid+` {"type":"Recreate"}`)
	s.WantField("deployment", "file", "{"+mainContainer+".env[*].value}", "stays")
	s.WantField("deployment", "file", "{"+mainContainer+".livenessProbe['exec', 'periodSeconds']}", "77")
	s.WantNoWrites(func() { s.SyncWithoutDiff("the writes are counted").WantExit(0) })

	// A fault of the file's own costs nobody a field.
	s.Write("file.yaml", pausedDeployment("file", "strategy: {type: Recreate, rollingUpdate: {maxSurge: 1}}", edited))
	s.Keelson("sync").WantExit(1).WantOutput("spec.strategy.rollingUpdate")
	s.WantField("deployment", "file", "{"+mainContainer+".env[*].value}", "stays")
}

func TestEditsAfterATakeover(t *testing.T) {
	s := harness.New(t)
	const sdkMarks = "annotations: {meta.helm.sh/release-name: gone, meta.helm.sh/release-namespace: $NS}, "
	deployers := map[string][]string{
		"client-side": {"apply"},
		"flux":        {"apply", "--server-side", "--field-manager=kustomize-controller"},
		"argo":        {"apply", "--field-manager=argocd-application-controller"},
		"sdk":         {"create", "--field-manager=some-program"},
	}
	const before = "image: 'a:1', env: [{name: KEPT, value: a}, {name: DROPPED, value: b}]"
	const after = "image: 'a:1', env: [{name: KEPT, value: a}]"
	templates := map[string]string{}
	for name, command := range deployers {
		// The first tag gives imagePullPolicy a default that the second would not.
		first := pausedDeployment(name, "", strings.Replace(before, "a:1", "a:latest", 1))
		if name == "sdk" {
			first = strings.Replace(first, "metadata: {", "metadata: {"+sdkMarks, 1)
		}
		writeAs(s, first, command...)
		if command[0] == "apply" {
			writeAs(s, pausedDeployment(name, "", before), command...)
		} else {
			s.Kubectl("set", "image", "deployment/"+name, "main=a:1", command[1]).WantExit(0)
		}
		s.Patch("deployment", name, "{spec: {minReadySeconds: 9, template: {metadata: {annotations: {by: hand}}}}}")
		s.WantField("deployment", name, "{"+mainContainer+".imagePullPolicy}", "Always")
		templates[name] = s.Field("deployment", name, "{.spec.template}")
		s.Write(name+".yaml", pausedDeployment(name, "", before))
	}
	s.Keelson("sync").WantExit(0)
	for name := range deployers {
		s.WantField("deployment", name, "{.spec.template}", templates[name])
		s.Write(name+".yaml", pausedDeployment(name, "", after))
	}

	writeAs(s, pausedDeployment("at-once", "", before), "apply")
	s.Write("at-once.yaml", pausedDeployment("at-once", "", after))
	s.Keelson("diff").WantOutput("DROPPED")
	s.Keelson("sync").WantExit(0)
	s.WantField("deployment", "at-once", "{"+mainContainer+".env[*].name}", "KEPT")
	for name := range deployers {
		s.WantField("deployment", name, "{"+mainContainer+"['imagePullPolicy']} {"+mainContainer+".env[*].name}", "Always KEPT")
		s.WantField("deployment", name, "{.spec.minReadySeconds} {.spec.template.metadata.annotations.by}", "9 hand")
	}
}

func TestEditsByPatchMergeListsAsHelm3Does(t *testing.T) {
	s := harness.New(t)
	const twice = "{name: A, value: a}, {name: A, value: b}"
	save := func(version, spec, image, more string) {
		saveChart(s, "patched", version, `serverSide: "false"`, pausedDeployment("patched", spec, image+", env: ["+more+"]"))
		s.Write("fallback.yaml", pausedDeployment("fallback", spec, image+", env: ["+twice+", "+more+"]"))
	}
	save("1.0.0", "", "image: 'a:1'", "{name: OLD, value: a}")
	s.Keelson("sync").WantExit(0)
	for _, name := range []string{"patched", "fallback"} {
		s.Kubectl("patch", "deployment", name, "--field-manager=injector",
			"-p", `{"spec": {"minReadySeconds": 9, "template": {"spec": {"containers": [{"name": "sidecar", "image": "b"}]}}}}`).WantExit(0)
	}
	save("1.0.1", "minReadySeconds: null, strategy: {type: Recreate}", "image: 'a:2'", "{name: NEW, value: a}")
	s.Keelson("sync").WantExit(0)
	const all = "{.spec.template.spec.containers[*].image}|{.spec.template.spec.containers[*].env[*].name}|{.spec.minReadySeconds}"
	s.WantField("deployment", "patched", all, "b a:2|NEW|")
	s.WantField("deployment", "fallback", all, "b a:2|A A NEW|")
}

func TestEditsThatHelmGetsWrong(t *testing.T) {
	s := harness.New(t)
	scaler := func(name string) string {
		return fmt.Sprintf("---\n{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: %s, namespace: $NS}, "+
			"spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: %[1]s}}}\n", name)
	}
	service := func(name, spec string) string {
		return fmt.Sprintf("---\n{apiVersion: v1, kind: Service, metadata: {name: %s, namespace: $NS}, "+
			"spec: {ports: [{port: 80}], %s}}\n", name, spec)
	}
	deployments := func(spec string, names ...string) (text string) {
		for _, name := range names {
			text += pausedDeployment(name, spec, "image: a")
		}
		return text
	}
	policy := func(name, rules string) string {
		return fmt.Sprintf("---\n{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: %s, namespace: $NS}, "+
			"spec: {podSelector: {}, %s}}\n", name, rules)
	}
	s.Write("policies.yaml", policy("gains", "")+policy("drops", "egress: [{}]"))
	s.Apply(service("spare", ""))
	address := s.Field("service", "spare", "{.spec.clusterIP}")
	s.Delete("service", "spare")
	s.Write("services.yaml", service("headless", "clusterIP: None")+service("fixed", "clusterIP: "+address)+service("any", "clusterIP: ''"))
	s.Write("a.yaml", deployments("replicas: 6", "by-file", "by-hand", "unscaled"))
	s.Write("null.yaml", deployments("replicas: 6", "by-null")+service("selecting", "clusterIP: None"))
	saveChart(s, "web", "1.0.0", "", deployments("replicas: 6", "by-chart", "chart-by-file"))
	s.Keelson("sync").WantExit(0)

	s.Apply(scaler("by-hand"))
	s.Write("policies.yaml", policy("gains", "egress: [{}]")+policy("drops", ""))
	// With no selector the Service became dual-stack by default, which this cluster refuses of one that has a selector.
	selecting := s.Field("service", "selecting", "{.metadata.uid}")
	s.Write("null.yaml", deployments("replicas: null", "by-null")+scaler("by-null")+service("selecting", "clusterIP: None, selector: {a: b}"))
	s.Write("services.yaml", service("headless", "")+service("fixed", "")+service("any", "clusterIP: '', selector: {a: b}"))
	s.Write("a.yaml", deployments("", "by-file", "by-hand", "unscaled"))
	s.Write("z.yaml", scaler("by-file")+scaler("chart-by-file"))
	saveChart(s, "web", "1.0.1", "", deployments("", "by-chart", "chart-by-file")+scaler("by-chart"))
	s.Keelson("sync").WantExit(0).WantOutput("/fixed: the API server ignored the edit of spec.clusterIP").WantNoOutput("/any: the API")
	if got := s.Field("service", "headless", "{.spec.clusterIP}"); got == "None" {
		t.Error("the Service is still headless")
	}
	s.WantField("deployment", "unscaled", "{.spec.replicas}", "1")
	s.WantField("networkpolicy", "gains", "{.spec.policyTypes[*]}", "Ingress Egress")
	s.WantField("networkpolicy", "drops", "{.spec.policyTypes[*]}", "Ingress")
	s.WantField("service", "selecting", "{.spec.selector.a} {.metadata.uid}", "b "+selecting)

	// The count outlasts the next edit too.
	s.Write("a.yaml", deployments("minReadySeconds: 1", "by-file", "by-hand", "unscaled"))
	s.Keelson("sync").WantExit(0)
	for _, name := range []string{"by-file", "by-hand", "by-null", "by-chart", "chart-by-file"} {
		s.WantField("deployment", name, "{.spec.replicas}", "6")
	}
}
