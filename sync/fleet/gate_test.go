package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"keelson.io/keelson/deploy/gitserver"
	"keelson.io/keelson/source/git"
	"keelson.io/keelson/source/tree"
)

const twoWaves = "waves: [{name: canary, clusters: lab, rollbackAfter: 5m}, {name: rest, soak: 10m}]\n"

// rolledOut gives a canary and a site that are both healthy on a first commit.
func rolledOut(f *fixture) (lab, site *cluster, first string) {
	first = f.commit("keelson.yaml", twoWaves, "note.txt", "first")
	lab, site = f.cluster("lab", f.status.URL), f.cluster("site", f.status.URL)
	if _, err := site.Snapshot(f.Context()); err == nil || !strings.Contains(err.Error(), "no commit yet") {
		f.Fatalf("a new site with no canary gave %v", err)
	}
	lab.want(first, "")
	lab.settle("")
	soak(lab)
	site.want(first, "")
	site.settle("")
	return lab, site, first
}

func soak(c *cluster) {
	c.f.now = c.f.now.Add(10 * time.Minute)
	c.tick()
}

func TestPassesThroughWithNoPolicy(t *testing.T) {
	t.Parallel()
	f := newFixture(t, gitserver.Options{})
	c := f.cluster("", "")
	c.want(f.commit(), "")
	c.settle("broken")
	next := f.commit("keelson.yaml", "apiVersion: v1\nkind: Namespace\nmetadata: {name: keelson}")
	c.want(next, "")
	f.server.SetDown(true)
	c.restart()
	c.want(next, "HTTP 503")
	if c.memory.saves > 0 {
		t.Errorf("the memory was written %d times", c.memory.saves)
	}
}

func TestNewClusterTakesAListNamedLikeThePolicy(t *testing.T) {
	t.Parallel()
	f := newFixture(t, gitserver.Options{})
	tip := f.commit("keelson.yaml", "apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: Namespace, metadata: {name: keelson}}")
	f.cluster("", "").want(tip, "")
}

func TestBadCommitCannotOpenItsOwnGate(t *testing.T) {
	t.Parallel()
	f := newFixture(t, gitserver.Options{})
	lab, site, first := rolledOut(f)

	bad := f.commit("keelson.yaml", "", "note.txt", "bad")
	lab.want(bad, "")
	site.want(first, "waits until")
	lab.settle("app.yaml: crash")
	site.want(first, `failed in wave "canary"`)
	site.cache = t.TempDir()
	site.restart()
	site.want(first, `failed in wave "canary"`)
	if note, err := fs.ReadFile(site.source.Files(), "note.txt"); string(note) != "first" {
		t.Errorf("the site serves %q, %v", note, err)
	}

	f.now = f.now.Add(5 * time.Minute)
	lab.want(first, "rolled back")
	lab.settle("")
	rows, err := Status(t.Context(), StatusOptions{URL: f.status.URL})
	if err != nil || rows[0].Commit != first || !strings.Contains(rows[0].FirstError, "failed: app.yaml: crash") {
		t.Errorf("got %+v, %v", rows, err)
	}
	lab.restart()
	lab.want(first, "rolled back")
	lab.settle("")

	f.commit("keelson.yaml", "wavs: []")
	lab.want(first, "did you mean waves?")

	fix := f.commit("keelson.yaml", twoWaves)
	lab.want(fix, "")
	lab.settle("")
	site.want(first, "waits until")
	soak(lab)
	site.want(fix, "")
}

func TestIdleAndRestartAreSilent(t *testing.T) {
	t.Parallel()
	f := newFixture(t, gitserver.Options{})
	lab, site, first := rolledOut(f)
	before, saves := f.server.Counts(), lab.memory.saves
	site.want(first, "")
	if requests := f.server.Counts().Requests - before.Requests; requests != 1 {
		t.Errorf("an idle round made %d requests", requests)
	}
	lab.restart()
	lab.want(first, "")
	lab.Report(Health{Revision: first})
	lab.want(first, "")
	lab.settle("")
	if f.server.Counts().Pushes != before.Pushes || lab.memory.saves != saves {
		t.Error("a restart wrote something")
	}
	f.now = f.now.Add(time.Hour)
	lab.tick()
	lab.tick()
	if pushes := f.server.Counts().Pushes - before.Pushes; pushes != 1 || lab.memory.saves != saves {
		t.Errorf("an hour brought %d pushes and %d saves", pushes, lab.memory.saves-saves)
	}
}

func TestCanaryThatStaysUnsettledProvesNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t, gitserver.Options{})
	lab, site, first := rolledOut(f)
	next := f.commit()
	lab.want(next, "")
	lab.settle("")
	f.now = f.now.Add(9 * time.Minute)
	lab.Report(Health{Revision: next})
	f.now = f.now.Add(2 * time.Minute)
	lab.tick()
	site.want(first, "waits until")
	soak(lab)
	site.want(first, "is stopped")
}

func TestRollbackOfACommitThatTheEngineNeverSaw(t *testing.T) {
	t.Parallel()
	f := newFixture(t, gitserver.Options{})
	lab, _, first := rolledOut(f)
	f.commit()
	lab.tick()
	soak(lab)
	lab.want(first, "rolled back")
	if got := lab.publisher.last.State; got != RolledBack {
		t.Errorf("it reports %s", got)
	}
}

func TestWhatIsMissingHoldsTheCluster(t *testing.T) {
	t.Parallel()
	f := newFixture(t, gitserver.Options{})
	lab, site, first := rolledOut(f)
	next := f.commit()
	lab.memory.err = errors.New("no API server")
	lab.want(first, "can't record")
	lab.restart()
	if _, err := lab.Snapshot(t.Context()); !errors.Is(err, lab.memory.err) {
		t.Errorf("with no memory: %v", err)
	}
	lab.memory.err = nil
	lab.want(next, "")

	f.check(os.Rename(f.status.Dir, f.status.Dir+".away"))
	site.want(first, "status can't be read")
	soak(lab)
	lab.want(first, "can't report to the fleet")

	site.statusURL = ""
	site.restart()
	site.want(first, "--git-status-url")
	f.server.SetDown(true)
	site.restart()
	site.want(first, "HTTP 503")
}

func TestForgedStatus(t *testing.T) {
	t.Parallel()
	f := newFixture(t, gitserver.Options{})
	key := filepath.Join(t.TempDir(), "key")
	if err := exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key).Run(); err != nil {
		t.Fatalf("this test needs ssh-keygen, from the package openssh-client: %v", err)
	}
	f.signers = key + ".pub"
	f.git("config", "gpg.format", "ssh")
	f.git("config", "user.signingKey", key)
	f.git("config", "commit.gpgSign", "true")
	_, site, first := rolledOut(f)

	f.git("checkout", "-q", "-b", "side")
	side := f.commit("note.txt", "side")
	f.git("checkout", "-q", "main")
	f.git("commit", "-q", "--allow-empty", "--no-gpg-sign", "-m", "unsigned")
	unsigned := f.git("rev-parse", "HEAD")
	tip := f.commit()
	forge := func(commit string) {
		note, err := json.Marshal(life{}.ran(0, 0).said(-1000))
		f.check(err)
		f.check(site.statusRepo.Write(t.Context(), statusRef("lab"), []byte(strings.ReplaceAll(string(note), hash(0), commit))))
	}
	for _, commit := range []string{side, unsigned} {
		forge(commit)
		site.want(first, "waits until")
	}
	forge(tip) // This much a forger can do.
	site.want(tip, "")
}

func TestWindowWithNoStatusRepository(t *testing.T) {
	t.Parallel()
	f := newFixture(t, gitserver.Options{})
	c := f.cluster("shop", "")
	first := f.commit("keelson.yaml", "windows: [{from: 22:00, to: 06:00, timeZone: UTC}]")
	c.want(first, "")
	f.commit("keelson.yaml", "")
	next := f.commit()
	c.want(first, "opens at 2026-01-05 22:00 UTC")
	f.now = f.now.Add(10 * time.Hour)
	c.want(next, "")
	if len(c.memory.data) > 0 {
		t.Errorf("with no policy left it remembers %s", c.memory.data)
	}
}

