// Package targets reads keelson.yaml, which says what each cluster of a fleet
// takes from a source, with which variables, and when.
package targets

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
)

// FileName is the file's name, at the root of a source.
const FileName = "keelson.yaml"

// Config is a parsed keelson.yaml. A nil Config gives everything to every
// cluster at once.
type Config struct {
	// Clusters are the clusters that the file lists by name.
	Clusters []Cluster
	// Waves are in the order of a rollout.
	Waves []Wave
	// RollbackAfter is for a cluster in no wave, or in one that sets none.
	RollbackAfter time.Duration

	byName     map[string]int
	windows    []Window
	targets    []rule
	suspends   []rule
	retries    []rule
	approvals  []rule
	groups     []group
	substitute patterns
	// paths and names are all that pick files and clusters.
	paths, names []mention
}

// Cluster is a known cluster.
type Cluster struct {
	Name   string
	Labels map[string]string

	variables map[string]string
}

// Wave is a set of clusters that take a commit together.
type Wave struct {
	Name string
	// Soak is how long the wave before must have been healthy on a commit.
	Soak time.Duration
	// Threshold is the percentage of the wave before that must have been so.
	Threshold int
	// Spread is the time over which this wave's clusters take a commit.
	Spread time.Duration
	// RollbackAfter is how long a cluster stays unhealthy on a new commit
	// before it returns to its last good one. Zero means never.
	RollbackAfter time.Duration
	// Members are the listed clusters that are in this wave.
	Members []string

	audience audience
}

// rule is one entry of targets, suspend, retry or approve: paths or objects, and the clusters that it is for.
type rule struct {
	audience audience
	patterns patterns
	token    string
}

// group gives variables to some clusters.
type group struct {
	audience audience
	// from is a file whose variables rank below the group's own.
	from      string
	variables map[string]string
}

// audience picks the clusters that fit both its names and its selector. The
// zero audience is everyone.
type audience struct {
	names    []string
	selector labels.Selector
}

func (a audience) has(name string, set map[string]string) bool {
	if a.names != nil && !slices.ContainsFunc(a.names, func(p string) bool { return glob(p, name) }) {
		return false
	}
	return a.selector == nil || a.selector.Matches(labels.Set(set))
}

// Known gives the entry for a cluster, if the file lists it.
func (c *Config) Known(name string) (Cluster, bool) {
	if c != nil {
		if at, ok := c.byName[name]; ok {
			return c.Clusters[at], true
		}
	}
	return Cluster{}, false
}

// Labels gives a cluster's labels: those listed for it, overlaid by its own.
func (c *Config) Labels(name string, own map[string]string) map[string]string {
	known, _ := c.Known(name)
	return labels.Merge(known.Labels, own)
}

// WaveOf gives the index of the first wave that picks a cluster, else of the
// last, so that a mistyped label never makes a canary. It is -1 with no waves.
func (c *Config) WaveOf(name string, own map[string]string) int {
	if c == nil {
		return -1
	}
	set := c.Labels(name, own)
	for i, wave := range c.Waves {
		if wave.audience.has(name, set) {
			return i
		}
	}
	return len(c.Waves) - 1
}

// index sorts the listed clusters by name and into waves.
func (c *Config) index() {
	c.byName = make(map[string]int, len(c.Clusters))
	for i, cluster := range c.Clusters {
		c.byName[cluster.Name] = i
		if wave := c.WaveOf(cluster.Name, nil); wave >= 0 {
			c.Waves[wave].Members = append(c.Waves[wave].Members, cluster.Name)
		}
	}
}
