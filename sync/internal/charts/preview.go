package charts

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/depends"
	"keelson.io/keelson/sync/internal/forecast"
	"keelson.io/keelson/sync/internal/records"
)

// WaitIfDefined is Wait for a cluster that may lack the CRDs, and so has no
// HelmCharts or records. It takes the HelmCharts that there are for ready.
func (l *Loop) WaitIfDefined(ctx context.Context) error {
	for _, wait := range []func(context.Context) error{l.Releases.Wait, l.definitions.chart.Wait, l.definitions.config.Wait, l.charts.Wait, l.configs.Wait} {
		if err := wait(ctx); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	for _, h := range l.charts.All() {
		l.Graph.Set(depends.Chart(h.Key()), depends.Standing{Ready: true})
	}
	return nil
}

// suppose makes the loop see the cluster as the files would leave it.
func (l *Loop) suppose(upcoming forecast.Upcoming) {
	l.stated = upcoming.Get
	for ref, o := range upcoming {
		if !api.IsHelmKind(ref) || o == nil && ref.Is(api.HelmCharts) {
			continue
		}
		var supposed kube.Object
		if o != nil {
			supposed = *o
		}
		// No watch overtakes this version, whatever a daemon does meanwhile.
		supposed.Namespace, supposed.Name, supposed.ResourceVersion = ref.Namespace, ref.Name, strconv.FormatInt(math.MaxInt64, 10)
		if l.Wrote(ref, &supposed); o == nil {
			l.Wrote(ref, nil)
		}
	}
}

// Preview tries, as a dry run, what each HelmChart would come to once the
// files had made their changes.
func (l *Loop) Preview(ctx context.Context, upcoming forecast.Upcoming) []*forecast.Step {
	l.suppose(upcoming)
	l.mu.Lock()
	keys := slices.SortedFunc(maps.Keys(l.memory), func(a, b kube.Key) int { return cmp.Compare(a.String(), b.String()) })
	l.mu.Unlock()
	steps := make([][]*forecast.Step, len(keys))
	object.Parallel(len(keys), func(i int) {
		t := &trial{pass: l.gather(keys[i]), upcoming: upcoming}
		t.begin()
		if err := t.run(ctx); err != nil {
			t.fail(err)
		}
		t.step.Notes = append(t.step.Notes, t.findings.Warnings...)
		t.step.Secrets, steps[i] = t.findings.Secrets, t.steps
	})
	return slices.Concat(steps...)
}

// trial is a pass that writes nothing.
type trial struct {
	*pass
	upcoming forecast.Upcoming
	// step is the last of steps. A release that moves takes two.
	step  *forecast.Step
	steps []*forecast.Step
}

func (t *trial) begin() {
	t.step = &forecast.Step{Name: t.key.String(), Release: &forecast.Release{Where: t.origin.Where, Target: t.status.Target}}
	t.steps = append(t.steps, t.step)
}

func (t *trial) fail(err error) {
	var objects *release.ObjectsError
	if !errors.As(err, &objects) {
		t.step.Fail(err.Error())
		return
	}
	for _, o := range objects.Outcomes {
		t.step.Fail(o.Problem().Error())
	}
}

func (t *trial) dryRun(target release.Target) Worker {
	worker := t.worker(target)
	worker.DryRun = true
	return worker
}

// isDeleted reports whether the files would delete the object.
func (t *trial) isDeleted(ref object.Ref) bool {
	o, known := t.upcoming.Get(ref)
	return known && o == nil
}

func (t *trial) run(ctx context.Context) error {
	ref := refOf(api.HelmCharts, t.key)
	switch {
	case t.chart == nil:
		t.sweep(ctx)
		return nil
	case !t.isOurs(t.chart) && !t.mayClaim(t.chart):
		if _, changes := t.upcoming.Get(ref); changes {
			t.step.Note("its release is left to %s", cmp.Or(t.chart.Annotations[api.ClaimAnnotation], "another controller"))
		}
		return nil
	}
	// Frozen, it only looks.
	err := t.converge(ctx, true)
	t.step.Release.Target, t.step.Release.From = t.status.Target, t.status.Contents.Chart
	if err == nil {
		err = t.readSecrets(ctx)
	}
	switch {
	case t.suspended():
		t.step.Note(records.SuspendedNote)
		return nil
	case t.chart.DeletionTimestamp != nil || t.isDeleted(ref):
		why, err := t.keepsRelease(ctx)
		if why != "" {
			t.step.Note("its release would stay, as %s", why)
		}
		if err != nil || why != "" {
			return err
		}
		return t.uninstall(ctx, "the HelmChart is deleted")
	case err != nil:
		return err
	}
	err = t.forward(ctx)
	if t.step.Release.Action == "" {
		if t.isDescribed() {
			t.Keeper.Preview(ctx, t.upkeepBy(t.dryRun(t.status.Target)), t.step)
		}
		t.sweep(ctx)
	}
	return err
}

// readSecrets notes what the release has now that no diff may show.
func (t *trial) readSecrets(ctx context.Context) error {
	origins := t.status.Origins
	// Of a value with no recorded origin, only the HelmChart can tell.
	doubt := len(secretsOf(t.chart, t.configs)) > 0 || len(origins) >= maxOrigins || t.record == nil
	isSecret := func(path string) bool {
		origin, known := origins[path]
		return isSecretOrigin(origin) || !known && doubt
	}
	store := t.store(t.status.Target)
	good, _ := t.history.LastGood()
	for _, revision := range t.history {
		if revision.Number < good.Number {
			continue
		}
		summary, err := store.Read(ctx, revision.Number)
		var corrupt *release.CorruptError
		if errors.As(err, &corrupt) {
			continue
		} else if err != nil {
			return err
		}
		if values := (forecast.Values{JSON: summary.Values, IsSecret: isSecret}); revision.Number == good.Number {
			t.step.Release.OldValues = values
		} else {
			t.step.Release.Tried = append(t.step.Release.Tried, values)
		}
		if slices.ContainsFunc(summary.State.Objects, func(e release.Entry) bool { return e.Is(kube.Secrets) }) {
			objects, _ := store.Objects(ctx, revision.Number) // What can't be parsed was never applied.
			t.step.Stated = append(t.step.Stated, objects...)
		}
	}
	return nil
}

func isSecretOrigin(origin string) bool { return strings.HasPrefix(origin, kube.Secrets.Kind+" ") }

func (t *trial) uninstall(ctx context.Context, reason string) error {
	if !t.hasRelease() {
		return nil
	}
	result, err := t.dryRun(t.status.Target).Do(ctx, t.task(ctx, release.Decision{}, ""), t.history, nil)
	t.step.Outcomes = result.Outcomes
	t.step.Release.Action, t.step.Release.Reason, t.step.Release.Hooks = forecast.Uninstall, reason, result.Hooks
	return err
}

func (t *trial) forward(ctx context.Context) error {
	if _, err := settingsOf(t.chart, t.configs, t.Trusted); err != nil {
		return err
	}
	if !t.namesChart() {
		return nil
	}
	t.secrets.keep(t.key, secretsOf(t.chart, t.configs))
	if moved, err := t.move(ctx); !moved || err != nil {
		return err
	}
	decision, err := t.decide(ctx, false)
	if t.values.Merged != nil {
		t.step.Release.Values = forecast.Values{JSON: t.values.JSON, IsSecret: func(path string) bool { return isSecretOrigin(t.values.Origins[path]) }}
	}
	if err == nil && decision.Writes() {
		if needs := t.Graph.Needs(t.node()); needs.Stuck {
			return errors.New(needs.Why)
		}
		decision, err = t.prepare(ctx)
	}
	switch {
	case err != nil:
		return err
	case decision.Writes():
		return t.deploy(ctx, decision)
	case decision.Action == release.Stalled:
		return t.rest(decision)
	case decision.Reason != "":
		t.step.Note("%s", decision.Reason)
	}
	t.step.Release.Missing = t.status.Contents.Missing
	return nil
}

// move reports whether the release is, or would get, where the HelmChart wants it.
func (t *trial) move(ctx context.Context) (bool, error) {
	to := TargetOf(t.chart)
	if t.status.Target == to {
		return true, nil
	}
	if t.hasRelease() {
		if held := t.heldMove(to); held != nil {
			t.step.Release.Held = []api.Hold{{ID: held.id, Reason: held.Error()}}
			return false, nil
		}
		if err := t.uninstall(ctx, "it moves to namespace "+to.Namespace); err != nil {
			return false, err
		}
		t.begin()
	}
	t.status.Target, t.status.Contents, t.step.Release.Target = to, release.State{}, to
	return true, t.observe(ctx)
}

func (t *trial) deploy(ctx context.Context, decision release.Decision) error {
	task, worker := t.task(ctx, decision, t.inputsDigest()), t.dryRun(t.status.Target)
	task.Options.Intact = nil
	result, err := worker.Do(ctx, task, t.history, t.archive)
	if t.onlyYielded(err) {
		task.Options.TakeOwnership = true
		result, err = worker.Do(ctx, task, t.history, t.archive)
	}
	if err != nil {
		return err
	}
	r := t.step.Release
	r.Action, r.Reason, r.To, r.Hooks, r.Missing = decision.Action, decision.Reason, result.State.Chart, result.Hooks, result.State.Missing
	t.step.Outcomes, t.step.Notes = result.Outcomes, append(t.step.Notes, result.State.Warnings...)
	if decision.Action == release.Rollback {
		r.Values = r.OldValues
		return nil
	}
	if slices.ContainsFunc(result.Hooks, func(hook string) bool { return strings.Contains(hook, " "+kube.Secrets.Kind+" ") }) {
		// A dry run only names the hooks, and a password may end up in one.
		input := t.renderInput(t.Client.Kinds.ServerVersion())
		input.APIVersions, input.Lookup, input.Upgrade = t.Client.Kinds.APIs(), worker.lookup, decision.Action == release.Upgrade
		expansion, err := t.expand(ctx, input)
		if err != nil {
			return err
		}
		t.step.Stated = append(t.step.Stated, expansion.Objects...)
	}
	return t.checkNamespace(ctx)
}

// onlyYielded reports whether err is all about objects that the files give up.
func (t *trial) onlyYielded(err error) bool {
	var objects *release.ObjectsError
	return errors.As(err, &objects) && !slices.ContainsFunc(objects.Outcomes, func(o object.Outcome) bool {
		var conflict *object.ConflictError
		return !errors.As(o.Err, &conflict) || !t.isDeleted(o.Ref)
	})
}

// checkNamespace stands in for writing Helm's record, which needs the namespace.
func (t *trial) checkNamespace(ctx context.Context) error {
	ref := object.Ref{Kind: kube.Namespaces.Kind, Name: t.status.Target.Namespace}
	if len(t.history) > 0 || t.upcoming[ref] != nil {
		return nil
	}
	if live, err := t.Client.Get(ctx, kube.Namespaces, "", ref.Name, kube.MetadataOnly); live != nil || err != nil {
		return err
	}
	t.step.Release.NeedsNamespace = !t.chart.Spec.CreateNamespace
	if t.chart.Spec.CreateNamespace && !slices.ContainsFunc(t.step.Outcomes, func(o object.Outcome) bool { return o.Ref == ref }) {
		t.step.Outcomes = append(t.step.Outcomes, object.Outcome{Ref: ref, Verb: object.Created, Reason: "by createNamespace"})
	}
	return nil
}

// sweep tries the deletions that earlier revisions and uninstalls had to leave.
func (t *trial) sweep(ctx context.Context) {
	var all []api.Remains
	if t.chart != nil && t.history.Newest().Deployed() {
		all = append(all, api.Remains{Target: t.status.Target, Objects: t.status.Contents.Leftovers})
	}
	for _, r := range t.status.Remains {
		if t.chart != nil && r.Target == TargetOf(t.chart) {
			continue
		}
		if history, err := t.store(r.Target).History(ctx); err != nil {
			t.fail(err)
		} else if len(history) == 0 || history.Newest().Status == "uninstalling" {
			all = append(all, r)
		}
	}
	for _, r := range all {
		task := Task{Target: r.Target, Options: release.Options{Approved: t.approvals(), Known: release.State{Leftovers: r.Objects}}}
		t.step.Outcomes = append(t.step.Outcomes, release.Sweep(ctx, t.dryRun(r.Target).request(task))...)
	}
}
