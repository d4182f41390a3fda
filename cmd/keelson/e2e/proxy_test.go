package e2e

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"keelson.io/keelson/cmd/internal/harness"
)

func useKubeconfig(s *harness.Scene, server string, ca []byte, caFile, user string) {
	if caFile != "" {
		ca = []byte(s.Read(caFile))
	}
	path := filepath.Join(s.Dir, "own-kubeconfig")
	s.Write(path, fmt.Sprintf(`
		apiVersion: v1
		kind: Config
		current-context: c
		contexts: [{name: c, context: {cluster: c, user: u}}]
		clusters: [{name: c, cluster: {server: %q, certificate-authority-data: %s}}]
		users: [{name: u, user: {%s}}]`, server, base64.StdEncoding.EncodeToString(ca), user))
	s.Setenv("KEELSON_KUBECONFIG", path)
}

// faultProxy stands between a scene's Keelson and the real API server.
type faultProxy struct {
	next http.Handler
	// percent of requests meet a fault.
	percent  atomic.Int32
	injected atomic.Int64
	// clockShift moves the API server's clock, as Keelson sees it.
	clockShift atomic.Int64

	mu     sync.Mutex
	random *rand.Rand
	// lastWrite is when one last reached the server. After writesLeft more, freeze is called.
	lastWrite  time.Time
	writesLeft int64
	freeze     func()
}

// freezeAfter stops a process dead once the server has taken that many more
// writes, before the last one's reply gets back, and then closes the channel.
func (p *faultProxy) freezeAfter(writes int64, pid int) <-chan struct{} {
	frozen := make(chan struct{})
	p.mu.Lock()
	defer p.mu.Unlock()
	p.writesLeft, p.freeze = writes, func() {
		_ = syscall.Kill(pid, syscall.SIGSTOP) // If it has gone, the harness says so.
		close(frozen)
	}
	return frozen
}

func (p *faultProxy) wrote() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lastWrite = time.Now()
	p.writesLeft--
	if p.writesLeft == 0 {
		p.freeze()
	}
}

// needsWork reports, at most once a second, that the daemon has stopped writing.
func (p *faultProxy) needsWork() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.lastWrite) < time.Second {
		return false
	}
	p.lastWrite = time.Now()
	return true
}

func startFaultProxy(t *testing.T, s *harness.Scene, seed uint64) *faultProxy {
	target, err := url.Parse(s.User.Config.Host)
	s.Must(err)
	transport, err := rest.TransportFor(s.User.Config)
	s.Must(err)
	quiet := log.New(io.Discard, "", 0)
	p := &faultProxy{random: rand.New(rand.NewPCG(seed, 1))}
	p.next = &httputil.ReverseProxy{Transport: transport, FlushInterval: -1, ErrorLog: quiet,
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) },
		ModifyResponse: func(r *http.Response) error {
			r.Header.Set("Date", time.Now().Add(time.Duration(p.clockShift.Load())).UTC().Format(http.TimeFormat))
			if r.Request.Method != http.MethodGet {
				p.wrote()
			}
			return nil
		}}
	server := httptest.NewUnstartedServer(p)
	server.EnableHTTP2, server.Config.ErrorLog = true, quiet
	server.StartTLS()
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	useKubeconfig(s, server.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), "", "")
	return p
}

func (p *faultProxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	struck, fault := p.random.Int32N(100) < p.percent.Load(), p.random.IntN(4)
	p.mu.Unlock()
	write := r.Method != http.MethodGet
	refuse := func(code int, reason string) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(code)
		_, _ = fmt.Fprintf(w,
			`{"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": %d, "reason": %q, "message": "injected"}`, code, reason)
	}
	if struck {
		p.injected.Add(1)
	}
	switch {
	case !struck:
		p.next.ServeHTTP(w, r)
	case fault == 0:
		refuse(http.StatusTooManyRequests, "TooManyRequests")
	case fault == 1 && write:
		refuse(http.StatusConflict, "Conflict")
	case fault == 2 && write:
		// The write happens and its reply is lost.
		p.next.ServeHTTP(httptest.NewRecorder(), r)
		panic(http.ErrAbortHandler)
	default:
		refuse(http.StatusInternalServerError, "InternalError")
	}
}
