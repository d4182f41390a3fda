package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/sync/api"
)

// Facts are all that a report rests on.
type Facts struct {
	Instance string
	View     api.View
	Lease    *Lease
	// Problems are those that no record holds.
	Problems []string
	// Checked is zero unless the daemon's own view is at hand.
	Checked time.Time
}

// Report works out the report. It reads nothing.
func (f Facts) Report() *Report {
	r := &Report{Instance: f.Instance, Problems: f.problems(), Checked: f.Checked, Leader: f.leader(),
		Sources: []Source{}, Files: []File{}, Releases: []Release{}, Disagreements: disagreements(&f.View)}
	for _, record := range f.View.Sources {
		s := &record.Status
		r.Sources = append(r.Sources, Source{
			Name:           s.Name,
			Type:           s.Type,
			Location:       s.Location,
			Server:         s.Server,
			KeelsonVersion: s.Version,
			Revision:       s.Revision,
			Error:          redacted(s.Error),
			Warnings:       allRedacted(s.Warnings),
			Changed:        s.Changed.UTC(),
			Record:         record.Name,
			History:        eventsOf(s.History),
		})
	}
	for _, record := range f.View.Manifests {
		r.Files = append(r.Files, fileOf(&record.Status))
	}
	for _, record := range f.View.Releases {
		r.Releases = append(r.Releases, releaseOf(&record.Status))
	}
	r.Healthy = len(r.Problems) == 0 && !slices.ContainsFunc(r.Sources, func(s Source) bool { return s.Error != "" }) &&
		!slices.ContainsFunc(r.Items(), func(i *Item) bool { return i.Health != Healthy })
	r.Summary = r.summarize()
	return r
}

func fileOf(s *api.ManifestStatus) File {
	return File{Item: itemOf(s.Name(), &s.Report, s.Objects), Source: s.Source, Path: s.Path, Revision: s.Revision, Checksum: s.Checksum}
}

func releaseOf(s *api.ReleaseStatus) Release {
	chart := s.Contents.Chart
	if chart.Name == "" {
		chart = s.Resolved
	}
	return Release{Item: itemOf(s.HelmChart, &s.Report, len(s.Contents.Objects)), File: s.File, Namespace: s.Target.Namespace,
		Chart: chart.Name, Version: chart.Version, Revision: s.Revision}
}

func itemOf(name string, r *api.Report, objects int) Item {
	item := Item{
		Name:      name,
		State:     stateName(r.State),
		Health:    healthOf(r),
		Message:   redacted(r.Message),
		Problems:  allRedacted(r.Problems),
		Warnings:  allRedacted(r.Warnings),
		Drift:     remarksOf(r.Drift),
		Unready:   remarksOf(r.Unready),
		DependsOn: r.DependsOn,
		Objects:   objects,
	}
	if r.State.Settled() && len(r.Unready) > 0 {
		item.Message = item.Unready[0].String()
	}
	item.Label = item.label()
	for _, h := range r.Held {
		item.Held = append(item.Held, Hold{Object: h.ID, Reason: h.Reason})
	}
	item.History = eventsOf(r.History)
	if last := len(item.History) - 1; last >= 0 {
		item.Changed = item.History[last].Time
	}
	return item
}

func eventsOf(history []api.Event) []Event {
	var events []Event
	for _, e := range history {
		events = append(events, Event{
			Time:     e.Time.UTC(),
			Revision: e.Revision,
			State:    strings.ToLower(string(e.State)),
			Message:  redacted(e.Message),
			Author:   e.Author,
			Subject:  e.Subject,
		})
	}
	return events
}

// stateName takes a record that has no state yet for one being applied.
func stateName(s api.State) string { return strings.ToLower(string(cmp.Or(s, api.Applying))) }

func healthOf(r *api.Report) Health {
	switch {
	case r.Stalled():
		return Failing
	case !r.State.Settled() || len(r.Unready) > 0:
		return Progressing
	}
	return Healthy
}

func remarksOf(remarks []api.Remark) []Remark {
	var all []Remark
	for _, r := range remarks {
		all = append(all, Remark{Object: objectOf(r.Ref), Message: redacted(r.What), Failing: r.Failing})
	}
	return all
}

func objectOf(ref object.Ref) Object {
	return Object{Group: ref.Group, Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name}
}

// Ref is the object as the applier names it.
func (o Object) Ref() object.Ref {
	return object.Ref{Group: o.Group, Kind: o.Kind, Namespace: o.Namespace, Name: o.Name}
}

func (o Object) String() string { return o.Ref().String() }

func (i *Item) label() string {
	switch {
	case len(i.Unready) > 0 && i.State == "applied" && i.Health == Failing:
		return "failing"
	case len(i.Unready) > 0 && i.State == "applied":
		return "unready"
	case len(i.Drift) > 0 && i.State == "applied":
		return "drifted"
	case i.State == "applied":
		return "ready"
	}
	return i.State
}

// Labels lists the values of Item.Label, worst first.
func Labels() []string {
	return []string{"failed", "failing", "held", "waiting", "unready", "applying", "drifted", "suspended", "orphaned", "skipped", "ready"}
}

func (r *Report) summarize() string {
	counts := map[string]int{}
	for _, item := range r.Items() {
		counts[item.Label]++
	}
	var parts []string
	for _, label := range Labels() {
		if counts[label] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[label], label))
		}
	}
	return strings.TrimSuffix(count(len(r.Files), "file")+", "+count(len(r.Releases), "release")+": "+strings.Join(parts, ", "), ": ")
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
