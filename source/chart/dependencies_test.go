package chart

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"testing"

	"helm.sh/helm/v3/pkg/chart/loader"

	"keelson.io/keelson/deploy/toolbox"
	"keelson.io/keelson/source/chart/internal/charttest"
)

func TestLockedDependenciesAreFetched(t *testing.T) {
	repo := newRepository(t, "", "db 1.0.0", "db 1.1.0")
	const chartFile = "apiVersion: v2\nname: web\nversion: 1.0.0\ndependencies:\n- {name: db, version: %q, repository: %q}\n" +
		"- {name: common, version: 0.1.0, repository: 'file://../common'}\n"
	source := charttest.Write(t, t.TempDir(), charttest.Files{
		"web/Chart.yaml":    fmt.Sprintf(chartFile, "^1", repo.URL),
		"web/Chart.lock":    fmt.Sprintf("dependencies: [{name: db, version: 1.0.0, repository: %q}]", repo.URL),
		"common/Chart.yaml": "apiVersion: v2\nname: common\nversion: 0.1.0\n",
	})
	// The static directory has another chart at the same path.
	static := charttest.Write(t, t.TempDir(), charttest.Files{"web/Chart.yaml": "apiVersion: v2\nname: other\nversion: 9.0.0\n"})
	newStore := func() *Store {
		store := NewStore(Options{StaticDir: static, CacheDir: t.TempDir()})
		store.Mount("apps", func() fs.FS { return os.DirFS(source) })
		return store
	}
	request := Request{Chart: staticPrefix + "/web?source=apps"}
	offline := request
	offline.Offline = true
	wantWhole := func(store *Store, request Request) string {
		t.Helper()
		archive := wantChart(t, store, request, "web 1.0.0")
		loaded, err := loader.LoadArchive(bytes.NewReader(archive.Data))
		charttest.Must(t, err)
		var got []string
		for _, subchart := range loaded.Dependencies() {
			got = append(got, subchart.Name()+" "+subchart.Metadata.Version)
		}
		digest, _, err := newStore().LocalDigest(request)
		slices.Sort(got)
		if !slices.Equal(got, []string{"common 0.1.0", "db 1.0.0"}) || err != nil || digest != archive.Digest {
			t.Fatalf("got %v with digest %s; LocalDigest gives %s, %v", got, archive.Digest, digest, err)
		}
		return digest
	}

	store := newStore()
	if _, err := store.Get(t.Context(), offline); !errors.Is(err, ErrNotCached) {
		t.Errorf("offline with an empty cache: %v", err)
	}
	before := wantWhole(store, request)
	wantWhole(store, offline)
	_, err := store.Bundle(t.Context(), request)
	charttest.Must(t, err)
	repo.Close()
	charttest.Write(t, source, charttest.Files{"common/values.yaml": "edited: true"})
	if wantWhole(newStore(), request) == before {
		t.Error("an edit to a dependency in the source left the digest as it was")
	}

	charttest.Write(t, source, charttest.Files{"web/Chart.yaml": fmt.Sprintf(chartFile, "^2", repo.URL)})
	_, err = store.Get(t.Context(), request)
	charttest.WantError(t, err, "Chart.lock has no db ^2")
	charttest.Write(t, source, charttest.Files{"web/Chart.yaml": fmt.Sprintf(chartFile, "1.0.0", "file://.")})
	_, err = store.Get(t.Context(), request)
	charttest.WantError(t, err, "depend on each other")
}

func TestBuildSuffixesAreChosenAsHelmDoes(t *testing.T) {
	repo := newRepository(t, "", "app 1.0.0+9", "app 1.0.0+10")
	shown := helm(t, toolbox.Helm3)("show", "chart", "app", "--repo", repo.URL)
	archive, err := NewStore(Options{}).Get(t.Context(), Request{Repo: repo.URL, Chart: "app"})
	charttest.Must(t, err)
	if !bytes.Contains([]byte(shown), []byte("version: "+archive.Version)) {
		t.Errorf("got %s, and helm:\n%s", archive.Version, shown)
	}
	wantChart(t, NewStore(Options{StaticDir: repo.dir}), Request{Repo: staticPrefix, Chart: "app"}, "app 1.0.0+10")
}

func TestTheExactLoginWins(t *testing.T) {
	config := `{"auths":{"https://zone.test":{"username":"stale"},"zone.test":{"username":"exact"}}}`
	ref, err := parseReference(Request{Chart: "oci://zone.test/app", DockerConfig: []byte(config)})
	charttest.Must(t, err)
	if login, err := registryCredential(ref); err != nil || login.Username != "exact" {
		t.Errorf("got %q, %v", login.Username, err)
	}
}
