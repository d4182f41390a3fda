package fleet

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"keelson.io/keelson/deploy/gitserver"
	"keelson.io/keelson/source/git"
	"keelson.io/keelson/source/targets"
	"keelson.io/keelson/source/tree"
)

func TestProgressOfACommitOnOneCluster(t *testing.T) {
	older, this, later := strings.Repeat("a", 40), strings.Repeat("b", 40), strings.Repeat("c", 40)
	other := strings.Repeat("d", 40)
	target := rollout{commit: this, later: map[string]bool{later[:12]: true}, unreached: map[string]bool{"stable": true, older: true}}
	for name, c := range map[string]struct {
		report report
		silent bool
		want   Progress
		reason string
	}{
		"healthy on it":             {report: report{Commit: this, State: Healthy}, want: Done},
		"healthy on a later commit": {report: report{Commit: later, State: Healthy}, want: Done, reason: "later commit cccc"},
		"healthy, then silent":      {report: report{Commit: this, State: Healthy}, silent: true, want: Unreachable, reason: "not reported"},
		"at work":                   {report: report{Commit: this, State: Progressing}, want: Applying},
		"failed on it":              {report: report{Commit: this, State: Failed, Error: "a.yaml"}, want: Failing, reason: "a.yaml"},
		"suspended by a person":     {report: report{Commit: this, State: Failed, Intervened: true}, want: Paused},
		"failed on an older commit": {report: report{Ref: "main", Commit: older, State: Failed}, want: Waiting, reason: "not seen"},
		"back on it from a later":   {report: report{Commit: this, State: RolledBack, Rejected: later}, want: Done},
		"on another branch":         {report: report{Ref: "stable", Commit: older, State: Healthy}, want: Skipped, reason: "follows stable"},
		"pinned":                    {report: report{Ref: older, Commit: older, State: Healthy}, want: Skipped, reason: "pinned"},
		"unreadable":                {report: report{State: Unknown}, want: Unreported},
		"rolled back by an earlier version": {
			report: report{Commit: older, State: RolledBack, Error: "commit " + this[:12] + " failed: a.yaml"},
			want:   Failing, reason: "rolled back: a.yaml",
		},
		"refused": {
			report: report{Commit: older, State: Healthy, lag: lag{Tip: this, Refused: true, Waiting: "unsigned"}},
			want:   Failing, reason: "unsigned",
		},
		"behind a window": {
			report: report{Commit: older, State: Healthy, lag: lag{Tip: this, Waiting: "window"}},
			want:   Waiting, reason: "window",
		},
		"healthy on it, and failed on the next": {
			report: report{Commit: other, State: Failed, Runs: []run{{Commit: this, Since: noon}, {Commit: other, Failed: true}}},
			want:   Done, reason: "moved on",
		},
	} {
		row := Row{Health: c.report.State}
		if c.silent {
			row.Health = Silent
		}
		if got, reason := target.judge(row, c.report.bounded()); got != c.want || !strings.Contains(reason, c.reason) {
			t.Errorf("%s: got %s (%s), want %s (%s)", name, got, reason, c.want, c.reason)
		}
	}
}

func TestWhenAWaitEnds(t *testing.T) {
	for _, c := range []struct {
		clusters       string
		tolerate       int
		ended, healthy bool
	}{
		{"", 0, false, false},
		{"done done skipped", 0, true, true},
		{"skipped", 0, true, false},
		{"done waiting", 1, false, false},
		{"failed waiting", 0, true, false},
		{"failed waiting", 1, false, false},
		{"failed done", 1, true, true},
		{"failed", 1, true, false},
		{"silent applying", 0, false, false},
		{"silent done", 0, true, false},
		{"silent paused done", 1, true, false},
		{"unknown done", 0, false, false},
		{"unknown done", 1, true, true},
	} {
		var o Overview
		for progress := range strings.FieldsSeq(c.clusters) {
			o.Clusters = append(o.Clusters, ClusterProgress{Progress: Progress(progress)})
		}
		if outcome, ended := conclude(&o, c.tolerate); ended != c.ended || outcome.Healthy != c.healthy {
			t.Errorf("%+v: ended is %t, and the outcome %+v", c, ended, outcome)
		}
	}
}

func TestAWaitLeavesOutNoClusterOnAGuess(t *testing.T) {
	read := &reading{policy: &targets.Config{}, now: noon, reports: map[string]report{
		"current": {Ref: "main", Wave: "second", Rule: waveRule{Number: 2}, Listed: map[string]string{"region": "eu"}, Time: noon},
		"earlier": {Wave: "first", Time: noon},
	}}
	for _, o := range []WaitOptions{{UntilWave: "second"}, {Selector: labels.SelectorFromSet(labels.Set{"region": "eu"})}} {
		if _, err := read.narrow(read.overview(rollout{}), o); err == nil || !strings.Contains(err.Error(), "the status of earlier") {
			t.Errorf("%+v: got %v", o, err)
		}
	}
}

