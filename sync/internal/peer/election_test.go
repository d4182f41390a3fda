package peer

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"sync/atomic"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/deploy/throwaway"
)

var cluster *throwaway.Cluster

func TestMain(m *testing.M) {
	var err error
	cluster, err = throwaway.StartOrAttach(context.Background(), throwaway.Options{Bare: true})
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := m.Run()
	_ = cluster.Stop()
	os.Exit(code)
}

func TestRemaining(t *testing.T) {
	now := time.Now()
	for _, c := range []struct {
		name, holder              string
		seenAgo, renewedAgo, want time.Duration
	}{
		{"just renewed", "a", 0, 0, 15 * time.Second},
		{"released", "", 0, 0, 0},
		{"not renewed while watched", "a", 15 * time.Second, 15 * time.Second, 0},
		{"expired before this process started", "a", 0, time.Hour, 0},
		{"partly spent before this process started", "a", 0, 10 * time.Second, 7 * time.Second},
		{"renewed by a clock that has since been set back", "a", 10 * time.Second, -time.Hour, 5 * time.Second},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := now.AddDate(5, 0, 0)
			lease := observedLease{seen: now.Add(-c.seenAgo), record: resourcelock.LeaderElectionRecord{
				HolderIdentity: c.holder, LeaseDurationSeconds: 15, RenewTime: metav1.NewTime(server.Add(-c.renewedAgo)),
			}}
			if got := lease.remaining(now, server); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}

// daemon is one party to an election.
type daemon struct {
	*Election
	// stop is a clean stop, and returns when Run has.
	stop func()
	// cutOff makes requests hang. Watches that are open go on.
	cutOff atomic.Bool
	terms  atomic.Int32
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func newLease(t *testing.T) kube.Key {
	t.Parallel()
	return kube.Key{Namespace: "kube-system", Name: "election-" + rand.String(8)}
}

func start(t *testing.T, name string, o ElectionOptions) *daemon {
	d := &daemon{}
	config := rest.CopyConfig(cluster.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if d.cutOff.Load() {
				<-r.Context().Done()
				return nil, r.Context().Err()
			}
			return next.RoundTrip(r)
		})
	})
	client, err := kube.New(func() (*rest.Config, error) { return config, nil })
	must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	o.Self, o.OnShared = Writer(name+"/1/2/scope/run"), func() {}
	d.Election = NewElection(ctx, client, o)
	done := make(chan struct{})
	go func() {
		defer close(done)
		err := d.Run(ctx, func(term context.Context) {
			d.terms.Add(1)
			<-term.Done()
		})
		if err != nil && ctx.Err() == nil {
			t.Error(err)
		}
	}()
	d.stop = func() {
		cancel()
		<-done
	}
	t.Cleanup(d.stop)
	return d
}

func (d *daemon) mayWrite() bool { return d.Fence() == nil }

// lease returns the stored Lease, or nil.
func (d *daemon) lease(t *testing.T) *coordinationv1.Lease {
	o, err := d.client.Get(t.Context(), kube.Leases, d.options.Lease.Namespace, d.options.Lease.Name, kube.Whole)
	must(t, err)
	if o == nil {
		return nil
	}
	lease := &coordinationv1.Lease{}
	must(t, o.Into(lease))
	return lease
}

func (d *daemon) patchLease(t *testing.T, spec coordinationv1.LeaseSpec) {
	path := kube.Leases.Path(d.options.Lease.Namespace, d.options.Lease.Name)
	_, err := d.client.Patch(t.Context(), path, types.MergePatchType, coordinationv1.Lease{Spec: spec}, kube.Whole)
	must(t, err)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	condition := func(context.Context) (bool, error) { return holds(), nil }
	if wait.PollUntilContextTimeout(t.Context(), 10*time.Millisecond, time.Minute, true, condition) != nil {
		t.Fatal("it never happened that " + what)
	}
}

func TestACleanStopHandsOver(t *testing.T) {
	o := ElectionOptions{Lease: newLease(t), Duration: time.Hour, Elect: true}
	first := start(t, "first", o)
	eventually(t, "the first leads", first.mayWrite)
	second := start(t, "second", o)
	eventually(t, "the second sees the leader", func() bool { return second.Holder() == first.options.Self })
	if second.mayWrite() {
		t.Error("a standby may write")
	}
	first.stop()
	eventually(t, "the second leads", second.mayWrite)
	if first.mayWrite() {
		t.Error("a stopped leader may write")
	}
}

