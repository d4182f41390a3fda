package charts

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/depends"
	"keelson.io/keelson/sync/internal/dryrun"
	"keelson.io/keelson/sync/internal/inputs"
	"keelson.io/keelson/sync/internal/reconcile"
)

// DryRun reconciles every HelmChart as the overlay would leave it, and words what
// came of that. The loop's mode must be reconcile.DryRun. Calls share no state but the graph.
func (l *Loop) DryRun(ctx context.Context, overlay *dryrun.Overlay) []*dryrun.Step {
	catalog := newOverlaidCatalog(l.catalog, overlay.Objects)
	keys := l.registry.keys()
	for _, h := range catalog.all() {
		keys = append(keys, h.Key())
		l.deps.Graph.Link(depends.Chart(h.Key()), dependenciesOf(h), nil)
	}
	slices.SortFunc(keys, func(a, b kube.Key) int { return cmp.Compare(a.String(), b.String()) })
	keys = slices.Compact(keys)

	deleted := map[object.Ref]bool{}
	v := view{
		catalog:        catalog,
		reader:         inputs.Overlay{Objects: overlay.Objects, Base: inputs.Cluster{Client: l.deps.Client}},
		deletedEarlier: func(ref object.Ref) bool { return deleted[ref] || overlay.Deletes(ref) },
	}
	steps := make([][]*dryrun.Step, len(keys))
	// Uninstalls go first, as another release may want what they delete.
	for _, leaving := range []bool{true, false} {
		object.Parallel(len(keys), func(i int) {
			if h := catalog.chart(keys[i]); leaving == (h == nil || h.DeletionTimestamp != nil) {
				steps[i] = l.dryRunChart(ctx, keys[i], v, overlay)
			}
		})
		for _, step := range slices.Concat(steps...) {
			for _, o := range step.Outcomes {
				deleted[o.Ref] = deleted[o.Ref] || o.Verb == object.Deleted
			}
		}
	}
	for i, key := range keys {
		for _, step := range steps[i] {
			step.Node = depends.Chart(key)
		}
	}
	return slices.Concat(steps...)
}

// dryRunChart returns one step, or two for a release that moves.
func (l *Loop) dryRunChart(ctx context.Context, key kube.Key, v view, overlay *dryrun.Overlay) []*dryrun.Step {
	served := l.deps.Client.Kinds.APIs()
	v.comingAPIs = slices.DeleteFunc(overlay.For(depends.Chart(key)).APIs(), func(name string) bool { return slices.Contains(served, name) })
	r := l.newReconciler(key, v)
	f, result := r.facts, r.result
	d := diffWriter{gatherer: r.gatherer, overlay: overlay, facts: f, result: result, spec: f.spec}
	_, err := r.run(ctx)
	var steps []*dryrun.Step
	if err == nil {
		steps, err = d.steps(ctx)
	}
	if err != nil {
		// The secrets that the release has may not be known, so no object's diff is safe to show.
		step := &dryrun.Step{Name: key.String(), Secrets: result.Secrets, Problems: []string{err.Error()}}
		step.Release = &dryrun.Release{Where: f.origin.Where, Target: f.status.Target}
		return []*dryrun.Step{step}
	}
	if f.verdict.state == stateNotOurs {
		l.deps.Graph.Set(depends.Chart(key), readinessOfOthers(f))
	}
	return steps
}

// diffWriter is the reporter of a dry run.
type diffWriter struct {
	gatherer gatherer
	overlay  *dryrun.Overlay
	facts    *facts
	result   *reconcile.Result
	// spec is the HelmChart as the reconcile found it.
	spec inputs.Spec
}

