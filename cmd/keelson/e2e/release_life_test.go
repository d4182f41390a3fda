package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"keelson.io/keelson/cmd/internal/harness"
	"keelson.io/keelson/sync/api"
)

func TestReleaseIsUpgradedOnlyWhenItsInputsChange(t *testing.T) {
	r := newReleaseScene(t)
	files := harness.Files{
		"values.yaml": "{a: default, b: default}",
		"templates/cm.yaml": `{apiVersion: v1, kind: ConfigMap, metadata: {name: web}, ` +
			`data: {ab: "{{ .Values.a }} {{ .Values.b }}", random: "{{ randAlpha 12 }}"}}`,
	}
	url := r.Chart("web", "1.0.0", files).Publish()
	syncWith := func(content string) {
		t.Helper()
		r.Write("web.yaml",
			fmt.Sprintf("{apiVersion: helm.cattle.io/v1, kind: HelmChart, metadata: {name: web, "+
				"namespace: $NS}, spec: {chart: %q, valuesContent: %q}}", url, content))
		r.Keelson("sync").WantExit(0)
	}
	syncWith("a: one\nb: two\n")
	random := r.Field("cm", "web", "{.data.random}")
	r.WantNoWrites(func() { r.Keelson("sync").WantExit(0) })

	// Not even the loss of Keelson's own record and cache makes a revision.
	r.Delete("releases.keelson.io", r.Records("release")[0].GetName())
	r.Setenv("KEELSON_STATE_DIR", t.TempDir())
	syncWith("# a comment\nb: 'two'\na:   one\n")
	r.WantHistory("web", "deployed")
	r.WantField("cm", "web", "{.data.random}", random)

	syncWith("")
	r.WantHistory("web", "superseded", "deployed")
	r.WantField("cm", "web", "{.data.ab}", "default default")

	r.Run()
	files["values.yaml"] = "{a: new, b: tarball}"
	r.Chart("web", "1.0.0", files).Publish()
	r.WaitHistory("web", "superseded", "superseded", "deployed")
	r.WantField("cm", "web", "{.data.ab}", "new tarball")
}

func TestReleaseAndItsConfigMakeOneRevision(t *testing.T) {
	r := newReleaseScene(t)
	config := func(name, word string) string {
		return fmt.Sprintf("apiVersion: helm.cattle.io/v1\nkind: HelmChartConfig\n"+
			"metadata: {name: %s, namespace: $NS}\nspec: {valuesContent: 'word: %s'}\n", name, word)
	}
	daemon := r.Run()
	for i, word := range []string{"first", "second"} {
		values := fmt.Sprintf("word: chart, port: %d", 80+i)
		r.Write("one.yaml", r.text(helmChartFields{name: "one", values: values})+"---\n"+config("one", word))
		// A folder that is swapped in brings its two files at one moment.
		r.Write(r.Dir+"/"+word+"/a.yaml", r.text(helmChartFields{name: "two-" + word, values: values}))
		r.Write(r.Dir+"/"+word+"/z.yaml", config("two-"+word, word))
		r.Rename(r.Dir+"/"+word, word)
		r.waitApplied("one", i+1)
		r.waitApplied("two-"+word, 1)
		r.wantWord("one", word)
		r.wantWord("two-"+word, word)
	}
	// The pause keeps the two together however slow this test is.
	daemon.Signal(syscall.SIGSTOP)
	r.Apply(r.text(helmChartFields{name: "kubectl", annotations: api.ClaimAnnotation + ": $NS"}) + "---\n" + config("kubectl", "by-hand"))
	daemon.Signal(syscall.SIGCONT)
	r.waitApplied("kubectl", 1)
	r.wantWord("kubectl", "by-hand")

	r.Delete("helmchartconfig", "kubectl")
	r.waitApplied("kubectl", 2)
	r.wantWord("kubectl", "default")
}

