package harness

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"keelson.io/keelson/deploy/toolbox"
)

// The real keelson should never disagree with itself, so a script plays one that does.
func TestSyncIsComparedWithDiff(t *testing.T) {
	change := func(action, name string) string {
		return fmt.Sprintf(`{"files": [{"changes": [{"action": %q, "kind": "ConfigMap", "namespace": "$NS", "name": %q}]}]}`, action, name)
	}
	const edit = "k label configmap old a=b"
	for _, row := range []struct{ name, diff, sync, want string }{
		{"an announced update", change("update", "old"), edit, ""},
		{"a write that changes nothing", "{}", "k get configmap old -o yaml | k replace -f -", ""},
		{"an unannounced update", "{}", edit, "only sync did update configmaps"},
		{"an unannounced creation", "{}", "k create configmap new", "only sync did create configmaps"},
		{"a deletion that does not happen", change("delete", "old"), "true", "only diff would delete configmaps"},
		{"a kept object is deleted", change("keep", "old"), "k delete configmap old", "only sync did delete configmaps"},
		{"a hold that no record has", change("hold", "old"), "true", "only diff would hold ConfigMap/"},
		{"a refusal that no record has", `{"files": [{"name": "a.yaml", "problems": ["no"]}]}`, "true", "only diff would refuse file a.yaml"},
		{"an unannounced revision", "{}", "k create secret generic sh.helm.release.v1.web.v1", "only sync did deploy release"},
		{"a sync that can't start", "{}", "exit 2", "only sync could not start"},
	} {
		t.Run(row.name, func(t *testing.T) {
			t.Parallel()
			kubectl, err := toolbox.Path(t.Context(), toolbox.Kubectl)
			if err != nil {
				t.Fatal(err)
			}
			failures := strings.Join(failuresOf(t, func(s *Scene) {
				s.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: old}}")
				s.Write("keelson", fmt.Sprintf(`
					#!/bin/sh
					k() { '%s' --kubeconfig "$KEELSON_KUBECONFIG" --namespace $NS "$@"; }
					if [ "$1" = diff ]; then echo '%s'; else %s; fi`, kubectl, row.diff, row.sync))
				s.Must(os.Chmod(s.Path("keelson"), 0o700))
				if result := s.checkedSync(s.Path("keelson"), s.Path("keelson"), nil); result.Stderr != "" {
					t.Errorf("the script failed: %s", result.Stderr)
				}
			}), "\n")
			if !strings.Contains(failures, row.want) || row.want == "" && failures != "" {
				t.Errorf("the failures are %q, want %q", failures, row.want)
			}
		})
	}
}
