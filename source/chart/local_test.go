package chart

import (
	"encoding/base64"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/google/go-cmp/cmp"
	"helm.sh/helm/v3/pkg/chart/loader"

	"keelson.io/keelson/source/chart/internal/charttest"
	"keelson.io/keelson/source/chart/internal/static"
)

func tarball(t *testing.T, name, version string) string {
	return string(charttest.Archive(t, name, version, nil))
}

// wantChart gets a chart, and fails unless it is "name version".
func wantChart(t *testing.T, store *Store, request Request, want string) *Archive {
	t.Helper()
	archive, err := store.Get(t.Context(), request)
	charttest.Must(t, err)
	if got := archive.Name + " " + archive.Version; got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
	return archive
}

func TestLocalCharts(t *testing.T) {
	staticDir := charttest.Write(t, t.TempDir(), charttest.Files{
		"charts/app-1.0.0+up2.tgz": tarball(t, "app", "1.0.0+up2"),
		"charts/app-1.2.0.tgz":     tarball(t, "app", "1.2.0"),
		"charts/app-2.0.0-rc1.tgz": tarball(t, "app", "2.0.0-rc1"),
		"charts/both.tgz":          tarball(t, "static", "1.0.0"),
		"charts/notes.tgz":         "text",
	})
	source := charttest.Write(t, t.TempDir(),
		charttest.Files{"charts/both.tgz": tarball(t, "mounted", "1.0.0"), "vendor/db.tgz": tarball(t, "db", "3.0.0")})
	charttest.Write(t, filepath.Join(source, "charts/web"), charttest.Chart("web", "0.1.0", nil))
	outside := charttest.Write(t, t.TempDir(), charttest.Files{"x": tarball(t, "linked", "1.0.0")})
	charttest.Must(t, os.Symlink(filepath.Join(outside, "x"), filepath.Join(staticDir, "linked.tgz")))
	store := NewStore(Options{StaticDir: staticDir})
	store.Mount("not cloned yet", func() fs.FS { return nil })
	store.Mount("source", func() fs.FS { return os.DirFS(source) })
	content := base64.StdEncoding.EncodeToString([]byte(tarball(t, "inline", "1.0.0")))
	const charts = staticPrefix + "/charts"

	for _, row := range []struct {
		name    string
		request Request
		want    string
	}{
		{"chartContent beats chart", Request{Content: content, Chart: "other", Version: "9"}, "inline 1.0.0"},
		{"chartContent wrapped and folded", Request{Content: content[:20] + "\r\n" + content[20:40] + " " + content[40:] + "\n"}, "inline 1.0.0"},
		{"a plus in the name", Request{Chart: charts + "/app-1.0.0+up2.tgz"}, "app 1.0.0+up2"},
		{"an escaped plus", Request{Chart: charts + "/app-1.0.0%2Bup2.tgz"}, "app 1.0.0+up2"},
		{"a link to a chart outside", Request{Chart: staticPrefix + "/linked.tgz"}, "linked 1.0.0"},
		{"the static directory comes first", Request{Chart: charts + "/both.tgz"}, "static 1.0.0"},
		{"a tarball in a source", Request{Chart: staticPrefix + "/vendor/db.tgz"}, "db 3.0.0"},
		{"a directory in a source", Request{Chart: charts + "/web/"}, "web 0.1.0"},
		{"a directory by its package name", Request{Chart: charts + "/web-0.1.0.tgz"}, "web 0.1.0"},
		{"a folder as a repo", Request{Repo: charts, Chart: "app"}, "app 1.2.0"},
		{"a range in such a repo", Request{Repo: charts + "/", Chart: "app", Version: "~1.0"}, "app 1.0.0+up2"},
		{"a directory in such a repo", Request{Repo: charts, Chart: "web"}, "web 0.1.0"},
	} {
		t.Run(row.name, func(t *testing.T) {
			archive := wantChart(t, store, row.request, row.want)
			if digest, local, err := store.LocalDigest(row.request); digest != archive.Digest || !local || err != nil {
				t.Errorf("LocalDigest gave %s, %v, %v; want %s", digest, local, err, archive.Digest)
			}
		})
	}

	for _, row := range []struct {
		name    string
		request Request
		want    string
	}{
		{"nothing named", Request{}, "set chart or chartContent"},
		{"chartContent that is not base64", Request{Content: "{{ chart }}"}, "not base64"},
		{"chartContent that is no chart", Request{Content: "aGk="}, "chartContent: not a chart archive"},
		{"a missing tarball", Request{Chart: charts + "/app-1.2.1.tgz"}, "nearest names there are app-1.2.0.tgz"},
		{"a file that is no chart", Request{Chart: charts + "/notes.tgz"}, "/static/charts/notes.tgz: not a chart archive"},
		{"a folder that is no chart", Request{Chart: charts}, "no Chart.yaml"},
		{"a missing version", Request{Repo: charts, Chart: "app", Version: "3.x"}, "such as 2.0.0-rc1, 1.2.0, 1.0.0+up2"},
		{"an absolute path", Request{Chart: filepath.Join(outside, "x")}, "can't be a path"},
		{"a relative path", Request{Chart: "charts/app-1.2.0.tgz"}, "can't be a path"},
		{"a file URL", Request{Chart: "file://" + outside + "/x"}, "can't be a path"},
		{"a file URL as repo", Request{Repo: "file://" + outside, Chart: "x"}, "can't be a path"},
		{"dots that leave", Request{Chart: staticPrefix + "/%2e%2e/" + filepath.Base(outside) + "/x"}, "leads out of /static/"},
		{"the placeholder elsewhere", Request{Chart: "https://" + apiPlaceholder + "/api/x.tgz"}, "works only as"},
		{"a name without a repo", Request{Chart: "bitnami/redis"}, "no repo is set"},
		{"a URL with a repo", Request{Chart: "oci://127.0.0.1/a", Repo: "https://127.0.0.1"}, "remove repo"},
		{"a registry as repo", Request{Chart: "a", Repo: "oci://127.0.0.1"}, "write chart: oci://"},
	} {
		t.Run(row.name, func(t *testing.T) {
			_, err := store.Get(t.Context(), row.request)
			charttest.WantError(t, err, row.want)
		})
	}
}

