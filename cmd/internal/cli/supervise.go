package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/cmd/internal/screen"
	"keelson.io/keelson/cmd/internal/systemd"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/engine"
)

// supervised is the part of an engine that systemd hears of.
type supervised interface {
	Liveness() engine.Liveness
	View() api.View
}

// supervise keeps systemd's status line true, and feeds its watchdog for as long
// as the loops make progress. Waiting for the cluster counts as progress, since
// a restart would not help.
func supervise(ctx context.Context, manager systemd.Manager, e supervised, changes <-chan struct{}, refusal error) {
	if !manager.Present() {
		return
	}
	const brisk = 500 * time.Millisecond
	calm := min(10*time.Second, cmp.Or(manager.Watchdog/3, time.Hour))
	said, tally, stale := "", "", true
	var pace time.Duration
	for {
		pulse := e.Liveness()
		if stale && pulse.Waiting == nil {
			pace = api.Pace(func() { tally, stale = tallyLine(e.View()), false })
		}
		if line := serviceStatus(pulse, tally, refusal); line != said {
			said = line
			manager.Status(line)
		}
		if manager.Watchdog > 0 && !stalled(pulse) {
			manager.Alive()
		}
		pause := calm
		if pulse.Waiting != nil {
			pause = min(2*brisk, calm)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		case <-changes:
			stale = true
			// A burst of changes is counted once.
			_ = kube.Sleep(ctx, min(max(brisk, pace), calm))
		}
	}
}

func stalled(p engine.Liveness) bool { return p.Stalled && p.Leading && p.Waiting == nil }

func serviceStatus(pulse engine.Liveness, tally string, refusal error) string {
	line := tally
	switch {
	case pulse.Waiting != nil:
		line = "waiting for the cluster: " + pulse.Waiting.Error()
	case stalled(pulse):
		line = "stalled; " + tally
	case !pulse.Leading:
		line = "standing by; " + tally
	}
	if refusal != nil {
		first, _, _ := strings.Cut(refusal.Error(), "\n")
		line = "reload refused (" + first + "); " + line
	}
	return line
}

// tallyLine counts the records by state, and names the first that is in trouble.
func tallyLine(view api.View) string {
	states, unready := map[api.State]int{}, 0
	order := []api.State{api.Failed, api.Held, api.Waiting, api.Applying, api.Applied, api.Suspended, api.Orphaned, api.Skipped}
	worst, trouble := slices.Index(order, api.Applying), ""
	note := func(name string, report *api.Report) {
		states[report.State]++
		if report.State == api.Applied && !report.Ready() {
			unready++
		}
		if rank := slices.Index(order, report.State); rank >= 0 && rank < worst {
			worst, trouble = rank, screen.About(name, report.Message)
		}
	}
	for _, m := range view.Manifests {
		note(m.Status.Path, &m.Status.Report)
	}
	for _, r := range view.Releases {
		note("HelmChart "+r.Status.HelmChart, &r.Status.Report)
	}
	for _, s := range slices.Backward(view.Sources) {
		if s.Status.Error != "" {
			trouble = "source " + s.Status.Name + ": " + s.Status.Error
		}
	}
	line := countStates(len(view.Manifests), len(view.Releases), states, order)
	if unready > 0 {
		line += fmt.Sprintf(", %d not ready", unready)
	}
	if trouble != "" {
		line += "; " + trouble
	}
	return line
}
