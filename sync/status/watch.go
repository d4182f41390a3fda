package status

import (
	"context"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/wakeup"
	"keelson.io/keelson/sync/api"
)

const (
	kindsMaxAge = time.Minute
	// debounce lets a burst of changes make one report.
	debounce = 200 * time.Millisecond
	// Health that no daemon records has to be looked up.
	pollUnhealthy, pollHealthy = 2 * time.Second, 30 * time.Second
)

// Watch calls show with the facts now and whenever they may have changed,
// until ctx ends. It outlasts a cluster that is down.
func (r Reader) Watch(ctx context.Context, timeout time.Duration, show func(Facts, error)) {
	changed := make(chan struct{}, 1)
	for _, resource := range []kube.Resource{api.Sources, api.Manifests, api.Releases} {
		records := kube.Selection{
			Resource: resource,
			Labels:   object.InstanceLabel + "=" + r.Instance,
			Detail:   kube.MetadataOnly,
		}
		kube.NewCache(ctx, r.Client, records,
			func(*kube.Object) (struct{}, bool) { return struct{}{}, true }, func(kube.Change[struct{}]) { wakeup.Send(changed) })
	}
	r.FollowLease(ctx, func() { wakeup.Send(changed) })
	for {
		bounded, cancel := context.WithTimeout(ctx, timeout)
		facts, err := r.Read(bounded)
		cancel()
		if ctx.Err() != nil {
			return
		}
		show(facts, err)
		poll := pollUnhealthy
		if err == nil && facts.Report().Healthy {
			poll = pollHealthy
		}
		select {
		case <-changed:
		case <-time.After(poll):
		case <-ctx.Done():
		}
		if kube.Sleep(ctx, debounce) != nil {
			return
		}
	}
}

// FollowLease watches the Lease until ctx ends, and calls changed when it has
// another holder. The function returned gives the Lease as it is, or nil.
func (r Reader) FollowLease(ctx context.Context, changed func()) func() *Lease {
	holder := func(o *kube.Object) Lease {
		if lease := leaseOf(o, time.Time{}); lease != nil {
			return *lease
		}
		return Lease{}
	}
	lease := kube.Selection{
		Resource:  kube.Leases,
		Namespace: r.Namespace,
		Fields:    "metadata.name=" + r.Instance,
	}
	cache := kube.NewCache(ctx, r.Client, lease,
		func(o *kube.Object) (*kube.Object, bool) { return o, true },
		func(c kube.Change[*kube.Object]) {
			if holder(c.Old) != holder(c.New) {
				changed()
			}
		})
	return func() *Lease {
		o, _ := cache.Get(kube.Key{Namespace: r.Namespace, Name: r.Instance})
		return leaseOf(o, r.Client.Now())
	}
}
