package screen

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/status"
)

const maxObjects = 20

// Detail writes all that is known of a file and its releases, or of one release.
func (s *Screen) Detail(d *status.Detail) {
	if f := d.File; f != nil {
		s.line(cell{"File " + f.Path + ": ", bold}, label(f.Label))
		s.facts("source", f.Source+" ("+f.Location+")", "revision", api.Short(f.Revision), "checksum", api.Short(f.Checksum),
			"depends on", strings.Join(f.DependsOn, ", "))
		if d.Disagreement != nil {
			s.disagreements([]status.Disagreement{*d.Disagreement})
		}
		s.item(&f.Item, f.Inventory)
	}
	for i := range d.Releases {
		if i > 0 || d.File != nil {
			s.line()
		}
		s.release(&d.Releases[i])
	}
	s.notes(notesOf(&status.Report{Problems: d.Problems}))
}

// facts takes names and values in turn, and leaves out those with no value.
func (s *Screen) facts(pairs ...string) {
	var rows [][]cell
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			rows = append(rows, []cell{{pair[0], faint}, {text: pair[1]}})
		}
	}
	s.table(rows)
}

func stamp(t time.Time) string { return t.Local().Format(time.DateTime) }

func (s *Screen) item(item *status.Item, objects []status.Object) {
	all := s.All
	s.All = true
	s.notes(itemNotes(item, item.Name))
	s.All = all
	if len(objects) > 0 {
		s.heading("Objects")
		shown := s.bound(len(objects), maxObjects)
		for _, o := range objects[:shown] {
			s.line(cell{text: "  " + o.String()})
		}
		s.more(len(objects) - shown)
	}
	if len(item.History) > 0 {
		s.heading("History")
		var rows [][]cell
		for _, e := range item.History {
			rows = append(rows, cells(stamp(e.Time), e.Revision, e.State, e.Message))
		}
		s.table(rows)
	}
}

func (s *Screen) release(r *status.ReleaseDetail) {
	s.line(cell{"HelmChart " + r.Name + ": ", bold}, label(r.Label))
	s.facts("file", r.File, "chart", strings.TrimSpace(r.Chart+" "+r.Version), "installs into", r.Namespace, "depends on",
		strings.Join(r.DependsOn, ", "))
	s.item(&r.Item, r.Inventory)
	if len(r.Revisions) > 0 || r.RevisionsError != "" {
		s.heading("Revisions (Helm keeps one for each install, upgrade and rollback)")
		var rows [][]cell
		for _, v := range r.Revisions {
			rows = append(rows, slices.Concat(cells(strconv.Itoa(v.Number), stamp(v.Time)), []cell{label(v.Status)},
				cells(v.Chart+" "+v.Version, "by "+v.By, v.Description)))
		}
		s.table(rows)
		if r.RevisionsError != "" {
			s.line(cell{"  they can't be read: " + r.RevisionsError, yellow})
		}
	}
	if len(r.Values) > 0 {
		s.heading("Values, and where each is set (all others are the chart's defaults)")
		var rows [][]cell
		for _, v := range r.Values {
			rows = append(rows, cells(v.Path, v.Origin))
		}
		s.table(rows)
	}
}
