package e2e

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"keelson.io/keelson/cmd/internal/harness"
)

// behavingWorkload is a workload whose pods behave so on the throwaway node.
func behavingWorkload(kind, name, behave, podSpec string) string {
	return fmt.Sprintf("---\napiVersion: apps/v1\nkind: %s\nmetadata: {name: %s, namespace: $NS}\n"+
		"spec:\n  selector: {matchLabels: {app: %[2]s}}\n  template:\n"+
		"    metadata: {labels: {app: %[2]s, throwaway.keelson.io/behave: %s}}\n"+
		"    spec: {containers: [{name: main, image: example.test/main}], %s}\n", kind, name, behave, podSpec)
}

func waitOnePod(s *harness.Scene, selector string) (name string) {
	s.Eventually(func() error {
		for _, pod := range s.List("pods", selector) {
			name = pod.GetName()
			return nil
		}
		return errors.New("no pod has " + selector)
	})
	return name
}

func TestAPodsCauseMakesItsFileFailing(t *testing.T) {
	s := harness.New(t)
	url := s.Chart("app", "1.0.0", harness.Files{"templates/a.yaml": behavingWorkload("DaemonSet", "agent", "fail", "")}).Publish()
	s.Write("chart.yaml", "apiVersion: helm.cattle.io/v1\nkind: HelmChart\nmetadata: {name: app, namespace: $NS}\nspec: {chart: '"+url+"'}\n")
	s.Write("web.yaml", behavingWorkload("Deployment", "web", "fail", ""))
	s.Write("db.yaml", behavingWorkload("StatefulSet", "db", "manual", ""))
	s.Write("far.yaml", behavingWorkload("Deployment", "far", "well", "nodeSelector: {no: where}"))
	daemon := s.Run()
	s.Patch("pod", waitOnePod(s, "app=db"), `{status: {containerStatuses: [{name: main, image: example.test/main, imageID: "",
		ready: false, restartCount: 0, state: {waiting: {reason: ImagePullBackOff}}}]}}`, "status")
	const crash = "is in CrashLoopBackOff, and last exited with status 1"
	daemon.WaitLog("web.yaml", "container main of pod web-", crash)
	daemon.WaitLog("DaemonSet $NS/agent", crash)
	daemon.WaitLog("db.yaml", "container main of pod db-0 can't pull image example.test/main (ImagePullBackOff)")
	daemon.WaitLog("far.yaml", "fits no node")
	waitStatusSays(s, 1, "5 failing", crash, "can't pull image", "fits no node")

	t.Log("with no daemon, status finds the same")
	daemon.Stop()
	s.Keelson("status").WantExit(1).WantOutput("5 failing", crash)

	t.Log("the old pod's crashes don't count against a new template")
	s.Run()
	s.Write("web.yaml", behavingWorkload("Deployment", "web", "manual", ""))
	waitOnePod(s, "app=web,throwaway.keelson.io/behave=manual")
	waitStatusSays(s, 1, "4 failing, 1 unready")
}

func TestAFailedHooksLastWordsAreKept(t *testing.T) {
	s := harness.New(t)
	url := s.Chart("app", "1.0.0", harness.Files{"values.yaml": "{}", "templates/hook.yaml": `
		apiVersion: batch/v1
		kind: Job
		metadata:
		  name: migrate
		  annotations: {helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-failed}
		spec:
		  backoffLimit: 0
		  template:
		    metadata: {labels: {app: migrate, throwaway.keelson.io/behave: manual}}
		    spec:
		      restartPolicy: Never
		      containers: [{name: main, image: example.test/main, envFrom: [{secretRef: {name: login}}]}]`}).Publish()
	s.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {login: sesame-4711}}`)
	s.Write("chart.yaml", "apiVersion: helm.cattle.io/v1\nkind: HelmChart\nmetadata: {name: app, namespace: $NS}\n"+
		"spec: {chart: '"+url+"', set: {password: swordfish-42}}\n")
	daemon := s.Run()
	first := waitOnePod(s, "app=migrate")
	s.Patch("pod", first, `{status: {phase: Failed, containerStatuses: [{name: main, image: example.test/main, imageID: "", ready: false,
		restartCount: 0, state: {terminated: {exitCode: 3, message: "using sesame-4711 and swordfish-42\nno such table"}}}]}}`, "status")
	const said = "container main exited with status 3; its last lines: using *** and *** | no such table"
	daemon.WaitLog(said)
	s.WaitGone("pod", first)
	waitOnePod(s, "app=migrate")
	s.Keelson("status").WantExit(1).WantOutput(said)
}

func TestWhatCantBeSeenOrRecordedIsNotGreen(t *testing.T) {
	s := harness.New(t)
	s.Write("caf\xe9.yaml", cm("latin", "1"))
	s.Write("odd: \"name\"\n.yaml", cm("odd", "1"))
	// No folder can be made below a file, even by root.
	s.Write(filepath.Join(s.Dir, "file"), "")
	s.Run("--state-dir", filepath.Join(s.Dir, "file", "state"))
	s.WaitExists("cm", "odd")
	waitStatusSays(s, 1, `caf\xe9.yaml`, "its name is not valid UTF-8", "1 failed, 1 ready")
	s.Rename("caf\xe9.yaml", "café.yaml")
	waitStatusSays(s, 0, "2 ready")

	t.Log("a record is refused, and status on another host says so")
	s.Apply(fmt.Sprintf(`
		apiVersion: admissionregistration.k8s.io/v1
		kind: ValidatingWebhookConfiguration
		metadata: {name: $NS}
		webhooks:
		  - name: records.keelson.test
		    clientConfig: {url: "https://%s/"}
		    objectSelector: {matchLabels: {keelson.io/instance: $NS}}
		    rules: [{apiGroups: [keelson.io], apiVersions: [v1], resources: [manifests], operations: [CREATE]}]
		    sideEffects: None
		    admissionReviewVersions: [v1]`, s.FreeAddress()))
	s.Write(filepath.Join(s.Dir, "probe.json"),
		`{"apiVersion": "keelson.io/v1", "kind": "Manifest", "metadata": {"name": "$NS", "labels": {"keelson.io/instance": "$NS"}}}`)
	s.Eventually(func() error {
		if s.Kubectl("create", "-f", "probe.json", "--dry-run=server").Exit == 0 {
			return errors.New("the webhook is not in force")
		}
		return nil
	})
	s.Write("new.yaml", cm("new", "1"))
	waitStatusSays(s, 1, "new.yaml", "records.keelson.test")
	s.Keelson("doctor").WantExit(1).WantOutput("the daemon", "records.keelson.test")
	s.Delete("validatingwebhookconfiguration", s.Namespace)
	waitStatusSays(s, 0, "3 ready")
}

func crdWithTakenName(plural, kind string) string {
	return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %s.$NS.test},
		spec: {group: $NS.test, scope: Namespaced, names: {plural: %[1]s, kind: %s, shortNames: [taken]},
		versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`, plural, kind)
}

