package tree

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"keelson.io/keelson/source/internal/kustomize"
)

// bundlePoll is how often the bundled bases are looked at for changes.
const bundlePoll = 5 * time.Second

// Bases fetches what kustomizations name outside their source. Package bases makes one.
type Bases interface {
	kustomize.Fetcher
	// BundleStamp changes whenever the bundled bases do.
	BundleStamp() string
}

func (o Options) bundleStamp() string {
	if o.Bases == nil {
		return ""
	}
	return o.Bases.BundleStamp()
}

// watchers are told when a Build of the same tree may give a new result.
type watchers struct {
	mu  sync.Mutex
	all map[*func()]bool
}

func (w *watchers) wake() {
	w.mu.Lock()
	all := slices.Collect(maps.Keys(w.all))
	w.mu.Unlock()
	for _, changed := range all {
		(*changed)()
	}
}

// Notify has changed called, until ctx ends, when a build in the background has ended
// or is due again. It returns at once, and does nothing without Options.BuildWait.
func (b *Builder) Notify(ctx context.Context, changed func()) {
	if b.options.BuildWait == 0 {
		return
	}
	w := &b.watchers
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.all == nil {
		w.all = map[*func()]bool{}
	}
	w.all[&changed] = true
	go func() {
		b.pollBundle(ctx, changed)
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.all, &changed)
	}()
}

func (b *Builder) pollBundle(ctx context.Context, changed func()) {
	ticker := time.NewTicker(bundlePoll)
	defer ticker.Stop()
	for seen := b.options.bundleStamp(); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if now := b.options.bundleStamp(); now != seen {
			seen = now
			changed()
		}
	}
}

// Forget drops all that earlier trees have left, and ends their builds.
func (b *Builder) Forget() {
	b.mutex <- struct{}{}
	defer func() { <-b.mutex }()
	(&pass{old: b.cache}).cancelBuilds(nil, &cache{})
	b.cache = cache{}
}
