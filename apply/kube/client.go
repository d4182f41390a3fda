// Package kube is the process's one way to the API server: requests with
// deadlines and bounded concurrency, discovery, and caches kept by watch.
package kube

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"

	"keelson.io/keelson/apply/slots"
)

const (
	// requestTimeout outlasts the slowest admission webhook, so that the API
	// server's own message, which names the webhook, reaches the user.
	requestTimeout = 45 * time.Second
	maxInFlight    = 24
	maxReply       = 256 << 20
	throttledTries = 8
)

// Client talks to one cluster, over client-go's transport. Unlike the dynamic client,
// it sends the JSON that it already has, and can ask for only the metadata back.
type Client struct {
	// Kinds is what the cluster serves.
	Kinds *Mapper

	connector *connector
	slots     *slots.Pool
	fence     *atomic.Pointer[func() error]
	clock     *atomic.Pointer[clockReading]
	contact   *contact
	user      string
}

// New makes a client without contacting the cluster. It calls load again
// whenever the cluster refuses or can't be reached, to find new credentials.
func New(load func() (*rest.Config, error)) (*Client, error) {
	c := Deferred(load)
	return c, c.connector.reload()
}

// Deferred is New for a kubeconfig that may not exist yet. Until it does,
// requests fail with what load says.
func Deferred(load func() (*rest.Config, error)) *Client {
	c := &Client{
		connector: &connector{load: load},
		slots:     slots.New(maxInFlight, 10*maxInFlight, time.Second),
		fence:     new(atomic.Pointer[func() error]),
		clock:     new(atomic.Pointer[clockReading]),
		contact:   newContact(),
	}
	c.Kinds = newMapper(c)
	return c
}

// Host is the API server's URL, once that is known.
func (c *Client) Host() string {
	if conn := c.connector.get(); conn != nil {
		return conn.base
	}
	return ""
}

// CA is the PEM of the authorities that the kubeconfig trusts, once that is known.
func (c *Client) CA() []byte {
	if conn := c.connector.get(); conn != nil {
		return conn.config.CAData
	}
	return nil
}

// Fence makes every write, through c and the clients made by As, ask allow first.
func (c *Client) Fence(allow func() error) { c.fence.Store(&allow) }

// Unfenced returns a client whose few requests wait for no others and ignore
// the fence, for the Lease and what a standby must write.
func (c *Client) Unfenced() *Client {
	free := *c
	free.fence = new(atomic.Pointer[func() error])
	free.slots = slots.New(4, 32, time.Second)
	return &free
}

// As returns a client that impersonates user, or nobody if user is empty.
func (c *Client) As(user string) *Client {
	confined := *c
	confined.user = user
	return &confined
}

// Request is a raw call, for what the typed methods don't cover.
type Request struct {
	Method      string
	Path        string
	Query       url.Values
	Body        []byte
	ContentType string
	Accept      string
}

// Do makes the call and returns the reply's body. A refusal is an
// *apierrors.StatusError. A 429 is retried after the pause that the server asks for.
func (c *Client) Do(ctx context.Context, req Request) ([]byte, error) {
	isApply := req.ContentType == string(types.ApplyPatchType)
	if isApply {
		req.Body = EscapeForYAML(req.Body) // The server reads an apply as YAML.
	}
	for try := 1; ; try++ {
		body, err := c.once(ctx, req)
		if isApply {
			err = c.withReason(ctx, req, err)
		}
		slots.Progress(ctx) // A request that failed has ended too, so its caller is not hung.
		if !apierrors.IsTooManyRequests(err) || try == throttledTries {
			return body, err
		}
		pause := 50 * time.Millisecond << try
		if seconds, ok := apierrors.SuggestsClientDelay(err); ok {
			pause = max(pause, time.Duration(min(seconds, 30))*time.Second)
		}
		if err := Sleep(ctx, pause+rand.N(pause/2)); err != nil {
			return nil, err
		}
	}
}

