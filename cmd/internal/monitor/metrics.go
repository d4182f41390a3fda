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
)

// newRegistry has the gauges, and the metrics of the Go runtime and the process.
func newRegistry(gauges prometheus.Collector) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		gauges,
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
	s.metrics.declareEmpty(w, families)
}

// gauge is a metric that is read from a state.
type gauge[State any] struct {
	name, help string
	labels     []string
	read       func(State, setSeries)
}

// setSeries sets one series of a gauge, given the values of its labels.
type setSeries func(value float64, labels ...string)

func (g gauge[State]) vector() *prometheus.GaugeVec {
	return prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: g.name, Help: g.help}, g.labels)
}

// gaugeCollector is a collector of any state.
type gaugeCollector interface {
	prometheus.Collector
	declareEmpty(w io.Writer, served []*dto.MetricFamily)
}

// collector makes the gauges anew at each scrape, so that the series of a file, release or cluster go when it does.
type collector[State any] struct {
	gauges []gauge[State]
	state  func() State
}

// declareEmpty keeps the list of metrics the same with no file or release as
// with many. The library leaves out a metric that has no series.
func (c collector[State]) declareEmpty(w io.Writer, served []*dto.MetricFamily) {
	for _, g := range c.gauges {
		if !slices.ContainsFunc(served, func(family *dto.MetricFamily) bool { return family.GetName() == g.name }) {
			_, _ = fmt.Fprintf(w, "# HELP %s %s\n# TYPE %s gauge\n", g.name, g.help, g.name)
		}
	}
}

func (c collector[State]) Describe(descriptions chan<- *prometheus.Desc) {
	for _, g := range c.gauges {
		g.vector().Describe(descriptions)
	}
}

func (c collector[State]) Collect(metrics chan<- prometheus.Metric) {
	state := c.state()
	for _, g := range c.gauges {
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
