package git

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"keelson.io/keelson/deploy/gitserver"
	"keelson.io/keelson/source/tree"
)

func TestFollowsABranch(t *testing.T) {
	eachTransport(t, func(f *fixture, options Options) {
		options.Ref = "main"
		s := f.open(options)
		_ = f.wantNothing(s, `no branch or tag "main"`)
		first := f.commitFiles(map[string]string{"app.yaml": configMap("one"), "same.yaml": configMap("same")})
		before := f.want(s, first, "")
		after := f.want(s, f.commit("two"), "")
		if names(after) != "app.yaml:two same.yaml:same" || before.Files[1] != after.Files[1] {
			f.Errorf("got %s, or an unchanged file was read again", names(after))
		}

		f.git("commit", "-q", "--amend", "-m", "rewritten")
		rewritten := f.commit("rewritten")
		f.inBare("gc", "-q", "--prune=now")
		f.want(s, rewritten, "")

		f.inBare("update-ref", "-d", "refs/heads/main")
		f.want(s, rewritten, `no branch or tag "main"`)
		f.want(s, f.commit("back"), "")
	})
}

func TestRefs(t *testing.T) {
	eachTransport(t, func(f *fixture, options Options) {
		untagged := f.commit("untagged")
		tagged := map[string]string{}
		for _, tag := range []string{"v1.9.0", "v1.10.0", "v1.11.0-rc.1", "2.0.0"} {
			tagged[tag] = f.commit("x")
			f.git("tag", "-a", "-m", tag, tag)
		}
		f.git("push", "-q", "--tags")
		tip := f.commit("tip")
		for ref, want := range map[string]string{
			"": tip, "v1.9.0": tagged["v1.9.0"], "refs/tags/2.0.0": tagged["2.0.0"],
			"^1.2": tagged["v1.10.0"], ">=1.0 <1.10": tagged["v1.9.0"], untagged: untagged,
		} {
			options.Ref, f.cache = ref, f.TempDir()
			f.want(f.open(options), want, "")
		}
		for ref, want := range map[string]string{
			"v1.9": "no branch or tag", "^3": "no tag is in the range", strings.Repeat("1", 40): "does not have it",
		} {
			options.Ref = ref
			_ = f.wantNothing(f.open(options), want)
		}

		options.Ref = "^1"
		s := f.open(options)
		head, err := s.Head(f.Context())
		f.check(err)
		history, err := s.History(f.Context(), head, "")
		if err != nil || len(history) != 2 || history[1].Hash != tagged["v1.9.0"] {
			f.Errorf("the range's history is %v, %v", history, err)
		}
	})
}

func TestHistory(t *testing.T) {
	eachTransport(t, func(f *fixture, options Options) {
		s := f.open(options)
		first := f.commit("first")
		f.want(s, first, "")
		f.git("checkout", "-q", "-b", "side")
		f.commit("side")
		f.git("checkout", "-q", "main")
		f.git("merge", "-q", "--no-ff", "-m", "merge", "side")
		for range 10 {
			f.git("commit", "-q", "--allow-empty", "-m", "more")
		}
		f.commit("last")
		head, err := s.Poll(f.Context())
		f.check(err)
		want := strings.Fields(f.git("rev-list", "--first-parent", "HEAD"))
		for until, count := range map[string]int{want[2]: 3, first: len(want), "": len(want)} {
			history, err := s.History(f.Context(), head, until)
			f.check(err)
			if len(history) != count || history[count-1].Hash != want[count-1] {
				f.Errorf("until %q: got %v", until, history)
			}
		}
		got, err := s.snapshotAt(f.Context(), want[5], tree.Options{})
		if err != nil || names(got) != "app.yaml:side" {
			f.Errorf("an older commit gave %v, %v", got, err)
		}
	})
}

func noise(seed uint64, lines int) string {
	random := rand.New(rand.NewPCG(seed, 0))
	var text strings.Builder
	for range lines {
		fmt.Fprintf(&text, "# %016x\n", random.Uint64())
	}
	return text.String()
}

