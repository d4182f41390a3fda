package e2e

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"

	"keelson.io/keelson/apply/undo"
	"keelson.io/keelson/cmd/internal/harness"
)

func needsClaimRetention(s *harness.Scene) {
	s.NeedsKubernetes("1.27", "a StatefulSet's persistentVolumeClaimRetentionPolicy")
}

// shrinkingSet is a StatefulSet that deletes the claims of the pods that it scales away.
func shrinkingSet(replicas, size string) string {
	return workload("StatefulSet", "db", "db", replicas+`
  serviceName: db
  podManagementPolicy: Parallel
  persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: `+size+`}}}}]`)
}

func kilnCRD(fields ...string) string {
	return `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: kilns.$NS.example.com},
  spec: {group: $NS.example.com, scope: Namespaced, names: {kind: Kiln, plural: kilns}, versions: [{name: v1, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {` +
		strings.Join(fields, ": {type: string}, ") + ": {type: string}}}}}}}]}}\n"
}

func copiesOf(s *harness.Scene) []undo.Copy {
	var listed struct{ Deleted []undo.Copy }
	s.Keelson("deleted", "-o", "json").WantExit(0).JSON(&listed)
	return listed.Deleted
}

func TestAStatefulSetLosesClaimsOnlyToAYesForThoseClaims(t *testing.T) {
	s := harness.New(t)
	needsClaimRetention(s)
	const waiting = "---\n{apiVersion: nowhere.example.com/v1, kind: Monitor, metadata: {name: db, namespace: $NS}}\n"
	s.Write("db.yaml", shrinkingSet("", "1Gi"))
	s.Keelson("sync").WantExit(0)
	s.Patch("statefulset", "db", "{metadata: {labels: {team: data}}, spec: {replicas: 3}}")
	s.WaitExists("pod", "db-2")
	old, claim := s.UID("statefulset", "db"), s.UID("pvc", "data-db-2")

	t.Log("a replacement carries over what others set, and the next edit leaves that alone")
	s.Write("db.yaml", shrinkingSet("", "2Gi"))
	s.Keelson("sync").WantExit(0).WantOutput("replaced")
	s.Write("db.yaml", shrinkingSet("minReadySeconds: 1", "2Gi"))
	s.Keelson("sync").WantExit(0)
	s.WantField("statefulset", "db", "{.spec.replicas} {.metadata.labels.team}", "3 data")
	if copies := copiesOf(s); len(copies) != 1 || string(copies[0].UID) != old || copies[0].Action != "replaced" {
		t.Errorf("want a copy of the replaced StatefulSet, got %+v", copies)
	}

	t.Log("so does one that was cut short")
	s.Kubectl("delete", "statefulset", "db", "-n", "$NS", "--cascade=orphan").WantExit(0)
	s.Write("db.yaml", shrinkingSet("", "3Gi"))
	s.Keelson("sync").WantExit(0)
	s.WantField("statefulset", "db", "{.spec.replicas}", "3")

	t.Log("a yes to one scale-down is none to another, and ends with its step")
	s.Write("db.yaml", shrinkingSet("replicas: 2", "4Gi"))
	s.Keelson("sync").WantExit(1).WantOutput("from 3 to 2", "data-db-2").WantNoOutput("data-db-1")
	s.Keelson("approve", "db.yaml").WantExit(0)
	s.Write("db.yaml", shrinkingSet("replicas: 0", "3Gi")+waiting)
	s.SyncWithoutDiff("a record that is held does not show that it waits too").WantExit(1).WantOutput("from 3 to 0")
	s.Write("db.yaml", shrinkingSet("replicas: 2", "4Gi"))
	s.Keelson("sync").WantExit(1).WantOutput("from 3 to 2")
	s.WantField("pvc", "data-db-2", "{.metadata.uid}{.metadata.deletionTimestamp}", claim)
	s.Keelson("approve", "db.yaml").WantExit(0)
	s.Keelson("sync").WantExit(0)
	s.WantField("statefulset", "db", "{.spec.replicas}", "2")
}

