package server

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"keelson.io/keelson/deploy/toolbox"
	"keelson.io/keelson/source/chart"
	"keelson.io/keelson/source/chart/internal/charttest"
)

// start serves on loopback, with whatever options leaves out filled in.
func start(t *testing.T, options Options) *Server {
	t.Helper()
	if options.Listen == "" {
		options.Listen = "127.0.0.1:0"
	}
	if options.StateDir == "" {
		options.StateDir = t.TempDir()
	}
	if options.Store == nil {
		options.Store = chart.NewStore(chart.Options{})
	}
	server, err := New(options)
	charttest.Must(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- server.Serve(ctx) }()
	t.Cleanup(func() {
		cancel()
		charttest.Must(t, <-ended)
	})
	return server
}

func trusting(ca []byte) *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	return &tls.Config{RootCAs: roots}
}

type answer struct {
	status     int
	body, etag string
}

// get follows redirects. headers alternates names and values.
func get(t *testing.T, server *Server, path string, headers ...string) answer {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+server.Addr()+path, nil)
	charttest.Must(t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: trusting(server.CA()), DisableKeepAlives: true}}
	response, err := client.Do(request)
	charttest.Must(t, err)
	body, err := io.ReadAll(response.Body)
	charttest.Must(t, err)
	charttest.Must(t, response.Body.Close())
	return answer{response.StatusCode, string(body), response.Header.Get("ETag")}
}

func greeter(t *testing.T, version string) string {
	return string(charttest.Archive(t, "app", version, charttest.Files{"templates/a.yaml": "version: {{ .Chart.Version }}"}))
}

// storeWithCharts returns a store with a static directory and one source.
func storeWithCharts(t *testing.T) (store *chart.Store, static string) {
	static = charttest.Write(t, t.TempDir(), charttest.Files{
		"charts/app-1.0.0+up1.tgz": greeter(t, "1.0.0+up1"), "charts/app 0.9.tgz": greeter(t, "0.9.0"),
		"charts/broken.tgz": "half", "notes.txt": "0123456789", ".git/config": "private", "own/index.yaml": "by hand",
	})
	source := charttest.Write(t, t.TempDir(),
		charttest.Files{"secret.yaml": "private", "charts/fake.tgz": "private", "vendor/app.tgz": greeter(t, "3.0.0")})
	charttest.Write(t, filepath.Join(source, "charts/web"),
		charttest.Chart("web", "0.1.0", charttest.Files{"templates/a.yaml": "from: directory"}))
	store = chart.NewStore(chart.Options{StaticDir: static})
	store.Mount("git", func() fs.FS { return os.DirFS(source) })
	return store, static
}

func TestTheHelmCLI(t *testing.T) {
	store, _ := storeWithCharts(t)
	state := t.TempDir()
	repo := "https://" + start(t, Options{Store: store, StateDir: state}).Addr() + "/static/charts"
	login := []string{
		"--ca-file", filepath.Join(state, "tls/ca.crt"), "--username", "any", "--password", strings.TrimSpace(charttest.Read(t, state, "token")),
	}
	for _, tool := range []toolbox.Tool{toolbox.Helm3, toolbox.Helm4} {
		t.Run(string(tool), func(t *testing.T) {
			binary, err := toolbox.Path(t.Context(), tool)
			charttest.Must(t, err)
			helm, pulled := charttest.Helm(t, binary), t.TempDir()
			helm(append([]string{"repo", "add", "keelson", repo}, login...)...)
			helm("pull", "keelson/app", "--destination", pulled)
			if charttest.Read(t, pulled, "app-1.0.0+up1.tgz") != greeter(t, "1.0.0+up1") {
				t.Error("the pulled chart differs")
			}
			for want, args := range map[string][]string{
				"keelson/web":        {"search", "repo", "keelson"},
				"from: directory":    {"template", "keelson/web"},
				"version: 0.9.0":     {"template", "keelson/app", "--version", "0.9.0"},
				"version: 1.0.0+up1": append([]string{"template", repo + "/app-1.0.0+up1.tgz"}, login...),
			} {
				if got := helm(args...); !strings.Contains(got, want) {
					t.Errorf("helm %v printed %q, want %q", args, got, want)
				}
			}
		})
	}
}

