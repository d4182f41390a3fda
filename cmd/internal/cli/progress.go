package cli

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/term"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/cmd/internal/logging"
	"keelson.io/keelson/cmd/internal/screen"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/engine"
	"keelson.io/keelson/sync/status"
)

const progressPause = 200 * time.Millisecond

// progress is the line that shows how far a sync or a rollout has got.
type progress struct {
	footer   *logging.Footer
	terminal int
	// wait counts what is applied but not ready as still to do.
	wait bool
}

// newProgress returns nil unless stderr is a terminal.
func (a *app) newProgress(wait bool) *progress {
	fd, ok := terminalOf(a.errOut)
	if !ok || a.Debug {
		return nil
	}
	return &progress{footer: a.logs.Footer(), terminal: fd, wait: wait}
}

func (p *progress) follow(ctx context.Context, e *engine.Engine) {
	defer p.footer.Set("")
	var pace time.Duration
	for began := time.Now(); kube.Sleep(ctx, max(progressPause, pace)) == nil; {
		var doing string
		pace = api.Pace(func() { doing = p.describe(status.Facts{View: e.View()}.Report()) })
		p.show(began, doing)
	}
}

func (p *progress) show(began time.Time, doing string) {
	width, _, err := term.GetSize(p.terminal)
	if err != nil || width < 2 {
		width = 80
	}
	line := fmt.Sprintf("[%s] %s", time.Since(began).Truncate(time.Second), doing)
	p.footer.Set(clip(screen.Printable(line), width-1))
}

func (p *progress) describe(report *status.Report) string {
	items := report.Items()
	if len(items) == 0 {
		return "reading the sources and the cluster"
	}
	done, doing := 0, ""
	for _, item := range items {
		if item.Health != status.Progressing || item.Label == "unready" && !p.wait {
			done++
		} else {
			// Releases come last, and say more than the files that wait for them.
			doing = "; " + item.Name + ": " + item.Label
			if item.Message != "" {
				doing = "; " + item.Name + ": " + item.Message
			}
		}
	}
	return fmt.Sprintf("%d of %d done%s", done, len(items), doing)
}

// clip cuts text to fit, since a line that wraps can't be erased. It takes
// whatever is not ASCII to be two columns wide.
func clip(text string, columns int) string {
	for i, r := range text {
		columns--
		if r > '~' {
			columns--
		}
		if columns < 0 {
			return text[:i]
		}
	}
	return text
}
