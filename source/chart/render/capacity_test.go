package render

import (
	"context"
	"fmt"
	"testing"
	"time"
)

const mib = 1 << 20

func TestCapacityFollowsMemory(t *testing.T) {
	for name, c := range map[string]struct {
		options Options
		want    capacity
	}{
		"memory not known":   {Options{Cores: 2}, capacity{2, 12, 512 * mib}},
		"a small server":     {Options{Cores: 2, Budget: NewBudget(96 * mib)}, capacity{1, 1, 96 * mib}},
		"two children":       {Options{Cores: 2, Budget: NewBudget(256 * mib)}, capacity{2, 1, 256 * mib}},
		"a gigabyte's half":  {Options{Cores: 2, Budget: NewBudget(512 * mib)}, capacity{2, 2, 512 * mib}},
		"a large server":     {Options{Cores: 64, Budget: NewBudget(32768 * mib)}, capacity{4, 12, 512 * mib}},
		"one core":           {Options{Cores: 1, Budget: NewBudget(1024 * mib)}, capacity{1, 7, 512 * mib}},
		"a limit of its own": {Options{Cores: 2, Budget: NewBudget(96 * mib), MemoryLimit: 64 * mib}, capacity{1, 1, 64 * mib}},
	} {
		pool := newPool(t, c.options)
		if got := (capacity{cap(pool.fast), cap(pool.slow), pool.options.MemoryLimit}); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
		if places := cap(pool.options.Budget.places); places < c.want.fast+c.want.slow {
			t.Errorf("%s: a pool alone is held to %d children", name, places)
		}
	}
}

func TestPoolsShareABudget(t *testing.T) {
	options := Options{Budget: NewBudget(96 * mib), Timeout: time.Hour}
	charts, builds := newPool(t, options), newPool(t, options)
	charts.slowAfter = 0
	ctx, endStuck := context.WithCancel(t.Context())
	defer endStuck()
	for range 2 {
		startRender(ctx, t, charts, "", t.Context().Done())
	}
	brief, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	// A render that had begun would say that it was interrupted.
	if _, err := builds.Render(brief, inputOf(t, nil)); fmt.Sprint(err) != context.DeadlineExceeded.Error() {
		t.Errorf("with the budget spent, got %v", err)
	}
	endStuck()
	wantSound(t, builds)
}
