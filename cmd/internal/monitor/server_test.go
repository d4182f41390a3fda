package monitor

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"keelson.io/keelson/sync/engine"
	"keelson.io/keelson/sync/status"
)

const hostile = "<img src=x onerror=alert(1)></script><script>alert(2)</script>\"'\\ \n\ndata: {}\n\n{{.}}\u202e"

func hostileReport() *status.Report {
	remarks := []status.Remark{{Object: status.Object{Kind: hostile, Namespace: hostile, Name: hostile}, Message: hostile}}
	item := status.Item{Name: hostile, State: hostile, Label: hostile, Health: status.Failing, Message: hostile,
		Problems: []string{hostile + "2"}, Warnings: []string{hostile},
		Held: []status.Hold{{Object: hostile, Reason: hostile}}, Drift: remarks, Unready: remarks, DependsOn: []string{hostile},
		Changed: time.Unix(1700000000, 0), History: []status.Event{{Time: time.Unix(1700000000, 0), Message: hostile}}}
	source := status.Source{Name: hostile, Type: hostile, Location: hostile, Server: hostile, KeelsonVersion: hostile,
		Revision: hostile, Error: hostile, Warnings: []string{hostile}}
	twin := source
	twin.Record = "twin"
	return &status.Report{Instance: hostile, Summary: hostile, Problems: []string{hostile}, Leader: &status.Leader{Server: hostile},
		Sources:       []status.Source{source, twin},
		Files:         []status.File{{Item: item, Source: hostile, Path: hostile, Checksum: hostile}},
		Releases:      []status.Release{{Item: item, File: hostile, Namespace: hostile, Chart: hostile, Version: hostile, Revision: 3}},
		Disagreements: []status.Disagreement{{Path: hostile, Copies: []status.Copy{{Server: hostile, Checksum: hostile}}}}}
}

// served is a running server whose report and liveness a test sets.
type served struct {
	*Server
	address  string
	report   atomic.Pointer[status.Report]
	liveness atomic.Pointer[engine.Liveness]
	stop     func()
}

func serve(t *testing.T, address, tokenFile string) *served {
	t.Helper()
	s := &served{}
	s.report.Store(hostileReport())
	s.liveness.Store(&engine.Liveness{})
	var err error
	s.Server, err = New(Options{Listen: address, TokenFile: tokenFile, Version: "1.2.3", Cluster: "edge-7", Report: s.report.Load,
		Liveness: func() engine.Liveness { return *s.liveness.Load() }})
	if err != nil {
		t.Fatal(err)
	}
	s.start(t, s.Serve)
	return s
}

func (s *served) start(t *testing.T, run func(context.Context) error) {
	s.address = s.listener.Addr().String()
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := run(ctx); err != nil {
			t.Error(err)
		}
	}()
	s.stop = func() { cancel(); <-done }
	t.Cleanup(s.stop)
}

func (s *served) ask(t *testing.T, method, path string, edit func(*http.Request)) (int, string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, "http://"+s.address+path, nil)
	if err != nil {
		t.Fatal(err)
	}
	if edit != nil {
		edit(request)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, string(body)
}

func writeToken(t *testing.T, text string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func TestBeyondLoopbackNeedsAToken(t *testing.T) {
	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0", "localhost.example.com:0"} {
		if _, err := New(Options{Listen: address}); err == nil || !strings.Contains(err.Error(), "--status-token-file") {
			t.Errorf("%s: got %v", address, err)
		}
	}
}

func TestWhoIsLetIn(t *testing.T) {
	const free = "127.0.0.1:0"
	open, locked := serve(t, free, ""), serve(t, free, writeToken(t, "\ufeffsesame\r\n"))
	empty, absent := serve(t, free, writeToken(t, "\n")), serve(t, free, filepath.Join(t.TempDir(), "absent"))
	host := func(name string) func(*http.Request) { return func(r *http.Request) { r.Host = name } }
	bearer := func(token string) func(*http.Request) {
		return func(r *http.Request) { r.Header.Set("Authorization", "Bearer "+token) }
	}
	password := func(token string) func(*http.Request) { return func(r *http.Request) { r.SetBasicAuth("me", token) } }
	for name, c := range map[string]struct {
		server *served
		edit   func(*http.Request)
		want   int
	}{
		"loopback address":             {open, nil, 200},
		"localhost through a tunnel":   {open, host("localhost:1234"), 200},
		"IPv6 loopback":                {open, host("[::1]:1234"), 200},
		"a rebound name":               {open, host("rebound.example.com:1234"), 403},
		"a name that looks like local": {open, host("127.0.0.1.example.com"), 403},
		"no token":                     {locked, nil, 401},
		"wrong token":                  {locked, bearer("sesam"), 401},
		"bearer token":                 {locked, bearer("sesame"), 200},
		"token as a password":          {locked, password("sesame"), 200},
		"empty token file":             {empty, password(""), 401},
		"missing token file":           {absent, password(""), 401},
	} {
		for _, path := range []string{"/", "/page.js", "/status.json", "/metrics", "/events", "/healthz", "/readyz"} {
			want := c.want
			if strings.HasSuffix(path, "z") {
				want = 200
			} else if path == "/events" && want == 200 {
				continue // It never ends, and the browser's test reads it.
			}
			if got, _ := c.server.ask(t, http.MethodGet, path, c.edit); got != want {
				t.Errorf("%s: %s gave %d, want %d", name, path, got, want)
			}
		}
	}
	if got, _ := open.ask(t, http.MethodPost, "/status.json", nil); got != http.StatusMethodNotAllowed {
		t.Errorf("a POST gave %d", got)
	}
}

func TestProbes(t *testing.T) {
	s := serve(t, "127.0.0.1:0", "")
	for name, c := range map[string]struct {
		liveness    engine.Liveness
		live, ready int
	}{
		"a leader with failing files": {engine.Liveness{Leading: true}, 200, 200},
		"a standby":                   {engine.Liveness{}, 200, 200},
		"no cluster":                  {engine.Liveness{Waiting: errors.New("private detail")}, 200, 503},
		"stalled":                     {engine.Liveness{Stalled: true}, 503, 200},
	} {
		s.liveness.Store(&c.liveness)
		live, _ := s.ask(t, http.MethodGet, "/healthz", nil)
		ready, body := s.ask(t, http.MethodGet, "/readyz", nil)
		if live != c.live || ready != c.ready || strings.Contains(body, "private") {
			t.Errorf("%s: got %d and %d %q", name, live, ready, body)
		}
	}
}
