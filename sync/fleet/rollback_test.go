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

func TestWhatCountsAgainstACommit(t *testing.T) {
	start := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	busy, healthy, failed := Health{}, Health{Settled: true, Healthy: true}, Health{Settled: true}
	overridden, outage := Health{Settled: true, Intervened: true}, Health{Unchecked: true}
	type at struct {
		minute int
		health Health
	}
	const never = 0
	for _, row := range []struct {
		situation string
		reports   []at
		dueMinute int
		good      string
	}{
		{"a failure", []at{{1, failed}}, 10, "old"},
		{"a failure after it proved itself", []at{{1, healthy}, {30, failed}}, never, "new"},
		{"an override", []at{{1, overridden}, {30, overridden}}, never, "old"},
		{"a failure after an override", []at{{1, overridden}, {30, failed}}, 40, "old"},
		{"an outage", []at{{1, outage}, {30, outage}}, never, "old"},
		{"an outage during the rollout", []at{{1, outage}, {30, busy}}, 32, "old"},
		{"an outage after a failure", []at{{1, failed}, {2, outage}, {30, busy}}, 32, "old"},
		{"an outage while it was healthy", []at{{1, healthy}, {2, outage}, {30, busy}}, never, "old"},
	} {
		s := &stepper{shared: &shared{}}
		s.record = record{Commit: "old", State: Healthy}.take("new", terms{rollbackAfter: 10 * time.Minute}, start)
		for _, r := range row.reports {
			r.health.Revision = "new"
			s.observeReport(timedHealth{r.health, start.Add(time.Duration(r.minute) * time.Minute)})
		}
		var want time.Time
		if row.dueMinute != never {
			want = start.Add(time.Duration(row.dueMinute) * time.Minute)
		}
		due := situation{record: s.record, unchecked: s.latest.Unchecked, rechecked: s.rechecked}.rollbackDue()
		if !due.Equal(want) || s.record.Good != row.good {
			t.Errorf("%s: returns to %s at %s, want %s at %s", row.situation, s.record.Good, due, row.good, want)
		}
	}
}
