package screen

import (
	"cmp"
	"fmt"
	"strings"
	"text/tabwriter"

	"k8s.io/apimachinery/pkg/util/duration"

	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/fleet"
)

// Fleet writes what each cluster last reported.
func (s *Screen) Fleet(rows []fleet.Row) {
	if len(rows) == 0 {
		s.line(cell{text: "no cluster has reported yet"})
		return
	}
	table := tabwriter.NewWriter(&s.text, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprint(table, "CLUSTER\tWAVE\tCOMMIT\tHEALTH\tLAST CONTACT\tFIRST ERROR\n") // A Builder takes all.
	states := map[fleet.State]int{}
	for _, row := range rows {
		states[row.Health]++
		contact := "never"
		if !row.LastContact.IsZero() {
			contact = duration.HumanDuration(max(s.Now.Sub(row.LastContact), 0)) + " ago"
		}
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n", Printable(row.Cluster), Printable(cmp.Or(row.Wave, "-")),
			cmp.Or(api.Short(row.Commit), "-"),
			row.Health, contact, Printable(cmp.Or(row.FirstError, "-")))
	}
	_ = table.Flush()
	var counts []string
	for _, state := range []fleet.State{fleet.Healthy, fleet.Progressing, fleet.Failed, fleet.RolledBack, fleet.Silent, fleet.Unknown} {
		if states[state] > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", states[state], state))
		}
	}
	s.line(cell{text: Count(len(rows), "cluster") + ": " + strings.Join(counts, ", ")})
}