func TestSyncWaitsUntilItsCRDIsEstablished(t *testing.T) {
	s := harness.New(t)
	// The short name is the rival's until that goes.
	s.Apply(crdWithTakenName("rivals", "Rival"))
	s.WaitField("crd", s.Expand("rivals.$NS.test"), harness.Condition("Established", "status"), "True")
	s.Write("crd.yaml", "---\n"+strings.ReplaceAll(crdWithTakenName("kilns", "Kiln"), "\t", " "))
	s.Write("kiln.yaml", "apiVersion: $NS.test/v1\nkind: Kiln\nmetadata: {name: a, namespace: $NS}\n")
	sync := s.Start(harness.Binary(t), "sync", "--wait")
	sync.WaitLog("kiln.yaml", "no kind Kiln")
	s.Delete("crd", s.Expand("rivals.$NS.test"))
	sync.Wait().WantExit(0)
	s.WantExists(s.Expand("kilns.$NS.test"), "a")
}

func TestAKindThatMayNotBeWatchedIsNotReady(t *testing.T) {
	s := harness.New(t)
	s.Write("web.yaml", behavingWorkload("Deployment", "web", "well", ""))
	s.Keelson("sync", "--wait").WantExit(0)
	admin := s.User
	user, err := s.Cluster.UnprivilegedUser(s.Namespace + "-blind")
	s.Must(err)
	grant := func(verbs string) {
		s.Apply(`
			apiVersion: rbac.authorization.k8s.io/v1
			kind: ClusterRole
			metadata: {name: $NS}
			rules:
			  - {apiGroups: [apps], resources: ["*"], verbs: [` + verbs + `]}
			  - apiGroups: ["", keelson.io, helm.cattle.io, coordination.k8s.io, apiextensions.k8s.io, apiregistration.k8s.io]
			    resources: ["*"]
			    verbs: ["*"]
			---
			apiVersion: rbac.authorization.k8s.io/v1
			kind: ClusterRoleBinding
			metadata: {name: $NS}
			roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: $NS}
			subjects: [{kind: User, name: $NS-blind}]`)
	}
	grant("get, create, patch")
	s.RunAs(user)
	s.Run().WaitLog("Deployment $NS/web", "its state is not known")
	s.Keelson("diff").WantOutput("was not checked for drift")
	s.SyncWithoutDiff("a daemon runs", "--wait").WantExit(1).WantOutput("its state is not known")

	t.Log("that an administrator can see it doesn't mend the daemon, but the right to watch does")
	s.RunAs(admin)
	s.Keelson("status").WantExit(1).WantOutput("its state is not known")
	grant(`"*"`)
	waitStatusSays(s, 0, "1 ready")
}

func TestACRDIsNotReadyUntilItIsEstablished(t *testing.T) {
	s := harness.New(t)
	s.Apply(crdWithTakenName("rivals", "Rival"))
	s.WaitField("crd", s.Expand("rivals.$NS.test"), harness.Condition("Established", "status"), "True")
	s.Write("crd.yaml", "---\n"+strings.ReplaceAll(crdWithTakenName("kilns", "Kiln"), "\t", " "))
	s.Run()
	waitStatusSays(s, 1, "crd.yaml", "not established", "is already in use")
	s.Delete("crd", s.Expand("rivals.$NS.test"))
	waitStatusSays(s, 0, "1 ready")
}
