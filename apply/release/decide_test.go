package release

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	helm "helm.sh/helm/v3/pkg/release"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	// Flags on the command line still win.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// historyOf reads words such as "deployed", for a person's revision, and
// "failed/upgrade/b", for ours with its action and inputs. A fourth part marks
// a transient fault.
func historyOf(text string) History {
	var history History
	for i, word := range strings.Fields(text) {
		parts := append(strings.Split(word, "/"), "", "", "")
		history = append(history, Revision{Number: i + 1, Status: helm.Status(parts[0]), Action: Action(parts[1]),
			Inputs: parts[2], Passing: parts[3] != ""})
	}
	return history
}

func TestDecide(t *testing.T) {
	const good = "deployed/install/a "
	for _, c := range []struct {
		name, history string
		// The inputs are "b", and the timeout a minute.
		with Situation
		want string
	}{
		{"nothing yet", "", Situation{}, "install"},
		{"uninstalled with its history kept", "superseded uninstalled", Situation{Handled: "b"}, "install"},
		{"up to date", "deployed/install/b", Situation{}, "leave"},
		{"inputs changed", good, Situation{Handled: "a"}, "upgrade"},
		{"newest record damaged", "deployed/install/b", Situation{Damaged: true}, "upgrade"},
		{"first sight of a person's release", "deployed", Situation{}, "upgrade"},
		{"a person's rollback", "superseded superseded deployed", Situation{Handled: "b"}, "leave"},
		{"a person's rollback of our dead attempt", "superseded pending-upgrade/upgrade/b deployed", Situation{Handled: "a"}, "leave"},
		{"a person's rollback, then new inputs", "superseded superseded deployed", Situation{Handled: "a"}, "upgrade"},
		{"a person's rollback, then old inputs again", "superseded/install/b superseded deployed", Situation{Handled: "a"}, "upgrade"},
		{"a person's rollback, then a retry", "superseded deployed", Situation{Handled: "b", Forced: true}, "upgrade"},
		{"a person at work", good + "pending-upgrade", Situation{Age: 59 * time.Second}, "wait"},
		{"a person uninstalling", "uninstalling", Situation{}, "wait"},
		{"a person's time is up", good + "pending-upgrade", Situation{Age: time.Minute}, "upgrade"},
		{"a retry doesn't wait", good + "pending-rollback", Situation{Forced: true}, "upgrade"},
		{"a person's dead install", "pending-install", Situation{Age: time.Hour}, "install"},
		{"another Keelson at work", good + "pending-upgrade/upgrade/b", Situation{WriterAlive: true}, "wait"},
		{"our dead upgrade", good + "pending-upgrade/upgrade/b", Situation{Abort: true}, "upgrade resumed"},
		{"our dead rollback", good + "failed/upgrade/b pending-rollback/rollback/b", Situation{}, "rollback resumed"},
		{"our dead install of other inputs", "pending-install/install/a", Situation{}, "install"},
		{"our dead uninstall", "uninstalling/install/uninstall", Situation{}, "upgrade"},
		{"all superseded", "superseded superseded", Situation{}, "upgrade"},
		{"all failed, and once perhaps deployed", "failed failed", Situation{}, "upgrade"},
		{"first install failed", "failed/install/b", Situation{RollBack: true}, "install resumed"},
		{"installs keep failing", "failed/install/c failed/install/a", Situation{}, "install"},
		{"install failed after an uninstall", "superseded uninstalled failed/install/b", Situation{RollBack: true}, "install resumed"},
		{"upgrade failed", good + "failed/upgrade/b", Situation{}, "upgrade resumed"},
		{"abort", good + "failed/upgrade/b", Situation{Abort: true}, "stay"},
		{"abort on a person's failure", good + "failed", Situation{Abort: true, Handled: "b"}, "stay"},
		{"abort, then new inputs", good + "failed/upgrade/c", Situation{Abort: true}, "upgrade"},
		{"abort, then a retry", good + "failed/upgrade/b", Situation{Abort: true, Forced: true}, "upgrade resumed"},
		{"an outage is no failure", good + "failed/upgrade/b/passing", Situation{Abort: true, RollBack: true}, "upgrade resumed"},
		{"roll back on failure", good + "failed/upgrade/b", Situation{RollBack: true, Abort: true}, "rollback"},
		{"rolled back", "superseded failed/upgrade/b deployed/rollback/b", Situation{RollBack: true}, "stay"},
		{"the rollback failed too", good + "failed/upgrade/b failed/rollback/b", Situation{RollBack: true}, "rollback resumed"},
	} {
		t.Run(c.name, func(t *testing.T) {
			c.with.History, c.with.Inputs, c.with.Timeout = historyOf(c.history), "b", time.Minute
			decision := Decide(c.with)
			got := string(decision.Action)
			if decision.Resume {
				got += " resumed"
			}
			if got != c.want {
				t.Errorf("got %s (%s), want %s", got, decision.Reason, c.want)
			}
		})
	}
}

