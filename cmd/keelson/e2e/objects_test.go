package e2e

import (
	"slices"
	"strings"
	"testing"

	"keelson.io/keelson/cmd/internal/harness"
	"keelson.io/keelson/deploy/throwaway"
)

// widgetCRD defines a kind in a group of the scene's own.
const widgetCRD = `---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.$NS.test}
spec:
  group: $NS.test
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`

func widget(name string) string {
	return "---\napiVersion: $NS.test/v1\nkind: Widget\nmetadata: {name: " + name + ", namespace: $NS}\n"
}

func TestNamespacesAndCRDsGoFirstAcrossFiles(t *testing.T) {
	s := harness.New(t)
	s.Write("a.yaml", strings.ReplaceAll(cm("early", "1"), "$NS", "$NS-new")+widget("w"))
	s.Write("y.yaml", "apiVersion: v1\nkind: Namespace\nmetadata: {name: $NS-new, namespace: dropped}\n")
	s.Write("z.yaml", widgetCRD+"---\napiVersion: v1\nkind: ServiceAccount\nmetadata: {name: late, namespace: $NS}\n")
	s.Write("b.yaml",
		"apiVersion: v1\nkind: Pod\nmetadata: {name: p, namespace: $NS}\n"+
			"spec: {serviceAccountName: late, containers: [{name: c, image: example.test/app:1}]}\n")
	s.SyncWithoutDiff("a dry run can't admit a pod whose account the same sync brings").WantExit(0).WantNoOutput("Waiting")
	s.WantExists("cm", "$NS-new/early")
	s.WaitExists(s.Expand("widgets.$NS.test"), "w")
	if i := slices.IndexFunc(s.Writes(), func(r throwaway.Request) bool { return r.Code == 404 }); i >= 0 {
		t.Errorf("something was tried too early: %s", s.Writes()[i])
	}
}

func TestAnObjectGoesInAsSoonAsItsKindOrNamespaceExists(t *testing.T) {
	s := harness.New(t)
	s.Write("a.yaml", widget("w")+strings.ReplaceAll(cm("late", "1"), "$NS", "$NS-late")+cm("now", "1"))
	s.Run()
	waitFile(s, "a.yaml", "Waiting", "no kind Widget", "namespace $NS-late doesn't exist yet")
	s.WantExists("cm", "now")
	s.Apply(widgetCRD + "---\napiVersion: v1\nkind: Namespace\nmetadata: {name: $NS-late}\n")
	waitFile(s, "a.yaml", "Applied")
	s.WantExists("cm", "$NS-late/late")
}

func TestAnObjectHasOneOwner(t *testing.T) {
	s := harness.New(t)
	s.Write("m.yaml", cm("shared", "first")+pvc("data"))
	s.Run(quickPrune, "--prune-removed")
	waitFile(s, "m.yaml", "Applied")
	shared, data := s.UID("cm", "shared"), s.UID("pvc", "data")

	t.Log("a second claimant is refused by name, though it sorts first")
	s.Write("a.yaml", cm("own", "1")+cm("shared", "second"))
	waitFile(s, "a.yaml", "Failed", "a.yaml:7", "m.yaml:2")
	s.WantField("cm", "shared", "{.data.k}", "first")

	t.Log("it gets the object once the first lets go")
	s.Write("m.yaml", pvc("data"))
	s.WaitField("cm", "shared", "{.data.k}", "second")
	waitFile(s, "a.yaml", "Applied")

	t.Log("a file is renamed")
	s.Rename("m.yaml", "sub/renamed.yaml")
	waitFile(s, "sub/renamed.yaml", "Applied")
	waitNoFile(s, "m.yaml")

	t.Log("an object moves to a file that has a slip in it")
	s.Write("b.yaml", cm("shared", "third")+"oops: [\n")
	s.Write("a.yaml", cm("own", "1"))
	waitFile(s, "a.yaml", "Waiting", "is not pruned while b.yaml")
	s.Write("b.yaml", cm("shared", "third"))
	s.WaitField("cm", "shared", "{.data.k}", "third")
	waitFile(s, "a.yaml", "Applied")
	pruneTrip(s)
	if s.UID("cm", "shared") != shared || s.UID("pvc", "data") != data {
		t.Error("an object was deleted and made again on its way")
	}

	t.Log("another instance may not have it, nor may a file have a release's object")
	s.Helm3("install", "theirs", s.Chart("theirs", "1.0.0", harness.Files{"templates/a.yaml": cm("of-release", "helm")}).Path).WantExit(0)
	other := s.Peer()
	other.Write("c.yaml", cm("shared", "other")+cm("of-release", "file"))
	other.Keelson("sync", "--instance", s.Instance+"-2").WantExit(1).WantOutput("manifests:b.yaml", "Helm release "+s.Namespace+"/theirs")
	s.WantField("cm", "shared", "{.data.k}", "third")
	s.WantField("cm", "of-release", "{.data.k}", "helm")
}

