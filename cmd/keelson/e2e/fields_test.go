package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"keelson.io/keelson/cmd/internal/harness"
)

func TestFieldsThatFetchAChart(t *testing.T) {
	s := harness.New(t)
	server, client := newLoopbackPair(s), newLoopbackPair(s)
	repo := newEchoRepo(s, "1.0.0", "1.4.0", "2.0.0", "3.0.0-rc.1")
	open, private := servePlain(t, repo).URL, servePlain(t, behindPassword(repo)).URL
	secure, mutual := serveTLS(t, s, repo, server, nil), serveTLS(t, s, repo, server, &client)
	// These have their archives on another host, which wants the password too.
	split := func() string {
		index := newEchoRepo(s, "2.0.0")
		index.base = servePlain(t, behindPassword(repo)).URL + "/"
		return servePlain(t, behindPassword(index)).URL
	}
	s.Setenv("HTTP_PROXY", servePlain(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Host != "charts.localhost" {
			t.Errorf("the proxy was asked for %s", r.URL)
		}
		repo.ServeHTTP(w, r)
	})).URL)

	plainRegistry, secureRegistry := startChartRegistry(t, s, nil), startChartRegistry(t, s, &server)
	pushed := s.Helm4("push", echoChart(s, "1.4.0", nil).Path, "oci://"+plainRegistry+"/charts", "--plain-http").WantExit(0)
	digest := regexp.MustCompile(`sha256:\w+`).FindString(pushed.Stdout + pushed.Stderr)

	s.Apply(fmt.Sprintf(`
		{apiVersion: v1, kind: Secret, metadata: {name: basic}, stringData: {username: user, password: hunter2}}
		---
		{apiVersion: v1, kind: Secret, metadata: {name: client}, stringData: {tls.crt: %q, tls.key: %q}}
		---
		{apiVersion: v1, kind: Secret, metadata: {name: docker},
		 stringData: {.dockerconfigjson: '{"auths":{%q:{"username":"user","password":"hunter2"}}}'}}
		---
		{apiVersion: v1, kind: ConfigMap, metadata: {name: ca}, data: {other.pem: %[1]q, server.pem: %[4]q}}
		---
		{apiVersion: v1, kind: Service, metadata: {name: museum}, spec: {ports: [{port: 80}]}}
		---
		{apiVersion: v1, kind: Namespace, metadata: {name: $NS-other}}`, client.cert, client.key, secureRegistry, server.cert))
	listener, err := net.Listen("tcp", s.Field("service", "museum", "{.spec.clusterIP}")+":0")
	s.Must(err)
	service := &httptest.Server{Listener: listener, Config: &http.Server{Handler: repo}} //nolint:gosec // It serves one test.
	service.Start()
	t.Cleanup(service.Close)

	from := func(repo, more string) string { return fmt.Sprintf("chart: echo, repo: %q, %s", repo, more) }
	oci := func(registry, more string) string {
		return fmt.Sprintf("chart: 'oci://%s/charts/echo%s", registry, more)
	}
	repoCA := fmt.Sprintf("repoCA: %q", server.cert)
	local := echoChart(s, "9.0.0", nil)
	rows := []struct{ name, spec, version, refusal string }{
		{name: "newest-stable", spec: from(open, ""), version: "2.0.0"},
		{name: "range", spec: from(open, "version: ^1"), version: "1.4.0"},
		{name: "prerelease", spec: from(open, "version: 3.0.0-rc.1"), version: "3.0.0-rc.1"},
		{name: "no-such-version", spec: from(open, "version: 7.x"), refusal: "7.x"},
		{name: "archive-url", spec: "chart: '" + open + "/echo-1.0.0.tgz', version: 2.0.0", version: "1.0.0"},
		{name: "content-beats-chart", spec: from(open, "chartContent: "+local.Base64()), version: "9.0.0"},
		{name: "basic-auth", spec: from(private, "authSecret: {name: basic}"), version: "2.0.0"},
		{name: "secret-to-come", spec: from(private, "authSecret: {name: late}"), refusal: "doesn't exist yet"},
		{name: "password-stays-home", spec: from(split(), "authSecret: {name: basic}"), refusal: "401"},
		{name: "password-passed-on", spec: from(split(), "authSecret: {name: basic}, authPassCredentials: true"), version: "2.0.0"},
		{name: "unknown-ca", spec: from(secure, ""), refusal: "repoCA"},
		{name: "repo-ca", spec: from(secure, repoCA), version: "2.0.0"},
		{name: "ca-configmap", spec: from(secure, "repoCAConfigMap: {name: ca}"), version: "2.0.0"},
		{name: "unverified", spec: from(secure, "insecureSkipTLSVerify: true"), version: "2.0.0"},
		{name: "client-cert", spec: from(mutual, "authSecret: {name: client}, "+repoCA), version: "2.0.0"},
		{name: "no-client-cert", spec: from(mutual, repoCA), refusal: mutual},
		{name: "proxy", spec: from("http://charts.localhost", ""), version: "2.0.0"},
		{name: "service", spec: from(fmt.Sprintf("http://museum.$NS.svc:%d", listener.Addr().(*net.TCPAddr).Port), ""), version: "2.0.0"},
		{name: "oci-plain", spec: oci(plainRegistry, "', plainHTTP: true, version: 1.x"), version: "1.4.0"},
		{name: "oci-digest", spec: oci(plainRegistry, "@"+digest+"', plainHTTP: true"), version: "1.4.0"},
		{name: "oci-login", spec: oci(secureRegistry, "', dockerRegistrySecret: {name: docker}, "+repoCA), version: "1.4.0"},
		{name: "oci-unverified",
			spec: oci(secureRegistry, ":1.4.0', dockerRegistrySecret: {name: docker}, insecureSkipTLSVerify: true"), version: "1.4.0"},
		{name: "oci-no-login", spec: oci(secureRegistry, "', "+repoCA), refusal: "dockerRegistrySecret"},
		{name: "file-url", spec: "chart: 'file://" + local.Path + "'", refusal: "can't be a path"},
		{name: "path", spec: "chart: '" + local.Path + "'", refusal: "can't be a path"},
		{name: "helm-two", spec: from(open, "helmVersion: v2"), refusal: "helmVersion v2 is not supported"},
	}
	s.Write("first.yaml", flowChart("first", "", from(open, "helmVersion: v3")))
	daemon := s.Run()
	s.WaitExists("configmap", "first")
	for _, row := range rows {
		s.Apply(flowChart(row.name, "helmcharts.cattle.io/managed-by: $NS", row.spec))
	}
	for _, row := range rows {
		if row.refusal == "" {
			s.WaitField("configmap", row.name, "{.data.version}", row.version)
			continue
		}
		waitChartSays(s, row.name, row.refusal)
		s.WantHistory(row.name)
	}

	s.Apply("{apiVersion: v1, kind: Secret, metadata: {name: late}, stringData: {username: user, password: hunter2}}")
	s.WaitExists("configmap", "secret-to-come")
	// What one namespace's password fetched is in the cache, and not for another namespace.
	s.Write("other.yaml", strings.Replace(flowChart("guest", "", from(private, "version: 2.0.0")), "$NS", "$NS-other", 1))
	waitChartSays(s, "$NS-other/guest", "401")
	daemon.Stop().WantNoOutput("hunter2")
}