// unreadable is a source that has not been fetched yet.
type unreadable struct{}

func (unreadable) Open(string) (fs.File, error) { return nil, errors.New("no commit yet") }

func TestARangeInAFolderNeverFallsBack(t *testing.T) {
	for _, row := range []struct {
		name            string
		files           charttest.Files
		source          fs.FS
		version, pin    string
		want, wantError string
	}{
		{"a newer tarball", charttest.Files{"app-1.2.0.tgz": tarball(t, "app", "1.2.0")}, nil, "", "1.0.0", "1.2.0", ""},
		{"the newest is half copied", charttest.Files{"app-1.2.0.tgz": ""}, nil, "1.x", "", "", "app-1.2.0.tgz: not a chart archive"},
		{"another chart is half copied", charttest.Files{"app-extra-1.2.0.tgz": ""}, nil, "", "", "1.0.0", ""},
		{"a source is not read yet", nil, unreadable{}, "", "", "", "no commit yet"},
		{"the version in use is gone", nil, nil, "", "1.2.0", "", "set version to 1.0.0 to downgrade"},
		{"a deliberate downgrade", charttest.Files{"app-1.2.0.tgz": ""}, unreadable{}, "1.0.0", "1.2.0", "1.0.0", ""},
	} {
		t.Run(row.name, func(t *testing.T) {
			staticDir := charttest.Write(t, t.TempDir(), charttest.Files{"app-1.0.0.tgz": tarball(t, "app", "1.0.0")})
			store := NewStore(Options{StaticDir: charttest.Write(t, staticDir, row.files)})
			store.Mount("git", func() fs.FS { return row.source })
			request := Request{Repo: staticPrefix, Chart: "app", Version: row.version, Pin: Pin{Version: row.pin}}
			if row.wantError == "" {
				wantChart(t, store, request, "app "+row.want)
				return
			}
			_, err := store.Get(t.Context(), request)
			charttest.WantError(t, err, row.wantError)
		})
	}
}

func TestStableIsHelmsOldRepository(t *testing.T) {
	ref, err := parseReference(Request{Chart: "stable/redis"})
	if err != nil || ref.kind != inRepository || ref.name != "redis" || ref.url.String() != "https://charts.helm.sh/stable" {
		t.Errorf("got %+v, %v", ref, err)
	}
}

