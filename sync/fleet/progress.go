package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"keelson.io/keelson/sync/api"
)

// Progress is how far one commit has got on one cluster.
type Progress string

// The values of Progress.
const (
	// Done is healthy on the commit, or on a later one that contains it.
	Done Progress = "done"
	// Applying has taken the commit, and has not settled.
	Applying Progress = "applying"
	// Waiting has yet to take the commit.
	Waiting Progress = "waiting"
	// Failing has failed on the commit, rolled it back or refused it.
	Failing Progress = "failed"
	// Paused has taken the commit, and nothing is wrong but what a person has suspended or overridden there.
	Paused Progress = "paused"
	// Unreachable has missed three heartbeats.
	Unreachable Progress = "silent"
	// Unreported has never reported, or its report can't be read.
	Unreported Progress = "unknown"
	// Skipped is pinned to another commit, or follows a ref that lacks this one.
	Skipped Progress = "skipped"
)

// AllProgress lists the values of Progress, worst first.
func AllProgress() []Progress {
	return []Progress{Failing, Unreachable, Paused, Unreported, Applying, Waiting, Done, Skipped}
}

// rollout is a commit, and how it stands to what clusters run and follow.
type rollout struct {
	// commit may be a short hash.
	commit string
	// later has the first 12 digits of each later commit that contains it.
	later map[string]bool
	// unreached has the refs that lack it.
	unreached map[string]bool
}

// is takes a hash of at least 12 digits, or none.
func (t rollout) is(hash string) bool {
	return hash != "" && t.commit != "" && (strings.HasPrefix(hash, t.commit) || strings.HasPrefix(t.commit, hash))
}

func (t rollout) isIn(hash string) bool { return t.is(hash) || t.later[api.Short(hash)] }

// judge says what a cluster's report shows of the commit, and why.
func (t rollout) judge(row Row, r report) (Progress, string) {
	runs := t.isIn(r.Commit)
	through := ""
	if runs && !t.is(r.Commit) {
		through = fmt.Sprintf("on the later commit %.12s", r.Commit)
	}
	switch {
	case row.Health == Unknown:
		return Unreported, row.FirstError
	case !runs && t.unreached[r.Ref] && r.pinned():
		return Skipped, fmt.Sprintf("it is pinned to commit %.12s", r.Ref)
	case !runs && t.unreached[r.Ref]:
		return Skipped, "it follows " + r.Ref
	case row.Health == Silent:
		// What it last said is no evidence, as the commit may be what cut it off.
		return Unreachable, "it has not reported since " + r.Time.UTC().Format(time.DateTime) + " UTC"
	case runs && (r.State == Healthy || r.State == RolledBack):
		return Done, through
	case t.passedEarlier(r):
		return Done, fmt.Sprintf("it was healthy on it, and has moved on to commit %.12s", r.Commit)
	case runs && r.State == Progressing:
		return Applying, joined(through, r.Error)
	case runs && r.Intervened:
		return Paused, joined(through, r.Error)
	case runs:
		return Failing, joined(through, cmp.Or(r.Error, "it did not settle"))
	case t.isIn(r.Rejected):
		return Failing, fmt.Sprintf("commit %.12s was rolled back: %s", r.Rejected, cmp.Or(r.RejectedFor, "it did not settle"))
	case t.is(r.Tip) && r.Refused:
		return Failing, r.Waiting
	case t.isIn(r.Tip) && r.Waiting != "":
		return Waiting, r.Waiting
	case r.Ref == "":
		return Waiting, "it has not taken the commit, and its version of Keelson does not report why"
	case r.State == Healthy || r.Commit == "":
		// Such a cluster's error is one of fetching or of choosing a commit.
		return Waiting, cmp.Or(r.Error, "it has not seen the commit yet")
	}
	return Waiting, "it has not seen the commit yet"
}

// passedEarlier reports whether the cluster left the commit while healthy, so that what came after is not its doing.
func (t rollout) passedEarlier(r report) bool {
	return slices.ContainsFunc(r.Runs, func(earlier run) bool {
		return earlier.Commit != r.Commit && t.isIn(earlier.Commit) && !earlier.Failed && !earlier.Since.IsZero()
	})
}

func joined(first, second string) string {
	if first == "" || second == "" {
		return first + second
	}
	return first + ": " + second
}
