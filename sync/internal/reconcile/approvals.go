package reconcile

import (
	"errors"
	"path"
	"slices"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/sync/api"
)

// approvedPoll is how often to look whether what an approved step must spare has gone.
const approvedPoll = 10 * time.Second

func isApprovedHold(o object.Outcome) bool {
	var held *object.HeldError
	return errors.As(o.Err, &held) && held.Approved
}

// Approvals joins the standing approvals, which are patterns, and the record's, each bound to one step.
func (d *Deps) Approvals(spec api.Spec, held []api.Hold, fromSource []string) []string {
	if d.AllowDeletion {
		fromSource = []string{"*"}
	}
	return slices.Concat(bind(spec.Approved, held), fromSource)
}

// bind ties an approval that only names an object, as an earlier Keelson's does, to the holds that the record shows.
func bind(approvals []string, held []api.Hold) []string {
	var bound []string
	for _, approval := range approvals {
		if _, isBound := object.ApprovedID(approval); isBound {
			bound = append(bound, approval)
			continue
		}
		for _, h := range held {
			if matches, _ := path.Match(approval, h.ID); matches || approval == h.ID || approval == "*" {
				bound = append(bound, h.Approval())
			}
		}
	}
	return bound
}

// remainingApprovals returns what to keep of the current approvals, or nil if they stay as they
// are. An approval lasts only while its step is known to be ahead. One that came after the
// plan was made is for the next reconcile.
func remainingApprovals(result *Result, before, report api.Report, seen, current []string) []string {
	done, ahead := map[string]bool{}, map[string]bool{}
	for _, id := range result.Pending {
		ahead[id] = true
	}
	for _, o := range result.Outcomes {
		done[o.ID()] = done[o.ID()] || o.Done()
		waits := o.WaitsItsTurn() || o.Verb == object.Waiting && ahead[o.ID()]
		ahead[o.ID()] = waits || o.Verb == object.Failed && kube.IsTransient(o.Err)
	}
	left := []string{}
	for _, given := range current {
		for _, approval := range bind([]string{given}, before.Held) {
			id, _ := object.ApprovedID(approval)
			lasts := !done[id] && (ahead[id] || result.Undecided)
			if i := slices.IndexFunc(report.Held, func(h api.Hold) bool { return h.ID == id }); i >= 0 {
				lasts = report.Held[i].ApprovedBy([]string{approval})
			}
			if lasts || !slices.Contains(seen, given) {
				left = append(left, approval)
			}
		}
	}
	if slices.Equal(left, current) {
		return nil
	}
	return left
}

// keepEarlierHolds leaves a hold as an earlier Keelson recorded it, or an upgrade would write to idle records.
func keepEarlierHolds(holds, old []api.Hold) []api.Hold {
	for i, h := range holds {
		if stepless := (api.Hold{ID: h.ID, Reason: h.Reason}); slices.Contains(old, stepless) {
			holds[i] = stepless
		}
	}
	return holds
}
