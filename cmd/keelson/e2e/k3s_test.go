package e2e

import (
	"crypto/sha1" //nolint:gosec // It is k3s's label.
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"

	"keelson.io/keelson/cmd/internal/harness"
	"keelson.io/keelson/deploy/throwaway"
)

const (
	k3sClaimField = `{.metadata.annotations.helmcharts\.cattle\.io/managed-by}`
	k3sHashLabel  = "objectset.rio.cattle.io/hash"
)

// k3sOwner is who k3s marks an object for.
type k3sOwner struct{ id, gvk, name, namespace string }

func k3sAddon(name string) k3sOwner {
	return k3sOwner{"", "k3s.cattle.io/v1, Kind=Addon", name, "kube-system"}
}

func (o k3sOwner) hash() string {
	sum := sha1.Sum([]byte(o.id + o.gvk + o.name + o.namespace)) //nolint:gosec // As above.
	return hex.EncodeToString(sum[:])
}

// k3sCreate writes an object as k3s does: marked, and by a plain create under its manager's name.
func k3sCreate(t *testing.T, s *harness.Scene, owner k3sOwner, collection, text string) {
	t.Helper()
	var o unstructured.Unstructured
	s.Must(yaml.Unmarshal([]byte(s.Expand(text)), &o.Object))
	const prefix = "objectset.rio.cattle.io/"
	annotations := map[string]string{prefix + "id": owner.id, prefix + "owner-gvk": owner.gvk, prefix + "owner-name": owner.name,
		prefix + "owner-namespace": owner.namespace, prefix + "applied": "H4sIAAAAAAAA/6quBQQAAP//Q7+mowIAAAA"}
	labels := map[string]string{k3sHashLabel: owner.hash()}
	maps.Copy(annotations, o.GetAnnotations())
	maps.Copy(labels, o.GetLabels())
	o.SetAnnotations(annotations)
	o.SetLabels(labels)
	body, err := json.Marshal(o.Object)
	s.Must(err)
	manager := "deploy@server-1"
	if owner.id != "" {
		manager = "helm-controller@server-1"
	}
	cluster, err := kubernetes.NewForConfig(s.Cluster.Config)
	s.Must(err)
	s.Must(cluster.RESTClient().Post().AbsPath(s.Expand(collection)).Param("fieldManager", manager).Body(body).Do(t.Context()).Error())
}

// k3sChart leaves a HelmChart as k3s has it while its Job has yet to end.
func k3sChart(t *testing.T, s *harness.Scene, name, spec string) {
	t.Helper()
	k3sCreate(t, s, k3sAddon(name), "/apis/helm.cattle.io/v1/namespaces/$NS/helmcharts", flowChart(name, "", spec))
	s.Patch("helmchart", name,
		"{metadata: {annotations: {helmcharts.cattle.io/managed-by: helm-controller}, finalizers: [wrangler.cattle.io/on-helm-chart-remove]}}")
	s.Patch("helmchart", name, "{status: {jobName: helm-install-"+name+
		`, conditions: [{type: JobCreated, status: "True"}, {type: Failed, status: "False"}]}}`, "status")
	owner := k3sOwner{"helm-controller-chart-registration", "helm.cattle.io/v1, Kind=HelmChart", name, s.Namespace}
	for _, made := range [][2]string{
		{"/api/v1/namespaces/$NS/serviceaccounts", "metadata: {name: helm-NAME}"},
		{"/api/v1/namespaces/$NS/secrets", "metadata: {name: chart-values-NAME}"},
		{"/api/v1/namespaces/$NS/configmaps", "metadata: {name: chart-content-NAME}"},
		{"/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", `
			metadata: {name: helm-$NS-NAME}
			roleRef: {kind: ClusterRole, name: cluster-admin}
			subjects: [{kind: ServiceAccount, name: helm-NAME, namespace: $NS}]`},
		{"/apis/batch/v1/namespaces/$NS/jobs", `
			metadata: {name: helm-install-NAME, labels: &labels {helmcharts.helm.cattle.io/chart: NAME}}
			spec:
			  template:
			    metadata: {labels: *labels}
			    spec: {restartPolicy: OnFailure, serviceAccountName: helm-NAME, automountServiceAccountToken: false,
			      containers: [{name: helm, image: klipper-helm}]}`},
	} {
		k3sCreate(t, s, owner, made[0], strings.ReplaceAll(made[1], "NAME", name))
	}
}

