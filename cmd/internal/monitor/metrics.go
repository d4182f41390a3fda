package monitor

import (
	"fmt"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"keelson.io/keelson/sync/status"
)

var started = time.Now()

// Metrics writes Prometheus's text format, as its client library would add
// 1.5 MB to the binary.
type Metrics struct{ text strings.Builder }

// Sample adds one series to a metric. Labels are names and values in turn.
type Sample func(value float64, labels ...string)

var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// Declare starts a metric: a counter if its name ends in _total, else a gauge.
// All its samples must be added before the next is declared.
func (m *Metrics) Declare(name, help string) Sample {
	kind := "gauge"
	if strings.HasSuffix(name, "_total") {
		kind = "counter"
	}
	fmt.Fprintf(&m.text, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, kind)
	// One repeated series would make Prometheus drop samples.
	seen := map[string]bool{}
	return func(value float64, labels ...string) {
		var pairs []string
		for pair := range slices.Chunk(labels, 2) {
			pairs = append(pairs, pair[0]+`="`+labelEscapes.Replace(strings.ToValidUTF8(pair[1], "?"))+`"`)
		}
		series := name
		if len(pairs) > 0 {
			series += "{" + strings.Join(pairs, ",") + "}"
		}
		if !seen[series] {
			seen[series] = true
			m.text.WriteString(series + " " + strconv.FormatFloat(value, 'f', -1, 64) + "\n")
		}
	}
}

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

func (s *Server) serveMetrics(w http.ResponseWriter, _ *http.Request) {
	var m Metrics
	report, pulse := s.options.Report(), s.options.Liveness()
	m.Declare("keelson_build_info", "Keelson's version.")(1, "version", s.options.Version)
	m.Declare("keelson_healthy", "Whether keelson status would exit with 0.")(truth(report.Healthy))
	m.Declare("keelson_cluster_reachable", "Whether this server can use the cluster.")(truth(pulse.Waiting == nil))
	m.Declare("keelson_leader", "Whether this server is the one at work.")(truth(pulse.Leading))
	m.Declare("keelson_stalled", "Whether work has waited for minutes with none starting.")(truth(pulse.Stalled))
	m.Declare("keelson_disagreeing_files", "Files of which servers have different copies.")(float64(len(report.Disagreements)))
	m.sources(report.Sources)
	m.items(report)
	m.releases(report.Releases)
	if s.options.Extra != nil {
		s.options.Extra(&m)
	}
	m.process()
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	_, _ = fmt.Fprint(w, m.text.String()) // The client has gone.
}

func (m *Metrics) sources(sources []status.Source) {
	readable := m.Declare("keelson_source_readable", "Whether the source was read without an error.")
	for _, s := range sources {
		readable(truth(s.Error == ""), "source", s.Name, "server", s.Server)
	}
	info := m.Declare("keelson_source_info", "The revision at which the source is.")
	for _, s := range sources {
		info(1, "source", s.Name, "server", s.Server, "type", s.Type, "revision", s.Revision)
	}
}

func (m *Metrics) items(r *status.Report) {
	for _, metric := range []struct {
		name, help string
		value      func(*status.Item) float64
	}{
		{"keelson_ready", "Whether the file or release is applied and working, or left alone on purpose.", func(i *status.Item) float64 { return truth(i.Health == status.Healthy) }},
		{"keelson_failing", "Whether it needs a person.", func(i *status.Item) float64 { return truth(i.Health == status.Failing) }},
		{"keelson_suspended", "Whether it is suspended.", func(i *status.Item) float64 { return truth(i.State == "suspended") }},
		{"keelson_held_deletions", "Its deletions that wait for approval.", func(i *status.Item) float64 { return float64(len(i.Held)) }},
		{"keelson_drifted_objects", "Its objects that were edited by hand, up to 20.", func(i *status.Item) float64 { return float64(len(i.Drift)) }},
		{"keelson_last_change_timestamp_seconds", "When it last changed.", func(i *status.Item) float64 { return float64(max(i.Changed.Unix(), 0)) }},
	} {
		sample := m.Declare(metric.name, metric.help)
		for i := range r.Files {
			sample(metric.value(&r.Files[i].Item), "kind", "file", "name", r.Files[i].Name)
		}
		for i := range r.Releases {
			sample(metric.value(&r.Releases[i].Item), "kind", "release", "name", r.Releases[i].Name)
		}
	}
}

func (m *Metrics) releases(releases []status.Release) {
	info := m.Declare("keelson_release_info", "The release's chart.")
	for _, r := range releases {
		info(1, "name", r.Name, "chart", r.Chart, "version", r.Version, "file", r.File)
	}
	revision := m.Declare("keelson_release_revision", "The release's newest revision.")
	for _, r := range releases {
		revision(float64(r.Revision), "name", r.Name)
	}
}

func (m *Metrics) process() {
	m.Declare("go_goroutines", "Goroutines that exist.")(float64(runtime.NumGoroutine()))
	m.Declare("process_start_time_seconds", "When the process started.")(float64(started.Unix()))
	var usage syscall.Rusage
	if syscall.Getrusage(syscall.RUSAGE_SELF, &usage) == nil {
		m.Declare("process_cpu_seconds_total", "CPU time used.")(time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds())
	}
	var size, resident int64
	if statm, err := os.ReadFile("/proc/self/statm"); err == nil {
		if _, err := fmt.Sscan(string(statm), &size, &resident); err == nil {
			m.Declare("process_resident_memory_bytes", "Resident memory.")(float64(resident * int64(os.Getpagesize())))
		}
	}
}
