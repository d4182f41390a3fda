package monitor

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"keelson.io/keelson/deploy/gitserver"
	"keelson.io/keelson/sync/fleet"
	"keelson.io/keelson/sync/status"
)

const (
	oldCommit = "12c056949df8a1b2c3d4e5f60718293a4b5c6d7e"
	newCommit = "94c78bac895d0f1e2d3c4b5a69788796a5b4c3d2"
)

// clusterReport is a status as a cluster pushes it.
type clusterReport struct {
	Labels    map[string]string `json:"labels"`
	Wave      string            `json:"wave"`
	Rule      waveRule          `json:"rule"`
	Ref       string            `json:"ref"`
	Commit    string            `json:"commit"`
	State     fleet.State       `json:"state"`
	Error     string            `json:"error"`
	Time      time.Time         `json:"time"`
	Heartbeat time.Duration     `json:"heartbeat"`
	Tip       string            `json:"tip"`
	Behind    int               `json:"behind"`
	Waiting   string            `json:"waiting"`
	Detail    *fleet.Detail     `json:"detail"`
}

type waveRule struct {
	Number    int           `json:"number"`
	Soak      time.Duration `json:"soak"`
	Threshold int           `json:"threshold"`
}

// midRollout has waves of 5, 45 and the rest. The first two are healthy on the new commit.
func midRollout(clusters int) map[string]*clusterReport {
	reports := map[string]*clusterReport{}
	for i := range clusters {
		r := &clusterReport{Labels: map[string]string{"region": []string{"eu", "eu-north", "us", "asia"}[i%4]}, Ref: "main",
			Commit: newCommit, State: fleet.Healthy, Time: time.Now(), Heartbeat: time.Hour,
			Detail: &fleet.Detail{Charts: []fleet.Chart{{Release: "kube-system/traefik", Name: "traefik", Version: "34.2.1"}}}}
		switch {
		case i < 5:
			r.Wave, r.Rule = "canary", waveRule{1, 0, 100}
		case i < 50:
			r.Wave, r.Rule = "early", waveRule{2, time.Hour, 100}
		default:
			r.Wave, r.Rule = "all", waveRule{3, 4 * time.Hour, 90}
			r.Commit, r.Tip, r.Behind = oldCommit, newCommit, 2
			r.Waiting = "commit " + newCommit[:12] + ` waits until 90% of wave "early" has been healthy on it for 4h0m0s`
		}
		reports[fmt.Sprintf("store-%03d", i)] = r
	}
	return reports
}

// servedFleet is a running FleetServer, and the real git server that it reads.
type servedFleet struct {
	*served
	git  *gitserver.Server
	repo *gitserver.Repo
}

func serveFleet(t *testing.T, tokenFile string) *servedFleet {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	git, err := gitserver.Start(gitserver.Options{Dir: t.TempDir()})
	must(err)
	t.Cleanup(git.Close)
	repo, err := git.NewRepo("status")
	must(err)
	reader, err := fleet.NewReader(fleet.StatusOptions{URL: repo.URL})
	must(err)
	t.Cleanup(reader.Close)
	server, err := NewFleet(FleetOptions{Listen: "127.0.0.1:0", TokenFile: tokenFile, Reader: reader,
		Interval: 200 * time.Millisecond, Timeout: time.Minute})
	must(err)
	f := &servedFleet{served: &served{Server: server.Server}, git: git, repo: repo}
	f.start(t, server.Serve)
	return f
}

// push writes all the reports with one run of git.
func (f *servedFleet) push(t *testing.T, reports map[string]*clusterReport) {
	t.Helper()
	var stream strings.Builder
	for name, r := range reports {
		note, err := json.Marshal(r)
		if err != nil {
			t.Fatal(err)
		}
		fmt.Fprintf(&stream, "commit refs/heads/clusters/%s/status\ncommitter Keelson <keelson@localhost> 0 +0000\ndata %d\n%s\n",
			name, len(note), note)
	}
	cmd := exec.CommandContext(t.Context(), "git", "-C", f.repo.Dir, "fast-import", "--force", "--quiet")
	cmd.Stdin = strings.NewReader(stream.String())
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
}

func (f *servedFleet) waitMetric(t *testing.T, line string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for ; ; time.Sleep(20 * time.Millisecond) {
		text, _ := f.scrape(t)
		if strings.Contains(text, line+"\n") {
			return text
		}
		if ctx.Err() != nil {
			t.Fatalf("no %s in\n%s", line, text)
		}
	}
}

func TestAFleetHasTheSameGuards(t *testing.T) {
	open, locked := serveFleet(t, ""), serveFleet(t, writeToken(t, "sesame"))
	for _, path := range []string{"/", "/fleet.js", "/fleet.json", "/clusters/store-000", "/metrics", "/events"} {
		rebound, _ := open.ask(t, http.MethodGet, path, func(r *http.Request) { r.Host = "rebound.example.com" })
		anonymous, _ := locked.ask(t, http.MethodGet, path, nil)
		if rebound != http.StatusForbidden || anonymous != http.StatusUnauthorized {
			t.Errorf("%s gave %d to another name, and %d without the token", path, rebound, anonymous)
		}
	}
}

