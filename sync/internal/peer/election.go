package peer

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.io/keelson/apply/kube"
)

type lease struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Holder  Writer           `json:"holderIdentity"`
		Seconds int              `json:"leaseDurationSeconds"`
		Renewed metav1.MicroTime `json:"renewTime"`
	} `json:"spec"`
	// seen is when this version reached us.
	seen time.Time
}

// Election picks one daemon to write. A daemon that wasn't told to elect
// leads with no Lease for as long as it seems to be alone.
//
// It is not client-go's, which polls and doesn't fence: this one follows the
// Lease by watch, and refuses writes as soon as a renewal is late.
type Election struct {
	client   *kube.Client
	key      kube.Key
	self     Writer
	duration time.Duration
	log      zerolog.Logger
	mirror   *kube.Cache[*lease]
	changed  chan struct{}

	shared   atomic.Bool
	onShared func()
	mu       sync.Mutex
	leading  bool
	// safeUntil ends before anyone else may take the Lease.
	safeUntil time.Time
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
	e := &Election{client: client.Unfenced(), key: o.Lease, self: o.Self, duration: o.Duration, log: o.Log,
		onShared: o.OnShared, changed: make(chan struct{}, 1)}
	e.shared.Store(o.Elect)
	selection := kube.Selection{Resource: kube.Leases, Namespace: o.Lease.Namespace, Fields: "metadata.name=" + o.Lease.Name}
	e.mirror = kube.NewCache(ctx, e.client, selection, func(o *kube.Object) (*lease, bool) {
		l := &lease{seen: time.Now()}
		return l, o.Into(l) == nil
	}, func(kube.Change[*lease]) { e.poke() })
	return e
}

func (e *Election) poke() {
	select {
	case e.changed <- struct{}{}:
	default:
	}
}

// Shared reports whether there are, or may be, several daemons.
func (e *Election) Shared() bool { return e.shared.Load() }

// Leading reports whether this daemon is the one at work.
func (e *Election) Leading() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.leading
}

// Notice is told of another daemon at work. If that one was there first, it
// gets a moment to take the Lease.
func (e *Election) Notice(other Writer, senior bool) {
	if other == e.self || !other.IsDaemon() || e.shared.Swap(true) {
		return
	}
	if senior {
		e.mu.Lock()
		e.notBefore = time.Now().Add(3 * time.Second)
		e.mu.Unlock()
	}
	e.log.Warn().Str("other", string(other)).Msg("another Keelson is working on this cluster, so the two now elect a leader; " +
		"set --leader-elect on both if they are meant as a pair, or give each an --instance of its own")
	e.poke()
	go e.onShared()
}

// errNotLeading refuses a write by a daemon that doesn't hold the Lease.
var errNotLeading = errors.New("this server is not the leader, or can't confirm that it is")

// Fence is nil while this daemon may write.
func (e *Election) Fence() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.leading && (e.safeUntil.IsZero() || time.Now().Before(e.safeUntil)) {
		return nil
	}
	return &kube.UnreachableError{Host: e.client.Host(), Err: errNotLeading}
}

// rival returns who else holds the Lease, and for how long yet.
func (e *Election) rival() (Writer, time.Duration) {
	l, ok := e.mirror.Get(e.key)
	if !ok || l.Spec.Holder == "" || l.Spec.Holder == e.self {
		return "", 0
	}
	duration := time.Duration(l.Spec.Seconds) * time.Second
	// By the API server's clock, which has only seconds.
	left := min(duration-time.Since(l.seen), l.Spec.Renewed.Add(duration+2*time.Second).Sub(e.client.Now()))
	if left <= 0 {
		return "", 0
	}
	return l.Spec.Holder, left
}

// Holder returns the daemon that holds the Lease, if it is another.
func (e *Election) Holder() Writer {
	holder, _ := e.rival()
	return holder
}

// Run calls lead for each term of this daemon's, until ctx ends.
func (e *Election) Run(ctx context.Context, lead func(context.Context)) error {
	if err := e.mirror.Wait(ctx); err != nil && e.Shared() {
		return err
	}
	if e.alone() {
		e.term(ctx, time.Time{}, lead, func(term context.Context) {
			for e.alone() && term.Err() == nil {
				e.pause(term, time.Hour)
			}
		})
	}
	for ctx.Err() == nil {
		if safeUntil, ok := e.campaign(ctx); ok {
			e.log.Info().Msg("this server is now the leader")
			e.term(ctx, safeUntil, lead, e.renew)
			e.resign(ctx)
		}
	}
	return nil
}

