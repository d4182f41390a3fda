package status

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/api"
)

// maxRevisions bounds the Helm records that one detail decodes.
const maxRevisions = 10

// Detail is all that is known of a file and its releases, or of one release.
type Detail struct {
	Healthy bool `json:"healthy"`
	// Problems are as in Report. While there are any, a record may not say what is so.
	Problems []string `json:"problems,omitempty"`
	// File is absent if a HelmChart was asked about.
	File         *FileDetail     `json:"file,omitempty"`
	Disagreement *Disagreement   `json:"disagreement,omitempty"`
	Releases     []ReleaseDetail `json:"releases"`
}

// FileDetail is a file with its objects.
type FileDetail struct {
	File
	// Location is the directory or repository that holds the file.
	Location  string   `json:"location"`
	Inventory []Object `json:"inventory"`
}

// ReleaseDetail is a release with its objects, revisions and values.
type ReleaseDetail struct {
	Release
	Inventory []Object `json:"inventory"`
	// Revisions are Helm's last ten, oldest first. RevisionsError is why they can't be read.
	Revisions      []Revision `json:"revisions"`
	RevisionsError string     `json:"revisionsError,omitempty"`
	Values         []Value    `json:"values"`
}

// Revision is one entry of Helm's history.
type Revision struct {
	Number  int       `json:"number"`
	Status  string    `json:"status"`
	Time    time.Time `json:"time"`
	Chart   string    `json:"chart,omitempty"`
	Version string    `json:"version,omitempty"`
	// By is "keelson", or "helm" for anyone else.
	By          string `json:"by"`
	Description string `json:"description,omitempty"`
}

// Value says where a value of the last successful install or upgrade was set.
// It never holds the value itself, which may be a password wherever it was written.
type Value struct {
	Path   string `json:"path"`
	Origin string `json:"origin"`
}

// Detail looks up one file or HelmChart by any name that api.View.Find takes.
func (r Reader) Detail(ctx context.Context, facts Facts, name string) (*Detail, error) {
	file, chart, err := facts.View.Find(name)
	if err != nil {
		return nil, err
	}
	d := &Detail{Healthy: true, Releases: []ReleaseDetail{}}
	if file != nil {
		s := &file.Status
		d.File = &FileDetail{File: fileOf(s), Location: s.Location, Inventory: objectsOf(fileObjects(s))}
		d.Healthy = d.File.Health == Healthy
		for _, disagreement := range disagreements(&facts.View) {
			if disagreement.Source == s.Source && disagreement.Path == s.Path {
				d.Disagreement = &disagreement
			}
		}
	}
	for _, record := range facts.View.Releases {
		if record == chart || file != nil && record.Status.File == file.Status.Name() {
			detail := r.releaseDetail(ctx, &record.Status)
			d.Releases, d.Healthy = append(d.Releases, detail), d.Healthy && detail.Health == Healthy
		}
	}
	d.Problems = facts.problems()
	d.Healthy = d.Healthy && len(d.Problems) == 0
	return d, nil
}

func objectsOf(refs []object.Ref) []Object {
	objects := make([]Object, len(refs))
	for i, ref := range refs {
		objects[i] = objectOf(ref)
	}
	return objects
}

func (r Reader) releaseDetail(ctx context.Context, s *api.ReleaseStatus) ReleaseDetail {
	d := ReleaseDetail{Release: releaseOf(s), Inventory: objectsOf(releaseObjects(s)), Revisions: []Revision{}, Values: []Value{}}
	for _, path := range slices.Sorted(maps.Keys(s.Origins)) {
		d.Values = append(d.Values, Value{Path: path, Origin: s.Origins[path]})
	}
	if s.Target.Name == "" {
		return d
	}
	if err := r.addRevisions(ctx, &d, s.Target); err != nil {
		d.RevisionsError = redacted(err.Error())
	}
	return d
}

func (r Reader) addRevisions(ctx context.Context, d *ReleaseDetail, target release.Target) error {
	if err := r.Client.Kinds.RefreshIfOlder(ctx, kindsMaxAge); err != nil {
		return err
	}
	store := release.Store{Client: r.Client, Target: target}
	history, err := store.History(ctx)
	if err != nil {
		return err
	}
	for _, h := range history[max(len(history)-maxRevisions, 0):] {
		revision := Revision{Number: h.Number, Status: string(h.Status), Time: h.Changed.UTC(), By: "helm"}
		if h.Ours() {
			revision.By = "keelson"
		}
		summary, err := store.Read(ctx, h.Number)
		var corrupt *release.CorruptError
		switch {
		case errors.As(err, &corrupt):
			revision.Description = "its record is damaged"
		case err != nil:
			return err
		default:
			revision.Chart, revision.Version = summary.State.Chart.Name, summary.State.Chart.Version
			if !summary.Started.IsZero() {
				revision.Time = summary.Started.UTC().Truncate(time.Second)
			}
			// The helm CLI's account of a failure may quote values, unmasked.
			if h.Ours() || revision.Status == "deployed" {
				revision.Description = redacted(summary.Description)
			}
		}
		d.Revisions = append(d.Revisions, revision)
	}
	return nil
}
