package monitor

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"unicode"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"keelson.io/keelson/sync/engine"
	"keelson.io/keelson/sync/status"
)

// newRegistry has the metrics of the report, the Go runtime and the process.
func newRegistry(o Options) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		reportCollector{o},
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	return registry
}

// Metrics is where other parts of the process register their metrics.
func (s *Server) Metrics() prometheus.Registerer { return s.registry }

func (s *Server) serveMetrics(w http.ResponseWriter, _ *http.Request) {
	families, err := s.registry.Gather()
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	format := expfmt.NewFormat(expfmt.TypeTextPlain)
	w.Header().Set("Content-Type", string(format))
	encoder := expfmt.NewEncoder(w, format)
	for _, family := range families {
		_ = encoder.Encode(family) // The client has gone.
	}
	declareEmptyGauges(w, families)
}

// declareEmptyGauges keeps the list of metrics the same with no file or release as
// with many. The library leaves out a metric that has no series.
func declareEmptyGauges(w io.Writer, served []*dto.MetricFamily) {
	for _, g := range gauges {
		if !slices.ContainsFunc(served, func(family *dto.MetricFamily) bool { return family.GetName() == g.name }) {
			_, _ = fmt.Fprintf(w, "# HELP %s %s\n# TYPE %s gauge\n", g.name, g.help, g.name)
		}
	}
}

// scrape is the state from which all gauges of one request are read.
type scrape struct {
	*status.Report
	liveness engine.Liveness
	version  string
}

// reportCollector makes the gauges anew at each scrape, so that the series of a
// file or release go when it does.
type reportCollector struct{ options Options }

func (reportCollector) Describe(descriptions chan<- *prometheus.Desc) {
	for _, g := range gauges {
		g.vector().Describe(descriptions)
	}
}

func (c reportCollector) Collect(metrics chan<- prometheus.Metric) {
	state := scrape{Report: c.options.Report(), liveness: c.options.Liveness(), version: c.options.Version}
	for _, g := range gauges {
		vector := g.vector()
		g.read(state, func(value float64, labels ...string) {
			// A file's name need not be UTF-8, and a label must.
			for i, label := range labels {
				labels[i] = strings.Map(withoutControls, strings.ToValidUTF8(label, "?"))
			}
			vector.WithLabelValues(labels...).Set(value)
		})
		vector.Collect(metrics)
	}
}

// withoutControls keeps a label from steering the terminal that shows it. The format escapes a line feed itself.
func withoutControls(r rune) rune {
	if unicode.IsControl(r) && r != '\n' {
		return '?'
	}
	return r
}
