package charts

import (
	"slices"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/source/chart"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/depends"
	"keelson.io/keelson/sync/internal/inputs"
	"keelson.io/keelson/sync/internal/owners"
	"keelson.io/keelson/sync/internal/peer"
	"keelson.io/keelson/sync/internal/reconcile"
)

// facts is all that a plan may rest on. The methods in this file only read it.
type facts struct {
	key     kube.Key
	process process
	// spec has no Chart once the HelmChart has gone.
	spec     inputs.Spec
	settings inputs.Settings
	// invalid is the first mistake in the spec.
	invalid error
	claim   claim
	origin  reconcile.Origin
	// stored is the Release record as the reconcile found it, or nil.
	stored *api.Release
	// status starts as the stored one, and follows each step.
	status status
	memory memory
	// serial is the HelmChart's in owners.Changes.
	serial int

	retry     reconcile.RetryTokens
	approvals []string
	// incoming says that a file is about to write something that the release needs.
	incoming bool
	// quietAt is when to stop expecting a config that belongs with the last change.
	quietAt time.Time

	surroundings surroundings
	// done has the steps that were taken, with or without success.
	done map[step]bool
	// failure is the step that ended the work on the release, if one did.
	failure *failure

	// The costly facts. Each is zero until a plan has asked for the step that gathers it.

	inputs  releaseInputs
	history history
	// elsewhere is a release that was last written for the HelmChart, other than at its target.
	elsewhere release.Target
	archive   *chart.Archive
	// adopted is the revision that keelson adopt found.
	adopted *release.Summary
	// unready has the newest revision's objects that readHealth did not find ready.
	unready []api.Remark
	// stillHeld is what stopped the last attempt, if that still needs approval.
	stillHeld error
	deletion  deletion
	// namespaceEnding says that the HelmChart's namespace is being deleted, or has gone.
	namespaceEnding bool
	// remainsHistories has the history of each target in status.Remains that could be read.
	remainsHistories map[release.Target]release.History
	// otherOwners has the leftovers that another owner wants.
	otherOwners map[object.Ref]otherOwner
	// fileRevisions are those of the HelmChart's files as they are now.
	fileRevisions []string
	// arrivals came with the release's last change, and stillAt is when the prune delay after that is over.
	arrivals owners.Arrivals
	stillAt  time.Time

	// What the reconcile has done.

	uninstalled, deployed *operation
	// kept says what stays of a deleted HelmChart's release, and why.
	kept string
	// verdict is the last plan for the release itself, before maintenance.
	verdict plan
}

// process is the facts about this Keelson.
type process struct {
	mode   reconcile.Mode
	self   peer.Writer
	server string
	// shared says that other servers take turns with this one; term counts this one's turns.
	shared  bool
	term    int
	trusted inputs.Trusted
	drift   api.DriftMode
	// jobsByDefault is --helm-mode=job. hasJobImage may be set although no Job can run.
	jobsByDefault, hasJobImage, jobsAvailable bool
}

// surroundings are the cheap facts that may change during a reconcile. They are read again for each plan.
type surroundings struct {
	// apis are the ones that the cluster serves, sorted.
	apis []string
	// clockSkew is how far the API server's clock is ahead.
	clockSkew    time.Duration
	dependencies depends.Readiness
	// deletions counts the times that any release has deleted objects.
	deletions int64
	// hasDependents says that something depends on a HelmChart that is being deleted.
	hasDependents bool
	// leavingDependent is one such that is being deleted too, and so must go first.
	leavingDependent depends.Node
}

// releaseInputs is what readInputs finds.
type releaseInputs struct {
	values    inputs.Values
	valuesErr error
	// local says that the chart needs no network; localDigest is then its archive's.
	local       bool
	localDigest string
	// localErr is a local chart that can't be read, or a chart's name that can't be parsed.
	localErr error
}

// history is what is known of Helm's records at status.Target.
type history struct {
	revisions release.History
	// unread says that the status does not describe the newest revision yet.
	unread bool
	// damaged says that the newest record doesn't decode.
	damaged bool
	// rival is another HelmChart that has the release and still wants it.
	rival kube.Key
	// rivalLeaving says that the rival's file has dropped it.
	rivalLeaving bool
	// writer is gathered only if the newest revision is unfinished.
	writer writer
}

// writer is what is known of the process that left a revision unfinished.
type writer struct {
	// firstSeen is when the revision reached this process; seenWriting, that it was not there at the start.
	firstSeen   time.Time
	seenWriting bool
	// knownAlive and knownDead are both false where this host can't tell.
	knownAlive, knownDead bool
	holdsLease            bool
}

