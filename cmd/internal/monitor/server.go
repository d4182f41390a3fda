// Package monitor serves the status page, the metrics and the probes. It only
// reads what the daemon already holds, and asks nothing of the cluster.
package monitor

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"

	"keelson.io/keelson/sync/engine"
	"keelson.io/keelson/sync/status"
)

//go:embed page
var embedded embed.FS

const (
	clientTimeout = 30 * time.Second
	policy        = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)

// Options configure a Server.
type Options struct {
	// Listen must be a loopback address unless there is a TokenFile.
	Listen, TokenFile string
	Version           string
	Log               zerolog.Logger

	Report   func() *status.Report
	Liveness func() engine.Liveness
}

// Server is the status server.
type Server struct {
	options  Options
	listener net.Listener
	registry *prometheus.Registry
	viewers  viewers
}

// New binds the address, which is held until Close.
func New(o Options) (*Server, error) {
	host, _, err := net.SplitHostPort(o.Listen)
	if err != nil {
		return nil, fmt.Errorf("--status-listen %q is not host:port; write it as 127.0.0.1:9090", o.Listen)
	}
	if o.TokenFile == "" && !isLoopback(host) {
		return nil, fmt.Errorf("--status-listen %s can be reached from other hosts, so it needs --status-token-file; "+
			"set that, or listen on 127.0.0.1", o.Listen)
	}
	listener, err := net.Listen("tcp", o.Listen)
	if err != nil {
		return nil, fmt.Errorf("--status-listen: %w; choose another address", err)
	}
	return &Server{options: o, listener: listener, registry: newRegistry(o)}, nil
}

// Close gives up the address.
func (s *Server) Close() { _ = s.listener.Close() }

// Changed says that the report may have changed.
func (s *Server) Changed() { s.viewers.wake() }

// Serve answers requests until ctx ends.
func (s *Server) Serve(ctx context.Context) error {
	if s.options.TokenFile != "" {
		if _, err := readToken(s.options.TokenFile); err != nil {
			s.options.Log.Warn().Msg("only /healthz and /readyz are served until --status-token-file can be used: " + err.Error())
		}
	}
	handler, err := s.handler()
	if err != nil {
		return err
	}
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: clientTimeout,
		WriteTimeout:      clientTimeout,
		IdleTimeout:       4 * clientTimeout,
		MaxHeaderBytes:    32 << 10,
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	s.options.Log.Info().Msg("the status page is at http://" + s.listener.Addr().String())
	if err := server.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (s *Server) handler() (http.Handler, error) {
	page, err := fs.Sub(embedded, "page")
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		probe(w, !s.options.Liveness().Stalled, "work has stalled")
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		probe(w, s.options.Liveness().Waiting == nil, "waiting for the cluster")
	})
	mux.Handle("GET /", s.guard(http.FileServerFS(page).ServeHTTP))
	mux.Handle("GET /metrics", s.guard(s.serveMetrics))
	mux.Handle("GET /events", s.guard(s.serveEvents))
	mux.Handle("GET /status.json", s.guard(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(s.options.Report()) // The client has gone.
	}))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", policy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("Referrer-Policy", "no-referrer")
		h.Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	}), nil
}

// probe answers anyone, so it gives no detail.
func probe(w http.ResponseWriter, ok bool, otherwise string) {
	if !ok {
		http.Error(w, otherwise, http.StatusServiceUnavailable)
		return
	}
	_, _ = fmt.Fprintln(w, "ok") // The client has gone.
}
