package files

import (
	"testing"
	"time"

	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/sync/internal/reconcile"
)

func TestPlanOfAFileThatIsBeingBuilt(t *testing.T) {
	daemon := func(f *facts) { f.mode = reconcile.Daemon }
	once := func(f *facts) { f.mode = reconcile.Once }
	secondsAgo := func(f *facts) { f.memory.changedAt = now.Add(-5 * time.Second) }
	building := in(snapshot.Building)
	for _, c := range []struct {
		name   string
		facts  *facts
		silent bool
	}{
		{"the recorded build is repeated after a restart", appliedFile(daemon, building), true},
		{"an edit has just begun to be built", appliedFile(daemon, edited, building, justChanged), true},
		{"an edit has long been building", appliedFile(daemon, edited, building), false},
		{"a new file has long been building", appliedFile(daemon, unrecorded, building), false},
		{"a new file has been building for seconds", appliedFile(daemon, unrecorded, building, secondsAgo), false},
		{"a sync has been waiting for seconds", appliedFile(once, building, secondsAgo), true},
		{"a sync has long been waiting", appliedFile(once, building), false},
	} {
		t.Run(c.name, func(t *testing.T) {
			if p := planFile(c.facts, now); p.state != beingBuilt || !p.frozen() || p.silent != c.silent {
				t.Errorf("got the state %q, silent %t", p.state, p.silent)
			}
		})
	}
}
