package chart

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"keelson.io/keelson/deploy/toolbox"
	"keelson.io/keelson/source/chart/internal/charttest"
	"keelson.io/keelson/source/chart/internal/tgz"
)

func helm(t *testing.T, tool toolbox.Tool) func(...string) string {
	binary, err := toolbox.Path(t.Context(), tool)
	charttest.Must(t, err)
	return charttest.Helm(t, binary)
}

// repository is a folder of charts behind a file server that counts what it sends.
type repository struct {
	*httptest.Server
	dir string
	// password, if set, is demanded of user "user".
	password string

	mu   sync.Mutex
	sent map[string]int
}

// newRepository publishes charts given as "name version".
func newRepository(t *testing.T, password string, charts ...string) *repository {
	r := &repository{dir: t.TempDir(), password: password, sent: map[string]int{}}
	r.publish(t, charts...)
	r.Server = httptest.NewServer(r)
	t.Cleanup(r.Close)
	return r
}

func (r *repository) publish(t *testing.T, charts ...string) {
	for _, chart := range charts {
		name, version, _ := strings.Cut(chart, " ")
		charttest.Write(t, r.dir, charttest.Files{name + "-" + version + ".tgz": tarball(t, name, version)})
	}
	helm(t, toolbox.Helm3)("repo", "index", r.dir)
}

func (r *repository) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if user, password, _ := request.BasicAuth(); r.password != "" && (user != "user" || password != r.password) {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	data, err := os.ReadFile(filepath.Join(r.dir, request.URL.Path))
	if err != nil {
		http.NotFound(w, request)
		return
	}
	etag := `"` + tgz.Digest(data) + `"`
	if request.Header.Get("If-None-Match") != etag {
		r.mu.Lock()
		r.sent[request.URL.Path]++
		r.mu.Unlock()
	}
	w.Header().Set("ETag", etag)
	http.ServeContent(w, request, "", time.Time{}, strings.NewReader(string(data)))
}

func (r *repository) wantSent(t *testing.T, path string, want int) {
	t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.sent[path] != want {
		t.Errorf("%s was sent %d times, want %d", path, r.sent[path], want)
	}
}

func pinOf(archive *Archive) Pin { return Pin{archive.Version, archive.Digest} }

func TestVersionsInARepository(t *testing.T) {
	repo := newRepository(t, "", "app 1.2.0", "app 1.9.0", "app 1.10.0+up3", "app 2.0.0-rc.1", "prefixed v3.1.0", "early 0.1.0-alpha")
	store := NewStore(Options{})
	for _, row := range []struct{ name, chart, version, want, wantError string }{
		{"none is the newest stable", "app", "", "1.10.0+up3", ""},
		{"exact", "app", "1.2.0", "1.2.0", ""},
		{"without its build suffix", "app", "1.10.0", "1.10.0+up3", ""},
		{"a range", "app", ">=1.2 <1.10", "1.9.0", ""},
		{"a minor version", "app", "1.9", "1.9.0", ""},
		{"a range with pre-releases", "app", ">0.0.0-0", "2.0.0-rc.1", ""},
		{"without its v", "prefixed", "3.1.0", "v3.1.0", ""},
		{"missing version", "app", "1.3.0", "", `no version matches "1.3.0"; set version to one that exists, such as 2.0.0-rc.1, 1.10.0+up3`},
		{"not a version", "app", "latest", "", "neither a version nor a range"},
		{"only pre-releases", "early", "", "", "no stable version"},
		{"misspelt chart", "prefixd", "", "", "nearest names there are prefixed"},
	} {
		t.Run(row.name, func(t *testing.T) {
			request := Request{Repo: repo.URL + "/", Chart: row.chart, Version: row.version}
			if row.wantError == "" {
				wantChart(t, store, request, row.chart+" "+row.want)
				return
			}
			_, err := store.Get(t.Context(), request)
			charttest.WantError(t, err, row.wantError)
		})
	}
	if _, local, err := store.LocalDigest(Request{Repo: repo.URL, Chart: "app"}); local || err != nil {
		t.Errorf("LocalDigest gave %v, %v", local, err)
	}
}