func TestReleaseCRDsAreUpdatedAndNeverDeleted(t *testing.T) {
	r := newReleaseScene(t)
	const group = "$NS.example.com"
	chart := func(version string) harness.Chart {
		return r.Chart("things", "1.0.0", harness.Files{
			"crds/thing.yaml":      releaseCRD(group, "Cluster", version),
			"templates/thing.yaml": "{apiVersion: " + group + "/v1, kind: Thing, metadata: {name: a}}",
		})
	}
	asker := r.Chart("asker", "1.0.0", harness.Files{
		"templates/cm.yaml": `{apiVersion: v1, kind: ConfigMap, metadata: {name: asker}, data: {word: "{{ .Capabilities.APIVersions.Has "` +
			group + `/v1/Thing" }}"}}`})
	needy := helmChartFields{name: "needy", values: releaseObjects("{apiVersion: " + group + "/v1, kind: Thing, metadata: {name: b}}")}
	r.writeCharts(helmChartFields{name: "asker", chart: asker}, needy)
	r.Run()
	r.waitApplied("asker", 1)
	r.wantWord("asker", "false")
	r.waitState("needy", api.Waiting, "no kind Thing")
	r.WantHistory("needy")

	r.applyCharts(helmChartFields{name: "things", chart: chart("old")})
	r.waitApplied("things", 1)
	r.waitApplied("asker", 2)
	r.wantWord("asker", "true")
	r.waitApplied("needy", 1)
	uids := func() string { return r.UID("thing."+group, "a") + r.UID("thing."+group, "b") }
	before := uids()

	// Objects of a cluster-scoped kind that came with the install outlive the next upgrade.
	r.applyCharts(helmChartFields{name: "things", chart: chart("new")})
	needy.values += ", word: again"
	r.writeCharts(needy)
	r.waitApplied("things", 2)
	r.waitApplied("needy", 2)
	r.WantField("crd", "things."+group, "{.spec.names.categories[0]}", "new")
	if uids() != before {
		t.Error("an upgrade made a custom resource anew")
	}

	r.Delete("helmchart", "things")
	r.waitForgotten("things")
	r.WantGone("thing."+group, "a")
	r.WantExists("crd", "things."+group)
	r.WantHistory("asker", "superseded", "deployed")
}

func TestReleaseUninstallKeepsDataUntilApproved(t *testing.T) {
	r := newReleaseScene(t)
	needsClaimRetention(r.Scene)
	const policy = "persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}, volumeClaimTemplates: [{metadata: {name: v}, " +
		"spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]"
	web := helmChartFields{name: "web", values: releaseObjects(
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: kept, annotations: {helm.sh/resource-policy: keep}}}",
		"{apiVersion: v1, kind: Service, metadata: {name: lb}, spec: {type: LoadBalancer, "+
			"allocateLoadBalancerNodePorts: false, ports: [{port: 80}]}}",
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: operator}}",
		releaseWorkload("StatefulSet", "db", "db", "succeed", policy),
		releaseMarker("before", "pre-delete"), releaseMarker("after", "post-delete"))}
	r.applyCharts(web, helmChartFields{name: "stays", annotations: api.KeepReleaseAnnotation + ": 'true'"})
	daemon := r.Run()
	r.waitApplied("web", 1)
	r.waitApplied("stays", 1)
	r.WaitExists("pvc", "v-db-0")
	r.Apply(fmt.Sprintf(
		`{apiVersion: v1, kind: PersistentVolumeClaim, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}},
		metadata: {name: owned, ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: operator, uid: %s}]}}`, r.UID("cm", "operator")))
	claim := r.UID("pvc", "web")

	r.Delete("helmchart", "web")
	r.Delete("helmchart", "stays")
	r.WaitGone("helmchart", "web")
	r.waitState("web", api.Held, "and 3 more", "keelson approve $NS/web")
	r.WantHistory("web")
	r.WantGone("cm", "web")
	r.WantGone("svc", "web")
	for _, object := range []string{
		"cm kept", "cm before", "cm after", "cm operator", "svc lb", "sts db", "pvc web", "pvc owned", "pvc v-db-0",
	} {
		kind, name, _ := strings.Cut(object, " ")
		r.WantExists(kind, name)
	}
	r.waitForgotten("stays")
	r.WantHistory("stays", "deployed")
	daemon.Stop()
	r.WantNoWrites(func() { r.Keelson("sync").WantExit(1).WantOutput("held") })

	r.Run()
	r.applyCharts(web)
	r.waitApplied("web", 1)
	r.WantField("pvc", "web", "{.metadata.uid}", claim)

	r.Delete("helmchart", "web")
	r.WaitGone("helmchart", "web")
	r.waitState("web", api.Held)
	r.Keelson("approve", "web").WantExit(0)
	r.waitForgotten("web")
	r.WaitGone("pvc", "web")
	r.WaitGone("svc", "lb")
	r.WantExists("cm", "kept")
}