func TestWhatIsServed(t *testing.T) {
	store, static := storeWithCharts(t)
	outside := charttest.Write(t, t.TempDir(), charttest.Files{"private": "private", "chart": greeter(t, "2.0.0")})
	for name, target := range map[string]string{
		"inside": filepath.Join(static, "notes.txt"), "out": outside, "private.tgz": filepath.Join(outside,
			"private"), "linked.tgz": filepath.Join(outside, "chart"),
	} {
		charttest.Must(t, os.Symlink(target, filepath.Join(static, name)))
	}
	charttest.Must(t, syscall.Mkfifo(filepath.Join(static, "pipe.tgz"), 0o600))
	server := start(t, Options{Store: store, Anonymous: true, StateDir: filepath.Join(static, "state")})

	for path, want := range map[string]string{
		"notes.txt":                  "0123456789",
		"inside":                     "0123456789",
		"charts/app-1.0.0+up1.tgz":   greeter(t, "1.0.0+up1"),
		"charts/app-1.0.0%2Bup1.tgz": greeter(t, "1.0.0+up1"),
		"linked.tgz":                 greeter(t, "2.0.0"),
		"vendor/app.tgz":             greeter(t, "3.0.0"),
		"vendor/index.yaml":          "version: 3.0.0",
		"index.yaml":                 "- linked.tgz",
		"own/index.yaml":             "by hand",
		"charts/":                    "app 0.9.tgz\napp-1.0.0+up1.tgz\nbroken.tgz\n",
	} {
		if got := get(t, server, "/static/"+path); got.status != http.StatusOK || !strings.Contains(got.body, want) {
			t.Errorf("%s: got %d %q", path, got.status, got.body)
		}
	}
	up := "/" + filepath.Base(outside) + "/private"
	for _, path := range []string{
		"private.tgz", "out/private", "out/", ".." + up, "%2e%2e" + up, "..%2f" + up[1:],
		".git/config", "pipe.tgz", "pipe.tgz/index.yaml", "a%00",
		"secret.yaml", "charts/fake.tgz", "charts/web/Chart.yaml", "vendor/", "gone/index.yaml", "state/token", "state/tls/ca.key",
	} {
		if got := get(t, server, "/static/"+path); got.status != http.StatusNotFound {
			t.Errorf("%s: got %d %q", path, got.status, got.body)
		}
	}
}

func TestETagsAndRanges(t *testing.T) {
	store, static := storeWithCharts(t)
	server := start(t, Options{Store: store, Anonymous: true})
	etags := map[string]string{}
	for _, path := range []string{"/static/charts/app%200.9.tgz", "/static/charts/index.yaml", "/static/charts/web"} {
		var whole answer
		charttest.Eventually(t, path+" has an ETag", func() bool { whole = get(t, server, path); return whole.etag != "" })
		etags[path] = whole.etag
		if got := get(t, server, path, "If-None-Match", whole.etag); got.status != http.StatusNotModified {
			t.Errorf("%s: got %d for its own ETag", path, got.status)
		}
		if got := get(t, server, path, "Range", "bytes=2-5"); got.status != http.StatusPartialContent || got.body != whole.body[2:6] {
			t.Errorf("%s: got %d %q for a range", path, got.status, got.body)
		}
	}
	charttest.Write(t, static, charttest.Files{"charts/app 0.9.tgz": greeter(t, "0.9.1")})
	delete(etags, "/static/charts/web")
	for path, etag := range etags {
		if got := get(t, server, path, "If-None-Match", etag); got.status != http.StatusOK {
			t.Errorf("%s: got %d after a change", path, got.status)
		}
	}
}

func TestABrokenChartIsLoggedOnce(t *testing.T) {
	store, _ := storeWithCharts(t)
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	charttest.Must(t, err)
	server := start(t, Options{Store: store, Anonymous: true, Log: zerolog.New(log)})
	for range 3 {
		get(t, server, "/static/charts/index.yaml")
	}
	charttest.Must(t, log.Close())
	if got := charttest.Read(t, log.Name()); strings.Count(got, "charts/broken.tgz") != 1 {
		t.Errorf("the log is:\n%s", got)
	}
}

