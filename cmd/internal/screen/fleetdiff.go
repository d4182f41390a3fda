package screen

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"keelson.io/keelson/sync/fleet"
)

// FleetChanges writes what changes between two commits, and on which clusters.
func (s *Screen) FleetChanges(changes []fleet.Change) {
	for _, change := range changes {
		s.indented(0, bold, editHeading(change.Edit)+onClusters(change.Clusters))
		for _, r := range editMarks(change.Edit) {
			s.indented(1, severityColours[r.severity], r.text)
		}
		s.hunks(change.Detail)
	}
	s.indented(0, bold, fleetTotals(changes))
}

func editHeading(e fleet.Edit) string {
	heading := strings.TrimSpace(string(e.Action) + " " + cmp.Or(e.Object, e.Path))
	if e.HelmChart != "" {
		heading += " of HelmChart " + e.HelmChart
	}
	if e.Object != "" && e.Path != "" {
		heading += " in " + e.Path
	}
	return heading
}

func onClusters(names []string) string {
	const maxNamed = 10
	if len(names) == 0 {
		return ""
	}
	return " on " + FirstFew(names, maxNamed)
}

func editMarks(e fleet.Edit) []remark {
	switch {
	case e.Held != "":
		return []remark{{held, "held for approval: " + e.Held}}
	case e.Kept != "":
		return []remark{{ordinary, "left in the cluster: " + e.Kept}}
	}
	return nil
}

func fleetTotals(changes []fleet.Change) string {
	reached := map[string]bool{}
	var broken, holds, unrendered int
	for _, change := range changes {
		for _, name := range change.Clusters {
			reached[name] = true
		}
		switch {
		case change.Action == fleet.Broken:
			broken++
		case change.Action == fleet.Unrendered:
			unrendered++
		case change.Held != "":
			holds++
		}
	}
	totals := Count(len(changes), "change")
	if len(reached) > 0 {
		totals += " on " + Count(len(reached), "cluster")
	}
	if broken > 0 {
		totals += fmt.Sprintf(", %d broken", broken)
	}
	if holds > 0 {
		totals += fmt.Sprintf(", %d held", holds)
	}
	if unrendered > 0 {
		totals += ", " + Count(unrendered, "chart") + " not rendered"
	}
	return totals
}

var editSeverities = map[fleet.Action]severity{
	fleet.Broken: failing, fleet.Unrendered: held, fleet.Removed: destructive, fleet.Untargeted: destructive,
}

// FleetOutline has an entry for each change, less its diff, and one for all that a chart adds or changes.
func FleetOutline(changes []fleet.Change) *Outline {
	o := &Outline{command: "keelson fleet diff", totals: fleetTotals(changes)}
	type group struct{ clusters, objects []string }
	var order []fleet.Edit
	groups := map[fleet.Edit]*group{}
	for _, change := range changes {
		key := change.Edit
		if change.HasDiff() {
			o.sections = append(o.sections, section{editHeading(key) + onClusters(change.Clusters), linesOf(key.Detail)})
			key.Detail = ""
		}
		if key.HelmChart != "" && key.Held == "" && (key.Action == fleet.Added || key.Action == fleet.Changed) {
			key.Object = ""
		}
		if groups[key] == nil {
			groups[key], order = &group{}, append(order, key)
		}
		groups[key].clusters = append(groups[key].clusters, change.Clusters...)
		groups[key].objects = append(groups[key].objects, change.Object)
	}
	distinct := func(all []string) []string { return slices.Compact(slices.Sorted(slices.Values(all))) }
	for _, edit := range order {
		g := groups[edit]
		if objects := distinct(g.objects); len(objects) > 1 {
			edit.Object = Count(len(objects), "object")
		} else {
			edit.Object = objects[0]
		}
		heading := remark{ordinary, editHeading(edit) + onClusters(distinct(g.clusters))}
		if severity, known := editSeverities[edit.Action]; known {
			heading.severity = severity
		}
		below := editMarks(edit)
		for _, line := range linesOf(edit.Detail) {
			below = append(below, remark{heading.severity, line})
		}
		o.add(heading, below)
	}
	return o.sorted()
}