func TestALeaderRenewsWithinOneTerm(t *testing.T) {
	d := start(t, "only", ElectionOptions{Lease: newLease(t), Duration: time.Hour, Elect: true})
	eventually(t, "the daemon leads", d.mayWrite)
	won := d.lease(t).Spec
	if *won.HolderIdentity != string(d.options.Self) || *won.LeaseDurationSeconds != 3600 {
		t.Errorf("the Lease is %s", &won)
	}
	eventually(t, "the Lease is renewed", func() bool { return d.lease(t).Spec.RenewTime.Sub(won.RenewTime.Time) > 2*time.Second })
	if terms := d.terms.Load(); terms != 1 {
		t.Errorf("%d terms", terms)
	}
}

func TestALeaderThatCannotRenewIsFencedBeforeAnotherLeads(t *testing.T) {
	o := ElectionOptions{Lease: newLease(t), Duration: 4 * time.Second, Elect: true}
	first := start(t, "first", o)
	eventually(t, "the first leads", first.mayWrite)
	first.cutOff.Store(true)
	second := start(t, "second", o)
	eventually(t, "the second leads", func() bool {
		leads := second.mayWrite()
		if leads && first.mayWrite() {
			t.Error("both may write")
		}
		return leads
	})
	first.cutOff.Store(false)
	second.stop()
	eventually(t, "the first has a new term", func() bool { return first.mayWrite() && first.terms.Load() > 1 })
}

func TestADeposedLeaderStopsAndLeavesTheLeaseAlone(t *testing.T) {
	d := start(t, "first", ElectionOptions{Lease: newLease(t), Duration: time.Hour, Elect: true})
	eventually(t, "the daemon leads", d.mayWrite)
	const other = "other/1/2/run"
	d.patchLease(t, coordinationv1.LeaseSpec{HolderIdentity: new(other)})
	eventually(t, "the term ends", func() bool { return !d.mayWrite() && !d.Leading() })
	d.stop()
	if holder := *d.lease(t).Spec.HolderIdentity; holder != other {
		t.Errorf("the holder is %q", holder)
	}
}

func TestALeaseThatExpiredLongAgoIsTakenWithoutWaiting(t *testing.T) {
	o := ElectionOptions{Lease: newLease(t), Duration: time.Hour, Elect: true}
	client, err := kube.New(func() (*rest.Config, error) { return cluster.Config, nil })
	must(t, err)
	// These are the only fields that the first release writes.
	_, err = client.Create(t.Context(), kube.Leases, o.Lease.Namespace, coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: o.Lease.Name},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity:       new("other/1/2/run"),
			LeaseDurationSeconds: new(int32(3600)),
			RenewTime:            new(metav1.NewMicroTime(time.Now().Add(-2 * time.Hour))),
		},
	}, kube.Whole)
	must(t, err)
	eventually(t, "the daemon leads", start(t, "new", o).mayWrite)
}

func TestALoneDaemonTakesNoLeaseUntilItNoticesAnother(t *testing.T) {
	d := start(t, "only", ElectionOptions{Lease: newLease(t), Duration: time.Hour})
	eventually(t, "the daemon leads", d.mayWrite)
	d.Notice(d.options.Self, false)
	d.Notice("other/1/2/sync", false)
	if d.Shared() || d.lease(t) != nil {
		t.Fatal("a lone daemon elects")
	}
	d.Notice("other/1/2/run", false)
	eventually(t, "the daemon has an elected term", func() bool { return d.terms.Load() == 2 })
	if holder := *d.lease(t).Spec.HolderIdentity; holder != string(d.options.Self) {
		t.Errorf("the holder is %q", holder)
	}
}

func TestALoneDaemonYieldsToTheHolderOfALease(t *testing.T) {
	o := ElectionOptions{Lease: newLease(t), Duration: time.Hour}
	lone := start(t, "lone", o)
	eventually(t, "the lone daemon leads", lone.mayWrite)
	o.Elect = true
	elected := start(t, "elected", o)
	eventually(t, "the lone daemon stands by", func() bool { return elected.mayWrite() && lone.Shared() && !lone.mayWrite() })
}
