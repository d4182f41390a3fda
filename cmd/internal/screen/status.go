package screen

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/status"
)

// These bounds keep the overview to one screen, however much there is.
const (
	maxRows          = 10
	maxNotes         = 10
	maxDisagreements = 5
)

// Report writes the overview.
func (s *Screen) Report(r *status.Report) {
	verdict := cell{"healthy", green}
	if !r.Healthy {
		verdict = cell{"not healthy", red}
	}
	if len(r.Sources)+len(r.Files)+len(r.Releases) == 0 {
		s.line(verdict)
	} else {
		s.line(verdict, cell{text: ": " + r.Summary})
	}
	s.leader(r.Leader)
	if !r.Checked.IsZero() {
		s.line(cell{text: "last checked against the cluster: " + s.age(r.Checked)})
	}
	s.sources(r.Sources)
	s.files(r)
	s.releases(r.Releases)
	s.disagreements(r.Disagreements)
	s.notes(notesOf(r))
	if !r.Healthy {
		s.line()
		s.line(cell{"keelson status NAME gives the detail; keelson doctor finds causes and says what to do", faint})
	}
}

func (s *Screen) leader(l *status.Leader) {
	switch {
	case l == nil:
	case l.Server == "":
		s.line(cell{text: "leader: none"})
	case l.Expired:
		s.line(cell{text: "leader: "}, cell{"none; " + l.Server + " has stopped renewing its Lease", yellow})
	default:
		s.line(cell{text: "leader: " + l.Server})
	}
}

func (s *Screen) sources(sources []status.Source) {
	if len(sources) == 0 {
		return
	}
	s.heading("Sources")
	var rows [][]cell
	for _, source := range sources {
		state, where := "ok", source.Location
		if source.Error != "" {
			state = "error"
		}
		if source.Server != "" {
			where = source.Server + ":" + where
		}
		rows = append(rows, append([]cell{label(state)},
			cells(source.Name, where, api.Short(source.Revision), "Keelson "+source.KeelsonVersion, s.age(source.Changed))...))
	}
	s.table(rows)
}

// row is one file or release in the overview.
type row struct {
	item  *status.Item
	cells []cell
}

func (s *Screen) files(r *status.Report) {
	var rows []row
	for i := range r.Files {
		f := &r.Files[i]
		rows = append(rows, row{&f.Item, cells(r.ShortName(f), Count(f.Objects, "object"))})
	}
	s.items("Files", rows)
}

func (s *Screen) releases(releases []status.Release) {
	var rows []row
	for i := range releases {
		r, revision := &releases[i], "not installed"
		if r.Revision > 0 {
			revision = fmt.Sprintf("revision %d", r.Revision)
		}
		rows = append(rows, row{&r.Item, cells(r.Name, strings.TrimSpace(r.Chart+" "+r.Version), revision)})
	}
	s.items("Releases", rows)
}

func rank(label string) int { return slices.Index(status.Labels(), label) }

// items lists the worst first. Where not all fit, the latest to change are shown.
func (s *Screen) items(heading string, rows []row) {
	if len(rows) == 0 {
		return
	}
	s.heading(heading)
	shown := len(rows)
	if !s.All && shown > maxRows {
		shown = maxRows - 1
		slices.SortStableFunc(rows, func(a, b row) int { return b.item.Changed.Compare(a.item.Changed) })
	}
	slices.SortStableFunc(rows, func(a, b row) int { return cmp.Compare(rank(a.item.Label), rank(b.item.Label)) })
	var table [][]cell
	for _, r := range rows[:shown] {
		table = append(table, slices.Concat([]cell{label(r.item.Label)}, r.cells, cells(s.age(r.item.Changed))))
	}
	s.table(table)
	s.more(len(rows) - shown)
}

func (s *Screen) more(n int) {
	if n > 0 {
		s.line(cell{fmt.Sprintf("  and %d more; --all lists them", n), faint})
	}
}

