package doctor

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/deploy/crds"
	"keelson.io/keelson/sync/api"
)

type schema struct {
	Open       bool              `json:"x-kubernetes-preserve-unknown-fields"`
	Properties map[string]schema `json:"properties"`
}

type definition struct {
	Spec struct {
		Versions []struct {
			Name   string
			Schema struct{ OpenAPIV3Schema schema }
		}
	}
}

func (d *definition) schemaOf(version string) schema {
	for _, v := range d.Spec.Versions {
		if v.Name == version {
			return v.Schema.OpenAPIV3Schema
		}
	}
	return schema{}
}

// lacking lists the fields of spec and status that want has and s would drop.
func (s schema) lacking(want schema) (fields []string) {
	for _, part := range []string{"spec", "status"} {
		has, ok := s.Properties[part]
		if has.Open || !ok && s.Open {
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(want.Properties[part].Properties)) {
			if _, ok := has.Properties[name]; !ok {
				fields = append(fields, part+"."+name)
			}
		}
		if want.Properties[part].Open {
			fields = append(fields, part+".*")
		}
	}
	return fields
}

func (e *checker) checkCRDs(ctx context.Context) ([]Finding, error) {
	var found []Finding
	for _, r := range []kube.Resource{api.Manifests, api.Releases, api.Sources, api.HelmCharts, api.HelmChartConfigs} {
		f, err := e.checkCRD(ctx, r)
		if err != nil {
			return found, err
		}
		if f.Message != "" {
			found = append(found, f)
		}
	}
	return found, nil
}

func (e *checker) checkCRD(ctx context.Context, r kube.Resource) (Finding, error) {
	name := r.Plural + "." + r.Group
	f := Finding{Severity: Problem, Subject: "CRD " + name}
	live, err := e.client.Get(ctx, kube.CRDs, "", name, kube.Whole)
	switch {
	case err != nil || live == nil && e.facts.IsEmpty():
		return f, err // Keelson installs them when it first runs.
	case live == nil:
		f.Message, f.Fix = "it is missing", "run keelson sync or start keelson run, which install it"
		return f, nil
	case live.DeletionTimestamp != nil:
		f.Message, f.Fix = "it is being deleted", "start keelson run, which lets the deletion end and installs it again; kubectl get "+
			name+" --all-namespaces lists what is left"
		return f, nil
	}
	var has, want definition
	text, err := fs.ReadFile(crds.Files, r.Plural+".yaml")
	if err != nil {
		return f, err
	}
	if err := yaml.Unmarshal(text, &want); err != nil {
		return f, err
	}
	if err := decode(live, &has); err != nil {
		return f, err
	}
	fields := has.schemaOf(r.Version).lacking(want.schemaOf(r.Version))
	if len(fields) == 0 {
		return f, nil
	}
	f.Message = "it is older than this Keelson, and drops " + strings.Join(fields, ", ")
	f.Fix = fmt.Sprintf("from Keelson's source, run kubectl apply --server-side --force-conflicts -f deploy/crds/%s.yaml", r.Plural)
	if r.Group == api.HelmCharts.Group {
		// Only a file that uses such a field fails, and that file says so.
		f.Severity = Warning
		if live.Labels["app.kubernetes.io/created-by"] != "keelson" {
			f.Fix = "upgrade k3s, which puts its own CRD back at each start; without k3s's Helm controller, " + f.Fix
		}
	}
	return f, nil
}
