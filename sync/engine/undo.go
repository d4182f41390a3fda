package engine

import (
	"context"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/undo"
	"keelson.io/keelson/apply/wakeup"
	"keelson.io/keelson/sync/internal/queue"
)

// trimDebounce gathers a burst of deletions into one look at the copies.
// The pause grows with the time that a look takes, as each lists all of them.
const trimDebounce = time.Second

// expireCopies trims the copies of deleted objects until ctx ends. Where there is none, it only watches.
func (e *Engine) expireCopies(ctx context.Context, store undo.Store) {
	added := make(chan struct{}, 1)
	kube.NewCache(ctx, store.Client, store.Selection(),
		func(*kube.Object) (struct{}, bool) { return struct{}{}, true },
		func(c kube.Change[struct{}]) {
			if !c.Had {
				wakeup.Send(added)
			}
		})
	var due <-chan time.Time
	for failures, pause := 0, trimDebounce; ; {
		select {
		case <-added:
		case <-due:
		case <-ctx.Done():
			return
		}
		if kube.Sleep(ctx, pause) != nil {
			return
		}
		began := time.Now()
		next, err := store.Trim(ctx)
		pause = min(max(trimDebounce, 20*time.Since(began)), time.Minute)
		if err == nil {
			failures = 0
		} else {
			failures++
			next = queue.Backoff(failures, false)
		}
		if failures == 1 && ctx.Err() == nil && !kube.IsTransient(err) {
			e.options.Log.Warn().Msg(err.Error())
		}
		due = nil
		if next > 0 {
			due = time.After(next)
		}
	}
}

// trimCopies is for the end of a single sync. What it can't delete waits for the next.
func (e *Engine) trimCopies(ctx context.Context, store undo.Store) {
	keeps := store.Keep > 0
	store.Keep = 0 // Each copy goes by its own expiry, as a daemon may keep copies for longer than this run would.
	if _, err := store.Trim(ctx); err != nil && keeps && ctx.Err() == nil {
		e.options.Log.Warn().Msg(err.Error())
	}
}
