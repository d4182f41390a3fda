package fleet

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"keelson.io/keelson/source/targets"
)

const (
	// A status is a branch, which hosts know how to protect. The suffix keeps
	// one cluster's ref from being a prefix of another's.
	refPrefix = "refs/heads/clusters/"
	refSuffix = "/status"

	maxError     = 300
	maxName      = 100
	maxHeartbeat = 24 * time.Hour
)

func statusRef(cluster string) string { return refPrefix + cluster + refSuffix }

// report is the status that a cluster pushes. All its times are on that
// cluster's clock, so a soak does not depend on clocks agreeing.
type report struct {
	Labels    map[string]string `json:"labels,omitempty"`
	Wave      string            `json:"wave,omitempty"`
	Commit    string            `json:"commit,omitempty"`
	State     State             `json:"state"`
	Error     string            `json:"error,omitempty"`
	Time      time.Time         `json:"time"`
	Heartbeat time.Duration     `json:"heartbeat"`
	// Unwell and Runs are as in record.
	Unwell time.Time `json:"unwell,omitzero"`
	Runs   []run     `json:"runs,omitempty"`
}

// report gives a record as the fleet is to see it.
func (r record) report(policy *targets.Config, name string, labels map[string]string) report {
	status := report{Labels: labels, Commit: r.Commit, State: cmp.Or(r.State, Progressing), Error: r.Error, Unwell: r.Unwell, Runs: r.Runs}
	if wave := policy.WaveOf(name, labels); wave >= 0 {
		status.Wave = policy.Waves[wave].Name
		if wave > 0 && wave == len(policy.Waves)-1 {
			status.Runs = nil // No wave waits for the last.
		}
	}
	if r.Rejected != "" && r.State == Healthy {
		status.State = RolledBack
		status.Error = plain(fmt.Sprintf("commit %.12s failed: %s", r.Rejected, cmp.Or(r.RejectedFor, "it did not settle")), maxError)
	}
	return status
}

// due gives when a report that has not changed must be pushed again: at the
// heartbeat, or as soon as that proves a soak.
func (r report) due(name string, soak time.Duration) time.Time {
	due := r.Time.Add(r.Heartbeat - offset(name, r.Heartbeat/10))
	for _, open := range r.Runs {
		if !r.Unwell.IsZero() || open.Since.IsZero() || !open.Until.IsZero() {
			continue
		}
		for _, soaked := range []time.Time{open.Since.Add(open.Soak), open.Since.Add(soak)} {
			if soaked.After(r.Time) {
				due = earliest(due, soaked)
			}
		}
	}
	return due
}

// sameAs reports whether two reports differ only in their time.
func (r report) sameAs(other report) bool {
	other.Time = r.Time
	a, errA := json.Marshal(r)
	b, errB := json.Marshal(other)
	return errA == nil && errB == nil && bytes.Equal(a, b)
}

var commitHash = regexp.MustCompile(`^[0-9a-f]{40}$`)

// parseReports reads notes by ref into reports by cluster. A cluster's name
// comes from its ref, never from what it says; all that it says is untrusted.
func parseReports(notes map[string][]byte) map[string]report {
	reports := make(map[string]report, len(notes))
	for ref, note := range notes {
		name := strings.TrimSuffix(strings.TrimPrefix(ref, refPrefix), refSuffix)
		if ref != statusRef(name) || targets.CheckName(name) != nil {
			continue
		}
		var r report
		err := json.Unmarshal(note, &r)
		if err != nil || r.Time.IsZero() || r.Commit != "" && !commitHash.MatchString(r.Commit) ||
			!slices.Contains([]State{Progressing, Healthy, Failed, RolledBack}, r.State) {
			r = report{State: Unknown, Error: "its status can't be read"}
		}
		r.Wave, r.Error, r.Heartbeat = plain(r.Wave, maxName), plain(r.Error, maxError), min(r.Heartbeat, maxHeartbeat)
		reports[name] = r
	}
	return reports
}

// plain makes text one printable line of at most limit characters.
func plain(text string, limit int) string {
	return fmt.Sprintf("%.*s", limit, strings.Join(strings.FieldsFunc(text, func(r rune) bool {
		return r == ' ' || !unicode.IsPrint(r)
	}), " "))
}
