package bases

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"keelson.io/keelson/deploy/gitserver"
	"keelson.io/keelson/source/chart"
	"keelson.io/keelson/source/chart/render"
	"keelson.io/keelson/source/git"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/source/tree"
)

var pool = render.NewPool(render.Options{})

func TestMain(m *testing.M) {
	if render.IsChild() {
		os.Exit(render.ServeChild())
	}
	status := m.Run()
	pool.Close()
	os.Exit(status)
}

type files map[string]string

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func configMap(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name + "\n"
}

func (all files) tree() tree.Tree {
	t := tree.Tree{Read: func(name string) ([]byte, error) { return []byte(all[name]), nil }}
	for name, text := range all {
		t.Entries = append(t.Entries, tree.Entry{Path: name, ID: "#" + text})
	}
	return t
}

func newBuilder(options Options) *tree.Builder {
	options.Charts = chart.NewStore(chart.Options{StaticDir: options.StaticDir, CacheDir: options.CacheDir})
	return tree.NewBuilder(tree.Options{Pool: pool, Bases: New(options)})
}

// build builds the kustomization at the root, as a process that has just started would.
func build(ctx context.Context, options Options, all files) *snapshot.File {
	return rootOf(must(newBuilder(options).Build(ctx, all.tree())))
}

func rootOf(s *snapshot.Snapshot) *snapshot.File {
	for _, file := range s.Files {
		if file.Path == "kustomization.yaml" {
			return file
		}
	}
	return nil
}

// expect compares a file's state, the names of its objects and its faults with the parts, in that order.
func expect(t *testing.T, file *snapshot.File, parts ...string) {
	t.Helper()
	var names []string
	for _, object := range file.Objects {
		names = append(names, object.Name)
	}
	got := fmt.Sprint(file.State, names, file.Faults)
	for _, part := range parts {
		if !strings.Contains(got, part) || strings.Contains(got, "hunter2") {
			t.Fatalf("got %s, want %s and no token", got, part)
		}
	}
}

func newRepo(t *testing.T, options gitserver.Options) (*gitserver.Server, *gitserver.Repo) {
	options.Dir = t.TempDir()
	server := must(gitserver.Start(options))
	t.Cleanup(server.Close)
	return server, must(server.NewRepo("bases"))
}

func base(name string) files {
	return files{"app/kustomization.yaml": "resources: [../common]\ncommonLabels: {a: b}", "common/kustomization.yaml": "resources: [a.yaml]",
		"common/a.yaml": configMap(name)}
}

func TestRemotesAreResolvedOnceAndKept(t *testing.T) {
	ctx := t.Context()
	server, repo := newRepo(t, gitserver.Options{})
	must(repo.Commit("one", base("one")))
	var text atomic.Value
	text.Store(configMap("first"))
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, text.Load()) }))
	defer web.Close()
	all := files{"kustomization.yaml": "resources:\n- " + repo.URL + "//app?ref=main\n- " + web.URL + "/a.yaml?token=hunter2"}
	options := Options{CacheDir: t.TempDir()}

	expect(t, build(ctx, Options{Offline: true}, all), "Building[]", "add --fetch")
	expect(t, build(ctx, Options{Refuse: true}, all), "Broken", "kustomization.yaml:2:3:", "kustomization.yaml:3:3:", "--no-remote-bases")
	if server.Counts().Requests != 0 {
		t.Error("the server was asked")
	}
	first := build(ctx, options, all)
	expect(t, first, "Parsed[one first] []")

	t.Log("the cache needs no server")
	must(repo.Commit("two", base("two")))
	text.Store("")
	server.SetDown(true)
	if again := build(ctx, options, all); again.Checksum != first.Checksum {
		t.Errorf("got %+v", again)
	}
	all["keelson.yaml"] = "retry: [{paths: kustomization.yaml, token: again}]"
	expect(t, build(ctx, options, all), "Broken", "kustomization.yaml:2:3: can't fetch "+repo.URL+"//app?ref=main: ", "503")
	server.SetDown(false)
	expect(t, build(ctx, options, all), "Broken", "a.yaml holds no Kubernetes object")
	text.Store(configMap("second"))
	expect(t, build(ctx, options, all), "Parsed[two second]")

	t.Log("with no cache, the record keeps the commit and the file's digest")
	delete(all, "keelson.yaml")
	recorded := snapshot.WithPins(ctx, func(string) snapshot.Pins { return first.Pins })
	expect(t, build(recorded, Options{}, all), "Broken", "a.yaml: it has changed since it was pinned", "a retry in keelson.yaml")
	text.Store(configMap("first"))
	expect(t, build(recorded, Options{}, all), "Parsed[one first]")

	t.Log("a bundle needs no server, beats the pins, and is noticed")
	static := t.TempDir()
	running := newBuilder(Options{StaticDir: static})
	expect(t, rootOf(must(running.Build(recorded, all.tree()))), "Parsed[one first]")
	text.Store(configMap("second"))
	expect(t, build(ctx, Options{StaticDir: static, Bundle: true}, all), "Parsed[two second]")
	server.SetDown(true)
	web.Close()
	expect(t, rootOf(must(running.Build(recorded, all.tree()))), "Parsed[two second]")
	expect(t, build(ctx, Options{StaticDir: static, Refuse: true}, all), "Broken")
	if err := os.Truncate(must(filepath.Glob(static + "/bases/*"))[0], 40); err != nil {
		t.Fatal(err)
	}
	expect(t, build(ctx, Options{StaticDir: static}, all), "Broken", "is damaged")
}

