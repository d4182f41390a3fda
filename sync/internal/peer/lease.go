package peer

import (
	"context"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"keelson.io/keelson/apply/kube"
)

// clockSlack allows for the API server's clock being known only to the second, here and at the holder.
const clockSlack = 2 * time.Second

// observedLease is one version of the Lease.
type observedLease struct {
	record  resourcelock.LeaderElectionRecord
	version string
	// seen is when the version reached this process.
	seen time.Time
}

func observe(o *kube.Object) (observedLease, error) {
	var lease coordinationv1.Lease
	err := o.Into(&lease)
	record := resourcelock.LeaseSpecToLeaderElectionRecord(&lease.Spec)
	return observedLease{record: *record, version: o.ResourceVersion, seen: time.Now()}, err
}

// HolderOf says who holds a Lease, and whether by the API server's clock the holder has stopped renewing it.
func HolderOf(o *kube.Object, now time.Time) (holder Writer, expired bool, err error) {
	lease, err := observe(o)
	holder = Writer(lease.record.HolderIdentity)
	return holder, holder != "" && now.After(lease.expiry()), err
}

// expiry is by the API server's clock.
func (l observedLease) expiry() time.Time { return l.record.RenewTime.Add(l.duration() + clockSlack) }

func (l observedLease) duration() time.Duration {
	return time.Duration(l.record.LeaseDurationSeconds) * time.Second
}

// remaining is how long the holder has left. The API server's clock lets a process that has just started
// take a Lease that expired long ago. The local clock bounds a renewal time that lies in the future.
func (l observedLease) remaining(local, server time.Time) time.Duration {
	if l.record.HolderIdentity == "" {
		return 0
	}
	byLocal := l.seen.Add(l.duration()).Sub(local)
	byServer := l.expiry().Sub(server)
	return max(0, min(byLocal, byServer))
}

// leaseLock is the resourcelock.Interface of one term. Unlike client-go's LeaseLock, it goes by the API
// server's clock, and knows until when the last renewal makes writes safe.
type leaseLock struct {
	client   *kube.Client
	cache    *kube.Cache[observedLease]
	key      kube.Key
	self     Writer
	duration time.Duration
	// version is the resourceVersion that the elector last read or wrote.
	version string

	mu sync.Mutex
	// safeUntil is zero until the Lease is won. Once it has passed, the term is over for good.
	safeUntil time.Time
}

// safeSpan is how long after a renewal the leader may write. The Lease's last third is for writes in flight.
func safeSpan(duration time.Duration) time.Duration { return duration * 2 / 3 }

// wasWon reports whether the term has begun.
func (l *leaseLock) wasWon() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return !l.safeUntil.IsZero()
}

// safeFor is how much longer the leader may write.
func (l *leaseLock) safeFor() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Until(l.safeUntil)
}

// setSafeUntil moves the end of the term, unless that has passed.
func (l *leaseLock) setSafeUntil(end time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.safeUntil.IsZero() || time.Now().Before(l.safeUntil) {
		l.safeUntil = end
	}
}

func (l *leaseLock) Identity() string   { return string(l.self) }
func (l *leaseLock) Describe() string   { return l.key.String() }
func (l *leaseLock) RecordEvent(string) {}

// Get reads the Lease, and shows an expired one as having no holder.
func (l *leaseLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, l.duration/3)
	defer cancel()
	o, err := l.client.Get(ctx, kube.Leases, l.key.Namespace, l.key.Name, kube.Whole)
	if err != nil {
		return nil, nil, err
	}
	if o == nil {
		return nil, nil, apierrors.NewNotFound(coordinationv1.Resource(kube.Leases.Plural), l.key.Name)
	}
	lease, err := observe(o)
	if err != nil {
		return nil, nil, err
	}
	if cached, _ := l.cache.Get(l.key); cached.version == lease.version {
		lease.seen = cached.seen
	}
	if lease.remaining(time.Now(), l.client.Now()) == 0 {
		lease.record.HolderIdentity = ""
	}
	l.version = lease.version
	l.cache.Put(o)
	return &lease.record, []byte(lease.version + lease.record.HolderIdentity), nil
}

// Create makes the Lease.
func (l *leaseLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	l.version = ""
	return l.Update(ctx, record)
}

// Update writes the Lease, unless it has changed since the elector last saw it.
func (l *leaseLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	ctx, cancel := context.WithTimeout(ctx, l.duration/3)
	defer cancel()
	began := time.Now()
	now := l.client.Now()
	record.AcquireTime = metav1.NewTime(now.Add(record.AcquireTime.Sub(began)))
	record.RenewTime = metav1.NewTime(now)
	result, err := l.write(ctx, &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: l.key.Name, ResourceVersion: l.version},
		Spec:       resourcelock.LeaderElectionRecordToLeaseSpec(&record),
	})
	if err != nil {
		return err
	}
	l.version = result.ResourceVersion
	l.setSafeUntil(began.Add(safeSpan(l.duration)))
	l.cache.Put(result)
	return nil
}

func (l *leaseLock) write(ctx context.Context, lease *coordinationv1.Lease) (*kube.Object, error) {
	if lease.ResourceVersion == "" {
		return l.client.Create(ctx, kube.Leases, l.key.Namespace, lease, kube.Whole)
	}
	return l.client.Update(ctx, kube.Leases, l.key.Namespace, l.key.Name, lease, kube.Whole)
}

// release gives the Lease up, if this process holds it. The elector's ReleaseOnCancel would do so
// before the leader's work has stopped, and without asking who the holder is by then.
func (l *leaseLock) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
	defer cancel()
	for {
		record, _, err := l.Get(ctx)
		if err != nil || record.HolderIdentity != l.Identity() {
			return
		}
		record.HolderIdentity = ""
		// A cancelled renewal may still land. After any other failure the Lease expires.
		if err := l.Update(ctx, *record); !apierrors.IsConflict(err) {
			return
		}
	}
}
