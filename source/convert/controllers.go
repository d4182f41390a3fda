package convert

import (
	"maps"
	"path"
	"regexp"
	"slices"

	"keelson.io/keelson/source/internal/kustomize"
)

// Applying Flux's or Argo CD's own manifests would undo the scaling to zero with which a switch starts.
var (
	controllerCharts = []string{"flux2", "flux-operator", "flux-instance", "argo-cd"}
	// controllerManifests matches their addresses, and a kustomization or Chart.yaml that names one of those charts.
	controllerManifests = regexp.MustCompile(`(?m)fluxcd/flux-manifests|fluxcd/flux2(\.git)?/+(manifests|releases)|` +
		`argoproj/argo-cd(\.git)?/\S*manifests|^ *-? *name: *["']?(argo-cd|flux2|flux-operator|flux-instance)["']? *$`)
)

// leavesOutController reports whether a chart or an address is Flux or Argo CD itself, and warns if so.
func (c *conversion) leavesOutController(o *object, chart string) bool {
	found := slices.Contains(controllerCharts, path.Base(chart)) || controllerManifests.MatchString(chart)
	if found {
		c.warn(o, "it is left out, as it would start Flux or Argo CD again", "uninstall that once Keelson has taken over")
	}
	return found
}

// holdsController reports whether a build draws in Flux or Argo CD itself.
func (b *deferredBuild) holdsController() bool {
	return slices.ContainsFunc(b.kustomization.Resources, controllerManifests.MatchString) ||
		slices.ContainsFunc(slices.Collect(maps.Keys(b.files)), func(name string) bool {
			return slices.Contains(kustomize.FileNames, path.Base(name)) && controllerManifests.Match(b.files[name])
		})
}
