package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"keelson.io/keelson/cmd/internal/harness"
	"keelson.io/keelson/deploy/throwaway"
)

func wantEmpty(text string) error {
	if text != "" {
		return errors.New("expected nothing, got " + text)
	}
	return nil
}

// deletedNames lists which of the names were deleted, in order.
func deletedNames(writes []throwaway.Request, names ...string) (deleted []string) {
	for _, w := range writes {
		if w.Verb == "delete" && w.Code < 300 && slices.Contains(names, w.Name) {
			deleted = append(deleted, w.Name)
		}
	}
	return deleted
}

func TestWhatAFileDropsIsPruned(t *testing.T) {
	s := harness.New(t)
	marked := func(name, marks string) string { return strings.Replace(cm(name, "1"), "$NS}", "$NS, "+marks+"}", 1) }
	s.Write("a.yaml", cm("settings", "1")+workload("Deployment", "web", "web", "replicas: 0")+
		marked("ours", `annotations: {keelson.io/prune: "false"}`)+marked("theirs", `labels: {objectset.rio.cattle.io/prune: "false"}`))
	s.Write("removed.yaml", cm("orphan", "1"))
	s.Write("skipped.yaml", cm("skipped", "1"))
	s.Keelson("sync").WantExit(0)

	s.Write("a.yaml", "# nothing is left\n")
	s.Remove("removed.yaml")
	s.Write("skipped.yaml.skip", "")
	s.Write("skipped.yaml", "")
	writes := s.WritesDuring(func() { s.Keelson("sync", quickPrune).WantExit(0).WantOutput("orphaned", "removed.yaml") })
	if got := deletedNames(writes, "settings", "web", "ours", "theirs", "orphan", "skipped"); !slices.Equal(got, []string{"web", "settings"}) {
		t.Errorf("deleted %v", got)
	}
	s.WantField("cm", "ours", `{.metadata.labels.keelson\.io/instance}`, "")
	s.WantNoWrites(func() { s.Keelson("sync").WantExit(0) })

	s.Keelson("sync", "--prune-removed", quickPrune).WantExit(0)
	s.WantGone("cm", "orphan")
	s.WantExists("cm", "skipped")
	waitNoFile(s, "removed.yaml")
}

