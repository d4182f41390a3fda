package reconcile

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/redact"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/depends"
	"keelson.io/keelson/sync/internal/queue"
)

// Records are bounded, so that no input makes one too large to store.
const (
	maxLines      = 20
	maxLineLength = 1500
)

// Wording is what a report needs beside the result.
type Wording struct {
	// Name is what keelson approve takes.
	Name string
	// Retry has the tokens that the reconcile acted on. It is nil if it was frozen.
	Retry *RetryTokens
	// DependsOn replaces the report's list.
	DependsOn []string
	// QuietFor is how much longer a wait is reported as Applying, so that brief waits cause no status write.
	QuietFor time.Duration
}

// Report words a result, and says when to look again. It is a pure function.
func Report(result *Result, old api.Report, w Wording) (api.Report, queue.Next) {
	failures := result.problems(object.Failed, result.Failures)
	waits := result.problems(object.Waiting, result.Waits)
	state, next := result.State, result.Next
	next.Failed = len(failures) > 0
	if w.QuietFor > 0 && next.Blocked && len(waits) > 0 && len(failures) == 0 && old.State != api.Waiting {
		state, waits = api.Applying, nil
		next = next.And(queue.Soon(w.QuietFor))
	}
	if slices.ContainsFunc(result.Outcomes, isApprovedHold) {
		next = next.And(queue.Next{After: approvedPoll, Blocked: true})
	}
	clean := cleaner{redact.New(result.Secrets...)}
	r := api.Report{
		State:         state,
		Message:       clean.line(result.Note),
		Problems:      clean.lines(slices.Concat(failures, waits)),
		Warnings:      clean.lines(result.Warnings),
		Held:          keepEarlierHolds(holdsOf(result), old.Held),
		Drift:         clean.remarks(result.Drift),
		Unready:       clean.remarks(result.Unready),
		History:       old.History,
		DependsOn:     w.DependsOn,
		Retried:       old.Retried,
		RetriedTokens: old.RetriedTokens,
		Writer:        old.Writer,
	}
	if w.Retry != nil {
		w.Retry.markHandled(&r)
	}
	switch {
	case len(failures) > 0:
		r.State, r.Message = api.Failed, r.Problems[0]+andMore(len(failures))
	case len(r.Held) > 0:
		r.State = api.Held
		r.Message = fmt.Sprintf("%s is held%s: %s; to go ahead, run keelson approve %s",
			r.Held[0].ID, andMore(len(r.Held)), r.Held[0].Reason, ShellWord(w.Name))
	case len(waits) > 0:
		r.State, r.Message = api.Waiting, r.Problems[0]+andMore(len(waits))
	case r.Message == "" && len(r.Drift) > 0:
		r.Message = fmt.Sprintf("drift in %s%s: %s", r.Drift[0].Ref, andMore(len(result.Drift)), r.Drift[0].What)
	}
	r.Conditions = Conditions(&r)
	return r, next
}

// MarkApplying makes a report say that work is under way.
func MarkApplying(r *api.Report, message string) {
	r.State, r.Message, r.Problems = api.Applying, message, nil
	r.Conditions = Conditions(r)
}

// Conditions derives a report's conditions from the rest of it.
func Conditions(r *api.Report) []api.Condition {
	applied := api.NewCondition(api.ConditionApplied, r.State == api.Applied, string(r.State), r.Message)
	ready := api.NewCondition(api.ConditionReady, r.State.Settled(), string(r.State), r.Message)
	if r.State.Settled() && len(r.Unready) > 0 {
		reason := "Progressing"
		if r.Stalled() {
			reason = "Failing"
		}
		ready = api.NewCondition(api.ConditionReady, false, reason, r.Unready[0].String()+": "+r.Unready[0].What)
	}
	return []api.Condition{applied, ready}
}

// ReadinessOf says how a file or chart is doing, for those that depend on it.
func ReadinessOf(r *api.Report, next queue.Next) depends.Readiness {
	if OnlyHoldsRepairs(r) {
		applied := api.Report{State: api.Applied, Unready: r.Unready}
		applied.Conditions = Conditions(&applied)
		r = &applied
	}
	if r.Ready() || onlyAwaitsArrivals(r) {
		return depends.Readiness{Ready: true}
	}
	if next.Busy || !r.Stalled() && r.State != api.Waiting {
		return depends.Readiness{}
	}
	return depends.Readiness{Stalled: true, Why: api.Find(r.Conditions, api.ConditionReady).Message}
}

// headline is the line for the log and the history, or nothing if the reconcile is no news.
func headline(old, next api.Report, changes string) string {
	if changes != "" {
		if next.State == api.Applied || next.Message == "" {
			return changes
		}
		return changes + "; " + next.Message
	}
	unchanged := old.State == next.State && (old.Message == next.Message || next.State == api.Applied)
	if unchanged || next.State == api.Applying {
		return ""
	}
	return cmp.Or(next.Message, "up to date")
}

func andMore(n int) string {
	if n > 1 {
		return fmt.Sprintf(" (and %d more)", n-1)
	}
	return ""
}

// ShellWord quotes a file's name where a shell would not take it as it is, or a command would take it for a flag.
func ShellWord(name string) string {
	if strings.HasPrefix(name, "-") {
		name = "./" + name
	}
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_./:+", r)
	}
	if name == "" || strings.ContainsFunc(name, special) {
		return "'" + strings.ReplaceAll(name, "'", `'\''`) + "'"
	}
	return name
}

// CleanLine makes one bounded line with no secret and no control character in
// it. All text that reaches a record, an event or the log passes through it.
func CleanLine(text string, secrets ...string) string {
	return cleaner{redact.New(secrets...)}.line(text)
}

type cleaner struct{ redactor *redact.Redactor }

// localAddress differs at each attempt, and would make each one look like a new error.
var localAddress = regexp.MustCompile(`(tcp|udp) \S+:\d+->`)

func (c cleaner) line(text string) string {
	text = localAddress.ReplaceAllString(c.redactor.Message(text), "$1 ")
	text = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
	if len(text) > maxLineLength {
		text = text[:maxLineLength*2/3] + " ... " + text[len(text)-maxLineLength/3:]
	}
	return strings.ToValidUTF8(text, "?")
}

func (c cleaner) lines(texts []string) []string {
	var lines []string
	for _, text := range texts {
		if len(lines) == maxLines {
			break
		}
		if line := c.line(text); !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return lines
}

// HoldOf describes an outcome whose verb is Held.
func HoldOf(o object.Outcome) api.Hold {
	return api.Hold{ID: o.ID(), Reason: o.Err.Error(), Step: o.Step()}
}

// holdsOf hides nothing: a reason has only Keelson's words and objects' names,
// and the next plan knows a standing hold by its reason.
func holdsOf(result *Result) []api.Hold {
	holds := slices.Clone(result.Held)
	for _, o := range result.Outcomes {
		if o.Verb == object.Held {
			holds = append(holds, HoldOf(o))
		}
	}
	for i := range holds {
		holds[i].Reason = CleanLine(holds[i].Reason)
	}
	return holds
}

// remarks puts the failing ones first, so that the limit never hides them.
func (c cleaner) remarks(remarks []api.Remark) []api.Remark {
	var kept []api.Remark
	for _, failing := range []bool{true, false} {
		for _, remark := range remarks {
			if remark.Failing == failing && len(kept) < maxLines {
				remark.What = c.line(remark.What)
				kept = append(kept, remark)
			}
		}
	}
	return kept
}
