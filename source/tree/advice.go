package tree

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"keelson.io/keelson/source/internal/document"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/source/targets"
)

// maxExamples bounds the files that one warning names.
const maxExamples = 3

// adviser explains the files of a pass that yield no objects.
type adviser struct {
	*pass
	units map[string]*unit
	// inputs are the files that were read for another.
	inputs map[string]bool
}

// advice gives the warnings of Options.Advise.
func (p *pass) advice(units []unit) (warnings []snapshot.Fault) {
	a := adviser{pass: p, units: make(map[string]*unit, len(units)), inputs: valuesInputs(units)}
	for i := range units {
		a.units[units[i].path] = &units[i]
	}
	paths := sortedPaths(p.Entries)
	warnings = a.hiddenByRoot(paths)
	if p.config != nil {
		warnings = append(warnings, p.config.Advice(paths, p.options.ClusterName)...)
	}
	if reasons, nothing := a.whyNothing(paths); nothing && len(p.Unknown) == 0 {
		return append(warnings, snapshot.Fault{File: ".", Cause: "the source yields no objects, as " + reasons, Warning: true,
			Hint: "check that this is the folder with the manifests"})
	}
	picked := p.view.Targets(paths)
	for _, target := range slices.Sorted(maps.Keys(picked)) {
		used := slices.ContainsFunc(picked[target], func(name string) bool { return a.inputs[name] || a.holdsVariables(name) })
		if reasons, nothing := a.whyNothing(picked[target]); nothing && !used && len(picked[target]) > 0 {
			warnings = append(warnings, snapshot.Fault{File: target, Cause: "the target yields no objects, as " + reasons, Warning: true,
				Hint: "check its path in " + targets.FileName})
		}
	}
	return warnings
}

func (a adviser) holdsVariables(name string) bool { return a.next.controls[name].data != nil }

func (a adviser) isIgnored(name string) bool {
	return a.layout.skipped[name] || a.next.ignore.matches(name, false)
}

// hiddenByRoot counts the manifests that a kustomization at the root keeps from being applied.
func (a adviser) hiddenByRoot(paths []string) []snapshot.Fault {
	root := a.units[a.layout.kustomizations["."]]
	if root == nil || root.outcome == nil || root.outcome.file.State != snapshot.Parsed || a.options.Overlay != "" {
		return nil
	}
	var names []string
	for _, name := range paths {
		u := a.units[name]
		if u == nil || !u.kustomizeInput || a.inputs[name] || a.holdsVariables(name) || a.isIgnored(name) || within(name, a.layout.charts) {
			continue
		}
		data, _ := a.read(a.find(name)) // What can't be read is not known to be a manifest.
		if text, fault := document.Decode(data); isKustomization(name) || fault == nil && document.HasKind(text) {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return []snapshot.Fault{{
		File: root.path, Warning: true,
		Cause: "only what this kustomization names is applied, so it hides " + counted(names),
		Hint:  "add them to its resources, or list them in " + ignoreFile,
	}}
}

// counted is such as "4 files (a, b, c, ...)".
func counted(names []string) string {
	if len(names) == 1 {
		return "1 file (" + names[0] + ")"
	}
	examples := strings.Join(names[:min(len(names), maxExamples)], ", ")
	if len(names) > maxExamples {
		examples += ", ..."
	}
	return fmt.Sprintf("%d files (%s)", len(names), examples)
}

// whyNothing gives the reasons if none of the files yields an object, or a fault that says why not.
func (a adviser) whyNothing(paths []string) (reasons string, nothing bool) {
	yields := func(name string) bool {
		u := a.units[name]
		return u != nil && u.outcome != nil && (len(u.outcome.file.Objects) > 0 || u.outcome.file.HidesObjects())
	}
	if slices.ContainsFunc(paths, yields) {
		return "", false
	}
	byReason := map[string][]string{}
	for _, name := range paths {
		if reason := a.reason(name); reason != "" {
			byReason[reason] = append(byReason[reason], name)
		}
	}
	if len(byReason) == 0 {
		return "it has no files", true
	}
	var parts []string
	for _, reason := range slices.Sorted(maps.Keys(byReason)) {
		parts = append(parts, counted(byReason[reason])+" "+reason)
	}
	return "it has only " + strings.Join(parts, " and "), true
}

// reason says why a file yields no objects. It is empty for one that nobody would expect to.
func (a adviser) reason(name string) string {
	switch u := a.units[name]; {
	case hidden(name) && !IsManifest(name), a.config != nil && name == targets.FileName:
		return ""
	case hidden(name):
		return "with a name or folder that starts with a dot"
	case within(name, a.layout.charts):
		return "of a Helm chart, which only a HelmChart installs"
	case u == nil:
		return "not named .yaml, .yml or .json"
	case u.state == snapshot.Untargeted:
		return "meant for other clusters"
	case u.state == snapshot.Disabled:
		return "turned off by --disable"
	case a.isIgnored(name):
		return "left out by " + ignoreFile + " or a .skip file"
	case u.kustomizeInput:
		return "left to a kustomization"
	}
	return "with no Kubernetes object"
}
