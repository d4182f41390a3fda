package owners

import (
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

// Recorded calls visit for each object that a record lists, and says whether its owner
// still wants it. visit must not use the index.
func (x *Index) Recorded(visit func(owner object.Owner, ref object.Ref, wanted bool)) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for owner, refs := range x.recorded.refs {
		for _, ref := range refs {
			visit(owner, ref, slices.Contains(x.wanted.owners[ref], owner))
		}
	}
}