func TestMovesLittle(t *testing.T) {
	t.Parallel()
	f := newFixture(t, gitserver.Options{})
	f.commitFiles(map[string]string{"history.bin": noise(1, 20_000)})
	f.git("rm", "-q", "history.bin")
	large := noise(2, 10_000)
	tip := f.commitFiles(map[string]string{"app.yaml": large + configMap("one")})
	for i := range 300 {
		f.check(os.WriteFile(filepath.Join(f.repo.Dir, "refs", "heads", fmt.Sprint("other", i)), []byte(tip+"\n"), 0o600))
	}
	s := f.open(Options{Ref: "main"})
	step := func(name string, fetches, bytes int64) {
		t.Helper()
		before := f.server.Counts()
		f.want(s, tip, "")
		after := f.server.Counts()
		if after.Fetches-before.Fetches != fetches || after.Bytes-before.Bytes > bytes {
			t.Errorf("%s: from %+v to %+v", name, before, after)
		}
	}
	step("the first fetch is shallow", 1, 130_000)
	step("no change", 0, 1500)
	tip = f.commitFiles(map[string]string{"app.yaml": large + configMap("two")})
	step("one line of a large file", 1, 4000)
	f.check(s.Close())
	s = f.open(Options{Ref: "main"})
	step("a restart", 0, 3000)
}

func TestCacheIsBounded(t *testing.T) {
	t.Parallel()
	f := newFixture(t, gitserver.Options{})
	s := f.open(Options{})
	held := f.commit("held")
	f.want(s, held, "")
	f.check(s.Hold(t.Context(), held))
	for i := range 12 {
		f.want(s, f.commitFiles(map[string]string{"data.bin": noise(uint64(i), 1000)}), "")
	}
	large := 0
	for _, file := range f.objects() {
		info, err := os.Stat(file)
		f.check(err)
		if info.Size() > 10_000 {
			large++
		}
	}
	if large != keepRecent {
		t.Errorf("%d versions of the file are kept, want %d", large, keepRecent)
	}
	f.server.SetDown(true)
	_, err := s.snapshotAt(t.Context(), held, tree.Options{})
	f.check(err)
}

func TestServerDown(t *testing.T) {
	t.Parallel()
	f := newFixture(t, gitserver.Options{})
	good := f.commit("good")
	s := f.open(Options{})
	f.want(s, good, "")
	next := f.commit("next")
	f.server.SetDown(true)
	f.want(s, good, "HTTP 503")

	f.check(s.Close())
	other := f.open(Options{Ref: "other"})
	_ = f.wantNothing(other, "HTTP 503")
	f.check(other.Close())
	s = f.open(Options{})
	if got := names(f.want(s, good, "HTTP 503")); got != "app.yaml:good" {
		t.Errorf("after a reboot with no network: %s", got)
	}
	f.server.SetDown(false)
	f.want(s, next, "")
}

func TestDamagedCacheHeals(t *testing.T) {
	each := func(damage func(path string, data []byte) error) func(*fixture) {
		return func(f *fixture) {
			for _, file := range f.objects() {
				data, err := os.ReadFile(file)
				f.check(errors.Join(err, damage(file, data)))
			}
		}
	}
	for name, damage := range map[string]func(*fixture){
		"emptied by a power cut": each(func(path string, _ []byte) error { return os.Truncate(path, 0) }),
		"a file's bytes changed": each(func(path string, data []byte) error {
			return os.WriteFile(path, []byte(strings.ReplaceAll(string(data), "name: ", "name: x")), 0o600)
		}),
		"removed": func(f *fixture) { f.check(os.RemoveAll(f.cache)) },
		"garbled index": func(f *fixture) {
			f.check(os.WriteFile(filepath.Join(filepath.Dir(f.objects()[0]), "..", "index.json"), []byte("{"), 0o600))
		},
	} {
		for _, restart := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, restart %t", name, restart), func(t *testing.T) {
				t.Parallel()
				f := newFixture(t, gitserver.Options{})
				s := f.open(Options{})
				tip := f.commitFiles(map[string]string{"app.yaml": noise(1, 200) + configMap("one"), "b.yaml": noise(2, 200) + configMap("b")})
				f.want(s, tip, "")
				damage(f)
				want := "app.yaml:one b.yaml:b"
				if restart {
					f.check(s.Close())
					s = f.open(Options{})
				} else {
					tip, want = f.commitFiles(map[string]string{"app.yaml": noise(1, 200) + configMap("two")}), "app.yaml:two b.yaml:b"
				}
				if got := names(f.want(s, tip, "")); got != want {
					t.Errorf("got %s", got)
				}
			})
		}
	}
}

