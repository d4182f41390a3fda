package dir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"keelson.io/keelson/source/internal/wakeup"
	"keelson.io/keelson/source/snapshot"
)

const timeout = time.Minute

// fixture is a scratch folder whose "m" is the manifests directory.
type fixture struct {
	testing.TB
	base    string
	source  *Source
	changed chan struct{}
}

// newFixture never rescans, so that only events can make a test pass.
func newFixture(t testing.TB) *fixture {
	s := &fixture{TB: t, base: t.TempDir(), changed: make(chan struct{}, 1)}
	s.source = New(Options{Path: s.path("m"), rescan: time.Hour})
	return s
}

func (s *fixture) path(name string) string { return filepath.Join(s.base, name) }

func (s *fixture) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func configMap(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name + "\n"
}

func (s *fixture) write(name, object string) {
	s.must(os.MkdirAll(filepath.Dir(s.path(name)), 0o755))
	s.must(os.WriteFile(s.path(name), []byte(configMap(object)), 0o644))
}

func (s *fixture) link(name, target string) {
	s.must(os.MkdirAll(filepath.Dir(s.path(name)), 0o755))
	s.must(os.Symlink(target, s.path(name)))
}

func (s *fixture) move(from, to string) { s.must(os.Rename(s.path(from), s.path(to))) }
func (s *fixture) remove(name string)   { s.must(os.RemoveAll(s.path(name))) }

// run starts a watch, and returns once it is in place.
func (s *fixture) run(watch func(context.Context, func())) {
	var running sync.WaitGroup
	s.Cleanup(running.Wait)
	running.Go(func() {
		watch(s.Context(), func() { wakeup.Send(s.changed) })
	})
	s.awaitCall("the watch to start")
}

func (s *fixture) awaitCall(what string) {
	s.Helper()
	select {
	case <-s.changed:
	case <-time.After(timeout):
		s.Fatalf("timed out waiting for %s", what)
	}
}

// listing gives each file's state, or its objects if it is parsed.
func (s *fixture) listing() string {
	s.Helper()
	taken, err := s.source.Snapshot(s.Context())
	if errors.Is(err, fs.ErrNotExist) {
		return "missing"
	}
	s.must(err)
	var parts []string
	for _, file := range taken.Files {
		state := string(file.State)
		if file.State == snapshot.Parsed {
			state = ""
			for _, object := range file.Objects {
				state += object.Name
			}
		}
		parts = append(parts, file.Path+"="+state)
	}
	for _, name := range taken.Unknown {
		parts = append(parts, name+"?")
	}
	return strings.Join(parts, " ")
}

func (s *fixture) expect(want string) {
	s.Helper()
	if got := s.listing(); got != want {
		s.Fatalf("got %q, want %q", got, want)
	}
}

// await looks only when called, as the engine does.
func (s *fixture) await(want string) {
	s.Helper()
	for got := "nothing"; got != want; got = s.listing() {
		s.awaitCall(fmt.Sprintf("%q, having seen %q", want, got))
	}
}

type step struct {
	do   func(*fixture)
	want string
}