func TestAnUpdateLosesNoAddressOrFieldWithoutAYes(t *testing.T) {
	s := harness.New(t)
	service := func(kind string) string {
		return "{apiVersion: v1, kind: Service, metadata: {name: door, namespace: $NS}, spec: {" + kind + "ports: [{port: 80}]}}\n"
	}
	const kind = "kilns.$NS.example.com"
	s.Write("door.yaml", service("type: LoadBalancer, "))
	s.Write("crd.yaml", kilnCRD("fuel", "glaze", "unused"))
	s.Write("kiln.yaml", "{apiVersion: $NS.example.com/v1, kind: Kiln, metadata: {name: one, namespace: $NS}, spec: {glaze: salt}}")
	s.Keelson("sync").WantExit(0)
	s.Patch("service", "door", "{status: {loadBalancer: {ingress: [{ip: 127.0.0.7}]}}}", "status")
	s.Write("crd.yaml", kilnCRD("fuel", "glaze"))
	s.Keelson("sync").WantExit(0)

	s.Write("door.yaml", service(""))
	s.Write("crd.yaml", kilnCRD("fuel"))
	s.Keelson("sync").WantExit(1).WantOutput("127.0.0.7", "drops spec.glaze", "Kiln $NS/one")
	s.WantField("service", "door", "{.spec.type}", "LoadBalancer")
	s.Keelson("approve", "door.yaml").WantExit(0)

	t.Log("a yes to a CRD does not cover a resource that a file states")
	s.Write("crd.yaml", "")
	s.Keelson("sync", quickPrune).WantExit(1)
	s.WantField("service", "door", "{.spec.type}", "ClusterIP")
	s.Keelson("approve", "crd.yaml").WantExit(0)
	s.Keelson("sync", quickPrune).WantExit(1).WantOutput("Kiln $NS/one, which file manifests:kiln.yaml states")

	t.Log("a chart leaves somebody else's newer CRD alone")
	s.Write("crd.yaml", cm("other", "1"))
	s.Patch("crd", kind, `{metadata: {annotations: {keelson.io/prune: "false"}}}`)
	s.Keelson("sync", quickPrune).WantExit(0)
	chart := echoChart(s, "1.0.0", harness.Files{"crds/kiln.yaml": kilnCRD("fuel")})
	s.Write("old.yaml", flowChart("old", "", "chartContent: "+chart.Base64()))
	s.Keelson("sync").WantExit(0).WantOutput("somebody else installed a newer one", "v1.spec.glaze")
	s.WantField(kind, "one", "{.spec.glaze}", "salt")
}

func TestAYesToANamespaceCoversWhatItsHoldListed(t *testing.T) {
	s := harness.New(t)
	inside := func(document string) string { return strings.ReplaceAll(document, "$NS", "$NS-shop") }
	s.Write("ns.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: $NS-shop}}")
	s.Write("data.yaml", inside(pvc("data")))
	s.Keelson("sync").WantExit(0)
	approveAndHold := func(name, text string) {
		t.Helper()
		s.Keelson("approve", name).WantExit(0)
		s.Keelson("sync", quickPrune).WantExit(1).WantOutput(text)
		s.WantField("namespace", "$NS-shop", "{.status.phase}", "Active")
	}
	s.Write("ns.yaml", "")
	s.Keelson("sync", quickPrune).WantExit(1).WantOutput("PersistentVolumeClaim $NS-shop/data")
	approveAndHold("ns.yaml", "which file manifests:data.yaml states")
	s.Write("data.yaml", "")
	approveAndHold("ns.yaml", "which needs a yes of its own")
	s.Apply(inside(cm("late", "by hand")))
	approveAndHold("data.yaml", "ConfigMap $NS-shop/late")
	s.Keelson("approve", "ns.yaml").WantExit(0)
	s.Keelson("sync", quickPrune).WantExit(0)
	if !slices.ContainsFunc(copiesOf(s), func(c undo.Copy) bool { return c.Name == "late" }) {
		t.Error("no copy was kept of what went with the namespace")
	}
}

