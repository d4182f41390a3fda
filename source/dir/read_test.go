package dir

import (
	"testing"
	"time"
)

func TestAnotherMachinesClockSkipsNoWait(t *testing.T) {
	seen := time.Now().Add(time.Hour) // So the test's own pace can't matter.
	behind := file{stamp: stamp{changed: time.Now().Add(-time.Minute).UnixNano()}, seen: seen}
	if behind.stillFor(true) >= quiet || behind.stillFor(false) < quiet {
		t.Errorf("it stood still for %s when shared, and %s when not", behind.stillFor(true), behind.stillFor(false))
	}
}
