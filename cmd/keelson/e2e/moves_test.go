package e2e

import (
	"fmt"
	"strings"
	"testing"

	"keelson.io/keelson/cmd/internal/harness"
	"keelson.io/keelson/sync/api"
)

// bareChart has only the objects that its values list.
func bareChart(s *harness.Scene) harness.Chart {
	return s.Chart("bare", "1.0.0", harness.Files{"values.yaml": "objects: []", "templates/all.yaml": `
		{{- range .Values.objects }}
		---
		{{ toYaml . }}
		{{- end }}`})
}

func flowObject(kind, name string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: %s, metadata: {name: %s, namespace: $NS}}", kind, name)
}

func flowConfigMaps(names ...string) (objects []string) {
	for _, name := range names {
		objects = append(objects, flowObject("ConfigMap", name))
	}
	return objects
}

func writeBare(r releaseScene, file, name string, objects ...string) {
	r.Write(file, r.text(helmChartFields{name: name, chart: bareChart(r.Scene), values: releaseObjects(objects...)}))
}

func wantSameUIDs(t *testing.T, s *harness.Scene, kind string, names ...string) (check func()) {
	uids := map[string]string{}
	for _, name := range names {
		uids[name] = s.UID(kind, name)
	}
	return func() {
		t.Helper()
		for name, uid := range uids {
			s.WantField(kind, name, "{.metadata.uid}", uid)
		}
	}
}

func TestObjectsMoveBetweenAnyOwners(t *testing.T) {
	r := newReleaseScene(t)
	place := func(file, left, right []string, third string) {
		r.Write("file.yaml", strings.Join(flowConfigMaps(file...), "\n---\n"))
		writeBare(r, "left.yaml", "left", flowConfigMaps(left...)...)
		writeBare(r, "right.yaml", "right", flowConfigMaps(right...)...)
		writeBare(r, "third.yaml", third, flowConfigMaps("e")...)
	}
	const marks = `{.metadata.annotations.keelson\.io/file}{.metadata.annotations.meta\.helm\.sh/release-name}`
	before := func() { place([]string{"a", "gone"}, []string{"b", "c"}, []string{"d", "dropped"}, "old") }
	before()
	r.Keelson("sync").WantExit(0)
	sameUIDs := wantSameUIDs(t, r.Scene, "cm", "a", "b", "c", "d", "e")

	t.Log("a file and a release trade objects, so do two releases, and a HelmChart is renamed")
	place([]string{"b"}, []string{"a", "d"}, []string{"c"}, "new")
	r.Keelson("sync").WantExit(0)
	sameUIDs()
	for name, owner := range map[string]string{"a": "left", "b": "manifests:file.yaml", "c": "right", "d": "left", "e": "new"} {
		r.WantField("cm", name, marks, owner)
	}
	r.WantGone("cm", "gone")
	r.WantGone("cm", "dropped")
	r.WantHistory("old")
	r.WantNoWrites(func() { r.Keelson("sync").WantExit(0) })

	t.Log("a daemon sees them move back, one file after the other")
	r.Run("--prune-delay=2s")
	roundTrip(r.Scene, "1")
	before()
	for name, owner := range map[string]string{"a": "manifests:file.yaml", "b": "left", "c": "left", "d": "right", "e": "old"} {
		r.WaitField("cm", name, marks, owner)
	}
	r.waitForgotten("new")
	for _, name := range []string{"left", "right", "old"} {
		r.waitState(name, api.Applied)
	}
	waitFile(r.Scene, "file.yaml", "Applied")
	sameUIDs()
}

