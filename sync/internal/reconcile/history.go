package reconcile

import (
	"fmt"
	"slices"

	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/sync/api"
)

const (
	maxHistory = 20
	// maxCommitText bounds an author and a subject, in characters.
	maxCommitText = 200
)

// Commit is a commit as history shows it.
type Commit struct{ Hash, Author, Subject string }

// CommitOf describes a snapshot of a git source.
func CommitOf(s *snapshot.Snapshot) Commit {
	return Commit{Hash: api.Short(s.Revision), Author: s.Author, Subject: s.Subject}
}

// Describe returns the event with the commit's author and subject, if the event is of that commit.
func (c Commit) Describe(e api.Event) api.Event {
	if e.Revision == c.Hash {
		short := func(text string) string { return fmt.Sprintf("%.*s", maxCommitText, CleanLine(text)) }
		e.Author, e.Subject = short(c.Author), short(c.Subject)
	}
	return e
}

// AddEvent returns a new history that ends with the event, less the oldest ones.
func AddEvent(history []api.Event, e api.Event) []api.Event {
	// The source may have moved on since the commit that a later event is still about.
	if i := slices.IndexFunc(history, func(old api.Event) bool { return old.Revision == e.Revision }); i >= 0 && e.Author == "" {
		e.Author, e.Subject = history[i].Author, history[i].Subject
	}
	return append(slices.Clone(history[max(len(history)+1-maxHistory, 0):]), e)
}