func TestAFileReplacedWithTheSameSizeAndTimeIsNoticed(t *testing.T) {
	staticDir := t.TempDir()
	store := NewStore(Options{StaticDir: staticDir})
	file := filepath.Join(staticDir, "app/Chart.yaml")
	digests := map[string]bool{}
	for _, version := range []string{"1.0.0", "1.0.1"} {
		charttest.Write(t, filepath.Dir(file), charttest.Chart("app", version, nil))
		charttest.Must(t, os.Chtimes(file, time.Unix(1, 0), time.Unix(1, 0)))
		charttest.Eventually(t, "the file has a stamp", func() bool {
			info, err := os.Stat(file)
			return err == nil && static.Stamp(info) != ""
		})
		digest, _, err := store.LocalDigest(Request{Chart: staticPrefix + "/app"})
		charttest.Must(t, err)
		digests[digest] = true
	}
	if len(digests) != 2 {
		t.Error("the digest did not change")
	}
}

func TestAContentIDSparesTheRead(t *testing.T) {
	file := &fstest.MapFile{Data: []byte(tarball(t, "app", "1.0.0")), Sys: "first"}
	store := NewStore(Options{})
	store.Mount("git", func() fs.FS { return fstest.MapFS{"app.tgz": file} })
	request := Request{Chart: staticPrefix + "/app.tgz"}
	first := wantChart(t, store, request, "app 1.0.0")
	file.Data = []byte(tarball(t, "app", "2.0.0"))
	if digest, _, err := store.LocalDigest(request); err != nil || digest != first.Digest {
		t.Errorf("with the same ID the file was read again: %v", err)
	}
	file.Sys = "second"
	if digest, _, err := store.LocalDigest(request); err != nil || digest == first.Digest {
		t.Errorf("a new ID went unnoticed: %v", err)
	}
}

func TestPack(t *testing.T) {
	files := charttest.Chart("app", "1.0.0", charttest.Files{
		".helmignore": "*.bak\nci/\n", "templates/a.yaml": "a", "templates/.a.swp": "x", "a.bak": "x", "ci/values.yaml": "x", ".git/config": "x",
	})
	first, err := Pack(os.DirFS(charttest.Write(t, t.TempDir(), files)))
	charttest.Must(t, err)
	other := charttest.Write(t, t.TempDir(), files)
	charttest.Must(t, os.Chmod(filepath.Join(other, "Chart.yaml"), 0o700))
	charttest.Must(t, os.Chtimes(filepath.Join(other, "Chart.yaml"), time.Unix(9, 0), time.Unix(9, 0)))
	second, err := Pack(os.DirFS(other))
	charttest.Must(t, err)
	if first.Digest != second.Digest {
		t.Error("times or modes changed the digest")
	}
	if diff := cmp.Diff([]string{".helmignore", "Chart.yaml", "templates/a.yaml"}, namesIn(t, first)); diff != "" {
		t.Error(diff)
	}
}

func namesIn(t *testing.T, archive *Archive) []string {
	files, err := loader.LoadArchiveFiles(strings.NewReader(string(archive.Data)))
	charttest.Must(t, err)
	var names []string
	for _, file := range files {
		names = append(names, file.Name)
	}
	return names
}

func TestSymlinksInAChartDirectory(t *testing.T) {
	outside := charttest.Write(t, t.TempDir(), charttest.Files{"private": "x"})
	for _, row := range []struct{ name, target, want string }{
		{"to a folder elsewhere in the source", "../shared", ""},
		{"absolute", filepath.Join(outside, "private"), "leads out of the source"},
		{"relative and out", "../../" + filepath.Base(outside) + "/private", "leads out of the source"},
		{"to itself", "link", "loop"},
		{"to its own folder", ".", "nested deeper"},
		{"dangling", "gone", "link: "},
	} {
		t.Run(row.name, func(t *testing.T) {
			source := charttest.Write(t, t.TempDir(), charttest.Files{"shared/a": "a"})
			charttest.Write(t, filepath.Join(source, "app"), charttest.Chart("app", "1.0.0", nil))
			charttest.Must(t, os.Symlink(row.target, filepath.Join(source, "app/link")))
			archive, err := NewStore(Options{StaticDir: source}).Get(t.Context(), Request{Chart: staticPrefix + "/app"})
			if row.want != "" {
				charttest.WantError(t, err, row.want)
				return
			}
			charttest.Must(t, err)
			if diff := cmp.Diff([]string{"Chart.yaml", "link/a"}, namesIn(t, archive)); diff != "" {
				t.Error(diff)
			}
		})
	}
}
