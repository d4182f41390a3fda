package charts

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/source/chart"
	"keelson.io/keelson/sync/api"
)

// maxOrigins bounds how many values a record traces to their file.
const maxOrigins = 300

// status is a Release record's status during a reconcile. Only this file assigns
// its fields. The slices are shared with the cached record, so none is changed in place.
type status struct{ api.ReleaseStatus }

// newStatus starts from the stored status, and adds what the HelmChart now says.
func newStatus(f *facts) status {
	s := status{api.ReleaseStatus{HelmChart: f.key.String()}}
	if f.stored != nil {
		s.ReleaseStatus = f.stored.Status
	}
	if f.spec.Chart == nil {
		return s
	}
	s.File = f.annotation(object.FileAnnotation)
	// A HelmChart that is invalid and names no account keeps the one that it had.
	if f.invalid == nil || f.settings.User != "" {
		s.User = f.settings.User
	}
	return s
}

// with returns the status to save.
func (s *status) with(report api.Report) api.ReleaseStatus {
	next := s.ReleaseStatus
	next.Report = report
	return next
}

// located notes where the release is.
func (s *status) located(target release.Target) {
	if s.Target != target {
		s.Target = target
		s.forgetContents()
	}
}

func (s *status) forgetContents() {
	s.Contents, s.Revision, s.RecordVersion = release.State{}, 0, ""
	s.UnreadyFor.Duration, s.Overridden = 0, ""
}

// resolved notes which archive the release is to have, and on which server that was settled.
func (s *status) resolved(archive *chart.Archive, server string) {
	if s.Resolved.Digest != archive.Digest {
		s.Server = server
	}
	s.Resolved = release.Chart{Name: archive.Name, Version: archive.Version, Digest: archive.Digest}
}

// resolvedLocally is resolved for an archive that has not been opened.
func (s *status) resolvedLocally(digest, server string) {
	s.Resolved, s.Server = release.Chart{Digest: digest}, server
}

// named notes how the HelmChart named the archive that has been resolved.
func (s *status) named(reference string) { s.Reference = reference }

// recordsGone keeps the objects as leftovers. Helm's records go first when a
// namespace is deleted, and the objects outside that namespace must still be found.
func (s *status) recordsGone() {
	left := slices.Concat(s.Contents.Leftovers, refsOf(s.Contents.Objects))
	s.forgetContents()
	s.Contents.Leftovers = left
}

// observed describes a newest revision that this reconcile did not write.
func (s *status) observed(newest release.Revision, summary *release.Summary, clean func(string) string) {
	contents := summary.State
	if !newest.Ours() {
		// What a person's revision wants again is no longer left over.
		wanted := func(ref object.Ref) bool { return lists(contents.Objects, ref) }
		contents.Leftovers = slices.DeleteFunc(slices.Clone(s.Contents.Leftovers), wanted)
	}
	switch {
	case newest.Status != "failed" || s.Failure != "":
	case newest.Ours():
		s.Failure = clean(summary.Description)
	default:
		// Another writer's description may quote secret values.
		s.Failure = fmt.Sprintf("revision %d failed, and helm history says why", newest.Number)
	}
	if newest.Number != s.Revision {
		s.UnreadyFor.Duration = 0
	}
	s.Revision, s.RecordVersion, s.Contents = newest.Number, summary.Revision.Version, contents
}

// lists allows for an object of a kind that is not served yet, which is taken for namespaced.
func lists(entries []release.Entry, ref object.Ref) bool {
	return slices.ContainsFunc(entries, func(e release.Entry) bool {
		return e.Ref == ref || ref.Namespace == "" && e.Kind == ref.Kind && e.Name == ref.Name
	})
}

// deployed notes an install, upgrade or rollback, however far it got.
func (s *status) deployed(f *facts, op *operation, clean func(string) string) {
	written, forward := op.result.Revision, op.decision.Action != release.Rollback
	// A dry run that succeeds writes no revision, and leaves a status that describes none.
	if written.Number > 0 || op.err == nil {
		s.Revision, s.RecordVersion, s.Contents = written.Number, written.Version, op.result.State
		s.Inputs, s.Overridden, s.UnreadyFor.Duration = f.inputsDigest(), "", 0
		s.setRemains(s.Target, nil)
	}
	s.Spec = f.specDigest()
	switch {
	case op.held():
		s.Failure = ""
	case forward && op.err == nil:
		s.Failure, s.Origins = "", firstOrigins(f.inputs.values.Origins)
	case forward && !release.IsTransient(op.err):
		s.Failure = clean(op.failure().Error())
	}
}

