package reconcile

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/queue"
)

var claim = object.Ref{Kind: "PersistentVolumeClaim", Namespace: "n", Name: "data"}

func TestReport(t *testing.T) {
	held := []object.Outcome{object.Outcome{Ref: claim}.With(&object.HeldError{Why: "it holds data"})}
	waiting := Result{Waits: []string{"no namespace"}, Next: queue.Next{Blocked: true}}
	for name, row := range map[string]struct {
		result   Result
		before   api.State
		quietFor time.Duration
		state    api.State
		message  string
		ready    bool
	}{
		"all is well":                {Result{}, "", 0, api.Applied, "", true},
		"failures come first":        {Result{Failures: []string{"a", "b"}, Outcomes: held}, "", 0, api.Failed, "a (and 1 more)", false},
		"a hold before a wait":       {Result{Outcomes: held, Waits: []string{"w"}}, "", 0, api.Held, "keelson approve 'my file.yaml'", false},
		"a wait":                     {waiting, "", 0, api.Waiting, "no namespace", false},
		"a wait that has just begun": {waiting, api.Applied, time.Second, api.Applying, "", false},
		"a wait that was reported":   {waiting, api.Waiting, time.Second, api.Waiting, "no namespace", false},
		"drift":                      {Result{Drift: []api.Remark{{Ref: claim, What: "edited"}}}, "", 0, api.Applied, "drift in", true},
		"an unready object":          {Result{Unready: []api.Remark{{Ref: claim, What: "unbound"}}}, "", 0, api.Applied, "", false},
	} {
		row.result.State = api.Applied
		r, next := Report(&row.result, api.Report{State: row.before}, Wording{Name: "my file.yaml", QuietFor: row.quietFor})
		if r.State != row.state || !strings.Contains(r.Message, row.message) || r.Ready() != row.ready {
			t.Errorf("%s: got %s, %q, ready %v", name, r.State, r.Message, r.Ready())
		}
		if next.Busy != (row.state == api.Applying) || next.Failed != (row.state == api.Failed) {
			t.Errorf("%s: got %+v", name, next)
		}
	}
}

func TestAReportHoldsNoSecret(t *testing.T) {
	const secret = "p@ss word/42"
	leak := "bad " + url.QueryEscape(secret)
	result := Result{
		Note: leak, Failures: []string{leak}, Waits: []string{leak}, Warnings: []string{leak}, Done: []string{leak},
		Drift: []api.Remark{{What: leak}}, Unready: []api.Remark{{What: leak}},
		Secrets: []string{secret},
	}
	report, _ := Report(&result, api.Report{}, Wording{})
	var log bytes.Buffer
	reporter := NewReporter(nil, zerolog.New(&log))
	reporter.End(t.Context(), Subject{}, &result, errors.New(leak))
	if all := fmt.Sprint(report, result.Changes(), log.String(), reporter.Errors()); strings.Contains(all, "word") {
		t.Errorf("the secret shows in %s", all)
	}
}

func TestAHoldKeepsItsReasonWhateverIsSecret(t *testing.T) {
	result := Result{Held: []api.Hold{{Reason: "a large share"}}, Secrets: []string{"large"}}
	if report, _ := Report(&result, api.Report{}, Wording{}); report.Held[0] != result.Held[0] {
		t.Errorf("got %+v", report.Held)
	}
}

func TestAStandbyKeepsOnlyItsSourcesErrors(t *testing.T) {
	reporter := NewReporter(nil, zerolog.Nop())
	for _, field := range []string{"file", "chart", SourceField} {
		reporter.End(t.Context(), Subject{Field: field, Name: "a"}, &Result{}, errors.New("refused"))
	}
	reporter.StopLeading()
	if got := reporter.Errors(); len(got) != 1 || got[0] != "source a: refused" {
		t.Errorf("got %q", got)
	}
}

func TestRetryTokens(t *testing.T) {
	handled := func(tokens ...string) api.Report {
		var r api.Report
		NewRetryTokens(tokens...).markHandled(&r)
		return r
	}
	for name, row := range map[string]struct {
		report api.Report
		tokens []string
		want   bool
	}{
		"nobody has asked":                  {handled(), []string{"", ""}, false},
		"a first request":                   {handled(), []string{"", "1"}, true},
		"a request that was carried out":    {handled("", "1"), []string{"", "1"}, false},
		"a request that ends as the last":   {handled("11"), []string{"1"}, true},
		"a second request beside the first": {handled("a"), []string{"a", "1"}, true},
		"one of two changes":                {handled("a", "1"), []string{"a", "2"}, true},
		"one of two is removed":             {handled("a", "1"), []string{"a", ""}, false},
		"the only one is removed":           {handled("a"), nil, false},
		"two that an older release stored":  {api.Report{Retried: "a1"}, []string{"a", "1"}, false},
	} {
		if got := NewRetryTokens(row.tokens...).NewSince(row.report); got != row.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestEndSetsAndClearsTheError(t *testing.T) {
	var log bytes.Buffer
	reporter, subject := NewReporter(nil, zerolog.New(&log)), Subject{Field: "file", Name: "a.yaml"}
	end := func(result Result, err error) queue.Next { return reporter.End(t.Context(), subject, &result, err) }

	first, second := end(Result{}, errors.New("forbidden")), end(Result{}, errors.New("forbidden"))
	if second.After <= first.After || !second.Failed || second.Busy {
		t.Errorf("two errors in a row give %+v and %+v", first, second)
	}
	if got := reporter.Errors(); len(got) != 1 || strings.Count(log.String(), "forbidden") != 1 {
		t.Errorf("the errors are %q, and the log is %s", got, &log)
	}
	if next := end(Result{}, nil); next != (queue.Next{}) || len(reporter.Errors()) > 0 {
		t.Errorf("a reconcile that did nothing left %+v and %q", next, reporter.Errors())
	}
	if next := end(Result{}, release.ErrRaced); !next.Busy || next.After > time.Second || len(reporter.Errors()) > 0 {
		t.Errorf("a race gives %+v and %q", next, reporter.Errors())
	}
	stopped, stop := context.WithCancel(t.Context())
	stop()
	if next := reporter.End(stopped, subject, &Result{}, context.Canceled); next != (queue.Next{}) || len(reporter.Errors()) > 0 {
		t.Errorf("a cancelled reconcile gives %+v and %q", next, reporter.Errors())
	}
}

func TestAFailedStepBacksOffFurtherEachTime(t *testing.T) {
	reporter := NewReporter(nil, zerolog.Nop())
	var last time.Duration
	for range 4 {
		var result Result
		result.RetryLater(&kube.UnreachableError{Err: errors.New("refused")})
		next := reporter.End(t.Context(), Subject{}, &result, nil)
		if next.After <= last || !next.Busy {
			t.Fatalf("after a pause of %s comes %+v", last, next)
		}
		last = next.After
	}
}
