package owners

import (
	"maps"
	"slices"

	"keelson.io/keelson/apply/object"
)

// SetRendered has a release want what its chart has just rendered, in place of what its newest
// revision has. Two releases can so trade objects, though neither could go first. nil ends that.
func (x *Index) SetRendered(owner object.Owner, refs []object.Ref) (changed bool) {
	x.mu.Lock()
	old, had := x.rendered[owner]
	if refs == nil {
		delete(x.rendered, owner)
	} else {
		x.rendered[owner] = refs
	}
	changed = had != (refs != nil) || !slices.Equal(old, refs)
	if changed {
		x.renderings++
	}
	x.mu.Unlock()
	if changed {
		x.set(&x.wanted, owner, func() []object.Ref { return x.wants(owner) })
	}
	return changed
}

// Renderings counts the times that SetRendered has made a difference.
func (x *Index) Renderings() int {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.renderings
}

// Moves is a count that grows whenever an owner may have begun or ceased to want another's object.
func (x *Index) Moves() int {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.moves
}

// Recorded returns the objects that an owner's record lists. The list must not be changed.
func (x *Index) Recorded(owner object.Owner) []object.Ref {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.recorded.refs[owner]
}

// Dropped returns, by owner, the objects that its record lists and that it no longer wants.
// The map is the caller's, but the lists must not be changed.
func (x *Index) Dropped() map[object.Owner][]object.Ref {
	x.mu.Lock()
	defer x.mu.Unlock()
	return maps.Clone(x.dropped)
}

// updateDropped needs the lock held.
func (x *Index) updateDropped(owner object.Owner) {
	delete(x.dropped, owner)
	for _, ref := range x.recorded.refs[owner] {
		if !slices.Contains(x.wanted.owners[ref], owner) {
			x.dropped[owner] = append(x.dropped[owner], ref)
		}
	}
}
