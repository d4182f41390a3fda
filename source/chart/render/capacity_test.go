package render

import "testing"

func TestCapacityFollowsMemory(t *testing.T) {
	const mib = 1 << 20
	for name, c := range map[string]struct {
		options Options
		cores   int
		want    capacity
	}{
		"memory not known":   {Options{}, 2, capacity{2, 12, 512 * mib}},
		"a small server":     {Options{Memory: 96 * mib}, 2, capacity{1, 1, 96 * mib}},
		"a gigabyte's half":  {Options{Memory: 512 * mib}, 2, capacity{2, 2, 512 * mib}},
		"a large server":     {Options{Memory: 32768 * mib}, 64, capacity{4, 12, 512 * mib}},
		"one core":           {Options{Memory: 1024 * mib}, 1, capacity{1, 7, 512 * mib}},
		"a limit of its own": {Options{Memory: 96 * mib, MemoryLimit: 64 * mib}, 2, capacity{1, 1, 64 * mib}},
	} {
		if got := capacityFor(c.options, c.cores); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
