package monitor

import (
	"slices"

	"keelson.io/keelson/sync/engine"
	"keelson.io/keelson/sync/status"
)

// scrape is the state from which all of a daemon's gauges are read for one request.
type scrape struct {
	*status.Report
	liveness engine.Liveness
	version  string
}

var gauges = []gauge[scrape]{
	{"keelson_build_info", "Keelson's version.", []string{"version"},
		func(s scrape, set setSeries) { set(1, s.version) }},
	{"keelson_healthy", "Whether keelson status would exit with 0.", nil,
		func(s scrape, set setSeries) { set(oneIf(s.Healthy)) }},
	{"keelson_cluster_reachable", "Whether this server can use the cluster.", nil,
		func(s scrape, set setSeries) { set(oneIf(s.liveness.Waiting == nil)) }},
	{"keelson_leader", "Whether this server is the one at work.", nil,
		func(s scrape, set setSeries) { set(oneIf(s.liveness.Leading)) }},
	{"keelson_stalled", "Whether a reconcile hangs, or work has waited for minutes with none starting.", nil,
		func(s scrape, set setSeries) { set(oneIf(s.liveness.Stalled)) }},
	{"keelson_last_check_timestamp_seconds", "When this server last read all that it watches from the cluster.", nil,
		func(s scrape, set setSeries) { set(float64(max(s.Checked.Unix(), 0))) }},
	{"keelson_disagreeing_files", "Files of which servers have different copies.", nil,
		func(s scrape, set setSeries) { set(float64(len(s.Disagreements))) }},

	{"keelson_source_readable", "Whether the source was read without an error.", []string{"source", "server"},
		func(s scrape, set setSeries) {
			// Where two records share a series, the first one counts.
			for _, source := range slices.Backward(s.Sources) {
				set(oneIf(source.Error == ""), source.Name, source.Server)
			}
		}},
	{"keelson_source_info", "The revision at which the source is.", []string{"source", "server", "type", "revision"},
		func(s scrape, set setSeries) {
			for _, source := range s.Sources {
				set(1, source.Name, source.Server, source.Type, source.Revision)
			}
		}},

	itemGauge("keelson_ready", "Whether the file or release is applied and working, or left alone on purpose.",
		func(item *status.Item) float64 { return oneIf(item.Health == status.Healthy) }),
	itemGauge("keelson_failing", "Whether the file or release needs a person.",
		func(item *status.Item) float64 { return oneIf(item.Health == status.Failing) }),
	itemGauge("keelson_suspended", "Whether the file or release is suspended.",
		func(item *status.Item) float64 { return oneIf(item.State == "suspended") }),
	itemGauge("keelson_held_deletions", "Deletions that wait for approval.",
		func(item *status.Item) float64 { return float64(len(item.Held)) }),
	itemGauge("keelson_drifted_objects", "Objects that were edited by hand, up to 20.",
		func(item *status.Item) float64 { return float64(len(item.Drift)) }),
	itemGauge("keelson_last_change_timestamp_seconds", "When the file or release last changed.",
		func(item *status.Item) float64 { return float64(max(item.Changed.Unix(), 0)) }),

	{"keelson_release_info", "The release's chart.", []string{"name", "chart", "version", "file"},
		func(s scrape, set setSeries) {
			for _, release := range s.Releases {
				set(1, release.Name, release.Chart, release.Version, release.File)
			}
		}},
	{"keelson_release_revision", "The release's newest revision.", []string{"name"},
		func(s scrape, set setSeries) {
			for _, release := range s.Releases {
				set(float64(release.Revision), release.Name)
			}
		}},
}

// itemGauge has a series for each file and each release.
func itemGauge(name, help string, value func(*status.Item) float64) gauge[scrape] {
	return gauge[scrape]{name, help, []string{"kind", "name"}, func(s scrape, set setSeries) {
		for i := range s.Files {
			set(value(&s.Files[i].Item), "file", s.Files[i].Name)
		}
		for i := range s.Releases {
			set(value(&s.Releases[i].Item), "release", s.Releases[i].Name)
		}
	}}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
