package release

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestGroundIsClearForAMomentAndOneNamespace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ground PreflightCache
		ground.clear("a", time.Now())
		if !ground.isClear("a") || ground.isClear("b") {
			t.Errorf("a is clear: %v; b is clear: %v", ground.isClear("a"), ground.isClear("b"))
		}
		<-time.After(clearFor + time.Millisecond)
		if ground.isClear("a") {
			t.Error("a is still clear")
		}
	})
}
