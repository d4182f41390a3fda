package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"keelson.io/keelson/cmd/internal/harness"
	"keelson.io/keelson/deploy/gitserver"
	"keelson.io/keelson/sync/fleet"
)

// fleetWait waits for a cluster's report to have a commit, a health, and an
// error that holds fault. It reads in process, as a command is slow to start.
func fleetWait(t *testing.T, s *harness.Scene, statusURL, cluster, commit string, health fleet.State, fault string) {
	t.Helper()
	s.Eventually(func() error {
		rows, err := fleet.Status(t.Context(), fleet.StatusOptions{URL: statusURL})
		for _, row := range rows {
			if row.Cluster == cluster && row.Commit == commit && row.Health == health && strings.Contains(row.FirstError, fault) {
				return nil
			}
		}
		return errors.Join(err, fmt.Errorf("the fleet is %+v, want %s %s on %s with %q", rows, cluster, health, commit, fault))
	})
}

// fleetShop reads the example's ConfigMap from a cluster, and when it last changed.
func fleetShop(t *testing.T, s *harness.Scene, kubeconfig string) (shop corev1.ConfigMap, changed time.Time) {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	s.Must(err)
	scheme := runtime.NewScheme()
	s.Must(corev1.AddToScheme(scheme))
	config.NegotiatedSerializer, config.Timeout = serializer.NewCodecFactory(scheme).WithoutConversion(), time.Minute
	client, err := rest.UnversionedRESTClientFor(config)
	s.Must(err)
	s.Must(client.Get().AbsPath("/api/v1/namespaces/default/configmaps/shop").Do(t.Context()).Into(&shop))
	return shop, shop.ManagedFields[0].Time.Time
}

// TestFleetExample runs what `make fleet-demo` prints, on its three control planes.
func TestFleetExample(t *testing.T) {
	s := harness.New(t)
	s.Unsetenv("KEELSON_MANIFESTS_DIR")
	demo := startDemo(t, s, "./examples/fleet/demo", "-repo", harness.Root("examples/fleet/repo"))
	var blocks []string
	for block := range strings.SplitSeq(demo.Stdout(), "\n\n") {
		if strings.HasPrefix(block, "    ") {
			blocks = append(blocks, block)
		}
	}
	if len(blocks) != 5 {
		t.Fatalf("the tour has %d steps, of which this test knows 5", len(blocks))
	}
	enter, status, good, bad, look := blocks[0], blocks[1], blocks[2], blocks[3], blocks[4]
	shell := func(commands string) *harness.Result { return s.Exec("sh", "-c", enter+"\n"+commands) }
	output := func(command string) string { return strings.TrimSpace(shell(command).WantExit(0).Stdout) }
	dir, statusURL := filepath.Dir(output("pwd")), output("echo $KEELSON_GIT_STATUS_URL")
	clusters := []string{"lab", "store-001", "store-002"}

	first := output("git rev-parse HEAD")
	fleetWait(t, s, statusURL, "store-002", first, fleet.Healthy, "")
	shell(status).WantExit(0).WantOutput("3 clusters: 3 Healthy", first[:12])

	t.Log("a good commit reaches all three, each a soak after the one before")
	shell(good).WantExit(0).
		WantOutput("Changed ConfigMap/shop in all/shop.yaml on lab, store-001, store-002", "+  release: two", "on 3 clusters")
	second := output("git rev-parse HEAD")
	const wait = "keelson fleet wait --git-interval 200ms --timeout 2m "
	shell(wait+second[:7]).WantExit(0).WantOutput("canary 1/1 > early 1/1 > rest 1/1", "commit "+second[:12]+" is healthy on 3 of 3 clusters")
	var before time.Time
	versions := map[string]string{}
	for _, name := range clusters {
		shop, changed := fleetShop(t, s, filepath.Join(dir, name+".kubeconfig"))
		if shop.Data["release"] != "two" || changed.Sub(before) < 3*time.Second {
			t.Errorf("%s got %v at %s; the wave before got it at %s", name, shop.Data, changed, before)
		}
		before, versions[name] = changed, shop.ResourceVersion
	}

	t.Log("a bad one stops at the first, which rolls back")
	shell(bad).WantExit(0)
	third := output("git rev-parse HEAD")
	shell(wait+third).WantExit(1).WantOutput("has failed on 1 cluster", "failed  lab  canary", "80800")
	demo.WaitLog("store-001", "is stopped, as it failed in wave")
	fleetWait(t, s, statusURL, "lab", second, fleet.RolledBack, third[:12])
	for _, name := range clusters {
		shop, _ := fleetShop(t, s, filepath.Join(dir, name+".kubeconfig"))
		if touched := shop.ResourceVersion != versions[name]; shop.Data["release"] != "two" || touched != (name == "lab") {
			t.Errorf("%s has %v, and was touched: %t", name, shop.Data, touched)
		}
	}
	shell(status+" store-001").WantExit(0).WantOutput("1 commit; the newest is "+third[:12], `is stopped, as it failed in wave "canary"`)
	shell(status + " nowhere").WantExit(2).WantOutput(`no cluster named "nowhere"`)
	var rows []fleet.Row
	shell(status + " -o json").WantExit(1).JSON(&rows)
	if len(rows) != 3 || rows[0].Wave != "canary" || rows[0].Health != fleet.RolledBack ||
		rows[2].Commit != second || rows[2].LastContact.IsZero() {
		t.Errorf("the status is %+v", rows)
	}
	shell(look).WantExit(0).WantOutput("currency: GBP", "store: store-002")

	demo.Signal(os.Interrupt)
	demo.Wait().WantExit(0)
	if _, err := os.Stat(dir); err == nil {
		t.Error("the demo left its directory behind")
	}
}

