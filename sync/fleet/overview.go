package fleet

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
)

// Overview is how far one commit has got through a fleet.
type Overview struct {
	// Commit is empty if no cluster knows of one.
	Commit string `json:"commit"`
	// Waves are in the order of a rollout. The clusters of no wave are in one with no name.
	Waves []WaveProgress `json:"waves"`
	// Clusters are by wave, and then by name.
	Clusters []ClusterProgress `json:"clusters"`

	reports map[string]report
}

// WaveProgress is how far a commit has got in one wave.
type WaveProgress struct {
	Name string `json:"name"`
	// SoakSeconds and Threshold are what it asks of the wave before.
	SoakSeconds float64 `json:"soakSeconds,omitempty"`
	Threshold   int     `json:"threshold,omitempty"`
	// Counts are of its clusters.
	Counts map[Progress]int `json:"counts"`
}

// Expected counts the wave's clusters that the commit is to reach.
func (w WaveProgress) Expected() (n int) {
	for _, count := range w.Counts {
		n += count
	}
	return n - w.Counts[Skipped]
}

// ClusterProgress is how far a commit has got on one cluster.
type ClusterProgress struct {
	Row
	Labels   map[string]string `json:"labels,omitempty"`
	Progress Progress          `json:"progress"`
	// Reason says why the commit is not done, or through which later commit it is.
	Reason string `json:"reason,omitempty"`
	// Behind counts the commits that the cluster has yet to take. It is 0 also where that is not known.
	Behind int `json:"behind,omitempty"`
}

// ClusterDetail is all that is known of one cluster.
type ClusterDetail struct {
	ClusterProgress
	// Newest is the commit that Progress is of.
	Newest string `json:"newest,omitempty"`
	// Ref is the cluster's --git-ref.
	Ref string `json:"ref,omitempty"`
	// Taken is when it took its commit.
	Taken time.Time `json:"taken,omitzero"`
	// Detail is nil if the cluster's report has none, as that of an earlier Keelson.
	Detail *Detail `json:"detail,omitempty"`
	// Approval is the lines of keelson.yaml that approve Detail.Held.
	Approval string `json:"approval,omitempty"`
}

// Cluster gives the detail of a cluster, or nil if there is none of that name.
func (o *Overview) Cluster(name string) *ClusterDetail {
	at := slices.IndexFunc(o.Clusters, func(c ClusterProgress) bool { return c.Cluster == name })
	if at < 0 {
		return nil
	}
	r := o.reports[name]
	detail := &ClusterDetail{ClusterProgress: o.Clusters[at], Newest: o.Commit, Ref: r.Ref, Taken: r.Taken, Detail: r.Detail}
	if r.Detail != nil {
		detail.Approval = approval(name, r.Detail.Held)
	}
	return detail
}

// With gives the clusters whose progress is one of these.
func (o *Overview) With(progress ...Progress) []ClusterProgress {
	return slices.DeleteFunc(slices.Clone(o.Clusters), func(c ClusterProgress) bool { return !slices.Contains(progress, c.Progress) })
}

func (read *reading) overview(target rollout) *Overview {
	o := &Overview{Commit: target.commit, Clusters: []ClusterProgress{}, reports: read.reports}
	for _, row := range rows(read.reports, read.policy, read.now) {
		r := read.reports[row.Cluster]
		c := ClusterProgress{Row: row, Behind: r.Behind}
		c.Labels = labels.Merge(r.Listed, read.policy.Labels(row.Cluster, plainLabels(r.Labels)))
		c.Progress, c.Reason = target.judge(row, r)
		o.Clusters = append(o.Clusters, c)
	}
	o.countWaves(waveRules(read.reports, read.policy))
	return o
}

// countWaves sets Waves from Clusters.
func (o *Overview) countWaves(rules map[string]waveRule) {
	o.Waves = []WaveProgress{}
	for i, c := range o.Clusters {
		if i == 0 || c.Wave != o.Clusters[i-1].Wave {
			rule := rules[c.Wave]
			o.Waves = append(o.Waves,
				WaveProgress{Name: c.Wave, SoakSeconds: rule.Soak.Seconds(), Threshold: rule.Threshold, Counts: map[Progress]int{}})
		}
		o.Waves[len(o.Waves)-1].Counts[c.Progress]++
	}
}

// waveRule is a wave's place in a rollout, and what it asks of the wave before.
type waveRule struct {
	// Number is 1 for the first wave.
	Number    int           `json:"number"`
	Soak      time.Duration `json:"soak,omitempty"`
	Threshold int           `json:"threshold,omitempty"`
}

// compare puts a wave whose place is not known last.
func (w waveRule) compare(other waveRule) int {
	if w.Number <= 0 || other.Number <= 0 {
		return cmp.Compare(max(other.Number, 0), max(w.Number, 0))
	}
	return cmp.Compare(w.Number, other.Number)
}
