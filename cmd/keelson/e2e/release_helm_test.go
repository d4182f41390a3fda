package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/cmd/internal/harness"
	"keelson.io/keelson/deploy/throwaway"
	"keelson.io/keelson/deploy/toolbox"
	"keelson.io/keelson/sync/api"
)

var releaseHelms = map[string]toolbox.Tool{"helm3": toolbox.Helm3, "helm4": toolbox.Helm4}

// releaseOfEverything uses each feature of a chart that Keelson sequences itself.
func releaseOfEverything(r releaseScene, version string) harness.Chart {
	hook := func(kind, name, events, weight, policy string) string {
		annotations := fmt.Sprintf("helm.sh/hook: %q, helm.sh/hook-weight: %q", events, weight)
		if policy != "" {
			annotations += ", helm.sh/hook-delete-policy: '" + policy + "'"
		}
		text := fmt.Sprintf("---\n{apiVersion: v1, kind: %s, metadata: {name: hook-%s, annotations: {%s}}", kind, name, annotations)
		if kind == "Pod" {
			text += ", spec: {restartPolicy: Never, containers: [{name: c, image: i}]}"
		}
		return text + "}\n"
	}
	files := harness.Files{
		"Chart.yaml": "{apiVersion: v2, name: all, version: " + version +
			", dependencies: [{name: sub, version: 1.0.0, alias: part}, {name: spare, version: 1.0.0, condition: spare.enabled}]}",
		"values.yaml":         "{word: default, global: {shared: top}, part: {word: parent}, spare: {enabled: false}}",
		"values.schema.json":  `{"properties": {"word": {"type": "string"}}}`,
		"templates/NOTES.txt": "revision {{ .Release.Revision }} says {{ .Values.word }}",
		"files/text":          "from a file",
		"templates/main.yaml": `
			apiVersion: v1
			kind: ConfigMap
			metadata: {name: main, labels: {v{{ .Chart.Version }}: here}}
			data:
			  v{{ .Chart.Version }}: {{ .Values.word }}
			  release: "{{ .Release.Service }} {{ .Release.Revision }} {{ .Release.IsInstall }} {{ .Release.IsUpgrade }}"
			  file: {{ .Files.Get "files/text" }}
			  looked-up: "{{ dig "data" "release" "nothing" (lookup "v1" "ConfigMap" .Release.Namespace "main") }}"
			  kubernetes: "{{ .Capabilities.KubeVersion.Minor }} {{ .Capabilities.APIVersions.Has "apps/v1/Deployment" }}"
			---
			apiVersion: v1
			kind: List
			items:
			- {apiVersion: v1, kind: Secret, metadata: {name: listed}, stringData: {word: {{ .Values.word }}}}
			---
			{apiVersion: v1, kind: Service, metadata: {name: main}, spec: {ports: [{port: 80}]}}
			---
			{apiVersion: v1, kind: ConfigMap, metadata: {name: only-v{{ .Chart.Version }}}}
			---
			{apiVersion: v1, kind: ConfigMap, metadata: {name: kept, annotations: {helm.sh/resource-policy: keep}}}
			---
			{{ if eq .Chart.Version "1.0.0" }}
			{apiVersion: v1, kind: ConfigMap, metadata: {name: dropped, annotations: {helm.sh/resource-policy: keep}}}
			{{ end }}
			---
			` + releaseWorkload("Deployment", "main", "main", "succeed", "replicas: 0"),
		"templates/hooks.yaml": hook("ConfigMap", "last", "pre-install,pre-upgrade,pre-rollback", "10", "") +
			hook("Pod", "pod", "pre-install,post-upgrade,pre-delete", "2", "hook-succeeded") +
			hook("Secret", "b", "pre-install,pre-upgrade", "2", "before-hook-creation,hook-succeeded") +
			hook("ConfigMap", "a", "pre-install,pre-upgrade", "2", "before-hook-creation,hook-failed") +
			hook("ConfigMap", "first", "pre-install,post-delete", "-5", "") +
			hook("ConfigMap", "after", "post-install,post-upgrade,post-rollback", "not a number", "") +
			hook("Pod", "test", "test", "0", "") +
			"{{ if .Values.fail }}\n" + strings.Replace(hook("Pod", "fails", "post-upgrade", "5", "hook-failed"),
			"annotations:", "labels: {throwaway.keelson.io/behave: fail}, annotations:", 1) + "{{ end }}",
	}
	for _, name := range []string{"sub", "spare"} {
		files["charts/"+name+"/Chart.yaml"] = "{apiVersion: v2, name: " + name + ", version: 1.0.0}"
		files["charts/"+name+"/values.yaml"] = "{word: own, other: own}"
		files["charts/"+name+
			"/templates/a.yaml"] = "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Chart.Name }}}, " +
			"data: {v: {{ .Values.word }}-{{ .Values.other }}-{{ .Values.global.shared }}}}\n" +
			hook("ConfigMap", name, "pre-install", "3", "")
	}
	return r.Chart("all", version, files)
}

