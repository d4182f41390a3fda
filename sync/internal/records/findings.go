package records

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/queue"
)

// Records are bounded, so that no input makes one too large to store.
const (
	maxLines      = 20
	maxLineLength = 1500
	maxHistory    = 8
)

// SuspendedNote is the message of what is suspended.
const SuspendedNote = "suspended; nothing changes until it is resumed"

// Findings is what one pass has to say.
type Findings struct {
	// Resting and Note are the state and message if nothing is wrong.
	Resting api.State
	Note    string

	Failures, Waits, Warnings []string
	Held                      []api.Hold
	Drift, Unready            []api.Remark
	// Done lists what the pass changed.
	Done []string
	// Secrets are masked in all of the above.
	Secrets []string
	// Lasting is set once a failure needs more than time to go away.
	Lasting bool

	counts map[object.Verb][]object.Ref
}

// Fail notes a failure.
func (f *Findings) Fail(err error) {
	f.Failures = append(f.Failures, err.Error())
	f.Lasting = f.Lasting || !kube.IsTransient(err)
}

// Add notes what became of objects.
func (f *Findings) Add(outcomes ...object.Outcome) {
	for _, o := range outcomes {
		switch o.Verb {
		case object.Failed:
			f.Fail(o.Problem())
		case object.Waiting:
			f.Waits = append(f.Waits, o.Problem().Error())
		case object.Held:
			f.Held = append(f.Held, api.Hold{ID: o.ID(), Reason: o.Err.Error()})
		case object.Created, object.Updated, object.Replaced, object.Deleted, object.Kept:
			if f.counts == nil {
				f.counts = map[object.Verb][]object.Ref{}
			}
			f.counts[o.Verb] = append(f.counts[o.Verb], o.Ref)
		case object.Unchanged, object.Gone:
		}
	}
}

// QuietWait is how long a file or a release may wait for something before that is news.
const QuietWait = 2 * time.Second

// Hush reports a wait that has only begun as work under way, for as long as is
// left. It returns next, with a pass for when that time is up.
func (f *Findings) Hush(left time.Duration, before api.State, next queue.Next) queue.Next {
	if left <= 0 || !next.Blocked || len(f.Waits) == 0 || len(f.Failures) > 0 || before == api.Waiting {
		return next
	}
	f.Waits, f.Resting = nil, api.Applying
	return next.And(queue.Soon(left))
}

// Changes says in a few words what the pass did, or nothing.
func (f *Findings) Changes() string {
	parts := slices.Clone(f.Done)
	for _, verb := range []object.Verb{object.Created, object.Updated, object.Replaced, object.Deleted, object.Kept} {
		switch refs := f.counts[verb]; len(refs) {
		case 0:
		case 1:
			parts = append(parts, fmt.Sprintf("%s %s", verb, refs[0]))
		case 2:
			parts = append(parts, fmt.Sprintf("%s %s and %s", verb, refs[0], refs[1]))
		default:
			parts = append(parts, fmt.Sprintf("%s %d objects", verb, len(refs)))
		}
	}
	return f.Clean(strings.Join(parts, "; "))
}

// Report words the findings. name is what keelson approve takes.
func (f *Findings) Report(old api.Report, name string) api.Report {
	r := api.Report{State: f.Resting, Message: f.Clean(f.Note), History: old.History, DependsOn: old.DependsOn, Retried: old.Retried, Writer: old.Writer,
		Problems: f.lines(slices.Concat(f.Failures, f.Waits)), Warnings: f.lines(f.Warnings),
		Held: f.Held, Drift: f.remarks(f.Drift), Unready: f.remarks(f.Unready)}
	switch {
	case len(f.Failures) > 0:
		r.State, r.Message = api.Failed, r.Problems[0]+andMore(len(f.Failures))
	case len(f.Held) > 0:
		r.State = api.Held
		r.Message = fmt.Sprintf("%s is held%s: %s; to go ahead, run keelson approve %s", f.Held[0].ID, andMore(len(f.Held)), f.Held[0].Reason, shellWord(name))
	case len(f.Waits) > 0:
		r.State, r.Message = api.Waiting, r.Problems[0]+andMore(len(f.Waits))
	case r.Message == "" && len(r.Drift) > 0:
		r.Message = fmt.Sprintf("drift in %s%s: %s", r.Drift[0].Ref, andMore(len(f.Drift)), r.Drift[0].What)
	}
	r.Conditions = Conditions(&r)
	return r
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

func andMore(n int) string {
	if n > 1 {
		return fmt.Sprintf(" (and %d more)", n-1)
	}
	return ""
}

// shellWord quotes a file's name where a shell would not take it as it is.
func shellWord(name string) string {
	if strings.ContainsFunc(name, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_./:+", r)
	}) {
		return "'" + strings.ReplaceAll(name, "'", `'\''`) + "'"
	}
	return name
}

// localAddress differs at each attempt, and would make each one news.
var localAddress = regexp.MustCompile(`(tcp|udp) \S+:\d+->`)

// Clean makes one bounded line with no secret and no control character in it.
func (f *Findings) Clean(text string) string {
	text = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, localAddress.ReplaceAllString(object.Mask(text, f.Secrets), "$1 "))
	if len(text) > maxLineLength {
		text = text[:maxLineLength*2/3] + " ... " + text[len(text)-maxLineLength/3:]
	}
	return strings.ToValidUTF8(text, "?")
}

func (f *Findings) lines(texts []string) []string {
	var lines []string
	for _, text := range texts {
		if line := f.Clean(text); len(lines) < maxLines && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return lines
}

func (f *Findings) remarks(remarks []api.Remark) []api.Remark {
	remarks = slices.Clone(remarks)
	slices.SortStableFunc(remarks, func(a, b api.Remark) int {
		if a.Failing == b.Failing {
			return 0
		} else if a.Failing {
			return -1
		}
		return 1
	})
	remarks = remarks[:min(len(remarks), maxLines)]
	for i := range remarks {
		remarks[i].What = f.Clean(remarks[i].What)
	}
	return remarks
}

// Unused returns the approvals to keep once a pass is over, or nil if they
// stay as they are. An approval is good for what was held when it was given.
func (f *Findings) Unused(orders api.Spec) []string {
	if len(orders.Approved) == 0 {
		return nil
	}
	if len(f.Failures)+len(f.Waits) == 0 && f.Resting.Settled() && f.Resting != api.Suspended {
		return []string{}
	}
	used := map[string]bool{}
	for _, ref := range slices.Concat(f.counts[object.Deleted], f.counts[object.Replaced]) {
		used[ref.ID()] = true
	}
	if left := slices.DeleteFunc(slices.Clone(orders.Approved), func(id string) bool { return used[id] }); len(left) < len(orders.Approved) {
		return left
	}
	return nil
}
