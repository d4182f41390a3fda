package object

import (
	"context"
	"slices"
	"sync"
)

// parallel is how many requests one owner may have under way.
const parallel = 12

// Parallel calls do for each index below n, a few at a time.
func Parallel(n int, do func(i int)) {
	if n == 1 {
		do(0)
		return
	}
	next := make(chan int)
	var workers sync.WaitGroup
	for range min(n, parallel) {
		workers.Go(func() {
			for i := range next {
				do(i)
			}
		})
	}
	for i := range n {
		next <- i
	}
	close(next)
	workers.Wait()
}

// inStages calls do with the indexes of each stage, first or last stage first.
func inStages(n int, stage func(i int) int, reverse bool, do func(indexes []int) (goOn bool)) {
	byStage := map[int][]int{}
	var order []int
	for i := range n {
		s := stage(i)
		if byStage[s] == nil {
			order = append(order, s)
		}
		byStage[s] = append(byStage[s], i)
	}
	slices.Sort(order)
	if reverse {
		slices.Reverse(order)
	}
	for _, s := range order {
		if !do(byStage[s]) {
			return
		}
	}
}

// OnFailure says whether later stages are tried once an object was not applied.
type OnFailure bool

// The choices.
const (
	GoOn OnFailure = false
	Stop OnFailure = true
)

// ApplyAll applies the items stage by stage, and returns their outcomes in the
// items' order. Those that Stop kept from being tried have no verb.
func (a *Applier) ApplyAll(ctx context.Context, items []Item, onFailure OnFailure) []Outcome {
	outcomes := make([]Outcome, len(items))
	inStages(len(items), func(i int) int { return items[i].Stage() }, false, func(stage []int) bool {
		Parallel(len(stage), func(i int) { outcomes[stage[i]] = a.Apply(ctx, items[stage[i]]) })
		failed := false
		for _, i := range stage {
			failed = failed || !outcomes[i].Done()
		}
		return !failed || onFailure == GoOn
	})
	return outcomes
}

// DeleteAll deletes the objects in reverse order of stages, and returns their
// outcomes in the order given.
func (a *Applier) DeleteAll(ctx context.Context, refs []Ref, how Deletion) []Outcome {
	outcomes := make([]Outcome, len(refs))
	inStages(len(refs), func(i int) int { return refs[i].Stage() }, true, func(stage []int) bool {
		Parallel(len(stage), func(i int) { outcomes[stage[i]] = a.Delete(ctx, refs[stage[i]], how) })
		return true
	})
	return outcomes
}
