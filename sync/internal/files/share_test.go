package files

import (
	"fmt"
	"testing"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/owners"
	"keelson.io/keelson/sync/internal/reconcile"
)

func TestTheShareFollowsWhatOthersWant(t *testing.T) {
	index := owners.NewIndex(func(object.Owner) {})
	c := NewCatalog(&reconcile.Deps{Owners: index}, []Source{{Name: "m", PruneRemoved: true}}, nil)
	src := c.sources["m"]
	src.snapshot = &snapshot.Snapshot{}
	var refs []object.Ref
	record := &api.Manifest{Status: api.ManifestStatus{Source: "m"}}
	for i := range 20 {
		refs = append(refs, object.Ref{Kind: "ConfigMap", Name: fmt.Sprint(i)})
		record.Status.Inventory = append(record.Status.Inventory, api.Entry{Ref: refs[i], Hash: "written"})
	}
	c.setRecord("m:removed.yaml", record)
	for _, taken := range []int{20, 0, 15, 5} {
		index.SetWanted(object.Owner{Release: kube.Key{Name: "app"}}, refs[:taken])
		if got := c.currentShare(src); got.dropped != 20-taken || got.total != 20 {
			t.Errorf("with %d wanted by a release: got %+v", taken, got)
		}
	}
}