func TestNothingGoesWhileItsReplacementHasFailed(t *testing.T) {
	r := newReleaseScene(t)
	claim := "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, " +
		"spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}"
	r.Write("file.yaml", cm("old", "1")+cm("later", "1"))
	r.Write("other.yaml", cm("other", "1")+cm("unrelated", "1"))
	writeBare(r, "shop.yaml", "shop", claim, flowObject("Secret", "password"), flowObject("ConfigMap", "shop"))
	writeBare(r, "web.yaml", "web", flowConfigMaps("web", "extra")...)
	r.Keelson("sync").WantExit(0)

	r.Write("file.yaml", cm("later", "1"))
	writeBare(r, "web.yaml", "web", flowConfigMaps("web")...)
	writeBare(r, "shop.yaml", "shpo", flowObject("Nonsense", "x"))
	r.Keelson("sync").WantExit(1).WantOutput("HelmChart $NS/shpo came with this change")

	t.Log("the holds outlast the process, and a later change is no part of that one")
	r.Write("other.yaml", cm("other", "1"))
	r.Keelson("sync").WantExit(1)
	r.WantGone("cm", "unrelated")
	r.WantHistory("shop", "deployed")
	r.WantExists("cm", "old")
	r.WantExists("cm", "extra")

	t.Log("they end with the failure, but a held claim keeps the release's Secret")
	writeBare(r, "shop.yaml", "shpo", flowObject("ConfigMap", "shpo"))
	r.Keelson("sync").WantExit(1)
	for _, name := range []string{"old", "extra", "shop"} {
		r.WantGone("cm", name)
	}
	r.WantExists("secret", "password")
	r.Keelson("approve", r.Expand("PersistentVolumeClaim/$NS/data")).WantExit(0)
	r.Keelson("sync").WantExit(0)
	r.WantGone("secret", "password")
}

func TestAFailureHoldsThePrunesThatADeadProcessHadNotBegun(t *testing.T) {
	r := newReleaseScene(t)
	r.Write("file.yaml", cm("old", "1")+cm("stays", "1"))
	writeBare(r, "web.yaml", "web", flowConfigMaps("web", "extra")...)
	writeBare(r, "later.yaml", "later", flowConfigMaps("later", "unrelated")...)
	writeBare(r, "shop.yaml", "shop", flowConfigMaps("shop")...)
	r.Keelson("sync").WantExit(0)

	t.Log("a suspension leaves the records as a death does that comes just after the failure")
	r.Keelson("suspend", "file.yaml", r.Expand("$NS/web")).WantExit(0)
	r.Write("file.yaml", cm("stays", "1"))
	writeBare(r, "web.yaml", "web", flowConfigMaps("web")...)
	writeBare(r, "shop.yaml", "shop", flowObject("Nonsense", "x"))
	r.Keelson("sync").WantExit(1)
	r.Keelson("resume", "file.yaml", r.Expand("$NS/web")).WantExit(0)
	r.Keelson("sync").WantExit(1).WantOutput("HelmChart $NS/shop came with this change")
	r.WantHistory("web", "superseded", "deployed")

	t.Log("a later change is no part of that one")
	writeBare(r, "later.yaml", "later", flowConfigMaps("later")...)
	r.Keelson("sync").WantExit(1)
	r.WantGone("cm", "unrelated")
	r.WantExists("cm", "old")
	r.WantExists("cm", "extra")

	writeBare(r, "shop.yaml", "shop", flowConfigMaps("shop")...)
	r.Keelson("sync").WantExit(0)
	r.WantGone("cm", "old")
	r.WantGone("cm", "extra")
}

func TestAnEditThatIsUndoneIsNoPartOfAnOldFailure(t *testing.T) {
	r := newReleaseScene(t)
	r.Write("file.yaml", cm("stays", "1"))
	writeBare(r, "shop.yaml", "shop", flowObject("Nonsense", "x"))
	r.Keelson("sync").WantExit(1)
	r.Run(quickPrune)
	r.Write("file.yaml", cm("stays", "1")+cm("brief", "1"))
	r.WaitExists("cm", "brief")
	r.Write("file.yaml", cm("stays", "1"))
	r.WaitGone("cm", "brief")
}

