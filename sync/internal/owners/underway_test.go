package owners

import (
	"testing"
	"time"

	"keelson.io/keelson/sync/internal/depends"
)

func TestAnArrivalThatNeverEndsGivesAHold(t *testing.T) {
	for age, held := range map[time.Duration]bool{0: false, maxUnderway + time.Second: true} {
		changes, at := NewChanges(func(depends.Node) {}), time.Now().Add(-age)
		changes.Changed(depends.File("dir:new.yaml"), at)
		a := changes.With(depends.File("dir:old.yaml"), at, 0, nil)
		if (a.Hold() != "") != held || (len(a.Underway) == 0) != held {
			t.Errorf("after %s: got %+v", age, a)
		}
	}
}
