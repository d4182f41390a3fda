package charts

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/apply/slots"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/depends"
	"keelson.io/keelson/sync/internal/inputs"
	"keelson.io/keelson/sync/internal/owners"
	"keelson.io/keelson/sync/internal/reconcile"
	"keelson.io/keelson/sync/internal/worker"
)

// deletionLead is how long before a HelmChart a custom resource may be deleted, and count as removed with it.
const deletionLead = 5 * time.Second

// moves is the loop's view of the objects that pass between owners, and of the changes that come together.
type moves struct{ *Loop }

// LeavingResources lists the custom resources that the owners other than self are about to delete, or have.
func (l *Loop) LeavingResources(self object.Owner) []object.Ref {
	return moves{l}.leavingResources(self)
}

// leavingReleases finds the releases that are about to be uninstalled.
func (l moves) leavingReleases() map[kube.Key]bool {
	leaving, stays := map[kube.Key]bool{}, map[kube.Key]bool{}
	for _, h := range l.catalog.all() {
		file := h.Annotations[object.FileAnnotation]
		going := h.DeletionTimestamp != nil || file != "" && l.sources.Prunes(file, inputs.RefOf(api.HelmCharts, h.Key()))
		if key := inputs.TargetOf(h).Key(); going && claimedBy(h, l.deps.Instance) && !l.keepsRelease(h) {
			leaving[key] = true
		} else {
			stays[key] = true
		}
	}
	for key := range stays {
		delete(leaving, key)
	}
	return leaving
}

// keepsRelease reports whether the release would outlast the removal of its HelmChart.
func (l moves) keepsRelease(h *api.HelmChart) bool {
	record := l.Releases.Named(RecordName(l.deps.Instance, h.Key()))
	return h.Annotations[api.KeepReleaseAnnotation] == "true" || h.Annotations[api.SuspendAnnotation] == "true" ||
		strings.EqualFold(h.Annotations["keelson.io/prune"], "false") && h.DeletionTimestamp == nil ||
		record == nil || record.Spec.Suspend
}

// unwanted lists the objects that the owners other than self have on record, and are giving up.
func (l moves) unwanted(self object.Owner) []release.Offer {
	var offers []release.Offer
	leaving := l.leavingReleases()
	l.deps.Owners.Recorded(func(owner object.Owner, ref object.Ref, wanted bool) {
		if owner != self && (!wanted || leaving[owner.Release]) {
			offers = append(offers, release.Offer{Ref: ref, From: owner})
		}
	})
	slices.SortFunc(offers, func(a, b release.Offer) int { return object.Compare(a.Ref, b.Ref) })
	return offers
}

// offersTo lists what a release may take over from other owners.
func (l moves) offersTo(self object.Owner) []release.Offer {
	return slices.DeleteFunc(l.unwanted(self), func(o release.Offer) bool {
		return o.From.IsFile() && !l.sources.HasLetGo(o.From.File, o.Ref)
	})
}

func (l moves) leavingResources(self object.Owner) []object.Ref {
	var refs []object.Ref
	for _, o := range l.unwanted(self) {
		_, moves := l.deps.Owners.Of(o.Ref).WantedByOther(o.From)
		if o.Ref.IsCustom() && !moves && (o.From.IsRelease() || l.sources.Prunes(o.From.File, o.Ref)) {
			refs = append(refs, o.Ref)
		}
	}
	return refs
}

// isOffered reports whether a release is giving up an object that bears its marks.
func (l moves) isOffered(key kube.Key, ref object.Ref) bool {
	owner, claims := object.Owner{Release: key}, l.deps.Owners.Of(ref)
	return slices.Contains(claims.RecordedBy, owner) && (!slices.Contains(claims.WantedBy, owner) || l.leavingReleases()[key])
}

// offersOf lists those of a release's own objects that another release has taken, and is giving up again.
func (l moves) offersOf(target release.Target, refs []object.Ref) []release.Offer {
	var offers []release.Offer
	for _, ref := range refs {
		for _, holder := range l.deps.Owners.Of(ref).RecordedBy {
			if holder.IsRelease() && holder.Release != target.Key() && l.isOffered(holder.Release, ref) {
				offers = append(offers, release.Offer{Ref: ref, From: holder})
			}
		}
	}
	return offers
}

// wantedByOther reports whether a file, or a release that is staying, wants one of a release's objects.
func (l moves) wantedByOther(self object.Owner, ref object.Ref) bool {
	other, wanted := l.deps.Owners.Of(ref).WantedByOther(self)
	return wanted && (other.IsFile() || !l.leavingReleases()[other.Release])
}

// changedAt is when the release's last change came, which may have been with its file's.
func (l moves) changedAt(f *facts) time.Time {
	own, file := l.deps.Changes.ChangedAt(depends.Chart(f.key)), l.deps.Changes.ChangedAt(depends.File(f.status.File))
	switch {
	case own.IsZero(), l.deps.Mode != reconcile.Daemon:
		return l.started
	case file.Before(own) && own.Sub(file) < f.origin.PruneDelay+deletionLead:
		return file
	}
	return own
}

func (l moves) arrivalsWith(f *facts) owners.Arrivals {
	return l.deps.Changes.With(depends.Chart(f.key), l.changedAt(f), f.origin.PruneDelay, depends.Nodes(f.status.Awaits))
}

// stillAt is when the directory has been still long enough for a prune. A single sync reads it only once.
func (l moves) stillAt(f *facts) time.Time {
	if l.deps.Mode != reconcile.Daemon || l.deps.Changes.ChangedAt(depends.Chart(f.key)).IsZero() {
		return time.Time{}
	}
	return l.changedAt(f).Add(f.origin.PruneDelay)
}

