package charts

import (
	"maps"
	"slices"
	"sync"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/owners"
)

// inventory publishes the objects of the Release records in the index of owners.
type inventory struct {
	index *owners.Index

	mu sync.Mutex
	// byRelease has each release's objects by record name. Two records list the
	// same release while it passes from one HelmChart to another.
	byRelease map[kube.Key]map[string]listing
}

// listing is what one record says of one release.
type listing struct{ wanted, written, leftovers []object.Ref }

func newInventory(index *owners.Index) *inventory {
	return &inventory{index: index, byRelease: map[kube.Key]map[string]listing{}}
}

// listingsOf takes a nil record for one that lists nothing.
func listingsOf(record *api.Release) map[kube.Key]listing {
	listings := map[kube.Key]listing{}
	if record == nil {
		return listings
	}
	s := &record.Status
	if s.Target.Name != "" {
		l := listing{wanted: refsOf(s.Contents.Objects)}
		// After a failure, an object may not be written yet, and a rollback may want the leftovers again.
		if s.Failure == "" {
			l.leftovers = s.Contents.Leftovers
		}
		if s.State.Settled() || s.State == api.Held && len(s.Contents.Held) == 0 {
			l.written = l.wanted
		}
		listings[s.Target.Key()] = l
	}
	for _, remains := range s.Remains {
		l := listings[remains.Target.Key()]
		l.leftovers = slices.Concat(l.leftovers, remains.Objects)
		listings[remains.Target.Key()] = l
	}
	return listings
}

// recordNames names, in order, the records that list a release.
func (x *inventory) recordNames(release kube.Key) []string {
	x.mu.Lock()
	defer x.mu.Unlock()
	return slices.Sorted(maps.Keys(x.byRelease[release]))
}

// replace swaps what the named record lists.
func (x *inventory) replace(name string, old, next map[kube.Key]listing) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for release := range old {
		if _, stays := next[release]; !stays {
			removeNested(x.byRelease, release, name)
			x.publish(release)
		}
	}
	for release, l := range next {
		setNested(x.byRelease, release, name, l)
		x.publish(release)
	}
}

func (x *inventory) publish(release kube.Key) {
	listings := x.byRelease[release]
	var wanted, written, recorded []object.Ref
	for _, name := range slices.Sorted(maps.Keys(listings)) {
		wanted = slices.Concat(wanted, listings[name].wanted)
		written = slices.Concat(written, listings[name].written)
		recorded = slices.Concat(recorded, listings[name].wanted, listings[name].leftovers)
	}
	x.index.SetWanted(object.Owner{Release: release}, wanted)
	x.index.SetRecorded(object.Owner{Release: release}, recorded)
	x.index.SetWritten(object.Owner{Release: release}, written)
}
