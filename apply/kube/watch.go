package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// stream is an open watch.
type stream struct {
	body   io.Closer
	read   func(*metav1.WatchEvent) error
	cancel context.CancelFunc
	// began is when the watch was asked for, and due when the server is to end it.
	began, due time.Time
	// closed is set by Close.
	closed atomic.Bool
}

func (c *Client) watch(ctx context.Context, s Selection, options metav1.ListOptions) (*stream, error) {
	query := s.query()
	query.Set("watch", "true")
	query.Set("allowWatchBookmarks", "true")
	query.Set("resourceVersion", options.ResourceVersion)
	if options.SendInitialEvents != nil {
		query.Set("sendInitialEvents", strconv.FormatBool(*options.SendInitialEvents))
		query.Set("resourceVersionMatch", string(options.ResourceVersionMatch))
	}
	seconds := int64(300)
	if options.TimeoutSeconds != nil {
		seconds = *options.TimeoutSeconds
	}
	query.Set("timeoutSeconds", strconv.FormatInt(seconds, 10))
	began := time.Now()
	due := began.Add(time.Duration(seconds) * time.Second)
	ctx, cancel := context.WithDeadline(ctx, due.Add(requestTimeout))
	unanswered := time.AfterFunc(requestTimeout, cancel)
	defer unanswered.Stop()
	req := Request{Method: http.MethodGet, Path: s.Resource.Path(s.Namespace, ""), Query: query,
		Accept: s.Detail.accept("PartialObjectMetadata")}
	resp, err := c.open(ctx, req) //nolint:bodyclose // The stream closes the body.
	if err != nil {
		cancel()
		return nil, err
	}
	return &stream{body: resp.Body, read: eventsOf(resp.Header.Get("Content-Type"), resp.Body), cancel: cancel, began: began, due: due}, nil
}

// next returns the next event. An Error event comes with a status instead of an object.
func (s *stream) next() (watch.EventType, *Object, *metav1.Status, error) {
	var event metav1.WatchEvent
	if err := s.read(&event); err != nil {
		return "", nil, nil, err
	}
	kind := watch.EventType(event.Type)
	if kind == watch.Error {
		status := &metav1.Status{}
		return kind, nil, status, decode(event.Object.Raw, status)
	}
	o, err := decodeObject(event.Object.Raw)
	return kind, o, nil, err
}

// Close ends the watch.
func (s *stream) Close() {
	s.closed.Store(true)
	s.cancel()
	_ = s.body.Close()
}

// Until follows one object until done says so or fails. done gets nil while
// there is no such object. Transient faults only cost time.
func (c *Client) Until(ctx context.Context, r Resource, namespace, name string, done func(*Object) (bool, error)) error {
	selection := Selection{Resource: r, Namespace: namespace, Fields: "metadata.name=" + name}
	for {
		o, err := c.Get(ctx, r, namespace, name, Whole)
		if err != nil && !IsTransient(err) {
			return err
		}
		if err == nil {
			if finished, err := done(o); finished || err != nil {
				return err
			}
			if o != nil {
				if finished, err := c.followOne(ctx, selection, o.ResourceVersion, done); finished || err != nil {
					return err
				}
			}
		}
		if err := Sleep(ctx, 250*time.Millisecond); err != nil {
			return err
		}
	}
}

// followOne returns false and no error if the watch broke off.
func (c *Client) followOne(ctx context.Context, s Selection, from string, done func(*Object) (bool, error)) (bool, error) {
	events, err := c.watch(ctx, s, metav1.ListOptions{ResourceVersion: from})
	if err != nil {
		return false, nil //nolint:nilerr // The caller polls instead.
	}
	defer events.Close()
	for {
		kind, o, _, err := events.next()
		switch {
		case err != nil || kind == watch.Error:
			return false, nil //nolint:nilerr // As above.
		case kind == watch.Bookmark:
			continue
		case kind == watch.Deleted:
			// Its last state may be the one that is waited for.
			if finished, err := done(o); finished || err != nil {
				return finished, err
			}
			o = nil
		}
		if finished, err := done(o); finished || err != nil {
			return finished, err
		}
	}
}

// Gone waits until the object that had this UID no longer exists.
func (c *Client) Gone(ctx context.Context, r Resource, was *Object) error {
	var finalizers []string
	err := c.Until(ctx, r, was.Namespace, was.Name, func(o *Object) (bool, error) {
		if o != nil {
			finalizers = o.Finalizers
		}
		return o == nil || o.UID != was.UID, nil
	})
	if err != nil && len(finalizers) > 0 && !errors.Is(err, context.Canceled) {
		return fmt.Errorf("its deletion waits for the finalizers %v: %w", finalizers, err)
	}
	return err
}