// deletion is what checkDeletion finds.
type deletion struct {
	// successor is another HelmChart that wants the release.
	successor   kube.Key
	crdDeleting bool
}

// otherOwner is another owner that wants one of the release's leftovers.
type otherOwner struct {
	// recorded says that a file's record lists the object or a release has taken it, so that the release can forget it.
	recorded bool
}

// failure is a step's error.
type failure struct {
	step step
	err  error
}

func (f *facts) annotation(key string) string { return f.spec.Chart.Annotations[key] }

func (f *facts) newest() release.Revision { return f.history.revisions.Newest() }

// before is the report that the reconcile found.
func (f *facts) before() api.Report {
	if f.stored == nil {
		return api.Report{}
	}
	return f.stored.Status.Report
}

func (f *facts) sourceUnknown() bool { return f.origin.State == reconcile.SourceUnknown }

// suspended takes the record's word where the source can't give its own.
func (f *facts) suspended() bool {
	byRecord := f.stored != nil && f.stored.Spec.Suspend
	lastKnown := f.sourceUnknown() && f.before().State == api.Suspended
	return byRecord || lastKnown || f.origin.Suspended || f.annotation(api.SuspendAnnotation) == "true"
}

// forced reports whether a request to retry is still to be carried out.
func (f *facts) forced() bool {
	return f.stored != nil && f.deployed == nil && !f.sourceUnknown() && f.retry.NewSince(f.before())
}

// deployable reports whether the spec says enough to make a release from.
func (f *facts) deployable() bool { return f.invalid == nil && f.spec.NamesChart() }

// hasRelease reports whether anything of a release is at status.Target.
func (f *facts) hasRelease() bool {
	return len(f.history.revisions)+len(f.status.Contents.Leftovers) > 0
}

// leftoversDue reports whether the newest revision is complete, or would be, so that its leftovers may go.
func (f *facts) leftoversDue() bool {
	return f.described() || f.process.mode == reconcile.DryRun && f.deployed != nil && f.deployed.err == nil
}

// described reports whether the newest revision is deployed, and is the one that the status describes.
func (f *facts) described() bool {
	return f.newest().Deployed() && f.newest().Version == f.status.RecordVersion
}

// unconfinedIn reports whether Keelson would act with its own rights on what an
// untrusted namespace holds. That namespace's users can write Helm's records there.
func (f *facts) unconfinedIn(namespace string) bool {
	return f.status.User == "" && !f.process.trusted.Has(namespace)
}

// foreignRelease reports whether the release only shares the HelmChart's name,
// having been neither written for the HelmChart nor taken over.
func (f *facts) foreignRelease() bool {
	fromK3s := f.spec.NamesChart() && slices.ContainsFunc(f.spec.Chart.Finalizers, isK3sFinalizer)
	takenOver := fromK3s || f.status.Inputs != "" || f.annotation(api.AdoptedAnnotation) != ""
	written := slices.ContainsFunc(f.history.revisions, func(r release.Revision) bool { return r.Owner == f.key.String() })
	return len(f.history.revisions) > 0 && !takenOver && !written
}

func (f *facts) inputsDigest() string {
	return inputs.ReleaseDigest(f.status.Resolved.Digest, f.inputs.values, f.settings)
}

func (f *facts) specDigest() string { return f.spec.Digest(f.settings) }

// newFileRevisions are the revisions of the source that have brought the change which is under way.
func (f *facts) newFileRevisions() []string {
	old := f.status.FileRevisions
	return slices.DeleteFunc(slices.Clone(f.fileRevisions), func(revision string) bool {
		// A record of an older Keelson lists none. The source's present revision is then the only one that may be new.
		return slices.Contains(old, revision) || len(old) == 0 && revision != api.Short(f.origin.Revision)
	})
}

// attemptKey changes with whatever could make a failed attempt succeed at once.
func (f *facts) attemptKey() string {
	h := f.spec.Chart
	return inputs.Digest(f.specDigest(), h.Spec.ChartContent, h.DeletionTimestamp, f.retry, f.approvals,
		f.settings.Patches, f.settings.RollBack, f.inputs.values.Merged, f.inputs.localDigest)
}

// lastFailure returns how the last attempt failed, unless something has changed that could help.
func (f *facts) lastFailure() error {
	last := f.memory.attempt
	if last.err == nil || last.backoff.Key != f.attemptKey() {
		return nil
	}
	return last.err
}