func TestAStaleSourceDoesNotNameTheNewestCommit(t *testing.T) {
	older, newer := strings.Repeat("a", 40), strings.Repeat("b", 40)
	read := &reading{head: &git.Commit{Hash: older}, stale: errors.New("down"), reports: map[string]report{"lab": {Commit: newer}}}
	if got := read.newest().commit; got != newer {
		t.Errorf("got %s", got)
	}
}

// watchedFleet has a canary and one more cluster, both healthy on a first commit.
type watchedFleet struct {
	*fixture
	lab, shop *cluster
}

func newWatchedFleet(t *testing.T) *watchedFleet {
	f := &watchedFleet{fixture: newFixture(t, gitserver.Options{})}
	f.now = time.Now() // A reader tells silence by the real clock.
	f.commit("keelson.yaml", "clusters: [{name: lab}, {name: shop, labels: {region: eu}}]\n"+
		"waves: [{name: first, clusters: lab}, {name: all}]")
	f.lab, f.shop = f.cluster("lab", f.status.URL), f.cluster("shop", f.status.URL)
	f.run(f.lab, "")
	f.run(f.shop, "")
	return f
}

func (f *watchedFleet) run(c *cluster, firstError string) {
	f.now = f.now.Add(time.Second)
	c.tick()
	c.settle(firstError)
}

func (f *watchedFleet) reader(withSource bool) *Reader {
	options := StatusOptions{URL: f.status.URL, Auth: f.auth}
	if withSource {
		options.Source = f.source(tree.Options{})
	}
	reader, err := NewReader(options)
	f.check(err)
	f.Cleanup(reader.Close)
	return reader
}

// wantWait runs one step after each read, and cuts the wait short when there are no more.
func (f *watchedFleet) wantWait(withSource bool, o WaitOptions, want string, steps ...func()) {
	f.Helper()
	ctx, cancel := context.WithCancelCause(f.Context())
	defer cancel(nil)
	o.Show = func(*Overview, error) {
		if len(steps) == 0 {
			cancel(errors.New("time is up"))
			return
		}
		steps[0]()
		steps = steps[1:]
	}
	outcome, err := f.reader(withSource).Wait(ctx, o)
	got := fmt.Sprint(err)
	if err == nil {
		got = fmt.Sprintf("%t: %s", outcome.Healthy, outcome.Summary)
	}
	if !strings.Contains(got, want) || len(steps) > 0 {
		f.Errorf("got %q with %d steps left, want %q", got, len(steps), want)
	}
}

func TestWaitFollowsACommitThroughTheWaves(t *testing.T) {
	f := newWatchedFleet(t)
	good := f.commit("a.txt", "1")
	f.wantWait(false, WaitOptions{Commit: good[:7]}, "false: is healthy on 1 of 2 clusters, and time is up", func() { f.run(f.lab, "") })
	f.wantWait(false, WaitOptions{Commit: good, UntilWave: "first"}, "true: is healthy on 1 of 1 cluster")
	f.wantWait(false, WaitOptions{Commit: good, Selector: labels.SelectorFromSet(labels.Set{"region": "eu"})}, "false: is healthy on 0 of 1")
	f.wantWait(false, WaitOptions{Commit: good, UntilWave: "frist"}, `no wave is known by the name "frist"`)
	f.wantWait(false, WaitOptions{Commit: "main"}, "not a commit's hash")
	f.wantWait(true, WaitOptions{Commit: "0123456"}, "so no cluster takes it")

	t.Log("it outlasts an outage of the git server")
	f.wantWait(true, WaitOptions{Commit: "main"}, "true: is healthy on 2 of 2 clusters",
		func() { f.server.SetDown(true) }, func() { f.server.SetDown(false); f.run(f.shop, "") })

	bad := f.commit("a.txt", "2")
	f.wantWait(false, WaitOptions{Commit: bad}, "false: has failed on 1 cluster", func() { f.run(f.lab, "a.txt is bad") })
	f.shop.tick()
	shop, err := f.reader(false).Cluster(t.Context(), "shop")
	f.check(err)
	if shop.Newest != bad || shop.Behind != 1 || !strings.Contains(shop.Reason, `it failed in wave "first"`) {
		t.Errorf("the cluster behind the failure is %+v", shop)
	}
}

func TestWaitForACommitThatIsOvertaken(t *testing.T) {
	f := newWatchedFleet(t)
	skipped := f.commit("a.txt", "1")
	f.run(f.lab, "")
	f.commit("a.txt", "2")
	f.run(f.lab, "")
	f.run(f.shop, "")
	f.wantWait(true, WaitOptions{Commit: skipped}, "true: is healthy on 2 of 2 clusters")
	f.wantWait(false, WaitOptions{Commit: skipped}, "name that with --git-url")

	_, err := f.config.Commit("This reverts commit "+skipped+".", map[string]string{"a.txt": "0"})
	f.check(err)
	f.wantWait(true, WaitOptions{Commit: skipped}, "false: was reverted by commit")
}
