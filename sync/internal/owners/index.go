// Package owners is the one index of who wants and who has each object, across
// all sources and releases.
package owners

import (
	"cmp"
	"slices"
	"sync"

	"keelson.io/keelson/apply/object"
)

// Claims lists the owners that have to do with one object: files first, by
// name, and then releases. The lists are never changed once returned.
type Claims struct {
	// WantedBy has the files that state the object, and the releases whose newest revision does.
	WantedBy []object.Owner
	// RecordedBy has the owners whose record lists the object, so that it may exist because of them.
	RecordedBy []object.Owner
	// WrittenBy has the releases whose newest revision has the object, and is complete.
	WrittenBy []object.Owner
}

// WantedByOther returns an owner other than self that wants the object, if there is one.
func (c Claims) WantedByOther(self object.Owner) (object.Owner, bool) {
	for _, owner := range c.WantedBy {
		if owner != self {
			return owner, true
		}
	}
	return object.Owner{}, false
}

// Index is safe for concurrent use.
type Index struct {
	wake func(object.Owner)

	mu                        sync.Mutex
	wanted, recorded, written relation
	// stated is what each owner has said it wants. rendered overrides that.
	stated, rendered map[object.Owner][]object.Ref
	renderings       int
	moves            int
	autoscaled       map[object.Owner][]object.Ref
	// dropped is kept as claims change, since every operation asks for it and nearly always finds nothing.
	dropped map[object.Owner][]object.Ref
}

// NewIndex calls wake, which must not block or use the index, for each other
// owner of an object whose claims have been set.
func NewIndex(wake func(object.Owner)) *Index {
	return &Index{wake: wake, wanted: newRelation(), recorded: newRelation(), written: newRelation(),
		stated: map[object.Owner][]object.Ref{}, rendered: map[object.Owner][]object.Ref{},
		autoscaled: map[object.Owner][]object.Ref{}, dropped: map[object.Owner][]object.Ref{}}
}

// SetWanted replaces the objects that an owner wants. The index keeps refs.
func (x *Index) SetWanted(owner object.Owner, refs []object.Ref) {
	x.mu.Lock()
	x.stated[owner] = refs
	if len(refs) == 0 {
		delete(x.stated, owner)
	}
	x.mu.Unlock()
	x.set(&x.wanted, owner, func() []object.Ref { return x.wants(owner) })
}

// wants needs the lock held.
func (x *Index) wants(owner object.Owner) []object.Ref {
	if refs, ok := x.rendered[owner]; ok {
		return refs
	}
	return x.stated[owner]
}

// SetRecorded replaces the objects that an owner's record lists. The index keeps refs.
func (x *Index) SetRecorded(owner object.Owner, refs []object.Ref) {
	x.set(&x.recorded, owner, func() []object.Ref { return refs })
}

// SetWritten replaces the objects that a release is known to have written. The index keeps refs.
func (x *Index) SetWritten(owner object.Owner, refs []object.Ref) {
	x.set(&x.written, owner, func() []object.Ref { return refs })
}

// Of returns the claims on an object.
func (x *Index) Of(ref object.Ref) Claims {
	x.mu.Lock()
	defer x.mu.Unlock()
	return Claims{WantedBy: x.wanted.owners[ref], RecordedBy: x.recorded.owners[ref], WrittenBy: x.written.owners[ref]}
}

// set calls current with the lock held.
func (x *Index) set(r *relation, owner object.Owner, current func() []object.Ref) {
	x.mu.Lock()
	refs := current()
	old := r.replace(owner, refs)
	changed := !slices.Equal(old, refs)
	if changed && r != &x.written {
		x.updateDropped(owner)
	}
	others := map[object.Owner]bool{}
	// A file's claim can grow stronger with the same objects, as when its write succeeds.
	if owner.IsFile() || changed {
		for _, ref := range slices.Concat(old, refs) {
			for _, list := range [][]object.Owner{x.wanted.owners[ref], x.recorded.owners[ref]} {
				for _, other := range list {
					others[other] = true
				}
			}
		}
	}
	delete(others, owner)
	if r == &x.wanted && len(others) > 0 {
		x.moves++
	}
	x.mu.Unlock()
	for other := range others {
		x.wake(other)
	}
}

// relation links owners and objects, both ways.
type relation struct {
	owners map[object.Ref][]object.Owner
	refs   map[object.Owner][]object.Ref
}

func newRelation() relation {
	return relation{owners: map[object.Ref][]object.Owner{}, refs: map[object.Owner][]object.Ref{}}
}

// replace makes new lists of owners, as readers may still hold the old ones.
func (r *relation) replace(owner object.Owner, refs []object.Ref) (old []object.Ref) {
	old = r.refs[owner]
	if slices.Equal(old, refs) {
		return old
	}
	for _, ref := range old {
		r.owners[ref] = slices.DeleteFunc(slices.Clone(r.owners[ref]), func(o object.Owner) bool { return o == owner })
		if len(r.owners[ref]) == 0 {
			delete(r.owners, ref)
		}
	}
	for _, ref := range refs {
		if at, found := slices.BinarySearchFunc(r.owners[ref], owner, compare); !found {
			r.owners[ref] = slices.Insert(slices.Clip(r.owners[ref]), at, owner)
		}
	}
	r.refs[owner] = refs
	if len(refs) == 0 {
		delete(r.refs, owner)
	}
	return old
}

// compare puts files first, as a file's Release is empty.
func compare(a, b object.Owner) int {
	return cmp.Or(
		cmp.Compare(a.Release.Name, b.Release.Name),
		cmp.Compare(a.Release.Namespace, b.Release.Namespace),
		cmp.Compare(a.File, b.File),
	)
}
