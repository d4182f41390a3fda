package owners

import (
	"maps"
	"slices"

	"keelson.io/keelson/apply/object"
)

// SetAutoscalers notes the autoscalers among the objects that an owner wants.
func (x *Index) SetAutoscalers(owner object.Owner, items []object.Item) {
	var targets []object.Ref
	for i := range items {
		if target, scales := object.ScaleTarget(&items[i].Wanted); scales {
			targets = append(targets, target)
		}
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.autoscaled[owner] = targets
	if len(targets) == 0 {
		delete(x.autoscaled, owner)
	}
}

// Autoscaled lists the objects for which an autoscaler is wanted.
func (x *Index) Autoscaled() []object.Ref {
	x.mu.Lock()
	defer x.mu.Unlock()
	targets := slices.Concat(slices.Collect(maps.Values(x.autoscaled))...)
	slices.SortFunc(targets, object.Compare)
	return targets
}

// IsAutoscaled reports whether an autoscaler is wanted for the object.
func (x *Index) IsAutoscaled(ref object.Ref) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, targets := range x.autoscaled {
		if slices.Contains(targets, ref) {
			return true
		}
	}
	return false
}
