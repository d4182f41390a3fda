package cli

import (
	"context"
	"errors"
	"net"
	"os"
	"slices"
	"testing"
	"time"

	"keelson.io/keelson/cmd/internal/systemd"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/engine"
)

// livenessScript gives the next of its values at each call, and then ends the watch.
type livenessScript struct {
	left []engine.Liveness
	end  context.CancelFunc
}

func (p *livenessScript) Liveness() engine.Liveness {
	next := p.left[0]
	if len(p.left) == 1 {
		p.end()
	} else {
		p.left = p.left[1:]
	}
	return next
}

func (*livenessScript) View() api.View {
	file := func(path string, state api.State, message string) *api.Manifest {
		return &api.Manifest{Status: api.ManifestStatus{Path: path, Report: api.Report{State: state, Message: message}}}
	}
	return api.View{Manifests: []*api.Manifest{file("a.yaml", api.Held, "held"), file("b.yaml", api.Failed, "bad\nREADY=1")}}
}

func TestTheWatchdogStarvesOnlyWhenWorkIsStalled(t *testing.T) {
	t.Chdir(t.TempDir())
	socket, err := net.ListenPacket("unixgram", "notify")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = socket.Close() }()
	t.Setenv("NOTIFY_SOCKET", "notify")
	manager := systemd.Find()
	manager.Watchdog = 3 * time.Millisecond
	ctx, end := context.WithCancel(t.Context())
	go func() {
		supervise(ctx, manager, &livenessScript{end: end, left: []engine.Liveness{
			{Waiting: errors.New("https://me:hunter2@api is down"), Leading: true, Stalled: true}, {}, {Leading: true},
			{Leading: true, Stalled: true},
		}}, nil, nil)
		manager.Ready()
	}()
	const tally = "2 files, 0 charts: 1 failed, 1 held; b.yaml: bad READY=1"
	want := []string{"STATUS=waiting for the cluster: https://***@api is down", "WATCHDOG=1", "STATUS=standing by; " + tally,
		"WATCHDOG=1",
		"STATUS=" + tally, "WATCHDOG=1", "STATUS=stalled; " + tally, "READY=1"}
	var got []string
	_ = socket.SetReadDeadline(time.Now().Add(time.Minute))
	for buffer := make([]byte, os.Getpagesize()); !slices.Contains(got, "READY=1"); {
		n, _, err := socket.ReadFrom(buffer)
		if err != nil {
			t.Fatal(err)
		}
		got = append(got, string(buffer[:n]))
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestTheSummaryCountsEachRecordOnce(t *testing.T) {
	report := func(ready bool) api.Report {
		r := api.Report{State: api.Applied, Conditions: []api.Condition{api.NewCondition(api.ConditionReady, ready, "", "")}}
		if !ready {
			r.Unready = []api.Remark{{What: "Available: 0/1"}}
		}
		return r
	}
	ready := &api.Manifest{Status: api.ManifestStatus{Report: report(true)}}
	unready := &api.Manifest{Status: api.ManifestStatus{Report: report(false)}}
	charts := []*api.Release{{Status: api.ReleaseStatus{Report: report(false)}}}
	for want, view := range map[string]api.View{
		"2 files, 1 chart: 1 applied, 2 not ready": {Manifests: []*api.Manifest{ready, unready}, Releases: charts},
		"0 files, 1 chart: 1 not ready":            {Releases: charts},
		"0 files, 1 chart: 1 applying":             {Releases: []*api.Release{{}}},
	} {
		if got := summaryLine(view); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
