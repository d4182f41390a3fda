package notify

import (
	"time"

	"keelson.io/keelson/sync/status"
)

// settleTime is how long a fault must last before it is announced.
const settleTime = 10 * time.Second

// onsets has when each subject began to fail. Only health ends an entry, so that
// a fault which is retried every few seconds still comes of age.
type onsets map[string]time.Time

// holdBack makes the subjects that have only just begun to fail count as progressing.
// It returns how soon the first of them is due, or 0.
func (o onsets) holdBack(subjects map[string]subject, now time.Time) (due time.Duration) {
	for name := range o {
		if s, exists := subjects[name]; !exists || s.health == status.Healthy {
			delete(o, name)
		}
	}
	for name, s := range subjects {
		if s.health != status.Failing {
			continue
		}
		if o[name].IsZero() {
			o[name] = now
		}
		left := settleTime - now.Sub(o[name])
		if left <= 0 {
			continue
		}
		subjects[name] = subject{health: status.Progressing}
		if due == 0 || left < due {
			due = left
		}
	}
	return due
}
