package monitor

import "keelson.io/keelson/sync/fleet"

// fleetGauges keep their last values while the repository can't be read, so alerts don't resolve for want of news.
func fleetGauges(version string) []gauge[*fleetState] {
	return []gauge[*fleetState]{
		{"keelson_build_info", "Keelson's version.", []string{"version"},
			func(_ *fleetState, set setSeries) { set(1, version) }},
		{"keelson_fleet_readable", "Whether the last read of the status repository succeeded.", nil,
			func(s *fleetState, set setSeries) { set(oneIf(s.current())) }},
		{"keelson_fleet_last_read_timestamp_seconds", "When a read last succeeded.", nil,
			func(s *fleetState, set setSeries) { set(float64(max(s.read.Unix(), 0))) }},
		{"keelson_fleet_clusters", "The clusters of a wave, by their progress on the newest commit.", []string{"wave", "progress"},
			func(s *fleetState, set setSeries) {
				if s.Overview == nil {
					return
				}
				for _, wave := range s.Waves {
					for _, progress := range fleet.AllProgress() {
						set(float64(wave.Counts[progress]), wave.Name, string(progress))
					}
				}
			}},
		{"keelson_fleet_cluster_info", "The cluster's wave, commit and health.", []string{"cluster", "wave", "commit", "health"},
			eachCluster(func(c *fleet.ClusterProgress, set setSeries) { set(1, c.Cluster, c.Wave, c.Commit, string(c.Health)) })},
		clusterGauge("keelson_fleet_cluster_healthy", "Whether the cluster is Healthy on the commit that it runs.",
			func(c *fleet.ClusterProgress) float64 { return oneIf(c.Health == fleet.Healthy) }),
		clusterGauge("keelson_fleet_cluster_commits_behind", "Commits that the cluster has seen and not taken.",
			func(c *fleet.ClusterProgress) float64 { return float64(c.Behind) }),
		clusterGauge("keelson_fleet_cluster_last_report_timestamp_seconds", "When the cluster last reported, by its own clock.",
			func(c *fleet.ClusterProgress) float64 { return float64(max(c.LastContact.Unix(), 0)) }),
	}
}

func clusterGauge(name, help string, value func(*fleet.ClusterProgress) float64) gauge[*fleetState] {
	return gauge[*fleetState]{name, help, []string{"cluster"},
		eachCluster(func(c *fleet.ClusterProgress, set setSeries) { set(value(c), c.Cluster) })}
}

func eachCluster(read func(*fleet.ClusterProgress, setSeries)) func(*fleetState, setSeries) {
	return func(s *fleetState, set setSeries) {
		if s.Overview == nil {
			return
		}
		for i := range s.Clusters {
			read(&s.Clusters[i], set)
		}
	}
}
