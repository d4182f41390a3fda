package fleet

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"keelson.io/keelson/deploy/gitserver"
	"keelson.io/keelson/source/git"
	"keelson.io/keelson/source/tree"
)

// fixture is a real git server with a source and a status repository.
type fixture struct {
	testing.TB
	server         *gitserver.Server
	config, status *gitserver.Repo
	auth           git.Auth
	signers        string
	// now is every cluster's clock, unless it is zero.
	now time.Time
}

func newFixture(t testing.TB, options gitserver.Options) *fixture {
	f := &fixture{TB: t, now: noon}
	options.Dir = t.TempDir()
	var err error
	f.server, err = gitserver.Start(options)
	f.check(err)
	t.Cleanup(f.server.Close)
	f.auth = git.Auth{CAFile: f.server.CAFile, TokenFile: f.server.TokenFile}
	f.config, err = f.server.NewRepo("config")
	f.check(err)
	f.status, err = f.server.NewRepo("status")
	f.check(err)
	return f
}

func (f *fixture) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) git(args ...string) string {
	f.Helper()
	out, err := f.config.Git(args...)
	f.check(err)
	return out
}

// commit takes paths and contents by turns.
func (f *fixture) commit(pairs ...string) string {
	f.Helper()
	files := map[string]string{}
	for i := 0; i < len(pairs); i += 2 {
		files[pairs[i]] = pairs[i+1]
	}
	hash, err := f.config.Commit("change", files)
	f.check(err)
	return hash
}

func (f *fixture) source(cluster tree.Options) *git.Source {
	source, err := git.New(git.Options{URL: f.config.URL, Auth: f.auth, Tree: cluster})
	f.check(err)
	f.Cleanup(func() { f.check(source.Close()) })
	return source
}

type memory struct {
	mu    sync.Mutex
	data  []byte
	saves int
	err   error
	// refusal fails only saves.
	refusal error
}

func (m *memory) Load(context.Context) ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.data, m.err
}

func (m *memory) Save(_ context.Context, data []byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.refusal != nil {
		return m.refusal
	}
	if m.err == nil {
		m.data, m.saves = data, m.saves+1
	}
	return m.err
}

// cluster is a Gate whose loops a test turns by hand.
type cluster struct {
	*Gate
	f                *fixture
	memory           *memory
	cache, statusURL string
}

func (f *fixture) cluster(name, statusURL string) *cluster {
	c := &cluster{f: f, memory: &memory{}, cache: f.TempDir(), statusURL: statusURL}
	c.start(name)
	f.Cleanup(c.stop)
	return c
}

func (c *cluster) start(name string) {
	f := c.f
	source, err := git.New(git.Options{
		URL: f.config.URL, Ref: "main", Auth: f.auth, CacheDir: c.cache, SignersFile: f.signers,
		Interval: 20 * time.Millisecond, Tree: tree.Options{ClusterName: name},
	})
	f.check(err)
	c.Gate, err = NewGate(source, Options{StatusURL: c.statusURL, StatusAuth: f.auth, Memory: c.memory})
	f.check(err)
	if !f.now.IsZero() {
		c.now = func() time.Time { return f.now }
	}
}

func (c *cluster) stop() {
	c.Close()
	c.f.check(c.source.Close())
}

func (c *cluster) restart() {
	c.stop()
	c.start(c.name)
}

// tick is one round of each loop of Watch.
func (c *cluster) tick() {
	_, _ = c.source.Poll(c.f.Context()) // The snapshot shows a failure.
	_, err := c.step(c.f.Context())
	c.f.check(err)
	_, err = c.publisher.publish(c.f.Context())
	c.publisher.setFault(err)
}

// want ticks a second later, and checks the snapshot's commit and faults.
func (c *cluster) want(commit, fault string) {
	c.f.Helper()
	c.f.now = c.f.now.Add(time.Second)
	c.tick()
	got, err := c.Snapshot(c.f.Context())
	c.f.check(err)
	if got.Revision != commit || (fault == "") != (len(got.Faults) == 0) || !strings.Contains(fmt.Sprint(got.Faults), fault) {
		c.f.Fatalf("%s has %s with %v, want %s with %q", c.name, got.Revision, got.Faults, commit, fault)
	}
}

// settle plays the engine, and pushes the outcome.
func (c *cluster) settle(firstError string) {
	c.f.Helper()
	got, err := c.Snapshot(c.f.Context())
	c.f.check(err)
	c.Report(Health{Revision: got.Revision, Settled: true, Healthy: firstError == "", FirstError: firstError})
	c.f.check(c.Flush(c.f.Context()))
}
