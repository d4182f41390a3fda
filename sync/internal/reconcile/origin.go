package reconcile

import (
	"time"

	"keelson.io/keelson/sync/api"
)

// OriginState says what the sources know of an object.
type OriginState int

// The states.
const (
	// NotWanted is an object that no file states.
	NotWanted OriginState = iota
	// Wanted is an object that a file states.
	Wanted
	// SourceUnknown is an object whose source or folder can't be read. What the
	// source says of it, a suspension for one, is not known either.
	SourceUnknown
)

// Origin is what a source says about one object.
type Origin struct {
	State OriginState
	// Where is "path:line", if the object is Wanted.
	Where string
	// Source is empty for an object that came from none of the configured sources.
	Source string
	// Revision is the source's, if that is known.
	Revision  string
	Drift     api.DriftMode
	Suspended bool
	Retry     string
	Approved  []string
	// Commit is the one in force, if the source is a git repository.
	Commit Commit
	// PruneDelay is the source's.
	PruneDelay time.Duration
}
