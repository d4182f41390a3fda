package screen

import (
	"fmt"

	"keelson.io/keelson/sync/status"
)

const (
	maxChanges   = 50
	maxValueKeys = 20
)

// History writes a line for each change, and below it the commit and what it did to a release.
func (s *Screen) History(changes []status.Change) {
	if len(changes) == 0 {
		s.line(cell{text: "no change is on record"})
	}
	if earlier := len(changes) - maxChanges; earlier > 0 && !s.All {
		s.line(cell{fmt.Sprintf("%d earlier changes are left out; --all lists them", earlier), faint})
		changes = changes[earlier:]
	}
	for _, c := range changes {
		parts := []cell{{stamp(c.Time) + "  ", faint}, {c.Name + ": ", bold}}
		if c.Result != "" {
			parts = append(parts, label(c.Result), cell{text: ": "})
		}
		s.line(append(parts, cell{text: c.Message})...)
		if c.Commit != "" {
			s.indented(2, plain, fmt.Sprintf("commit %s by %s: %s", c.Commit, c.Author, c.Subject))
		}
		if c.Chart != "" {
			s.indented(2, plain, s.releaseChange(c))
		}
	}
}

func (s *Screen) releaseChange(c status.Change) string {
	text := fmt.Sprintf("revision %d: %s %s", c.Revision, c.Chart, c.Version)
	if c.PreviousVersion != "" && c.PreviousVersion != c.Version {
		text = fmt.Sprintf("revision %d: %s %s -> %s", c.Revision, c.Chart, c.PreviousVersion, c.Version)
	}
	if len(c.ChangedValues) == 0 {
		return text
	}
	shown := s.bound(len(c.ChangedValues), maxValueKeys)
	return text + "; values changed: " + FirstFew(c.ChangedValues, shown)
}
