package jobs

import (
	"encoding/json"
	"errors"
	"testing"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/internal/worker"
)

// A Job may outlive an upgrade of the daemon. The wanted texts were printed by release 4765432.

func TestOrderIsAsReleased(t *testing.T) {
	const want = `{"format":1,"version":"v1","task":{"target":{"name":"web","namespace":"apps"},"options":{"owner":"",` +
		`"writer":"","inputs":"","timeout":0,"known":{"chart":{}}},"decision":{"action":"","reason":""}},` +
		`"renderTimeout":1000000000,"newest":"7","chart":{"url":"u","token":"t","ca":"Y2E=","digest":"d"}}`
	got, err := json.Marshal(order{
		orderHead:     orderHead{Format: orderFormat, Version: "v1"},
		Task:          worker.Task{Target: release.Target{Name: "web", Namespace: "apps"}},
		RenderTimeout: time.Second,
		Newest:        "7",
		Chart:         &grantedChart{URL: "u", Token: "t", CA: []byte("ca"), Digest: "d"},
	})
	if err != nil || string(got) != want {
		t.Errorf("got %s and %v, want %s", got, err, want)
	}
}

func TestReportIsAsReleased(t *testing.T) {
	const want = `{"keelson":"v1","revision":4,"leftovers":1,"fault":{"kind":"passing",` +
		`"text":"can't reach the API server at : refused"},"objects":[{"kind":"Secret","namespace":"apps","name":"s",` +
		`"verb":"replaced","why":"immutable"}]}`
	ref := object.Ref{Kind: "Secret", Namespace: "apps", Name: "s"}
	result := release.Result{
		Revision: release.Revision{Number: 4},
		State:    release.State{Leftovers: []object.Ref{ref}},
		Outcomes: []object.Outcome{{Ref: ref, Verb: object.Replaced, Reason: "immutable"}},
	}
	if got := newReport("v1", result, &kube.UnreachableError{Err: errors.New("refused")}, nil).encode(); string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
