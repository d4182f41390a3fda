package screen

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/fleet"
)

// maxClusters bounds the clusters that the end of a wait names.
const maxClusters = 20

// FleetProgress says in one line how far a commit has got in each wave, and what comes next.
func FleetProgress(o *fleet.Overview) string {
	var waves []string
	for _, wave := range o.Waves {
		text := fmt.Sprintf("%s %d/%d", cmp.Or(wave.Name, "clusters"), wave.Counts[fleet.Done], wave.Expected())
		var others []string
		for _, progress := range []fleet.Progress{fleet.Failing, fleet.Unreachable, fleet.Paused, fleet.Unreported, fleet.Applying} {
			if n := wave.Counts[progress]; n > 0 {
				others = append(others, fmt.Sprintf("%d %s", n, progress))
			}
		}
		if len(others) > 0 {
			text += " (" + strings.Join(others, ", ") + ")"
		}
		waves = append(waves, text)
	}
	line := api.Short(o.Commit) + ": " + cmp.Or(strings.Join(waves, " > "), "no cluster to wait for so far")
	if next := o.With(fleet.Applying, fleet.Waiting); len(next) > 0 && next[0].Reason != "" {
		line += "; " + next[0].Cluster + ": " + next[0].Reason
	}
	return Printable(line)
}

// FleetOutcome writes how a wait ended, and the clusters on which the commit is not done, the worst first.
func (s *Screen) FleetOutcome(o *fleet.Outcome) {
	verdict := cell{"commit " + api.Short(o.Commit) + " " + o.Summary, red}
	if o.Healthy {
		verdict.colour = green
	}
	s.line(verdict)
	var rows [][]cell
	for _, progress := range fleet.AllProgress() {
		// Those that wait behind a failure would only hide it.
		if progress == fleet.Done || progress == fleet.Waiting && len(o.With(fleet.Failing)) > 0 {
			continue
		}
		for _, c := range o.With(progress) {
			rows = append(rows, []cell{label(string(progress)), {c.Cluster, bold}, {c.Wave, faint}, {text: c.Reason}})
		}
	}
	s.table(rows[:min(len(rows), maxClusters)])
	if len(rows) > maxClusters {
		s.line(cell{fmt.Sprintf("  and %d more, which -o json lists", len(rows)-maxClusters), faint})
	}
	if failing := o.With(fleet.Failing); len(failing) > 0 {
		s.line(cell{"keelson fleet status " + failing[0].Cluster + " shows more", faint})
	}
}

// FleetCluster writes all that one cluster has reported.
func (s *Screen) FleetCluster(c *fleet.ClusterDetail) {
	health := cell{string(c.Health), red}
	switch c.Health {
	case fleet.Healthy:
		health.colour = green
	case fleet.Progressing:
		health.colour = yellow
	}
	s.line(cell{"Cluster " + c.Cluster + ": ", bold}, health)
	var labels []string
	for _, key := range slices.Sorted(maps.Keys(c.Labels)) {
		labels = append(labels, key+"="+c.Labels[key])
	}
	commit := api.Short(c.Commit)
	if commit != "" && !c.Taken.IsZero() {
		commit += ", taken " + s.age(c.Taken)
	}
	behind, why := lagOf(c)
	s.facts("wave", c.Wave, "labels", strings.Join(labels, ", "), "follows", c.Ref, "commit", commit, "behind", behind, "why", why,
		"first error", c.FirstError, "last contact", cmp.Or(s.age(c.LastContact), "never"))
	if c.Detail != nil {
		s.clusterDetail(c.Detail, c.Approval)
	} else if c.Health != fleet.Unknown {
		s.line(cell{"It has reported no files or releases: it is still at work, or runs an earlier Keelson.", faint})
	}
}

// lagOf says how far a cluster is behind the newest commit, and why. Both are empty if it runs that commit.
func lagOf(c *fleet.ClusterDetail) (behind, why string) {
	if c.Newest == "" || c.Newest == c.Commit || c.Health == fleet.Unknown {
		return "", ""
	}
	behind = "the newest commit is " + api.Short(c.Newest)
	if c.Behind > 0 {
		behind = Count(c.Behind, "commit") + "; the newest is " + api.Short(c.Newest)
	}
	return behind, c.Reason
}

func (s *Screen) clusterDetail(d *fleet.Detail, approval string) {
	var problems, held, charts [][]cell
	for _, p := range d.Problems {
		problems = append(problems, []cell{label(p.Label), {p.Name, bold}, {text: p.Cause}})
	}
	for _, h := range d.Held {
		held = append(held, []cell{{h.Object, bold}, {text: h.Reason}})
	}
	for _, c := range d.Charts {
		charts = append(charts, cells(c.Release, c.Name, c.Version))
	}
	s.reported("Needs attention", problems, d.Omitted.Problems)
	s.reported("Held", held, d.Omitted.Held)
	if approval != "" {
		s.heading("To approve, add this to keelson.yaml")
		for line := range strings.Lines(approval) {
			s.verbatim(0, plain, strings.TrimSuffix(line, "\n"))
		}
	}
	s.reported("Charts", charts, d.Omitted.Charts)
}

// reported writes one list of a cluster's report.
func (s *Screen) reported(heading string, rows [][]cell, omitted int) {
	if len(rows)+omitted == 0 {
		return
	}
	s.heading(heading)
	s.table(rows)
	if omitted > 0 {
		s.line(cell{fmt.Sprintf("  and %d more, which keelson status lists on that cluster", omitted), faint})
	}
}
