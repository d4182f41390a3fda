package remote

import (
	"bytes"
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

	"keelson.io/keelson/source/internal/document"
	"keelson.io/keelson/source/internal/redact"
	"keelson.io/keelson/source/internal/throttle"
)

const dialTimeout = 15 * time.Second

// httpConnector reads its files on each use, so that they can be rotated.
type httpConnector struct {
	base    string
	user    *url.Userinfo
	options Options
	proxy   func(*http.Request) (*url.URL, error)

	mu     sync.Mutex
	client *http.Client
	ca     []byte
	moved  string // where a redirect led
}

func newHTTP(base *url.URL, options Options) (*httpConnector, error) {
	c := &httpConnector{user: base.User, options: options, proxy: http.ProxyFromEnvironment}
	base.User = nil
	c.base = strings.TrimSuffix(base.String(), "/")
	if options.Proxy != "" {
		proxy, err := url.Parse(options.Proxy)
		if err != nil || proxy.Host == "" {
			return nil, errors.New("the git proxy is not a URL; write it like http://host:3128")
		}
		c.proxy = http.ProxyURL(proxy)
	}
	return c, nil
}

func (c *httpConnector) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.client != nil {
		c.client.CloseIdleConnections()
	}
}

func (c *httpConnector) open(ctx context.Context, service string) (session, error) {
	s := &httpSession{ctx: ctx, connector: c, service: service, user: c.user.Username()}
	s.token, _ = c.user.Password()
	if c.options.TokenFile != "" {
		token, err := document.ReadFile(c.options.TokenFile)
		s.token = string(bytes.TrimSpace(token))
		if err != nil {
			return nil, fmt.Errorf("reading the token: %w", err)
		} else if s.token == "" {
			return nil, fmt.Errorf("the token file %s is empty", c.options.TokenFile)
		}
	}
	if s.token != "" {
		s.user = cmp.Or(c.options.Username, s.user, "git")
	}
	var ca []byte
	if c.options.CAFile != "" {
		var err error
		ca, err = document.ReadFile(c.options.CAFile)
		if err != nil {
			return nil, fmt.Errorf("reading the CA: %w", err)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.client == nil || !bytes.Equal(ca, c.ca) {
		client, err := c.newClient(ca)
		if err != nil {
			return nil, err
		}
		c.client, c.ca = client, ca
	}
	s.client, s.base = c.client, cmp.Or(c.moved, c.base)
	return s, nil
}

func (c *httpConnector) newClient(ca []byte) (*http.Client, error) {
	// A resumed session spares each poll the certificates.
	config := &tls.Config{ClientSessionCache: tls.NewLRUClientSessionCache(2)}
	if c.options.CAFile != "" {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(ca) {
			return nil, fmt.Errorf("the CA file %s holds no PEM certificate", c.options.CAFile)
		}
	}
	return &http.Client{
		Transport: throttle.Transport(&http.Transport{
			Proxy: c.proxy, TLSClientConfig: config,
			DialContext:         (&net.Dialer{Timeout: dialTimeout}).DialContext,
			TLSHandshakeTimeout: dialTimeout, IdleConnTimeout: 90 * time.Second,
		}),
		CheckRedirect: func(next *http.Request, via []*http.Request) error {
			first := via[0].URL
			if next.URL.Host != first.Host || next.URL.Scheme != first.Scheme && next.URL.Scheme != "https" {
				return fmt.Errorf("the server redirects to %s://%s, where credentials don't follow; use that URL if it is right",
					next.URL.Scheme, next.URL.Host)
			}
			if len(via) >= 5 {
				return errors.New("the server redirects more than 5 times")
			}
			return nil
		},
	}, nil
}

type httpSession struct {
	ctx           context.Context
	connector     *httpConnector
	client        *http.Client
	base, service string
	user, token   string
	bodies        []io.ReadCloser
}

func (s *httpSession) advertise() (*packets, error) {
	suffix := "/info/refs?service=" + s.service
	response, err := s.do(http.MethodGet, s.connector.base+suffix, nil) //nolint:bodyclose // end closes it.
	if err != nil {
		return nil, err
	}
	if base, ok := strings.CutSuffix(response.Request.URL.String(), suffix); ok {
		s.connector.mu.Lock()
		s.connector.moved, s.base = base, base
		s.connector.mu.Unlock()
	}
	// Read whole, which frees the connection for the request that follows.
	data, err := io.ReadAll(io.LimitReader(response.Body, 2*maxList))
	return newPackets(bytes.NewReader(data)), err
}

func (s *httpSession) send(request []byte) (*packets, error) {
	response, err := s.do(http.MethodPost, s.base+"/"+s.service, request) //nolint:bodyclose // end closes it.
	if err != nil {
		return nil, err
	}
	return newPackets(response.Body), nil
}

func (s *httpSession) do(method, address string, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(s.ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("User-Agent", "git/keelson") // Some hosts speak git only to "git/".
	if s.service == uploadPack {
		request.Header.Set("Git-Protocol", "version=2")
		request.Header["Idempotency-Key"] = nil // Lets net/http retry on a stale connection.
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/x-"+s.service+"-request")
		request.Header.Set("Accept", "application/x-"+s.service+"-result")
	}
	if s.user != "" {
		request.SetBasicAuth(s.user, s.token)
	}
	response, err := s.client.Do(request)
	if _, unknown := errors.AsType[x509.UnknownAuthorityError](err); unknown {
		return nil, errors.New("the server's certificate is from an unknown authority; name its CA with --git-ca-file")
	} else if err != nil {
		return nil, cmp.Or(errors.Unwrap(err), err) // Without the URL, which callers give.
	}
	s.bodies = append(s.bodies, response.Body)
	if response.StatusCode == http.StatusOK {
		return response, nil
	}
	var remarks []byte
	if strings.HasPrefix(response.Header.Get("Content-Type"), "text/plain") { // Like git, this shows no web page.
		remarks, _ = io.ReadAll(io.LimitReader(response.Body, maxRemarks))
		// Masking comes before the text is cut short, which could leave half a token.
		remarks = []byte(redact.Text(string(remarks), cmp.Or(s.token, s.user)))
	}
	switch code := response.StatusCode; code {
	case http.StatusUnauthorized:
		return nil, fmt.Errorf("the server denies access (HTTP 401)%s; check the token, and whether the host wants a certain --git-username",
			aside(remarks))
	case http.StatusForbidden:
		return nil, fmt.Errorf("the server denies access (HTTP 403)%s; check the token and what it may do", aside(remarks))
	case http.StatusNotFound:
		return nil, errors.New("the server has no such repository (HTTP 404); check the URL, and that the token may read it")
	default:
		// These words may differ with each request, which would make a lasting fault look new.
		return nil, fmt.Errorf("the server answers HTTP %d %s", code, http.StatusText(code))
	}
}

func (s *httpSession) end(err error) error {
	for _, body := range s.bodies {
		if err == nil { // Only a body read to its end leaves the connection usable.
			_, _ = io.CopyN(io.Discard, body, 4096)
		}
		_ = body.Close()
	}
	if err == nil {
		return nil
	}
	if redacted := redact.Text(err.Error(), cmp.Or(s.token, s.user)); redacted != err.Error() {
		return errors.New(redacted)
	}
	return err
}
