package files

import (
	"testing"

	"keelson.io/keelson/apply/live"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/depends"
	"keelson.io/keelson/sync/internal/owners"
)

func TestPlanPrune(t *testing.T) {
	still := &recheck{}
	large := share{dropped: 20, total: 20}
	pruneRemoved := func(f *facts) { f.source.PruneRemoved = true }
	noDelay := func(f *facts) { f.source.PruneDelay = 0 }
	wasLarge := func(f *facts) { f.record.Status.Held = []api.Hold{{ID: ref("a").ID(), Reason: holdLargeShare}} }
	type want struct {
		state            pruneState
		delete, forget   int
		hold             string
		waits, heldSoFar int
	}
	for name, row := range map[string]struct {
		facts pruneFacts
		want  want
	}{
		"an object left its file":            {pruneFacts{file: appliedFile(emptied), recheck: still}, want{state: pruning, delete: 1}},
		"the source has not been read again": {pruneFacts{file: appliedFile(emptied)}, want{state: needsRecheck}},
		"the file has just changed":          {pruneFacts{file: appliedFile(emptied, justChanged)}, want{state: pruneDelayed}},
		"the source can't be read again": {
			pruneFacts{file: appliedFile(emptied), recheck: &recheck{unreadable: true}}, want{state: pruneDelayed}},
		"the source is still changing": {
			pruneFacts{file: appliedFile(emptied), recheck: &recheck{changing: true}}, want{state: pruneDelayed}},
		"a broken file mentions the object": {
			pruneFacts{file: appliedFile(emptied), recheck: &recheck{suspects: map[object.Ref]string{ref("a"): "b.yaml"}}},
			want{state: pruning, waits: 1}},

		"a removed file": {pruneFacts{file: appliedFile(removed)}, want{state: orphaning}},
		"a removed file whose object has been deleted": {
			pruneFacts{file: appliedFile(removed), presence: map[object.Ref]live.Presence{ref("a"): live.Absent}},
			want{state: orphaning, forget: 1}},
		"a removed file whose kind can't be watched": {
			pruneFacts{file: appliedFile(removed), presence: map[object.Ref]live.Presence{ref("a"): live.Unknowable}}, want{state: orphaning}},
		"a removed file with --prune-removed": {
			pruneFacts{file: appliedFile(removed, pruneRemoved), recheck: still}, want{state: pruning, delete: 1}},

		"a file that depends on it may go too": {
			pruneFacts{file: appliedFile(emptied, justChanged, noDelay), recheck: &recheck{needed: true}}, want{state: pruneDelayed}},
		"a file that depends on it is going": {
			pruneFacts{file: appliedFile(emptied, justChanged, noDelay), recheck: &recheck{leavingDependent: "file m:b.yaml"}},
			want{state: pruneDelayed}},
		"a file that depends on it never goes": {
			pruneFacts{file: appliedFile(emptied), recheck: &recheck{leavingDependent: "file m:b.yaml"}}, want{state: pruning, delete: 1}},

		"its replacement has failed": {
			pruneFacts{file: appliedFile(emptied), recheck: still, incomplete: true}, want{state: pruning, delete: 1, hold: holdUnreplaced}},
		"something that came with the change is under way": {
			pruneFacts{file: appliedFile(emptied), arrivals: owners.Arrivals{Underway: []depends.Node{"b"}}}, want{state: pruneDelayed}},
		"an approved prune of an incomplete file waits for that too": {
			pruneFacts{file: appliedFile(emptied), recheck: still, incomplete: true, approvals: []string{"*"},
				arrivals: owners.Arrivals{Underway: []depends.Node{"b"}}}, want{state: pruneDelayed}},
		"something that came with the change has failed": {
			pruneFacts{file: appliedFile(emptied), recheck: still, arrivals: owners.Arrivals{Failed: []depends.Node{"b"}}},
			want{state: pruning, delete: 1, hold: "b" + owners.HoldSuffix}},
		"a large share goes": {
			pruneFacts{file: appliedFile(emptied), recheck: still, share: large}, want{state: pruning, delete: 1, hold: holdLargeShare}},
		"approvals elsewhere have shrunk the share": {
			pruneFacts{file: appliedFile(emptied, wasLarge), recheck: still}, want{state: pruning, delete: 1, hold: holdLargeShare}},
		"the file no longer targets the cluster": {
			pruneFacts{file: appliedFile(in(snapshot.Untargeted)), recheck: still}, want{state: pruning, delete: 1, hold: holdRetargeted}},
		"the record is of another directory": {
			pruneFacts{file: appliedFile(emptied), recheck: still, former: "/old"},
			want{state: pruning, delete: 1, hold: holdOtherLocation + "/old"}},
		"a large file is disabled on purpose": {
			pruneFacts{file: appliedFile(in(snapshot.Disabled)), recheck: still, share: large}, want{state: pruning, delete: 1}},

		"a hold shows through a delay": {
			pruneFacts{file: appliedFile(emptied, justChanged, wasLarge)}, want{state: pruneDelayed, heldSoFar: 1}},
		"an approved hold does not": {
			pruneFacts{file: appliedFile(emptied, justChanged, wasLarge), approvals: []string{"*"}}, want{state: pruneDelayed}},
	} {
		row.facts.dropped = []object.Ref{ref("a")}
		p := planPrune(row.facts, now)
		if got := (want{p.state, len(p.delete), len(p.forget), p.hold, len(p.result.Waits), len(p.result.Held)}); got != row.want {
			t.Errorf("%s: got %+v, want %+v", name, got, row.want)
		}
		if p.state == pruneDelayed && (p.result.Next.After == 0 || p.result.Next.Busy == row.facts.incomplete) {
			t.Errorf("%s: the delay ends with %+v", name, p.result.Next)
		}
	}
}

func TestALargeShare(t *testing.T) {
	for name, row := range map[string]struct {
		share share
		want  bool
	}{
		"one small file emptied":    {share{dropped: 10, total: 10, leftFiles: 1}, false},
		"most of a source":          {share{dropped: 11, total: 20, leftFiles: 1}, true},
		"half of a big source":      {share{dropped: 500, total: 1000, leftFiles: 9}, false},
		"an empty mount point":      {share{dropped: 3, total: 3, goneFiles: 3}, true},
		"the only file removed":     {share{dropped: 3, total: 3, goneFiles: 1}, false},
		"three charts out of a few": {share{dropped: 3 * chartWeight, total: 4 * chartWeight, leftFiles: 4}, true},
		"three charts out of many":  {share{dropped: 3 * chartWeight, total: 20 * chartWeight, leftFiles: 20}, false},
	} {
		if got := row.share.isLarge(); got != row.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