// prepareMoves tells an operation what it may take from other owners, and what it must leave for them.
func (e executor) prepareMoves(task *worker.Task, w *worker.Worker) {
	l, f, self := moves{e.loop}, e.facts, object.Owner{Release: task.Target.Key()}
	task.Options.Removal.Patience = l.deps.Mode.Patience()
	if task.IsUninstall() {
		task.Options.Removal.After, task.Options.Removal.Since = l.leavingResources(self), l.deps.Client.Now().Add(-deletionLead)
		if at := f.spec.Chart.DeletionTimestamp; !at.IsZero() {
			task.Options.Removal.Since = at.Add(-deletionLead)
		}
	} else {
		task.Options.Offers = l.offersTo(self)
	}
	// A rollback drops only what a failed revision added, so nothing else can be its replacement.
	awaitsOthers := !task.IsUninstall() && task.Decision.Action != release.Rollback
	spare := func(refs []object.Ref) []object.Ref {
		if awaitsOthers {
			if a := l.arrivalsWith(f); len(a.Underway)+len(a.Failed) > 0 || time.Now().Before(l.stillAt(f)) {
				return refs // The sweep knows when their turn has come.
			}
		}
		// A release that moves to another namespace is uninstalled whole before the next is rendered.
		next := object.Owner{Release: inputs.TargetOf(f.spec.Chart).Key()}
		return slices.DeleteFunc(slices.Clone(refs), func(ref object.Ref) bool {
			other, _ := l.deps.Owners.Of(ref).WantedByOther(self)
			return other == next || !l.wantedByOther(self, ref)
		})
	}
	// A Job must be told beforehand. In this process the question waits, so that deletions still come before the last hooks.
	task.Options.Spared = spare(slices.Concat(refsOf(task.Options.Known.Objects), task.Options.Known.Leftovers))
	w.Spare = func(ctx context.Context, refs []object.Ref) []object.Ref {
		if pause := time.Until(l.stillAt(f)); pause > 0 && awaitsOthers {
			defer slots.Waiting(ctx)()
			_ = kube.Sleep(ctx, pause) // If it is cut short, all is spared.
		}
		return spare(refs)
	}
}

// publishRendered tells other owners what the chart now wants, where no record will: after
// a dry run, or when the revision was refused for objects that others still have.
func (e executor) publishRendered(op *operation) {
	var conflict *object.ConflictError
	var refs []object.Ref
	if op.result.Revision.Number == 0 && (op.err == nil || errors.As(op.err, &conflict)) {
		refs = refsOf(op.result.State.Objects)
	}
	if e.loop.deps.Owners.SetRendered(object.Owner{Release: op.target.Key()}, refs) && refs != nil && !e.dryRun() {
		e.loop.wakeRefused()
	}
}

// isFailing reports whether a record says that its release is not as wanted.
func isFailing(record *api.Release) bool {
	if record == nil {
		return false
	}
	return record.Status.State == api.Failed || record.Status.State == api.Waiting || len(record.Status.Contents.Held) > 0
}

// noteChange tells the other owners' prunes of an edit to a HelmChart, which may be nil.
// A dry run would never answer it, and another controller's HelmChart replaces nothing of ours.
func (l moves) noteChange(h *api.HelmChart) {
	if h != nil && l.deps.Mode != reconcile.DryRun && claimOf(h, l.deps.Instance, l.options.Claim) != notOurs {
		l.deps.Changes.Changed(depends.Chart(h.Key()), time.Now())
	}
}

// expect tells the other owners' prunes that a HelmChart is about to be looked at. What has long failed holds up none.
func (l moves) expect(key kube.Key, at time.Time) {
	if isFailing(l.Releases.Named(RecordName(l.deps.Instance, key))) {
		at = time.Time{}
	}
	l.deps.Changes.Expect(depends.Chart(key), at)
}

// progressOfVerdict says how far a verdict leaves the release.
func progressOfVerdict(p plan) owners.Progress {
	switch {
	case p.silent, p.state == stateDeploy, p.state == stateWaitingForDependency && p.next.Busy:
		return owners.Underway
	case p.err != nil && p.state != stateHeld && p.state != stateMoveHeld: // A hold holds up nothing else.
		return owners.Failed
	}
	return owners.Applied
}

// reportProgress is left to the rounds in a dry run, which see how each step ends.
func (l moves) reportProgress(f *facts, progress owners.Progress) {
	if l.deps.Mode == reconcile.DryRun {
		return
	}
	node := depends.Chart(f.key)
	if h := f.spec.Chart; h == nil || h.DeletionTimestamp != nil {
		progress = owners.Applied // What is leaving replaces nothing.
	}
	if progress == owners.Failed && !isFailing(f.stored) {
		l.deps.Changes.Found(node)
	}
	if f.spec.Chart == nil || f.claim == notOurs || progress == owners.Applied {
		l.deps.Owners.SetRendered(object.Owner{Release: f.status.Target.Key()}, nil)
	}
	l.deps.Changes.Report(node, f.serial, progress)
}

// readReleaseClaims notes the leftovers that another release wants, and whether it has taken them yet.
func (g gatherer) readReleaseClaims(ctx context.Context, target release.Target, refs []object.Ref) {
	client, self := g.loop.deps.Client, object.Owner{Release: target.Key()}
	for _, ref := range refs {
		if _, byFile := g.facts.fileClaims[ref]; byFile || !(moves{g.loop}).wantedByOther(self, ref) {
			continue
		}
		taken := false
		if resource, err := client.Kinds.Preferred(ref.Group, ref.Kind); err == nil {
			live, err := client.Get(ctx, resource, ref.Namespace, ref.Name, kube.MetadataOnly)
			taken = err == nil && (live == nil || object.OwnerOf(live) != self)
		}
		g.facts.fileClaims[ref] = fileClaim{recorded: taken}
	}
}