func wantK3sLeftoversGone(s *harness.Scene, name string) {
	for kind, prefix := range map[string]string{
		"job":                "helm-install-",
		"serviceaccount":     "helm-",
		"secret":             "chart-values-",
		"configmap":          "chart-content-",
		"clusterrolebinding": "helm-$NS-",
	} {
		s.WantGone(kind, prefix+name)
	}
}

func waitHelmChartKind(s *harness.Scene) {
	s.WaitField("crd", "helmcharts.helm.cattle.io", harness.Condition("Established", "status"), "True")
}

const k3sDNS = `
	apiVersion: apps/v1
	kind: Deployment
	metadata: {name: dns, namespace: $NS%s}
	spec:
	  replicas: 1
	  selector: {matchLabels: {app: dns}}
	  template:
	    metadata: {labels: {app: dns}}
	    spec: {containers: [{name: dns, image: "dns:1"}]}`

func TestK3sAddonObjectsAreTakenOverOrPatched(t *testing.T) {
	s := harness.New(t)
	if got := k3sAddon("coredns").hash(); got != "bce283298811743a0386ab510f2f67ef74240c57" {
		t.Fatalf("k3s's hash is simulated as %s", got)
	}
	const deployments = "/apis/apps/v1/namespaces/$NS/deployments"
	moved := func(more string) string { return strings.ReplaceAll(fmt.Sprintf(k3sDNS, more), "dns", "app") }
	k3sCreate(t, s, k3sAddon("app"), deployments, moved(", labels: {dropped: x}"))
	k3sCreate(t, s, k3sAddon("coredns"), deployments, fmt.Sprintf(k3sDNS, ""))
	s.Patch("deployment", "app", "{metadata: {labels: {by-hand: x}}}")
	const identity = "{.metadata.uid} {.spec.template}"
	before := s.Field("deployment", "app", identity)
	s.Write("app.yaml", moved(""))
	s.Write("dns.yaml", `
		apiVersion: apps/v1
		kind: Deployment
		metadata: {name: dns, namespace: $NS, annotations: {keelson.io/patch: "true"}}
		spec: {replicas: 3}`)
	s.Run("--prune-delay=200ms", "--prune-removed")

	s.WaitField("deployment", "app", "{.metadata.labels}", s.Expand(`{"by-hand":"x","keelson.io/instance":"$NS"}`))
	s.WantField("deployment", "app", identity, before)
	if annotations := s.Field("deployment", "app", "{.metadata.annotations}"); strings.Contains(annotations, "cattle.io") {
		t.Errorf("k3s's marks are still there: %s", annotations)
	}

	// The patched object stays k3s's, and the patch comes back after k3s's restart.
	s.WaitField("deployment", "dns", "{.spec.replicas}", "3")
	s.Patch("deployment", "dns", "{spec: {replicas: 1}}")
	s.WaitField("deployment", "dns", "{.spec.replicas}", "3")
	s.Delete("deployment", "dns")
	k3sCreate(t, s, k3sAddon("coredns"), deployments, fmt.Sprintf(k3sDNS, ""))
	s.WaitField("deployment", "dns", "{.spec.replicas}", "3")
	s.WantField("deployment", "dns", "{.metadata.labels}", fmt.Sprintf("{%q:%q}", k3sHashLabel, k3sAddon("coredns").hash()))
	s.Remove("dns.yaml")
	s.Eventually(func() error {
		if records := s.Records("manifest"); len(records) != 1 {
			return fmt.Errorf("there are %d records", len(records))
		}
		return nil
	})
	s.WantExists("deployment", "dns")
	s.WantField("deployment", "dns", "{.spec.replicas}", "3")
}