func TestTwoProcessesShareAStateDirectory(t *testing.T) {
	t.Parallel()
	f := newFixture(t, gitserver.Options{})
	f.want(f.open(Options{}), f.commit("one"), "")
	before := len(f.objects())
	second := f.open(Options{})
	f.want(second, f.commit("two"), "")
	f.check(second.Close())
	if _, err := os.Stat(second.cache.dir); len(f.objects()) != before || !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the second touched the first's cache, or left its own: %v", err)
	}
}

func TestPath(t *testing.T) {
	t.Parallel()
	f := newFixture(t, gitserver.Options{})
	f.commit("outside")
	for _, path := range []string{"site", "app.yaml"} {
		_ = f.wantNothing(f.open(Options{URL: f.repo.Work, Path: path}), "has no folder")
	}
	good := f.commitFiles(map[string]string{"site/a.yaml": configMap("a")})
	s := f.open(Options{Path: "/site/"})
	if got := names(f.want(s, good, "")); got != "a.yaml:a" {
		t.Errorf("got %s", got)
	}
	f.git("mv", "site", "moved")
	f.commit("outside")
	f.want(s, good, `has no folder "site"`)

	got, err := f.open(Options{URL: f.repo.Work, Path: "site"}).snapshotAt(t.Context(), "HEAD~1", tree.Options{})
	if err != nil || got.Revision != good {
		t.Errorf("HEAD~1 gave %v, %v", got, err)
	}
}

func TestLinksSubmodulesAndLFS(t *testing.T) {
	t.Parallel()
	f := newFixture(t, gitserver.Options{})
	first := f.commitFiles(map[string]string{
		"shared/a.yaml": configMap("a"),
		"site/lfs.yaml": "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n",
	})
	for link, target := range map[string]string{
		"file.yaml": "../shared/a.yaml", "folder": "../shared", "absolute.yaml": f.file(configMap("host")),
		"up.yaml": "../../x.yaml", "dangling.yaml": "gone", "loop.yaml": "loop.yaml", "self": ".",
	} {
		f.check(os.Symlink(target, filepath.Join(f.repo.Work, "site", link)))
	}
	f.check(os.Mkdir(filepath.Join(f.repo.Work, "site", "vendor"), 0o700))
	f.git("update-index", "--add", "--cacheinfo", "160000,"+first+",site/vendor")
	s := f.open(Options{Path: "site"})
	got := f.want(s, f.commitFiles(nil), "vendor: it is a submodule")
	if want := "absolute.yaml:Broken dangling.yaml:Broken file.yaml:a folder/a.yaml:a " +
		"lfs.yaml:Broken loop.yaml:Broken up.yaml:Broken"; names(got) != want {
		t.Errorf("got %s", names(got))
	}
	if !got.Hides("vendor/x.yaml") || !got.Hides("self/x.yaml") {
		t.Errorf("only %v are unknown", got.Unknown)
	}
	for name, want := range map[string]string{
		"absolute.yaml": "leaves", "up.yaml": "leaves", "lfs.yaml": "LFS", "vendor/x": "submodule", "../shared/a.yaml": "invalid",
	} {
		_, err := fs.ReadFile(s.Files(), name)
		f.wantError(err, want)
	}
}

