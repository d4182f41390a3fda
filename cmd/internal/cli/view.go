package cli

import (
	"context"
	"reflect"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/status"
)

const (
	// viewPoll finds a stall, of which no change tells.
	viewPoll = 30 * time.Second
	// viewDebounce gathers a burst of changes.
	viewDebounce = 100 * time.Millisecond
)

// view is the part of the report that is in no record.
func (r *statusReporter) view() status.DaemonView {
	liveness := r.engine.Liveness()
	view := status.DaemonView{Cluster: r.reader.Client.Host(), Checked: liveness.Checked, Problems: liveness.Troubles}
	if liveness.Waiting != nil {
		view.Problems = append(view.Problems, "waiting for the cluster: "+liveness.Waiting.Error())
	}
	if liveness.Stalled {
		view.Problems = append(view.Problems, api.StalledProblem)
	}
	return view
}

// keepView saves the daemon's view in the state directory whenever it changes, until ctx ends.
func (c *controller) keepView(ctx context.Context, reporter *statusReporter) {
	changes, started := c.engine.Changes(), c.engine.Started()
	var saved status.DaemonView
	for pause := time.Second; ; {
		select {
		case <-changes:
			_ = kube.Sleep(ctx, viewDebounce)
		case <-started:
			started, pause = nil, viewPoll
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		view := reporter.view()
		if reflect.DeepEqual(view, saved) {
			continue
		}
		if err := view.Save(c.app.StateDir, c.app.Instance); err != nil {
			c.app.logs.Debug().Err(err).Msg("the daemon's view is not saved")
			continue
		}
		saved = view
	}
}