func TestAPruneWaitsForAllOfALargeChange(t *testing.T) {
	r := newReleaseScene(t)
	r.Write("file.yaml", cm("old", "1")+cm("stays", "1"))
	r.Keelson("sync").WantExit(0)

	const many = 30
	writeMany := func(from int, text func(name string) string) {
		for i := from; i < many; i++ {
			r.Write(fmt.Sprintf("new%02d.yaml", i), text(fmt.Sprint("new", i)))
		}
	}
	r.Write("file.yaml", cm("stays", "1"))
	writeMany(0, func(name string) string { return cm("Invalid_"+name, "1") })
	r.Keelson("sync").WantExit(1).WantOutput("new00.yaml came with this change")

	t.Log("the record names none of so many, yet the hold outlasts the process and all but one repair")
	awaits := r.Kubectl("get", "manifests", "--selector=keelson.io/instance="+r.Instance, "--output=jsonpath={..status.pruning.awaits}")
	awaits.WantOutput(`["*"]`)
	r.Write("file.yaml", cm("stays", "2")) // Now neither the time nor the revision ties it to new00.yaml.
	writeMany(1, func(name string) string { return cm(name, "1") })
	r.Keelson("sync").WantExit(1).WantOutput("new00.yaml came with this change")
	r.WantExists("cm", "old")

	r.Write("new00.yaml", cm("new0", "1"))
	r.Keelson("sync").WantExit(0)
	r.WantGone("cm", "old")
}

func TestAnOperatorOutlivesTheFinalizersOfItsResources(t *testing.T) {
	r := newReleaseScene(t)
	thing := func(name string) string {
		return "{apiVersion: $NS.example.test/v1, kind: Thing, metadata: {name: " + name + ", namespace: $NS, finalizers: [example.test/cool]}}"
	}
	r.Write("kind.yaml", releaseCRD("$NS.example.test", "Namespaced", "one"))
	r.Write("operator.yaml", cm("in-file", "1"))
	r.Write("thing.yaml", thing("one"))
	writeBare(r, "chart.yaml", "operator", flowObject("ConfigMap", "in-release"), thing("two"))
	r.Run("--prune-removed")
	r.waitState("operator", api.Applied)
	for _, file := range []string{"operator.yaml", "thing.yaml", "chart.yaml"} {
		waitFile(r.Scene, file, "Applied")
	}
	for _, file := range []string{"chart.yaml", "thing.yaml", "operator.yaml"} {
		r.Remove(file)
	}
	things := r.Expand("things.$NS.example.test")
	waitFile(r.Scene, "thing.yaml", "Waiting", "still terminating", "example.test/cool")
	r.waitState("operator", api.Waiting, "Thing $NS/two", "example.test/cool")
	r.Patch(things, "two", "{metadata: {finalizers: null}}")
	r.waitState("operator", api.Waiting, "deleted after Thing $NS/one")
	waitFile(r.Scene, "operator.yaml", "Waiting", "deleted after Thing $NS/one")
	r.WantExists("cm", "in-file")
	r.WantExists("cm", "in-release")

	r.Patch(things, "one", "{metadata: {finalizers: null}}")
	r.WaitGone("cm", "in-file")
	r.WaitGone("cm", "in-release")
	waitNoFile(r.Scene, "thing.yaml")
}

