package engine

import (
	"cmp"
	"strings"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/depends"
	"keelson.io/keelson/sync/internal/files"
	"keelson.io/keelson/sync/internal/reconcile"
)

// Health is how the cluster fares on the revision of one source that is in
// force. Only that source's files and their releases count.
type Health struct {
	// Revision is empty until the source has been read.
	Revision string
	// Busy says that work is under way, whose end Changes may not tell.
	Busy bool
	// Settled says that Healthy is a verdict: all is ready, or something is
	// wrong that waiting won't mend.
	Settled, Healthy bool
	// FirstError is what is wrong, or else what is awaited.
	FirstError string
	// Intervened says that nothing is wrong but what a person has suspended or overridden.
	Intervened bool
	// Unchecked says that contact with the cluster broke, and that it has not been read again since.
	Unchecked bool
}

// Health looks at a source, on the leader or after Sync has returned.
func (e *Engine) Health(source string) Health {
	l := e.running()
	if l == nil {
		return Health{}
	}
	// A verdict counts only if no work was under way before or after the records were read.
	// The first survey names the charts whose work counts; the second is the one that is judged.
	before := l.catalog.Survey(source, files.NotableFiles)
	busy := e.busy(source, before)
	survey := l.catalog.Survey(source, files.NotableFiles)
	if survey.Snapshot == nil {
		return Health{Busy: busy, Unchecked: e.checker.stale()}
	}
	var v verdict
	for _, fault := range survey.Snapshot.Faults {
		// One with no file is the fetch's.
		if fault.File != "" && !fault.Warning {
			v.fail(fault.Error())
		}
	}
	for _, f := range survey.Files {
		readiness, _ := l.deps.Graph.Readiness(depends.File(f.Name))
		v.addFile(f, readiness)
	}
	for _, release := range l.releasesOf(source, survey) {
		v.addRelease(release, source)
	}
	busy = busy || survey.Snapshot != before.Snapshot || e.busy(source, survey)
	failure := cmp.Or(v.failure, v.intervention)
	settled := !busy && (failure != "" || !v.pending)
	if v.pending {
		v.await(v.release)
		// A file whose record can't be written has no other way to say why it is awaited.
		for _, problem := range l.deps.Reporter.LastingErrors() {
			v.await(problem)
		}
	}
	return Health{
		Revision:   survey.Snapshot.Revision,
		Busy:       busy,
		Settled:    settled,
		Healthy:    settled && failure == "",
		FirstError: cmp.Or(failure, v.awaited),
		Intervened: v.intervened(),
		Unchecked:  e.checker.stale(),
	}
}

func (e *Engine) busy(source string, survey files.Survey) bool {
	l := e.loops.Load()
	if l.deps.Mode != reconcile.Daemon {
		return !e.settled.Load()
	}
	// The files are asked again, as a release that has just finished wakes its file.
	ofSource := func(key kube.Key) bool { return survey.Charts[key] }
	return e.checker.stale() || l.catalog.Busy(source) || e.chartQueue.Busy(ofSource) || l.catalog.Busy(source)
}

// releasesOf gives the releases that a source states or configures, and those
// that it has dropped and that are not gone yet.
func (l *loops) releasesOf(source string, survey files.Survey) (releases []*api.Release) {
	view := api.View{Releases: l.charts.Releases.All()}
	view.Sort()
	for _, release := range view.Releases {
		stated := survey.Charts[release.Status.Key()]
		fromSource := strings.HasPrefix(release.Status.File, source+":")
		if stated || fromSource && release.Status.State != api.Suspended {
			releases = append(releases, release)
		}
	}
	return releases
}

// verdict keeps the first failure, and the first thing that is still to come.
type verdict struct {
	failure, awaited string
	pending          bool
	// intervention is what a person did that keeps the cluster from being as the commit says.
	intervention string
	// release is why a release that a file waits for is not ready.
	release string
}

func (v *verdict) fail(why string) { v.failure = cmp.Or(v.failure, why) }

func (v *verdict) intervene(what string) { v.intervention = cmp.Or(v.intervention, what) }

func (v *verdict) intervened() bool { return v.intervention != "" && v.failure == "" && !v.pending }

func (v *verdict) await(what string) { v.pending, v.awaited = true, cmp.Or(v.awaited, what) }

func about(name, message string) string {
	if message == "" || strings.HasPrefix(message, name+":") {
		return message
	}
	return name + ": " + message
}

// add weighs a record's state, and reports whether it is settled, so that its readiness decides.
func (v *verdict) add(name string, spec api.Spec, report *api.Report) bool {
	switch {
	case spec.Suspend:
		v.intervene(about(name, "suspended on the cluster, so it may not be as the commit says; run keelson resume"))
	case reconcile.OnlyHoldsRepairs(report):
		return true
	case report.State == api.Failed || report.State == api.Held:
		v.fail(cmp.Or(about(name, report.Message), name+" has failed"))
	case report.State == api.Waiting:
		v.await(about(name, report.Message))
	case !report.State.Settled():
		v.await("")
	default:
		return true
	}
	return false
}

// addFile takes readiness from the dependency graph, as a single sync may leave a record's as it was.
func (v *verdict) addFile(f files.Surveyed, readiness depends.Readiness) {
	if f.Record == nil {
		v.await("")
		return
	}
	status := &f.Record.Status
	switch {
	case f.Behind && !f.Record.Spec.Suspend && status.State != api.Waiting:
		v.await("")
	case !v.add(status.Path, f.Record.Spec, &status.Report):
	case readiness.Stalled:
		v.fail(cmp.Or(about(status.Path, readiness.Why), status.Path+" is failing"))
	case !readiness.Ready && len(status.Unready) > 0 && status.Unready[0].Is(api.HelmCharts):
		v.await("") // The release says why.
	case !readiness.Ready:
		v.await(about(status.Path, api.Find(status.Conditions, api.ConditionReady).Message))
	}
}

func (v *verdict) addRelease(release *api.Release, source string) {
	name, report := "HelmChart "+release.Status.HelmChart, &release.Status.Report
	if why := release.Status.Overridden; why != "" && report.State != api.Suspended {
		v.intervene(about(name, "it is not as the commit says, as "+why+"; keelson retry restores it"))
	}
	if !report.Ready() {
		v.release = cmp.Or(v.release, about(name, api.Find(report.Conditions, api.ConditionReady).Message))
	}
	// The file that states a chart is as ready as its release, if it waits for it.
	ready := report.Ready() || reconcile.OnlyHoldsRepairs(report) && len(report.Unready) == 0
	if !v.add(name, release.Spec, report) || ready || strings.HasPrefix(release.Status.File, source+":") {
		return
	}
	if why := about(name, api.Find(report.Conditions, api.ConditionReady).Message); report.Stalled() {
		v.fail(why)
	} else {
		v.await(why)
	}
}
