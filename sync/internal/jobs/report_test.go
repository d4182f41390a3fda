package jobs

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"keelson.io/keelson/apply/job"
	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/internal/worker"
)

func TestAJobsErrorKeepsItsKind(t *testing.T) {
	kindOf := func(err error) string {
		var held *object.HeldError
		var objects *release.ObjectsError
		return fmt.Sprint(errors.Is(err, release.ErrRaced), errors.As(err, &held) && errors.As(err, &objects),
			worker.IsWaiting(err), kube.IsTransient(err), release.IsTransient(err))
	}
	many := &release.ObjectsError{}
	for i := range 500 {
		claim := object.Ref{Kind: "PersistentVolumeClaim", Name: fmt.Sprint("data-", i)}
		many.Outcomes = append(many.Outcomes, object.Outcome{Ref: claim}.With(&object.HeldError{Why: "it holds data"}))
	}
	for situation, cause := range map[string]error{
		"a template fails":           errors.New("weak password hunter2"),
		"a long message":             errors.New("hunter2" + strings.Repeat("<é>", 10000)),
		"another writer":             release.ErrRaced,
		"a missing kind":             &kube.UnknownKindError{APIVersion: "a/v1", Kind: "B"},
		"the API server is down":     &kube.UnreachableError{Err: errors.New("refused")},
		"more held objects than fit": many,
	} {
		message := newReport("v1", release.Result{Revision: release.Revision{Number: 4}}, cause, []string{"hunter2"}).encode()
		said, err := readReport(job.Exit{Code: 1, Message: string(message)}, "j", "image")
		if err != nil || said.Revision != 4 || len(message) > job.MaxReport || strings.Contains(string(message), "hunter2") {
			t.Fatalf("%s: %v from the report %s", situation, err, message)
		}
		if got, want := kindOf(said.failure("j")), kindOf(cause); got != want {
			t.Errorf("%s: the error is of kind %s, want %s", situation, got, want)
		}
	}
}

func TestAPodWithNoReportIsExplained(t *testing.T) {
	for want, exit := range map[string]job.Exit{
		"is older than the daemon":     {Code: 2, Message: `keelson: unknown command "job" for "keelson"`},
		"status 137 (OOMKilled)":       {Code: 137, Reason: "OOMKilled"},
		"that some/image is Keelson's": {Code: 0, Message: "{}"},
	} {
		if _, err := readReport(exit, "j", "some/image"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestVersionSkew(t *testing.T) {
	for _, row := range []struct {
		situation     string
		image, daemon orderHead
		want          string
	}{
		{"the same", orderHead{1, "v1.2.0"}, orderHead{1, "v1.2.0"}, ""},
		{"an older image", orderHead{1, "v1.9.0"}, orderHead{1, "v1.10.0"}, "v1.9.0, which is older than the daemon's v1.10.0"},
		{"a newer image", orderHead{1, "v1.3.0"}, orderHead{1, "v1.2.0"}, ""},
		{"a commit that looks like a number", orderHead{1, "1234567"}, orderHead{1, "7654321"}, ""},
		{"an older format", orderHead{1, "dev"}, orderHead{2, "dev"}, "older than"},
		{"a newer format", orderHead{2, "v2.0.0"}, orderHead{1, "v1.0.0"}, "too new for"},
	} {
		if err := checkSkew(row.image, row.daemon); (err == nil) != (row.want == "") || err != nil && !strings.Contains(err.Error(), row.want) {
			t.Errorf("%s: got %v, want %q", row.situation, err, row.want)
		}
	}
}
