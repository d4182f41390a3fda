package fleet

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.io/keelson/source/targets"
)

// noon is a Monday: 13:00 in Berlin, 21:00 in Tokyo.
var noon = time.Date(2026, 1, 5, 12, 0, 0, 0, time.UTC)

func ago(minutes int) time.Time { return noon.Add(-time.Duration(minutes) * time.Minute) }

func hash(n int) string { return fmt.Sprintf("%012d%028d", n, 0) }

func parsePolicy(t testing.TB, text string) *targets.Config {
	t.Helper()
	policy, faults := targets.Parse([]byte(text))
	if policy == nil {
		t.Fatal(faults)
	}
	return policy
}

// life is a cluster's record, built event by event.
type life struct{ record }

func (l life) took(commit, minutesAgo int) life {
	return life{l.take(hash(commit), terms{soak: time.Hour, rollbackAfter: 5 * time.Minute}, ago(minutesAgo))}
}
func (l life) was(state State, minutesAgo int) life {
	return life{l.observe(state, "", ago(minutesAgo))}
}
func (l life) ran(commit, minutesAgo int) life {
	return l.took(commit, minutesAgo).was(Healthy, minutesAgo)
}

func (l life) said(minutesAgo int) report {
	r := l.report(nil, "", nil)
	r.Time = ago(minutesAgo)
	return r
}