var scenarios = map[string][]step{
	"created, edited, emptied, removed": {
		{func(s *fixture) { s.write("m/a.yaml", "a") }, "a.yaml=a"},
		{func(s *fixture) { s.write("m/a.yaml", "b") }, "a.yaml=b"},
		{func(s *fixture) { s.must(os.Truncate(s.path("m/a.yaml"), 0)) }, "a.yaml="},
		{func(s *fixture) { s.remove("m/a.yaml") }, ""},
	},
	"same size and time": {
		{func(s *fixture) { s.write("m/a.yaml", "a"); s.must(os.Chtimes(s.path("m/a.yaml"), epoch, epoch)) }, "a.yaml=a"},
		{func(s *fixture) { s.write("m/a.yaml", "b"); s.must(os.Chtimes(s.path("m/a.yaml"), epoch, epoch)) }, "a.yaml=b"},
	},
	"editors and rsync": {
		{func(s *fixture) {
			s.write("m/a.yaml", "a")
			s.write("m/.a.yaml.swp", "x")
			s.link("m/.#a.yaml", "user@host")
		}, "a.yaml=a"},
		{func(s *fixture) { s.move("m/a.yaml", "m/a.yaml~"); s.write("m/a.yaml", "b") }, "a.yaml=b"},
		{func(s *fixture) { s.write("m/.a.yaml.Xy12", "c"); s.move("m/.a.yaml.Xy12", "m/a.yaml") }, "a.yaml=c"},
	},
	"folders": {
		{func(s *fixture) { s.write("m/.git/a.yaml", "x") }, ""},
		{func(s *fixture) { s.write("m/x/y/a.yaml", "a") }, "x/y/a.yaml=a"},
		{func(s *fixture) { s.move("m/x", "m/z") }, "z/y/a.yaml=a"},
		{func(s *fixture) { s.write("m/z/y/a.yaml", "b") }, "z/y/a.yaml=b"},
		{func(s *fixture) { s.move("m/z", "away") }, ""},
	},
	"two folders swap names": {
		{func(s *fixture) { s.write("m/x/in/a.yaml", "a"); s.write("m/y/in/b.yaml", "b") }, "x/in/a.yaml=a y/in/b.yaml=b"},
		{func(s *fixture) { s.move("m/x", "t"); s.move("m/y", "m/x"); s.move("t", "m/y") }, "x/in/b.yaml=b y/in/a.yaml=a"},
		{func(s *fixture) { s.write("m/x/in/b.yaml", "c") }, "x/in/b.yaml=c y/in/a.yaml=a"},
		{func(s *fixture) { s.write("m/y/in/a.yaml", "d") }, "x/in/b.yaml=c y/in/a.yaml=d"},
	},
	"not there yet, replaced, removed": {
		{func(*fixture) {}, "missing"},
		{func(s *fixture) { s.write("m/a.yaml", "a") }, "a.yaml=a"},
		{func(s *fixture) { s.write("new/b.yaml", "b"); s.move("m", "old"); s.move("new", "m") }, "b.yaml=b"},
		{func(s *fixture) { s.write("m/b.yaml", "c") }, "b.yaml=c"},
		{func(s *fixture) { s.remove("m") }, "missing"},
		{func(s *fixture) { s.write("m/a.yaml", "a") }, "a.yaml=a"},
	},
	"the directory is a link that is switched": {
		{func(s *fixture) { s.link("m", "releases/1/m") }, "missing"},
		{func(s *fixture) { s.write("releases/1/m/a.yaml", "a") }, "a.yaml=a"},
		{func(s *fixture) { s.write("releases/2/a.yaml", "b"); s.link("next", "releases/2"); s.move("next", "m") }, "a.yaml=b"},
	},
	"a ConfigMap volume": {
		{func(s *fixture) {
			s.write("m/..1/a.yaml", "a")
			s.link("m/..data", "..1")
			s.link("m/a.yaml", "..data/a.yaml")
		}, "a.yaml=a"},
		{func(s *fixture) {
			s.write("m/..2/a.yaml", "b")
			s.link("m/..new", "..2")
			s.move("m/..new", "m/..data")
		}, "a.yaml=b"},
	},
	"a file linked into a store": {
		{func(s *fixture) {
			s.write("store/1/f", "a")
			s.link("static", "store/1")
			s.link("m/a.yaml", s.path("static/f"))
		}, "a.yaml=a"},
		{func(s *fixture) { s.write("store/1/f", "b") }, "a.yaml=b"},
		{func(s *fixture) { s.write("store/2/f", "c"); s.link("next", "store/2"); s.move("next", "static") }, "a.yaml=c"},
		{func(s *fixture) { s.remove("store/2") }, "a.yaml=Broken"},
		{func(s *fixture) { s.write("store/2/f", "d") }, "a.yaml=d"},
	},
	"a linked folder": {
		{func(s *fixture) { s.write("out/a.yaml", "a"); s.link("m/x", "../out"); s.link("m/y", "../out") }, "x/a.yaml=a y/a.yaml=a"},
		{func(s *fixture) { s.write("out/a.yaml", "b") }, "x/a.yaml=b y/a.yaml=b"},
		{func(s *fixture) { s.move("out", "gone") }, "x? y?"},
	},
	"loops, and what is not a file": {
		{func(s *fixture) { s.write("m/a.yaml", "a"); s.link("m/up", ".."); s.link("m/x/self", ".") }, "a.yaml=a up? x/self?"},
		{func(s *fixture) { s.link("m/b.yaml", "b.yaml") }, "a.yaml=a b.yaml=Broken up? x/self?"},
		{func(s *fixture) { s.remove("m/a.yaml"); s.must(unix.Mkfifo(s.path("m/a.yaml"), 0o600)) }, "a.yaml=Broken b.yaml=Broken up? x/self?"},
	},
}

