package fleet

import (
	"testing"
	"time"

	"keelson.io/keelson/source/targets"
)

func TestRollbackAfterAStart(t *testing.T) {
	now := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	for _, row := range []struct {
		situation string
		state     State
		started   time.Time
		want      bool
	}{
		{"the cluster has just come back", Progressing, now.Add(-time.Minute), false},
		{"it has had time to settle", Progressing, now.Add(-afterStart), true},
		{"the commit had failed before", Failed, now, true},
		{"a single sync", Progressing, time.Time{}, true},
	} {
		r := record{Commit: "new", Good: "old", State: row.state, Taken: now.Add(-time.Hour), RollbackAfter: 10 * time.Minute}
		if got := decide(situation{now: now, started: row.started, record: r}).rollBack; got != row.want {
			t.Errorf("%s: rolls back is %t, want %t", row.situation, got, row.want)
		}
	}
}

func TestWaveOverridesTheFilesRollbackAfter(t *testing.T) {
	policy, err := targets.Load([]byte("rollbackAfter: 5m\nwaves: [{name: a, clusters: canary, rollbackAfter: 1m}, {name: b}]"))
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]time.Duration{"canary": time.Minute, "other": 5 * time.Minute} {
		if got := (situation{name: name, policy: policy}).terms().rollbackAfter; got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}
