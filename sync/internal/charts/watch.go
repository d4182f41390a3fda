package charts

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/depends"
	"keelson.io/keelson/sync/internal/inputs"
	"keelson.io/keelson/sync/internal/reconcile"
	"keelson.io/keelson/sync/internal/records"
)

// configWait is how long after a HelmChart its config may come, by kubectl or
// in a second file, and still make the same revision.
const configWait = 300 * time.Millisecond

// interruptingAnnotations are those whose change ends a reconcile that is under way.
var interruptingAnnotations = []string{
	api.PatchesAnnotation, api.RetryAnnotation, api.SuspendAnnotation, api.SkipHooksAnnotation, api.KeepReleaseAnnotation,
}

func interrupts(old, next map[string]string) bool {
	return slices.ContainsFunc(interruptingAnnotations, func(key string) bool { return old[key] != next[key] })
}

func dependenciesOf(h *api.HelmChart) []depends.Node {
	source, _, _ := strings.Cut(h.Annotations[object.FileAnnotation], ":")
	return depends.Parse(h.Annotations[api.DependsOnAnnotation], cmp.Or(source, "manifests"), h.Namespace)
}

func (l *Loop) chartChanged(c kube.Change[*api.HelmChart]) {
	if !c.Has {
		l.queue.Restart(c.Key)
		return
	}
	h, node, instance := c.New, depends.Chart(c.Key), l.deps.Instance
	l.deps.Graph.Link(node, dependenciesOf(h), nil)
	if h.DeletionTimestamp != nil {
		l.deps.Graph.SetLeaving(node, true)
	}
	specChanged := c.Had && (!records.Same(c.Old.Spec, h.Spec) || (c.Old.DeletionTimestamp == nil) != (h.DeletionTimestamp == nil))
	if specChanged {
		// What depends on the HelmChart, and changed with it, must not go first.
		l.deps.Graph.MarkPending(node)
	}
	l.registry.add(c.Key)
	if claimant, claimed := h.Annotations[api.ClaimAnnotation]; claimant == instance || !claimed && instance == api.DefaultInstance {
		l.registry.add(c.Key, inputs.TargetOf(h).Key())
	}
	// Only a daemon can be given a second file later.
	_, fromFile := h.Annotations[object.FileAnnotation]
	configMayFollow := !fromFile && (!c.Had || specChanged) || !c.Had && l.deps.Mode == reconcile.Daemon
	if configMayFollow && !c.Initial {
		l.registry.setQuietAt(c.Key, time.Now().Add(configWait))
	}
	if !c.Initial && (specChanged || !c.Had || interrupts(c.Old.Annotations, h.Annotations)) {
		l.moves.noteChange(h)
	}
	claimLost := c.Had && c.Old.Annotations[api.ClaimAnnotation] == instance && !claimedBy(h, instance)
	switch {
	case specChanged, claimLost, c.Had && interrupts(c.Old.Annotations, h.Annotations):
		l.queue.Restart(c.Key)
	case !c.Had, !maps.Equal(c.Old.Annotations, h.Annotations), !c.Local && !records.Same(c.Old.Status, h.Status):
		l.queue.Add(c.Key)
	}
}

func (l *Loop) configChanged(c kube.Change[*api.HelmChartConfig]) {
	var keys []kube.Key
	if c.Had {
		keys = append(keys, api.ChartOf(c.Key, c.Old.Annotations))
	}
	if c.Has {
		keys = append(keys, api.ChartOf(c.Key, c.New.Annotations))
	}
	sameInputs := c.Had && c.Has && records.Same(c.Old.Spec, c.New.Spec) && !interrupts(c.Old.Annotations, c.New.Annotations)
	for _, key := range slices.Compact(keys) {
		if sameInputs {
			l.queue.Add(key)
			continue
		}
		if l.catalog.chart(key) != nil {
			l.deps.Graph.MarkPending(depends.Chart(key))
			if !c.Initial {
				l.moves.noteChange(l.catalog.chart(key))
			}
		}
		if c.Has && !c.Initial && c.New.Annotations[object.FileAnnotation] == "" {
			l.registry.setQuietAt(key, time.Now().Add(configWait))
		}
		l.queue.Restart(key)
	}
}

func (l *Loop) recordChanged(c kube.Change[*api.Release]) {
	event := reconcile.Observe(l.deps, c, func(s *api.ReleaseStatus) string { return s.Writer })
	var old, next *api.Release
	if c.Had {
		old = c.Old
	}
	if c.Has {
		next = c.New
	}
	key, listings := cmp.Or(next, old).Status.Key(), listingsOf(next)
	l.registry.add(key, slices.Collect(maps.Keys(listings))...)
	l.inventory.replace(c.Key.Name, listingsOf(old), listings)
	if c.Has && !c.Initial && len(next.Status.Contents.Leftovers) > 0 && (old == nil || old.Status.Revision != next.Status.Revision) {
		l.wakeRefused()
	}
	if c.Had && c.Has && (next.Spec.Suspend && !old.Spec.Suspend || next.Spec.Retry != old.Spec.Retry) {
		l.queue.Restart(key)
	} else if event.Reconcile {
		l.queue.Add(key)
	}
}

// Wrote is told of the manifest loop's writes, so that no reconcile sees a
// HelmChart without the config that came with it. result is nil for a deletion.
func (l *Loop) Wrote(ref object.Ref, result *kube.Object) {
	switch {
	case ref.Is(api.HelmCharts) && result != nil:
		l.catalog.charts.Put(result)
	case ref.Is(api.HelmCharts):
		// The finalizer keeps the HelmChart, and the watch will tell. Until then the loop must not seem idle.
		l.queue.AddSoon(ref.Key(), time.Second)
	case result != nil:
		l.catalog.configs.Put(result)
	default:
		l.catalog.configs.Remove(ref.Key())
	}
}
