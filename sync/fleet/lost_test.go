package fleet

import (
	"strings"
	"testing"
	"time"

	"keelson.io/keelson/deploy/gitserver"
)

func TestALostCommitOpensNoWindow(t *testing.T) {
	t.Parallel()
	f := newFixture(t, gitserver.Options{})
	c := f.cluster("shop", "")
	c.want(f.commit("keelson.yaml", "windows: [{from: 22:00, to: 06:00, timeZone: UTC}]"), "")
	f.git("commit", "-q", "--amend", "-m", "rewritten")
	rewritten := f.commit("note.txt", "rewritten")
	f.git("-C", f.config.Dir, "gc", "-q", "--prune=now")
	for range 2 {
		c.cache = f.TempDir()
		c.restart()
		c.tick()
		if got, err := c.Snapshot(t.Context()); err == nil || !strings.Contains(err.Error(), "sync window") {
			t.Fatalf("inside a shut window it got %v, %v", got, err)
		}
	}
	f.now = f.now.Add(10 * time.Hour)
	c.want(rewritten, "")
}
