package e2e

import (
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"keelson.io/keelson/deploy/toolbox"
)

func TestHooksOfUnusualShapesRunAgainAndAgain(t *testing.T) {
	r := newReleaseScene(t)
	chart := listingChart(r)
	const events = "annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}"
	pod := func(metadata, account string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {%s}, "+
			"spec: {serviceAccountName: %s, restartPolicy: Never, containers: [{name: c, image: i}]}}", metadata, account)
	}
	account := func(metadata string) string {
		return "{apiVersion: v1, kind: ServiceAccount, metadata: {" + metadata + "}}"
	}
	write := func(word string, more ...string) {
		r.writeCharts(helmChartFields{name: "app", chart: chart, values: releaseObjects(append(more,
			"{apiVersion: v1, kind: List, metadata: {"+events+"}, items: ["+pod("name: listed", "listed")+", "+account("name: listed")+"]}",
			pod("name: early, "+events, "late"), account("name: late, "+events),
			releaseMarker("replaced", "pre-install,pre-upgrade"),
			releaseMarker("twin", "pre-install,pre-upgrade"), wordMap("twin", word),
			releaseMarker("dropped", "pre-install"))...)})
	}
	const why = "a dry run names a List, and not its items"
	write("one", wordMap("dropped", "one"))
	r.SyncWithoutDiff(why).WantExit(0)
	r.wantWord("twin", "one")
	r.wantWord("dropped", "one")
	first := r.UID("pod", "listed")
	r.Delete("cm", "replaced")
	r.Apply(wordMap("replaced", "by-the-hook"))

	write("two")
	r.SyncWithoutDiff(why).WantExit(0)
	r.wantWord("twin", "two")
	r.WantGone("cm", "dropped")
	r.WantField("cm", "replaced", `{.metadata.annotations.helm\.sh/hook}`, "pre-install,pre-upgrade")
	if r.UID("pod", "listed") == first {
		t.Error("the pod in the List did not run again")
	}
}

func TestWhatAHookWroteIsNoDrift(t *testing.T) {
	r := newReleaseScene(t)
	chart := listingChart(r)
	objects := func(name string) string {
		gate := wordMap(name, "open, other: kept")
		return releaseObjects(gate, releaseJob(name, "post-install", "manual"))
	}
	actAsHook := func(name string, meanwhile func()) {
		r.Eventually(func() error {
			if len(r.List("pod", "job-name="+name)) == 0 {
				return fmt.Errorf("the Job %s has no pod", name)
			}
			return nil
		})
		r.Kubectl("patch", "cm", name, "--field-manager=hook", "-p", `{"data": {"word": "armed"}}`).WantExit(0)
		meanwhile()
		r.Patch("pod", r.List("pod", "job-name="+name)[0].GetName(), "{status: {phase: Succeeded}}", "status")
	}
	r.writeCharts(helmChartFields{name: "app", chart: chart, values: objects("app")})
	daemon := r.Run("--drift=correct")
	actAsHook("app", func() {
		daemon.Stop()
		daemon = r.Run("--drift=correct")
	})
	r.waitApplied("app", 1)

	r.Write(r.Dir+"/values", objects("adopted"))
	helm := r.Start(helm4Path(r), "install", "adopted", chart.Path, "-f", r.Dir+"/values")
	actAsHook("adopted", func() {})
	helm.Wait().WantExit(0)
	// The API server times an edit to the second, so one in the hook's last second would pass for the hook's.
	ended := time.Now().Unix()
	r.Eventually(func() error {
		if time.Now().Unix() == ended {
			return errors.New("the hook's last second is not over")
		}
		return nil
	})
	r.writeCharts(helmChartFields{name: "adopted", chart: chart, values: objects("adopted"), annotations: `keelson.io/adopted: "1"`})
	r.waitApplied("adopted", 1)

	for _, name := range []string{"app", "adopted"} {
		// The first repair makes Keelson a second owner of the hook's field, which the next must not undo either.
		for range 2 {
			r.Patch("cm", name, "{data: {other: edited}}")
			r.WaitField("cm", name, "{.data.other}", "kept")
		}
		r.wantWord(name, "armed")
	}
}

func helm4Path(r releaseScene) string {
	path, err := toolbox.Path(r.t.Context(), toolbox.Helm4)
	r.Must(err)
	return path
}

// The simulated node keeps no logs, so a proxy answers for it. The proxy's certificate is then the cluster's CA.
func TestHookOutputIsLoggedAndChartsAreFetchedUnderTheClustersCA(t *testing.T) {
	r := newReleaseScene(t)
	chart := listingChart(r)
	proxy := startFaultProxy(t, r.Scene, 1)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		switch path := request.URL.Path; {
		case path == "/listing.tgz":
			_, _ = w.Write(chart.Archive)
		case strings.HasSuffix(path, "/log"):
			job, _, _ := strings.Cut(strings.Split(path, "/")[6], "-")
			_, _ = fmt.Fprintf(w, "%s says open-sesame\n", job)
		default:
			proxy.ServeHTTP(w, request)
		}
	}))
	t.Cleanup(server.Close)
	useKubeconfig(r.Scene, server.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), "", "")
	job := func(name, behave, policy string) string {
		return strings.Replace(releaseJob(name, "post-install", behave), "annotations: {",
			"annotations: {helm.sh/hook-output-log-policy: "+policy+", ", 1)
	}
	r.writeCharts(helmChartFields{name: "app", spec: "failurePolicy: abort, chart: " + server.URL + "/listing.tgz", values: releaseObjects(
		"{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {password: open-sesame}}",
		job("asked", "succeed", "hook-succeeded"), job("silent", "succeed", "hook-failed"), job("wrong", "fail", "hook-failed"))})
	daemon := r.Run()
	daemon.WaitLog("asked says ***")
	daemon.WaitLog("wrong says ***", `"hook":"Job $NS/wrong"`)
	daemon.Stop().WantNoOutput("silent says", "open-sesame")
}
