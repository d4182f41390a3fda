package files

import (
	"slices"
	"time"

	"keelson.io/keelson/sync/api"
)

// chartWeight is how many objects a HelmChart counts as.
const chartWeight = 5

// share is how much of a source one snapshot would delete.
type share struct {
	dropped, total int
	// goneFiles of the recorded files have gone, and leftFiles are there.
	goneFiles, leftFiles int
	measuredAt           time.Time
	// moves is what Index.Moves said when dropped was last measured.
	moves int
}

func (s share) isLarge() bool {
	return s.dropped*2 > s.total && (s.dropped > 10 || s.leftFiles == 0 && s.goneFiles >= 3)
}

// updateShare is called before any reconcile of a new snapshot, since the objects
// that it brings would make the share of those that it drops look smaller.
func (c *Catalog) updateShare(src *source, changed []string) {
	if len(changed) == 0 {
		return
	}
	old := src.share
	src.share = nil
	prunePending := old != nil && old.dropped > 0 && time.Since(old.measuredAt) < src.PruneDelay+time.Minute
	drops := func(name string) bool {
		record := c.records[name]
		return record != nil && slices.ContainsFunc(record.Status.Inventory, func(e api.Entry) bool {
			return len(fileNames(c.deps.Owners.Of(e.Ref).WantedBy)) == 0
		})
	}
	if !prunePending && !slices.ContainsFunc(changed, drops) {
		return
	}
	src.share = c.measureShare(src)
	if prunePending && old.total < src.share.total && src.share.dropped >= old.dropped {
		src.share.total, src.share.measuredAt = old.total, old.measuredAt
	}
}

// currentShare does not count as dropped what another source or a release has come to want,
// and counts it again if that ends. The lock must be held.
func (c *Catalog) currentShare(src *source) share {
	switch old := src.share; {
	case old == nil:
		src.share = c.measureShare(src)
	case old.moves != c.deps.Owners.Moves():
		now := c.measureShare(src)
		if now.dropped > old.dropped {
			old.total = min(old.total, now.total)
		}
		old.dropped, old.moves = now.dropped, now.moves
	}
	return *src.share
}

// measureShare must be called with the lock held.
func (c *Catalog) measureShare(src *source) *share {
	s := share{leftFiles: len(src.snapshot.Files), measuredAt: time.Now(), moves: c.deps.Owners.Moves()}
	for name, record := range c.records {
		if record.Status.Source != src.Name {
			continue
		}
		f := c.files[name]
		removed := f == nil && src.PruneRemoved && !c.isUnknown(name)
		if removed {
			s.goneFiles++
		}
		for _, e := range record.Status.Inventory {
			claims := c.deps.Owners.Of(e.Ref)
			// An object on its way from one file to another counts once.
			if len(claims.RecordedBy) == 0 || claims.RecordedBy[0].File != name {
				continue
			}
			weight := weigh(e.Ref)
			s.total += weight
			if (removed || f.isParsed()) && len(claims.WantedBy) == 0 && e.Hash != "" {
				s.dropped += weight
			}
		}
	}
	return &s
}