func drawHistory(t *rapid.T) History {
	word := rapid.Custom(func(t *rapid.T) string {
		ours := []string{"pending-install/install", "pending-upgrade/upgrade", "pending-rollback/rollback", "uninstalling/upgrade"}
		for _, status := range []string{"deployed", "superseded", "failed"} {
			ours = append(ours, status+"/install", status+"/upgrade", status+"/rollback")
		}
		if rapid.Bool().Draw(t, "ours") {
			return rapid.SampledFrom(ours).Draw(t, "kind") + rapid.SampledFrom([]string{"/a", "/b", "/b/passing"}).Draw(t, "inputs")
		}
		const statuses = "deployed superseded failed uninstalled uninstalling unknown pending-install pending-upgrade pending-rollback"
		return rapid.SampledFrom(strings.Fields(statuses)).Draw(t, "status")
	})
	return historyOf(strings.Join(rapid.SliceOfN(word, 0, 8).Draw(t, "history"), " "))
}

// carryOut is what Deploy and Tidy do to a history.
func carryOut(s Situation, d Decision, end helm.Status) History {
	history := slices.Clone(s.History)
	next := Revision{Number: history.Newest().Number + 1, Status: end, Inputs: s.Inputs, Action: d.Action}
	if d.Resume {
		next.Number, history = next.Number-1, history[:len(history)-1]
	} else if history.Newest().Unfinished() {
		history[len(history)-1].Status = helm.StatusFailed
	}
	for i := range history {
		if history[i].Deployed() && end == helm.StatusDeployed {
			history[i].Status = helm.StatusSuperseded
		}
	}
	return append(history, next)
}

func TestDecideBringsAnyHistoryToRest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := Situation{History: drawHistory(t), Inputs: "b", Handled: rapid.SampledFrom([]string{"", "a", "b"}).Draw(t, "handled"),
			Abort: rapid.Bool().Draw(t, "abort"), RollBack: rapid.Bool().Draw(t, "rollBack"), Forced: rapid.Bool().Draw(t, "forced"),
			Damaged: rapid.Bool().Draw(t, "damaged"), WriterAlive: rapid.Bool().Draw(t, "alive"), Timeout: time.Minute}
		if d := Decide(s); d.Action == Wait && (d.For != time.Minute || !s.History.Newest().Unfinished()) {
			t.Fatalf("%+v waits for nobody, or for the wrong time", d)
		}
		s.Age = s.Timeout
		start := len(s.History)
		ends := rapid.SliceOfN(rapid.SampledFrom([]helm.Status{helm.StatusFailed, helm.StatusPendingUpgrade}), 0, 20).Draw(t, "mishaps")
		for _, end := range append(ends, helm.StatusDeployed) {
			d := Decide(s)
			if !d.Writes() {
				break
			}
			if newest := s.History.Newest(); d.Resume && (newest.Inputs != s.Inputs || newest.Deployed()) {
				t.Fatalf("%+v would rewrite %+v", d, newest)
			}
			s.History, s.Handled, s.Forced, s.Damaged = carryOut(s, d, end), s.Inputs, false, false
		}
		d, newest := Decide(s), s.History.Newest()
		if d.Action != Stalled && (d.Action != NoOp || !newest.Deployed()) || newest.Unfinished() {
			t.Fatalf("no rest: %+v on %+v", d, s.History)
		}
		if d.Action == Stalled && !s.Abort && newest.Action != Rollback {
			t.Fatalf("gave up with no policy that says to: %+v", s.History)
		}
		if made := len(s.History) - start; made > 2 {
			t.Fatalf("made %d revisions, want at most an attempt and a rollback: %+v", made, s.History)
		}
	})
}

