// Package memory hands back what a burst of work took, as the daemon spends
// most of its life waiting, often on a small server.
package memory

import (
	"context"
	"os"
	"runtime/debug"
	"time"
)

// idleAfter outlasts the renderers' idle time and the last refreshes of discovery.
const idleAfter = 12 * time.Second

// CollectLessOften spares the CPU that a small heap would spend on collection
// during a burst, unless GOGC says otherwise.
func CollectLessOften() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(150)
	}
}

// ReleaseWhenIdle returns the free heap once after the start, and once after each
// burst of activity, until ctx ends. It does nothing in between.
func ReleaseWhenIdle(ctx context.Context, activity <-chan struct{}) {
	timer := time.NewTimer(idleAfter)
	defer timer.Stop()
	for {
		select {
		case <-activity:
			timer.Reset(idleAfter)
		case <-timer.C:
			debug.FreeOSMemory()
		case <-ctx.Done():
			return
		}
	}
}
