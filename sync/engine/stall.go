package engine

import (
	"context"
	"time"

	"keelson.io/keelson/apply/kube"
)

// stallPoll finds a stall, of which no change tells.
const stallPoll = 30 * time.Second

// recordStalls has the sources' records say whether work has stalled, for keelson status on any host. It returns when ctx ends.
func (e *Engine) recordStalls(ctx context.Context, l *loops) {
	for kube.Sleep(ctx, stallPoll) == nil {
		stalled := e.Liveness().Stalled
		was := l.deps.Stalled.Swap(stalled)
		if stalled != was {
			l.catalog.Announce()
		}
	}
}
