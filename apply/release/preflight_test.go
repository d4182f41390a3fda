package release

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestPreflightIsCachedForAMomentAndOneNamespace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var cache PreflightCache
		cache.clear("a", time.Now())
		if !cache.isClear("a") || cache.isClear("b") {
			t.Errorf("a is clear: %v; b is clear: %v", cache.isClear("a"), cache.isClear("b"))
		}
		<-time.After(clearFor + time.Millisecond)
		if cache.isClear("a") {
			t.Error("a is still clear")
		}
	})
}
