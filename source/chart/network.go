package chart

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpproxy"

	"keelson.io/keelson/source/internal/throttle"
)

const (
	maxTransports  = 32
	idleConnection = 10 * time.Second
)

// network makes HTTP clients, sharing connections among those with the same TLS settings.
type network struct {
	dialService func(ctx context.Context, network, addr string) (net.Conn, error)
	proxy       func(*url.URL) (*url.URL, error)
	clusterCA   func() []byte
	stall       time.Duration

	mu         sync.Mutex
	transports map[string]*http.Transport
}

func newNetwork(options Options) *network {
	return &network{
		dialService: options.Dial,
		proxy:       httpproxy.FromEnvironment().ProxyFunc(),
		clusterCA:   options.ClusterCA,
		stall:       options.stallTimeout,
		transports:  map[string]*http.Transport{},
	}
}

func isServiceName(host string) bool {
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	return strings.HasSuffix(host, ".svc") || strings.HasSuffix(host, ".svc.cluster.local")
}

func (n *network) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	// The transport lets a dial outlive its request.
	ctx, cancel := context.WithTimeout(ctx, 2*n.stall)
	defer cancel()
	if host, _, err := net.SplitHostPort(addr); err == nil && n.dialService != nil && isServiceName(host) {
		return n.dialService(ctx, network, addr)
	}
	return new(net.Dialer).DialContext(ctx, network, addr)
}

func (n *network) transport(ca, cert, key []byte, insecure bool) (*http.Transport, error) {
	var clusterCA []byte
	if n.clusterCA != nil {
		clusterCA = n.clusterCA()
	}
	id := hashOf(string(clusterCA), string(ca), string(cert), string(key), fmt.Sprint(insecure))
	n.mu.Lock()
	defer n.mu.Unlock()
	if transport := n.transports[id]; transport != nil {
		return transport, nil
	}
	config := &tls.Config{InsecureSkipVerify: insecure, MinVersion: tls.VersionTLS12}
	if len(ca)+len(clusterCA) > 0 {
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		roots.AppendCertsFromPEM(clusterCA)
		if len(ca) > 0 && !roots.AppendCertsFromPEM(ca) {
			return nil, errors.New("repoCA or repoCAConfigMap holds no PEM certificate; give the text that starts with -----BEGIN CERTIFICATE-----")
		}
		config.RootCAs = roots
	}
	if len(cert)+len(key) > 0 {
		pair, err := tls.X509KeyPair(cert, key)
		if err != nil {
			return nil, fmt.Errorf("tls.crt and tls.key in authSecret are not a key pair: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if len(n.transports) >= maxTransports {
		clear(n.transports)
	}
	n.transports[id] = &http.Transport{
		DialContext:         n.dial,
		TLSClientConfig:     config,
		TLSHandshakeTimeout: 2 * n.stall,
		IdleConnTimeout:     idleConnection,
		MaxIdleConnsPerHost: 8,
		// Some servers label a .tgz as gzip-encoded; it must stay as it is.
		DisableCompression: true,
		Proxy: func(request *http.Request) (*url.URL, error) {
			if isServiceName(request.URL.Hostname()) {
				return nil, nil
			}
			return n.proxy(request.URL)
		},
	}
	return n.transports[id], nil
}

// client returns a client that shows the request's credentials only where they belong.
func (n *network) client(ref *reference) (*http.Client, error) {
	identified, err := n.transport(ref.CA, ref.ClientCert, ref.ClientKey, ref.InsecureSkipTLSVerify)
	if err != nil {
		return nil, err
	}
	anonymous, err := n.transport(ref.CA, nil, nil, ref.InsecureSkipTLSVerify)
	if err != nil {
		return nil, err
	}
	home := *ref.url
	if ref.kind == inRegistry {
		home.Scheme = "https"
		if ref.PlainHTTP {
			home.Scheme = "http"
		}
	}
	return &http.Client{Transport: throttle.Transport(&authTransport{ref, &home, identified, anonymous, n.stall})}, nil
}

// authTransport decides on credentials for each hop, so that a redirect gets no more
// than a direct request would, and ends an exchange that stalls.
type authTransport struct {
	ref                   *reference
	home                  *url.URL
	identified, anonymous http.RoundTripper
	stall                 time.Duration
}

func hostPort(address *url.URL) string {
	port := "443"
	if address.Scheme == "http" {
		port = "80"
	}
	return net.JoinHostPort(strings.ToLower(address.Hostname()), cmp.Or(address.Port(), port))
}

func (g *authTransport) trusts(address *url.URL) bool {
	if g.home.Scheme == "https" && address.Scheme != "https" {
		return false
	}
	// A server may move a plain request to its own HTTPS port.
	upgraded := g.home.Port() == "" && address.Port() == "" && strings.EqualFold(g.home.Host, address.Host)
	return g.ref.PassCredentials || upgraded || hostPort(address) == hostPort(g.home)
}

func (g *authTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	watch := &stallReader{ctx: ctx, cancel: cancel, limit: g.stall}
	watch.timer = time.AfterFunc(g.stall, func() {
		cancel(fmt.Errorf("the server sent nothing for %s; check that it is up, and any proxy on the way", g.stall))
	})
	request = request.Clone(ctx)
	request.Header.Set("User-Agent", "keelson")
	// The address before a redirect may have a token in its query.
	request.Header.Del("Referer")
	transport := g.anonymous
	if g.trusts(request.URL) {
		transport = g.identified
		switch {
		case g.ref.kind == inRegistry: // a registry says how to log in
		case g.ref.Token != "":
			request.Header.Set("Authorization", "Bearer "+g.ref.Token)
		case g.ref.Username != "" || g.ref.Password != "":
			request.SetBasicAuth(g.ref.Username, g.ref.Password)
		}
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		err = watch.explain(err)
		watch.stop()
		return nil, err
	}
	watch.body, response.Body = response.Body, watch
	return response, nil
}

// stallReader is a response body that fails once the server has been silent too long.
type stallReader struct {
	body   io.ReadCloser
	ctx    context.Context
	cancel context.CancelCauseFunc
	timer  *time.Timer
	limit  time.Duration
}

func (w *stallReader) Read(p []byte) (int, error) {
	w.timer.Reset(w.limit)
	n, err := w.body.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = w.explain(err)
	}
	return n, err
}

func (w *stallReader) Close() error {
	defer w.stop()
	return w.body.Close()
}

func (w *stallReader) stop() {
	w.timer.Stop()
	w.cancel(nil)
}

func (w *stallReader) explain(err error) error { return cmp.Or(context.Cause(w.ctx), err) }