func TestDataIsDeletedOnlyWithAYes(t *testing.T) {
	s := harness.New(t)
	needsClaimRetention(s)
	set := func(name, replicas, policy string) string {
		return workload("StatefulSet", name, name, "replicas: "+replicas+"\n  persistentVolumeClaimRetentionPolicy: {"+policy+": Delete}\n  "+
			"volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]")
	}
	s.Write("a.yaml", pvc("data")+pvc("more")+widgetCRD+set("db", "0", "whenDeleted")+cm("operator", "1")+cm("plain", "1")+`---
apiVersion: v1
kind: Namespace
metadata: {name: $NS-held}
---
apiVersion: v1
kind: Service
metadata: {name: lb, namespace: $NS}
spec: {type: LoadBalancer, ports: [{port: 80}]}
`)
	s.Write("scaled.yaml", set("queue", "1", "whenScaled"))
	d := s.Run(quickPrune)
	waitFile(s, "a.yaml", "Applied")
	waitFile(s, "scaled.yaml", "Applied")
	s.Apply(strings.Replace(pvc("owned"), "$NS}",
		"$NS, ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: operator, uid: "+s.UID("cm", "operator")+"}]}", 1))

	s.Write("a.yaml", "")
	waitFile(s, "a.yaml", "Held", "PersistentVolumeClaim/$NS/data", "Namespace/$NS-held",
		"CustomResourceDefinition/", "Service/$NS/lb", "StatefulSet/$NS/db",
		"PersistentVolumeClaim $NS/owned, which it owns", "keelson approve a.yaml")
	s.WantGone("cm", "plain")
	s.Write("scaled.yaml", set("queue", "0", "whenScaled"))
	waitFile(s, "scaled.yaml", "Held", "scaling from 1 to 0")
	s.WantField("statefulset", "queue", "{.spec.replicas}", "1")
	// A daemon writes the source's record a moment after it has applied an edit.
	source := s.Records("source")[0]
	s.WaitField("source", source.GetName(), "{.status.revision}", s.FieldOf(manifestOf(s, "scaled.yaml"), "{.status.revision}"))
	d.Stop()
	s.WantNoWrites(func() { s.Keelson("sync", quickPrune).WantExit(1).WantOutput("held") })

	t.Log("a yes to one object, by command and by annotation")
	restart := len(s.Requests())
	s.Run(quickPrune)
	s.Keelson("approve", s.Expand("PersistentVolumeClaim/$NS/data")).WantExit(0)
	s.WaitGone("pvc", "data")
	s.Eventually(func() error {
		unwatched := map[string]bool{"services": true, "statefulsets": true}
		for _, r := range s.Requests()[restart:] {
			if r.Verb == "watch" {
				delete(unwatched, r.Resource)
			}
		}
		if len(unwatched) > 0 {
			return fmt.Errorf("held objects are not watched: %v", unwatched)
		}
		return nil
	})
	s.Patch("service", "lb", `{metadata: {annotations: {keelson.io/allow-delete: "true"}}}`)
	s.WaitGone("service", "lb")
	s.WantExists("pvc", "more")

	t.Log("a yes is good once")
	s.Write("a.yaml", pvc("data"))
	s.WaitExists("pvc", "data")
	s.Write("a.yaml", "")
	waitFile(s, "a.yaml", "Held", "PersistentVolumeClaim/$NS/data")

	s.Keelson("approve", "a.yaml").WantExit(0)
	waitFile(s, "a.yaml", "Applied")
	s.WaitGone("pvc", "more")
	waitFile(s, "scaled.yaml", "Held")
	s.Patch("statefulset", "queue", `{metadata: {annotations: {keelson.io/allow-delete: "true"}}}`)
	s.WaitField("statefulset", "queue", "{.spec.replicas}", "0")
}

func TestALargeShareIsNotPrunedAtOnce(t *testing.T) {
	s := harness.New(t)
	for i := range 4 {
		s.Write(fmt.Sprintf("apps/%d.yaml", i), cm(fmt.Sprint("a", i), "1")+cm(fmt.Sprint("b", i), "1")+cm(fmt.Sprint("c", i), "1"))
	}
	s.Write("keep.yaml", cm("keep", "1"))
	s.Keelson("sync").WantExit(0)

	s.Remove("apps")
	s.Keelson("sync", "--prune-removed", quickPrune).WantExit(1).WantOutput("a large share", "4 held")
	t.Log("a yes for one file leaves the others held, though they are now few")
	s.Keelson("approve", "--all", "apps/0.yaml").WantExit(2).WantOutput("not both")
	s.Keelson("approve", "apps/0.yaml").WantExit(0)
	s.Keelson("sync", "--prune-removed", quickPrune).WantExit(1)
	s.Keelson("sync", "--prune-removed", quickPrune).WantExit(1).WantOutput("3 held")
	s.WantGone("cm", "a0")
	s.WantExists("cm", "a1")

	t.Log("the wrong directory prunes nothing either")
	wrong := s.Peer()
	wrong.Write("keep.yaml", cm("unrelated", "1"))
	wrong.Keelson("sync", quickPrune).WantExit(1).WantOutput("another location")
	s.WantExists("cm", "keep")

	s.Keelson("sync", "--prune-removed", "--allow-delete", quickPrune).WantExit(0)
	s.WantExists("cm", "keep")
	s.WantGone("cm", "a3")
}

