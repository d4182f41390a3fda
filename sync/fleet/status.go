package fleet

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"keelson.io/keelson/source/git"
	"keelson.io/keelson/source/targets"
)

// missedHeartbeats is how many make a cluster Silent.
const missedHeartbeats = 3

// Row is one cluster's status. Its text is bounded and printable.
type Row struct {
	Cluster    string `json:"cluster"`
	Wave       string `json:"wave,omitempty"`
	Commit     string `json:"commit,omitempty"`
	Health     State  `json:"health"`
	FirstError string `json:"firstError,omitempty"`
	// LastContact is by the cluster's own clock.
	LastContact time.Time `json:"lastContact,omitzero"`
}

// StatusOptions says where Status reads.
type StatusOptions struct {
	// URL is the status repository.
	URL  string
	Auth git.Auth
	// Source, if set, adds the listed clusters that have never reported, and
	// puts the waves in their order.
	Source *git.Source
}

// Status gives every cluster's last report, by wave and then by name.
func Status(ctx context.Context, options StatusOptions) ([]Row, error) {
	reader, err := NewReader(options)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	return reader.Rows(ctx)
}

// Rows is Status for a reader that is open.
func (r *Reader) Rows(ctx context.Context) ([]Row, error) {
	read, err := r.read(ctx)
	if err != nil {
		return nil, err
	}
	return rows(read.reports, read.policy, read.now), nil
}

func rows(reports map[string]report, policy *targets.Config, now time.Time) []Row {
	rows := make([]Row, 0, len(reports))
	for name, r := range reports {
		row := Row{Cluster: name, Wave: r.Wave, Commit: r.Commit, Health: r.State, FirstError: r.Error, LastContact: r.Time}
		if r.State != Unknown && now.Sub(r.Time) > missedHeartbeats*r.Heartbeat {
			row.Health = Silent
		}
		rows = append(rows, row)
	}
	for _, cluster := range policy.Clusters {
		if _, reported := reports[cluster.Name]; !reported {
			rows = append(rows, Row{Cluster: cluster.Name, Health: Unknown, FirstError: "it has never reported"})
		}
	}
	for i, row := range rows {
		if wave := policy.WaveOf(row.Cluster, reports[row.Cluster].Labels); row.Wave == "" && wave >= 0 {
			rows[i].Wave = plain(policy.Waves[wave].Name, maxName)
		}
	}
	rules := waveRules(reports, policy)
	slices.SortFunc(rows, func(a, b Row) int {
		return cmp.Or(rules[a.Wave].compare(rules[b.Wave]), cmp.Compare(a.Wave, b.Wave), cmp.Compare(a.Cluster, b.Cluster))
	})
	return rows
}

// waveRules are by the wave's name. The policy has the last word, and then the latest report of each wave.
func waveRules(reports map[string]report, policy *targets.Config) map[string]waveRule {
	rules, reported := map[string]waveRule{}, map[string]time.Time{}
	for _, name := range slices.Sorted(maps.Keys(reports)) {
		if r := reports[name]; r.Wave != "" && r.Rule.Number > 0 && r.Time.After(reported[r.Wave]) {
			rules[r.Wave], reported[r.Wave] = r.Rule, r.Time
		}
	}
	for i, wave := range policy.Waves {
		rules[plain(wave.Name, maxName)] = ruleOf(policy, i)
	}
	return rules
}

func ruleOf(policy *targets.Config, wave int) waveRule {
	return waveRule{Number: wave + 1, Soak: policy.Waves[wave].Soak, Threshold: policy.Waves[wave].Threshold}
}
