package files

import (
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/sync/api"
)

// ForeseeHold says, with no cluster, why a prune of a git source's file would be held whatever its objects are.
// The file is now in the given state. Of the objects that the source stated before, dropped are stated no longer.
func ForeseeHold(state snapshot.State, stated, dropped []object.Ref, goneFiles, leftFiles int) string {
	if state == snapshot.Untargeted {
		return holdRetargeted
	}
	if (share{dropped: weigh(dropped...), total: weigh(stated...), goneFiles: goneFiles, leftFiles: leftFiles}).isLarge() {
		return holdLargeShare
	}
	return ""
}

func weigh(refs ...object.Ref) (weight int) {
	for _, ref := range refs {
		if ref.Is(api.HelmCharts) {
			weight += chartWeight
		} else {
			weight++
		}
	}
	return weight
}
