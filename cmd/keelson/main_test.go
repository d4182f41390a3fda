package main

import (
	"runtime/debug"
	"testing"
)

func TestTheVersionIsTheLinkersOrElseTheModules(t *testing.T) {
	for _, row := range []struct{ linked, module, want string }{
		{"v2.0.0", "v1.0.0", "v2.0.0"},
		{"", "v1.0.0", "v1.0.0"},
		{"", "(devel)", "dev"},
		{"", "", "dev"},
	} {
		if got := ownVersion(row.linked, &debug.BuildInfo{Main: debug.Module{Version: row.module}}); got != row.want {
			t.Errorf("linked as %q in module %q: got %q, want %q", row.linked, row.module, got, row.want)
		}
	}
}