func TestTheIndexIsSentOnce(t *testing.T) {
	var charts []string
	for i := range 8 {
		charts = append(charts, fmt.Sprintf("app%d 1.0.0", i))
	}
	repo, options := newRepository(t, "", charts...), Options{CacheDir: t.TempDir()}
	store := NewStore(options)
	var all sync.WaitGroup
	for i := range 6 {
		all.Go(func() {
			if _, err := store.Get(t.Context(), Request{Repo: repo.URL, Chart: fmt.Sprint("app", i)}); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	wantChart(t, store, Request{Repo: repo.URL, Chart: "app6", Version: "1.0.0"}, "app6 1.0.0")
	wantChart(t, NewStore(options), Request{Repo: repo.URL, Chart: "app6"}, "app6 1.0.0")
	repo.wantSent(t, "/index.yaml", 1)
	repo.wantSent(t, "/app6-1.0.0.tgz", 1)

	repo.publish(t, "app6 1.1.0")
	wantChart(t, store, Request{Repo: repo.URL, Chart: "app6", Version: "1.1.0"}, "app6 1.1.0")
}

func TestAnIndexOfUnusualLayout(t *testing.T) {
	repo := newRepository(t, "", "app 1.0.0")
	charttest.Write(t, repo.dir, charttest.Files{"sub/index.yaml": "entries: {app: [{version: 1.0.0, " +
		"urls: [../app-1.0.0.tgz], digest: stale}], file: [{version: 1.0.0, urls: ['file:///a.tgz']}]}"})
	store := NewStore(Options{})
	wantChart(t, store, Request{Repo: repo.URL + "/sub", Chart: "app"}, "app 1.0.0")
	_, err := store.Get(t.Context(), Request{Repo: repo.URL + "/sub", Chart: "file"})
	charttest.WantError(t, err, "only https, http and oci")
}

func TestAPin(t *testing.T) {
	repo, cacheDir := newRepository(t, "", "app 1.0.0"), t.TempDir()
	restart := func() *Store { return NewStore(Options{CacheDir: cacheDir}) }
	request := Request{Repo: repo.URL, Chart: "app"}
	first := wantChart(t, restart(), request, "app 1.0.0")
	request.Pin = pinOf(first)
	repo.publish(t, "app 1.1.0")

	t.Log("with a damaged cache, the pinned version is fetched")
	charttest.Write(t, cacheDir, charttest.Files{archiveFile(first.Digest): "damaged"})
	if wantChart(t, restart(), request, "app 1.0.0").Digest != first.Digest {
		t.Error("the digest changed")
	}

	t.Log("a range that excludes the pin wins")
	wantChart(t, restart(), Request{Repo: repo.URL, Chart: "app", Version: "^1.1", Pin: request.Pin}, "app 1.1.0")

	t.Log("with no cache, changed bytes come with their new digest")
	changed := charttest.Archive(t, "app", "1.0.0", charttest.Files{"new": ""})
	charttest.Write(t, repo.dir, charttest.Files{"app-1.0.0.tgz": string(changed)})
	if wantChart(t, NewStore(Options{}), request, "app 1.0.0").Digest != tgz.Digest(changed) {
		t.Error("the digest is not of the new bytes")
	}

	t.Log("with the server down, the cache answers")
	repo.Close()
	if wantChart(t, restart(), request, "app 1.0.0").Digest != first.Digest {
		t.Error("the digest changed")
	}
}

func TestTheCacheNeedsTheSameCredentials(t *testing.T) {
	repo := newRepository(t, "hunter2", "app 1.0.0")
	store := NewStore(Options{CacheDir: t.TempDir()})
	pin := pinOf(wantChart(t, store, Request{Repo: repo.URL, Chart: "app", Scope: "a", Username: "user", Password: "hunter2"}, "app 1.0.0"))
	for name, request := range map[string]Request{
		"another namespace with none": {Repo: repo.URL, Chart: "app", Scope: "b", Pin: pin},
		"the same namespace, none":    {Repo: repo.URL, Chart: "app", Version: "1.0.0", Scope: "a", Pin: pin},
		"a wrong password":            {Repo: repo.URL, Chart: "app", Scope: "a", Username: "user", Password: "guess", Pin: pin},
		"by the archive's URL":        {Chart: repo.URL + "/app-1.0.0.tgz", Pin: pin},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := store.Get(t.Context(), request)
			charttest.WantError(t, err, "401 Unauthorized; check authSecret")
		})
	}
	t.Run("through an index that claims the digest", func(t *testing.T) {
		other := newRepository(t, "", "own 1.0.0")
		charttest.Write(t, other.dir,
			charttest.Files{"index.yaml": "entries:\n  app:\n  - version: 1.0.0\n    urls: [own-1.0.0.tgz]\n    digest: " + pin.Digest})
		wantChart(t, store, Request{Repo: other.URL, Chart: "app", Pin: pin}, "own 1.0.0")
	})
}

func TestTheCacheIsBoundedAndOptional(t *testing.T) {
	repo := newRepository(t, "", "a 1.0.0", "b 1.0.0", "c 1.0.0", "d 1.0.0")
	cacheDir := charttest.Write(t, t.TempDir(), charttest.Files{"foreign": "kept"})
	for _, dir := range []string{cacheDir, filepath.Join(cacheDir, "foreign", "unwritable")} {
		store := NewStore(Options{CacheDir: dir, cacheBytes: 4 * blockBytes})
		for _, name := range []string{"a", "b", "c", "d"} {
			wantChart(t, store, Request{Repo: repo.URL, Chart: name}, name+" 1.0.0")
		}
	}
	entries, err := os.ReadDir(cacheDir)
	charttest.Must(t, err)
	if len(entries) != 5 || charttest.Read(t, cacheDir, "foreign") != "kept" {
		t.Errorf("the cache holds %v, want four files of its own and the foreign one", entries)
	}
}

func TestBundle(t *testing.T) {
	repo := newRepository(t, "hunter2", "app 1.0.0", "db 2.0.0")
	own := string(charttest.Archive(t, "db", "2.0.0", charttest.Files{"own": ""}))
	static := charttest.Write(t, t.TempDir(), charttest.Files{"charts/db-2.0.0.tgz": own})
	withLogin := strings.Replace(repo.URL, "://", "://user:hunter2@", 1)
	requests := []Request{{Repo: withLogin, Chart: "app", Version: "1.x"}, {Chart: withLogin + "/db-2.0.0.tgz?key=hunter2"}}
	var digests []string
	for _, request := range requests {
		archive, err := NewStore(Options{StaticDir: static}).Bundle(t.Context(), request)
		charttest.Must(t, err)
		digests = append(digests, archive.Digest)
	}
	repo.Close()

	site := filepath.Join(t.TempDir(), "copied")
	charttest.Must(t, os.CopyFS(site, os.DirFS(static)))
	store := NewStore(Options{StaticDir: site})
	for i, want := range []string{"app 1.0.0", "db 2.0.0"} {
		digest, local, err := store.LocalDigest(requests[i])
		if wantChart(t, store, requests[i], want).Digest != digests[i] || digest != digests[i] || !local || err != nil {
			t.Errorf("%s is not the bundled chart: %v", want, err)
		}
	}
	if charttest.Read(t, site, "charts/db-2.0.0.tgz") != own {
		t.Error("the operator's own tarball was replaced")
	}
	if list := charttest.Read(t, site, "charts", bundleFile); strings.Contains(list, "hunter2") {
		t.Errorf("the list holds a password:\n%s", list)
	}
	_, err := store.Get(t.Context(), Request{Repo: repo.URL, Chart: "app", Version: "2.x"})
	charttest.WantError(t, err, "index.yaml")
}
