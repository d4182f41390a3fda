// Package alerts checks the example alert rules with Prometheus's own tool.
package alerts

import (
	"os/exec"
	"testing"
)

func TestRulesPassPromtool(t *testing.T) {
	promtool, err := exec.LookPath("promtool")
	if err != nil {
		t.Fatal("promtool is not on PATH; run make test, or install the prometheus package")
	}
	for _, args := range [][]string{{"check", "rules", "keelson.rules.yaml"}, {"test", "rules", "testdata/cases.yaml"}} {
		if output, err := exec.CommandContext(t.Context(), promtool, args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", args, err, output)
		}
	}
}
