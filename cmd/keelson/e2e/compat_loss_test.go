//go:build compat

package e2e

import (
	"os"
	"strings"
	"testing"
)

// TestCompatTheModelFindsKnownLosses shows that the model's oracle can fail: the
// first release lost claims in these two ways.
func TestCompatTheModelFindsKnownLosses(t *testing.T) {
	t.Parallel()
	for name, row := range map[string]struct {
		seed  uint64
		cause string
	}{
		"a replacement resets the replicas": {8, "resize the claim template"},
		"an old yes covers a later loss":    {11, "approve StatefulSet"},
	} {
		t.Run(name, func(t *testing.T) {
			first := os.Getenv("KEELSON_TEST_FIRST_BINARY")
			if first == "" {
				t.Fatal("KEELSON_TEST_FIRST_BINARY is not set; run this test with make compat")
			}
			err := playHistory(t, first, false, [][]change{scaling}, row.seed)
			if err == nil || !strings.HasPrefix(err.Error(), "claim data-db-") || !strings.Contains(err.Error(), row.cause) {
				t.Errorf("want a claim lost after %q, got %v", row.cause, err)
			}
		})
	}
}
