package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"

	"keelson.io/keelson/cmd/internal/harness"
	"keelson.io/keelson/deploy/toolbox"
)

// loopbackPair is a self-signed certificate for 127.0.0.1, for a server or a client.
type loopbackPair struct{ cert, key string }

func newLoopbackPair(s *harness.Scene) loopbackPair {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	s.Must(err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: rand.Text()}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour)}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	s.Must(err)
	encoded, err := x509.MarshalPKCS8PrivateKey(key)
	s.Must(err)
	return loopbackPair{
		string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})),
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded})),
	}
}

// echoRepo is a Helm repository of echo charts, at every path of a server.
type echoRepo struct {
	mu       sync.Mutex
	archives map[string][]byte
	// base, if set, is another server that has the archives.
	base string
}

func newEchoRepo(s *harness.Scene, versions ...string) *echoRepo {
	r := &echoRepo{archives: map[string][]byte{}}
	for _, version := range versions {
		r.add(version, echoChart(s, version, nil))
	}
	return r
}

func (r *echoRepo) add(version string, chart harness.Chart) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.archives[version] = chart.Archive
}

func (r *echoRepo) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	index := "apiVersion: v1\nentries:\n  echo:\n"
	for version, archive := range r.archives {
		if strings.HasSuffix(request.URL.Path, "/echo-"+version+".tgz") {
			_, _ = w.Write(archive)
			return
		}
		index += fmt.Sprintf("  - name: echo\n    version: %s\n    digest: %x\n    urls:\n    - %secho-%[1]s.tgz\n",
			version, sha256.Sum256(archive), r.base)
	}
	_, _ = io.WriteString(w, index)
}

func behindPassword(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "user" || password != "hunter2" {
			http.Error(w, "who are you", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func servePlain(t *testing.T, handler http.Handler) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

// serveTLS asks for a client certificate if client is set.
func serveTLS(t *testing.T, s *harness.Scene, handler http.Handler, own loopbackPair, client *loopbackPair) string {
	pair, err := tls.X509KeyPair([]byte(own.cert), []byte(own.key))
	s.Must(err)
	server := httptest.NewUnstartedServer(handler)
	server.TLS, server.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{pair}}, log.New(io.Discard, "", 0)
	if client != nil {
		server.TLS.ClientAuth, server.TLS.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
		server.TLS.ClientCAs.AppendCertsFromPEM([]byte(client.cert))
	}
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.URL
}

// startChartRegistry runs a real registry on the scene's one store of blobs:
// open and plain, or with TLS and a password.
func startChartRegistry(t *testing.T, s *harness.Scene, secure *loopbackPair) string {
	binary, err := toolbox.Path(t.Context(), toolbox.Registry)
	s.Must(err)
	address, dir := s.FreeAddress(), t.TempDir()
	config := fmt.Sprintf("version: 0.1\nlog: {level: error, accesslog: {disabled: true}}\n"+
		"storage: {filesystem: {rootdirectory: %q}}\nhttp:\n  addr: %s\n", filepath.Join(s.Dir, "registry"), address)
	if secure != nil {
		hash, err := bcrypt.GenerateFromPassword([]byte("hunter2"), bcrypt.MinCost)
		s.Must(err)
		for name, text := range map[string]string{"users": "user:" + string(hash), "cert": secure.cert, "key": secure.key} {
			s.WriteBytes(filepath.Join(dir, name), []byte(text))
		}
		config += fmt.Sprintf("  tls: {certificate: %[1]s/cert, key: %[1]s/key}\nauth: {htpasswd: {realm: test, path: %[1]s/users}}\n", dir)
	}
	s.Write(filepath.Join(dir, "config.yml"), config)
	s.Start("env", "OTEL_TRACES_EXPORTER=none", binary, "serve", filepath.Join(dir, "config.yml"))
	s.Eventually(func() error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	return address
}

// serveCountedArchive answers every request with the archive, and counts them.
func serveCountedArchive(t *testing.T, archive []byte) (*httptest.Server, *atomic.Int32) {
	requests := new(atomic.Int32)
	server := servePlain(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		_, _ = w.Write(archive)
	}))
	return server, requests
}

// serveOneChart is a chart repository that has only version 1.0.0 of that chart.
func serveOneChart(t *testing.T, name string, archive []byte) *httptest.Server {
	index := fmt.Appendf(nil, "apiVersion: v1\nentries:\n  %s:\n  - {name: %[1]s, version: 1.0.0, urls: [%[1]s-1.0.0.tgz]}\n", name)
	return servePlain(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := archive
		if r.URL.Path == "/index.yaml" {
			body = index
		}
		_, _ = w.Write(body)
	}))
}
