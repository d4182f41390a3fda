package fleet

import (
	"context"
	"io/fs"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/wakeup"
	"keelson.io/keelson/deploy/gitserver"
	"keelson.io/keelson/source/git"
)

// records stands for the engine of one server.
type records struct {
	inForce atomic.Value
	changes chan struct{}
}

func (r *records) Health() (Health, bool)   { return Health{}, false }
func (r *records) Changes() <-chan struct{} { return r.changes }

func TestSeatNeverGoesBackBetweenTerms(t *testing.T) {
	t.Parallel()
	f := newFixture(t, gitserver.Options{})
	source, err := git.New(git.Options{URL: f.config.URL, Ref: "main", Interval: time.Hour})
	f.check(err)
	defer func() { f.check(source.Close()) }()
	cluster := &records{changes: make(chan struct{}, 1)}
	cluster.inForce.Store("")
	leader, err := NewLeaderSource(source, Options{InForce: func() string { return cluster.inForce.Load().(string) }})
	f.check(err)
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	running.Go(func() { leader.Run(ctx, cluster) })
	// term gives the commit with which a term begins, or the error, and the file served then.
	term := func() (string, string) {
		term, end := context.WithCancel(ctx)
		defer end()
		leader.Lead(term)
		taken, err := leader.Snapshot(ctx)
		note, _ := fs.ReadFile(source.Files(), "note.txt")
		if err != nil {
			return err.Error(), string(note)
		}
		return taken.Revision, string(note)
	}
	want := func(situation, commit, note string) {
		t.Helper()
		if got, served := term(); !strings.Contains(got, commit) || served != note {
			t.Fatalf("%s: it starts from %q and serves %q, want %q and %q", situation, got, served, commit, note)
		}
	}
	othersApply := func(note string) string {
		commit := f.commit("note.txt", note)
		cluster.inForce.Store(commit)
		return commit
	}

	want("a first term", f.commit("note.txt", "1"), "1")
	want("another server has led since", othersApply("2"), "2")

	third := othersApply("3")
	wakeup.Send(cluster.changes)
	for note := []byte(nil); string(note) != "3"; note, _ = fs.ReadFile(source.Files(), "note.txt") {
		if kube.Sleep(ctx, 20*time.Millisecond) != nil {
			t.Fatal("the standby never served the leader's commit")
		}
	}
	f.server.SetDown(true)
	want("git is down, but the standby had followed", third, "3")

	othersApply("4")
	want("git is down, and the standby had not", "applies nothing", "")
}

// vast is a cluster whose records never stop changing, and take long to look at.
type vast struct{ looking time.Duration }

func (v *vast) Changes() <-chan struct{} { return nil }

func (v *vast) Health() (Health, bool) {
	const look = 200 * time.Millisecond
	<-time.After(look)
	v.looking += look
	return Health{}, true
}

func TestLookingAtHealthLeavesTheTimeForWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Second)
		defer cancel()
		var cluster vast
		changes := make(chan struct{})
		close(changes)
		new(LeaderSource).report(ctx, nil, &cluster, changes)
		if cluster.looking < time.Second || cluster.looking > 5*time.Second {
			t.Errorf("it looked for %s of 100s, want 1s to 5s", cluster.looking)
		}
	})
}