func (s *Screen) bound(n, limit int) int {
	if s.All {
		return n
	}
	return min(n, limit)
}

func (s *Screen) disagreements(all []status.Disagreement) {
	if len(all) == 0 {
		return
	}
	s.heading("Servers disagree")
	shown := s.bound(len(all), maxDisagreements)
	var rows [][]cell
	for _, d := range all[:shown] {
		var copies []string
		for _, c := range d.Copies {
			copies = append(copies, c.Describe(d.Applied))
		}
		rows = append(rows, cells(d.Path, strings.Join(copies, "; ")))
	}
	s.table(rows)
	s.more(len(all) - shown)
}

// note is one thing to say of a source, a file or a release.
type note struct{ label, text string }

// noteOrder puts what needs a person first.
var noteOrder = []string{"error", "failed", "failing", "held", "waiting", "unready", "applying", "drift", "note", "warning"}

func notesOf(r *status.Report) []note {
	var notes []note
	add := func(name string, more ...note) {
		for _, n := range more {
			notes = append(notes, note{n.label, About(name, n.text)})
		}
	}
	for _, problem := range r.Problems {
		notes = append(notes, note{"error", problem})
	}
	for _, source := range r.Sources {
		name := source.Title()
		if source.Error != "" {
			add(name, note{"error", source.Error})
		}
		for _, warning := range source.Warnings {
			add(name, note{"warning", warning})
		}
	}
	files, stated := map[string]string{}, map[string]bool{}
	for _, release := range r.Releases {
		stated[release.File] = true
	}
	for i := range r.Files {
		f := &r.Files[i]
		files[f.Name] = r.ShortName(f)
		said := itemNotes(&f.Item, files[f.Name])
		if f.Echoes() && stated[f.Name] {
			said = slices.DeleteFunc(said, func(n note) bool { return n.label != "warning" })
		}
		add(files[f.Name], said...)
	}
	for i := range r.Releases {
		release, name := &r.Releases[i], "HelmChart "+r.Releases[i].Name
		if file := files[release.File]; file != "" {
			name += " (" + file + ")"
		}
		add(name, itemNotes(&release.Item, release.Name)...)
	}
	slices.SortStableFunc(notes, func(a, b note) int {
		return cmp.Compare(slices.Index(noteOrder, a.label), slices.Index(noteOrder, b.label))
	})
	return notes
}

// itemNotes is all that there is to say of an item. name is what commands take.
func itemNotes(item *status.Item, name string) []note {
	var notes []note
	kind := "failed"
	if item.State == "waiting" || item.State == "held" {
		kind = "waiting"
	}
	for _, problem := range item.Problems {
		notes = append(notes, note{kind, problem})
	}
	for _, h := range item.Held {
		notes = append(notes, note{"held",
			fmt.Sprintf("%s is held: %s; to go ahead, run keelson approve %s", h.Object, h.Reason, status.Argument(name))})
	}
	for _, u := range item.Unready {
		if u.Failing {
			notes = append(notes, note{"failing", u.String()})
		} else {
			notes = append(notes, note{"unready", u.String()})
		}
	}
	if len(notes) == 0 && item.Message != "" && !strings.HasPrefix(item.Message, "drift in ") &&
		!slices.Contains(item.Warnings, item.Message) {
		kind = "note"
		if item.Health != status.Healthy {
			kind = item.State
		}
		notes = append(notes, note{kind, item.Message})
	}
	for _, d := range item.Drift {
		notes = append(notes, note{"drift", d.String()})
	}
	for _, warning := range item.Warnings {
		notes = append(notes, note{"warning", warning})
	}
	return notes
}

func (s *Screen) notes(notes []note) {
	if len(notes) == 0 {
		return
	}
	s.heading("Attention")
	shown := s.bound(len(notes), maxNotes)
	var rows [][]cell
	for _, n := range notes[:shown] {
		rows = append(rows, []cell{label(n.label), {text: n.text}})
	}
	s.table(rows)
	s.more(len(notes) - shown)
}
