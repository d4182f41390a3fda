//go:build compat

package e2e

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"keelson.io/keelson/cmd/internal/harness"
	"keelson.io/keelson/deploy/gitserver"
	"keelson.io/keelson/deploy/throwaway"
	"keelson.io/keelson/sync/fleet"
)

// releasedBinary returns the keelson of a released commit.
func releasedBinary(t *testing.T) string {
	t.Helper()
	path := os.Getenv("KEELSON_TEST_RELEASED_BINARY")
	if path == "" {
		t.Fatal("KEELSON_TEST_RELEASED_BINARY is not set; run this test with make compat")
	}
	return path
}

// wantOnlyWrites checks that each write holds one of the texts. A new version may also
// extend Keelson's own CRDs, and write the Source records, which name the version.
func wantOnlyWrites(t *testing.T, writes []throwaway.Request, texts ...string) {
	t.Helper()
	for _, w := range writes {
		ownCRD := w.Resource == "customresourcedefinitions" && strings.HasSuffix(w.Name, ".keelson.io")
		expected := slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(w.String(), text) })
		if !ownCRD && !expected && w.Resource != "sources" {
			t.Errorf("want only writes with %q, got %s", texts, w)
		}
	}
}

// compatChart has a random value, so that a needless upgrade rewrites an object.
func compatChart(s *harness.Scene) harness.Chart {
	return echoChart(s, "1.0.0", harness.Files{
		"templates/random.yaml": `{apiVersion: v1, kind: Secret, metadata: {name: {{ .Release.Name }}}, stringData: {k: x{{ randAlpha 9 }}}}`,
		"templates/hook.yaml":   releaseMarker(`"{{ .Release.Name }}-hook"`, "pre-install,pre-upgrade"),
	})
}

func TestCompatTakeoverOfADirectory(t *testing.T) {
	r, released := newReleaseScene(t), releasedBinary(t)
	r.Setenv("KEELSON_DRIFT", "correct")
	chart := compatChart(r.Scene)
	config := func(word string) string {
		return "{apiVersion: helm.cattle.io/v1, kind: HelmChartConfig, metadata: {name: web, namespace: $NS}, " +
			"spec: {valuesContent: 'word: " + word + "'}}"
	}

	t.Log("the released binary sets up files and releases")
	r.Apply(cm("patched", "theirs"))
	r.Write("plain.yaml", cm("plain", "1")+cm("dropped", "1")+workload("Deployment", "web", "web", "replicas: 0"))
	r.Write("patch.yaml", annotated(cm("patched", "ours"), `keelson.io/patch: "true"`))
	r.Write("orphan.yaml", cm("orphan", "1"))
	r.Write("suspended.yaml", cm("suspended", "1"))
	r.Write("held.yaml", pvc("held"))
	r.Write("approved.yaml", pvc("approved"))
	r.Write("values.yaml", `{apiVersion: v1, kind: Secret, metadata: {name: values, namespace: $NS}, stringData: {v: "password: hunter2"}}`)
	r.Write("web.yaml", flowChart("web", "", "chart: '"+chart.Publish()+"', set: {a: b}, valuesSecrets: [{name: values, keys: [v]}]"))
	r.Write("config.yaml", config("one"))
	r.writeCharts(helmChartFields{name: "app"}, helmChartFields{name: "removed"})
	r.Exec(released, "sync").WantExit(0)

	t.Log("it upgrades a release, holds deletions and suspends a file")
	r.Write("config.yaml", config("two"))
	r.Remove("orphan.yaml")
	for _, name := range []string{"held.yaml", "approved.yaml", "removed.yaml"} {
		r.Write(name, "")
	}
	r.Exec(released, "suspend", "suspended.yaml").WantExit(0)
	r.Write("suspended.yaml", cm("suspended", "2"))
	r.Exec(released, "sync").WantExit(1).WantOutput("3 held")
	r.WantHistory("web", "superseded", "deployed")

	t.Log("the new binary finds nothing to do")
	wantOnlyWrites(t, r.WritesDuring(func() {
		r.Keelson("diff").WantExit(1).WantOutput("hold PersistentVolumeClaim $NS/held").WantNoOutput("to create", "to update", "to delete")
		r.Keelson("sync").WantExit(1).WantOutput("3 held", "1 orphaned", "1 suspended")
	}))
	// The trip is a change that may want what is held, so the records of those files note it.
	wantOnlyWrites(t, r.WritesDuring(func() {
		daemon := r.Run()
		pruneTrip(r.Scene)
		waitFile(r.Scene, "prune-trip.yaml", "Applied")
		daemon.Stop()
	}), "prune-trip", "create events", "keelson-deleted-", "patch manifests held-yaml", "patch manifests approved-yaml")

	t.Log("it carries out the released binary's approval, and no other")
	r.Exec(released, "approve", "approved.yaml").WantExit(0)
	writes := r.WritesDuring(func() { r.Keelson("sync").WantExit(1).WantOutput("2 held") })
	wantOnlyWrites(t, writes, "approved", "prune-trip", "create events", "keelson-deleted-", "patch manifests held-yaml")
	r.WaitGone("pvc", "approved")
	r.WantExists("pvc", "held")
	r.WantExists("pvc", "removed")
	r.WantHistory("web", "superseded", "deployed")
	r.WantHistory("app", "deployed")

	t.Log("it prunes, repairs and upgrades from the released binary's records")
	r.Write("plain.yaml", cm("plain", "2")+workload("Deployment", "web", "web", "replicas: 0"))
	r.Write("config.yaml", config("three"))
	r.Patch("cm", "app", "{data: {word: by hand}}")
	r.Keelson("approve", "--all").WantExit(0)
	r.Keelson("sync").WantExit(0)
	r.WantField("cm", "plain", "{.data.k}", "2")
	r.WantField("cm", "suspended", "{.data.k}", "1")
	r.WantGone("cm", "dropped")
	r.wantWord("app", "default")
	r.WaitGone("pvc", "held")
	r.WaitGone("pvc", "removed")
	r.WantHistory("web", "superseded", "superseded", "deployed")
}

