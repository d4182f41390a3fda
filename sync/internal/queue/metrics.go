package queue

import (
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// metrics are what a queue measures of its reconciles.
type metrics struct {
	durations prometheus.Histogram
	errors    prometheus.Counter
}

func newMetrics() metrics {
	return metrics{
		durations: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "keelson_reconcile_duration_seconds",
			Help: "How long reconciles took.",
			// From a file with nothing to do, to a release that waits for its hooks.
			Buckets: []float64{0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 60, 300, 900},
		}),
		errors: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "keelson_reconcile_errors_total",
			Help: "Reconciles that ended in an error or a failure.",
		}),
	}
}

func (m metrics) observe(took time.Duration, result Next) {
	m.durations.Observe(took.Seconds())
	if result.Failed {
		m.errors.Inc()
	}
}

// RegisterMetrics registers the queue's metrics, with the loop's name as a label.
func (q *Queue[K]) RegisterMetrics(registry prometheus.Registerer, loop string) error {
	depth := prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "keelson_queue_depth",
		Help: "Files or charts whose reconcile is due and has not started.",
	}, func() float64 {
		q.mu.Lock()
		defer q.mu.Unlock()
		return float64(q.depth)
	})
	registry = prometheus.WrapRegistererWith(prometheus.Labels{"loop": loop}, registry)
	return errors.Join(
		registry.Register(q.metrics.durations),
		registry.Register(q.metrics.errors),
		registry.Register(depth),
	)
}
