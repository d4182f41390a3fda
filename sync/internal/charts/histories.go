package charts

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/release"
)

// histories follows the metadata of Helm's records, for each driver in use.
type histories struct {
	ctx     context.Context
	client  *kube.Client
	changed func(release kube.Key)

	mu       sync.Mutex
	caches   map[string]*kube.Cache[*revision]
	releases map[release.Target][]*revision
	// byOwner has where each HelmChart has had a release written for it.
	byOwner map[string]map[release.Target]bool
}

type revision struct {
	release.Revision
	// seen is when this version of the record arrived; live says that it was not there at the start.
	seen time.Time
	live bool
}

func newHistories(ctx context.Context, client *kube.Client, changed func(kube.Key)) *histories {
	return &histories{ctx: ctx, client: client, changed: changed, caches: map[string]*kube.Cache[*revision]{},
		releases: map[release.Target][]*revision{}, byOwner: map[string]map[release.Target]bool{}}
}

func (h *histories) cache(driver string) *kube.Cache[*revision] {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.caches[driver] == nil {
		records := release.Target{Driver: driver}.Records()
		h.caches[driver] = kube.NewCache(h.ctx, h.client, records, decodeRevision, func(c kube.Change[*revision]) { h.note(driver, c) })
	}
	return h.caches[driver]
}

func decodeRevision(o *kube.Object) (*revision, bool) {
	r, ok := release.RevisionOf(o)
	return &revision{Revision: r, seen: time.Now()}, ok
}

func (h *histories) note(driver string, c kube.Change[*revision]) {
	r := c.New
	if !c.Has {
		r = c.Old
	}
	target := release.Target{Name: r.Release.Name, Namespace: r.Release.Namespace, Driver: driver}
	h.mu.Lock()
	list := h.releases[target]
	at, found := slices.BinarySearchFunc(list, r.Number, func(r *revision, number int) int { return r.Number - number })
	if found {
		list = slices.Delete(list, at, at+1)
	}
	newest := at == len(list)
	if c.Has {
		r.live = !c.Initial
		list = slices.Insert(list, at, r)
	}
	h.releases[target] = list
	if len(list) == 0 {
		delete(h.releases, target)
		removeNested(h.byOwner, r.Owner, target)
	} else if c.Has && r.Owner != "" {
		setNested(h.byOwner, r.Owner, target, true)
	}
	h.mu.Unlock()
	if !c.Local && !c.Initial && (newest || c.Has) {
		h.changed(r.Release)
	}
}

func (h *histories) wait(ctx context.Context, driver string) error {
	ctx, cancel := context.WithTimeout(ctx, watchTimeout)
	defer cancel()
	return h.cache(driver).Wait(ctx)
}

// of returns a release's history, as far as the watch has got.
func (h *histories) of(ctx context.Context, target release.Target) (release.History, error) {
	if err := h.wait(ctx, target.Driver); err != nil {
		return nil, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	history := make(release.History, len(h.releases[target]))
	for i, r := range h.releases[target] {
		history[i] = r.Revision
	}
	return history, nil
}

// sighting says when a revision arrived as it is now, and whether it was written
// during the watch. The time is zero for one that the watch has yet to bring.
func (h *histories) sighting(target release.Target, r release.Revision) (seen time.Time, live bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, known := range slices.Backward(h.releases[target]) {
		if known.Number == r.Number && known.Version == r.Version {
			return known.seen, known.live
		}
	}
	return time.Time{}, true
}

// elsewhere finds a release that was last written for the HelmChart, other than at
// target. It returns a zero Target if there is none.
func (h *histories) elsewhere(ctx context.Context, owner string, target release.Target) (release.Target, error) {
	if err := h.wait(ctx, target.Driver); err != nil {
		return release.Target{}, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for other := range h.byOwner[owner] {
		if list := h.releases[other]; other != target && len(list) > 0 && list[len(list)-1].Owner == owner {
			return other, nil
		}
	}
	return release.Target{}, nil
}

// ownerOf is the HelmChart that Keelson last wrote the release for.
func ownerOf(history release.History) kube.Key {
	for _, r := range slices.Backward(history) {
		if r.Owner != "" {
			namespace, name, _ := strings.Cut(r.Owner, "/")
			return kube.Key{Namespace: namespace, Name: name}
		}
	}
	return kube.Key{}
}