func TestReleaseGoesWithItsNamespace(t *testing.T) {
	r := newReleaseScene(t)
	role := func(name string) string {
		return "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS-" + name + "}}"
	}
	r.applyCharts(helmChartFields{name: "web", values: releaseObjects(role("web"), releaseJob("bye", "pre-delete", "hang"))},
		helmChartFields{name: "away", spec: "targetNamespace: $NS-away, createNamespace: true", values: releaseObjects(role("away"))})
	r.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: tenant},
		subjects: [{kind: ServiceAccount, name: default}],
		roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}}`)
	r.applyCharts(helmChartFields{name: "tenant", annotations: api.ServiceAccountAnnotation + ": default"})
	r.Run()
	for _, name := range []string{"web", "away", "tenant"} {
		r.waitApplied(name, 1)
	}
	r.Delete("rolebinding", "tenant")

	// Here Helm's records go before the HelmChart does.
	r.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: pin, namespace: $NS-away, finalizers: [example.com/wait]}}")
	r.Delete("namespace", "$NS-away")
	r.WaitHistory("$NS-away/away")
	r.waitState("away", api.Waiting, "namespace $NS-away is being deleted")
	r.Delete("helmchart", "away")
	r.WaitGone("clusterrole", "$NS-away")
	r.Patch("cm", "$NS-away/pin", "metadata: {finalizers: null}")

	r.Delete("namespace", "$NS")
	r.WaitGone("clusterrole", "$NS-web")
	r.WaitGone("helmchart", "web")
	r.WaitGone("helmchart", "tenant")
	r.waitForgotten("web")
}

func TestReleaseIsRefusedBeforeAnythingIsApplied(t *testing.T) {
	r := newReleaseScene(t)
	with := func(files harness.Files) harness.Chart {
		all := maps.Clone(releaseAppFiles)
		maps.Copy(all, files)
		return r.Chart("app", "1.0.0", all)
	}
	r.Apply(`
		{apiVersion: v1, kind: Service, metadata: {name: nobodys}, spec: {ports: [{port: 1}]}}
		---
		{apiVersion: v1, kind: Service, spec: {ports: [{port: 80}]},
		 metadata: {name: anothers, annotations: {meta.helm.sh/release-name: other, meta.helm.sh/release-namespace: $NS}}}
		---
		{apiVersion: v1, kind: Secret, metadata: {name: tiller.v1, labels: {OWNER: TILLER, NAME: tiller, STATUS: DEPLOYED}}}`)
	cases := []struct {
		helmChartFields
		want []string
	}{
		{helmChartFields{
			name:   "schema",
			values: "port: http",
			chart:  with(harness.Files{"values.schema.json": `{"properties": {"port": {"type": "number"}}}`}),
		}, []string{"schema.yaml", "port", "number"}},
		{helmChartFields{
			name:  "template",
			chart: with(harness.Files{"templates/bad.yaml": "a: 1\nb: {{ .Values.no.such }}"}),
		}, []string{"templates/bad.yaml:2"}},
		{helmChartFields{
			name: "large",
			chart: with(harness.Files{"templates/large.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: large}, " +
				"data: {a: {{ randBytes 850000 }}}}"}),
		}, []string{"over the limit of 1 MiB"}},
		{helmChartFields{
			name:  "kubernetes",
			chart: with(harness.Files{"Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0, kubeVersion: '>=1.99'}"}),
		}, []string{"wants Kubernetes >=1.99, got v1."}},
		{helmChartFields{
			name:  "helm",
			chart: with(harness.Files{"Chart.yaml": "{apiVersion: v3, name: app, version: 1.0.0}"}),
		}, []string{"newer Helm", "got Helm v3."}},
		{helmChartFields{
			name:   "old-api",
			values: releaseObjects("{apiVersion: policy/v1beta1, kind: PodDisruptionBudget, metadata: {name: a}}"),
		}, []string{"serves that kind as policy/v1"}},
		{helmChartFields{name: "nobodys"}, []string{"Service $NS/nobodys", "belongs to nobody", "takeOwnership"}},
		{helmChartFields{name: "anothers"}, []string{"Service $NS/anothers", "belongs to Helm release $NS/other"}},
		{helmChartFields{name: "helm2", spec: "helmVersion: v2"}, []string{"helm 2to3 convert"}},
		{helmChartFields{name: "tiller"}, []string{"Tiller", "helm 2to3 convert"}},
	}
	for _, c := range cases {
		r.writeCharts(c.helmChartFields)
	}
	r.writeCharts(helmChartFields{name: "homeless", spec: "targetNamespace: $NS-none"},
		helmChartFields{name: "unready", values: releaseObjects(releaseWorkload("Deployment", "unready", "a", "fail", ""))})
	r.Keelson("sync").WantExit(1)
	for _, c := range cases {
		if err := r.checkState(c.name, api.Failed, c.want); err != nil {
			t.Error(err)
		}
		r.WantHistory(c.name)
		r.WantGone("cm", c.name)
	}
	r.wantState("homeless", api.Waiting, "createNamespace")
	r.wantState("unready", api.Applied)
	r.WantNoWrites(func() { r.Keelson("sync").WantExit(1) })

	uid := r.UID("svc", "anothers")
	r.writeCharts(helmChartFields{name: "anothers", spec: "takeOwnership: true"})
	r.Keelson("sync").WantExit(1)
	r.WantHistory("anothers", "deployed")
	r.WantField("svc", "anothers", `{.metadata.uid} {.metadata.annotations.meta\.helm\.sh/release-name}`, uid+" anothers")
}

func TestReleaseNeverShowsSecretValues(t *testing.T) {
	r := newReleaseScene(t)
	const secret = "Hunter2-Very_Secret"
	r.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: values}, stringData: {v: "password: ` +
		secret + `", broken: "password: [` + secret + `"}}`)
	cases := []struct {
		name, key string
		state     api.State
		files     harness.Files
	}{
		{"template", "v", api.Failed, harness.Files{"templates/a.yaml": "{{ fail .Values.password }}"}},
		{"schema", "v", api.Failed, harness.Files{"values.schema.json": `{"properties": {"password": {"pattern": "^a$"}}}`}},
		{"values", "broken", api.Failed, nil},
		{"invalid", "v", api.Failed, harness.Files{"templates/a.yaml": "{apiVersion: v1, kind: Service, metadata: {name: a}, " +
			"spec: {type: {{ .Values.password }}, ports: [{port: 1}]}}"}},
		{"mistyped", "v", api.Failed, harness.Files{"templates/a.yaml": "{apiVersion: v1, kind: Service, metadata: {name: b}, " +
			"spec: {ports: [{port: {{ .Values.password | b64enc | quote }}}]}}"}},
		{"warned", "v", api.Applied,
			harness.Files{"templates/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, {{ .Values.password }}: 1}"}},
	}
	for _, c := range cases {
		r.writeCharts(helmChartFields{
			name:  c.name,
			chart: r.Chart(c.name, "1.0.0", c.files),
			spec:  "valuesSecrets: [{name: values, keys: [" + c.key + "]}]",
		})
	}
	result := r.Keelson("sync", "--debug").WantExit(1).WantOutput("***")
	shown := result.Stdout + result.Stderr + fmt.Sprint(r.Records("release"),
		r.Records("manifest"), r.List("events", ""), r.List("helmchart", ""))
	for _, c := range cases {
		r.wantState(c.name, c.state)
		for _, revision := range r.History(c.name) {
			shown += revision.Info.Description
		}
	}
	for _, form := range []string{secret, "SHVudGVyMi1WZXJ5X1NlY3JldA"} {
		if at := strings.Index(shown, form); at >= 0 {
			t.Errorf("a secret value is shown: %s", shown[max(at-300, 0):at+len(form)])
		}
	}
}

