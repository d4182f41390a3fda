package status

import (
	"slices"
	"strings"
	"testing"

	"keelson.io/keelson/apply/release"
)

func TestChangedValues(t *testing.T) {
	for _, row := range []struct {
		situation, before, after string
		want                     []string
	}{
		{"nothing", `{"a":{"b":1}}`, `{"a":{"b":1}}`, nil},
		{"the first values", ``, `{"a":{"b":1}}`, []string{"a.b"}},
		{"changed, removed and added", `{"a":{"b":1,"c":1,"d":1}}`, `{"a":{"b":2,"d":1},"e":[1]}`, []string{"a.b", "a.c", "e"}},
		{"a default is nulled", `{}`, `{"a":null}`, []string{"a"}},
		{"a table is emptied", `{"a":1}`, `{"a":{}}`, []string{"a"}},
	} {
		previous := &release.Summary{Revision: release.Revision{Number: 1}, Values: []byte(row.before)}
		got := revisionChange(previous, &release.Summary{Revision: release.Revision{Number: 2}, Values: []byte(row.after)})
		if !slices.Equal(got.ChangedValues, row.want) {
			t.Errorf("%s: got %q, want %q", row.situation, got.ChangedValues, row.want)
		}
	}
}

func TestHistoryHidesHelmsAccountOfAFailure(t *testing.T) {
	failed := &release.Summary{Revision: release.Revision{Number: 2, Status: "failed"}, Description: `invalid value "hunter2"`}
	if got := revisionChange(nil, failed); strings.Contains(got.Message, "hunter2") || got.Result != "failed" {
		t.Errorf("got %+v", got)
	}
}
