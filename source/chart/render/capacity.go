package render

import "cmp"

const (
	// childBytes is what a child takes for a large chart, with room to spare.
	childBytes = 128 << 20
	// maxChildBytes stops a runaway template on a host with memory to spare.
	maxChildBytes = 512 << 20
	maxFast       = 4
	maxSlow       = 12
)

// Budget is the memory that the children of several pools have together.
type Budget struct {
	bytes int64
	// places has an element for each child at work.
	places chan struct{}
}

// NewBudget takes the memory in bytes, or 0 if that is not known.
func NewBudget(bytes int64) *Budget {
	bytes = cmp.Or(bytes, (maxFast+maxSlow)*childBytes)
	// The place to spare is that of a slow render.
	return &Budget{bytes: bytes, places: make(chan struct{}, max(bytes/childBytes, 1)+1)}
}

// capacity is how many children a pool may have, and how large each may grow.
type capacity struct {
	// fast counts the ordinary renders, and slow those that run beside them because they take long.
	fast, slow  int
	memoryLimit int64
}

// capacityFor fits the children into the memory that they are given.
// One slow render always has a place, or a stuck chart would hold up the others.
func capacityFor(options Options) capacity {
	memory := options.Budget.bytes
	children := int(memory / childBytes)
	fast := max(min(children, options.Cores, maxFast), 1)
	return capacity{
		fast:        fast,
		slow:        max(min(children-fast, maxSlow), 1),
		memoryLimit: cmp.Or(options.MemoryLimit, min(memory, maxChildBytes)),
	}
}
