package files

import (
	"cmp"
	"testing"
	"time"

	"keelson.io/keelson/source/snapshot"
)

func TestWhatAMissingControlFileWithholds(t *testing.T) {
	const overlay, policy = "overlay/kustomization.yaml", "keelson.yaml"
	with := func(control string, keptBack ...string) *snapshot.Snapshot {
		s := &snapshot.Snapshot{KeptBack: map[string][]string{control: keptBack}}
		for _, name := range keptBack {
			s.Files = append(s.Files, &snapshot.File{Path: name})
		}
		return s
	}
	type history = []*snapshot.Snapshot
	for name, row := range map[string]struct {
		history    history
		file, want string
	}{
		"the input goes before its kustomization": {history{with(overlay, "base/a.yaml"), with(overlay), {}}, "base/a.yaml", overlay},
		"the kustomization stays":                 {history{with(overlay, "base/a.yaml"), with(overlay)}, "base/a.yaml", ""},
		"a new file is in another folder":         {history{with(overlay), {}}, "other/new.yaml", ""},
		"a new file comes before keelson.yaml":    {history{with(policy), {}}, "prod/new.yaml", policy},
		"keelson.yaml returns":                    {history{with(policy), {}, with(policy)}, "prod/new.yaml", ""},
	} {
		c := controls{}
		for _, s := range row.history {
			c = c.next(s, time.Now())
		}
		if got := cmp.Or(c.missingFor(row.file), c.missingAbove(row.file)); got != row.want {
			t.Errorf("%s: got %q, want %q", name, got, row.want)
		}
	}
}
