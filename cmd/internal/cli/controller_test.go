package cli

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/cmd/internal/logging"
	"keelson.io/keelson/sync/engine"
)

// settingsFor sets up a controller, and returns its engine's options without the
// parts that each controller makes anew.
func settingsFor(t *testing.T, mode mode, flags string) (engine.Options, error) {
	t.Helper()
	a := &app{logs: &logging.Logs{}}
	args := append(strings.Fields(flags), "--config", os.DevNull, "--state-dir", t.TempDir(), "--manifests-dir", os.TempDir())
	if err := errors.Join(a.root().ParseFlags(args), a.Load(a.flags)); err != nil {
		t.Fatal(err)
	}
	noCluster := kube.Deferred(func() (*rest.Config, error) { return nil, errors.New("there is no cluster") })
	c, err := a.newController(noCluster, mode)
	if err != nil {
		return engine.Options{}, err
	}
	defer c.close()
	if mode == modeDiff && c.chartServer != nil {
		t.Error("diff has bound a port")
	}
	jobs, err := a.jobOptions(c.chartServer)
	options := c.engineOptions(jobs)
	options.Client, options.Store, options.Jobs.Server, options.Sources[0].Source = nil, nil, nil, nil
	return options, err
}

func TestDiffHasTheSettingsOfSync(t *testing.T) {
	const jobs = "--job-image=keelson --listen=127.0.0.1:0 "
	for _, row := range []struct {
		name, flags string
		wantJobs    engine.JobOptions
		wantError   string
	}{
		{name: "the defaults"},
		{name: "deletions and drift", flags: "--allow-delete --prune-removed --prune-delay=1h --drift=off --claim-charts=never"},
		{name: "confined charts", flags: "--require-service-account --trusted-namespaces=a --instance=b --system-namespace=c"},
		{name: "an image with no chart server", flags: "--job-image=keelson", wantJobs: engine.JobOptions{Image: "keelson"}},
		{name: "Jobs by default", flags: jobs + "--helm-mode=job --job-server-url=https://localhost:8443/",
			wantJobs: engine.JobOptions{Default: true, Image: "keelson", URL: "https://localhost:8443"}},
		{name: "Job mode with no image", flags: "--helm-mode=job", wantError: "needs --job-image"},
		{name: "a server URL without TLS", flags: jobs + "--job-server-url=http://localhost", wantError: "--job-server-url is not valid"},
	} {
		t.Run(row.name, func(t *testing.T) {
			forSync, syncErr := settingsFor(t, modeSync, row.flags)
			forDiff, diffErr := settingsFor(t, modeDiff, row.flags)
			if !reflect.DeepEqual(forSync, forDiff) || fmt.Sprint(syncErr) != fmt.Sprint(diffErr) {
				t.Errorf("sync has %+v, %v\ndiff has %+v, %v", forSync, syncErr, forDiff, diffErr)
			}
			if (diffErr != nil) != (row.wantError != "") || !strings.Contains(fmt.Sprint(diffErr), row.wantError) {
				t.Errorf("got %v, want %q", diffErr, row.wantError)
			}
			row.wantJobs.RenderTimeout = forSync.Render.Timeout
			if forDiff.Jobs != row.wantJobs {
				t.Errorf("got %+v, want %+v", forDiff.Jobs, row.wantJobs)
			}
		})
	}
}

func TestDiffKnowsThatJobsCouldRunWithoutAGivenURL(t *testing.T) {
	options, err := settingsFor(t, modeDiff, "--job-image=keelson --listen=127.0.0.1:8443")
	if err != nil || options.Jobs.URL != "https://127.0.0.1:8443" {
		t.Errorf("got %+v, %v", options.Jobs, err)
	}
}

func TestChartsGetHalfOfTheCoresAndShareMemoryWithBuilds(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	forBuilds := new(app).renderOptions()
	for cores, want := range map[int]int{1: 1, 2: 1, 6: 3} {
		runtime.GOMAXPROCS(cores)
		options, err := settingsFor(t, modeSync, "")
		if got := options.Render; err != nil || got.Cores != want || got.Budget == nil || got.Budget != forBuilds.Budget {
			t.Errorf("with %d cores, got %+v and %v, beside %+v", cores, got, err, forBuilds)
		}
	}
}
