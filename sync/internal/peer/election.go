package peer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"k8s.io/client-go/tools/leaderelection"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/wakeup"
)

const (
	// headStart is how long a newcomer leaves the Lease to a daemon that was at work before it.
	headStart = 3 * time.Second
	// longestRetry bounds the elector's period, so that a long Lease doesn't slow recovery from an outage.
	longestRetry = 3 * time.Second
)

// Election picks the one daemon that writes. A daemon that wasn't told to elect leads with no Lease for
// as long as it seems to be alone.
//
// client-go's elector acquires and renews the Lease. Election adds a fence for writes, and a watch,
// so that a standby takes over, and a deposed leader stops, without waiting for the next poll.
type Election struct {
	options ElectionOptions
	client  *kube.Client
	cache   *kube.Cache[observedLease]
	changed chan struct{}

	mu      sync.Mutex
	shared  bool
	leading bool
	// lock is that of the current term, or nil for a daemon that leads alone.
	lock      *leaseLock
	notBefore time.Time
}

// ElectionOptions configure an Election.
type ElectionOptions struct {
	Lease    kube.Key
	Self     Writer
	Duration time.Duration
	// Elect uses the Lease from the start.
	Elect bool
	// OnShared is called when an unelected daemon finds that it is not alone.
	OnShared func()
	Log      zerolog.Logger
}

// NewElection follows the Lease until ctx ends.
func NewElection(ctx context.Context, client *kube.Client, o ElectionOptions) *Election {
	e := &Election{options: o, client: client.Unfenced(), shared: o.Elect, changed: make(chan struct{}, 1)}
	selection := kube.Selection{Resource: kube.Leases, Namespace: o.Lease.Namespace, Fields: "metadata.name=" + o.Lease.Name}
	digest := func(o *kube.Object) (observedLease, bool) {
		lease, err := observe(o)
		return lease, err == nil
	}
	e.cache = kube.NewCache(ctx, e.client, selection, digest, func(kube.Change[observedLease]) { wakeup.Send(e.changed) })
	return e
}

// Shared reports whether there are, or may be, several daemons.
func (e *Election) Shared() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.shared
}

// Leading reports whether this daemon is the leader.
func (e *Election) Leading() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.leading
}

// Notice makes a daemon that leads alone start to elect, because another daemon is at work.
// senior says that the other was there first, and so gets a head start.
func (e *Election) Notice(other Writer, senior bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if other == e.options.Self || !other.IsDaemon() || e.shared {
		return
	}
	e.shared = true
	if senior {
		e.notBefore = time.Now().Add(headStart)
	}
	e.options.Log.Warn().Str("other", string(other)).Msg("another Keelson is working on this cluster, so the two now elect a leader; " +
		"set --leader-elect on both if they are meant as a pair, or give each an --instance of its own")
	wakeup.Send(e.changed)
	go e.options.OnShared()
}

// errNotLeading refuses a write by a daemon that doesn't hold the Lease.
var errNotLeading = errors.New("this server is not the leader, or can't confirm that it is")

// Fence returns nil while this daemon may write.
func (e *Election) Fence() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.leading && (e.lock == nil || e.lock.safeFor() > 0) {
		return nil
	}
	return &kube.UnreachableError{Host: e.client.Host(), Err: errNotLeading}
}

// Holder returns the daemon that holds the Lease, if that is another one.
func (e *Election) Holder() Writer {
	holder, _ := e.otherHolder()
	return holder
}

// otherHolder is Holder, with the time that the holder has left.
func (e *Election) otherHolder() (Writer, time.Duration) {
	lease, _ := e.cache.Get(e.options.Lease)
	holder := Writer(lease.record.HolderIdentity)
	left := lease.remaining(time.Now(), e.client.Now())
	if holder == e.options.Self || left == 0 {
		return "", 0
	}
	return holder, left
}

// Run calls lead for each of this daemon's terms, until ctx ends.
func (e *Election) Run(ctx context.Context, lead func(context.Context)) error {
	if err := e.cache.Wait(ctx); err != nil && e.Shared() {
		return err
	}
	if e.isAlone() {
		e.term(ctx, nil, lead, func(term context.Context) {
			for e.isAlone() && term.Err() == nil {
				e.awaitChange(term, time.Hour)
			}
		})
	}
	for e.standBy(ctx) {
		if err := e.campaign(ctx, lead); err != nil {
			return err
		}
	}
	return nil
}

func (e *Election) isAlone() bool {
	if holder := e.Holder(); holder != "" {
		if alive, known := holder.Alive(); alive || !known {
			e.Notice(holder, false)
		}
	}
	return !e.Shared()
}

// awaitChange waits until the Lease changes, another daemon is noticed, the limit passes or ctx ends.
func (e *Election) awaitChange(ctx context.Context, limit time.Duration) {
	select {
	case <-e.changed:
	case <-time.After(limit):
	case <-ctx.Done():
	}
}

// standBy waits until the Lease is free, and returns false if ctx ends first.
func (e *Election) standBy(ctx context.Context) bool {
	var logged Writer
	for ctx.Err() == nil {
		holder, left := e.otherHolder()
		if holder != "" && holder != logged {
			logged = holder
			e.options.Log.Info().Str("leader", string(holder)).Msg("standing by")
		}
		e.mu.Lock()
		left = max(left, time.Until(e.notBefore))
		e.mu.Unlock()
		if left <= 0 {
			return true
		}
		e.awaitChange(ctx, left)
	}
	return false
}

// campaign runs an elector until another daemon wins the Lease, or until this daemon's term is over.
func (e *Election) campaign(ctx context.Context, lead func(context.Context)) error {
	o := e.options
	lock := &leaseLock{client: e.client, cache: e.cache, key: o.Lease, self: o.Self, duration: o.Duration}
	electing, stop := context.WithCancel(ctx)
	defer stop()
	retry := min(o.Duration/5, longestRetry)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock:          lock,
		LeaseDuration: o.Duration,
		RetryPeriod:   retry,
		// The deadline counts from the first try, which is one period after the last renewal.
		RenewDeadline: safeSpan(o.Duration) - retry,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(context.Context) { wakeup.Send(e.changed) },
			OnStoppedLeading: stop,
		},
	})
	if err != nil {
		return fmt.Errorf("elect a leader: %w", err)
	}
	var running sync.WaitGroup
	running.Go(func() { elector.Run(electing) })
	for !lock.wasWon() && e.Holder() == "" && electing.Err() == nil {
		e.awaitChange(electing, time.Hour)
	}
	if lock.safeFor() > 0 {
		o.Log.Info().Msg("this server is now the leader")
		e.term(electing, lock, lead, func(term context.Context) {
			for e.Holder() == "" && lock.safeFor() > 0 && term.Err() == nil {
				e.awaitChange(term, lock.safeFor())
			}
			if ctx.Err() == nil {
				lock.setSafeUntil(time.Now())
				o.Log.Warn().Msg("lost the Lease; this server has stopped writing")
			}
		})
	}
	stop()
	running.Wait()
	if ctx.Err() != nil {
		lock.release(ctx)
	}
	return nil
}

// term runs lead until hold returns, and then waits for lead to stop.
func (e *Election) term(ctx context.Context, lock *leaseLock, lead, hold func(context.Context)) {
	e.setLeading(true, lock)
	defer e.setLeading(false, nil)
	term, end := context.WithCancel(ctx)
	var work sync.WaitGroup
	work.Go(func() { lead(term) })
	hold(term)
	end()
	work.Wait()
}

func (e *Election) setLeading(leading bool, lock *leaseLock) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.leading, e.lock = leading, lock
}
