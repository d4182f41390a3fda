package release

import (
	"encoding/json"
	"slices"

	helm "helm.sh/helm/v3/pkg/release"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
)

// Objects parses, with no cluster, the chart's crds/, its manifest, and its
// hooks but for tests. Namespaces are as the templates wrote them.
func (r *Rendered) Objects() ([]object.Wanted, error) {
	type text struct{ where, yaml string }
	texts := []text{{r.Chart.Name + "/crds", joinDocuments(r.CRDs)}, {"", r.Manifest}}
	var hooks []*helm.Hook
	if len(r.Hooks) > 0 {
		if err := json.Unmarshal(r.Hooks, &hooks); err != nil {
			return nil, err
		}
	}
	for _, hook := range hooks {
		if !slices.Equal(hook.Events, []helm.HookEvent{helm.HookTest}) {
			texts = append(texts, text{hook.Path, hook.Manifest})
		}
	}
	var objects []object.Wanted
	for _, t := range texts {
		for _, doc := range splitDocuments(t.yaml) {
			parts, err := parser{converted: r.JSON}.document(doc, "", t.where)
			if err != nil {
				return nil, err
			}
			for _, p := range parts {
				p.Group = kube.GroupOf(p.APIVersion)
				objects = append(objects, p.Wanted)
			}
		}
	}
	return objects, nil
}