func TestWatchRollsOutInOrder(t *testing.T) {
	t.Parallel()
	f := newFixture(t, gitserver.Options{})
	f.now = time.Time{}
	first := f.commit("keelson.yaml",
		"waves: [{name: a, clusters: a}, {name: b, clusters: b, soak: 50ms}, {name: c, soak: 50ms, spread: 50ms}]")
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	took := make(chan string, 100)
	for _, name := range []string{"c", "b", "a"} {
		c, last := f.cluster(name, f.status.URL), ""
		running.Go(func() {
			c.Watch(ctx, func() {
				if got, err := c.Snapshot(ctx); err == nil && got.Revision != last {
					last = got.Revision
					took <- name + last
					c.Report(Health{Revision: last, Settled: true, Healthy: true})
				}
			})
		})
	}
	want := func(commit string) {
		for _, name := range []string{"a", "b", "c"} {
			select {
			case got := <-took:
				if got != name+commit {
					t.Fatalf("got %s, want %s", got, name+commit)
				}
			case <-ctx.Done():
				t.Fatalf("%s never took %s", name, commit)
			}
		}
	}
	want(first)
	want(f.commit())
}

func TestStatus(t *testing.T) {
	t.Parallel()
	f := newFixture(t, gitserver.Options{})
	f.commit("keelson.yaml", "clusters: [{name: absent}]\n"+twoWaves)
	statusRepo, err := git.NewStatusRepo(f.status.URL, git.Auth{})
	f.check(err)
	defer statusRepo.Close()
	now := time.Now().UTC().Truncate(time.Second)
	note := func(when time.Time, rest string) string {
		return fmt.Sprintf(`{"time":%q,"heartbeat":%d,"commit":%q,%s}`, when.Format(time.RFC3339), time.Hour, hash(1), rest)
	}
	for name, text := range map[string]string{
		"lab":     note(now, `"state":"Healthy","wave":"canary"`),
		"dead":    note(now.Add(-4*time.Hour), `"state":"Healthy"`),
		"hostile": note(now, `"state":"Failed","error":"a\u001b[2J\n\u202eb`+strings.Repeat("c", 5000)+`"`),
		"garbled": note(now, `"state":"\u001b"`),
		"a/b":     note(now, `"state":"Healthy"`),
	} {
		f.check(statusRepo.Write(t.Context(), statusRef(name), []byte(text)))
	}
	got, err := Status(t.Context(), StatusOptions{URL: f.status.URL, Source: f.source(tree.Options{})})
	f.check(err)
	if diff := cmp.Diff([]Row{
		{"lab", "canary", hash(1), Healthy, "", now},
		{"absent", "rest", "", Unknown, "it has never reported", time.Time{}},
		{"dead", "rest", hash(1), Silent, "", now.Add(-4 * time.Hour)},
		{"garbled", "rest", "", Unknown, "its status can't be read", time.Time{}},
		{"hostile", "rest", hash(1), Failed, "a [2J b" + strings.Repeat("c", maxError-7), now},
	}, got); diff != "" {
		t.Error(diff)
	}
	f.commit("keelson.yaml", "wavs: []")
	if got, err := Status(t.Context(), StatusOptions{URL: f.status.URL, Source: f.source(tree.Options{})}); len(got) != 4 {
		t.Errorf("with a tip that breaks keelson.yaml: %+v, %v", got, err)
	}
}

func TestBadOptions(t *testing.T) {
	f := newFixture(t, gitserver.Options{})
	for want, tt := range map[string]struct {
		name    string
		options Options
	}{
		"needs --cluster-name": {"", Options{StatusURL: f.status.URL}},
		"the source's own":     {"a", Options{StatusURL: f.config.URL}},
		"up to 24h":            {"a", Options{Heartbeat: 25 * time.Hour}},
	} {
		if _, err := NewGate(f.source(tree.Options{ClusterName: tt.name}), tt.options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAPushedErrorHoldsNoCredentials(t *testing.T) {
	f := newFixture(t, gitserver.Options{})
	f.commit("keelson.yaml", twoWaves)
	lab := f.cluster("lab", f.status.URL)
	lab.tick()
	lab.settle("fetch https://me:hunter2@host/chart.tgz")
	notes, err := lab.statusRepo.Read(t.Context(), statusRef("lab"))
	f.check(err)
	if note := string(notes[statusRef("lab")]); strings.Contains(note, "hunter2") || !strings.Contains(note, "//***@host") {
		t.Errorf("pushed %s", note)
	}
}
