// Package gitserver runs the real git http-backend and the real sshd on
// loopback, for tests, benchmarks and examples.
package gitserver

import (
	"bytes"
	"context"
	"crypto/subtle"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"
)

// Options configures a Server.
type Options struct {
	// Dir is an empty folder for the repositories and keys.
	Dir string
	// Token, if set, is the password that every request must give.
	Token string
	// TLS serves HTTPS, with a certificate that CAFile vouches for.
	TLS bool
	// Version0 keeps to the oldest protocol, in which every ref is always sent.
	Version0 bool
	// NoKeepAlive closes each connection after one request, as a host does
	// between polls that are far apart.
	NoKeepAlive bool
}

// Counts is what a Server has done over HTTP.
type Counts struct {
	Requests int64
	// Fetches and Pushes are the requests that moved a pack.
	Fetches, Pushes int64
	// Bytes is both directions of TCP's payload, so TLS is included.
	Bytes int64
}

// Server serves the repositories of one folder.
type Server struct {
	// URL is the address under which each repository is "/name.git".
	URL string
	// CAFile and TokenFile are set when Options ask for TLS and a token.
	CAFile, TokenFile string

	options Options
	web     *httptest.Server
	down    atomic.Bool

	requests, fetches, pushes, bytes atomic.Int64
}

// Start serves on a free port of 127.0.0.1 until Close.
func Start(options Options) (*Server, error) {
	program, err := exec.LookPath("git")
	if err != nil {
		return nil, fmt.Errorf("%w; install it, as with: apt-get install git", err)
	}
	options.Dir, err = filepath.Abs(options.Dir)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(options.Dir, 0o700); err != nil {
		return nil, err
	}
	s := &Server{options: options}
	quiet := log.New(io.Discard, "", 0)
	s.web = httptest.NewUnstartedServer(s.guard(&cgi.Handler{
		Path: program, Args: []string{"http-backend"}, Stderr: io.Discard, Logger: quiet,
		Env: append([]string{"GIT_PROJECT_ROOT=" + options.Dir, "GIT_HTTP_EXPORT_ALL=1"}, isolated...),
	}))
	s.web.Listener = countingListener{s.web.Listener, &s.bytes}
	s.web.Config.ErrorLog = quiet
	s.web.Config.SetKeepAlivesEnabled(!options.NoKeepAlive)
	if options.TLS {
		s.web.StartTLS()
		s.CAFile = filepath.Join(options.Dir, "ca.pem")
		err = os.WriteFile(s.CAFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.web.Certificate().Raw}), 0o600)
	} else {
		s.web.Start()
	}
	s.URL = s.web.URL
	if options.Token != "" {
		s.TokenFile = filepath.Join(options.Dir, "token")
		err = errors.Join(err, os.WriteFile(s.TokenFile, []byte(options.Token+"\n"), 0o600))
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close stops the server and leaves its folder.
func (s *Server) Close() { s.web.Close() }

// SetDown makes the server answer 503 to everything, or work again.
func (s *Server) SetDown(down bool) { s.down.Store(down) }

// Counts gives the totals since the start.
func (s *Server) Counts() Counts {
	return Counts{Requests: s.requests.Load(), Fetches: s.fetches.Load(), Pushes: s.pushes.Load(), Bytes: s.bytes.Load()}
}

func (s *Server) guard(backend http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.requests.Add(1)
		if s.down.Load() {
			http.Error(w, "down", http.StatusServiceUnavailable)
			return
		}
		if _, token, _ := r.BasicAuth(); s.options.Token != "" && subtle.ConstantTimeCompare([]byte(token), []byte(s.options.Token)) != 1 {
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			http.Error(w, "wrong token", http.StatusUnauthorized)
			return
		}
		if s.options.Version0 {
			r.Header.Del("Git-Protocol")
		}
		body, err := io.ReadAll(r.Body) // CGI takes no chunked body.
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
		if strings.HasSuffix(r.URL.Path, "/git-receive-pack") {
			s.pushes.Add(1)
		} else if bytes.Contains(body, []byte("want ")) {
			s.fetches.Add(1)
		}
		backend.ServeHTTP(w, r)
	})
}

type countingListener struct {
	net.Listener
	total *atomic.Int64
}

func (l countingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return countingConn{conn, l.total}, nil
}

type countingConn struct {
	net.Conn
	total *atomic.Int64
}

func (c countingConn) Read(data []byte) (int, error) {
	n, err := c.Conn.Read(data)
	c.total.Add(int64(n))
	return n, err
}

func (c countingConn) Write(data []byte) (int, error) {
	c.total.Add(int64(len(data))) // First, so that whoever has read them sees them counted.
	return c.Conn.Write(data)
}

// isolated keeps the machine's git configuration out.
var isolated = []string{"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull}

// run gives a program's trimmed output.
func run(dir string, env []string, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	command := exec.CommandContext(ctx, program, args...)
	command.Dir, command.Env = dir, append(os.Environ(), env...)
	var aside bytes.Buffer
	command.Stderr = &aside
	out, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w: %s%s", program, strings.Join(args, " "), err, out, &aside)
	}
	return strings.TrimSpace(string(out)), nil
}
