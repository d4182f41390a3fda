package engine

import (
	"context"
	"maps"
	"slices"
	"sync"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/depends"
	"keelson.io/keelson/sync/internal/dryrun"
	"keelson.io/keelson/sync/internal/reconcile"
	"keelson.io/keelson/sync/preview"
)

// Preview says what Sync would do, by executing the same plans as a dry run. It
// writes nothing to the cluster: its only requests are reads and dry runs.
func (e *Engine) Preview(ctx context.Context) (*preview.Report, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if err := e.options.Client.Kinds.Refresh(ctx); err != nil {
		return nil, err
	}
	l := e.open(ctx, reconcile.DryRun)
	defer l.pool.Close()
	l.assumedAPIs = e.options.APIVersions
	if err := l.awaitRecords(ctx); err != nil {
		return nil, err
	}
	problems, warnings := l.reader.ReadOnce(ctx)
	steps := l.dryRun(ctx)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	report := preview.Describe(steps, problems)
	for _, warning := range warnings {
		report.Notes = append(report.Notes, reconcile.CleanLine(warning))
	}
	return report, nil
}

// dryRun first takes every dependency for ready. Where one turns out to be
// blocked, it starts again without that assumption, so it always ends.
func (l *loops) dryRun(ctx context.Context) []*dryrun.Step {
	l.catalog.AssumeReady()
	stalled := map[depends.Node]bool{}
	for {
		steps := l.dryRunWithMoves(ctx)
		again := false
		for _, node := range dryrun.BlockedNodes(steps) {
			if needed, _ := l.deps.Graph.Dependents(node); needed && !stalled[node] {
				l.deps.Graph.Set(node, depends.Readiness{Stalled: true})
				stalled[node], again = true, true
			}
		}
		if !again || ctx.Err() != nil {
			return steps
		}
	}
}

// dryRunToEnd does what the queues do in a sync: it tries files and releases
// again for as long as one brings what another lacks.
func (l *loops) dryRunToEnd(ctx context.Context) []*dryrun.Step {
	client := l.deps.Client
	cluster := dryrun.Cluster{Installed: missingCRDs(client), HasNamespace: namespaceCheck(ctx, client), Graph: l.deps.Graph}
	cluster.AssumedAPIs = l.assumedAPIs
	files := l.files.NewDryRun()
	var chartSteps []*dryrun.Step
	overlay := func() *dryrun.Overlay {
		return dryrun.NewOverlay(slices.Concat(files.Steps, chartSteps), cluster)
	}
	// Each round but the last unblocks a file. The bound is for a server whose answers vary.
	rounds := len(files.Steps) + 2
	var chartsSaw *dryrun.Overlay
	for range rounds {
		for range rounds {
			if !files.Round(ctx, overlay()) {
				break
			}
		}
		current := overlay()
		if chartsSaw != nil && !chartsMayChange(chartSteps, chartsSaw, current) {
			break
		}
		chartsSaw, chartSteps = current, l.charts.DryRun(ctx, current)
		// The second time is for what needs a CRD or a namespace that the first has resolved.
		overlay().ResolveReleases(chartSteps)
		overlay().ResolveReleases(chartSteps)
	}
	steps := slices.Concat(files.Steps, chartSteps)
	overlay().Conclude(steps)
	return steps
}

// chartsMayChange reports whether the releases' dry runs, made with the overlay
// before, are worth repeating: one may want what another now deletes or defines.
func chartsMayChange(steps []*dryrun.Step, before, now *dryrun.Overlay) bool {
	oldAPIs := before.APIs()
	newAPIs := slices.DeleteFunc(now.APIs(), func(name string) bool { return slices.Contains(oldAPIs, name) })
	freed := now.Deletions() > before.Deletions() || len(newAPIs) > 0
	mayGain := func(step *dryrun.Step) bool {
		isNew := func(name string) bool { return slices.Contains(newAPIs, name) }
		return freed && step.Blocked() || step.Release != nil && slices.ContainsFunc(step.Release.Missing, isNew)
	}
	return slices.ContainsFunc(steps, mayGain) || !maps.Equal(chartInputs(before), chartInputs(now))
}

// chartInputs lists the files' changes that a release's dry run depends on.
func chartInputs(overlay *dryrun.Overlay) map[object.Ref]bool {
	inputs := map[object.Ref]bool{}
	for ref, o := range overlay.Objects {
		if o == nil || api.IsHelmKind(ref) || ref.Is(kube.Secrets) || ref.Is(kube.ConfigMaps) {
			inputs[ref] = o != nil
		}
	}
	return inputs
}

// namespaceCheck asks the cluster about each namespace once.
func namespaceCheck(ctx context.Context, client *kube.Client) func(name string) bool {
	var mu sync.Mutex
	exists := map[string]bool{}
	return func(name string) bool {
		mu.Lock()
		defer mu.Unlock()
		if _, asked := exists[name]; !asked {
			live, err := client.Get(ctx, kube.Namespaces, "", name, kube.MetadataOnly)
			exists[name] = live != nil || err != nil // Not knowing is not absence.
		}
		return exists[name]
	}
}
