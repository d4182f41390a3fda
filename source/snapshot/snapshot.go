// Package snapshot is what every source yields: the objects that are wanted,
// by file and line, frozen at one moment.
package snapshot

import (
	"bytes"
	"context"
	"strings"
	"unicode"
)

// Source is a place that manifests come from.
type Source interface {
	// Snapshot reads the source as it is now. An error means that nothing is
	// known, never that the source is empty. It is safe for concurrent use.
	Snapshot(ctx context.Context) (*Snapshot, error)
	// Watch calls changed whenever Snapshot may give a new result, until ctx ends.
	Watch(ctx context.Context, changed func())
}

// Snapshot is immutable. A file that has not changed since the previous
// snapshot is the same *File, so readers can compare pointers.
type Snapshot struct {
	// Revision is a commit hash, or a digest of a directory's files.
	Revision string
	// Author and Subject are the commit's, and empty for a directory.
	Author, Subject string
	// Files is sorted by path.
	Files []*File
	// Unknown lists folders that could not be read. A file that is missing
	// below one of them may still exist.
	Unknown []string
	// Faults belong to no manifest file: an unreadable folder, a stale cache.
	Faults []Fault
	// Approved holds patterns, as for path.Match, of deletions that the source
	// itself approves: "Kind/namespace/name" or "Kind/name".
	Approved []string
	// KeptBack has, for each sound kustomization and for keelson.yaml, the sorted
	// paths of the files that would be applied otherwise without it.
	KeptBack map[string][]string
	// Encrypted and MACs are as in File, for the files of variables.
	Encrypted map[string]string
	MACs      []MAC
}

// Hides reports whether the file at path could exist without being listed.
func (s *Snapshot) Hides(path string) bool {
	for _, folder := range s.Unknown {
		if folder == "." || path == folder || strings.HasPrefix(path, folder+"/") {
			return true
		}
	}
	return false
}

// State says how much is known of a file. Only a Parsed file has objects.
type State string

// The states of a file.
const (
	// Parsed was read whole. With no objects, it was emptied on purpose.
	Parsed State = "Parsed"
	// Broken can't be read, parsed, decrypted or built; its faults say why.
	Broken State = "Broken"
	// Writing is still open for writing.
	Writing State = "Writing"
	// Building is a kustomization whose build has not ended, or needs a network that may not be used.
	Building State = "Building"
	// Skipped is hidden by a .skip file or an ignore rule, is part of a chart or
	// a kustomization, or is not a manifest; its objects stay.
	Skipped State = "Skipped"
	// Disabled is named by --disable; its objects go.
	Disabled State = "Disabled"
	// Untargeted exists but is meant for other clusters; its objects go only
	// with approval.
	Untargeted State = "Untargeted"
)

// File is one unit of ownership: a manifest file, or a built kustomization.
type File struct {
	// Path is relative to the source's root, with forward slashes.
	Path string
	// Checksum is the hex SHA-256 of what the objects were made from.
	Checksum string
	State    State
	Objects  []Object
	Faults   []Fault
	// Secrets are decrypted values, which no message may show.
	Secrets []string
	// Encrypted is set where the file was read with no key. For each encrypted value of the
	// file and its inputs, named as "FILE: dotted.key", it has a digest of the ciphertext.
	Encrypted map[string]string
	// MACs are those of the file and its inputs that could not be checked, for want of a key.
	MACs []MAC
	// Pins are those of a kustomization that was built.
	Pins Pins
	// Text is what could be read of a Broken file, and the HelmChartConfigs of one that is Building.
	Text []byte
	// Opaque marks a Broken kustomization that may have any object, from a remote base or a chart.
	Opaque bool
	// Suspended and Retry come from keelson.yaml. A changed
	// Retry asks for one more attempt.
	Suspended bool
	Retry     string
}

// Mentions reports whether a Broken file has the word in it, and so may state
// an object of that kind or name. One that is Opaque may state any.
func (f *File) Mentions(word string) bool {
	if f.Opaque {
		return true
	}
	isPart := func(i int) bool {
		return i >= 0 && i < len(f.Text) &&
			(f.Text[i] == '-' || f.Text[i] == '.' || unicode.IsLetter(rune(f.Text[i])) || unicode.IsDigit(rune(f.Text[i])))
	}
	for from := 0; word != ""; from++ {
		at := bytes.Index(f.Text[from:], []byte(word))
		if at < 0 {
			break
		}
		from += at
		if !isPart(from-1) && !isPart(from+len(word)) {
			return true
		}
	}
	return false
}

// Object is one Kubernetes object as a file states it.
type Object struct {
	APIVersion string
	Kind       string
	// Namespace is as written, and so may be empty.
	Namespace   string
	Name        string
	Annotations map[string]string
	// Line is where the object starts in its file, counted from 1.
	Line int
	// JSON is canonical: keys sorted, no spaces.
	JSON []byte
	// Doubt, such as "gives metadata.name twice", says why this may not be the object that was meant.
	Doubt string
}
