package preview

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/source/validate"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/inputs"
)

// collisions finds the objects of a chart that a file or another chart has too. It names one for each pair of owners.
func (s *survey) collisions(expansions map[*stated]expansion) (faults []snapshot.Fault) {
	charts := map[object.Ref]*stated{}
	// A chart that looks at the cluster, or lacks some values, may leave the object out there.
	unsure := func(o *stated) bool { e := expansions[o]; return e.LookedUp || e.Hidden || len(e.Lacking) > 0 }
	for _, chart := range s.objects {
		e, isChart := expansions[chart]
		if !isChart {
			continue
		}
		named := map[string]bool{}
		for _, ref := range exclusiveObjects(chart, e) {
			rival, other := s.rivalFor(ref, charts)
			if rival == nil {
				charts[ref] = chart
			} else if rival != chart && !named[other] {
				named[other] = true
				faults = append(faults, s.at(chart, snapshot.Fault{
					Cause:   fmt.Sprintf("the chart makes %s, which is also in %s", ref, other),
					Hint:    "rename it or remove it in one of the two",
					Warning: unsure(chart) || unsure(rival),
				}, "spec", "chart"))
			}
		}
	}
	return faults
}

// rivalFor finds a file's own statement of an object, or else the HelmChart that was first to make it, and says where that is.
func (s *survey) rivalFor(ref object.Ref, charts map[object.Ref]*stated) (rival *stated, where string) {
	// A file may state an object that bears a release's marks.
	if o := s.byRef[ref]; o != nil && !object.ReleaseOf(o.Annotations).IsRelease() {
		return o, s.name(o.source, o.file.Path)
	}
	if o := charts[ref]; o != nil {
		return o, "the chart of " + o.String()
	}
	return nil, ""
}

// exclusiveObjects are those that a release must have to itself: no hooks, nothing of crds/, and none with takeOwnership.
func exclusiveObjects(chart *stated, e expansion) (refs []object.Ref) {
	h := &api.HelmChart{}
	if json.Unmarshal(chart.JSON, h) != nil || h.Spec.TakeOwnership {
		return nil
	}
	h.Namespace = chart.Namespace
	target := inputs.TargetOf(h)
	for _, w := range e.Objects {
		if w.Name == "" || w.Annotations["helm.sh/hook"] != "" || !strings.Contains(w.Where, "/templates/") {
			continue
		}
		w.Namespace = cmp.Or(w.Namespace, target.Namespace)
		w.Namespace = validate.Namespace(snapshot.Object{APIVersion: w.APIVersion, Kind: w.Kind, Namespace: w.Namespace})
		refs = append(refs, w.Ref)
	}
	return refs
}