func TestASlipDeletesNothing(t *testing.T) {
	s := harness.New(t)
	needsClaimRetention(s)
	many := func(prefix string) (text string) {
		for i := range 30 {
			text += cm(fmt.Sprint(prefix, i), "1")
		}
		return text
	}
	web := workload("Deployment", "web", "web", "replicas: 0")
	set := func(replicas string) string {
		return workload("StatefulSet", "db", "db", replicas+"\n  persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}\n  "+
			"volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]")
	}
	s.Write("typo.yaml", web)
	s.Write("renamed.yaml", cm("old", "1"))
	s.Write("db.yaml", set("replicas: 2"))
	s.Write("gateway.yaml", cm("gateway", "1"))
	s.Write("branch.yaml", many("right"))
	s.Keelson("sync").WantExit(0)
	s.Apply("apiVersion: v1\nkind: Service\nspec: {type: LoadBalancer, ports: [{port: 80}]}\n" +
		"metadata: {name: lb, ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: gateway, uid: " + s.UID("cm", "gateway") + "}]}")

	s.Write("typo.yaml", strings.Replace(web, "apps/v1", "app/v1", 1))
	s.Write("renamed.yaml", cm("New_Name", "1"))
	s.Write("db.yaml", set(""))
	s.Write("gateway.yaml", "")
	s.Keelson("sync", quickPrune).WantExit(1).
		WantOutput("change apiVersion", "scaling from 2 to 1", "Service "+s.Namespace+"/lb, which it owns")
	waitFile(s, "renamed.yaml", "Failed", "may be its replacement")

	s.Write("branch.yaml", many("wrong"))
	s.Keelson("sync", quickPrune).WantExit(1).WantOutput("a large share")
	if deleted := slices.IndexFunc(s.Writes(), func(w throwaway.Request) bool { return w.Verb == "delete" }); deleted >= 0 {
		t.Errorf("something was deleted: %s", s.Writes()[deleted])
	}
	s.WantField("statefulset", "db", "{.spec.replicas}", "2")
}

func TestAFileCanChangeItsPartInAnObject(t *testing.T) {
	s := harness.New(t)
	s.Apply(cm("patched", "theirs"))
	s.Write("patch.yaml", annotated(cm("patched", "1"), `keelson.io/patch: "true"`))
	s.Write("first.yaml", cm("lent", "first"))
	s.Write("db.yaml", cm("db", "1"))
	s.Write("app.yaml", annotated(cm("app", "1"), "keelson.io/depends-on: db.yaml"))
	s.Run("--prune-removed", quickPrune)
	s.WaitField("cm", "patched", "{.data.k}", "1")
	s.WaitExists("cm", "app")

	t.Log("a patch becomes the whole object")
	s.Write("patch.yaml", cm("patched", "2"))
	s.WaitField("cm", "patched", "{.data.k}", "2")

	t.Log("a skipped file gets back what another had meanwhile")
	s.Write("first.yaml.skip", "")
	s.Write("second.yaml", cm("lent", "second"))
	s.WaitField("cm", "lent", "{.data.k}", "second")
	s.Remove("first.yaml.skip")
	s.Remove("second.yaml")
	s.WaitField("cm", "lent", `{.data.k} {.metadata.annotations.keelson\.io/file}`, "first manifests:first.yaml")

	t.Log("a file goes after what it depended on has")
	s.Remove("db.yaml")
	s.WaitGone("cm", "db")
	s.Remove("app.yaml")
	s.WaitGone("cm", "app")
}

// This is what a second file leaves if it comes and goes between two passes of the first.
func TestAFileTakesBackWhatBearsAnotherFilesMark(t *testing.T) {
	s := harness.New(t)
	s.Write("first.yaml", cm("lent", "first"))
	s.Keelson("sync").WantExit(0)
	lend := func() {
		s.Patch("cm", "lent", `{metadata: {annotations: {keelson.io/file: "manifests:second.yaml"}}, data: {k: second}}`)
	}
	const state, want = `{.data.k} {.metadata.annotations.keelson\.io/file}`, "first manifests:first.yaml"
	s.Run()
	for range 2 {
		lend()
		s.WaitField("cm", "lent", state, want)
	}
}
