package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"keelson.io/keelson/cmd/internal/harness"
	"keelson.io/keelson/deploy/throwaway"
	"keelson.io/keelson/sync/api"
)

func flowClaim(name, metadata string) string {
	return "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: " + name + ", namespace: $NS, " + metadata + "}, " +
		"spec: {storageClassName: '', accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}"
}

func TestAnOperatorStaysWhileItsResourceIsHeld(t *testing.T) {
	r := newReleaseScene(t)
	const things, reason = "things.$NS.example.test", "needed to clear the finalizers of Thing $NS/one"
	account := func(name string) string { return flowObject("ServiceAccount", name) }
	r.Write("kind.yaml", releaseCRD("$NS.example.test", "Namespaced", "one"))
	r.Write("file.yaml", account("in-file"))
	r.Write("unrelated.yaml", account("unrelated"))
	writeBare(r, "operator.yaml", "operator", account("in-release"))
	writeBare(r, "db.yaml", "db", account("beside"), "{apiVersion: $NS.example.test/v1, kind: Thing, metadata: {name: one, "+
		"finalizers: [example.test/cool], annotations: {argocd.argoproj.io/sync-options: Prune=confirm}}}")
	r.Run("--prune-delay=1s")
	r.waitState("db", api.Applied)
	r.waitState("operator", api.Applied)

	writeBare(r, "db.yaml", "db")
	writeBare(r, "operator.yaml", "operator")
	r.Write("file.yaml", "")
	r.waitState("db", api.Held)
	r.waitState("operator", api.Held, reason)
	waitFile(r.Scene, "file.yaml", "Held", reason)

	t.Log("a later change is not held up")
	r.Write("unrelated.yaml", "")
	r.WaitGone("sa", "unrelated")

	t.Log("after the yes, the operators wait for the finalizer")
	r.Keelson("approve", "Thing/$NS/one").WantExit(0)
	r.waitState("db", api.Waiting, "example.test/cool")
	r.waitState("operator", api.Waiting, "deleted after Thing $NS/one")
	operators := []string{"beside", "in-file", "in-release"}
	for _, name := range operators {
		r.WantExists("sa", name)
	}
	r.Patch(r.Expand(things), "one", "{metadata: {finalizers: null}}")
	for _, name := range operators {
		r.WaitGone("sa", name)
	}
}

func TestNothingGoesWhileAnUpdateThatCameWithItIsHeld(t *testing.T) {
	r := newReleaseScene(t)
	service := func(kind string) string {
		return "{apiVersion: v1, kind: Service, metadata: {name: door, namespace: $NS}, spec: {type: " + kind + ", ports: [{port: 80}]}}\n"
	}
	kept := "{apiVersion: v1, kind: ConfigMap, metadata: {name: kept, annotations: {helm.sh/resource-policy: keep}}}"
	r.Write("door.yaml", service("LoadBalancer")+cm("beside", "1"))
	r.Write("other.yaml", cm("elsewhere", "1"))
	writeBare(r, "web.yaml", "web", kept, flowObject("ConfigMap", "in-release"))
	r.Keelson("sync").WantExit(0)
	r.Patch("service", "door", "{status: {loadBalancer: {ingress: [{ip: 127.0.0.7}]}}}", "status")
	r.Patch("cm", "kept", "{metadata: {annotations: {helm.sh/resource-policy: null}}}")

	r.Write("door.yaml", service("ClusterIP"))
	r.Write("other.yaml", "")
	writeBare(r, "web.yaml", "web")
	r.SyncWithoutDiff("a dry run can't put the keep policy back").WantExit(1).WantOutput("door.yaml came with this change")
	names := []string{"beside", "elsewhere", "in-release"}
	for _, name := range names {
		r.WantExists("cm", name)
	}
	r.Keelson("approve", "Service/$NS/door").WantExit(0)
	r.Keelson("sync").WantExit(0)
	for _, name := range names {
		r.WantGone("cm", name)
	}
	r.WantExists("cm", "kept")
}