func TestFaultsOfLinksAndSubmodules(t *testing.T) {
	t.Parallel()
	f := newFixture(t, gitserver.Options{})
	first := f.commitFiles(map[string]string{"a.yaml": configMap("a")})
	f.check(os.MkdirAll(filepath.Join(f.repo.Work, ".github", "actions"), 0o700))
	f.git("update-index", "--add", "--cacheinfo", "160000,"+first+",.github/actions")
	f.check(os.Symlink("gone", filepath.Join(f.repo.Work, "apps.d")))
	tip := f.commitFiles(nil)
	got := f.want(f.open(Options{}), tip, "apps.d: it is a symbolic link to nothing")
	if len(got.Faults) != 1 || !got.Hides(".github/actions") {
		t.Errorf("a submodule in a dot-directory gave %v, and %v are unknown", got.Faults, got.Unknown)
	}
}

func TestFiles(t *testing.T) {
	t.Parallel()
	f := newFixture(t, gitserver.Options{})
	s := f.open(Options{Path: "site"})
	if _, err := s.Files().Open("."); err == nil || errors.Is(err, fs.ErrNotExist) {
		t.Errorf("before any commit: %v", err)
	}
	f.want(s, f.commitFiles(map[string]string{"site/web/a.txt": "one", "site/web.txt": ""}), "")
	files := s.Files()
	f.check(fstest.TestFS(files, "web/a.txt", "web.txt"))
	for _, name := range []string{"web", "web/a.txt"} {
		if info, err := fs.Stat(files, name); err != nil || info.Sys() != f.git("rev-parse", "HEAD:site/"+name) {
			t.Errorf("%s: %v, %v", name, info, err)
		}
	}
	f.want(s, f.commitFiles(map[string]string{"site/web/a.txt": "two"}), "")
	// Stat must do without the content, which is what makes it cheap.
	blob := f.git("rev-parse", "HEAD:site/web/a.txt")
	stored := filepath.Join(s.cache.dir, "objects", blob)
	sound, err := os.ReadFile(stored)
	f.check(err)
	f.check(os.WriteFile(stored, []byte("junk"), 0o600))
	if info, err := fs.Stat(s.Files(), "web/a.txt"); err != nil || info.Sys() != blob {
		t.Errorf("Stat read the file: %v, %v", info, err)
	}
	f.check(os.WriteFile(stored, sound, 0o600))
	for want, files := range map[string]fs.FS{"one": files, "two": s.Files()} {
		if got, err := fs.ReadFile(files, "web/a.txt"); string(got) != want {
			t.Errorf("got %q, %v, want %q", got, err, want)
		}
	}
}

func TestWatchIsSilentUntilAChange(t *testing.T) {
	t.Parallel()
	f := newFixture(t, gitserver.Options{})
	f.commit("one")
	s := f.open(Options{Interval: 5 * time.Millisecond})
	changed := f.watch(s)
	<-changed
	requests := f.server.Counts().Requests
	f.eventually(func() bool { return f.server.Counts().Requests > requests+3 })
	if len(changed) > 0 {
		t.Error("polls with no change were announced")
	}
	next := f.commit("two")
	<-changed
	if got, err := s.Snapshot(t.Context()); err != nil || got.Revision != next {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestPause(t *testing.T) {
	for _, tt := range []struct {
		failures int
		chance   float64
		want     time.Duration
	}{{0, 0, 90}, {0, 1, 110}, {1, 0.5, 100}, {3, 0.5, 400}, {1000, 0.5, 800}} {
		if got := pause(100*time.Second, tt.failures, tt.chance).Round(time.Second); got != tt.want*time.Second {
			t.Errorf("%+v: got %s", tt, got)
		}
	}
}

func TestBadOptions(t *testing.T) {
	for want, options := range map[string]Options{
		"not valid":             {URL: "https://user:hunter2%@127.0.0.1/x"},
		"no query":              {URL: "https://127.0.0.1/x?token=hunter2"},
		`scheme "git"`:          {URL: "git://127.0.0.1/x"},
		"leaves the repository": {URL: ".", Path: "a/../.."},
		"nor a semver range":    {URL: ".", Ref: "^main"},
		"control character":     {URL: ".", Ref: "main\n"},
		"negative":              {URL: ".", Interval: -1},
		"lists no key":          {URL: ".", SignersFile: os.DevNull},
		"not a URL":             {URL: "http://127.0.0.1/x", Auth: Auth{Proxy: "user:hunter2"}},
	} {
		if _, err := New(options); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
