package kube

import (
	"context"
	"time"
)

// Discovery trails the objects that feed it, and an API server that has just
// started answers before it knows all its kinds. So one look is not enough.
var (
	afterStart  = []time.Duration{300 * time.Millisecond}
	afterChange = []time.Duration{100 * time.Millisecond, 400 * time.Millisecond, 1500 * time.Millisecond}
	afterOutage = []time.Duration{time.Second, 2 * time.Second, 5 * time.Second, 15 * time.Second}
)

// refreshGap spaces the looks while CRDs keep coming. Each new set of kinds has the charts that failed rendered again.
const refreshGap = 400 * time.Millisecond

// scheduleRefresh has Follow refresh after each of the pauses. Of two schedules, the longer one wins.
func (k *Mapper) scheduleRefresh(pauses []time.Duration) {
	for {
		select {
		case k.refreshDelays <- pauses:
			return
		case waiting := <-k.refreshDelays:
			if len(waiting) > len(pauses) {
				pauses = waiting
			}
		}
	}
}

func (k *Mapper) answered() {
	if k.outage.Load() && k.outage.Swap(false) {
		k.scheduleRefresh(afterOutage)
	}
}

// Follow keeps the cache current by watching CRDs and APIServices, until ctx ends.
func (k *Mapper) Follow(ctx context.Context) {
	for _, r := range []Resource{CRDs, APIServices} {
		NewCache(ctx, k.client, Selection{Resource: r, Detail: MetadataOnly},
			func(*Object) (struct{}, bool) { return struct{}{}, true },
			func(c Change[struct{}]) {
				if c.Initial {
					k.scheduleRefresh(afterStart)
				} else {
					k.scheduleRefresh(afterChange)
				}
			})
	}
	var pauses []time.Duration
	var next <-chan time.Time
	var due, looked time.Time
	for {
		select {
		case asked := <-k.refreshDelays:
			// A stream of changes doesn't put the next look off.
			pause := max(asked[0], refreshGap-time.Since(looked))
			if next == nil || pause < time.Until(due) {
				next, due = time.After(pause), time.Now().Add(pause)
			}
			if len(asked) > len(pauses) {
				pauses = asked[1:]
			}
		case <-next:
			if k.RefreshIfOlder(ctx, 50*time.Millisecond) != nil {
				pauses = afterOutage
			}
			next, looked = nil, time.Now()
			if len(pauses) > 0 {
				next, due, pauses = time.After(pauses[0]), time.Now().Add(pauses[0]), pauses[1:]
			}
		case <-ctx.Done():
			return
		}
	}
}
