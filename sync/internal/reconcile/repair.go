package reconcile

import (
	"slices"
	"strings"

	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/sync/api"
)

// repairPrefix begins the reason of a hold that is only about drift.
const repairPrefix = "to put back drift: "

// RepairHold words a repair that needs a yes.
func RepairHold(o object.Outcome) api.Hold {
	return api.Hold{ID: o.ID(), Reason: repairPrefix + o.Err.Error(), Step: o.Step()}
}

// HoldsRepair reports whether RepairHold made the hold.
func HoldsRepair(h api.Hold) bool { return strings.HasPrefix(h.Reason, repairPrefix) }

// OnlyHoldsRepairs is true of a report that would be applied but for drift, which holds up no dependent and no wave.
func OnlyHoldsRepairs(r *api.Report) bool {
	other := slices.ContainsFunc(r.Held, func(h api.Hold) bool { return !HoldsRepair(h) })
	return r.State == api.Held && len(r.Held) > 0 && !other && len(r.Problems) == 0
}
