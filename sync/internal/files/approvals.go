package files

import "keelson.io/keelson/sync/api"

// notePending tells the result which approved steps may still be ahead. A file that
// is frozen keeps its approvals, unless it is known to have been edited since.
func (x *executor) notePending() {
	if x.plan.state != converging {
		checksum, known := x.facts.file.checksum()
		x.result.Undecided = !known || x.plan.state == sourceUnknown || checksum == x.status.Checksum
		return
	}
	if x.result.State == api.Orphaned {
		return
	}
	for _, ref := range x.plan.objects.dropped {
		if _, listed := findEntry(x.status.Inventory, ref); listed {
			x.result.Pending = append(x.result.Pending, ref.ID())
		}
	}
}