func TestK3sChartIsAdoptedAndHandedBack(t *testing.T) {
	s := harness.New(t)
	node := newLocalKubelet(t, s)
	chart := echoChart(s, "1.0.0",
		harness.Files{"templates/random.yaml": `{apiVersion: v1, kind: ConfigMap, ` +
			`metadata: {name: "{{ .Release.Name }}-random"}, data: {roll: "{{ randAlpha 9 }}"}}`})
	spec := fmt.Sprintf("chart: %q, ", chart.Publish())
	s.Write("theirs.yaml", flowChart("theirs", "helmcharts.cattle.io/managed-by: someone", spec))
	s.Write("unmanaged.yaml", flowChart("unmanaged", `helmcharts.helm.cattle.io/unmanaged: ""`, spec))
	daemon := s.Run("--prune-delay=200ms", "--prune-removed")
	waitHelmChartKind(s)
	s.WaitExists("helmchart", "unmanaged")

	k3sChart(t, s, "web", spec+"set: {global.clusterCIDR: 127.42.0.0/16, global.prime.enabled: 'true', old: x}")
	pod := node.next("web")
	pod.markRunning()
	s.WantNoWrites(func() {
		s.Keelson("adopt", "--dry-run", "$NS/web").WantExit(0).
			WantOutput("would wait for Job helm-install-web", "would claim it", "would delete k3s's ClusterRoleBinding")
	})
	adopt := s.Start(harness.Binary(t), "adopt", "$NS/web")
	s.Helm4("install", "web", chart.Path, "--set", "global.clusterCIDR=127.42.0.0/16,global.prime.enabled=true,old=x").WantExit(0)
	s.Eventually(func() error {
		if !strings.Contains(adopt.Stdout(), "waiting for Job helm-install-web") {
			return fmt.Errorf("adopt has said %q", adopt.Stdout())
		}
		return nil
	})
	s.WantField("helmchart", "web", k3sClaimField, "helm-controller")
	const identity = "{.metadata.uid} {.data.roll}"
	before := s.Field("configmap", "web-random", identity)
	pod.markEnded(0, "")
	adopt.Wait().WantExit(0).WantOutput("revision 1 stands", "move that file")
	wantK3sLeftoversGone(s, "web")
	s.WaitField("helmchart", "web", harness.Condition("Ready", "status"), "True")
	s.WantField("helmchart", "web", "{.metadata.finalizers} {.status.jobName}", `["keelson.io/uninstall"] `)
	s.WantHistory("web", "deployed")
	s.WantField("configmap", "web-random", identity, before)

	// The user's copy of the file never had RKE2's values, and has lost one of its own.
	s.Write("web.yaml", flowChart("web", "", spec+"set: {new: z}"))
	s.WaitField("configmap", "web", "{.data.values}", `{"global":{"clusterCIDR":"127.42.0.0/16","prime":{"enabled":true}},"new":"z"}`)
	s.WaitHistory("web", "superseded", "deployed")

	// Handed back, it stays k3s's through an edit of its file.
	s.Patch("helmchart", "web", "{metadata: {annotations: {helmcharts.cattle.io/managed-by: helm-controller}}}")
	daemon.WaitLog("handed over to helm-controller")
	s.Write("web.yaml", flowChart("web", "", spec+"set: {new: later}"))
	s.WaitField("helmchart", "web", "{.spec.set.new} {.metadata.finalizers} "+k3sClaimField, "later  helm-controller")

	// Claimed by hand while k3s is stopped, it is rid of k3s's leftovers, and can be deleted.
	k3sChart(t, s, "stopped", spec)
	node.next("stopped").markEnded(0, "")
	s.Patch("helmchart", "stopped", "{metadata: {annotations: {helmcharts.cattle.io/managed-by: $NS}}}")
	s.WaitHistory("stopped", "deployed")
	wantK3sLeftoversGone(s, "stopped")
	s.WantField("helmchart", "stopped", "{.metadata.finalizers}", `["keelson.io/uninstall"]`)
	s.Delete("helmchart", "stopped")
	s.WaitGone("helmchart", "stopped")
	s.WantGone("configmap", "stopped")

	s.Keelson("adopt", "$NS/theirs", "$NS/unmanaged").WantExit(1).
		WantOutput(`claimed by "someone"`, "annotated helmcharts.helm.cattle.io/unmanaged")
	s.WantHistory("theirs")
	s.WantHistory("unmanaged")
	s.WantHistory("web", "superseded", "deployed")
}

