package git

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"time"

	"github.com/go-git/go-git/v5/plumbing"

	"keelson.io/keelson/source/internal/wakeup"
)

const (
	// maxBackoff bounds the wait after failures, in intervals.
	maxBackoff = 8
	// webhookPause keeps a burst of webhooks to one poll a second.
	webhookPause = time.Second
)

// outcome is what the last poll found.
type outcome struct {
	// head is the last good commit, which err may have kept from moving.
	head *Commit
	err  error
}

// Head gives the last good commit of the tracked ref, polling if that has not
// been done yet. It gives both a commit and an error while the remote is failing
// or its tip is refused.
func (s *Source) Head(ctx context.Context) (*Commit, error) {
	if s.last.Load() == nil {
		err := s.exclusive(ctx, func() error {
			if s.last.Load() == nil {
				s.poll(ctx)
			}
			return ctx.Err()
		})
		if s.last.Load() == nil {
			return nil, s.describe(err)
		}
	}
	last := s.last.Load()
	return last.head, last.err
}

// Poll looks at the remote now, and gives what Head then would.
func (s *Source) Poll(ctx context.Context) (*Commit, error) {
	if err := s.exclusive(ctx, func() error { s.poll(ctx); return nil }); err != nil {
		return nil, s.describe(err)
	}
	return s.Head(ctx)
}

// PollSoon has Watch poll without waiting for the interval. It never blocks.
func (s *Source) PollSoon() { wakeup.Send(s.pollNow) }

// poll asks the remote for the head, and records the outcome. The caller holds the mutex.
func (s *Source) poll(ctx context.Context) {
	before := s.last.Load()
	if before == nil {
		before = &outcome{}
	}
	head, err := s.advance(ctx, before.head)
	if err != nil && ctx.Err() != nil {
		return // The caller gave up, which says nothing of the remote.
	}
	if err != nil {
		head = before.head
		if head == nil {
			head = s.lastGood()
		}
	}
	after := &outcome{head: head, err: s.describe(err)}
	s.last.Store(after)
	if before.head == head && fmt.Sprint(before.err) == fmt.Sprint(after.err) {
		return
	}
	// The reader of the snapshot logs the head and the error, as only that reader knows what was logged before a restart.
	if err != nil {
		s.log.Debug().Err(after.err).Msg("can't follow the repository")
	} else {
		s.log.Debug().Str("commit", head.Hash).Msg("following the repository")
	}
	s.changes.Add(1)
}

// advance gives the commit that the ref now holds, if it is good.
func (s *Source) advance(ctx context.Context, head *Commit) (*Commit, error) {
	hashes, err := s.resolve(ctx, s.ref)
	if err != nil {
		return nil, err
	}
	hashes[0] = s.peeled(hashes[0])
	s.releases = hashes[:min(len(hashes), maxReleases)]
	if err := s.repair(ctx); err != nil {
		return nil, err
	}
	if head != nil && head.Hash == hashes[0].String() {
		return head, nil
	}
	before := fmt.Sprint(s.cache.index)
	head, err = s.fetchVerified(ctx, hashes[0])
	if err == nil {
		s.cache.index.Ref, s.cache.index.Head = s.ref.text, head.Hash
	}
	if before != fmt.Sprint(s.cache.index) {
		s.saveCache()
	}
	return head, err
}

// repair fetches again a commit in which a reader met a damaged object.
func (s *Source) repair(ctx context.Context) error {
	commit := s.damaged.Swap(nil)
	if commit == nil {
		return nil
	}
	// With no haves every object is replaced, also those not yet found damaged.
	if err := s.download(ctx, plumbing.NewHash(commit.Hash), nil); err != nil && !errors.Is(err, ErrUnusable) {
		s.damaged.Store(commit)
		return fmt.Errorf("repairing the cache: %w", err)
	}
	if err := s.cache.objects.Sync(); err != nil {
		// The objects are readable now, and damage from a power cut is repaired again.
		s.log.Warn().Err(err).Msg("the repaired cache may not survive a power cut")
	}
	s.log.Warn().Str("commit", commit.Hash).Msg("fetched again what was damaged in the cache")
	s.changes.Add(1)
	return nil
}

// lastGood gives the head from before a restart, if it still passes the checks.
func (s *Source) lastGood() *Commit {
	hash := plumbing.NewHash(s.cache.index.Head)
	if s.cache.index.Ref != s.ref.text || !s.cache.complete(hash) {
		return nil
	}
	commit, err := s.open(hash)
	if err != nil {
		s.log.Debug().Err(err).Msg("the cached commit is of no use")
	}
	return commit
}

// ageKeys identifies the content of the age key file, so that a change is noticed.
func (s *Source) ageKeys() [sha256.Size]byte {
	keys, _ := os.ReadFile(s.options.Tree.AgeKeyFile) // The snapshot says why it can't be read.
	return sha256.Sum256(keys)
}

// Watch polls until ctx ends, and calls changed when the head, its fault or the
// age keys have.
func (s *Source) Watch(ctx context.Context, changed func()) {
	s.reader.builder.Notify(ctx, changed)
	var seen int64
	var keys [sha256.Size]byte
	var lastWebhook time.Time
	for failures := 0; ; {
		_, err := s.Head(ctx)
		if ctx.Err() != nil {
			return
		}
		if now, keysNow := s.changes.Load(), s.ageKeys(); now != seen || keysNow != keys {
			seen, keys = now, keysNow
			changed()
		}
		// A refused commit causes no backoff: the server works, and a fix should be seen soon.
		failures++
		if err == nil || errors.Is(err, ErrUnusable) {
			failures = 0
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause(s.options.Interval, failures, rand.Float64())):
		case <-s.pollNow:
			select {
			case <-ctx.Done():
			case <-time.After(time.Until(lastWebhook.Add(webhookPause))):
			}
			lastWebhook = time.Now()
		}
		if s.exclusive(ctx, func() error { s.poll(ctx); return nil }) != nil {
			return
		}
	}
}

// pause doubles with each failure after the first, and varies by a tenth either
// way so that a fleet's polls drift apart.
func pause(interval time.Duration, failures int, chance float64) time.Duration {
	factor := min(1<<min(max(failures-1, 0), maxBackoff), maxBackoff)
	return time.Duration(float64(interval) * float64(factor) * (0.9 + chance/5))
}
