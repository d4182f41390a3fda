package cli

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/redact"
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
	const shortPause = 500 * time.Millisecond
	longPause := min(10*time.Second, cmp.Or(manager.Watchdog/3, time.Hour))
	sent, summary, stale := "", "", true
	var pace time.Duration
	for {
		liveness := e.Liveness()
		if stale && liveness.Waiting == nil {
			pace = api.Pace(func() { summary, stale = summaryLine(e.View()), false })
		}
		if line := serviceStatus(liveness, summary, refusal); line != sent {
			sent = line
			manager.Status(line)
		}
		if manager.Watchdog > 0 && !stalled(liveness) {
			manager.Alive()
		}
		pause := longPause
		if liveness.Waiting != nil {
			pause = min(2*shortPause, longPause)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		case <-changes:
			stale = true
			// A burst of changes is counted once.
			_ = kube.Sleep(ctx, min(max(shortPause, pace), longPause))
		}
	}
}

func stalled(p engine.Liveness) bool { return p.Stalled && p.Leading && p.Waiting == nil }

func serviceStatus(liveness engine.Liveness, summary string, refusal error) string {
	line := summary
	switch {
	case liveness.Waiting != nil:
		line = "waiting for the cluster: " + liveness.Waiting.Error()
	case stalled(liveness):
		line = "stalled; " + summary
	case !liveness.Leading:
		line = "standing by; " + summary
	}
	if refusal != nil {
		first, _, _ := strings.Cut(refusal.Error(), "\n")
		line = "reload refused (" + first + "); " + line
	}
	return redact.New().Message(line)
}

// summaryLine counts the records by state, and names the first that has a problem.
func summaryLine(view api.View) string {
	// notReady is counted in place of Applied, so that the counts add up.
	const notReady api.State = "Not ready"
	states := map[api.State]int{}
	order := []api.State{api.Failed, api.Held, api.Waiting, api.Applying, api.Applied, notReady, api.Suspended, api.Orphaned, api.Skipped}
	worst, firstProblem := slices.Index(order, api.Applying), ""
	note := func(name string, report *api.Report) {
		if report.State == api.Applied && !report.Ready() {
			states[notReady]++
		} else {
			states[stateOf(report)]++
		}
		if rank := slices.Index(order, report.State); rank >= 0 && rank < worst {
			worst, firstProblem = rank, screen.About(name, report.Message)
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
			firstProblem = "source " + s.Status.Name + ": " + s.Status.Error
		}
	}
	line := countStates(len(view.Manifests), len(view.Releases), states, order)
	if firstProblem != "" {
		line += "; " + firstProblem
	}
	return line
}
