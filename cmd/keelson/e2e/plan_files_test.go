package e2e

import (
	"fmt"
	"strings"
	"testing"

	"keelson.io/keelson/cmd/internal/harness"
)

// limitRights makes Keelson a user who may read and write all but the two kinds
// of the rules, and returns a function that sets the verbs on those.
func limitRights(s *harness.Scene) func(onManifests, onDeployments string) {
	user, err := s.Cluster.UnprivilegedUser(s.Namespace + "-limited")
	s.Must(err)
	s.RunAs(user)
	return func(onManifests, onDeployments string) {
		s.Apply(fmt.Sprintf(`
			apiVersion: rbac.authorization.k8s.io/v1
			kind: ClusterRole
			metadata: {name: $NS-limited}
			rules:
			  - {apiGroups: ["", apiextensions.k8s.io, apiregistration.k8s.io, coordination.k8s.io, helm.cattle.io], resources: ["*"], verbs: ["*"]}
			  - {apiGroups: [keelson.io], resources: [releases, sources], verbs: ["*"]}
			  - {apiGroups: [keelson.io], resources: [manifests], verbs: [%s]}
			  - {apiGroups: [apps], resources: [deployments], verbs: [%s]}
			---
			apiVersion: rbac.authorization.k8s.io/v1
			kind: ClusterRoleBinding
			metadata: {name: $NS-limited}
			roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: $NS-limited}
			subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: $NS-limited}]`, onManifests, onDeployments))
	}
}

const allVerbs = `"*"`

func TestARefusedDeleteOfARecordIsForgottenOnceItSucceeds(t *testing.T) {
	s := harness.New(t)
	allow := limitRights(s)
	allow("get, list, watch, create, patch", allVerbs)
	s.Write("a.yaml", cm("a", "1"))
	address := s.FreeAddress()
	daemon := s.Run("--prune-removed", "--status-listen", address)
	waitFile(s, "a.yaml", "Applied")

	s.Remove("a.yaml")
	daemon.WaitLog("delete the Manifest record", "forbidden")
	monitoringWait(s, address, "/metrics", "keelson_healthy 0\n")
	allow(allVerbs, allVerbs)
	waitNoFile(s, "a.yaml")
	monitoringWait(s, address, "/metrics", "keelson_healthy 1\n")
}

func TestAKindThatCannotBeWatchedIsNotReady(t *testing.T) {
	s := harness.New(t)
	allow := limitRights(s)
	allow(allVerbs, "get, create, patch")
	s.Write("a.yaml", workload("Deployment", "a", "a", ""))
	s.Run()
	waitFile(s, "a.yaml", "Applied", "its state is not known", "forbidden")
	waitFileReady(s, "a.yaml", "False")

	t.Log("once it may be watched, what happened meanwhile shows")
	s.Delete("deployment", "a")
	allow(allVerbs, allVerbs)
	waitFile(s, "a.yaml", "Applied", "deleted by someone else")
}

func TestDiffShowsWhatTheFilesPlansDo(t *testing.T) {
	elsewhere := func(name, namespace string) string {
		return strings.Replace(cm(name, "1"), "$NS", "$NS-"+namespace, 1)
	}
	t.Run("a deletion whose replacement must wait is held", func(t *testing.T) {
		s := harness.New(t)
		s.Write("a.yaml", cm("old", "1"))
		s.Keelson("sync").WantExit(0)
		s.Write("a.yaml", elsewhere("new", "later"))
		_, _, changes := diffReport(s, 2)
		wantSameChanges(t, "with no namespace", []string{"hold ConfigMap old"}, changes)

		s.Write("z.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: $NS-later}}")
		_, _, changes = diffReport(s, 1)
		want := []string{"create ConfigMap new", s.Expand("create Namespace $NS-later"), "delete ConfigMap old"}
		wantSameChanges(t, "with the namespace in another file", want, changes)
		s.Keelson("sync").WantExit(0)
		s.WantGone("cm", "old")
	})
	t.Run("a withdrawn patch is a change", func(t *testing.T) {
		s := harness.New(t)
		s.Apply(cm("other", "1"))
		s.Write("a.yaml", cm("a", "1")+annotated(cm("other", "2"), `keelson.io/patch: "true"`))
		s.Keelson("sync").WantExit(0)
		s.Write("a.yaml", cm("a", "1"))
		_, _, changes := diffReport(s, 1)
		wantSameChanges(t, "before the sync", []string{"update ConfigMap other"}, changes)
		s.Keelson("sync").WantExit(0)
		diffReport(s, 0)
	})
	t.Run("what depends on a blocked file brings nothing", func(t *testing.T) {
		s := harness.New(t)
		s.Write("a.yaml", elsewhere("a", "nowhere"))
		s.Write("b.yaml", annotated(cm("b", "1"), "keelson.io/depends-on: a.yaml")+
			"---\n{apiVersion: v1, kind: Namespace, metadata: {name: $NS-later}}")
		s.Write("c.yaml", elsewhere("c", "later"))
		result, _, changes := diffReport(s, 2)
		wantSameChanges(t, "the diff", nil, changes)
		result.WantOutput("waiting for file manifests:a.yaml")
		s.Keelson("sync").WantExit(1)
		s.WantGone("cm", "b")
	})
	t.Run("objects are put back with their namespace", func(t *testing.T) {
		s := harness.New(t)
		s.Write("a.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: $NS-gone}}\n"+elsewhere("a", "gone"))
		s.Keelson("sync").WantExit(0)
		s.Delete("namespace", "$NS-gone")
		s.WaitGone("namespace", "$NS-gone")
		_, _, changes := diffReport(s, 1, "--drift", "correct")
		wantSameChanges(t, "the diff", []string{"create ConfigMap a", s.Expand("create Namespace $NS-gone")}, changes)
	})
}

func TestRemovingOneOfTwoRetryTokensRetriesNothing(t *testing.T) {
	s := harness.New(t)
	s.Write("a.yaml", cm("a", "1"))
	s.Write("keelson.yaml", "retry: [{paths: a.yaml, token: 1}]")
	s.Keelson("sync").WantExit(0)
	s.Keelson("retry", "a.yaml").WantExit(0)
	s.Keelson("sync").WantExit(0)
	s.Patch("cm", "a", `{data: {k: by hand}}`)

	s.Write("keelson.yaml", "retry: []")
	s.Keelson("sync")
	s.WantField("cm", "a", "{.data.k}", "by hand")
	s.Write("keelson.yaml", "retry: [{paths: a.yaml, token: 2}]")
	s.Keelson("sync").WantExit(0)
	s.WantField("cm", "a", "{.data.k}", "1")
}
