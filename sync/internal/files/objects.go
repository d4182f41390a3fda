package files

import (
	"slices"

	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/sync/api"
)

// objectPlan is what to do with each object that a file wants or has.
type objectPlan struct {
	apply []object.Item
	// blocked are wanted, and can't be tried.
	blocked []object.Outcome
	// postponed have failed, and are not tried again before the backoff is over.
	postponed []object.Outcome
	// unpatch are others' objects that the file no longer patches.
	unpatch []object.Ref
	// dropped are no longer wanted by any file; planPrune says what becomes of them.
	dropped []object.Ref
	// warnings name the objects that are left alone for their marks.
	warnings []string
	// transferred counts the objects that another owner is about to take over.
	transferred int
	// inventory is recorded before anything is written. It lists all that may
	// exist at any moment of the reconcile.
	inventory []api.Entry
}

// unwritten reports whether the file has objects that are still to be written.
func (p *objectPlan) unwritten() bool { return len(p.apply)+len(p.postponed) > 0 }

// planObjects compares what a file wants with what its record lists.
func planObjects(f objectFacts) objectPlan {
	var p objectPlan
	unwanted := make(map[object.Ref]api.Entry, len(f.recorded))
	for _, e := range f.recorded {
		unwanted[e.Ref] = e
	}
	// A refused object may be a recorded one of the same name, with its kind, group or scope mistyped.
	refusedNames := map[string]bool{}
	for _, item := range f.wanted {
		old, known := unwanted[item.Ref]
		delete(unwanted, item.Ref)
		patch, others := item.Role == object.Patch, f.claims[item.Ref]
		outcome := object.Outcome{Ref: item.Ref, Where: item.Where}
		switch why := leftAlone(item); {
		case why != "":
			p.warnings = append(p.warnings, leftAloneWarning(item.Where, item.Ref, why))
			if known {
				p.inventory = append(p.inventory, api.Entry{Ref: item.Ref, Patch: old.Patch})
			}
		case others.conflict != "" && !patch:
			conflict := &object.ConflictError{Claimant: item.Where, Holder: others.conflict, Hint: "remove it from one of the two"}
			p.blocked = append(p.blocked, outcome.With(conflict))
		case f.refused[item.Ref] != nil:
			p.blocked = append(p.blocked, outcome.With(f.refused[item.Ref]))
			if known {
				p.inventory = append(p.inventory, old)
			}
			refusedNames[item.Name] = true
		case known && old.Hash == item.Hash() && old.Patch == patch:
			p.inventory = append(p.inventory, old)
		default:
			if old.Patch && !patch {
				p.unpatch = append(p.unpatch, item.Ref)
			}
			item.New = !known && !others.recorded
			p.apply = append(p.apply, item)
			p.inventory = append(p.inventory, api.Entry{Ref: item.Ref, Patch: patch})
		}
	}
	for _, e := range f.recorded {
		if _, ok := unwanted[e.Ref]; ok {
			p.addUnwanted(e, f.claims[e.Ref], refusedNames[e.Name])
		}
	}
	slices.SortFunc(p.inventory, func(a, b api.Entry) int { return object.Compare(a.Ref, b.Ref) })
	return p
}

// addUnwanted plans for an object that the record lists and the file no longer states.
func (p *objectPlan) addUnwanted(e api.Entry, others claim, maybeMistyped bool) {
	switch {
	case maybeMistyped && !others.wanted && !others.releaseWants:
		p.inventory = append(p.inventory, e)
	case e.Patch:
		p.unpatch = append(p.unpatch, e.Ref)
	case others.applied, others.releaseHas:
	case others.wanted, others.releaseWants:
		// The entry loses its hash, as the new owner's write is not this file's.
		p.inventory = append(p.inventory, api.Entry{Ref: e.Ref})
		p.transferred++
	default:
		p.inventory = append(p.inventory, e)
		p.dropped = append(p.dropped, e.Ref)
	}
}

// postpone leaves out of the writes those that have failed before.
func (p *objectPlan) postpone(failed map[object.Ref]object.Outcome) {
	var apply []object.Item
	for _, item := range p.apply {
		if outcome, ok := failed[item.Ref]; ok {
			p.postponed = append(p.postponed, outcome)
		} else {
			apply = append(apply, item)
		}
	}
	p.apply = apply
}

// rightfulOwner is the file that has an object and hasn't given it up, or else
// the first that wants it. A file whose content is unknown has given up nothing.
func rightfulOwner(wanting, recording []string, isUnknown func(name string) bool) string {
	for _, name := range recording {
		if slices.Contains(wanting, name) || isUnknown(name) {
			return name
		}
	}
	if len(wanting) > 0 {
		return wanting[0]
	}
	return ""
}

// findEntry looks an object up in a sorted inventory.
func findEntry(inventory []api.Entry, ref object.Ref) (index int, found bool) {
	return slices.BinarySearchFunc(inventory, ref, func(e api.Entry, ref object.Ref) int { return object.Compare(e.Ref, ref) })
}
