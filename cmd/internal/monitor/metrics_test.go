package monitor

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"keelson.io/keelson/sync/status"
)

// released gives the type and labels of each metric that dashboards and alerts may rely on.
var released = map[string]string{
	"keelson_build_info":                    "GAUGE version",
	"keelson_healthy":                       "GAUGE",
	"keelson_cluster_reachable":             "GAUGE",
	"keelson_leader":                        "GAUGE",
	"keelson_stalled":                       "GAUGE",
	"keelson_disagreeing_files":             "GAUGE",
	"keelson_source_readable":               "GAUGE server source",
	"keelson_source_info":                   "GAUGE revision server source type",
	"keelson_ready":                         "GAUGE kind name",
	"keelson_failing":                       "GAUGE kind name",
	"keelson_suspended":                     "GAUGE kind name",
	"keelson_held_deletions":                "GAUGE kind name",
	"keelson_drifted_objects":               "GAUGE kind name",
	"keelson_last_change_timestamp_seconds": "GAUGE kind name",
	"keelson_release_info":                  "GAUGE chart file name version",
	"keelson_release_revision":              "GAUGE name",
	"go_goroutines":                         "GAUGE",
	"process_start_time_seconds":            "GAUGE",
	"process_cpu_seconds_total":             "COUNTER",
	"process_resident_memory_bytes":         "GAUGE",
}

func (s *served) scrape(t *testing.T) (string, map[string]*dto.MetricFamily) {
	t.Helper()
	code, text := s.ask(t, http.MethodGet, "/metrics", nil)
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(text))
	if code != http.StatusOK || err != nil {
		t.Fatalf("status %d, %v:\n%s", code, err, text)
	}
	return text, families
}

func TestMetricsKeepTheirNamesTypesAndLabels(t *testing.T) {
	_, families := serve(t, "127.0.0.1:0", "").scrape(t)
	for name, want := range released {
		if families[name] == nil {
			t.Errorf("%s is not served", name)
			continue
		}
		got := families[name].GetType().String()
		for _, label := range families[name].GetMetric()[0].GetLabel() {
			got += " " + label.GetName()
		}
		if got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}

func TestSeriesGoWithTheirFilesAndReleases(t *testing.T) {
	s := serve(t, "127.0.0.1:0", "")
	s.scrape(t)
	s.report.Store(&status.Report{Files: []status.File{{Item: status.Item{Name: "caf\xe9.yaml", Health: status.Healthy}}}})
	text, families := s.scrape(t)
	if len(families["keelson_ready"].GetMetric()) != 1 || !strings.Contains(text, `keelson_ready{kind="file",name="caf?.yaml"} 1`) {
		t.Errorf("keelson_ready is %v", families["keelson_ready"])
	}
	if len(families["keelson_release_info"].GetMetric()) != 0 {
		t.Errorf("keelson_release_info is %v", families["keelson_release_info"])
	}
	for name := range released {
		if got := strings.Count(text, "# TYPE "+name+" "); got != 1 {
			t.Errorf("%s is declared %d times", name, got)
		}
	}
}

func TestMetricsParseWithHostileNames(t *testing.T) {
	text, families := serve(t, "127.0.0.1:0", "").scrape(t)
	if problems, err := promlint.New(strings.NewReader(text)).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("lint: %v %v", problems, err)
	}
	failing := families["keelson_failing"].GetMetric()
	if len(failing) != 2 || failing[0].GetLabel()[1].GetValue() != hostile || failing[0].GetGauge().GetValue() != 1 {
		t.Errorf("keelson_failing is %v", failing)
	}
	if got := len(families["keelson_source_readable"].GetMetric()); got != 1 {
		t.Errorf("two records of one source and server gave %d series", got)
	}
	manual, err := os.ReadFile("../../../docs/reference/status.md")
	if err != nil {
		t.Fatal(err)
	}
	for name := range families {
		promised := strings.HasPrefix(name, "keelson_") || released[name] != ""
		if promised && !strings.Contains(string(manual), "`"+name+"`") {
			t.Errorf("docs/reference/status.md doesn't list %s", name)
		}
	}
}

func TestALabelHoldsNoEscape(t *testing.T) {
	if got := strings.Map(withoutControls, "a\x1b[2J\u009b.yaml"); got != "a?[2J?.yaml" {
		t.Errorf("got %q", got)
	}
}