func TestWhatWasDeletedCanBeBroughtBack(t *testing.T) {
	s := harness.New(t)
	// Random bytes don't compress, so this copy takes two Secrets.
	large := make([]byte, 1000<<10)
	_, _ = rand.Read(large)
	encoded := base64.StdEncoding.EncodeToString(large)
	secret := func(name, rest string) string {
		return fmt.Sprintf("---\n{apiVersion: v1, kind: Secret, metadata: {name: %s, namespace: $NS}, %s}\n", name, rest)
	}
	chart := echoChart(s, "1.0.0", harness.Files{
		"templates/secret.yaml": secret("made", "stringData: {k: x{{ randAlpha 9 }}}"),
		"templates/kept.yaml":   annotated(cm("kept", "1"), "helm.sh/resource-policy: keep"),
	})
	s.Write("a.yaml", secret("large", "data: {k: "+encoded+"}")+secret("fixed", "immutable: true, stringData: {k: only-copy}"))
	s.Write("web.yaml", flowChart("web", "", "chartContent: "+chart.Base64()))
	s.Keelson("sync").WantExit(0)
	s.Keelson("deleted").WantExit(0).WantOutput("no copy")
	fixed, made := s.Field("secret", "fixed", "{.data.k}"), s.Field("secret", "made", "{.data.k}")
	s.Patch("cm", "kept", "{metadata: {annotations: {helm.sh/resource-policy: null}}}")

	s.Write("a.yaml", secret("fixed", "immutable: true, stringData: {k: typo}"))
	s.Write("web.yaml", "")
	s.Keelson("sync", quickPrune).WantExit(0)
	s.WantExists("cm", "kept")
	s.Keelson("deleted").WantExit(0).WantOutput("Secret/$NS/large", "replaced", "manifests:a.yaml", "HelmChart $NS/web").
		WantNoOutput("only-copy", fixed)
	s.Keelson("undelete", "Secret/$NS/fixed").WantExit(1).WantOutput("--replace")
	s.Keelson("undelete", "nothing.yaml").WantExit(1).WantOutput("no copy of nothing.yaml")
	s.Keelson("undelete", "a.yaml", "web").WantExit(0).WantOutput("not a volume's data")
	if s.Field("secret", "large", "{.data.k}") != encoded {
		t.Error("the large Secret came back changed")
	}
	s.WantField("secret", "made", "{.data.k}", made)
	s.WantExists("helmchart", "web")
	s.Keelson("undelete", "--replace", "Secret/$NS/fixed").WantExit(0)
	s.WantField("secret", "fixed", "{.data.k}", fixed)

	t.Log("the release takes its objects back, and a daemon lets the copies expire")
	s.Keelson("sync").WantExit(0)
	daemon := s.Run("--keep-deleted=1s")
	s.Eventually(func() error {
		if left := copiesOf(s); len(left) > 0 {
			return fmt.Errorf("%d copies are left", len(left))
		}
		return nil
	})
	daemon.Stop()
	s.Write("a.yaml", "")
	s.Keelson("sync", quickPrune, "--keep-deleted=0").WantExit(0)
	s.WantGone("secret", "fixed")
	s.Keelson("deleted").WantExit(0).WantOutput("no copy")
}

func TestWhatAJobDeletesCanBeBroughtBack(t *testing.T) {
	s := harness.New(t)
	node := newLocalKubelet(t, s)
	s.Apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: tenant}}")
	grantTenant(s, "configmaps, secrets, persistentvolumeclaims, services")
	chart := echoChart(s, "1.0.0", nil).Base64()
	s.Apply(flowChart("own", "helmcharts.cattle.io/managed-by: $NS", "chartContent: "+chart))
	s.Apply(flowChart("lent", "helmcharts.cattle.io/managed-by: $NS, keelson.io/service-account: tenant", "chartContent: "+chart))
	s.Keelson("sync").WantExit(0)
	s.Delete("helmchart", "own")
	s.Delete("helmchart", "lent")
	s.Run(jobFlags(s)...)
	for _, name := range []string{"own", "lent"} {
		node.next(name).run().WantExit(0)
		s.WaitGone("helmchart", name)
		s.WantGone("cm", name)
		s.Keelson("undelete", name).WantExit(0)
		s.WantField("cm", name, "{.data.version}", "1.0.0")
	}
}
