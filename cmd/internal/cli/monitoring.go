package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/cmd/internal/monitor"
	"keelson.io/keelson/cmd/internal/notify"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/engine"
	"keelson.io/keelson/sync/status"
)

// statusReporter makes the status report from what the daemon holds, with no request.
type statusReporter struct {
	engine *engine.Engine
	reader status.Reader
	// lease is nil until follow has begun to watch the Lease.
	lease atomic.Pointer[func() *status.Lease]
}

func (r *statusReporter) report() *status.Report {
	view := r.view()
	facts := status.Facts{Instance: r.reader.Instance, View: r.engine.View(), Problems: view.Problems, Checked: view.Checked}
	if lease := r.lease.Load(); lease != nil {
		facts.Lease = (*lease)()
	}
	return facts.Report()
}

// reportIfKnown gives nil while the daemon can't use the cluster.
func (r *statusReporter) reportIfKnown() *status.Report {
	if r.engine.Liveness().Waiting != nil {
		return nil
	}
	return r.report()
}

// follow calls changed whenever the report may have changed, until ctx ends.
func (r *statusReporter) follow(ctx context.Context, changed func()) {
	changes, started := r.engine.Changes(), r.engine.Started()
	for {
		select {
		case <-started:
			started = nil
			r.lease.Store(new(r.reader.FollowLease(ctx, changed)))
		case <-changes:
		case <-ctx.Done():
			return
		}
		changed()
	}
}

// setUpMonitoring adds the daemon's webhook and status server, if the settings ask for them.
func (c *controller) setUpMonitoring() error {
	a := c.app
	reporter := &statusReporter{engine: c.engine, reader: status.Reader{Client: c.client, Instance: a.Instance, Namespace: a.Namespace}}
	c.addTask(func(ctx context.Context) { c.keepView(ctx, reporter) })
	metrics := c.processMetrics()
	if a.NotifyURLFile != "" {
		notifier, err := c.newNotifier(reporter)
		if err != nil {
			return err
		}
		c.notifyWhileLeading(notifier)
		metrics = append(metrics, notifier.Metrics())
	}
	if a.StatusListen == "" {
		return nil
	}
	return c.serveStatus(reporter, metrics)
}

func (c *controller) serveStatus(reporter *statusReporter, metrics []prometheus.Collector) error {
	a := c.app
	server, err := monitor.New(monitor.Options{
		Listen:    a.StatusListen,
		TokenFile: a.StatusTokenFile,
		Version:   a.version,
		Log:       a.logs.Logger,
		Cluster:   a.displayName(),
		Report:    reporter.report,
		Liveness:  c.engine.Liveness,
	})
	if err != nil {
		return err
	}
	c.closers = append(c.closers, server.Close)
	c.addTask(func(ctx context.Context) {
		if err := server.Serve(ctx); err != nil {
			a.logs.Error().Msg("the status server has stopped: " + err.Error())
		}
	})
	c.addTask(func(ctx context.Context) { reporter.follow(ctx, server.Changed) })

	err = c.engine.RegisterMetrics(server.Metrics())
	for _, metric := range metrics {
		err = errors.Join(err, server.Metrics().Register(metric))
	}
	return err
}

// processMetrics are those of the log and the chart server.
func (c *controller) processMetrics() []prometheus.Collector {
	dropped := prometheus.NewCounterFunc(prometheus.CounterOpts{
		Name: "keelson_dropped_log_lines_total",
		Help: "Log lines lost to a blocked stderr.",
	}, func() float64 { return float64(c.app.logs.Dropped()) })
	if c.chartServer == nil {
		return []prometheus.Collector{dropped}
	}
	expiry := prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "keelson_certificate_expiry_timestamp_seconds",
		Help: "When the chart server's certificate, or its own CA, runs out.",
	}, func() float64 { return float64(c.chartServer.Expires().Unix()) })
	return []prometheus.Collector{dropped, expiry}
}

// displayName is what the page and notifications call the cluster.
func (a *app) displayName() string {
	host, _ := os.Hostname() // They do without the host's name.
	return cmp.Or(a.ClusterName, a.ServerName, host, "an unnamed host")
}

func (c *controller) newNotifier(reporter *statusReporter) (*notify.Notifier, error) {
	a := c.app
	sender := a.displayName()
	if a.Instance != api.DefaultInstance {
		sender += " (" + a.Instance + ")"
	}
	return notify.New(notify.Options{
		URLFile: a.NotifyURLFile,
		Sender:  sender,
		// The record of what was sent must be written even as a term ends.
		Client:    c.client.Unfenced(),
		ConfigMap: kube.Key{Namespace: a.Namespace, Name: a.Instance + "-notified"},
		Report:    reporter.reportIfKnown,
		Log:       a.logs.Logger,
	})
}

// notifyWhileLeading runs the notifier for one term after another, never for two at once.
func (c *controller) notifyWhileLeading(notifier *notify.Notifier) {
	terms := make(chan context.Context)
	c.onLead = append(c.onLead, func(term context.Context) {
		go func() {
			select {
			case terms <- term:
			case <-term.Done():
			}
		}()
	})
	c.addTask(func(ctx context.Context) {
		changes := c.engine.Changes()
		for {
			select {
			case term := <-terms:
				notifier.Run(term, changes)
			case <-ctx.Done():
				return
			}
		}
	})
}
