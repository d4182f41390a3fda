package preview

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/source/snapshot"
)

// foreignKinds do nothing without Flux's or Argo CD's controllers.
var foreignKinds = map[string]string{
	"HelmRelease.helm.toolkit.fluxcd.io":        "Flux",
	"Kustomization.kustomize.toolkit.fluxcd.io": "Flux",
	"Application.argoproj.io":                   "Argo CD",
	"ApplicationSet.argoproj.io":                "Argo CD",
}

var fluxVariable = regexp.MustCompile(`\$\{[A-Z][A-Z0-9_]*(:?=[^}]*)?\}`)

// foreignFaults warns of what a Flux or Argo CD repository has, and Keelson would apply as it is.
func (s *survey) foreignFaults() (faults []snapshot.Fault) {
	for _, o := range s.objects {
		if tool := foreignKinds[o.Kind+"."+o.Group]; tool != "" {
			faults = append(faults, s.at(o, snapshot.Fault{
				Warning: true,
				Cause:   "this " + o.Kind + " does nothing unless " + tool + " runs in the cluster",
				Hint:    "to have Keelson do its work, use keelson convert",
			}, "kind"))
			continue
		}
		var tree any
		if o.Is(kube.Secrets) || o.Is(kube.CRDs) || !fluxVariable.Match(o.JSON) || json.Unmarshal(o.JSON, &tree) != nil {
			continue
		}
		if found, keys := unfilledVariable(tree, nil); found != "" {
			faults = append(faults, s.at(o, snapshot.Fault{
				Warning: true,
				Cause:   found + " is applied as written",
				Hint:    "use keelson convert, or write $(vars.NAME) and set it in keelson.yaml",
			}, keys...))
		}
	}
	return faults
}

// unfilledVariable finds a ${NAME} where no shell or program is likely to read it:
// in a single word that is not part of a command, a container's environment or a ConfigMap.
func unfilledVariable(value any, keys []string) (string, []string) {
	switch v := value.(type) {
	case string:
		if !strings.ContainsAny(v, " \n") {
			return fluxVariable.FindString(v), keys
		}
	case []any:
		for _, item := range v {
			if found, at := unfilledVariable(item, keys); found != "" {
				return found, at
			}
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			if slices.Contains([]string{"command", "args", "script", "env", "data"}, key) {
				continue
			}
			if found, at := unfilledVariable(v[key], append(slices.Clip(keys), key)); found != "" {
				return found, at
			}
		}
	}
	return "", nil
}