func TestReleaseFollowsSecretsPatchesAndRepositories(t *testing.T) {
	r := newReleaseScene(t)
	var newest atomic.Value
	newest.Store("1.0.0")
	archives := map[string][]byte{"/1.0.0.tgz": r.app.Archive, "/1.1.0.tgz": r.Chart("app", "1.1.0", releaseAppFiles).Archive}
	repo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, isArchive := archives[req.URL.Path]
		if !isArchive {
			body = fmt.Appendf(nil, "apiVersion: v1\nentries:\n  app:\n  - {name: app, version: %s, urls: [%[1]s.tgz]}\n", newest.Load())
		}
		_, _ = w.Write(body) // A client that has gone fails its own test.
	}))
	defer repo.Close()
	secret := func(name, text string) {
		r.Apply("{apiVersion: v1, kind: Secret, metadata: {name: " + name + "}, stringData: {v: '" + text + "'}}")
	}
	web := helmChartFields{
		name: "web",
		spec: "chart: app, version: 1.x, repo: '" + repo.URL +
			"', valuesSecrets: [{name: watched, keys: [v]}, {name: ignored, keys: [v], ignoreUpdates: true}]",
	}
	r.writeCharts(web)
	daemon := r.Run()
	r.waitState("web", api.Waiting, "Secret $NS/watched")
	secret("watched", "word: first")
	r.waitApplied("web", 1)
	secret("watched", "word: second")
	r.waitApplied("web", 2)
	r.wantWord("web", "second")
	daemon.Stop()

	newest.Store("1.1.0")
	secret("ignored", "port: 81")
	web.spec += ", timeout: 9m, failurePolicy: abort"
	r.writeCharts(web)
	r.Keelson("sync").WantExit(0)
	r.WantHistory("web", "superseded", "deployed")

	web.annotations = api.PatchesAnnotation + `: '[{target: {kind: ConfigMap}, patch: "[{op: replace, path: /data/word, value: patched}]"}]'`
	r.writeCharts(web)
	r.Keelson("sync", "--wait").WantExit(0)
	r.wantWord("web", "patched")
	r.WantField("svc", "web", "{.spec.ports[0].port}", "81")
	if history := r.History("web"); len(history) != 3 || history[2].Chart.Metadata.Version != "1.0.0" {
		t.Errorf("the newest of %d revisions has %v, want the third with 1.0.0", len(history), history[len(history)-1].Chart)
	}
}

