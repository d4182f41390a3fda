package queue

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// recorder runs a queue on the test's own clock and notes when each reconcile starts.
type recorder struct {
	*Queue[int]
	mu     sync.Mutex
	starts map[int][]time.Duration
}

func start(t *testing.T, work func(ctx context.Context, key, reconcile int) Next) *recorder {
	j := &recorder{starts: map[int][]time.Duration{}}
	began := time.Now()
	j.Queue = New(2, func(ctx context.Context, key int) Next {
		j.mu.Lock()
		j.starts[key] = append(j.starts[key], time.Since(began))
		reconcile := len(j.starts[key])
		j.mu.Unlock()
		return work(ctx, key, reconcile)
	})
	go j.Run(t.Context())
	return j
}

func (j *recorder) want(t *testing.T, key int, starts ...time.Duration) {
	t.Helper()
	synctest.Wait()
	j.mu.Lock()
	defer j.mu.Unlock()
	if !slices.Equal(j.starts[key], starts) {
		t.Errorf("key %d started at %v, want %v", key, j.starts[key], starts)
	}
}

func TestStuckKeysHoldUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := start(t, func(ctx context.Context, key, _ int) Next {
			if key > 0 {
				<-ctx.Done()
			}
			return Next{}
		})
		for key := range 6 {
			j.Add(key + 1)
		}
		time.Sleep(time.Minute)
		j.Add(0)
		j.want(t, 0, time.Minute)
		if j.Idle() || j.Stalled(time.Second) {
			t.Errorf("idle %v, stalled %v", j.Idle(), j.Stalled(time.Second))
		}
	})
}

func TestEventsDuringAReconcileMakeOneMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := start(t, func(context.Context, int, int) Next {
			time.Sleep(time.Second)
			return Next{}
		})
		j.Add(0)
		synctest.Wait()
		j.Add(0)
		j.AddSoon(0, time.Hour)
		time.Sleep(2 * time.Hour)
		j.want(t, 0, 0, time.Second)
		if !j.Idle() {
			t.Error("not idle")
		}
	})
}

func TestRestartCancelsTheReconcileUnderWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := start(t, func(ctx context.Context, _, reconcile int) Next {
			if reconcile == 1 {
				<-ctx.Done()
				if !errors.Is(context.Cause(ctx), ErrOutdated) {
					t.Errorf("cancelled by %v", context.Cause(ctx))
				}
			}
			return Next{}
		})
		j.Add(0)
		time.Sleep(time.Minute)
		j.Restart(0)
		j.want(t, 0, 0, time.Minute)
	})
}

func TestAWakeIsNotMissedByAReconcileUnderWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := start(t, func(context.Context, int, int) Next {
			time.Sleep(time.Second)
			return Next{Blocked: true}
		})
		j.Add(0)
		synctest.Wait()
		j.Wake()
		time.Sleep(time.Minute)
		j.Wake()
		j.want(t, 0, 0, time.Second, time.Minute)
		time.Sleep(time.Minute)
	})
}

func TestOnlyExpectedProgressCountsAsBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := start(t, func(_ context.Context, _, reconcile int) Next {
			return []Next{Soon(time.Second), {After: time.Hour}, {}}[reconcile-1]
		})
		j.Add(0)
		synctest.Wait()
		if j.Idle() {
			t.Error("idle before the second reconcile")
		}
		time.Sleep(time.Minute)
		if !j.Idle() {
			t.Error("busy with a retry that needs an edit")
		}
		time.Sleep(time.Hour)
		j.want(t, 0, 0, time.Second, time.Hour+time.Second)
	})
}