func TestUntidy(t *testing.T) {
	for _, c := range []struct {
		name, history string
		keep          int
		want          string
	}{
		{"short", "superseded deployed", 10, "[] []"},
		{"oldest go first", "superseded superseded failed deployed", 2, "[1 2] []"},
		{"the last good one takes a place", "deployed failed failed failed", 2, "[2 3] []"},
		{"the newest stays beside it", "deployed failed failed", 1, "[2] []"},
		{"superseded is the best there is", "superseded superseded failed failed", 2, "[1 3] []"},
		{"two deployed", "deployed deployed", 10, "[] [1]"},
	} {
		t.Run(c.name, func(t *testing.T) {
			surplus, stale := historyOf(c.history).untidy(c.keep)
			if got := fmt.Sprint(numbers(surplus), numbers(stale)); got != c.want {
				t.Errorf("surplus and stale are %s, want %s", got, c.want)
			}
		})
	}
}

func numbers(revisions []Revision) []int {
	all := []int{}
	for _, r := range revisions {
		all = append(all, r.Number)
	}
	return all
}

func TestUntidyKeepsWhatMatters(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		history, keep := drawHistory(t), rapid.IntRange(1, 9).Draw(t, "keep")
		surplus, stale := history.untidy(keep)
		var left History
		for _, r := range history {
			if slices.Contains(stale, r) {
				r.Status = helm.StatusSuperseded
			} else if slices.Contains(surplus, r) {
				continue
			}
			left = append(left, r)
		}
		if len(left) > max(keep, 2) || len(left) < min(keep, len(history)) || left.Newest().Number != history.Newest().Number {
			t.Fatalf("left %v of %v", numbers(left), numbers(history))
		}
		before, _ := history.LastGood()
		if after, _ := left.LastGood(); after != before {
			t.Fatalf("the last good revision was %+v, and is %+v", before, after)
		}
		if surplus, stale := left.untidy(keep); len(surplus)+len(stale) > 0 {
			t.Fatalf("a second tidying finds %v and %v", numbers(surplus), numbers(stale))
		}
	})
}

func TestAWaitForARollbackNamesTheCommand(t *testing.T) {
	newest := Revision{Number: 3, Status: helm.StatusPendingRollback, Inputs: "a", Action: Rollback, Manual: true}
	d := Decide(Situation{History: History{newest}, Inputs: "a", WriterAlive: true, Timeout: time.Minute})
	if d.Action != Wait || !strings.Contains(d.Reason, "by keelson rollback") {
		t.Errorf("got %+v", d)
	}
}

func TestTheAdviceToRetryShowsThatItTakesAName(t *testing.T) {
	for _, history := range []string{"superseded/install/a failed/upgrade/b deployed/rollback/b", "deployed/install/a failed/upgrade/b"} {
		d := Decide(Situation{History: historyOf(history), Inputs: "b", Handled: "b", Abort: true})
		if !strings.HasSuffix(d.Reason, "keelson retry NAME") {
			t.Errorf("%s: got %q", history, d.Reason)
		}
	}
}
