package cli

import (
	"cmp"
	"context"
	"os"
	"sync/atomic"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/cmd/internal/monitor"
	"keelson.io/keelson/cmd/internal/notify"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/engine"
	"keelson.io/keelson/sync/status"
)

func init() { fittings = append(fittings, fitMonitoring) }

// monitoring is the daemon's status server and webhook.
type monitoring struct {
	*rig
	// notifier is nil without --notify-url-file.
	notifier *notify.Notifier
	lease    atomic.Pointer[func() *status.Lease]
}

func fitMonitoring(r *rig) error {
	if r.purpose != forRun {
		return nil
	}
	m := &monitoring{rig: r}
	if r.NotifyURLFile != "" {
		if err := m.fitNotifier(); err != nil {
			return err
		}
	}
	if r.StatusListen != "" {
		return m.fitServer()
	}
	return nil
}

// report is made from what the daemon holds, with no request.
func (m *monitoring) report() *status.Report {
	pulse := m.engine.Liveness()
	facts := status.Facts{Instance: m.Instance, View: m.engine.View(), Problems: pulse.Troubles}
	if pulse.Waiting != nil {
		facts.Problems = append(facts.Problems, "waiting for the cluster: "+pulse.Waiting.Error())
	}
	if pulse.Stalled {
		facts.Problems = append(facts.Problems, "work has waited for minutes with none starting; restart Keelson")
	}
	if lease := m.lease.Load(); lease != nil {
		facts.Lease = (*lease)()
	}
	return facts.Report()
}

func (m *monitoring) fitServer() error {
	server, err := monitor.New(monitor.Options{Listen: m.StatusListen, TokenFile: m.StatusTokenFile, Version: m.version, Log: m.logs.Logger,
		Report: m.report, Liveness: func() engine.Liveness { return m.engine.Liveness() }, Extra: m.addMetrics})
	if err != nil {
		return err
	}
	m.closers = append(m.closers, server.Close)
	m.tasks = append(m.tasks, func(ctx context.Context) {
		if err := server.Serve(ctx); err != nil {
			m.logs.Error().Msg("the status server has stopped: " + err.Error())
		}
	}, func(ctx context.Context) {
		for changes, started := m.engine.Changes(), m.engine.Started(); ; server.Changed() {
			select {
			case <-started:
				started = nil
				m.lease.Store(new(status.Reader{Client: m.client, Instance: m.Instance, Namespace: m.Namespace}.FollowLease(ctx, server.Changed)))
			case <-changes:
			case <-ctx.Done():
				return
			}
		}
	})
	return nil
}

func (m *monitoring) addMetrics(metrics *monitor.Metrics) {
	metrics.Declare("keelson_dropped_log_lines_total", "Log lines lost to a blocked stderr.")(float64(m.logs.Dropped()))
	if m.server != nil {
		metrics.Declare("keelson_certificate_expiry_timestamp_seconds", "When the chart server's certificate, or its own CA, runs out.")(float64(m.server.Expires().Unix()))
	}
	if m.notifier != nil {
		calls := metrics.Declare("keelson_notifications_total", "Calls of the webhook.")
		calls(float64(m.notifier.Sent.Load()), "result", "sent")
		calls(float64(m.notifier.Failed.Load()), "result", "failed")
	}
}

func (m *monitoring) fitNotifier() (err error) {
	host, _ := os.Hostname() // A message does without it.
	sender := cmp.Or(m.ClusterName, m.ServerName, host, "an unnamed host")
	if m.Instance != api.DefaultInstance {
		sender += " (" + m.Instance + ")"
	}
	// Its record of what it sent must be written even as a term ends.
	m.notifier, err = notify.New(notify.Options{URLFile: m.NotifyURLFile, Sender: sender, Client: m.client.Unfenced(),
		Memory: kube.Key{Namespace: m.Namespace, Name: m.Instance + "-notified"}, Report: m.report, Log: m.logs.Logger})
	if err != nil {
		return err
	}
	terms := make(chan context.Context)
	m.onLead = append(m.onLead, func(term context.Context) {
		go func() {
			select {
			case terms <- term:
			case <-term.Done():
			}
		}()
	})
	m.tasks = append(m.tasks, func(ctx context.Context) {
		for changes := m.engine.Changes(); ; {
			select {
			case term := <-terms:
				m.notifier.Run(term, changes)
			case <-ctx.Done():
				return
			}
		}
	})
	return nil
}
