package engine

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/sync/internal/queue"
	"keelson.io/keelson/sync/internal/reconcile"
)

const (
	// relistTimeout is how long one kind that can't be listed holds up a check.
	relistTimeout = 5 * time.Second
	checkRetry    = 500 * time.Millisecond
)

var errUnchecked = errors.New("contact with the API server was broken, and the cluster has not been read again since")

// checker is the net under a daemon's watches. With reads only, it has every cache
// list again: after each break in contact, and now and then.
type checker struct {
	client *kube.Client
	// last is nil until the daemon has started.
	last atomic.Pointer[pastCheck]
}

// pastCheck is a check that succeeded. It began by this host's clock, and ended by the API server's.
type pastCheck struct{ began, ended time.Time }

func (c *checker) succeeded(began time.Time) {
	c.last.Store(&pastCheck{began: began, ended: c.client.Now().UTC().Truncate(time.Second)})
}

// stale reports whether what the daemon believes dates from before a break in contact.
func (c *checker) stale() bool {
	last := c.last.Load()
	return last != nil && c.client.LastBreak().After(last.began)
}

// whenCurrent puts a reconcile off while the caches are stale. One that rested on a record
// from before a restore would write it back, and so vouch for objects that have gone back too.
func (c *checker) whenCurrent(work func() queue.Next) queue.Next {
	if c.stale() {
		return queue.Soon(10 * checkRetry) // The check's end queues all.
	}
	return work()
}

// keepChecking returns when ctx ends.
func (e *Engine) keepChecking(ctx context.Context, l *loops) {
	c := &e.checker
	for {
		select {
		case <-c.client.Broke():
			if !c.stale() {
				continue
			}
			e.recordChanged()
		case <-time.After(time.Until(c.last.Load().began.Add(reconcile.CheckInterval))):
		case <-ctx.Done():
			return
		}
		began, ok := e.check(ctx, l)
		if !ok {
			return
		}
		// Without a break, the caches have reported each difference that they found.
		afterBreak := c.stale()
		if afterBreak {
			l.queueAll() // So that nothing seems settled between here and the next call.
		}
		c.succeeded(began)
		if afterBreak {
			l.queueAll()
		}
		e.recordChanged()
	}
}

// check tries until the records have been listed again with no break meanwhile. ok is false if ctx ends first.
func (e *Engine) check(ctx context.Context, l *loops) (began time.Time, ok bool) {
	client := e.options.Client
	for began = time.Now(); ctx.Err() == nil; _ = kube.Sleep(ctx, checkRetry) {
		if _, err := client.Get(ctx, kube.Namespaces, "", e.options.Namespace, kube.MetadataOnly); kube.IsTransient(err) {
			continue
		}
		if client.LastBreak().After(began) {
			began = time.Now()
		}
		bounded, cancel := context.WithTimeout(ctx, relistTimeout)
		client.Relist(bounded, began)
		cancel()
		if l.recordsListedSince(began) && !client.LastBreak().After(began) {
			return began, true
		}
		if apierrors.IsNotFound(l.files.Manifests.Err()) {
			_ = e.prepareCluster(ctx) // The cluster was made anew. The next round tries again.
		}
	}
	return began, false
}

func (l *loops) recordsListedSince(since time.Time) bool {
	return l.files.Manifests.ListedSince(since) && l.reader.Records.ListedSince(since) && l.charts.ListedSince(since)
}

func (l *loops) queueAll() {
	l.files.QueueAll()
	l.catalog.Announce()
	l.charts.QueueAll()
}
