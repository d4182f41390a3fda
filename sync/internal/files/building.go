package files

import (
	"context"
	"slices"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/sync/internal/queue"
	"keelson.io/keelson/sync/internal/reconcile"
)

// slowBuild is how long a daemon's build may run before its file's status says so.
const slowBuild = 3 * time.Second

// withPins lets a source's builds see the pins in its records.
func (c *Catalog) withPins(ctx context.Context, src *source) context.Context {
	return snapshot.WithPins(ctx, func(path string) snapshot.Pins {
		c.mu.Lock()
		defer c.mu.Unlock()
		if record := c.records[src.Name+":"+path]; record != nil {
			return record.Status.Pins
		}
		return nil
	})
}

// isBuilding reports whether a snapshot, which may be nil, lacks objects that a build is about to give.
func isBuilding(s *snapshot.Snapshot) bool {
	return s != nil && slices.ContainsFunc(s.Files, func(f *snapshot.File) bool { return f.State == snapshot.Building })
}

// isBuildingConfigOf reports whether a build under way seems to hold a config of the chart. The lock must be held.
func (s *source) isBuildingConfigOf(chart kube.Key) bool {
	return len(s.writing) > 0 && s.snapshot != nil && slices.ContainsFunc(s.snapshot.Files, func(f *snapshot.File) bool {
		return f.State == snapshot.Building && f.Mentions(chart.Name)
	})
}

// awaitBuild says nothing of a quick build, nor of one that only repeats the recorded one, as after a restart.
func (p *plan) awaitBuild(f *facts, now time.Time) {
	running, patience := f.sinceChange(now), slowWrite
	if f.mode == reconcile.Daemon {
		patience = slowBuild // Nobody sees a single sync's status before it ends.
	}
	switch {
	case f.mode == reconcile.Daemon && f.record != nil && f.record.Status.Checksum == f.file.Checksum:
		p.silent = true
	case running < patience:
		p.silent = true
		p.result.Schedule(queue.Soon(patience - running))
	default:
		p.result.Schedule(queue.Next{Busy: true})
		p.result.Wait(f.path + ": still being built; it is applied once the build ends")
	}
}
