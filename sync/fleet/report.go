package fleet

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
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
	// maxReport is the size to which a report's detail is cut, in bytes. No version reads one of over 8 KiB.
	maxReport = 6 << 10
	// maxLabels bounds the labels that a report repeats from keelson.yaml.
	maxLabels = 16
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

	// The rest is for people. No decision rests on it, and earlier versions neither write nor read it.

	// Ref is the cluster's --git-ref.
	Ref string `json:"ref,omitempty"`
	// Listed are the labels that keelson.yaml gives the cluster.
	Listed map[string]string `json:"listed,omitempty"`
	Rule   waveRule          `json:"rule,omitzero"`
	// Taken, Intervened, Rejected and RejectedFor are as in record.
	Taken       time.Time `json:"taken,omitzero"`
	Intervened  bool      `json:"intervened,omitempty"`
	Rejected    string    `json:"rejected,omitempty"`
	RejectedFor string    `json:"rejectedFor,omitempty"`
	lag
	Detail *Detail `json:"detail,omitempty"`
}

// lag is how far a cluster is behind the tip of its ref. It is zero for one that runs the tip.
type lag struct {
	Tip string `json:"tip,omitempty"`
	// Behind counts commits. It is 0 if the cluster's own is not in the tip's history.
	Behind int `json:"behind,omitempty"`
	// Waiting and Refused are as in decision.
	Waiting string `json:"waiting,omitempty"`
	Refused bool   `json:"refused,omitempty"`
}

// report gives a record as the fleet is to see it.
func (r record) report(policy *targets.Config, name string, labels map[string]string) report {
	status := report{Labels: labels, Commit: r.Commit, State: cmp.Or(r.State, Progressing), Error: r.Error, Unwell: r.Unwell, Runs: r.Runs}
	status.Taken, status.Intervened, status.Rejected, status.RejectedFor = r.Taken, r.Intervened, r.Rejected, r.RejectedFor
	status.Listed = plainLabels(policy.Labels(name, nil))
	if wave := policy.WaveOf(name, labels); wave >= 0 {
		status.Wave, status.Rule = policy.Waves[wave].Name, ruleOf(policy, wave)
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

// fitted gives the report with as much of its detail as maxReport allows.
func (r report) fitted() report {
	for r.size() > maxReport && r.Detail != nil {
		r.Detail = r.Detail.smaller()
	}
	if r.size() > maxReport {
		r.Listed, r.Waiting, r.RejectedFor = nil, "", ""
	}
	return r
}

// size leaves out what the time of a push adds.
func (r report) size() int {
	r.Time = time.Time{}
	data, _ := json.Marshal(r) // A report that can't be encoded fails its push, which says why.
	return len(data)
}

// pinned reports whether the cluster's ref is a commit's hash.
func (r report) pinned() bool {
	return hashPrefix.MatchString(r.Ref) && (len(r.Ref) == 40 || strings.HasPrefix(r.Commit, r.Ref))
}

// newest is the newest commit that the cluster knows of.
func (r report) newest() string {
	if last := len(r.Runs) - 1; r.Ref == "" && last >= 0 && commitHash.MatchString(r.Runs[last].Commit) {
		return r.Runs[last].Commit // An earlier version reports no tip.
	}
	return cmp.Or(r.Tip, r.Commit)
}

// taken lists the commits that the cluster is known to have run.
func (r report) taken() []string {
	commits := []string{r.Commit}
	for _, earlier := range r.Runs {
		commits = append(commits, earlier.Commit)
	}
	return commits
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

var (
	commitHash = regexp.MustCompile(`^[0-9a-f]{40}$`)
	// rolledBack is the error of a RolledBack report, where alone an earlier version names the commit.
	rolledBack = regexp.MustCompile(`^commit ([0-9a-f]{12}) failed: (.*)`)
)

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
		reports[name] = r.bounded()
	}
	return reports
}

// bounded makes all that may be shown of a report short and printable.
func (r report) bounded() report {
	r.Wave, r.Error, r.Heartbeat = plain(r.Wave, maxName), plain(r.Error, maxError), min(r.Heartbeat, maxHeartbeat)
	r.Ref, r.Waiting, r.RejectedFor = plain(r.Ref, maxName), plain(r.Waiting, maxError), plain(r.RejectedFor, maxError)
	r.Listed, r.Behind, r.Detail = plainLabels(r.Listed), max(r.Behind, 0), r.Detail.bounded()
	if !commitHash.MatchString(r.Tip) {
		r.Tip = ""
	}
	if !commitHash.MatchString(r.Rejected) {
		r.Rejected = ""
	}
	if match := rolledBack.FindStringSubmatch(r.Error); match != nil && r.State == RolledBack && r.Rejected == "" {
		r.Rejected, r.RejectedFor = match[1], match[2]
	}
	return r
}

func plainLabels(all map[string]string) map[string]string {
	kept := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(all))[:min(len(all), maxLabels)] {
		kept[plain(key, maxName)] = plain(all[key], maxName)
	}
	return kept
}

// plain makes text one printable line of at most limit characters.
func plain(text string, limit int) string {
	return fmt.Sprintf("%.*s", limit, strings.Join(strings.FieldsFunc(text, func(r rune) bool {
		return r == ' ' || !unicode.IsPrint(r)
	}), " "))
}
