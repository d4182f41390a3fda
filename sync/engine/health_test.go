package engine

import (
	"testing"
	"time"

	"keelson.io/keelson/sync/api"
)

func TestHowLongASingleSyncWaitsForAFailingObject(t *testing.T) {
	const pull = "container main of pod web-1 can't pull image a (ErrImagePull)"
	for name, c := range map[string]struct {
		what   string
		lasted time.Duration
		want   bool
	}{
		"a first failed pull":    {pull, time.Second, true},
		"a node that is to come": {"pod web-1 fits no node (Unschedulable)", time.Second, true},
		"a pull that goes on":    {pull, podPatience, false},
		"a Job that has failed":  {"Job Failed. failed: 1/1", 0, false},
	} {
		report := &api.Report{State: api.Applied, Unready: []api.Remark{{What: c.what, Failing: true}}}
		causes, first := podCauses{}, time.Now()
		causes.progressing(report, first)
		if got := causes.progressing(report, first.Add(c.lasted)); got != c.want {
			t.Errorf("%s: waits is %t", name, got)
		}
	}
}

func TestASuspensionExcusesNoOtherFailure(t *testing.T) {
	var v verdict
	v.add("a.yaml", api.Spec{Suspend: true}, &api.Report{State: api.Suspended})
	if !v.intervened() {
		t.Error("a suspension counts against the commit")
	}
	v.add("b.yaml", api.Spec{}, &api.Report{State: api.Failed})
	if v.intervened() {
		t.Error("a failure beside a suspension does not count against the commit")
	}
}
