package e2e

import (
	"fmt"
	"slices"
	"testing"

	"keelson.io/keelson/cmd/internal/harness"
	"keelson.io/keelson/deploy/gitserver"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/fleet"
	"keelson.io/keelson/sync/status"
)

func plainConfigMap(name, value string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: $NS}, data: {k: %q}}", name, value)
}

// pushAs is push with a message.
func (s *gitScene) pushAs(message string, files harness.Files) string {
	s.t.Helper()
	expanded := map[string]string{}
	for name, text := range files {
		expanded[name] = s.Expand(text)
	}
	hash, err := s.repo.Commit(message, expanded)
	s.Must(err)
	return hash
}

func TestHistoryRollbackAndSuspension(t *testing.T) {
	s := newGitScene(t, gitserver.Options{})
	r := releaseSceneOf(t, s.Scene)
	s.Setenv("KEELSON_GIT_INTERVAL", "1h")
	const claim = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: added}, " +
		"spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}"
	shop := helmChartFields{name: "shop", values: "word: hunter2"}
	first := s.pushAs("Open the shop\n\nIt is time.", harness.Files{"shop.yaml": r.text(shop), "a.yaml": plainConfigMap("a", "1")})
	s.Run()
	r.waitApplied("shop", 1)
	s.waitValue("a", "1")
	s.Keelson("rollback", "shop").WantExit(2).WantOutput("no revision before 1")

	shop.chart, shop.values = s.Chart("app", "1.1.0", releaseAppFiles), "word: hunter3, "+releaseObjects(claim)
	s.git("mv", "a.yaml", "b.yaml")
	second := s.pushAs("Raise the prices", harness.Files{"shop.yaml": r.text(shop), "apps/c.yaml": plainConfigMap("c", "1")})
	s.Keelson("retry", "git").WantExit(0).WantOutput("polled")
	r.waitApplied("shop", 2)
	s.waitValue("c", "1")
	s.waitSource(second, "")
	s.waitRecord("manifest", "{.status.history}", "moved from a.yaml")
	author := s.git("log", "-1", "--format=%an")
	s.Keelson("history", "$NS/shop").WantExit(0).WantNoOutput("hunter").
		WantOutput(api.Short(second)+" by "+author+": Raise the prices", "revision 2: app 1.0.0 -> 1.1.0; values changed: objects, word")
	s.Keelson("history", "b.yaml").WantOutput(api.Short(first), "Open the shop", "moved from a.yaml").WantNoOutput("It is time")

	// The rollback keeps the claim, and outlasts the reconciles that follow.
	s.Keelson("rollback", "shop", "7").WantExit(2).WantOutput("no revision 7; the last ones are 1, 2")
	s.Keelson("rollback", "b.yaml").WantExit(2).WantOutput("is no release")
	s.Keelson("rollback", "shop").WantExit(1).WantOutput("rolled back to revision 1", "PersistentVolumeClaim/$NS/added is held")
	r.wantWord("shop", "hunter2")
	r.waitState("shop", api.Held, "PersistentVolumeClaim/$NS/added")
	s.WantExists("pvc", "added")
	s.Keelson("approve", "shop").WantExit(0)
	r.waitState("shop", api.Applied, "revision 3 was made by keelson rollback")
	s.WaitHistory("shop", "superseded", "superseded", "deployed")
	var changes []status.Change
	s.Keelson("history", "-o", "json").JSON(&changes)
	for _, want := range []string{"Rollback to 1, by keelson rollback", "came to this commit", "moved from a.yaml"} {
		if !slices.ContainsFunc(changes, func(c status.Change) bool { return c.Message == want }) {
			t.Errorf("the history lacks %q: %+v", want, changes)
		}
	}

	// A suspended folder holds back its new files too, and nothing outside it.
	s.Keelson("suspend").WantExit(2)
	s.Keelson("suspend", "apps").WantExit(0).WantOutput("apps/c.yaml: suspended").WantNoOutput("b.yaml")
	shop.values = "word: three"
	s.pushAs("Change all", harness.Files{
		"shop.yaml": r.text(shop), "apps/c.yaml": plainConfigMap("c", "2"), "apps/new/d.yaml": plainConfigMap("d", "2"),
	})
	s.Keelson("retry", "git:").WantExit(0)
	r.waitApplied("shop", 4)
	s.waitRecord("manifest", "{.status.path} {.status.state} {.spec.suspend}", "apps/new/d.yaml Suspended true")
	s.WantField("cm", "c", "{.data.k}", "1")
	s.WantGone("cm", "d")

	s.Keelson("suspend", "--all").WantExit(0)
	r.waitState("shop", api.Suspended)
	s.Keelson("rollback", "shop.yaml", "1").WantExit(0)
	s.Keelson("resume", "git").WantExit(0)
	s.waitValue("c", "2")
	s.waitValue("d", "2")
	r.waitApplied("shop", 5)
	r.wantWord("shop", "hunter2")
	s.pushAs("Add one", harness.Files{"apps/e.yaml": plainConfigMap("e", "1")})
	s.Keelson("retry", "git").WantExit(0)
	s.waitValue("e", "1")
}

func TestLoneClusterRollsACommitBack(t *testing.T) {
	for name, policy := range map[string]string{
		"no wave":  "rollbackAfter: 2s",
		"one wave": "waves: [{name: all, rollbackAfter: 2s}]",
	} {
		t.Run(name, func(t *testing.T) {
			s := newGitScene(t, gitserver.Options{})
			good := s.push(harness.Files{"keelson.yaml": policy, "a.yaml": plainConfigMap("a", "good")})
			s.Keelson("sync", "--wait").WantExit(0)
			bad := s.push(harness.Files{"a.yaml": plainConfigMap("a", "bad") + "\n---\n" + plainConfigMap("No_Name", "")})
			s.Run().WaitLog("rolling back", bad)
			s.waitSource(good, "")
			s.waitValue("a", "good")
			s.Keelson("status").WantOutput("failed here and was rolled back")
			s.Keelson("history").WantOutput("went back to this commit from " + bad[:12])
			s.push(harness.Files{"a.yaml": plainConfigMap("a", "mended")})
			s.waitValue("a", "mended")
		})
	}
}

func TestCanaryDoesNotVouchForAReleaseThatWasRolledBack(t *testing.T) {
	s := newGitScene(t, gitserver.Options{})
	r, reports := releaseSceneOf(t, s.Scene), s.newRepo("status")
	s.Setenv("KEELSON_GIT_STATUS_URL", reports.URL)
	s.Setenv("KEELSON_CLUSTER_NAME", "canary")
	s.Setenv("KEELSON_GIT_INTERVAL", "1s")
	s.push(harness.Files{"shop.yaml": r.text(helmChartFields{name: "shop", values: "word: good"})})
	s.Run()
	r.waitApplied("shop", 1)
	bad := s.push(harness.Files{"shop.yaml": r.text(helmChartFields{name: "shop", values: "word: bad"})})
	fleetWait(t, s.Scene, reports.URL, "canary", bad, fleet.Healthy, "")
	s.Helm3("rollback", "shop", "1").WantExit(0)
	fleetWait(t, s.Scene, reports.URL, "canary", bad, fleet.Failed, "revision 3 was made with the helm CLI")
	s.Keelson("retry", "shop").WantExit(0)
	fleetWait(t, s.Scene, reports.URL, "canary", bad, fleet.Healthy, "")
	r.wantWord("shop", "bad")
}
