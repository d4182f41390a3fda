package doctor

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"strings"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/status"
)

func (e *checker) checkOtherControllers(ctx context.Context) ([]Finding, error) {
	var found []Finding
	for _, look := range []func(context.Context) ([]Finding, error){e.foreignClaims, e.k3sJobs, e.fluxReleases} {
		more, err := look(ctx)
		found = append(found, more...)
		if err != nil {
			return found, err
		}
	}
	for _, o := range e.owners() {
		for _, d := range o.Drift {
			if isContested(d) {
				found = append(found, Finding{Severity: Problem, Subject: o.subject, Message: d.String(),
					Fix: "stop the other controller, or add the field to the object's keelson.io/ignore-fields annotation in " + o.place})
			}
		}
	}
	return found, nil
}

func isContested(drift status.Remark) bool { return strings.Contains(drift.Message, "keeps undoing") }

// foreignClaims finds HelmCharts of our files that another controller installs.
func (e *checker) foreignClaims(ctx context.Context) ([]Finding, error) {
	charts, err := e.listIfServed(ctx, api.HelmCharts.Group, api.HelmCharts.Kind, kube.MetadataOnly)
	var found []Finding
	for _, chart := range charts {
		claim := chart.Annotations[api.ClaimAnnotation]
		if owner := object.OwnerOf(chart); owner.Instance == e.Instance && claim != "" && claim != e.Instance {
			fix := "to have Keelson install it, run " + command("adopt", chart.Namespace+"/"+chart.Name)
			if claim != api.K3sClaim {
				fix = fmt.Sprintf("to have this Keelson install it, take the annotation %s out of the file, "+
					"and run kubectl --namespace %s annotate helmchart %s --overwrite %s=%s",
					api.ClaimAnnotation, chart.Namespace, chart.Name, api.ClaimAnnotation, e.Instance)
			}
			found = append(found, Finding{
				Severity: Warning,
				Subject:  fmt.Sprintf("HelmChart %s/%s (%s)", chart.Namespace, chart.Name, owner.File),
				Message:  fmt.Sprintf("it is claimed by %s, so Keelson leaves its release alone", claim),
				Fix:      fix,
			})
		}
	}
	return found, err
}

// k3sJobs finds a k3s that is too old to heed our claim, by the Jobs that it
// has made since we took a chart on.
func (e *checker) k3sJobs(ctx context.Context) ([]Finding, error) {
	if len(e.facts.View.Releases) == 0 {
		return nil, nil
	}
	const chartLabel = "helmcharts.helm.cattle.io/chart"
	jobs, err := e.client.List(ctx, kube.Selection{
		Resource: kube.Jobs,
		Labels:   chartLabel + ",objectset.rio.cattle.io/hash",
		Detail:   kube.MetadataOnly,
	})
	var found []Finding
	for _, job := range jobs {
		for _, r := range e.facts.View.Releases {
			if r.Status.HelmChart == job.Namespace+"/"+job.Labels[chartLabel] && !job.CreationTimestamp.Before(&r.CreationTimestamp) &&
				job.DeletionTimestamp == nil {
				found = append(found, Finding{
					Severity: Problem,
					Subject:  "HelmChart " + r.Status.HelmChart,
					Message:  fmt.Sprintf("k3s's Helm controller works on it too, with Job %s, although Keelson has claimed it", job.Name),
					Fix: fmt.Sprintf("upgrade k3s or start it with --disable-helm-controller, "+
						"then run kubectl --namespace %s delete job %s", job.Namespace, job.Name),
				})
			}
		}
	}
	return found, err
}

func (e *checker) fluxReleases(ctx context.Context) ([]Finding, error) {
	all, err := e.listIfServed(ctx, "helm.toolkit.fluxcd.io", "HelmRelease", kube.Whole)
	var found []Finding
	for _, o := range all {
		var flux struct {
			Spec struct {
				ReleaseName, TargetNamespace string
				Suspend                      bool
			}
		}
		if decode(o, &flux) != nil || flux.Spec.Suspend {
			continue
		}
		spec := flux.Spec
		key := kube.Key{
			Namespace: cmp.Or(spec.TargetNamespace, o.Namespace),
			Name:      cmp.Or(spec.ReleaseName, strings.TrimPrefix(spec.TargetNamespace+"-"+o.Name, "-")),
		}
		for _, r := range e.facts.View.Releases {
			if r.Status.Target.Key() == key {
				found = append(found, Finding{
					Severity: Problem,
					Subject:  "HelmChart " + r.Status.HelmChart,
					Message:  fmt.Sprintf("Flux's HelmRelease %s/%s manages release %s too", o.Namespace, o.Name, key),
					Fix: fmt.Sprintf("stop one of the two: flux --namespace %s suspend helmrelease %s, or %s", o.Namespace, o.Name,
						command("suspend", r.Status.HelmChart)),
				})
			}
		}
	}
	return found, err
}

// checkK3s goes by k3s's own records, each of which names the file that it applies.
func (e *checker) checkK3s(ctx context.Context) ([]Finding, error) {
	addons, err := e.listIfServed(ctx, "k3s.cattle.io", "Addon", kube.Whole)
	if len(addons) == 0 {
		return nil, err
	}
	ours := e.appliedPaths()
	var directories []string
	shared := map[string][]string{}
	for _, o := range addons {
		var addon struct{ Spec struct{ Source string } }
		if decode(o, &addon) != nil {
			continue
		}
		if directory, ok := ours[path.Clean(addon.Spec.Source)]; ok {
			if shared[directory] == nil {
				directories = append(directories, directory)
			}
			shared[directory] = append(shared[directory], addon.Spec.Source+" is Addon "+o.Name)
		}
	}
	var found []Finding
	for _, directory := range directories {
		found = append(found, Finding{
			Severity: Problem,
			Subject:  directory,
			Details:  shared[directory],
			Message:  "k3s applies files of this directory too, so the two undo each other's work",
			Fix: "move your files to a directory of Keelson's own, and point --manifests-dir at it; " +
				"if k3s no longer reads this one, run kubectl --namespace kube-system delete addon NAME for each",
		})
	}
	return found, nil
}

// appliedPaths maps each file that Keelson applies, or is about to, to its directory.
func (e *checker) appliedPaths() map[string]string {
	paths := map[string]string{}
	for _, m := range e.facts.View.Manifests {
		if s := &m.Status; s.State != api.Skipped && s.State != api.Orphaned {
			paths[path.Join(s.Location, s.Path)] = s.Location
		}
	}
	for _, d := range e.directories {
		for _, f := range d.files {
			paths[path.Join(d.Path, f.Path)] = d.Path
		}
	}
	return paths
}
