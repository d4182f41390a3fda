package fleet

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/redact"
	"keelson.io/keelson/source/chart"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/files"
)

// objectDiff compares what a cluster gets from two commits.
type objectDiff struct {
	before, after *outcome
	old, next     *inventory
	// files are those of after.
	files map[string]snapshot.File
	// holds has the reason to hold any prune of a file, by the file's state.
	holds map[snapshot.State]string
}

func objectEdits(before, after *outcome, known descriptions) ([]Edit, error) {
	d := &objectDiff{before: before, after: after, old: inventoryOf(before), next: inventoryOf(after), files: byPath(after.Snapshot)}
	d.holds = map[snapshot.State]string{}
	gone := slices.DeleteFunc(slices.Clone(d.old.order), func(id identity) bool { return d.next.objects[id] != nil })
	var edits []Edit
	// touched has the HelmCharts whose inputs have changed. A key with no name stands for a Secret of that namespace.
	touched := map[kube.Key]bool{}
	for _, id := range slices.Concat(d.next.order, gone) {
		a, b := d.old.objects[id], d.next.objects[id]
		edit, differs := d.classify(a, b)
		if !differs {
			continue
		}
		if err := known.describe(&edit, a, b); err != nil {
			return nil, fmt.Errorf("%s: %w", edit.Path, err)
		}
		edits = append(edits, edit)
		if api.IsHelmKind(id.Ref) {
			touched[api.ChartOf(id.Key(), cmp.Or(b, a).Annotations)] = true
		} else if id.Is(kube.Secrets) {
			touched[kube.Key{Namespace: id.Namespace}] = true
		}
	}
	return slices.Concat(edits, d.lostValues(), d.unrendered(touched)), nil
}

// classify says what becomes of an object, of which one version may be nil.
func (d *objectDiff) classify(a, b *placed) (edit Edit, differs bool) {
	switch {
	case b == nil && a.helmChart == nil && d.files[a.path].State == snapshot.Skipped:
		return Edit{Action: Removed, Kept: "its file is skipped or hidden from now on, so edits to it will do nothing"}, true
	case b == nil:
		return d.removal(a), !d.stays(a)
	case a == nil:
		return Edit{Action: Added}, !d.old.failed(b.helmChart)
	case bytes.Equal(a.JSON, b.JSON):
		return Edit{}, false
	}
	edit = Edit{Action: Changed}
	if !d.isApproved(b.Ref, b.helmChart) {
		edit.Held = object.ForeseeUpdate(&a.Wanted, &b.Wanted)
	}
	if b.Is(api.HelmCharts) && !b.isPatch() {
		from, to := a.releaseNamespace(), b.releaseNamespace()
		if from != to && !d.isApproved(object.Ref{Kind: "Release", Namespace: from, Name: a.Name}, b) {
			edit.Held = "the release must be uninstalled from namespace " + from + " to move to " + to
		}
	}
	return edit, true
}

// stays reports whether an object that is no longer stated is in a file or a chart that can't be read.
func (d *objectDiff) stays(a *placed) bool {
	if a.helmChart != nil && d.next.helmChart(a.helmChart.Key()) != nil {
		return d.next.failed(a.helmChart)
	}
	state := d.files[a.path].State
	return state == snapshot.Broken || state == snapshot.Skipped || state == snapshot.Building || d.after.Hides(a.path)
}

func (d *objectDiff) removal(a *placed) Edit {
	if a.helmChart != nil {
		return d.removalFromRelease(a)
	}
	edit, state := Edit{Action: Removed}, d.files[a.path].State
	if state == snapshot.Untargeted {
		edit.Action = Untargeted
	}
	if a.isPatch() {
		edit.Kept = "the file only patched it"
		return edit
	}
	edit.Kept, edit.Held = object.ForeseeDeletion(&a.Wanted, false, d.holdOfFile(state))
	if d.isApproved(a.Ref, nil) {
		edit.Held = ""
	}
	return edit
}

func (d *objectDiff) removalFromRelease(a *placed) Edit {
	edit, helmChart := Edit{Action: Removed}, d.next.helmChart(a.helmChart.Key())
	if helmChart == nil {
		helmChart = a.helmChart
		whole := d.removal(helmChart)
		edit.Action = whole.Action
		if whole.Kept != "" || helmChart.Annotations[api.KeepReleaseAnnotation] == "true" {
			edit.Kept = "its release stays"
			return edit
		}
	}
	switch {
	case a.Annotations["helm.sh/hook"] != "":
		edit.Kept = "it is a hook, which only its own delete policy removes"
	case !strings.Contains(a.Where, "/templates/"):
		edit.Kept = "it is in the chart's crds/"
	default:
		edit.Kept, edit.Held = object.ForeseeDeletion(&a.Wanted, true, "")
	}
	if d.isApproved(a.Ref, helmChart) {
		edit.Held = ""
	}
	return edit
}