func TestCompatTakeoverOfARollout(t *testing.T) {
	s, released := newGitScene(t, gitserver.Options{}), releasedBinary(t)
	statusServer, err := gitserver.Start(gitserver.Options{Dir: t.TempDir()})
	s.Must(err)
	t.Cleanup(statusServer.Close)
	status, err := statusServer.NewRepo("status")
	s.Must(err)
	s.Setenv("KEELSON_GIT_STATUS_URL", status.URL)
	s.Setenv("KEELSON_CLUSTER_NAME", "shop")
	// A second instance stands for the cluster of the first wave, which stays on the released binary.
	canaryState := t.TempDir()
	syncCanary := func() {
		s.Exec(released, "sync", "--cluster-name=lab", "--instance=$NS-lab", "--state-dir", canaryState).WantExit(0)
	}

	t.Log("the released binary takes one commit, and waits for the canary to take the next")
	first := s.push(harness.Files{
		"keelson.yaml": "clusters: [{name: lab}, {name: shop}]\nsubstitute: [a.yaml]\n" +
			"targets: [{paths: web.yaml, clusters: shop}]\n" + fleetWaves,
		"a.yaml":                      cm(`"$(cluster.name)"`, "1"),
		"web.yaml":                    gitHelmChart("web", "charts/web", ""),
		"charts/web/Chart.yaml":       "{apiVersion: v2, name: web, version: 0.1.0}",
		"charts/web/templates/a.yaml": cm("web", "1"),
	})
	syncCanary()
	s.Exec(released, "sync", "--wait").WantExit(0)
	second := s.push(harness.Files{"a.yaml": cm(`"$(cluster.name)"`, "2")})
	s.Exec(released, "sync", "--wait").WantExit(0)
	fleetWait(t, s.Scene, status.URL, "shop", first, fleet.Healthy, "")

	t.Log("with the git server down, the new binary repairs drift from the released one's cache, and does no more")
	s.server.SetDown(true)
	s.Patch("cm", "shop", "{data: {k: by hand}}")
	wantOnlyWrites(t, s.WritesDuring(func() {
		daemon := s.Run()
		s.waitValue("shop", "1")
		s.waitSource(first, "503")
		fleetWait(t, s.Scene, status.URL, "shop", first, fleet.Healthy, "503")
		daemon.Stop()
	}), s.Expand("patch configmaps $NS/shop "), "patch manifests a-yaml", "create events")

	t.Log("with the server up, it keeps waiting for the canary")
	s.server.SetDown(false)
	wantOnlyWrites(t, s.WritesDuring(func() { s.Keelson("sync", "--wait").WantExit(0) }))
	s.WantField("cm", "shop", "{.data.k}", "1")

	t.Log("the released canary's report opens the wave, and the released binary reads the new one's")
	daemon := s.Run()
	syncCanary()
	s.waitValue("shop", "2")
	fleetWait(t, s.Scene, status.URL, "shop", second, fleet.Healthy, "")
	s.Exec(released, "fleet", "status").WantExit(0).WantOutput("2 clusters: 2 Healthy")
	s.Keelson("fleet", "wait", second).WantExit(0).WantOutput("is healthy on 2 of 2 clusters")
	daemon.Stop()
	s.WantHistory("web", "deployed")
}