func TestReleaseThatInsistsOnCRDsFollowsTheirChart(t *testing.T) {
	r := newReleaseScene(t)
	const group = "$NS.example.com"
	strict := r.Chart("strict", "1.0.0", harness.Files{"templates/check.yaml": `{{ if not (has "` +
		group + `/v1/Thing" .Capabilities.APIVersions) }}{{ fail "install the CRDs first" }}{{ end }}`})
	r.writeCharts(helmChartFields{name: "strict", chart: strict},
		helmChartFields{
			name:   "crds",
			values: releaseObjects(releaseJob("first", "pre-install", "succeed"), releaseCRD(group, "Namespaced", "a")),
		})
	r.SyncWithoutDiff("in a dry run, a chart sees only the APIs that the cluster has now").WantExit(0)
	r.WantHistory("strict", "deployed")
}

// The check of the namespace can be refused, or be a moment old.
func TestAReleaseWaitsOutANamespaceThatItCannotSeeEnding(t *testing.T) {
	r := newReleaseScene(t)
	proxy := startFaultProxy(t, r.Scene, 1)
	proxy.mu.Lock()
	next := proxy.next
	proxy.next = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Path == r.Expand("/api/v1/namespaces/$NS-away") {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, req)
	})
	proxy.mu.Unlock()
	r.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NS-away, finalizers: [example.com/wait]}}")
	r.Delete("namespace", "$NS-away")
	r.applyCharts(helmChartFields{name: "away", spec: "targetNamespace: $NS-away"})
	r.Run()
	r.waitState("away", api.Waiting, "namespace $NS-away is being deleted")
}