func TestWhatOnlyK3sAcceptsIsAppliedWithAWarning(t *testing.T) {
	s := harness.New(t)
	twice := strings.Replace(workload("Deployment", "web", "web", "replicas: 0\n  replicaz: 2\n  minReadySeconds: 5"),
		"{name: MODE, value: a}", "{name: MODE, value: a}, {name: MODE, value: $(MODE)b}", 1)
	secret := "---\napiVersion: v1\nkind: Secret\nmetadata: {name: s, namespace: $NS}\nstringData: {a: one, b: two}\n"
	s.Write("a.yaml", twice+secret)
	s.Run()
	waitFile(s, "a.yaml", "Applied", "plain patch", "replicaz")
	s.WantField("deployment", "web", "{.spec.template.spec.containers[0].env[*].value}", "a $(MODE)b")

	s.Write("a.yaml", strings.Replace(twice, "minReadySeconds: 5", "", 1)+strings.Replace(secret, ", b: two", "", 1))
	s.WaitField("deployment", "web", "{.spec.minReadySeconds}", "")
	s.WaitField("secret", "s", "{.data}", `{"a":"b25l"}`)

	s.Write("a.yaml", workload("Deployment", "web", "web", "replicas: 0")+secret)
	s.WaitField("deployment", "web", "{.spec.template.spec.containers[0].env[*].value}", "a")
	s.Eventually(func() error { return wantEmpty(s.FieldOf(manifestOf(s, "a.yaml"), "{.status.warnings}")) })

	t.Log("an old API server keeps managed fields again once the duplicate has gone")
	s.WantField("deployment", "web", `{.metadata.annotations.keelson\.io/fields}`, "")
	s.Kubectl("set", "env", "deployment/web", "MODE=by-hand").WantExit(0)
	waitFile(s, "a.yaml", "Applied", "kubectl-set")
}

func TestAnImmutableFieldReplacesOnlyWhatHoldsNoData(t *testing.T) {
	s := harness.New(t)
	set := func(size string) string {
		return workload("StatefulSet", "db", "db", "persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}\n  "+
			"volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: "+size+"}}}}]")
	}
	secret := func(kind string) string {
		return "---\napiVersion: v1\nkind: Secret\nmetadata: {name: s, namespace: $NS}\ntype: " + kind + "\nstringData: {username: u}\n"
	}
	s.Write("web.yaml", workload("Deployment", "web", "one", "replicas: 0")+secret("Opaque")+cm("bystander", "1"))
	s.Write("db.yaml", set("1Gi"))
	s.Write("claim.yaml", pvc("data"))
	s.Run()
	for _, path := range []string{"web.yaml", "db.yaml", "claim.yaml"} {
		waitFileReady(s, path, "True")
	}
	uids := func() []string {
		return []string{
			s.UID("deployment", "web"), s.UID("secret", "s"), s.UID("cm", "bystander"),
			s.UID("pod", "db-0"), s.UID("pvc", "data-db-0"), s.UID("pvc", "data"),
		}
	}
	before := uids()

	t.Log("an invalid value is not taken for an immutable one")
	s.Write("web.yaml", workload("Deployment", "web", "two", "replicas: -1")+secret("kubernetes.io/tls")+cm("bystander", "1"))
	waitFile(s, "web.yaml", "Failed", "spec.replicas", "tls.crt")
	if after := uids(); !slices.Equal(before, after) {
		t.Fatalf("a slip replaced something: %v, then %v", before, after)
	}

	s.Write("web.yaml", workload("Deployment", "web", "two", "replicas: 0")+secret("kubernetes.io/basic-auth")+cm("bystander", "1"))
	s.Write("db.yaml", set("2Gi"))
	s.Write("claim.yaml", strings.Replace(pvc("data"), "ReadWriteOnce", "ReadWriteMany", 1))
	s.WaitField("deployment", "web", "{.spec.selector.matchLabels.app}", "two")
	s.WaitField("secret", "s", "{.type}", "kubernetes.io/basic-auth")
	s.WaitField("statefulset", "db", "{.spec.volumeClaimTemplates[0].spec.resources.requests.storage}", "2Gi")
	waitFileReady(s, "db.yaml", "True")
	waitFile(s, "claim.yaml", "Held", "can't be changed in place", "volume's data")
	if after := uids(); !slices.Equal(before[2:], after[2:]) {
		t.Errorf("something was lost: %v, then %v", before, after)
	}

	s.Keelson("approve", "claim.yaml").WantExit(0)
	s.WaitField("pvc", "data", "{.spec.accessModes[0]}", "ReadWriteMany")
}