func TestTokens(t *testing.T) {
	store, _ := storeWithCharts(t)
	server := start(t, Options{Store: store})
	server.Handle("/hook", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusAccepted) }))
	own, err := server.Authority()
	charttest.Must(t, err)
	archive, err := store.Get(t.Context(), chart.Request{Repo: "https://%{KUBERNETES_API}%/static/charts", Chart: "app"})
	charttest.Must(t, err)
	path, token, revoke := server.Grant(archive, time.Hour)
	otherPath, _, _ := server.Grant(archive, time.Hour)
	oldPath, oldToken, _ := server.Grant(archive, 0)

	for _, row := range []struct {
		name, path, authorization string
		want                      int
	}{
		{"the token", "/static/notes.txt", "bearer " + string(own.Token), http.StatusOK},
		{"none", "/static/notes.txt", "", http.StatusUnauthorized},
		{"none, for a missing file", "/static/gone", "", http.StatusUnauthorized},
		{"a part of it", "/static/notes.txt", "Bearer " + string(own.Token[:8]), http.StatusUnauthorized},
		{"a route of its own", "/hook", "", http.StatusAccepted},
		{"a grant's, for the directory", "/static/notes.txt", "Bearer " + token, http.StatusUnauthorized},
		{"a grant's, for another grant", otherPath, "Bearer " + token, http.StatusUnauthorized},
		{"none, for a grant", path, "", http.StatusUnauthorized},
		{"an expired grant's", oldPath, "Bearer " + oldToken, http.StatusUnauthorized},
	} {
		if got := get(t, server, row.path, "Authorization", row.authorization); got.status != row.want {
			t.Errorf("%s: got %d, want %d", row.name, got.status, row.want)
		}
	}

	job := chart.Request{Chart: "https://" + server.Addr() + path, Token: token, CA: server.CA()}
	if got, err := chart.NewStore(chart.Options{}).Get(t.Context(), job); err != nil || got.Digest != archive.Digest {
		t.Errorf("a Job got %v, %v", got, err)
	}
	revoke()
	_, err = chart.NewStore(chart.Options{}).Get(t.Context(), job)
	charttest.WantError(t, err, "401")
}

func TestAnyAddressOfTheHostIsInTheCertificate(t *testing.T) {
	for _, listen := range []string{"[::1]:0", "127.0.0.1:0"} {
		if got := get(t, start(t, Options{Listen: listen, Anonymous: true}),
			"/static/charts/index.yaml"); got.body != "apiVersion: v1\nentries: {}\n" {
			t.Errorf("%s: got %+v", listen, got)
		}
	}
	server := start(t, Options{Hosts: []string{"charts.example.com"}})
	certificate, err := server.identity.certificate(&tls.ClientHelloInfo{Conn: reachedAt{address: net.IPv4(127, 0, 0, 9)}})
	charttest.Must(t, err)
	for _, host := range []string{"127.0.0.9", "charts.example.com", "localhost"} {
		charttest.Must(t, certificate.Leaf.VerifyHostname(host))
	}
}

type reachedAt struct {
	net.Conn
	address net.IP
}

func (c reachedAt) LocalAddr() net.Addr { return &net.TCPAddr{IP: c.address} }

func TestSlowClientsAreCutOff(t *testing.T) {
	server := start(t, Options{clientTimeout: time.Second})
	writeFailed := make(chan struct{})
	server.Handle("/endless", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		for piece := make([]byte, 32<<10); ; {
			if _, err := w.Write(piece); err != nil {
				close(writeFailed)
				return
			}
		}
	}))
	send := func(text string) net.Conn {
		var conn net.Conn
		// On a loaded machine the handshake itself can be too slow.
		charttest.Eventually(t, "a connection is made", func() bool {
			secured, err := tls.Dial("tcp", server.Addr(), trusting(server.CA()))
			if err == nil {
				conn = secured
				_, err = io.WriteString(conn, text)
			}
			return err == nil
		})
		return conn
	}
	silent, err := net.Dial("tcp", server.Addr())
	charttest.Must(t, err)
	halfway, notReading := send("GET /static/ HTTP/1.1\r\n"), send("GET /endless HTTP/1.1\r\nHost: a\r\n\r\n")
	<-writeFailed
	for _, conn := range []net.Conn{silent, halfway, notReading} {
		charttest.Must(t, conn.SetDeadline(time.Now().Add(charttest.Patience)))
		if _, err := io.Copy(io.Discard, conn); os.IsTimeout(err) {
			t.Error("the connection stayed open")
		}
		_ = conn.Close() // the server has gone
	}
}
