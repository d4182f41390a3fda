package screen

import (
	"testing"

	"keelson.io/keelson/sync/fleet"
)

func TestFleetSummaryJoinsClustersAndAChartsObjects(t *testing.T) {
	on := func(cluster string, e fleet.Edit) fleet.Change {
		return fleet.Change{Edit: e, Clusters: []string{cluster}}
	}
	wantSummary(t, FleetOutline([]fleet.Change{
		on("a", fleet.Edit{Action: fleet.Changed, Path: "own.yaml", Object: "ConfigMap/own", Detail: "--- before\n+a\n"}),
		on("b", fleet.Edit{Action: fleet.Changed, Path: "own.yaml", Object: "ConfigMap/own", Detail: "--- before\n+b\n"}),
		on("a", fleet.Edit{Action: fleet.Added, Path: "web.yaml", HelmChart: "x/web", Object: "Service/x/web", Detail: "--- before\n"}),
		on("a", fleet.Edit{Action: fleet.Added, Path: "web.yaml", HelmChart: "x/web", Object: "Secret/x/web", Detail: "--- before\n"}),
		on("a", fleet.Edit{Action: fleet.Removed, Path: "web.yaml", HelmChart: "x/web", Object: "Namespace/y", Held: "data"}),
		on("b", fleet.Edit{Action: fleet.Broken, Path: "z.yaml", Detail: "z.yaml:1: unset"}),
	}), `
Broken z.yaml on b
  z.yaml:1: unset
Removed Namespace/y of HelmChart x/web in web.yaml on a
  held for approval: data
Changed ConfigMap/own in own.yaml on a, b
Added 2 objects of HelmChart x/web in web.yaml on a
6 changes on 2 clusters, 1 broken, 1 held
`)
}