var epoch = time.Unix(1, 0)

func TestHowFilesArrive(t *testing.T) {
	for name, steps := range scenarios {
		t.Run(name+"/unwatched", func(t *testing.T) {
			s := newFixture(t)
			for _, step := range steps {
				step.do(s)
				s.expect(step.want)
			}
		})
		t.Run(name+"/announced by the watch", func(t *testing.T) {
			t.Parallel()
			s := newFixture(t)
			steps[0].do(s)
			s.run(s.source.Watch)
			s.expect(steps[0].want)
			for _, step := range steps[1:] {
				step.do(s)
				s.await(step.want)
			}
		})
		t.Run(name+"/read before the watch has spoken", func(t *testing.T) {
			t.Parallel()
			s := newFixture(t)
			s.run(s.source.Watch)
			for _, step := range steps {
				step.do(s)
				s.expect(step.want)
			}
		})
	}
}

func TestARescanFindsWhatRaisesNoEvent(t *testing.T) {
	s := newFixture(t)
	s.source = New(Options{Path: s.path("m"), rescan: 20 * time.Millisecond})
	s.write("m/a.yaml", "a")
	s.must(os.Mkdir(s.path("out"), 0o755))
	s.must(os.Link(s.path("m/a.yaml"), s.path("out/hard")))
	s.run(s.source.Watch)
	s.expect("a.yaml=a")
	s.write("out/hard", "b")
	s.await("a.yaml=b")
}

func TestAFileIsNotADirectory(t *testing.T) {
	s := newFixture(t)
	s.write("m", "a")
	if _, err := s.source.Snapshot(t.Context()); err == nil || !strings.Contains(err.Error(), "not a directory") {
		t.Errorf("got %v", err)
	}
}

func TestNotifyFollowsNewFolders(t *testing.T) {
	s := newFixture(t)
	s.run(func(ctx context.Context, changed func()) { Notify(ctx, s.path("m"), changed) })
	s.must(os.MkdirAll(s.path("new/charts"), 0o755))
	s.move("new", "m")
	s.awaitCall("the folder")
	s.write("m/charts/a.tgz", "a")
	s.awaitCall("the file")
}

func BenchmarkOneSave(b *testing.B) {
	for _, count := range []int{10, 1000} {
		b.Run(fmt.Sprint(count, " files"), func(b *testing.B) {
			s := newFixture(b)
			for i := range count {
				s.write(fmt.Sprintf("m/%d.yaml", i), fmt.Sprint("n", i))
			}
			s.run(s.source.Watch)
			s.listing()
			for i := 0; b.Loop(); i++ {
				s.write("m/0.yaml", fmt.Sprint("v", i))
				_, err := s.source.Snapshot(b.Context())
				s.must(err)
			}
		})
	}
}