func TestWhatARemoteBaseMayDo(t *testing.T) {
	_, repo := newRepo(t, gitserver.Options{})
	content := base("one")
	content["escape/kustomization.yaml"] = "resources: [../../local.yaml]"
	content["loop/kustomization.yaml"] = "resources: ['" + repo.URL + "//loop']"
	content["floating/kustomization.yaml"] = "resources: ['" + repo.URL + "//app?ref=main']"
	content["faulty/kustomization.yaml"], content["faulty/a.yaml"] = "resources: [a.yaml]", "a: b\n\tc: d"
	commit := must(repo.Commit("one", content))
	signed := Options{Source: git.Options{SignersFile: "signers"}}
	for _, c := range []struct {
		name, address string
		options       Options
		want          string
	}{
		{"name another", "//floating", Options{}, "Parsed[one]"},
		{"reach into the source", "//escape", Options{}, "is outside its repository"},
		{"name itself", "//loop", Options{}, "leads back"},
		{"lack the folder", "//absent", Options{}, "is neither a file nor a folder"},
		{"lack the ref", "//app?ref=absent", Options{}, `no branch or tag "absent"`},
		{"be faulty", "//faulty", Options{}, "kustomization.yaml:1:13: " + repo.URL + "//faulty: faulty/a.yaml:2: invalid YAML"},
		{"be pinned, with signers", "//app?ref=" + commit, signed, "Parsed[one]"},
		{"be a branch, with signers", "//app?ref=main", signed, "not pinned to a commit"},
		{"be a file, with signers", "/../../a.yaml?ref=" + commit, signed, "not pinned to a commit"},
		{"name a branch, with signers", "//floating?ref=" + commit, signed, "not pinned to a commit"},
	} {
		t.Run(c.name, func(t *testing.T) {
			all := files{"kustomization.yaml": "resources: ['" + repo.URL + c.address + "']", "local.yaml": configMap("local")}
			expect(t, build(t.Context(), c.options, all), c.want)
		})
	}
}

func TestTheSourcesCredentialsStayOnItsHost(t *testing.T) {
	server, repo := newRepo(t, gitserver.Options{Token: "hunter2", TLS: true})
	must(repo.Commit("one", base("one")))
	var asked atomic.Int32
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked.Add(1)
		if r.Header.Get("Authorization") != "" {
			t.Errorf("%s was sent credentials", r.URL)
		}
		http.NotFound(w, r)
	}))
	defer other.Close()
	options := Options{Source: git.Options{URL: server.URL + "/own.git", Auth: git.Auth{TokenFile: server.TokenFile, CAFile: server.CAFile}}}
	naming := func(address string) files { return files{"kustomization.yaml": "resources: ['" + address + "']"} }

	expect(t, build(t.Context(), options, naming(repo.URL+"//app")), "Parsed[one]")
	expect(t, build(t.Context(), options, naming(other.URL+"/o/r/app")), "as a file, the server answered 404", "as a repository")
	expect(t, build(t.Context(), options, naming("ssh://git@"+other.Listener.Addr().String()+"/o/r")), "go to no other host")
	if asked.Load() != 2 {
		t.Errorf("the other host was asked %d times", asked.Load())
	}
}

func TestAnOverlayReachesAboveTheGitPath(t *testing.T) {
	_, repo := newRepo(t, gitserver.Options{})
	content := base("one")
	content["clusters/prod/kustomization.yaml"] = "resources: [../../app]"
	must(repo.Commit("one", content))
	source := must(git.New(git.Options{URL: repo.URL, Path: "clusters/prod", Tree: tree.Options{Pool: pool}}))
	defer func() { _ = source.Close() }()
	next := func(change files) *snapshot.File {
		must(repo.Commit("next", change))
		must(source.Poll(t.Context()))
		return rootOf(must(source.Snapshot(t.Context())))
	}
	expect(t, next(nil), "Parsed[one]", "../../app/kustomization.yaml:2:1: kustomize: 'commonLabels'")
	expect(t, next(base("two")), "Parsed[two]")
	expect(t, next(files{"app/kustomization.yaml": "resources: [../..]"}), "Broken", "outside the source")
}

func TestABuildIsBounded(t *testing.T) {
	var many strings.Builder
	for i := range 4000 {
		many.WriteString("---\n" + configMap(fmt.Sprint("c", i)))
	}
	all := files{"kustomization.yaml": "{namePrefix: p-, resources: [a.yaml]}", "a.yaml": many.String()}
	for want, limits := range map[string]render.Options{
		"the build ran for longer than the limit of 200ms":    {Timeout: 200 * time.Millisecond},
		"the build needs more memory than the limit of 1 MiB": {MemoryLimit: 1 << 20},
	} {
		bounded := render.NewPool(limits)
		defer bounded.Close()
		expect(t, rootOf(must(tree.NewBuilder(tree.Options{Pool: bounded}).Build(t.Context(), all.tree()))), "Broken", want)
	}
	all["a.yaml"] = configMap("a")
	all["kustomization.yaml"] = "resources: [a.yaml]\nvars: [{name: UNUSED, objref: {apiVersion: v1, kind: ConfigMap, name: a}}]"
	expect(t, build(t.Context(), Options{}, all), "Parsed[a]", "kustomization.yaml: kustomize: well-defined vars that were never replaced")
}
