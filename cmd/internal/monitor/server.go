// Package monitor serves the page, the metrics and the probes of a daemon or of a fleet.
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
	"text/template"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"
)

//go:embed page templates
var embedded embed.FS

const (
	clientTimeout = 30 * time.Second
	policy        = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)

// access says where a Server listens, and whom it lets in.
type access struct {
	address, tokenFile string
	log                zerolog.Logger
}

// content is what a Server serves.
type content struct {
	// page is the template that fills the layout at /, and event gives what it draws, to be sent as JSON.
	page    string
	event   func() any
	metrics gaugeCollector
	// routes are guarded, as is all but the probes.
	routes      map[string]http.HandlerFunc
	live, ready func() bool
	// unready is what /readyz says when it fails.
	unready string
}

// Server is the status server.
type Server struct {
	access
	content
	listener net.Listener
	registry *prometheus.Registry
	viewers  viewers
}

func listen(a access, c content) (*Server, error) {
	host, _, err := net.SplitHostPort(a.address)
	if err != nil {
		return nil, fmt.Errorf("--status-listen %q is not host:port; write it as 127.0.0.1:9090", a.address)
	}
	if a.tokenFile == "" && !isLoopback(host) {
		return nil, fmt.Errorf("--status-listen %s can be reached from other hosts, so it needs --status-token-file; "+
			"set that, or listen on 127.0.0.1", a.address)
	}
	listener, err := net.Listen("tcp", a.address)
	if err != nil {
		return nil, fmt.Errorf("--status-listen: %w; choose another address", err)
	}
	return &Server{access: a, content: c, listener: listener, registry: newRegistry(c.metrics)}, nil
}

// Close gives up the address.
func (s *Server) Close() { _ = s.listener.Close() }

// Changed says that the report may have changed.
func (s *Server) Changed() { s.viewers.wake() }

// Serve answers requests until ctx ends.
func (s *Server) Serve(ctx context.Context) error {
	if s.tokenFile != "" {
		if _, err := readToken(s.tokenFile); err != nil {
			s.log.Warn().Msg("only /healthz and /readyz are served until --status-token-file can be used: " + err.Error())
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
	s.log.Info().Msg("the status page is at http://" + s.listener.Addr().String())
	if err := server.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (s *Server) handler() (http.Handler, error) {
	files, err := fs.Sub(embedded, "page")
	if err != nil {
		return nil, err
	}
	// The templates are given no data, so there is nothing to escape.
	page, err := template.ParseFS(embedded, "templates/layout.html", "templates/"+s.page)
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { probe(w, s.live(), "work has stalled") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) { probe(w, s.ready(), s.unready) })
	mux.Handle("GET /", s.guard(http.FileServerFS(files).ServeHTTP))
	mux.Handle("GET /{$}", s.guard(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		_ = page.Execute(w, nil) // The client has gone.
	}))
	mux.Handle("GET /metrics", s.guard(s.serveMetrics))
	mux.Handle("GET /events", s.guard(s.serveEvents))
	for pattern, handler := range s.routes {
		mux.Handle(pattern, s.guard(handler))
	}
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

func serveJSON(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // The client has gone.
}

// probe answers anyone, so it gives no detail.
func probe(w http.ResponseWriter, ok bool, otherwise string) {
	if !ok {
		http.Error(w, otherwise, http.StatusServiceUnavailable)
		return
	}
	_, _ = fmt.Fprintln(w, "ok") // The client has gone.
}
