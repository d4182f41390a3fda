package jobs

import (
	"errors"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.io/keelson/apply/job"
	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/source/chart/server"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/inputs"
)

func TestAnotherJobStartsOnlyIfItCouldHelp(t *testing.T) {
	failed, outage := errors.New("boom"), &kube.UnreachableError{Err: errors.New("refused")}
	waiting := report{Fault: &fault{Kind: waitingFault, Text: "no namespace"}}.failure("j")
	one, start := int32(1), time.Unix(0, 0)
	for _, row := range []struct {
		situation    string
		earlier      []error
		limit        *int32
		key, cluster string
		after        time.Duration
		wantRefusal  string
	}{
		{situation: "the first Job"},
		{situation: "failures with no limit", earlier: []error{failed, failed, failed}},
		{situation: "one retry is left", earlier: []error{failed}, limit: &one},
		{situation: "the limit is reached", earlier: []error{failed, failed}, limit: &one, wantRefusal: "boom; backOffLimit is reached"},
		{situation: "the HelmChart has changed since", earlier: []error{failed, failed}, limit: &one, key: "new"},
		{situation: "outages don't count", earlier: []error{failed, outage, outage}, limit: &one},
		{situation: "pods that never ran don't count", earlier: []error{failed, &object.WaitingError{For: "a node"}}, limit: &one},
		{situation: "a success clears the count", earlier: []error{failed, nil, failed}, limit: &one},
		{situation: "the last Job found something missing", earlier: []error{waiting}, wantRefusal: "no namespace"},
		{situation: "the cluster has changed since", earlier: []error{waiting}, cluster: "new"},
		{situation: "the pause is over", earlier: []error{waiting}, after: 5 * time.Second},
		{situation: "the pause grows", earlier: []error{waiting, waiting}, after: 5 * time.Second, wantRefusal: "no namespace"},
	} {
		t.Run(row.situation, func(t *testing.T) {
			var a attempts
			for _, err := range row.earlier {
				a, _ = a.after(err, row.limit, "", start)
			}
			err := a.forKey(row.key).refusal(row.limit, row.cluster, start.Add(row.after))
			if (err != nil) != (row.wantRefusal != "") || err != nil && !strings.Contains(err.Error(), row.wantRefusal) {
				t.Errorf("got %v, want %q", err, row.wantRefusal)
			}
		})
	}
}

func TestPatienceForAJobThatWasLeft(t *testing.T) {
	for _, row := range []struct {
		situation string
		found     job.Found
		purpose   string
		want      time.Duration
	}{
		{"k3s's Job", job.Found{K3s: true}, "a", time.Minute},
		{"a Job that is still wanted", job.Found{Purpose: "a"}, "a", time.Hour},
		{"an outdated Job", job.Found{Purpose: "a"}, "b", 0},
		{"the source is unknown", job.Found{Purpose: "a"}, "", time.Hour},
	} {
		if got := patienceFor(row.found, row.purpose, time.Minute); got != row.want {
			t.Errorf("%s: got %s, want %s", row.situation, got, row.want)
		}
	}
}

func TestWanted(t *testing.T) {
	for _, row := range []struct {
		situation, mode string
		byDefault       bool
		trusted         inputs.Trusted
		want            bool
	}{
		{"nothing is said", "", false, nil, false},
		{"Jobs are the default", "", true, nil, true},
		{"the HelmChart asks for a Job", "job", false, nil, true},
		{"the HelmChart opts out", "daemon", true, nil, false},
		{"a trusted namespace opts out", "daemon", true, inputs.Trusted{"apps"}, false},
		{"a tenant can't opt out", "daemon", true, inputs.Trusted{"kube-system"}, true},
	} {
		h := &api.HelmChart{ObjectMeta: metav1.ObjectMeta{Namespace: "apps", Annotations: map[string]string{api.HelmModeAnnotation: row.mode}}}
		if got, err := Wanted(h, row.byDefault, row.trusted); got != row.want || err != nil {
			t.Errorf("%s: got %t, %v", row.situation, got, err)
		}
	}
}

func TestAvailable(t *testing.T) {
	for _, row := range []struct {
		situation    string
		options      Options
		dryRun, want bool
	}{
		{"an image and a server", Options{Image: "i", Server: &server.Server{}}, false, true},
		{"no image", Options{Server: &server.Server{}}, false, false},
		{"no server", Options{Image: "i", URL: "u"}, false, false},
		{"a dry run knows where the server would be", Options{Image: "i", URL: "u"}, true, true},
		{"a dry run with no --listen", Options{Image: "i"}, true, false},
	} {
		if got := Available(row.options, row.dryRun); got != row.want {
			t.Errorf("%s: got %t", row.situation, got)
		}
	}
}
