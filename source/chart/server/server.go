// Package server serves the static directory and the charts of mounted sources
// over HTTPS, as Helm repositories.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"keelson.io/keelson/source/chart"
	"keelson.io/keelson/source/chart/internal/static"
)

const (
	defaultClientTimeout = 30 * time.Second
	shutdownTimeout      = time.Second
	maxHeaderBytes       = 64 << 10
)

// Options configure a Server.
type Options struct {
	// Listen is the address, as host:port.
	Listen string
	// StateDir keeps the generated CA in tls/ and the token in token.
	StateDir string
	// CertFile and KeyFile replace the generated certificate, and TokenFile the
	// generated token. All three are read again when they change.
	CertFile, KeyFile, TokenFile string
	// Anonymous serves /static/ to clients that show no token.
	Anonymous bool
	// Hosts are names and addresses for the generated certificate, beside
	// localhost and the host's own name and addresses.
	Hosts []string
	Store *chart.Store
	Log   zerolog.Logger

	// clientTimeout is how long a client may stall; 30 s by default.
	clientTimeout time.Duration
}

// Server is the chart server. Its methods are safe for concurrent use.
type Server struct {
	options  Options
	catalog  *static.Catalog
	listener net.Listener
	routes   *http.ServeMux
	identity *identity
	grants   grants
	// leftOut holds, by folder, the faults last logged for its index.
	leftOut sync.Map
}

// New binds the address, and makes the CA and the token if they are missing.
// The address is held until Serve returns or Close is called.
func New(options Options) (*Server, error) {
	if options.Store == nil {
		return nil, errors.New("the chart server needs a store")
	}
	if options.clientTimeout <= 0 {
		options.clientTimeout = defaultClientTimeout
	}
	identity, err := newIdentity(options)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", options.Listen)
	if err != nil {
		return nil, fmt.Errorf("%w; give --listen a free address, as host:port", err)
	}
	s := &Server{options: options, catalog: options.Store.Catalog(), listener: listener, routes: http.NewServeMux(), identity: identity}
	s.routes.HandleFunc("GET /static/{path...}", s.serveStatic)
	s.routes.HandleFunc("GET "+grantPrefix+"{id}/{file}", s.grants.serve)
	return s, nil
}

// Addr returns the bound address, as host:port.
func (s *Server) Addr() string { return s.listener.Addr().String() }

// Handle adds a route, with a pattern as for http.ServeMux. The handler must do
// its own authentication.
func (s *Server) Handle(pattern string, handler http.Handler) { s.routes.Handle(pattern, handler) }

// Close gives up the address of a server that will not be served.
func (s *Server) Close() error {
	if err := s.listener.Close(); !errors.Is(err, net.ErrClosed) {
		return err
	}
	return nil
}

// Serve answers requests until ctx ends, and then returns nil.
func (s *Server) Serve(ctx context.Context) error {
	timeout := s.options.clientTimeout
	// With HTTP/1 alone, the deadlines below bound a whole connection.
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("X-Content-Type-Options", "nosniff")
			s.routes.ServeHTTP(&deadlineWriter{w, timeout}, r)
		}),
		TLSConfig:      &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: s.identity.certificate},
		Protocols:      &protocols,
		ReadTimeout:    timeout,
		WriteTimeout:   timeout,
		IdleTimeout:    timeout,
		MaxHeaderBytes: maxHeaderBytes,
		ErrorLog:       log.New(debugWriter{s.options.Log}, "", 0),
	}
	ended := make(chan error, 1)
	go func() { ended <- server.ServeTLS(s.listener, "", "") }()
	select {
	case err := <-ended:
		return fmt.Errorf("serve charts: %w", err)
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()
	var err error
	if server.Shutdown(grace) != nil {
		err = server.Close()
	}
	<-ended
	return err
}

// deadlineWriter gives a client the timeout for each piece of a response, so
// that a thin link can finish a large chart while a stalled one is cut off.
type deadlineWriter struct {
	http.ResponseWriter
	timeout time.Duration
}

func (w *deadlineWriter) Write(p []byte) (int, error) {
	if err := http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(w.timeout)); err != nil {
		return 0, err
	}
	return w.ResponseWriter.Write(p)
}

// Unwrap serves http.ResponseController.
func (w *deadlineWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// debugWriter keeps failed handshakes, which any port scan causes, out of the normal log.
type debugWriter struct{ log zerolog.Logger }

func (w debugWriter) Write(line []byte) (int, error) {
	level := zerolog.DebugLevel
	if strings.HasPrefix(string(line), "http: panic") {
		level = zerolog.ErrorLevel
	}
	w.log.WithLevel(level).Msg(strings.TrimSpace(string(line)))
	return len(line), nil
}
