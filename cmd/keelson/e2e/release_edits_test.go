package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"keelson.io/keelson/cmd/internal/harness"
	"keelson.io/keelson/deploy/throwaway"
	"keelson.io/keelson/sync/api"
)

// listingChart has only the objects that its values list.
func listingChart(r releaseScene) harness.Chart {
	return r.Chart("listing", "1.0.0", harness.Files{
		"values.yaml":        "objects: []",
		"templates/all.yaml": "{{ range .Values.objects }}\n---\n{{ toYaml . }}\n{{ end }}",
	})
}

func wordMap(name, word string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {word: %s}}", name, word)
}

func wantApplyMethod(r releaseScene, release, want string) {
	r.t.Helper()
	history := r.History(release)
	var record struct {
		Method string `json:"apply_method"`
	}
	r.Must(json.Unmarshal(history[len(history)-1].Raw, &record))
	if record.Method != want {
		r.t.Errorf("release %s has the apply_method %q, want %q", release, record.Method, want)
	}
}

func TestHelm4UpgradesWhatIsHandedBackToK3s(t *testing.T) {
	r := newReleaseScene(t)
	chart := listingChart(r)
	twice := strings.Replace(releaseWorkload("Deployment", "fallback", "a", "succeed", "replicas: 0"),
		"image: i", "image: i, env: [{name: A, value: a}, {name: A, value: b}]", 1)
	releases := []struct{ name, object, spec, method, handedBack string }{
		{"plain", wordMap("plain", "one"), "", "ssa", "ssa"},
		{"fallback", twice, "", "csa", "csa"},
		{"helm3", wordMap("helm3", "one"), "", "csa", "csa"},
		{"told", wordMap("told", "one"), `serverSide: "true"`, "ssa", "ssa"},
		{"edited", wordMap("edited", "one"), "", "ssa", "csa"},
	}
	for _, release := range releases {
		r.Write(r.Dir+"/values-"+release.name, releaseObjects(release.object))
		r.writeCharts(helmChartFields{name: release.name, chart: chart, values: releaseObjects(release.object), spec: release.spec})
	}
	for _, name := range []string{"helm3", "told"} {
		r.Helm3("install", name, chart.Path, "-f", r.Dir+"/values-"+name).WantExit(0)
	}
	r.Keelson("sync").WantExit(0)
	for _, name := range []string{"helm3", "edited"} {
		r.Patch("cm", name, "{data: {word: by-hand}}")
	}
	for _, release := range releases {
		wantApplyMethod(r, release.name, release.method)
		r.Patch("helmchart", release.name, "{metadata: {annotations: {helmcharts.cattle.io/managed-by: helm-controller}}}")
	}
	r.Keelson("sync").WantExit(0)
	for _, release := range releases {
		wantApplyMethod(r, release.name, release.handedBack)
		// k3s leaves the method to the record, and forces no conflict.
		r.Helm4("upgrade", release.name, chart.Path, "--server-side=auto", "-f", r.Dir+"/values-"+release.name).WantExit(0)
	}
	r.wantWord("edited", "one")
}

func TestValuesThatTheServerCannotDecodeAreRolledBack(t *testing.T) {
	r := newReleaseScene(t)
	chart := listingChart(r)
	write := func(word, memory, data string) {
		for name, object := range map[string]string{
			"quantity": "{apiVersion: v1, kind: LimitRange, metadata: {name: a}, spec: {limits: [{type: Pod, max: {memory: " + memory + "}}]}}",
			"base64":   "{apiVersion: v1, kind: Secret, metadata: {name: a}, data: {key: " + data + "}}",
		} {
			r.writeCharts(helmChartFields{name: name, chart: chart, values: releaseObjects(wordMap(name, word), object),
				annotations: api.RollbackAnnotation + `: "true"`})
		}
	}
	write("one", "1Gi", "YQ==")
	r.Keelson("sync").WantExit(0)
	write("two", "1GB", "not-base64")
	r.SyncWithoutDiff("a dry run stops at the failure, before the rollback").WantExit(1)
	for _, name := range []string{"quantity", "base64"} {
		r.WantHistory(name, "superseded", "failed", "deployed")
		r.wantWord(name, "one")
	}
}

func TestControlCharactersTypedListsAndTokensArrive(t *testing.T) {
	r := newReleaseScene(t)
	const escaped, raw = `"a\x7f\x80\x85\x9f z"`, "a\u007f\u0080\u0085\u009f z"
	chart := r.Chart("text", "1.0.0", harness.Files{"templates/all.yaml": `
		{apiVersion: v1, kind: ConfigMapList, items: [{metadata: {name: listed}, data: {word: {{ .Values.word | quote }}}}]}
		---
		apiVersion: v1
		kind: Secret
		type: kubernetes.io/service-account-token
		metadata: {name: token, annotations: {kubernetes.io/service-account.name: robot}}
		---
		{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot}}`})
	r.writeCharts(helmChartFields{name: "text", chart: chart, values: "word: " + escaped})
	r.Write("file.yaml", wordMap("file, namespace: $NS", escaped))
	r.Write("a-account.yaml", "{apiVersion: v1, kind: ServiceAccount, metadata: {name: apart, namespace: $NS}}")
	r.Write("b-token.yaml", "{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token, "+
		"metadata: {name: apart-token, namespace: $NS, annotations: {kubernetes.io/service-account.name: apart}}}")
	r.Keelson("diff").WantOutput(`\x7F\x80\N\x9F z`)
	r.Keelson("sync").WantExit(0)
	r.wantWord("listed", raw)
	r.wantWord("file", raw)
	place := func(name string) int {
		return slices.IndexFunc(r.Writes(), func(q throwaway.Request) bool { return q.Name == name })
	}
	for account, token := range map[string]string{"robot": "token", "apart": "apart-token"} {
		if place(token) < place(account) {
			t.Errorf("the Secret %s was not written after its ServiceAccount", token)
		}
	}
}

func TestARenamedObjectGetsPastItsPredecessorAfterAYes(t *testing.T) {
	r := newReleaseScene(t)
	chart := listingChart(r)
	service := func(name, spec string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {name: %s, namespace: $NS}, spec: {%s}}", name, spec)
	}
	write := func(age, nodePort, clusterIP string, more ...string) {
		more = append(more, service("chart-"+age, "type: NodePort, ports: [{port: 80, nodePort: "+nodePort+"}]"))
		r.writeCharts(helmChartFields{name: "app", chart: chart, values: releaseObjects(more...)})
		r.Write("file.yaml", service("file-"+age, "clusterIP: "+clusterIP+", ports: [{port: 80}]"))
	}
	write("old", "null", "null")
	r.Keelson("sync").WantExit(0)
	nodePort, clusterIP := r.Field("svc", "chart-old", "{.spec.ports[0].nodePort}"), r.Field("svc", "file-old", "{.spec.clusterIP}")

	write("new", nodePort, clusterIP, releaseWorkload("Deployment", "later", "a", "succeed", "replicas: 0"))
	r.SyncWithoutDiff("a dry run goes on past a held step").WantExit(1).WantOutput("in the way of Service $NS/chart-new")
	r.WantExists("svc", "chart-old")
	r.WantExists("svc", "file-old")

	r.Keelson("approve", "--all").WantExit(0)
	r.Keelson("sync").WantExit(0)
	r.WantField("svc", "chart-new", "{.spec.ports[0].nodePort}", nodePort)
	r.WantField("svc", "file-new", "{.spec.clusterIP}", clusterIP)
	r.WantExists("deployment", "later")
	r.WantHistory("app", "superseded", "deployed")
}