func TestAFleetsMetricsOutlastItsRepository(t *testing.T) {
	f, reports := serveFleet(t, ""), midRollout(51)
	reports["store-001"].State = fleet.Failed
	f.push(t, reports)
	f.waitMetric(t, `keelson_fleet_clusters{progress="done",wave="early"} 45`)
	f.waitMetric(t, `keelson_fleet_clusters{progress="done",wave="canary"} 4`)
	f.waitMetric(t, `keelson_fleet_cluster_healthy{cluster="store-001"} 0`)
	f.waitMetric(t, `keelson_fleet_cluster_commits_behind{cluster="store-050"} 2`)
	ready, _ := f.ask(t, http.MethodGet, "/readyz", nil)

	f.git.SetDown(true)
	text := f.waitMetric(t, "keelson_fleet_readable 0")
	unready, _ := f.ask(t, http.MethodGet, "/readyz", nil)
	if ready != 200 || unready != 503 || !strings.Contains(text, `keelson_fleet_cluster_healthy{cluster="store-001"} 0`) {
		t.Errorf("/readyz gave %d and then %d, with\n%s", ready, unready, text)
	}
	if problems, err := promlint.New(strings.NewReader(text)).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("lint: %v %v", problems, err)
	}
	manual, err := os.ReadFile("../../../docs/reference/fleet-status.md")
	for _, g := range fleetGauges("") {
		if !strings.Contains(string(manual), "`"+g.name+"`") {
			t.Errorf("docs/reference/fleet-status.md doesn't list %s: %v", g.name, err)
		}
	}
}

func TestFleetPageInChromium(t *testing.T) {
	f, b := serveFleet(t, writeToken(t, "sesame")), openBrowser(t)
	b.call("Page.navigate", params{"url": "http://me:sesame@" + f.address + "/"}, nil)
	const tiles = `document.querySelectorAll(".tile").length`
	b.wait(texts("h1"), "No cluster has reported yet")

	t.Log("a rollout through a thousand clusters")
	reports := midRollout(1000)
	f.push(t, reports)
	b.wait(texts("#summary"), "Commit 94c78bac895d is healthy on 50 of 1000 clusters")
	b.wait(texts("h1"), "Rolling out")
	b.wait(texts(".wave .head"), "canary5 / 5,early45 / 45,all0 / 950")
	b.wait(texts(".gate span"), "soak 1h,100% healthy,soak 4h,90% healthy")
	b.wait(tiles, "1000")

	t.Log("trouble comes first, with one line for each cause, and other tiles are not drawn again")
	b.eval(`window.kept = document.querySelector(".tile")`)
	failed, unhealthy, silent := *reports["store-007"], *reports["store-500"], *reports["store-600"]
	failed.State, failed.Error, failed.Labels = fleet.Failed, hostile, map[string]string{hostile: hostile}
	failed.Detail = &fleet.Detail{Problems: []fleet.Problem{{Name: hostile, Label: hostile, Cause: hostile}},
		Held:   []status.Hold{{Object: "PersistentVolumeClaim/shop/data", Reason: hostile}},
		Charts: []fleet.Chart{{Release: hostile, Name: hostile, Version: hostile}}}
	unhealthy.State, silent.Time = fleet.Failed, time.Now().Add(-4*time.Hour)
	f.push(t, map[string]*clusterReport{"store-007": &failed, "store-008": &failed, "store-500": &unhealthy, "store-600": &silent})
	b.wait(texts("#trouble .badge, #trouble button"), "failed,store-007,store-008,unhealthy,store-500,silent,store-600")
	b.wait(texts("h1"), "Failed on 2 clusters")
	b.wait(`kept.isConnected`, "true")

	t.Log("filters combine")
	b.eval(`document.querySelector("#filter").focus()`)
	b.call("Input.insertText", params{"text": "Region=eu"}, nil)
	b.wait(tiles, "249")
	b.click(`.wave[data-value="all"]`)
	b.wait(tiles, "237")
	b.click(`#states [data-value="silent"]`)
	b.wait(texts(".tile .name"), "store-600")

	t.Log("a click gives the detail, also on a phone, and the address keeps the view")
	b.call("Emulation.setDeviceMetricsOverride", params{"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": false}, nil)
	b.click("#trouble button")
	b.wait(texts("dialog[open] pre"), "approve:\n  - clusters: \"store-007\"\n    objects:\n      - PersistentVolumeClaim/shop/data\n")
	b.wait(`document.querySelectorAll("body img, body script").length`, "1")
	b.wait(`[document.documentElement, document.querySelector("dialog")].every((n) => n.scrollWidth <= n.clientWidth)`, "true")
	b.click("#close")
	b.click(".tile")
	b.eval(`document.querySelector("h1").textContent = location.reload() ?? "before the reload"`)
	b.wait(texts("h1, dialog[open] h2, dialog .badge, .tile .name"), "Failed on 2 clusters,store-600,store-600,Silent")
	b.click("#close")
	b.click("#clear")
	b.wait(tiles, "1000")

	t.Log("it says when the repository can't be read, and keeps the last reading")
	f.git.SetDown(true)
	b.wait(texts("h1"), "Can't read the fleet")
	b.wait(tiles, "1000")
	f.git.SetDown(false)
	b.wait(texts("h1"), "Failed on 2 clusters")
	b.wantOnlyRequestsTo(f.address)
}