func TestFieldsSurviveARestartAndALostNetwork(t *testing.T) {
	s := harness.New(t)
	repo := newEchoRepo(s, "1.0.0")
	server := servePlain(t, repo)
	sync := func(values, want string) {
		t.Helper()
		s.Write("web.yaml", flowChart("web", "", fmt.Sprintf("chart: echo, repo: %q, values: {a: %s}", server.URL, values)))
		s.Keelson("sync").WantExit(0)
		s.WantField("configmap", "web", "{.data.version} {.data.values}", want)
	}
	sync("1", `1.0.0 {"a":1}`)
	// The version is kept in the cluster, so it holds with no cache too.
	repo.add("1.1.0", echoChart(s, "1.1.0", nil))
	s.Remove(s.StateDir)
	sync("2", `1.0.0 {"a":2}`)
	server.Close()
	sync("3", `1.0.0 {"a":3}`)
}

func TestFieldsThatGiveValues(t *testing.T) {
	s := harness.New(t)
	spec := fmt.Sprintf("chart: %q, ", echoChart(s, "1.0.0", nil).Publish())
	secret := func(name, data string) {
		s.Apply(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: %s}, stringData: {%s}}", name, data))
	}
	// Each layer sets its own letter and all later ones.
	layer := func(first byte, value string) string {
		var pairs []string
		for key := first; key <= 'i'; key++ {
			pairs = append(pairs, fmt.Sprintf("%c: %s", key, value))
		}
		return "{" + strings.Join(pairs, ", ") + "}"
	}
	config := func(name, annotations, spec string) string {
		return strings.Replace(flowChart(name, annotations, spec), "HelmChart", "HelmChartConfig", 1)
	}
	secret("chart", fmt.Sprintf("z: %q, a: %q", layer('c', "key1"), layer('d', "key2")))
	secret("config", fmt.Sprintf("v: %q", layer('g', "config-secret")))
	secret("quiet", "v: 'q: before'")
	s.Write("order.yaml", strings.Join([]string{
		flowChart("order", "", spec+fmt.Sprintf("valuesContent: %q, values: %s, valuesSecrets: [{name: chart, keys: [z, a]}], set: {i: set}",
			layer('a', "content"), layer('b', "values"))),
		config("order", "", fmt.Sprintf("valuesContent: %q, values: %s, valuesSecrets: [{name: config, keys: [v]}]",
			layer('e', "config-content"), layer('f', "config-values"))),
		config("20-site", "keelson.io/chart: order", "values: "+layer('h', "site")),
		config("10-base", "keelson.io/chart: order", "values: "+layer('h', "base")),
	}, "---\n"))
	s.Write("set.yaml",
		flowChart("set", "", spec+`set: {int: 3, text: "3", bool: "TRUE", comma: "a,b", escaped: 'a\,b', `+
			`list: "{a,b}", 'dot\.ted': x, "item[0].k": v, dollar: "$$(X)"}`))
	s.Write("quiet.yaml", flowChart("quiet", "", spec+
		"valuesSecrets: [{name: quiet, keys: [v], ignoreUpdates: true}, {name: absent, keys: [v], ignoreUpdates: true}, {name: keyless}]"))
	s.Write("patched.yaml", fmt.Sprintf(`
		apiVersion: helm.cattle.io/v1
		kind: HelmChart
		metadata:
		  name: patched
		  namespace: $NS
		  annotations:
		    keelson.io/patches: |
		      - target: {kind: ConfigMap}
		        patch: '[{"op": "replace", "path": "/data/version", "value": "by-chart"}]'
		spec: {%s}`, spec))
	s.Run("--prune-delay=200ms", "--prune-removed")

	s.WaitField("configmap", "order", "{.data.values}",
		`{"a":"content","b":"values","c":"key1","d":"key2","e":"config-content","f":"config-values","g":"config-secret","h":"site","i":"set"}`)
	s.WaitHistory("order", "deployed")
	s.WaitField("configmap", "set", "{.data.values}",
		`{"bool":true,"comma":"a,b","dollar":"$$(X)","dot.ted":"x","escaped":"a,b","int":3,"item":[{"k":"v"}],"list":["a,b"],"text":"3"}`)
	s.WaitField("configmap", "quiet", "{.data.values}", `{"q":"before"}`)

	secret("quiet", "v: 'q: after'")
	secret("config", "v: 'g: changed'")
	s.WaitHistory("order", "superseded", "deployed")
	s.WantHistory("quiet", "deployed")

	// With no values left, the old ones are not reused.
	s.Write("set.yaml", flowChart("set", "", spec))
	s.WaitField("configmap", "set", "{.data.values}", "{}")

	s.WaitField("configmap", "patched", "{.data.version}", "by-chart")
	s.Write("more.yaml",
		config("more", `keelson.io/chart: patched, keelson.io/patches: "[{patch: '{apiVersion: v1, `+
			`kind: ConfigMap, metadata: {name: patched}, data: {more: by-config}}'}]"`, ""))
	s.WaitField("configmap", "patched", "{.data.version} {.data.more}", "by-chart by-config")
	s.Remove("more.yaml")
	s.WaitField("configmap", "patched", "{.data.version} {.data.more}", "by-chart ")
}

