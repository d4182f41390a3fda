package charts

import (
	"testing"

	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/api"
)

func TestWhichUnwantedResourcesAReleaseRetains(t *testing.T) {
	offer := release.Offer{Ref: configRef, From: object.Owner{Release: home.Key()}}
	fails := func(r *api.Release) { r.Status.State = api.Failed }
	for name, row := range map[string]struct {
		change        func(*api.Release)
		leaving, want bool
	}{
		"its deletion is under way": {change: func(r *api.Release) { r.Status.State = api.Waiting }},
		"it is held":                {change: func(r *api.Release) { r.Status.Held = []api.Hold{{ID: configRef.ID()}} }, want: true},
		"its hold has a yes": {change: func(r *api.Release) {
			r.Status.Held = []api.Hold{{ID: configRef.ID()}}
			r.Spec.Approved = []string{r.Status.Held[0].Approval()}
		}},
		"the release is suspended":         {change: func(r *api.Release) { r.Spec.Suspend = true }, want: true},
		"the upgrade is refused":           {change: fails, want: true},
		"a failed release is to be purged": {change: fails, leaving: true},
		"another release is suspended":     {change: func(r *api.Release) { r.Status.Target, r.Spec.Suspend = away, true }},
	} {
		record := &api.Release{}
		record.Status.Target = home
		row.change(record)
		if got := !releaseDeparture(api.View{Releases: []*api.Release{record}}, offer, row.leaving).goes; got != row.want {
			t.Errorf("%s: got %t, want %t", name, got, row.want)
		}
	}
}