const fleetWaves = "waves: [{name: canary, clusters: lab}, {name: rest}]\n"

func TestFleetHealthIsTheCommitsOwn(t *testing.T) {
	s := newGitScene(t, gitserver.Options{})
	// Apart, so that reports go on while the source's server is down.
	statusServer, err := gitserver.Start(gitserver.Options{Dir: t.TempDir()})
	s.Must(err)
	t.Cleanup(statusServer.Close)
	status, err := statusServer.NewRepo("status")
	s.Must(err)
	reports := func(commit string, health fleet.State, fault string) {
		t.Helper()
		fleetWait(t, s.Scene, status.URL, "lab", commit, health, fault)
	}
	deployment := func(nodeSelector string) string {
		return `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, template: {
			metadata: {labels: {app: web}}, spec: {nodeSelector: {` + nodeSelector + `}, containers: [{name: web, image: web}]}}}}`
	}

	t.Log("another source's trouble doesn't count")
	s.Write("broken.yaml", "a: [")
	s.Write("waiting.yaml", "{apiVersion: nowhere.example/v1, kind: Thing, metadata: {name: a}}")
	// Once recorded, these are no part of a later change, whose prunes they would hold.
	s.Keelson("sync", "--git-url=", "--git-ref=", "--manifests-dir", s.ManifestsDir).WantExit(1).WantOutput("broken.yaml:1")
	commit := s.push(harness.Files{
		"keelson.yaml":                fleetWaves,
		"a.yaml":                      cm("a", "1"),
		"data.yaml":                   gitClaim,
		"web.yaml":                    gitHelmChart("web", "charts/web", ""),
		"charts/web/Chart.yaml":       "{apiVersion: v2, name: web, version: 0.1.0}",
		"charts/web/templates/a.yaml": cm("web", "1"),
	})
	flags := []string{"--manifests-dir", s.ManifestsDir, "--cluster-name", "lab", "--git-status-url", status.URL}
	daemon := s.Run(flags...)
	reports(commit, fleet.Healthy, "")
	s.WantField("configmap", "web", "{.data.k}", "1")

	t.Log("nor does a failing fetch")
	s.server.SetDown(true)
	reports(commit, fleet.Healthy, "503")
	s.server.SetDown(false)

	t.Log("a commit that changes only a chart is judged by its release")
	commit = s.push(harness.Files{"charts/web/templates/b.yaml": `{{ fail "no good" }}`})
	reports(commit, fleet.Failed, "no good")
	commit = s.push(harness.Files{"charts/web/templates/b.yaml": deployment("no: node")})
	reports(commit, fleet.Progressing, "web")
	commit = s.push(harness.Files{"charts/web/templates/b.yaml": ""})
	reports(commit, fleet.Healthy, "")
	s.WantGone("deployment", "web")

	t.Log("a hold is a failure until it is approved")
	reports(s.push(harness.Files{"data.yaml": ""}), fleet.Failed, "is held")
	var lab fleet.ClusterDetail
	s.Eventually(func() error {
		s.Keelson("fleet", "status", "lab", "--git-status-url", status.URL, "-o", "json").JSON(&lab)
		if lab.Approval == "" {
			return fmt.Errorf("nothing is held in %+v", lab)
		}
		return nil
	})
	s.Keelson("fleet", "status", "lab", "--git-status-url", status.URL).WantExit(1).
		WantOutput("Cluster lab: Failed", "held  data.yaml", lab.Approval, "/web  web  0.1.0").WantNoOutput("broken.yaml")
	reports(s.push(harness.Files{"keelson.yaml": fleetWaves + lab.Approval}), fleet.Healthy, "")

	t.Log("a suspension counts if it was not the repository's")
	commit = s.push(harness.Files{"keelson.yaml": fleetWaves + "suspend: [{paths: web.yaml}]"})
	reports(commit, fleet.Healthy, "")
	s.Keelson("suspend", "a.yaml").WantExit(0)
	reports(commit, fleet.Failed, "keelson resume")
	s.Keelson("resume", "a.yaml").WantExit(0)
	reports(commit, fleet.Healthy, "")

	t.Log("a restart writes and pushes nothing, yet confirms its health")
	s.Remove("waiting.yaml")
	s.waitSource(commit, "")
	s.Eventually(func() error {
		if records := fmt.Sprint(s.Records("manifest")); strings.Contains(records, "waiting.yaml") {
			return errors.New("waiting.yaml still has a record")
		}
		return nil
	})
	s.waitPolls(3)
	daemon.Stop()
	before := statusServer.Counts()
	s.WantNoWrites(func() {
		daemon = s.Run(flags...)
		// Its own status is read only once it has health to compare it with.
		s.Eventually(func() error {
			if statusServer.Counts().Fetches == before.Fetches {
				return errors.New("it has not read its status")
			}
			return nil
		})
		s.waitPolls(4)
	})
	if pushes := statusServer.Counts().Pushes - before.Pushes; pushes != 0 || len(logAfterStart(daemon)) > 0 {
		t.Errorf("it pushed %d times and logged %q", pushes, daemon.Log())
	}
}