func (e *Election) alone() bool {
	if holder := e.Holder(); holder != "" {
		if alive, known := holder.Alive(); alive || !known {
			e.Notice(holder, false)
		}
	}
	return !e.Shared()
}

// pause waits for news or for d, and reports whether ctx goes on.
func (e *Election) pause(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-e.changed:
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// term leads until keep returns, and then waits for the work to stop.
func (e *Election) term(ctx context.Context, safeUntil time.Time, lead, keep func(context.Context)) {
	set := func(leading bool) {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.leading, e.safeUntil = leading, safeUntil
	}
	set(true)
	defer set(false)
	term, end := context.WithCancel(ctx)
	var work sync.WaitGroup
	work.Go(func() { lead(term) })
	keep(term)
	end()
	work.Wait()
}

func (e *Election) campaign(ctx context.Context) (safeUntil time.Time, ok bool) {
	var told Writer
	for {
		holder, left := e.rival()
		e.mu.Lock()
		left = max(left, time.Until(e.notBefore))
		e.mu.Unlock()
		if holder != "" && holder != told {
			told = holder
			e.log.Info().Str("leader", string(holder)).Msg("standing by")
		}
		if left <= 0 {
			safeUntil, err := e.write(ctx, e.self)
			if err == nil {
				return safeUntil, true
			}
			e.log.Debug().Err(err).Msg("the Lease was not won")
			left = time.Second
		}
		if !e.pause(ctx, left) {
			return time.Time{}, false
		}
	}
}

func (e *Election) renew(ctx context.Context) {
	due := time.Now().Add(e.duration / 5)
	for e.pause(ctx, time.Until(due)) {
		if e.Holder() != "" || e.Fence() != nil {
			e.mu.Lock()
			e.safeUntil = time.Now()
			e.mu.Unlock()
			e.log.Warn().Msg("lost the Lease; this server has stopped writing")
			return
		}
		if time.Now().Before(due) {
			continue
		}
		due = time.Now().Add(e.duration / 15)
		if safeUntil, err := e.write(ctx, e.self); err == nil {
			e.mu.Lock()
			e.safeUntil = safeUntil
			e.mu.Unlock()
			due = time.Now().Add(e.duration / 5)
		}
	}
}

// resign hands the Lease on at once after a clean stop.
func (e *Election) resign(ctx context.Context) {
	if ctx.Err() == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
	defer cancel()
	// The mirror has stopped, perhaps in the middle of a renewal.
	if live, err := e.client.Get(ctx, kube.Leases, e.key.Namespace, e.key.Name, kube.Whole); err == nil && live != nil {
		e.mirror.Put(live)
	}
	if l, ok := e.mirror.Get(e.key); ok && l.Spec.Holder == e.self {
		_, _ = e.write(ctx, "") // If this fails the Lease runs out.
	}
}

// write sets the holder, unless the Lease has changed or another has it.
func (e *Election) write(ctx context.Context, holder Writer) (safeUntil time.Time, err error) {
	ctx, cancel := context.WithTimeout(ctx, e.duration/3)
	defer cancel()
	safeUntil = time.Now().Add(e.duration * 2 / 3)
	next := lease{ObjectMeta: metav1.ObjectMeta{Name: e.key.Name}}
	next.Spec.Holder, next.Spec.Seconds, next.Spec.Renewed = holder, int(e.duration/time.Second), metav1.NewMicroTime(e.client.Now())
	old, exists := e.mirror.Get(e.key)
	if e.Holder() != "" {
		return safeUntil, errNotLeading
	}
	var result *kube.Object
	if exists {
		next.ResourceVersion = old.ResourceVersion
		result, err = e.client.Update(ctx, kube.Leases, e.key.Namespace, e.key.Name, next, kube.Whole)
	} else {
		result, err = e.client.Create(ctx, kube.Leases, e.key.Namespace, next, kube.Whole)
	}
	if err == nil {
		e.mirror.Put(result)
	}
	return safeUntil, err
}