func TestAdoptWritesAFileForAHelmRelease(t *testing.T) {
	s := harness.New(t)
	chart := echoChart(s, "1.2.3", harness.Files{"values.yaml": "own: default"})
	s.Helm3("install", "shop", chart.Path, "--set", "password=hunter2,n=3").WantExit(0)

	s.WantNoWrites(func() {
		s.Keelson("adopt", "$NS/shop", "--dry-run", "--repo=https://charts.example.com").WantExit(0).
			WantOutput("chart: echo", "version: 1.2.3", "repo: https://charts.example.com", "would put its values in Secret").WantNoOutput("hunter2")
		s.Keelson("adopt", "$NS/shop", "--inline-values").WantExit(0).WantOutput("password: hunter2")
		s.Keelson("adopt", "$NS/shoe").WantExit(2).WantOutput("there is no HelmChart or Helm release")
	})
	s.Keelson("adopt", "$NS/shop", "--file", s.Path("shop.yaml")).WantExit(0).WantNoOutput("hunter2")
	s.Keelson("adopt", "$NS/shop", "--file", s.Path("shop.yaml")).WantExit(2).WantOutput("exists, and is left as it is")
	file := s.Read("shop.yaml")
	if strings.Contains(file, "hunter2") {
		t.Errorf("the file has the password:\n%s", file)
	}
	s.Keelson("sync").WantExit(0)
	s.WantHistory("shop", "deployed")

	// The chart that was rebuilt from Helm's record renders as the original does.
	s.Write("shop.yaml", file+"  set: {more: x}\n")
	s.Keelson("sync").WantExit(0)
	s.WantField("configmap", "shop", "{.data.version} {.data.values}", `1.2.3 {"more":"x","n":3,"own":"default","password":"hunter2"}`)
}

// k3s's CRDs of 2023 have no status subresource and no conditions, and lack later fields.
func TestK3sWithOldCRDs(t *testing.T) {
	s := harness.NewPrivate(t, throwaway.Options{Bare: true})
	crd := func(kind, group, properties string) {
		s.Apply(fmt.Sprintf(`
			apiVersion: apiextensions.k8s.io/v1
			kind: CustomResourceDefinition
			metadata: {name: %[1]ss.%[3]s}
			spec:
			  group: %[3]s
			  scope: Namespaced
			  names: {kind: %[2]s, plural: %[1]ss}
			  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {%[4]s}}}}]`,
			strings.ToLower(kind), kind, group, properties))
	}
	crd("Addon", "k3s.cattle.io", "")
	crd("HelmChartConfig", "helm.cattle.io", "spec: {type: object, properties: {valuesContent: {type: string}}}")
	crd("HelmChart", "helm.cattle.io",
		"spec: {type: object, properties: {chart: {type: string}, valuesContent: {type: string}}}, "+
			"status: {type: object, properties: {jobName: {type: string}}}")
	spec := fmt.Sprintf("chart: %q, ", echoChart(s, "1.0.0", nil).Publish())
	s.Apply(flowChart("unclaimed", "", spec) + "---\n" + flowChart("another", "", spec))
	s.Write("ours.yaml", flowChart("ours", "", spec))
	s.Write("newer.yaml", flowChart("newer", "", spec+"values: {a: 1}"))
	s.Setenv("KEELSON_INSTANCE", "keelson")
	definition := s.Field("crd", "helmcharts.helm.cattle.io", "{.metadata.generation}")

	daemon := s.Run()
	s.WaitHistory("ours", "deployed")
	s.WantField("helmchart", "ours", k3sClaimField, "keelson")
	once := []string{"left to it", "too old to hold a status", "too old for spec.values"}
	for _, text := range once {
		daemon.WaitLog(text)
	}
	daemon.WaitLog("installed echo")
	daemon.Stop()
	for _, text := range once {
		if lines := daemon.LogLines(text); len(lines) != 1 {
			t.Errorf("%q was said %d times", text, len(lines))
		}
	}
	s.WantGone("helmchart", "newer")
	s.WantField("helmchart", "unclaimed", k3sClaimField+"{.metadata.finalizers}", "")
	s.WantNoWrites(func() { s.Keelson("sync").WantExit(1).WantOutput("newer.yaml", "too old for spec.values") })

	s.Patch("helmchart", "another", "{metadata: {annotations: {helmcharts.cattle.io/managed-by: helm-controller}}}")
	s.WantNoWrites(func() {
		s.Keelson("adopt").WantExit(0).WantOutput("$NS/another", "give --all").WantNoOutput("unclaimed")
	})
	s.Keelson("adopt", "--all").WantExit(0)
	s.WantField("helmchart", "another", k3sClaimField, "keelson")

	s.Remove("newer.yaml")
	s.Keelson("sync", "--claim-charts=always").WantExit(0)
	s.WantHistory("unclaimed", "deployed")
	s.WantField("crd", "helmcharts.helm.cattle.io", "{.metadata.generation}", definition)
}
