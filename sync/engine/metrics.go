package engine

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"
)

// RegisterMetrics registers each loop's reconcile durations, reconcile errors and queue depth.
func (e *Engine) RegisterMetrics(registry prometheus.Registerer) error {
	return errors.Join(
		e.fileQueue.RegisterMetrics(registry, "files"),
		e.chartQueue.RegisterMetrics(registry, "charts"),
	)
}