func TestFieldsThatShapeARelease(t *testing.T) {
	s := harness.New(t)
	spec := fmt.Sprintf("chart: %q, ", echoChart(s, "1.0.0", harness.Files{"templates/hook.yaml": `
		{{ if .Values.hang }}
		apiVersion: v1
		kind: Pod
		metadata: {name: hang, labels: {throwaway.keelson.io/behave: hang}, annotations: {helm.sh/hook: pre-install}}
		spec: {restartPolicy: Never, containers: [{name: a, image: a}]}
		{{ end }}`}).Publish())
	s.Apply(`
		{apiVersion: v1, kind: ConfigMap, metadata: {name: taken}}
		---
		{apiVersion: v1, kind: ConfigMap, metadata: {name: not-taken}}
		---
		{apiVersion: v1, kind: Namespace, metadata: {name: $NS-guest}}`)
	grantTenant(s, "configmaps, secrets")
	write := func(name, annotations, more string) { s.Write(name+".yaml", flowChart(name, annotations, spec+more)) }
	write("created", "", "targetNamespace: $NS-new, createNamespace: true")
	write("homeless", "", "targetNamespace: $NS-none")
	write("taken", "", "takeOwnership: true")
	write("not-taken", "", "")
	write("in-configmap", "", "driver: configmap")
	write("slow", "", "timeout: 1s, failurePolicy: abort, set: {hang: 1}")
	write("client-side", "", `serverSide: "false"`)
	write("polite", "keelson.io/drift: 'off'", `serverSide: "true"`)
	write("kept", `keelson.io/keep-release: "true"`, "bootstrap: true")
	write("confined", "keelson.io/service-account: tenant", "")
	write("reaching", "keelson.io/service-account: tenant", "targetNamespace: $NS-guest")
	s.Write("guest.yaml", strings.Replace(flowChart("guest", "", spec), "$NS", "$NS-guest", 1))
	s.Write("empty.yaml", flowChart("empty", "", ""))
	s.Run("--prune-delay=200ms", "--prune-removed", "--require-service-account", "--trusted-namespaces=$NS")

	s.WaitExists("configmap", "$NS-new/created")
	waitChartSays(s, "homeless", "createNamespace")
	s.WaitField("configmap", "taken", "{.data.version}", "1.0.0")
	waitChartSays(s, "not-taken", "takeOwnership")
	s.WaitField("configmap", "sh.helm.release.v1.in-configmap.v1", "{.metadata.labels.status}", "deployed")
	s.WantHistory("in-configmap")
	waitChartSays(s, "slow", "1s", "failurePolicy is abort")
	s.WaitField("configmap", "client-side", "{.metadata.managedFields[*].operation}", "Update")
	s.WaitHistory("confined", "deployed")
	waitChartSays(s, "reaching", `"system:serviceaccount:$NS:tenant" cannot`)
	waitChartSays(s, "$NS-guest/guest", "must name a service account")
	waitChartSays(s, "empty", "neither chart nor chartContent")

	s.WaitHistory("polite", "deployed")
	s.Patch("configmap", "polite", "{data: {values: by-hand}}")
	write("polite", "keelson.io/drift: 'off'", `serverSide: "true", set: {a: b}`)
	waitChartSays(s, "polite", "forceConflicts: true")
	s.Write("force.yaml", strings.Replace(flowChart("polite", "", "forceConflicts: true"), "HelmChart", "HelmChartConfig", 1))
	s.WaitField("configmap", "polite", "{.data.values}", `{"a":"b"}`)

	s.WaitHistory("kept", "deployed")
	s.Remove("kept.yaml")
	s.WaitGone("helmchart", "kept")
	s.WantHistory("kept", "deployed")
	s.WantExists("configmap", "kept")
}