func (c *Client) once(ctx context.Context, req Request) ([]byte, error) {
	slot, err := c.slots.Take(ctx)
	if err != nil {
		return nil, err
	}
	defer slot.Release()
	if allow := c.fence.Load(); allow != nil && req.Method != http.MethodGet {
		if err := (*allow)(); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, requestTimeout, errNoAnswer)
	defer cancel()
	resp, err := c.open(ctx, req)
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	var body bytes.Buffer
	body.Grow(int(min(max(resp.ContentLength, 0), maxReply)) + bytes.MinRead)
	if _, err := body.ReadFrom(io.LimitReader(resp.Body, maxReply)); err != nil {
		return nil, &UnreachableError{Host: c.Host(), Err: err}
	}
	return body.Bytes(), nil
}

var errNoAnswer = fmt.Errorf("no answer in %s", requestTimeout)

// open sends the request and returns a successful response with its body unread.
func (c *Client) open(ctx context.Context, req Request) (*http.Response, error) {
	if c.connector.get() == nil {
		if err := c.connector.reload(); err != nil {
			return nil, err
		}
	}
	conn := c.connector.get()
	target := conn.base + req.Path
	if len(req.Query) > 0 {
		target += "?" + req.Query.Encode()
	}
	call, err := http.NewRequestWithContext(ctx, req.Method, target, bytes.NewReader(req.Body))
	if err != nil {
		return nil, err
	}
	call.Header.Set("Accept", cmp.Or(req.Accept, "application/json"))
	if req.Body != nil {
		call.Header.Set("Content-Type", cmp.Or(req.ContentType, "application/json"))
	}
	if c.user != "" {
		call.Header.Set("Impersonate-User", c.user)
	}
	began := time.Now()
	resp, err := conn.http.Do(call)
	if line := zerolog.Ctx(ctx).Debug(); line.Enabled() && err == nil {
		line.Int("code", resp.StatusCode).Dur("took", time.Since(began)).Msg(req.Method + " " + call.URL.RequestURI())
	}
	if err != nil {
		return nil, c.unreachable(ctx, err)
	}
	reportWarnings(ctx, resp.Header)
	c.readClock(resp.Header)
	c.Kinds.answered()
	if resp.StatusCode < 300 {
		return resp, nil
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode == http.StatusUnauthorized {
		_ = c.connector.reload() // A kubeconfig caught mid-write is read again next time.
	}
	return nil, refusal(req, resp)
}

func (c *Client) unreachable(ctx context.Context, err error) error {
	var wrapped *url.Error
	if errors.As(err, &wrapped) {
		err = wrapped.Err
	}
	if cause := context.Cause(ctx); cause != nil && !errors.Is(cause, errNoAnswer) {
		return cause
	}
	_ = c.connector.reload() // As above.
	c.Kinds.outage.Store(true)
	return &UnreachableError{Host: c.Host(), Err: err}
}

func refusal(req Request, resp *http.Response) error {
	body, _ := io.ReadAll(io.LimitReader(resp.Body, 1<<20))
	retryAfter, _ := strconv.Atoi(resp.Header.Get("Retry-After"))
	var status metav1.Status
	if json.Unmarshal(body, &status) == nil && status.Kind == "Status" && status.Code != 0 {
		if status.Details == nil && retryAfter > 0 {
			status.Details = &metav1.StatusDetails{RetryAfterSeconds: int32(min(retryAfter, 3600))}
		}
		return &apierrors.StatusError{ErrStatus: status}
	}
	text := strings.TrimSpace(string(body[:min(len(body), 200)]))
	return apierrors.NewGenericServerResponse(resp.StatusCode, req.Method, schema.GroupResource{}, "", text, retryAfter, true)
}

// UnreachableError is a request that got no whole answer. A write may or may
// not have happened.
type UnreachableError struct {
	Host string
	Err  error
}

func (e *UnreachableError) Error() string {
	return fmt.Sprintf("can't reach the API server at %s: %v", e.Host, e.Err)
}

func (e *UnreachableError) Unwrap() error { return e.Err }

type warningsKey struct{}

// WithWarnings passes the API server's warnings on requests under the
// returned context to warn.
func WithWarnings(ctx context.Context, warn func(string)) context.Context {
	return context.WithValue(ctx, warningsKey{}, warn)
}

func reportWarnings(ctx context.Context, header http.Header) {
	warn, ok := ctx.Value(warningsKey{}).(func(string))
	if !ok {
		return
	}
	warnings, _ := utilnet.ParseWarningHeaders(header["Warning"])
	for _, w := range warnings {
		warn(w.Text)
	}
}

// Sleep waits for d, or returns why ctx ended first.
func Sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