func TestDecide(t *testing.T) {
	const (
		waves   = "waves: [{name: canary, clusters: 'c*'}, {name: rest, soak: 1h}]\n"
		half    = "waves: [{name: canary, clusters: 'c*'}, {name: rest, soak: 1h, threshold: 50%}]\n"
		spread  = "waves: [{name: canary, clusters: 'c*'}, {name: rest, soak: 1h, spread: 100h}]\n"
		listed  = "clusters: [{name: c1}, {name: c2}]\n"
		evening = "windows: [{from: 20:00, to: 06:00, timeZone: %s, hotfixes: %t}]\n"
		hotfix  = "Fix it\n\nKeelson-Hotfix: true\n"
	)
	old := life{}.ran(1, 1000)
	one := func(l life) map[string]report { return map[string]report{"c1": l.said(0)} }
	for _, tt := range []struct {
		name, policy, cluster string
		// The ref holds commits 1 to 3. The cluster is healthy on 1, unless set.
		life     *life
		message  string
		change   func(*situation)
		reports  map[string]report
		take     int
		rollBack bool
		waiting  string
	}{
		{name: "no policy", take: 3},
		{name: "canary takes the tip", policy: waves, cluster: "c1", take: 3},
		{name: "canary lets a commit settle", policy: waves, cluster: "c1", life: new(old.took(2, 1)), waiting: "to settle"},
		{name: "but not before a hotfix", policy: waves, cluster: "c1", life: new(old.took(2, 1)), message: hotfix, take: 3},
		{name: "a fix replaces a failure at once", policy: waves, cluster: "c1", life: new(old.took(2, 1).was(Failed, 0)), take: 3},
		{name: "soaked", policy: waves, reports: one(old.ran(3, 60)), take: 3},
		{name: "not yet soaked", policy: waves, reports: one(old.ran(3, 59)),
			waiting: `100% of wave "canary" has been healthy on it for 1h0m0s`},
		{name: "the newest soaked commit", policy: waves, reports: one(old.ran(2, 70).ran(3, 30)), take: 2, waiting: "waits until"},
		{name: "failed on the canary", policy: waves, reports: one(old.took(3, 90).was(Failed, 89)), waiting: "is stopped"},
		{name: "failed after its soak", policy: waves, reports: one(old.ran(3, 90).was(Failed, 1)), waiting: "is stopped"},
		{name: "a relapse restarts the soak", policy: waves, reports: one(old.ran(3, 90).was(Failed, 40).was(Healthy, 39)),
			waiting: "waits until"},
		{name: "a later failure cuts a soak short", policy: waves, reports: one(old.ran(2, 200).took(3, 170).was(Failed, 100)),
			waiting: "is stopped"},
		{name: "but leaves a finished one", policy: waves, reports: one(old.ran(2, 200).took(3, 100).was(Failed, 99)), take: 2,
			waiting: "is stopped"},
		{name: "the commit cut the canary off", policy: waves, reports: map[string]report{"c1": old.ran(3, 90).said(90)},
			waiting: "waits until"},
		{name: "the canary's clock is a day ahead", policy: waves,
			reports: map[string]report{"c1": old.ran(3, -1440).said(-1500)}, take: 3},
		{name: "no canary has reported", policy: waves, reports: map[string]report{}, waiting: "no cluster has reported"},
		{name: "a dead site blocks 100%", policy: listed + waves, reports: one(old.ran(3, 60)), waiting: "waits until"},
		{name: "but not 50%", policy: listed + half, reports: one(old.ran(3, 60)), take: 3},
		{name: "an unlisted cluster has no say", policy: listed + half, reports: map[string]report{"c9": old.ran(3, 60).said(0)},
			waiting: "waits until"},
		{name: "nor has one of a later wave", policy: half,
			reports: map[string]report{"c1": old.said(0), "other": old.ran(3, 60).said(0)}, waiting: "waits until"},
		{
			name: "one canary skipped the commit", policy: waves, take: 2, waiting: "waits until",
			reports: map[string]report{"c1": old.ran(2, 90).said(0), "c2": old.ran(3, 80).said(0)},
		},
		{
			name: "one canary failed on it and was fixed", policy: waves, waiting: "waits until",
			reports: map[string]report{"c1": old.ran(2, 90).said(0), "c2": old.took(2, 90).was(Failed, 85).ran(3, 80).said(0)},
		},
		{name: "reverted during its soak", policy: waves, message: "This reverts commit " + hash(2),
			reports: one(old.ran(2, 70).ran(3, 30)), waiting: "waits until"},
		{name: "hotfix skips soak and spread", policy: spread, message: hotfix, reports: one(old.ran(3, 0)), take: 3},
		{name: "hotfix still needs a healthy canary", policy: waves, message: hotfix, reports: one(old.took(3, 1)), waiting: "waits until"},
		{name: "talk of a hotfix is no mark", policy: waves, message: "Explain Keelson-Hotfix: true", reports: one(old.ran(3, 0)),
			waiting: "waits until"},
		{name: "spread", policy: spread, reports: one(old.ran(3, 60)), waiting: "turn"},
		{name: "shut in Berlin", policy: fmt.Sprintf(evening, "Europe/Berlin", false), message: hotfix,
			waiting: "opens at 2026-01-05 20:00 CET"},
		{name: "open in Tokyo", policy: fmt.Sprintf(evening, "Asia/Tokyo", false), take: 3},
		{name: "open to hotfixes", policy: fmt.Sprintf(evening, "Europe/Berlin", true), message: hotfix, take: 3},
		{name: "a new cluster ignores window and spread", policy: spread + fmt.Sprintf(evening, "UTC", false), life: &life{},
			reports: one(old.ran(3, 60)), take: 3},
		{name: "a new cluster avoids a bad tip", policy: waves, life: &life{}, reports: one(old.took(3, 9).was(Failed, 8)), take: 1,
			waiting: "is stopped"},
		{name: "never back to an older commit", policy: waves, life: new(old.ran(2, 5)), reports: one(old), waiting: "waits until"},
		{name: "force push", policy: waves, life: new(old.ran(9, 5)), reports: one(old.ran(3, 60)), take: 3},
		{name: "a stale tip is no force push", life: new(old.ran(9, 5)), change: func(s *situation) { s.stale = true }},
		{name: "forged: not on the ref", policy: waves, reports: one(old.ran(9, 500)), waiting: "waits until"},
		{name: "forged: not signed", policy: waves, reports: one(old.ran(2, 500)),
			change: func(s *situation) { s.history[1].refused = "unsigned" }, waiting: "waits until"},
		{name: "rollback is not yet due", policy: waves, cluster: "c1", life: new(old.took(3, 4).was(Failed, 4))},
		{name: "rollback", policy: waves, cluster: "c1", life: new(old.took(3, 5).was(Failed, 4)), rollBack: true},
		{name: "rollback of a commit that never settles and dropped the policy", life: new(old.took(3, 5)), rollBack: true},
		{name: "no rollback of a proven commit", policy: waves, cluster: "c1", life: new(old.ran(3, 500).was(Failed, 60))},
		{name: "no rollback with nowhere to go", policy: waves, cluster: "c1", life: new(life{}.took(3, 60))},
		{name: "rolled back stays back", policy: waves, cluster: "c1", life: new(life{old.took(3, 60).rollBack(ago(50))}),
			waiting: "was rolled back"},
		{name: "a rollback says why", policy: waves, cluster: "c1", life: new(life{old.took(3, 60).rollBack(ago(50))}),
			change: func(s *situation) { s.record.RejectedFor = "a pod crashes" }, waiting: "the cause: a pod crashes"},
		{name: "until a fix", policy: waves, cluster: "c1", life: new(life{old.took(2, 60).rollBack(ago(50))}), take: 3},
	} {
		t.Run(tt.name, func(t *testing.T) {
			s := situation{
				now: noon, name: "site", policy: parsePolicy(t, tt.policy), record: old.record, reports: tt.reports,
				history: []candidate{{hash: hash(3), message: tt.message}, {hash: hash(2)}, {hash: hash(1)}},
			}
			if tt.cluster != "" {
				s.name = tt.cluster
			}
			if tt.life != nil {
				s.record = tt.life.record
			}
			if tt.change != nil {
				tt.change(&s)
			}
			d, take := decide(s), ""
			if tt.take > 0 {
				take = hash(tt.take)
			}
			if d.take != take || d.rollBack != tt.rollBack || !strings.Contains(d.waiting, tt.waiting) ||
				(d.waiting == "") != (tt.waiting == "") {
				t.Errorf("got %+v", d)
			}
			s.now = noon.Add(time.Second)
			if decide(s).waiting != d.waiting {
				t.Errorf("a second later it says %q", decide(s).waiting)
			}
		})
	}
}

func TestSpreadIsEven(t *testing.T) {
	var quarters [4]int
	for i := range 1000 {
		quarters[offset(fmt.Sprint("store-", i), time.Hour)/(15*time.Minute)]++
	}
	if slices.Min(quarters[:]) < 200 {
		t.Errorf("clusters by quarter of the spread: %v", quarters)
	}
}