func TestFilesWaitForWhatTheyDependOn(t *testing.T) {
	s := harness.New(t)
	needing := func(name, what string) string {
		return strings.Replace(cm(name, "1"), "$NS}", "$NS, annotations: {keelson.io/depends-on: "+what+"}}", 1)
	}
	s.Write("crd.yaml", widgetCRD)
	s.Write("db.yaml", strings.Replace(widget("db"), "$NS}", "$NS, annotations: {keelson.io/wait-for: Serving}}", 1))
	s.Write("app.yaml", needing("app", "db.yaml"))
	s.Write("lost.yaml", needing("lost", "typo.yaml"))
	s.Write("x.yaml", needing("x1", "y.yaml"))
	s.Write("y.yaml", needing("y1", "x.yaml"))
	s.Run("--prune-removed", quickPrune)
	waitFile(s, "lost.yaml", "Waiting", "typo.yaml, which doesn't exist")
	waitFile(s, "x.yaml", "Waiting", "cycle", "y.yaml")
	waitFile(s, "db.yaml", "Applied", "waiting for condition Serving")
	waitFile(s, "app.yaml", "Waiting", "db.yaml to be ready")
	s.WantGone("cm", "app")

	widgets := s.Expand("widgets.$NS.test")
	s.Patch(widgets, "db", `{status: {conditions: [{type: Serving, status: "True"}]}}`)
	s.Kubectl("wait", "--for=condition=Ready", "--timeout=2m", "manifest/"+manifestOf(s, "app.yaml").GetName()).WantExit(0)
	s.WantExists("cm", "app")

	t.Log("they go in reverse")
	writes := s.WritesDuring(func() {
		s.Remove("db.yaml")
		s.Remove("app.yaml")
		s.WaitGone(widgets, "db")
		waitNoFile(s, "db.yaml")
	})
	if got := deletedNames(writes, "app", "db"); !slices.Equal(got, []string{"app", "db"}) {
		t.Errorf("deleted in the order %v", got)
	}
}

func TestSyncWaitsForReadinessWhenAsked(t *testing.T) {
	s := harness.New(t)
	s.Write("a.yaml", workload("Deployment", "web", "web", "replicas: 2")+pvc("unused"))
	s.Keelson("sync", "--wait").WantExit(0)
	s.WantField("deployment", "web", "{.status.readyReplicas}", "2")

	s.Write("job.yaml", `
		apiVersion: batch/v1
		kind: Job
		metadata: {name: doomed, namespace: $NS}
		spec:
		  backoffLimit: 0
		  template:
		    metadata: {labels: {throwaway.keelson.io/behave: fail}}
		    spec: {restartPolicy: Never, containers: [{name: main, image: example.test/app:1}]}`)
	s.Keelson("sync", "--wait").WantExit(1).WantOutput("job.yaml: not ready: Job " + s.Namespace + "/doomed").WantNoOutput("--timeout")
}
