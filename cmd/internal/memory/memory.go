// Package memory fits the process into the memory that is there, and hands back what
// a burst of work took, as the daemon spends most of its life waiting, often on a small server.
package memory

import (
	"context"
	"os"
	"runtime/debug"
	"sync"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// idleAfter outlasts the renderers' idle time and the last refreshes of discovery.
const idleAfter = 12 * time.Second

// total is the limit of the process's control group, or else the machine's memory. It is 0 if neither is known.
var total = sync.OnceValue(func() int64 {
	bytes, _ := memlimit.ApplyFallback(memlimit.FromCgroup, memlimit.FromSystem)()
	return int64(bytes)
})

// ForChildren gives the share of the processes that render charts and build kustomizations.
func ForChildren() int64 { return total() / 2 }

// TuneCollector spares the CPU that a small heap would spend on collection during a burst,
// but collects harder once the heap has a third of the memory. GOGC and GOMEMLIMIT override it.
func TuneCollector() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(150)
	}
	if os.Getenv("GOMEMLIMIT") == "" && total() > 0 {
		debug.SetMemoryLimit(total() / 3)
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
