package screen

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"keelson.io/keelson/sync/preview"
)

// Outdated writes a table of the charts that have newer versions, then the errors and the
// lines that word the report's findings, and counts the rest.
func (s *Screen) Outdated(report preview.Versions, faults []string) {
	var rows, failures []string
	var skipped int
	for _, c := range report.Charts {
		place := c.File
		if c.Line > 0 {
			place += fmt.Sprintf(":%d", c.Line)
		}
		on := ""
		if len(c.Clusters) < report.Clusters {
			on = onClusters(c.Clusters)
		}
		switch {
		case c.Error != "":
			failures = append(failures, fmt.Sprintf("%s: HelmChart %s%s: %s", place, c.HelmChart, on, c.Error))
		case c.IsOutdated():
			row := []string{c.HelmChart, c.Chart, c.Version, cmp.Or(c.InRange, "-"), cmp.Or(c.Beyond, "-"), place + on}
			for i := range row {
				row[i] = Printable(row[i])
			}
			rows = append(rows, strings.Join(row, "\t"))
		case c.Skipped != "":
			skipped++
		}
	}
	if len(rows) > 0 {
		table := tabwriter.NewWriter(&s.text, 0, 0, 2, ' ', 0)
		_, _ = fmt.Fprintln(table, "HELMCHART\tCHART\tVERSION\tIN RANGE\tBEYOND\tFILE\n"+strings.Join(rows, "\n")) // A Builder takes all.
		_ = table.Flush()
	}
	for _, line := range slices.Concat(failures, faults) {
		s.indented(0, plain, line)
	}
	var counts []string
	count := func(n int, state string) {
		if n > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", n, state))
		}
	}
	count(len(rows), "outdated")
	count(len(report.Charts)-len(rows)-skipped-len(failures), "up to date")
	count(skipped, "not compared")
	count(len(failures), "failed")
	s.indented(0, bold, strings.TrimSuffix(Count(len(report.Charts), "chart")+": "+strings.Join(counts, ", "), ": "))
}
