package reconcile

import (
	"errors"
	"slices"
	"testing"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/sync/api"
)

func TestRemainingApprovals(t *testing.T) {
	hold := api.Hold{ID: claim.ID(), Reason: "data", Step: object.Step("first")}
	other := api.Hold{ID: claim.ID(), Reason: "data", Step: object.Step("second")}
	yes, bare := []string{hold.Approval()}, []string{claim.ID()}
	became := func(verb object.Verb, err error) []object.Outcome {
		return []object.Outcome{{Ref: claim, Verb: verb, Err: err}}
	}
	unreachable := &kube.UnreachableError{Err: errors.New("down")}
	inTurn := &object.WaitingError{For: "it is deleted after Thing n/one"}
	for name, row := range map[string]struct {
		result        Result
		held          []api.Hold
		current, want []string
		unseen        bool
	}{
		"it is used for a deletion":           {result: Result{Outcomes: became(object.Deleted, nil), Pending: bare}, current: yes},
		"it is used while the rest waits":     {result: Result{Outcomes: became(object.Updated, nil), Waits: []string{"w"}}, current: yes},
		"its step goes while the rest waits":  {result: Result{Waits: []string{"w"}}, current: yes},
		"another step of the object is held":  {held: []api.Hold{other}, current: yes},
		"the server refuses the step":         {result: Result{Outcomes: became(object.Failed, errors.New("no"))}, current: yes},
		"the server can't be reached":         {result: Result{Outcomes: became(object.Failed, unreachable)}, current: yes, want: yes},
		"its step waits for what it spares":   {held: []api.Hold{hold}, current: yes, want: yes},
		"its prune is delayed":                {result: Result{Pending: bare}, current: yes, want: yes},
		"its deletion waits its turn":         {result: Result{Outcomes: became(object.Waiting, inTurn)}, current: yes, want: yes},
		"its object is wanted, and waits":     {result: Result{Outcomes: became(object.Waiting, &object.WaitingError{})}, current: yes},
		"the file is suspended":               {result: Result{Undecided: true}, current: yes, want: yes},
		"it came after the plan":              {current: yes, unseen: true, want: yes},
		"a bare ID is bound before it waits":  {result: Result{Undecided: true}, current: bare, want: yes},
		"a bare ID came as the hold changed":  {held: []api.Hold{other}, current: bare, unseen: true, want: yes},
		"a bare ID is for nothing that holds": {result: Result{Undecided: true}, current: []string{"Namespace/n"}},
	} {
		seen := row.current
		if row.unseen {
			seen = nil
		}
		left := remainingApprovals(&row.result, api.Report{Held: []api.Hold{hold}}, api.Report{Held: row.held}, seen, row.current)
		if left == nil {
			left = row.current
		}
		if !slices.Equal(left, row.want) {
			t.Errorf("%s: got %q, want %q", name, left, row.want)
		}
	}
}
