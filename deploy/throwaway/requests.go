package throwaway

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path"
	"slices"
	"sync"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

const (
	auditPolicyFile = "audit-policy.yaml"
	auditLogFile    = "audit.log"
	recordedGroup   = "throwaway:recorded"

	auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: Metadata
    userGroups: ["` + recordedGroup + `", "system:serviceaccounts"]
`
)

// Request is one request as the API server recorded it.
type Request struct {
	// Verb is the verb of RBAC: get, list, watch, create, update, patch, delete
	// or deletecollection. A server-side apply is a patch.
	Verb string
	// Group, Resource and Subresource are empty for discovery and the like.
	Group, Resource, Subresource string
	Namespace, Name              string
	// URI is the path and query.
	URI string
	// DryRun is what the query says. A delete can also ask for a dry run in its
	// body, which is not recorded.
	DryRun bool
	// Code is the HTTP status of the answer.
	Code int
}

// IsWrite says whether the request asked to change the cluster, whatever the
// answer was. Dry runs and access or token reviews don't.
func (r Request) IsWrite() bool {
	review := r.Group == "authorization.k8s.io" || r.Group == "authentication.k8s.io"
	return !r.DryRun && !review && slices.Contains([]string{"create", "update", "patch", "delete", "deletecollection"}, r.Verb)
}

// String gives a form such as "patch configmaps web/settings 200".
func (r Request) String() string {
	what := r.URI
	if r.Resource != "" {
		what = path.Join(r.Resource, r.Subresource)
		if object := path.Join(r.Namespace, r.Name); object != "" {
			what += " " + object
		}
	}
	if r.DryRun {
		what += " (dry run)"
	}
	return fmt.Sprintf("%s %s %d", r.Verb, what, r.Code)
}

// Requests lists the requests of a User or a service account, in the order in
// which they were answered. A watch is listed when it opens.
func (c *Cluster) Requests(user string) ([]Request, error) {
	return c.audit.read(c.file(auditLogFile), user)
}

// auditLog remembers how far it has read for each user, so polling is cheap.
type auditLog struct {
	mu     sync.Mutex
	byUser map[string]*userLog
}

type userLog struct {
	offset   int64
	requests []Request
}

func (a *auditLog) read(logFile, user string) (_ []Request, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.byUser == nil {
		a.byUser = map[string]*userLog{}
	}
	if a.byUser[user] == nil {
		a.byUser[user] = &userLog{}
	}
	t := a.byUser[user]

	quotedUser, err := json.Marshal(user)
	if err != nil {
		return nil, err
	}
	file, err := os.Open(logFile)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	if _, err := file.Seek(t.offset, io.SeekStart); err != nil {
		return nil, err
	}
	for lines := bufio.NewReaderSize(file, 1<<16); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			// A line without its end is still being written.
			return slices.Clone(t.requests), nil
		}
		if err != nil {
			return nil, err
		}
		if bytes.Contains(line, quotedUser) {
			if err := t.add(line, user); err != nil {
				return nil, fmt.Errorf("%s: %w", logFile, err)
			}
		}
		t.offset += int64(len(line))
	}
}

func (t *userLog) add(line []byte, user string) error {
	var event struct {
		Stage, Verb, RequestURI string
		User                    struct{ Username string }
		ObjectRef               struct{ APIGroup, Resource, Subresource, Namespace, Name string }
		ResponseStatus          struct{ Code int }
	}
	if err := json.Unmarshal(line, &event); err != nil {
		return err
	}
	stage := "ResponseComplete"
	if event.Verb == "watch" {
		stage = "ResponseStarted"
	}
	if event.User.Username != user || event.Stage != stage {
		return nil
	}
	uri, err := url.ParseRequestURI(event.RequestURI)
	if err != nil {
		return err
	}
	ref := event.ObjectRef
	t.requests = append(t.requests, Request{
		Verb: event.Verb, Group: ref.APIGroup, Resource: ref.Resource, Subresource: ref.Subresource,
		Namespace: ref.Namespace, Name: ref.Name,
		URI: event.RequestURI, DryRun: uri.Query().Has("dryRun"), Code: event.ResponseStatus.Code,
	})
	return nil
}

// RequestClass is a verb as the API server's metrics spell it (GET, LIST, WATCH,
// POST, PUT, PATCH, APPLY, DELETE) and a resource such as "configmaps".
type RequestClass struct{ Verb, Resource string }

// RequestCounts returns the API server's own count of the requests that it has
// finished since it started, from every client, the controllers included.
func (c *Cluster) RequestCounts(ctx context.Context) (map[RequestClass]int, error) {
	text, err := c.get(ctx, "/metrics")
	if err != nil {
		return nil, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(text))
	if err != nil {
		return nil, fmt.Errorf("reading the API server's metrics: %w", err)
	}
	counts := map[RequestClass]int{}
	for _, metric := range families["apiserver_request_total"].GetMetric() {
		var class RequestClass
		for _, label := range metric.GetLabel() {
			switch label.GetName() {
			case "verb":
				class.Verb = label.GetValue()
			case "resource":
				class.Resource = label.GetValue()
			}
		}
		counts[class] += int(metric.GetCounter().GetValue())
	}
	return counts, nil
}
