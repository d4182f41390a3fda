package screen

import (
	"fmt"
	"strings"
	"testing"

	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/status"
)

func manyFiles(failing func(i int) bool) *status.Report {
	var view api.View
	for i := range 500 {
		s := api.ManifestStatus{Source: "manifests", Path: fmt.Sprintf("file-%03d.yaml", i), Report: api.Report{State: api.Applied}}
		if failing(i) {
			s.State, s.Problems = api.Failed, []string{s.Path + ":3: \x1b[2Jbroken\u202e"}
		}
		view.Manifests = append(view.Manifests, &api.Manifest{Status: s})
	}
	return status.Facts{View: view}.Report()
}

func TestFiveHundredFilesFitOneScreen(t *testing.T) {
	for name, c := range map[string]struct {
		failing func(int) bool
		want    string
	}{
		"all ready":      {func(int) bool { return false }, "healthy: 500 files, 0 releases: 500 ready\n"},
		"the last fails": {func(i int) bool { return i == 499 }, "Files\n  failed  file-499.yaml"},
		"all fail":       {func(int) bool { return true }, "  failed  file-000.yaml:3: \ufffd[2Jbroken\ufffd\n"},
	} {
		short, long := &Screen{}, &Screen{All: true}
		short.Report(manyFiles(c.failing))
		long.Report(manyFiles(c.failing))
		if text := short.String(); strings.Count(text, "\n") > 30 || !strings.Contains(text, c.want) ||
			!strings.Contains(text, "and 491 more") {
			t.Errorf("%s:\n%s", name, text)
		}
		if got := strings.Count(long.String(), "0 objects"); got != 500 {
			t.Errorf("%s: --all lists %d files", name, got)
		}
	}
}
