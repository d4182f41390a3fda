package fleet

import (
	"cmp"
	"encoding/json"
	"slices"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/redact"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/source/validate"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/inputs"
	"keelson.io/keelson/sync/preview"
)

// identity is the same for an object whichever file, chart or API version holds it.
type identity struct {
	object.Ref
	// owner tells a patch or a second statement of an object from the first.
	owner string
	// position, from 1, takes the place of a name that is encrypted, whose stand-in changes with each encryption.
	position int
}

// placed is an object that a file states or a chart yields.
type placed struct {
	object.Wanted
	// writtenNamespace is the one in the file, which may be empty.
	writtenNamespace string
	path             string
	secrets          []string
	// helmChart is nil for a file's own object.
	helmChart *placed
}

func (p *placed) isPatch() bool { return p.Annotations[api.PatchAnnotation] == "true" }

// releaseNamespace is for a HelmChart.
func (p *placed) releaseNamespace() string {
	h := &api.HelmChart{}
	_ = json.Unmarshal(p.JSON, h) // A spec that doesn't decode is among the findings.
	h.Namespace = p.Namespace
	return inputs.TargetOf(h).Namespace
}

// inventory is all the objects of an outcome.
type inventory struct {
	objects map[identity]*placed
	order   []identity
	charts  map[kube.Key]*preview.RenderedChart
	// secrets has those that each chart was given.
	secrets map[kube.Key][]string
}

func inventoryOf(o *outcome) *inventory {
	v := &inventory{objects: map[identity]*placed{}, charts: map[kube.Key]*preview.RenderedChart{}, secrets: map[kube.Key][]string{}}
	configSecrets := map[kube.Key][]string{}
	for _, file := range o.Files {
		for _, stated := range file.Objects {
			ref := object.Ref{Group: kube.GroupOf(stated.APIVersion), Kind: stated.Kind, Namespace: validate.Namespace(stated), Name: stated.Name}
			v.add(file.Path, &placed{
				Wanted:           object.Wanted{Ref: ref, Annotations: stated.Annotations, JSON: stated.JSON},
				writtenNamespace: stated.Namespace, path: file.Path, secrets: file.Secrets,
			})
			if ref.Is(api.HelmChartConfigs) {
				key := api.ChartOf(ref.Key(), stated.Annotations)
				configSecrets[key] = append(configSecrets[key], file.Secrets...)
			}
		}
	}
	for i := range o.Charts {
		v.addChart(&o.Charts[i], configSecrets[o.Charts[i].HelmChart])
	}
	return v
}

func (v *inventory) add(owner string, p *placed) {
	id := identity{Ref: p.Ref}
	if snapshot.HoldsStandIn(p.Namespace+"/"+p.Name) && !api.IsHelmKind(p.Ref) {
		id = identity{Ref: object.Ref{Group: p.Group, Kind: p.Kind}, owner: owner, position: 1}
		for v.objects[id] != nil {
			id.position++
		}
	}
	if v.objects[id] != nil || p.isPatch() {
		id.owner = owner
	}
	if v.objects[id] == nil {
		v.objects[id], v.order = p, append(v.order, id)
	}
}

func (v *inventory) addChart(rendered *preview.RenderedChart, configSecrets []string) {
	helmChart := v.helmChart(rendered.HelmChart)
	namespace, secrets := helmChart.releaseNamespace(), slices.Concat(rendered.Secrets, helmChart.secrets, configSecrets)
	v.charts[rendered.HelmChart], v.secrets[rendered.HelmChart] = rendered, secrets
	for _, w := range rendered.Objects {
		w.Namespace = validate.Namespace(snapshot.Object{APIVersion: w.APIVersion, Kind: w.Kind, Namespace: cmp.Or(w.Namespace, namespace)})
		v.add(helmChart.String(), &placed{Wanted: w, writtenNamespace: w.Namespace, path: helmChart.path, secrets: secrets, helmChart: helmChart})
	}
}

func (v *inventory) helmChart(key kube.Key) *placed {
	return v.objects[identity{Ref: object.RefOf(api.HelmCharts, key)}]
}

// failed reports whether a HelmChart is there and its objects are not known.
func (v *inventory) failed(helmChart *placed) bool {
	return helmChart != nil && v.charts[helmChart.Key()] != nil && v.charts[helmChart.Key()].Err != nil
}

// explain says why a chart failed.
func (v *inventory) explain(key kube.Key) string {
	return redact.New(v.secrets[key]...).Message(v.charts[key].Err.Error())
}
