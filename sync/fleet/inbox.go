package fleet

import (
	"slices"
	"sync"
	"time"
)

// timedHealth is one of the engine's reports, and when it came.
type timedHealth struct {
	Health
	at time.Time
}

// healthInbox holds the engine's reports until a step has processed them.
type healthInbox struct {
	mu      sync.Mutex
	reports []timedHealth
	// processing means that a step has taken reports, and has not yet stored its view.
	processing bool
}

// add drops the oldest reports beyond a limit, as nothing takes them without Gate.Watch.
func (b *healthInbox) add(report timedHealth) {
	const limit = 64
	b.mu.Lock()
	defer b.mu.Unlock()
	b.reports = append(b.reports[max(len(b.reports)-limit, 0):], report)
}

// addFirst puts a report ahead of those that are waiting.
func (b *healthInbox) addFirst(report timedHealth) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.reports = slices.Insert(b.reports, 0, report)
}

// take empties the inbox. The reports count as pending until done is called.
func (b *healthInbox) take() []timedHealth {
	b.mu.Lock()
	defer b.mu.Unlock()
	reports := b.reports
	b.reports = nil
	b.processing = b.processing || len(reports) > 0
	return reports
}

func (b *healthInbox) done() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.processing = false
}

// pending reports whether the view is behind what the engine has reported.
func (b *healthInbox) pending() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.reports) > 0 || b.processing
}
