package leave

import (
	"context"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/undo"
	"keelson.io/keelson/sync/api"
)

// recordKinds has the sources last, as their records name the rollouts' ConfigMaps.
var recordKinds = []kube.Resource{api.Manifests, api.Releases, api.Sources}

func (r *removal) records(resource kube.Resource) kube.Selection {
	return kube.Selection{Resource: resource, Labels: object.InstanceLabel + "=" + r.Instance}
}

// removeState deletes the records, and what the instance keeps in the system namespace.
func (r *removal) removeState(ctx context.Context) error {
	if err := r.removeRollouts(ctx); err != nil {
		return err
	}
	for _, shared := range []struct {
		resource kube.Resource
		suffix   string
	}{{kube.Leases, ""}, {kube.Secrets, "-chart-server"}, {kube.ConfigMaps, "-notified"}} {
		if err := r.deleteNamed(ctx, shared.resource, r.Namespace, r.Instance+shared.suffix); err != nil {
			return err
		}
	}
	copies := undo.Store{Options: undo.Options{Namespace: r.Namespace, Instance: r.Instance}}.Selection()
	if err := r.deleteSelected(ctx, copies, "the Secrets with copies of deleted objects"); err != nil {
		return err
	}
	for _, resource := range recordKinds {
		if err := r.deleteSelected(ctx, r.records(resource), "the "+resource.Kind+" records"); err != nil {
			return err
		}
	}
	return nil
}

func (r *removal) removeRollouts(ctx context.Context) error {
	made := kube.Selection{Resource: kube.ConfigMaps, Namespace: r.Namespace, Labels: "app.kubernetes.io/created-by=keelson"}
	configMaps, err := r.list(ctx, made)
	if err != nil {
		return err
	}
	sources, err := r.list(ctx, r.records(api.Sources))
	names := map[string]bool{}
	for _, o := range sources {
		var source api.Source
		if err := o.Into(&source); err != nil {
			return err
		}
		names[api.RolloutName(r.Instance, source.Status.Name)] = true
	}
	for _, o := range configMaps {
		if names[o.Name] {
			if err := r.deleteNamed(ctx, kube.ConfigMaps, r.Namespace, o.Name); err != nil {
				return err
			}
		}
	}
	return err
}

// removeCRDs leaves those of HelmChart and HelmChartConfig, whose objects are the user's.
func (r *removal) removeCRDs(ctx context.Context) error {
	for _, resource := range recordKinds {
		notOurs := object.InstanceLabel + "!=" + r.Instance
		others, err := r.list(ctx, kube.Selection{Resource: resource, Labels: notOurs, Detail: kube.MetadataOnly})
		if err != nil {
			return err
		}
		if len(others) > 0 {
			r.Say("note: Keelson's CRDs stay, as the instance " + others[0].Labels[object.InstanceLabel] + " has records")
			return nil
		}
	}
	for _, resource := range recordKinds {
		if err := r.deleteNamed(ctx, kube.CRDs, "", resource.Plural+"."+resource.Group); err != nil {
			return err
		}
	}
	return nil
}
