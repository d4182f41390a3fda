package rollback

import (
	"fmt"
	"strings"
	"testing"

	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/api"
)

func TestChoose(t *testing.T) {
	earlier := release.History{{Number: 1, Status: "superseded"}, {Number: 2, Status: "superseded"}, {Number: 3, Status: "failed"}}
	deployed, pending := release.Revision{Number: 4, Status: "deployed"}, release.Revision{Number: 4, Status: "pending-upgrade", Inputs: "x"}
	unchecked := api.ReleaseStatus{Revision: 4, Contents: release.State{ReadyCheck: &release.ReadyCheck{Fallback: 1}}}
	suspended := api.ReleaseStatus{Report: api.Report{State: api.Suspended}}
	for _, row := range []struct {
		situation  string
		newest     release.Revision
		status     api.ReleaseStatus
		asked      int
		neverReady int
		want       string
	}{
		{situation: "a failed revision is skipped", newest: deployed, want: "to 2"},
		{situation: "one that was never ready is skipped", newest: deployed, status: unchecked, want: "to 1"},
		{situation: "an older one that was never ready is skipped", newest: deployed, neverReady: 2, want: "to 1"},
		{situation: "a failed revision can be named", newest: deployed, asked: 3, want: "to 3"},
		{situation: "the newest is named", newest: deployed, asked: 4, want: "is the newest"},
		{situation: "an upgrade is under way", newest: pending, want: "is still pending-upgrade"},
		{situation: "an upgrade was suspended", newest: pending, status: suspended, want: "to 2"},
	} {
		read := func(revision int) (*release.Summary, error) {
			if revision == row.neverReady {
				return &release.Summary{State: unchecked.Contents}, nil
			}
			return &release.Summary{}, nil
		}
		to, err := choose(append(earlier[:3:3], row.newest), &api.Release{Status: row.status}, row.asked, read)
		if got := fmt.Sprint("to ", to, " ", err); !strings.Contains(got, row.want) {
			t.Errorf("%s: got %q, want %q", row.situation, got, row.want)
		}
	}
}
