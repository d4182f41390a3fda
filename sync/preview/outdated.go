package preview

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"keelson.io/keelson/apply/redact"
	"keelson.io/keelson/source/chart"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/sync/internal/inputs"
)

// Versions is what Outdated found.
type Versions struct {
	// Charts are in the order of their places.
	Charts []ChartVersions `json:"charts"`
	// Findings are why HelmCharts may be missing from Charts.
	Findings []Finding `json:"findings"`
	Clusters int       `json:"clusters,omitempty"`
}

// ChartVersions is a HelmChart as some clusters get it, and the newer versions of its chart.
type ChartVersions struct {
	// HelmChart is "namespace/name".
	HelmChart string `json:"helmChart"`
	File      string `json:"file"`
	Line      int    `json:"line,omitempty"`
	chart.Newer
	// Error says why the versions are not known.
	Error string `json:"error,omitempty"`
	// Clusters is sorted.
	Clusters []string `json:"clusters,omitempty"`
}

// IsOutdated reports whether there is a newer version.
func (c ChartVersions) IsOutdated() bool { return c.InRange != "" || c.Beyond != "" }

// versionAnswer is shared by the HelmCharts with the same query.
type versionAnswer struct {
	query inputs.VersionQuery
	newer chart.Newer
	err   error
}

// versionRow is what tells one ChartVersions from another.
type versionRow struct {
	helmChart, file string
	line            int
	answer          *versionAnswer
}

// Outdated asks the repository of each HelmChart that a group gets for newer versions.
// Each query is made once, and one that fails or runs out of time is only its charts' error.
func (o *Offline) Outdated(ctx context.Context, groups []Group) Versions {
	o, done := o.withCache()
	defer done()
	report := Versions{Charts: []ChartVersions{}}
	var found findings
	byQuery, reach, secrets := map[string]*versionAnswer{}, map[versionRow][]string{}, []string{}
	for _, g := range groups {
		s := o.of(g).survey()
		found.add(s.finish(s.readingFaults()), g.Clusters)
		report.Clusters, secrets = report.Clusters+len(g.Clusters), append(secrets, s.decrypted...)
		expander, helmCharts := s.expander()
		for _, h := range helmCharts {
			query := expander.VersionQuery(ctx, h.Ref)
			key := query.Key()
			if byQuery[key] == nil {
				byQuery[key], secrets = &versionAnswer{query: query}, append(secrets, query.Password())
			}
			row := versionRow{h.Key().String(), s.name(h.source, h.file.Path), h.line, byQuery[key]}
			reach[row] = append(reach[row], g.Clusters...)
		}
	}
	// With a limit on the queries under way, a server that hangs could keep the others from being asked.
	var asking sync.WaitGroup
	for _, answer := range byQuery {
		asking.Go(func() { answer.newer, answer.err = answer.query.Ask(ctx, o.Store) })
	}
	asking.Wait()
	slices.Sort(secrets)
	m := redact.New(slices.Compact(secrets)...)
	for row, clusters := range reach {
		report.Charts = append(report.Charts, row.masked(m, clusters))
	}
	slices.SortFunc(report.Charts, func(a, b ChartVersions) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.HelmChart, b.HelmChart),
			slices.Compare(a.Clusters, b.Clusters))
	})
	report.Findings = found.sorted()
	return report
}

func (r versionRow) masked(m *redact.Redactor, clusters []string) ChartVersions {
	slices.Sort(clusters)
	c := ChartVersions{HelmChart: r.helmChart, File: r.file, Line: r.line, Newer: r.answer.newer, Clusters: clusters}
	c.Chart, c.Repo, c.Version = m.Secrets(c.Chart), m.Secrets(c.Repo), m.Secrets(c.Version)
	if r.answer.err != nil {
		c.Error = m.Message(r.answer.err.Error())
	}
	return c
}

// readingFaults are those for which the survey may lack objects, with the warnings about whole sources.
func (s *survey) readingFaults() []snapshot.Fault {
	var faults []snapshot.Fault
	for _, file := range s.whole.Files {
		faults = append(faults, faultsOf(file)...)
	}
	return append(slices.DeleteFunc(faults, func(f snapshot.Fault) bool { return f.Warning }), s.whole.Faults...)
}
