package fleet

import (
	"cmp"
	"context"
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
	statusRepo, err := git.NewStatusRepo(options.URL, options.Auth)
	if err != nil {
		return nil, err
	}
	defer statusRepo.Close()
	var policy *targets.Config
	if options.Source != nil {
		head, err := options.Source.Head(ctx)
		if head == nil {
			return nil, err
		}
		// A tip that breaks keelson.yaml is when the status is most wanted.
		policy, err = readSoundPolicy(head)
		if err != nil {
			return nil, err
		}
	}
	notes, err := statusRepo.Read(ctx, refPrefix)
	if err != nil {
		return nil, err
	}
	return rows(parseReports(notes), cmp.Or(policy, &targets.Config{}), time.Now()), nil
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
	order := func(row Row) int {
		return slices.IndexFunc(policy.Waves, func(w targets.Wave) bool { return w.Name == row.Wave })
	}
	slices.SortFunc(rows, func(a, b Row) int {
		return cmp.Or(cmp.Compare(order(a), order(b)), cmp.Compare(a.Wave, b.Wave), cmp.Compare(a.Cluster, b.Cluster))
	})
	return rows
}
