package inputs

import (
	"context"
	"crypto/sha256"
	"fmt"
	"sync"

	"k8s.io/utils/lru"

	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/source/chart"
	"keelson.io/keelson/source/chart/render"
	"keelson.io/keelson/sync/internal/worker"
)

// maxCachedBytes bounds the archives and objects that a Cache holds.
const maxCachedBytes = 256 << 20

// Cache keeps an Expander from fetching or rendering the same thing twice, even if that failed.
// It never looks again at a store's files. It is safe for concurrent use.
type Cache struct {
	pool *render.Pool

	mu      sync.Mutex
	entries *lru.Cache
	bytes   int
}

// cached is an archive or a rendering.
type cached struct {
	archive                        *chart.Archive
	objects                        []object.Wanted
	unknown, warnings, missingAPIs []string
	lookedUp                       bool
	err                            error
	bytes                          int
}

type cacheKey struct {
	store  *chart.Store
	digest [sha256.Size]byte
}

// NewCache returns an empty Cache, which the caller must close.
func NewCache(pool render.Options) *Cache {
	c := &Cache{pool: render.NewPool(pool)}
	c.entries = lru.NewWithEvictionFunc(0, func(_ lru.Key, entry any) { c.bytes -= entry.(cached).bytes })
	return c
}

// Close ends the processes that render.
func (c *Cache) Close() { c.pool.Close() }

func (c *Cache) once(ctx context.Context, key cacheKey, work func() cached) cached {
	if entry, known := c.entries.Get(key); known {
		return entry.(cached)
	}
	made := work()
	if ctx.Err() != nil {
		return made
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(key) // Another caller may have done the same work meanwhile.
	c.entries.Add(key, made)
	c.bytes += made.bytes
	for c.bytes > maxCachedBytes {
		c.entries.RemoveOldest()
	}
	return made
}

func (c *Cache) archive(ctx context.Context, store *chart.Store, verb string, request chart.Request,
	get func() (*chart.Archive, error)) (*chart.Archive, error) {
	entry := c.once(ctx, cacheKey{store, sha256.Sum256(fmt.Appendf(nil, "%s %#v", verb, request))}, func() (made cached) {
		made.archive, made.err = get()
		if made.archive != nil {
			made.bytes = len(made.archive.Data)
		}
		return made
	})
	return entry.archive, entry.err
}

// render takes an input that has no Archive yet.
func (c *Cache) render(ctx context.Context, archive *chart.Archive, input render.Input) cached {
	return c.once(ctx, cacheKey{digest: sha256.Sum256(fmt.Appendf(nil, "%s %#v", archive.Digest, input))}, func() (made cached) {
		input.Archive = archive.Data
		out, err := c.pool.Render(ctx, input)
		if err != nil {
			return cached{err: err, missingAPIs: worker.MissingAPIs(render.AskedBefore(err))}
		}
		made = cached{unknown: out.UnknownValues, warnings: out.Warnings, missingAPIs: worker.MissingAPIs(out.Asked), lookedUp: out.LookedUp}
		made.objects, made.err = worker.Rendered(archive, out).Objects()
		for _, w := range made.objects {
			made.bytes += len(w.JSON)
		}
		return made
	})
}