func TestMovesBetweenSourcesAndOutOfReleasesAreNoConflict(t *testing.T) {
	r := newReleaseScene(t)
	second, config := filepath.Join(r.Dir, "second", "a.yaml"), filepath.Join(r.Dir, "config.yaml")
	r.Write(config, "sources: [{name: first, manifests-dir: manifests}, {name: second, manifests-dir: second}]")
	r.Unsetenv("KEELSON_MANIFESTS_DIR")
	r.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NS-charts}}")
	place := func(namespace string) {
		text := r.text(helmChartFields{name: "shop", chart: bareChart(r.Scene), spec: "targetNamespace: $NS",
			values: releaseObjects(flowConfigMaps("shop")...)})
		r.Write("shop.yaml", strings.Replace(text, "namespace: $NS,", "namespace: "+namespace+",", 1))
	}
	place("$NS-charts")
	r.Write("a.yaml", cm("crosses", "1"))
	r.Write(second, "")
	writeBare(r, "web.yaml", "web", flowConfigMaps("leaves")...)
	daemon := r.Run("--config", config, "--prune-delay=1s")
	r.waitState("web", api.Applied)
	r.WaitField("helmchart", "$NS-charts/shop", harness.Condition("Ready", "status"), "True")
	sameUIDs := wantSameUIDs(t, r.Scene, "cm", "crosses", "leaves", "shop")

	r.Write("a.yaml", cm("leaves", "1"))
	r.Write(second, cm("crosses", "1"))
	writeBare(r, "web.yaml", "web")
	place("$NS")
	const file = `{.metadata.annotations.keelson\.io/file}`
	r.WaitField("cm", "crosses", file, "second:a.yaml")
	r.WaitField("cm", "leaves", file, "first:a.yaml")
	r.WaitGone("helmchart", "$NS-charts/shop")
	r.waitState("shop", api.Applied)
	sameUIDs()
	// Two sources are read apart, so for a moment both may state the object that crosses.
	lines := slices.DeleteFunc(daemon.LogLines("wanted by"), func(line string) bool { return strings.Contains(line, "/crosses") })
	if len(lines) > 0 {
		t.Errorf("a move was logged as a conflict: %q", lines)
	}
}

func TestARollbackKeepsTheSecretsOfAHeldClaim(t *testing.T) {
	r := newReleaseScene(t)
	writeBare(r, "db.yaml", "db")
	r.Keelson("sync").WantExit(0)
	writeBare(r, "db.yaml", "db", flowClaim("data", ""), flowObject("Secret", "password"), flowObject("ConfigMap", "settings"))
	r.Keelson("sync").WantExit(0)
	r.Keelson("rollback", "db").WantExit(1).WantOutput("PersistentVolumeClaim/$NS/data")
	r.Keelson("sync").WantExit(1)
	r.WantGone("cm", "settings")
	r.WantExists("secret", "password")
	r.Keelson("approve", "PersistentVolumeClaim/$NS/data").WantExit(0)
	r.Keelson("sync").WantExit(0)
	r.WantGone("secret", "password")
}

func TestAnUndeletedClaimGetsItsRetainedVolumeBack(t *testing.T) {
	s := harness.New(t)
	s.Apply("{apiVersion: v1, kind: PersistentVolume, metadata: {name: $NS}, spec: {capacity: {storage: 1Gi}, hostPath: {path: /data}, " +
		"accessModes: [ReadWriteOnce], persistentVolumeReclaimPolicy: Retain, claimRef: {namespace: $NS, name: data}}}")
	s.Write("data.yaml", flowClaim("data", ""))
	s.Keelson("sync").WantExit(0)
	s.WaitField("pvc", "data", "{.status.phase}", "Bound")
	s.Write("data.yaml", "")
	s.Keelson("sync", quickPrune, "--allow-delete").WantExit(0)
	s.WaitField("pv", "$NS", "{.status.phase}", "Released")

	t.Log("a sync that would keep its own copies briefly leaves this one")
	s.Keelson("sync", "--keep-deleted=1ms").WantExit(0)
	s.Keelson("undelete", "data.yaml").WantExit(0)
	s.WaitField("pvc", "data", "{.status.phase} {.spec.volumeName}", s.Expand("Bound $NS"))
}

