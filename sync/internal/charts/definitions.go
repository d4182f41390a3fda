package charts

import (
	"context"
	"encoding/json"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/sync/api"
)

// definition is what the loop needs of the CRDs of k3s's kinds.
type definition struct {
	// ours says that Keelson installed the CRD.
	ours bool
	// fields are those that the schema keeps under spec; nil if it keeps all.
	fields        map[string]json.RawMessage
	hasConditions bool
}

type schemaNode struct {
	Open       bool                       `json:"x-kubernetes-preserve-unknown-fields"`
	Properties map[string]json.RawMessage `json:"properties"`
}

type definitions struct{ chart, config *kube.Cache[*definition] }

func crdKey(r kube.Resource) kube.Key { return kube.Key{Name: r.Plural + "." + r.Group} }

func watchDefinitions(ctx context.Context, client *kube.Client, changed func()) definitions {
	watch := func(r kube.Resource) *kube.Cache[*definition] {
		selection := kube.Selection{Resource: kube.CRDs, Fields: "metadata.name=" + crdKey(r).Name}
		return kube.NewCache(ctx, client, selection, decodeDefinition, func(kube.Change[*definition]) { changed() })
	}
	return definitions{chart: watch(api.HelmCharts), config: watch(api.HelmChartConfigs)}
}

func decodeDefinition(o *kube.Object) (*definition, bool) {
	var crd struct {
		Spec struct {
			Versions []struct {
				Name         string
				Subresources struct{ Status *struct{} }
				Schema       struct {
					OpenAPIV3Schema struct {
						Properties struct{ Spec, Status schemaNode }
					}
				}
			}
		}
	}
	d := &definition{ours: o.Labels["app.kubernetes.io/created-by"] == "keelson"}
	_ = json.Unmarshal(o.JSON, &crd) // The API server has checked the CRD's shape.
	for _, v := range crd.Spec.Versions {
		if schema := v.Schema.OpenAPIV3Schema.Properties; v.Name == api.HelmCharts.Version {
			if !schema.Spec.Open {
				d.fields = schema.Spec.Properties
			}
			d.hasConditions = v.Subresources.Status != nil && (schema.Status.Open || schema.Status.Properties["conditions"] != nil)
		}
	}
	return d, true
}

func (d definitions) of(r kube.Resource) *definition {
	cache := d.chart
	if r == api.HelmChartConfigs {
		cache = d.config
	}
	if found, ok := cache.Get(crdKey(r)); ok {
		return found
	}
	return &definition{}
}
