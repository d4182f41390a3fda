package doctor

import (
	"context"
	"fmt"
	"slices"

	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/sync/status"
)

// directory is a Directory as it is now.
type directory struct {
	Directory
	// files are those that Keelson would try to apply.
	files []*snapshot.File
	err   error
}

func readDirectory(ctx context.Context, d Directory) directory {
	now, err := d.Source.Snapshot(ctx)
	if err != nil {
		return directory{Directory: d, err: err}
	}
	return directory{Directory: d, files: slices.DeleteFunc(slices.Clone(now.Files), func(f *snapshot.File) bool {
		return f.State != snapshot.Parsed && f.State != snapshot.Broken
	})}
}

func (e *checker) checkSources(context.Context) ([]Finding, error) {
	var found []Finding
	recorded := map[string]bool{}
	for _, s := range e.report.Sources {
		subject := s.Title()
		otherwise := "make " + s.Location + " readable by the daemon's user, or correct --manifests-dir"
		if s.Type == "git" {
			otherwise = "correct the --git- settings, or the repository; keelson validate tries them"
		}
		if s.Error != "" {
			recorded[s.Location] = true
			found = append(found, advised(Problem, subject, s.Error, otherwise))
		}
		for _, warning := range s.Warnings {
			if !isAboutInotify(warning) {
				found = append(found, advised(Warning, subject, warning, otherwise))
			}
		}
	}
	for _, d := range e.directories {
		if d.err == nil {
			found = append(found, e.unseenChanges(d)...)
		} else if !recorded[d.Path] {
			found = append(found,
				advised(Problem, "source "+d.Name, d.err.Error(), "make "+d.Path+" readable by this user, or correct --manifests-dir"))
		}
	}
	return found, nil
}

// unseenChanges compares the files with their records. An idle daemon leaves
// no sign of life, so this is how one that has stopped shows.
func (e *checker) unseenChanges(d directory) (found []Finding) {
	records := map[string]*status.File{}
	for i, f := range e.report.Files {
		records[f.Name] = &e.report.Files[i]
	}
	var unseen []string
	for _, f := range d.files {
		switch record := records[d.Name+":"+f.Path]; {
		case record != nil && (record.State == "failed" || record.State == "suspended") && f.State == snapshot.Broken:
		case f.State == snapshot.Broken:
			if i := slices.IndexFunc(f.Faults, func(fault snapshot.Fault) bool { return !fault.Warning }); i >= 0 {
				found = append(found, advised(Problem, f.Path, f.Faults[i].Error(), "correct "+f.Path+"; keelson validate checks it"))
			}
		case e.facts.IsEmpty() || e.unread != nil:
		case slices.ContainsFunc(e.report.Disagreements, func(d status.Disagreement) bool { return d.Path == f.Path }):
		case record == nil || record.Checksum != f.Checksum && record.State != "suspended" && record.State != "waiting":
			unseen = append(unseen, f.Path)
		}
	}
	if len(unseen) > 0 {
		found = append(found, Finding{Severity: Warning, Subject: "source " + d.Name, Details: firstFew(unseen),
			Message: "files have changed since Keelson last applied them, so it may not be running",
			Fix:     "run keelson sync, or start the daemon: systemctl start keelson"})
	}
	return found
}

func firstFew(lines []string) []string {
	const few = 10
	if len(lines) <= few {
		return lines
	}
	return append(slices.Clone(lines[:few]), fmt.Sprintf("and %d more", len(lines)-few))
}