// releaseComparable drops what the server, or the moment, decides of an object.
func releaseComparable(o *unstructured.Unstructured) map[string]any {
	for _, path := range []string{"status", "metadata/uid", "metadata/resourceVersion", "metadata/creationTimestamp", "metadata/generation",
		"metadata/managedFields", "spec/clusterIP", "spec/clusterIPs"} {
		unstructured.RemoveNestedField(o.Object, strings.Split(path, "/")...)
	}
	annotations := o.GetAnnotations()
	delete(annotations, "deployment.kubernetes.io/revision")
	o.SetAnnotations(annotations)
	return o.Object
}

// releaseHookOrder lists the hooks made and deleted, and where among them the other objects came.
func releaseHookOrder(requests []throwaway.Request, isHook func(name string) bool) []string {
	var steps []string
	for _, q := range requests {
		switch {
		case !q.IsWrite() || q.Code >= 300 || q.Group == "keelson.io" || q.Group == "helm.cattle.io" || q.Resource == "events" ||
			q.Resource == "namespaces" || q.Resource == "leases" || strings.HasPrefix(q.Name, "sh.helm.release") || q.Verb == "deletecollection":
		case strings.HasPrefix(q.Name, "keelson-deleted-"):
		case !isHook(q.Name):
			steps = append(steps, "objects")
		case q.Verb == "delete":
			steps = append(steps, "delete "+q.Resource+"/"+q.Name)
		default:
			steps = append(steps, "make "+q.Resource+"/"+q.Name)
		}
	}
	return slices.Compact(steps)
}

// releaseTrace is what an operation did, as YAML by subject.
type releaseTrace map[string]string

func (r releaseScene) trace(namespace string, requests []throwaway.Request) releaseTrace {
	r.t.Helper()
	parts := map[string]any{"hook order": releaseHookOrder(requests, func(name string) bool { return strings.HasPrefix(name, "hook-") })}
	for kind, names := range map[string]string{
		"cm":     "main part spare only-v1.0.0 only-v2.0.0 kept dropped hook-a hook-first hook-last hook-after hook-sub hook-spare",
		"secret": "listed hook-b", "svc": "main", "deploy": "main",
	} {
		for name := range strings.FieldsSeq(names) {
			if r.Exists(kind, namespace+"/"+name) {
				parts[kind+" "+name] = releaseComparable(r.Get(kind, namespace+"/"+name))
			}
		}
	}
	for _, revision := range r.History(namespace + "/all") {
		var record struct {
			Name, Namespace string
			Chart           struct{ Metadata, Values, Schema any }
		}
		r.Must(json.Unmarshal(revision.Raw, &record))
		labels := maps.Clone(revision.Labels)
		delete(labels, "modifiedAt")
		delete(labels, "createdAt")
		if revision.Info.Status == "failed" {
			revision.Info.Description = "" // Each has its own words.
		}
		revision.Manifest = strings.Join(strings.Fields(revision.Manifest), " ")
		parts[fmt.Sprint("revision ", revision.Number)] = []any{revision, record, labels}
	}
	trace := releaseTrace{}
	for subject, part := range parts {
		text, err := yaml.Marshal(part)
		r.Must(err)
		trace[subject] = strings.ReplaceAll(string(text), namespace, "NAMESPACE")
	}
	return trace
}