func (d diffWriter) steps(ctx context.Context) ([]*dryrun.Step, error) {
	f := d.facts
	d.result.Warn(warningsOf(f)...)
	d.addVerdict()
	if op := f.uninstalled; op != nil {
		// The sweep has tried again what the uninstall would leave.
		d.result.Outcomes = slices.DeleteFunc(d.result.Outcomes, func(o object.Outcome) bool {
			return slices.Contains(op.result.State.Leftovers, o.Ref)
		})
	}
	last := d.result.Step(f.key.String())
	held := slices.DeleteFunc(slices.Clone(d.result.Held), reconcile.HoldsRepair) // Those are among the step's outcomes.
	last.Release = &dryrun.Release{Where: f.origin.Where, Target: f.status.Target, From: f.status.Contents.Chart, Held: held}
	last.Release.Refused, last.Unwanted = f.verdict.err != nil, unwantedIn(f)
	if note := d.note(); note != "" {
		last.Note("%s", note)
	}
	if f.verdict.state == stateGone && f.uninstalled != nil {
		return []*dryrun.Step{last}, d.addUninstall(ctx, last, f.uninstalled)
	}
	if err := d.addRelease(ctx, last); err != nil || f.uninstalled == nil {
		return []*dryrun.Step{last}, err
	}
	first := &dryrun.Step{Name: last.Name, Secrets: last.Secrets, Release: &dryrun.Release{Where: f.origin.Where}}
	return []*dryrun.Step{first, last}, d.addUninstall(ctx, first, f.uninstalled)
}

// addVerdict words the verdict's error as a sync would, but gives each object that stops an operation a line of its own.
func (d diffWriter) addVerdict() {
	err := d.facts.verdict.err
	var failed *operationError
	if errors.As(err, &failed) {
		err = failed.err
	}
	var objects *release.ObjectsError
	switch {
	case err == nil, d.facts.verdict.state == stateWaitingForSource:
	case errors.As(err, &objects) && d.facts.verdict.state != stateHeld:
		for _, o := range objects.Outcomes {
			d.result.Fail(o.Problem())
		}
	default:
		describeError(d.facts, err, d.result)
	}
}

// note says why nothing would change, where that is no problem.
func (d diffWriter) note() string {
	f, p := d.facts, d.facts.verdict
	if p.state == stateUpToDate && f.deployed != nil {
		return "" // The verdict is about the newest revision, which the dry run would replace.
	}
	switch p.state {
	case stateSuspended, stateSourceUnknown, stateUpToDate, stateWaitingForWriter:
		return p.reason
	case stateWaitingForSource:
		return p.err.Error()
	case stateGone:
		return strings.Replace(f.kept, " stays, ", " would stay, ", 1)
	case stateNotOurs:
		if _, changes := d.overlay.Objects.Get(object.RefOf(api.HelmCharts, f.key)); changes {
			return "its release is left to " + cmp.Or(f.annotation(api.ClaimAnnotation), "another controller")
		}
	}
	return ""
}

func (d diffWriter) addUninstall(ctx context.Context, step *dryrun.Step, op *operation) error {
	r := step.Release
	r.Target, r.From = op.target, op.from
	if len(op.history)+len(op.result.Outcomes) > 0 {
		r.Action, r.Reason, r.Hooks = dryrun.Uninstall, op.reason, op.result.Hooks
	}
	step.Outcomes = append(step.Outcomes, op.result.Outcomes...)
	return d.addRevisions(ctx, step, op.history)
}