func TestBundleServesASiteWithNoNetwork(t *testing.T) {
	s := harness.New(t)
	repo := newEchoRepo(s, "1.0.0")
	repo.add("1.1.0", echoChart(s, "1.1.0", harness.Files{"templates/pod.yaml": `
		apiVersion: v1
		kind: Pod
		metadata: {name: "{{ .Release.Name }}"}
		spec: {containers: [{name: a, image: "example.com/echo:{{ .Values.tag }}"}]}`}))
	server := servePlain(t, behindPassword(repo))
	spec := fmt.Sprintf("chart: echo, repo: %q, ", server.URL)
	const login = "{apiVersion: v1, kind: Secret, metadata: {name: %s, namespace: $NS}, stringData: {username: user, password: hunter2}}"
	s.Apply(fmt.Sprintf(login, "in-cluster"))
	s.Write("login.yaml", fmt.Sprintf(login, "in-source"))
	s.Write("new.yaml", flowChart("new", "", spec+"version: 1.x, authSecret: {name: in-source}, set: {tag: v7}"))
	s.Write("old.yaml", flowChart("old", "", spec+"version: 1.0.0, authSecret: {name: in-cluster}"))
	s.Write("plain.yaml", fmt.Sprintf(k3sDNS, ""))

	s.Keelson("bundle").WantExit(1).WantOutput("old.yaml:1", "--cluster-credentials", "example.com/echo:v7")
	if got := s.Keelson("bundle", "--cluster-credentials").WantExit(0).
		WantOutput("2 charts at hand").Stdout; got != "dns:1\nexample.com/echo:v7\n" {
		t.Errorf("the images are %q", got)
	}
	if list := s.Read(filepath.Join(s.StaticDir, "charts", "bundle.json")); strings.Contains(list, "hunter2") {
		t.Errorf("the bundle has the password: %s", list)
	}
	server.Close()
	s.Remove(s.StateDir)
	s.Keelson("sync").WantExit(0)
	s.WantField("configmap", "new", "{.data.version}", "1.1.0")
	s.WantField("configmap", "old", "{.data.version}", "1.0.0")
}

// grantTenant lets the service account "tenant" do anything to those resources in the scene's namespace.
func grantTenant(s *harness.Scene, resources string) {
	s.Apply(`
		{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: tenant}, rules: [{apiGroups: [""], resources: [` +
		resources + `], verbs: ["*"]}]}
		---
		apiVersion: rbac.authorization.k8s.io/v1
		kind: RoleBinding
		metadata: {name: tenant}
		roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tenant}
		subjects: [{kind: ServiceAccount, name: tenant, namespace: $NS}]`)
}