// isApproved looks for a standing yes in keelson.yaml, and on the object's HelmChart if it has one.
func (d *objectDiff) isApproved(ref object.Ref, helmChart *placed) bool {
	return ref.MatchesAny(d.after.Approved) || helmChart != nil && helmChart.Annotations[object.AllowDeleteAnnotation] == "true"
}

func (d *objectDiff) holdOfFile(state snapshot.State) string {
	if hold, known := d.holds[state]; known {
		return hold
	}
	var stated, dropped []object.Ref
	gone := map[string]bool{}
	for id, a := range d.old.objects {
		if a.helmChart != nil {
			continue
		}
		stated = append(stated, a.Ref)
		now := d.files[a.path].State
		if d.next.objects[id] == nil && (now == "" || now == snapshot.Parsed) {
			dropped = append(dropped, a.Ref)
		}
		if now == "" {
			gone[a.path] = true
		}
	}
	d.holds[state] = files.ForeseeHold(state, stated, dropped, len(gone), len(d.after.Files))
	return d.holds[state]
}

// lostValues names the HelmCharts that still need a values Secret which the commit deletes.
// One commit alone can't tell that from a Secret that gets to the cluster some other way.
func (d *objectDiff) lostValues() (edits []Edit) {
	for _, now := range d.after.Charts {
		for _, secret := range now.Lacking {
			id := identity{Ref: object.RefOf(kube.Secrets, kube.Key{Namespace: now.HelmChart.Namespace, Name: secret.Name})}
			was := d.old.objects[id]
			if secret.IgnoreUpdates || was == nil || d.next.objects[id] != nil || d.stays(was) || d.removal(was).Kept != "" {
				continue
			}
			fault := snapshot.Fault{
				File:  now.File,
				Cause: fmt.Sprintf("HelmChart %s takes values from Secret %s, which this change deletes", now.HelmChart, secret.Name),
				Hint:  `take it out of valuesSecrets, or first mark it keelson.io/prune: "false" if something else is to keep it`,
			}
			edits = append(edits, Edit{Action: Broken, Path: now.File, Detail: fault.Error()})
		}
	}
	return edits
}

// unrendered names the charts that may have changed and that can't be compared.
func (d *objectDiff) unrendered(touched map[kube.Key]bool) (edits []Edit) {
	for _, now := range d.after.Charts {
		was := d.old.charts[now.HelmChart]
		same := was != nil && was.Chart == now.Chart && (was.Err == nil) == (now.Err == nil)
		if same && !touched[now.HelmChart] && !touched[kube.Key{Namespace: now.HelmChart.Namespace}] {
			continue
		}
		edit := Edit{Action: Unrendered, Path: now.File, Object: "HelmChart/" + now.HelmChart.String()}
		switch {
		case errors.Is(now.Err, chart.ErrNotCached):
			edit.Detail = "its chart was not fetched"
		case now.Err != nil:
			edit.Detail = d.next.explain(now.HelmChart)
		case was != nil && was.Err != nil:
			edit.Detail = "in the earlier commit: " + d.old.explain(now.HelmChart)
		default:
			continue
		}
		edits = append(edits, edit)
	}
	for _, was := range d.before.Charts {
		if was.Err != nil && d.next.charts[was.HelmChart] == nil && !d.stays(d.old.helmChart(was.HelmChart)) {
			edits = append(edits, Edit{Action: Unrendered, Path: was.File, Object: "HelmChart/" + was.HelmChart.String(),
				Detail: "what its uninstall deletes is not known: " + d.old.explain(was.HelmChart)})
		}
	}
	return edits
}

// descriptions keeps diffs, as clusters that differ in one file share the objects of the others.
type descriptions map[describedPair]string

// describedPair knows two objects by the addresses of their JSON, which is never changed.
type describedPair struct {
	sides   [2]*byte
	secrets string
}

// describe names an edit's object and gives its diff.
func (known descriptions) describe(edit *Edit, a, b *placed) (err error) {
	var secrets []string
	var sides [2][]byte
	var pair describedPair
	for i, p := range []*placed{a, b} {
		if p != nil {
			secrets, sides[i], pair.sides[i] = append(secrets, p.secrets...), p.JSON, &p.JSON[0]
		}
	}
	pair.secrets = strings.Join(secrets, "\x00")
	m, p := masker{redact.New(secrets...)}, cmp.Or(b, a)
	edit.Path, edit.Object = p.path, path.Join(m.name(p.Kind), m.name(p.writtenNamespace), m.name(p.Name))
	if p.helmChart != nil {
		edit.HelmChart = m.name(p.helmChart.Key().String())
	}
	edit.Held = m.secrets.Secrets(edit.Held)
	if _, done := known[pair]; !done {
		known[pair], err = m.diff(sides[0], sides[1], p.Is(kube.Secrets))
	}
	edit.Detail = known[pair]
	return err
}