func firstOrigins(origins map[string]string) map[string]string {
	if len(origins) <= maxOrigins {
		return origins
	}
	kept := map[string]string{}
	for _, path := range slices.Sorted(maps.Keys(origins))[:maxOrigins] {
		kept[path] = origins[path]
	}
	return kept
}

// uninstalled keeps only what the uninstall had to leave.
func (s *status) uninstalled(left []object.Ref) {
	s.forgetContents()
	s.Inputs, s.Failure = "", ""
	s.setRemains(s.Target, left)
}

// remainsAt returns what an uninstall has left at target.
func (s *status) remainsAt(target release.Target) []object.Ref {
	var refs []object.Ref
	for _, remains := range s.Remains {
		if remains.Target == target {
			refs = append(refs, remains.Objects...)
		}
	}
	return refs
}

// setRemains keeps the order of the targets, so that a sweep that achieves nothing rewrites no record.
func (s *status) setRemains(target release.Target, refs []object.Ref) {
	all := slices.Clone(s.Remains)
	if i := slices.IndexFunc(all, func(r api.Remains) bool { return r.Target == target }); i >= 0 {
		all[i].Objects = refs
	} else {
		all = append(all, api.Remains{Target: target, Objects: refs})
	}
	s.Remains = slices.DeleteFunc(all, func(r api.Remains) bool { return len(r.Objects) == 0 })
}

// swept drops the leftovers that a sweep has deleted or forgotten.
func (s *status) swept(f *facts, p sweepPlan, outcomes []object.Outcome) {
	over := map[object.Ref]bool{}
	for _, ref := range p.forget {
		over[ref] = true
	}
	for _, o := range outcomes {
		over[o.Ref] = o.Done()
	}
	isOver := func(ref object.Ref) bool { return over[ref] }
	if p.current {
		s.Awaits = p.awaits
		s.Contents.Leftovers = slices.DeleteFunc(slices.Clone(s.Contents.Leftovers), isOver)
		if len(s.Contents.Leftovers) == 0 {
			s.changeEnded(f)
		}
	} else {
		s.setRemains(p.target, slices.DeleteFunc(s.remainsAt(p.target), isOver))
	}
}

// concluded notes what the verdict on the release implies.
func (s *status) concluded(f *facts) {
	switch f.verdict.state {
	case stateGone:
		// A release whose HelmChart vanished with no uninstall is left running.
		s.Contents = release.State{}
	case stateConflict, stateWaitingForRival:
		s.located(release.Target{})
	case stateStalled:
		s.Inputs, s.Spec = f.inputsDigest(), f.specDigest()
	case stateUpToDate:
		s.Inputs, s.Failure, s.Overridden = f.inputsDigest(), "", ""
		if overridden(f) {
			s.Overridden = f.verdict.reason
		}
	}
	if len(s.Contents.Leftovers) == 0 {
		s.Awaits = nil
		// A restart must write nothing, so this waits until Helm's record changes.
		if f.stored == nil || f.stored.Status.RecordVersion != s.RecordVersion {
			s.changeEnded(f)
		}
	}
}

// changeEnded notes that nothing is left to do of what the HelmChart's files have brought. After a rollback all of it is.
func (s *status) changeEnded(f *facts) {
	if newest := f.newest(); newest.Deployed() && newest.Action != release.Rollback {
		s.FileRevisions = f.fileRevisions
	}
}

// waited notes how much of its time to become ready the newest revision has used.
func (s *status) waited(d time.Duration) { s.UnreadyFor.Duration = d }

// readyCheckEnded notes the verdict on the newest revision. failure is empty if it passed.
func (s *status) readyCheckEnded(summary *release.Summary, failure string) {
	s.RecordVersion, s.Contents.ReadyCheck = summary.Revision.Version, summary.State.ReadyCheck
	s.Failure, s.UnreadyFor.Duration = failure, 0
}

func refsOf(entries []release.Entry) []object.Ref {
	refs := make([]object.Ref, len(entries))
	for i, e := range entries {
		refs[i] = e.Ref
	}
	return refs
}