func TestASlipIsNotAnOrder(t *testing.T) {
	s := harness.New(t)
	s.Setenv("KEELSON_CLUSTER_NAME", "here")
	controls := map[string]string{
		"keelson.yaml":               "targets: [{paths: [theirs.yaml], clusters: [there]}]",
		"overlay/kustomization.yaml": "{resources: [../base], namePrefix: built-}",
		"web/kustomization.yaml":     "{resources: [raw.yaml], namePrefix: built-}",
	}
	for name, text := range controls {
		s.Write(name, text)
	}
	s.Write("theirs.yaml", cm("theirs", "1"))
	s.Write("base/kustomization.yaml", "resources: [base.yaml]")
	s.Write("base/base.yaml", cm("base", "1"))
	s.Write("web/raw.yaml", cm("raw", "1"))
	s.Write("joined.yaml", cm("first", "1"))
	s.Write("twice.yaml", cm("meant", "1"))
	s.Write("marked.yaml", cm("by-hand", "1")+annotated(cm("cleanup", "1"), "argocd.argoproj.io/hook: PostDelete")+
		annotated(cm("migrate", "1"), "argocd.argoproj.io/hook: PreSync"))
	s.Keelson("sync").WantExit(0).WantOutput("PostDelete")
	s.WantGone("cm", "cleanup")
	s.WantExists("cm", "migrate")

	s.Patch("cm", "by-hand", "{metadata: {annotations: {kustomize.toolkit.fluxcd.io/reconcile: disabled}}}")
	s.Write("marked.yaml", strings.Replace(s.Read("marked.yaml"), `"1"`, `"2"`, 1))
	s.Write("joined.yaml", cm("first", "1")+strings.TrimPrefix(cm("second", "1"), "---\n"))
	s.Write("twice.yaml", strings.Replace(cm("meant", "1"), "name: meant", "name: meant, name: other", 1))
	s.Write("keelson.yaml", "")
	s.Write("overlay/kustomization.yaml", "")
	s.Remove("web/kustomization.yaml")
	s.Keelson("sync", "--prune-removed", quickPrune).WantExit(1).
		WantOutput("run together", "gives metadata.name twice", "keelson.yaml is missing or empty", "reconcile=disabled")
	for _, name := range []string{"theirs", "base", "raw", "second"} {
		s.WantGone("cm", name)
	}
	for _, name := range []string{"first", "meant", "built-raw", "built-base"} {
		s.WantExists("cm", name)
	}
	s.WantField("cm", "by-hand", "{.data.k}", "1")

	s.Write("new.yaml", cm("new", "1"))
	s.Write("twice.yaml", cm("meant", "1"))
	s.Keelson("sync", "--allow-delete", quickPrune).WantExit(1)
	for _, name := range []string{"theirs", "raw", "new"} {
		s.WantGone("cm", name)
	}
	s.Remove("new.yaml")

	t.Log("a yes lets one file through for good, and the others wait until their control files return")
	s.Keelson("approve", "theirs.yaml").WantExit(0)
	s.Keelson("sync", quickPrune).WantExit(1)
	s.WantExists("cm", "theirs")
	delete(controls, "keelson.yaml")
	for name, text := range controls {
		s.Write(name, text)
	}
	s.Write("theirs.yaml", cm("theirs", "2"))
	s.Write("joined.yaml", cm("first", "1"))
	s.Write("twice.yaml", cm("meant", "1"))
	s.Patch("cm", "by-hand", "{metadata: {annotations: {kustomize.toolkit.fluxcd.io/reconcile: null}}}")
	s.Keelson("sync", quickPrune).WantExit(0)
	s.WantField("cm", "theirs", "{.data.k}", "2")
	s.WantField("cm", "by-hand", "{.data.k}", "2")
	s.WantGone("cm", "raw")
}

func TestAMistypedHelmChartGoesOnceItIsCorrected(t *testing.T) {
	r := newReleaseScene(t)
	sound := diffedHelmChart("shop", bareChart(r.Scene).Publish(), "values: {"+releaseObjects(flowObject("ConfigMap", "shop"))+"}")
	r.Write("shop.yaml", sound)
	r.Keelson("sync").WantExit(0)

	t.Log("the hold on a chart of this server comes to rest")
	r.Write("shop.yaml", diffedHelmChart("shpo", "https://%{KUBERNETES_API}%/static/charts/none.tgz", ""))
	r.Keelson("sync", "--timeout=20s").WantExit(1).WantOutput("HelmChart $NS/shpo came with this change").WantNoOutput("stopped before")

	r.Write("shop.yaml", sound)
	r.Keelson("sync").WantExit(0)
	r.WantGone("helmchart", "shpo")
	r.WantHistory("shop", "deployed")
}

func TestAFileIsTriedAgainOnceAnotherHasFreedItsNodePort(t *testing.T) {
	r := newReleaseScene(t)
	service := func(name, nodePort string) string {
		return diffedObject("Service", name, "spec: {type: NodePort, ports: [{port: 80, nodePort: "+nodePort+"}]}")
	}
	r.Write("a.yaml", service("old", "null"))
	r.Keelson("sync").WantExit(0)
	r.Write("b.yaml", service("new", r.Field("svc", "old", "{.spec.ports[0].nodePort}")))
	r.Write("a.yaml", "")
	const why = "a dry run frees no port"
	r.SyncWithoutDiff(why).WantExit(1)
	r.Keelson("approve", "a.yaml").WantExit(0)
	r.SyncWithoutDiff(why, "--prune-delay=1s").WantExit(0)
	r.WantExists("svc", "new")
}