func TestFleetBySinglePasses(t *testing.T) {
	s := newGitScene(t, gitserver.Options{})
	status := s.newRepo("status")
	s.Setenv("KEELSON_GIT_STATUS_URL", status.URL)
	first := s.push(harness.Files{"keelson.yaml": "clusters: [{name: lab}, {name: shop}]\nsubstitute: [a.yaml]\n" + fleetWaves,
		"a.yaml": cm(`"$(cluster.name)"`, "1")})
	// Two instances stand for two clusters. Each pass has a new state directory.
	sync := func(cluster string) *harness.Result {
		return s.Keelson("sync", "--cluster-name", cluster, "--instance", s.Instance+"-"+cluster, "--state-dir", t.TempDir())
	}
	sync("shop").WantExit(2).WantOutput("no commit yet")
	s.Keelson("fleet", "status").WantExit(1).WantOutput("1 Progressing", "no commit yet: commit", "it has never reported", "1 Unknown")
	sync("lab").WantExit(0)
	s.Keelson("fleet", "status").WantExit(1).WantOutput(first[:12]+"  Healthy", "1 Healthy", "1 Progressing")
	sync("shop").WantExit(0)
	s.WantField("configmap", "shop", "{.data.k}", "1")

	t.Log("a commit that removes the waves still has to pass them")
	bad := s.push(harness.Files{"keelson.yaml": "substitute: [a.yaml]", "a.yaml": cm(`"$(cluster.name)"`, "2"), "b.yaml": "a: ["})
	sync("lab").WantExit(1)
	fleetWait(t, s.Scene, status.URL, "lab", bad, fleet.Failed, "b.yaml:1")
	sync("shop").WantExit(0)
	s.WantField("configmap", "lab", "{.data.k}", "2")
	s.WantField("configmap", "shop", "{.data.k}", "1")

	t.Log("fleet serve needs only the status repository")
	page := s.Start(harness.Binary(t), "fleet", "serve", "--status-listen", "127.0.0.1:0", "--git-url=")
	page.WaitLog("the status page is at")
	address := regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(page.Log())
	monitoringWait(s.Scene, address, "/fleet.json", `"commit":"`+bad+`","waves":`, `"counts":{"failed":1}`)
	monitoringWait(s.Scene, address, "/clusters/lab", `"problems":[{"name":"b.yaml","label":"failed"`)
	monitoringWait(s.Scene, address, "/metrics", `keelson_fleet_cluster_commits_behind{cluster="shop"} 1`)
	page.Stop().WantExit(0)

	t.Log("fleet diff")
	s.Keelson("fleet", "diff", "main").WantExit(0).WantOutput("0 changes")
	s.Keelson("fleet", "diff", first).WantExit(2).WantOutput("Broken b.yaml on lab, shop")
	s.push(harness.Files{"b.yaml": ""})
	var changes []fleet.Change
	s.Keelson("fleet", "diff", first, "main", "--cluster-name", "shop", "-o", "json").WantExit(1).JSON(&changes)
	if len(changes) != 1 || changes[0].Action != fleet.Changed || changes[0].Object != "ConfigMap/"+s.Namespace+"/shop" {
		t.Errorf("the changes are %+v", changes)
	}
}