// compatServer is one of two servers that have the same files.
type compatServer struct {
	releaseScene
	name, binary string
	daemon       *harness.Daemon
}

func (s *compatServer) start() {
	s.daemon = s.Start(s.binary, "run", "--leader-elect", "--server-name", s.name, "--lease-duration=6s", "--system-namespace=$NS")
}

// waitRenewals waits until the leader has renewed the Lease three times.
func (s *compatServer) waitRenewals() {
	seen := map[string]bool{}
	s.Eventually(func() error {
		seen[s.Field("lease", "$NS", "{.spec.renewTime}")] = true
		if len(seen) < 4 {
			return errors.New("the Lease is not being renewed")
		}
		return nil
	})
}

func TestCompatSideBySide(t *testing.T) {
	t.Run("new leader and released standby", func(t *testing.T) { runSideBySide(t, harness.Binary(t), releasedBinary(t)) })
	t.Run("released leader and new standby", func(t *testing.T) { runSideBySide(t, releasedBinary(t), harness.Binary(t)) })
}

func runSideBySide(t *testing.T, leaderBinary, standbyBinary string) {
	one := &compatServer{releaseScene: newReleaseScene(t), name: "one", binary: leaderBinary}
	two := &compatServer{releaseScene: releaseSceneOf(t, one.Peer()), name: "two", binary: standbyBinary}
	chart := compatChart(one.Scene)
	// change edits both servers' files, and waits until the release is at that revision.
	change := func(revision int) {
		value := fmt.Sprint(revision)
		for _, s := range []*compatServer{one, two} {
			s.Write("a.yaml", cm("a", value))
			s.writeCharts(helmChartFields{name: "web", chart: chart, values: "revision: " + value})
		}
		one.WaitField("cm", "a", "{.data.k}", value)
		one.waitApplied("web", revision)
		one.WaitHistory("web", append(slices.Repeat([]string{"superseded"}, revision-1), "deployed")...)
		waitFileReady(one.Scene, "a.yaml", "True")
		waitFileReady(one.Scene, "web.yaml", "True")
	}
	// failOver ends the leader, and checks that the standby takes over and changes nothing.
	failOver := func(end func(), standby *compatServer) {
		writes := standby.WritesDuring(func() {
			end()
			standby.daemon.WaitLog("now the leader")
			pruneTrip(standby.Scene)
		})
		wantOnlyWrites(t, writes, " leases ", "prune-trip", "create events", "keelson-deleted-")
	}

	one.start()
	change(1)

	t.Log("the standby leaves the work and the Lease to the leader")
	two.start()
	two.daemon.WaitLog("standing by")
	waitCopies(one.Scene, 2)
	change(2)
	two.waitRenewals()
	wantOnlyWrites(t, two.Writes())

	t.Log("the standby takes over from a leader that is killed")
	failOver(one.daemon.Kill, two)
	one.start()
	one.daemon.WaitLog("standing by")
	change(3)
	two.waitRenewals()

	t.Log("the first server takes over again from a leader that is stopped")
	failOver(func() { two.daemon.Stop() }, one)
	change(4)
}