// addRelease describes the release that would be in force.
func (d diffWriter) addRelease(ctx context.Context, step *dryrun.Step) error {
	f, r := d.facts, step.Release
	if err := d.addRevisions(ctx, step, f.history.revisions); err != nil {
		return err
	}
	origins := f.inputs.values.Origins
	r.Values = dryrun.Values{JSON: f.inputs.values.JSON, IsSecret: func(path string) bool { return inputs.IsSecretOrigin(origins[path]) }}
	op := f.deployed
	if op == nil || op.err != nil {
		if f.verdict.state == stateUpToDate {
			r.Missing = f.status.Contents.Missing
		}
		return nil
	}
	contents := op.result.State
	r.Action, r.Reason, r.Hooks = op.decision.Action, op.reason, op.result.Hooks
	r.From, r.To, r.Missing = op.from, contents.Chart, contents.Missing
	// The sweep has tried again what the revision would leave.
	step.Outcomes = append(step.Outcomes, slices.DeleteFunc(slices.Clone(op.result.Outcomes), func(o object.Outcome) bool {
		return slices.Contains(contents.Leftovers, o.Ref)
	})...)
	step.Notes = append(step.Notes, contents.Warnings...)
	if op.decision.Action == release.Rollback {
		r.Values = r.OldValues
		return nil
	}
	// A dry run only names the hooks, and a password may end up in one.
	if slices.ContainsFunc(r.Hooks, func(hook string) bool { return strings.Contains(hook, " "+kube.Secrets.Kind+" ") }) {
		objects, _ := op.rendered.Objects() // The dry run has parsed the same text.
		step.Stated = append(step.Stated, objects...)
	}
	if len(op.history) > 0 {
		return nil
	}
	return d.addNamespace(ctx, step)
}

// addRevisions notes what the release has now, so that the diff can show the old values and hide the old secrets.
func (d diffWriter) addRevisions(ctx context.Context, step *dryrun.Step, revisions release.History) error {
	r := step.Release
	good, _ := revisions.LastGood()
	for _, revision := range revisions {
		if revision.Number < good.Number {
			continue
		}
		summary, err := d.readRevision(ctx, r.Target, revision)
		var corrupt *release.CorruptError
		if errors.As(err, &corrupt) {
			continue
		}
		if err != nil {
			return err
		}
		values := dryrun.Values{JSON: summary.Values, IsSecret: d.wasSecret}
		if revision.Number == good.Number {
			r.OldValues, r.From = values, cmp.Or(r.From, summary.State.Chart)
		} else {
			r.Tried = append(r.Tried, values)
		}
		step.Stated = append(step.Stated, summary.Objects(dryrun.MayHoldSecrets)...)
	}
	return nil
}

// readRevision spares a second download and decoding of a record that the dry run has read.
func (d diffWriter) readRevision(ctx context.Context, target release.Target, revision release.Revision) (*release.Summary, error) {
	if op := d.facts.deployed; op != nil && op.target == target {
		for _, summary := range op.result.Past {
			if summary.Revision.Number == revision.Number {
				return summary, nil
			}
		}
	}
	return d.gatherer.store(target).Read(ctx, revision.Number)
}

// wasSecret reports whether the value at a path of an earlier revision may have come from a Secret.
func (d diffWriter) wasSecret(path string) bool {
	if d.facts.stored == nil {
		return true
	}
	origins := d.facts.stored.Status.Origins
	if origin, known := origins[path]; known {
		return inputs.IsSecretOrigin(origin)
	}
	return len(origins) >= maxOrigins || len(d.spec.ValuesSecrets()) > 0
}

// addNamespace stands in for writing Helm's first record, which needs the namespace.
func (d diffWriter) addNamespace(ctx context.Context, step *dryrun.Step) error {
	ref := object.RefOf(kube.Namespaces, kube.Key{Name: step.Release.Target.Namespace})
	if d.overlay.Objects[ref] != nil {
		return nil
	}
	live, err := d.gatherer.loop.deps.Client.Get(ctx, kube.Namespaces, "", ref.Name, kube.MetadataOnly)
	switch {
	case err != nil || live != nil:
	case !d.spec.Chart.Spec.CreateNamespace:
		step.Release.NeedsNamespace = true
	case !slices.ContainsFunc(step.Outcomes, func(o object.Outcome) bool { return o.Ref == ref }):
		step.Outcomes = append(step.Outcomes, object.Outcome{Ref: ref, Verb: object.Created, Reason: "by createNamespace"})
	}
	return err
}

// unwantedIn lists what the release would delete, now or later.
func unwantedIn(f *facts) []object.Ref {
	refs := slices.Clone(f.status.Contents.Leftovers)
	for _, remains := range f.status.Remains {
		refs = append(refs, remains.Objects...)
	}
	return refs
}