// The cluster is private, as a dead conversion webhook stalls the garbage collector.
func TestTheHoldOfACRDSaysWhatItCanSee(t *testing.T) {
	s := harness.NewPrivate(t, throwaway.Options{})
	const kind = "kilns.$NS.example.com"
	s.Write("crd.yaml", kilnCRD("fuel"))
	s.Write("other.yaml", cm("other", "1"))
	s.Keelson("sync").WantExit(0)
	s.Apply("{apiVersion: $NS.example.com/v1, kind: Kiln, metadata: {name: one}}")
	s.Apply(flowClaim("clay", "ownerReferences: [{apiVersion: $NS.example.com/v1, kind: Kiln, name: one, uid: "+s.UID(kind, "one")+"}]"))
	s.Write("crd.yaml", "")
	s.Keelson("sync", quickPrune).WantExit(1).WantOutput("Kiln $NS/one", "PersistentVolumeClaim $NS/clay")

	const version = "{name: %s, served: true, storage: %t, schema: {openAPIV3Schema: {type: object, properties: {a: {type: string}}}}}"
	s.Patch("crd", kind, fmt.Sprintf("{spec: {versions: ["+version+", "+version+"], conversion: {strategy: Webhook, "+
		"webhook: {conversionReviewVersions: [v1], clientConfig: {url: 'https://%s/'}}}}}", "v1", false, "v2", true, s.FreeAddress()))
	s.Eventually(func() error {
		if s.Kubectl("get", "--raw", "/apis/$NS.example.com/v2/kilns?limit=9").Exit == 0 {
			return fmt.Errorf("%s can still be listed", kind)
		}
		return nil
	})
	s.Write("other.yaml", "")
	s.Keelson("sync", quickPrune).WantExit(1).
		WantOutput("every Kiln", "perhaps PersistentVolumeClaim $NS/clay", "ConfigMap/$NS/other is held: it may own data")
	s.Write("crd.yaml", kilnCRD("glaze"))
	s.Keelson("sync").WantExit(1).WantOutput("example.com is held: the new definition may drop what live resources use")
}

func TestAPredecessorThatAFileWantsIsNotDeletedToMakeWay(t *testing.T) {
	t.Parallel()
	for name, inJob := range map[string]bool{"in the daemon": false, "in a Job": true} {
		t.Run(name, func(t *testing.T) {
			r := newReleaseScene(t)
			service := func(name, kind, nodePort string) string {
				return fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {name: %s, namespace: $NS}, "+
					"spec: {type: %s, ports: [{port: 80, nodePort: %s}]}}", name, kind, nodePort)
			}
			writeBare(r, "app.yaml", "app", service("old", "NodePort", "null"))
			r.Keelson("sync").WantExit(0)
			sameUID := wantSameUIDs(t, r.Scene, "svc", "old")
			nodePort := r.Field("svc", "old", "{.spec.ports[0].nodePort}")

			writeBare(r, "app.yaml", "app", service("new", "NodePort", nodePort))
			r.Write("old.yaml", service("old", "ClusterIP", "null"))
			if inJob {
				node := newLocalKubelet(t, r.Scene)
				r.Run(append(jobFlags(r.Scene), "--allow-delete")...)
				node.next("app").run().WantExit(1).WantOutput("stays as file manifests:old.yaml wants it")
				r.WaitField("svc", "old", "{.spec.type}", "ClusterIP")
			} else {
				r.Run("--allow-delete")
				r.WaitExists("svc", "new")
			}
			sameUID()
		})
	}
}

func TestARepairThatWouldLoseSomethingIsHeld(t *testing.T) {
	r := newReleaseScene(t)
	service := func(name string) string {
		return "{apiVersion: v1, kind: Service, metadata: {name: " + name + ", namespace: $NS}, spec: {type: ClusterIP, ports: [{port: 80}]}}"
	}
	r.Write("door.yaml", service("door"))
	writeBare(r, "web.yaml", "web", service("web"))
	r.Keelson("sync").WantExit(0)
	names := []string{"door", "web"}
	for _, name := range names {
		r.Patch("service", name, "{spec: {type: LoadBalancer}}")
		r.Patch("service", name, "{status: {loadBalancer: {ingress: [{ip: 127.0.0.7}]}}}", "status")
	}
	r.Keelson("sync", "--drift=correct").WantExit(1).
		WantOutput("Service/$NS/door is held: to put back drift", "Service/$NS/web is held: to put back drift")

	t.Log("what depends on them goes ahead")
	r.Write("next.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: next, namespace: $NS, "+
		"annotations: {keelson.io/depends-on: 'door.yaml, web.yaml'}}}")
	r.Keelson("sync", "--drift=correct").WantExit(1)
	r.WantExists("cm", "next")

	t.Log("a yes puts them back, whatever the mode is by then")
	r.Keelson("approve", "--all").WantExit(0)
	r.Keelson("sync").WantExit(0)
	for _, name := range names {
		r.WantField("service", name, "{.spec.type}", "ClusterIP")
	}
}