func TestReleasesEqualHelms(t *testing.T) {
	r := newReleaseScene(t)
	v1, v2 := releaseOfEverything(r, "1.0.0"), releaseOfEverything(r, "2.0.0")
	const ours = "$NS-ours"
	writeChart := func(chart harness.Chart, values string) {
		r.applyCharts(helmChartFields{
			name:        "all",
			chart:       chart,
			values:      values,
			annotations: api.RollbackAnnotation + ": 'true'",
			spec:        "createNamespace: true, targetNamespace: " + ours,
		})
	}
	steps := []struct {
		helm    []string
		keelson func()
	}{
		{[]string{"install", "all", v1.Path, "--set", "word=one,part.other=given"}, func() {
			writeChart(v1, "word: one, part: {other: given}")
			r.WaitHistory(ours+"/all", "deployed")
		}},
		{[]string{"upgrade", "all", v2.Path, "--set", "spare.enabled=true"}, func() {
			writeChart(v2, "spare: {enabled: true}")
			r.WaitHistory(ours+"/all", "superseded", "deployed")
		}},
		{[]string{"upgrade", "all", v1.Path, "--set", "fail=true"}, func() {
			writeChart(v1, "fail: true")
			r.WaitHistory(ours+"/all", "superseded", "superseded", "failed", "deployed")
		}},
		{[]string{"uninstall", "all"}, func() {
			r.Delete("helmchart", "all")
			r.waitForgotten("all")
		}},
	}
	users := map[string]throwaway.User{}
	for _, name := range []string{"ours", "helm3", "helm4"} {
		r.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NS-" + name +
			"}}\n---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: $NS-" + name + "}}")
		var err error
		users[name], err = r.Cluster.User(r.Namespace + "-" + name)
		r.Must(err)
	}
	users["ours"] = r.User
	traced := func(who string, do func()) releaseTrace {
		before, err := r.Cluster.Requests(users[who].Name)
		r.Must(err)
		do()
		after, err := r.Cluster.Requests(users[who].Name)
		r.Must(err)
		return r.trace(r.Namespace+"-"+who, slices.DeleteFunc(after[len(before):], func(q throwaway.Request) bool {
			return q.Resource == kube.CRDs.Plural
		}))
	}
	r.Run()
	for _, step := range steps {
		got := traced("ours", step.keelson)
		if !strings.Contains(got["hook order"], "make pods/hook-pod") {
			t.Fatalf("%s ran no hook:\n%s", step.helm[0], got["hook order"])
		}
		for name, helm := range releaseHelms {
			want := traced(name, func() {
				run := func(args ...string) *harness.Result {
					return r.Tool(helm, append(args, "--namespace", "$NS-"+name, "--kubeconfig", users[name].Kubeconfig)...)
				}
				if slices.Contains(step.helm, "fail=true") {
					run(step.helm...).WantExit(1)
					run("rollback", "all", "2").WantExit(0)
				} else {
					run(step.helm...).WantExit(0)
				}
			})
			subjects := slices.Concat(slices.Collect(maps.Keys(got)), slices.Collect(maps.Keys(want)))
			slices.Sort(subjects)
			for _, subject := range slices.Compact(subjects) {
				if got[subject] != want[subject] {
					t.Errorf("after %s, %s is\n%s\nand under %s\n%s", step.helm[0], subject, got[subject], name, want[subject])
				}
			}
		}
	}
}

func TestReleasesAreSharedWithHelm(t *testing.T) {
	r := newReleaseScene(t)
	extra := r.Dir + "/extra.yaml"
	for name, helm := range releaseHelms {
		r.Write(extra, "{word: cli, "+releaseObjects("{apiVersion: v1, kind: ConfigMap, metadata: {name: "+name+"-extra}}",
			"{apiVersion: v1, kind: ConfigMap, metadata: {name: "+name+"-fields}, data: {old: here}}")+"}")
		r.Tool(helm, "install", name, r.app.Path, "--values", extra).WantExit(0)
	}
	nothingLost := r.guardData("helm3", "helm4")
	r.Run()
	for name, helm := range releaseHelms {
		fields := releaseObjects("{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + "-fields}, data: {new: here}}")
		helmChart := helmChartFields{
			name:        name,
			values:      "word: ours, " + fields,
			annotations: api.DriftAnnotation + ": correct, " + api.RollbackAnnotation + ": 'true'",
		}
		r.writeCharts(helmChart)
		r.WaitHistory(name, "superseded", "deployed")
		r.WantGone("cm", name+"-extra")
		r.WantField("cm", name+"-fields", "{.data}", `{"new":"here"}`)
		r.Tool(helm, "list", "--filter", name).WantExit(0).WantOutput("deployed", "app-1.0.0")

		r.Tool(helm, "upgrade", name, r.app.Path, "--reuse-values", "--set", "word=person").WantExit(0)
		r.waitState(name, api.Applied, "revision 3 was made with the helm CLI")
		r.wantWord(name, "person")

		// Keelson rolls back to a revision of theirs, and they to one of Keelson's.
		helmChart.values = "word: broken, port: 70000"
		r.writeCharts(helmChart)
		r.waitState(name, api.Failed, "70000", "rolled back")
		r.wantWord(name, "person")
		r.Tool(helm, "rollback", name, "2").WantExit(0)
		r.waitState(name, api.Applied, "revision 6 was made with the helm CLI")
		r.wantWord(name, "ours")
		r.Patch("cm", name, "data: {word: edited}")
		r.WaitField("cm", name, "{.data.word}", "ours")

		helmChart.values = "word: last"
		r.writeCharts(helmChart)
		r.waitApplied(name, 7)
		r.wantWord(name, "last")
		r.WantGone("cm", name+"-fields")
		r.Tool(helm, "history", name).WantExit(0).WantOutput("Rollback to 3", "Rollback to 2")
	}
	nothingLost()
}

func TestReleaseFollowsAPersonsFailureAndUninstall(t *testing.T) {
	r := newReleaseScene(t)
	r.writeCharts(helmChartFields{name: "web", values: "word: ours"})
	r.Run()
	r.waitApplied("web", 1)
	nothingLost := r.guardData("web")
	r.Helm3("upgrade", "web", r.app.Path, "--set", "word=person,port=70000").WantExit(1)
	r.WaitHistory("web", "superseded", "failed", "deployed")
	r.wantWord("web", "ours")
	nothingLost()

	r.Helm4("uninstall", "web").WantExit(0)
	r.waitApplied("web", 1)
	r.wantWord("web", "ours")
}
