// Package status turns Keelson's records into one report, for the command
// line, the page, metrics and notifications alike.
//
// The JSON form of its types is a promise: fields may be added, and none
// changes its name or meaning. That is why they are not the records' own.
package status

import (
	"fmt"
	"strings"
	"time"

	"keelson.io/keelson/sync/internal/reconcile"
)

// Health is how a file or a release is doing, all things considered.
type Health string

// The values of Health.
const (
	// Healthy is applied and working, or left alone on purpose.
	Healthy Health = "healthy"
	// Progressing may become healthy with time alone.
	Progressing Health = "progressing"
	// Failing needs a person.
	Failing Health = "failing"
)

// Report is the state of one instance's sources, files and releases.
type Report struct {
	Healthy  bool   `json:"healthy"`
	Instance string `json:"instance"`
	// Summary counts the files and releases, in one line.
	Summary string `json:"summary"`
	// Problems belong to no one source, file or release.
	Problems []string `json:"problems"`
	// Checked is when the daemon last read all that it watches from the cluster. Only the daemon's host knows that.
	Checked time.Time `json:"checked,omitzero"`
	// Leader is absent unless servers take turns through a Lease.
	Leader        *Leader        `json:"leader,omitempty"`
	Sources       []Source       `json:"sources"`
	Files         []File         `json:"files"`
	Releases      []Release      `json:"releases"`
	Disagreements []Disagreement `json:"disagreements"`
}

// Leader is the holder of the Lease.
type Leader struct {
	// Server is empty while nobody holds the Lease.
	Server  string `json:"server"`
	Process string `json:"process,omitempty"`
	// Expired says that the holder has stopped renewing the Lease.
	Expired bool `json:"expired"`
}

// Source is one server's view of a directory, or all servers' of a repository.
type Source struct {
	Name string `json:"name"`
	// Type is "directory" or "git".
	Type           string    `json:"type"`
	Location       string    `json:"location"`
	Server         string    `json:"server,omitempty"`
	KeelsonVersion string    `json:"keelsonVersion"`
	Revision       string    `json:"revision,omitempty"`
	Error          string    `json:"error,omitempty"`
	Warnings       []string  `json:"warnings,omitempty"`
	Changed        time.Time `json:"changed,omitzero"`
	// Record is the name of its sources.keelson.io object.
	Record string `json:"record"`
	// History is the last few commits of a repository, oldest first.
	History []Event `json:"history,omitempty"`
}

// Item is what files and releases have in common.
type Item struct {
	// Name is "source:path" for a file and "namespace/name" for a HelmChart.
	// Every command takes it.
	Name string `json:"name"`
	// State is applying, applied, waiting, held, failed, orphaned, skipped or suspended.
	State  string `json:"state"`
	Health Health `json:"health"`
	// Label is one word for both: the state, or for what is applied ready,
	// drifted, unready or failing.
	Label string `json:"label"`
	// Message is the one line that matters most.
	Message   string    `json:"message,omitempty"`
	Problems  []string  `json:"problems,omitempty"`
	Warnings  []string  `json:"warnings,omitempty"`
	Held      []Hold    `json:"held,omitempty"`
	Drift     []Remark  `json:"drift,omitempty"`
	Unready   []Remark  `json:"unready,omitempty"`
	DependsOn []string  `json:"dependsOn,omitempty"`
	Objects   int       `json:"objects"`
	Changed   time.Time `json:"changed,omitzero"`
	// History is the last few changes, oldest first.
	History []Event `json:"history,omitempty"`
}

// File is one file of a source.
type File struct {
	Item
	Source   string `json:"source"`
	Path     string `json:"path"`
	Revision string `json:"revision,omitempty"`
	Checksum string `json:"checksum,omitempty"`
}

// Release is one HelmChart and what it installed.
type Release struct {
	Item
	// File is the Name of the file that states the HelmChart, if one does.
	File string `json:"file,omitempty"`
	// Namespace is the release's, which need not be the HelmChart's.
	Namespace string `json:"namespace,omitempty"`
	Chart     string `json:"chart,omitempty"`
	Version   string `json:"version,omitempty"`
	// Revision is Helm's newest, or 0.
	Revision int `json:"revision"`
}

// Hold is a deletion that waits for approval.
type Hold struct {
	// Object is "Kind/namespace/name", as keelson approve takes it.
	Object string `json:"object"`
	Reason string `json:"reason"`
}

// Object names an object in the cluster.
type Object struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// Remark says something of one object.
type Remark struct {
	Object
	Message string `json:"message"`
	// Failing marks an unready object that won't recover by waiting.
	Failing bool `json:"failing,omitempty"`
}

// Event is one line of history.
type Event struct {
	Time     time.Time `json:"time"`
	Revision string    `json:"revision,omitempty"`
	State    string    `json:"state"`
	Message  string    `json:"message"`
	// Author and Subject are set if Revision is a commit.
	Author  string `json:"author,omitempty"`
	Subject string `json:"subject,omitempty"`
}

// Disagreement is a file of which servers have different copies.
type Disagreement struct {
	Source string `json:"source"`
	Path   string `json:"path"`
	// Applied is the checksum of the copy in force, if one is.
	Applied string `json:"applied,omitempty"`
	Copies  []Copy `json:"copies"`
}

// Copy is one server's copy of a file.
type Copy struct {
	Server   string `json:"server"`
	Location string `json:"location"`
	// Checksum is empty if the server lacks the file.
	Checksum       string `json:"checksum"`
	KeelsonVersion string `json:"keelsonVersion"`
}

// Title names the source in a sentence.
func (s *Source) Title() string { return strings.TrimSuffix("source "+s.Name+" on "+s.Server, " on ") }

// Items lists the files and then the releases.
func (r *Report) Items() []*Item {
	items := make([]*Item, 0, len(r.Files)+len(r.Releases))
	for i := range r.Files {
		items = append(items, &r.Files[i].Item)
	}
	for i := range r.Releases {
		items = append(items, &r.Releases[i].Item)
	}
	return items
}

// ShortName drops the source from a file's name if there is only one.
func (r *Report) ShortName(f *File) string {
	if r.Files[0].Source == r.Files[len(r.Files)-1].Source {
		return f.Path
	}
	return f.Name
}

// Echoes reports whether all that is wrong with the file is that its releases
// are not ready, which they say better themselves.
func (f *File) Echoes() bool {
	for _, u := range f.Unready {
		if !u.Ref().IsHelmChart() {
			return false
		}
	}
	return f.State == "applied" && len(f.Unready) > 0 && len(f.Drift) == 0
}

func (r Remark) String() string { return fmt.Sprintf("%s: %s", r.Object, r.Message) }

// Argument quotes a name for a command line, so that it can be pasted into a shell.
func Argument(name string) string { return reconcile.ShellWord(name) }
