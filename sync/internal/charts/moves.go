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
	"keelson.io/keelson/sync/internal/records"
	"keelson.io/keelson/sync/internal/worker"
)

// deletionLead is how long before a HelmChart a custom resource may be deleted, and count as removed with it.
const deletionLead = 5 * time.Second

// moves is the loop's view of the objects that pass between owners, and of the changes that come together.
type moves struct {
	deps     *reconcile.Deps
	catalog  *watchedCatalog
	releases *records.Table[api.ReleaseStatus]
	sources  Sources
	// claim is Options.Claim.
	claim   string
	started time.Time
}

// isLeaving reports whether a release is about to be uninstalled.
func (m moves) isLeaving(release kube.Key) bool {
	stays := func(h *api.HelmChart) bool {
		going := h.DeletionTimestamp != nil || m.isPruned(h)
		return !going || !claimedBy(h, m.deps.Instance) || m.keepsRelease(h)
	}
	charts := m.catalog.targeting(release)
	return len(charts) > 0 && !slices.ContainsFunc(charts, stays)
}

// mayLeave lists the releases whose HelmChart has been deleted, or is among the dropped objects.
func (m moves) mayLeave(dropped map[object.Owner][]object.Ref) (releases []kube.Key) {
	keys := m.catalog.beingDeleted()
	for _, refs := range dropped {
		for _, ref := range refs {
			if ref.IsHelmChart() {
				keys = append(keys, ref.Key())
			}
		}
	}
	for _, key := range keys {
		if h := m.catalog.chart(key); h != nil {
			releases = append(releases, inputs.TargetOf(h).Key())
		}
	}
	return releases
}

// isPruned reports whether the HelmChart's file has dropped it, and is about to delete it.
func (m moves) isPruned(h *api.HelmChart) bool {
	file := h.Annotations[object.FileAnnotation]
	return file != "" && m.sources.Prunes(file, object.RefOf(api.HelmCharts, h.Key()))
}

// keepsRelease reports whether the release would outlast the removal of its HelmChart.
func (m moves) keepsRelease(h *api.HelmChart) bool {
	record := m.releases.Named(RecordName(m.deps.Instance, h.Key()))
	return h.Annotations[api.KeepReleaseAnnotation] == "true" || h.Annotations[api.SuspendAnnotation] == "true" ||
		strings.EqualFold(h.Annotations["keelson.io/prune"], "false") && h.DeletionTimestamp == nil ||
		record == nil || record.Spec.Suspend
}

// unwanted lists, in no order, the matching objects that the owners other than self have on record and are giving up.
func (m moves) unwanted(self object.Owner, matches func(object.Ref) bool) []release.Offer {
	givenUp := m.deps.Owners.Dropped()
	for _, key := range m.mayLeave(givenUp) {
		owner := object.Owner{Release: key}
		if all := m.deps.Owners.Recorded(owner); slices.ContainsFunc(all, matches) && m.isLeaving(key) {
			givenUp[owner] = all
		}
	}
	delete(givenUp, self)
	var offers []release.Offer
	for owner, refs := range givenUp {
		for _, ref := range refs {
			if matches(ref) {
				offers = append(offers, release.Offer{Ref: ref, From: owner})
			}
		}
	}
	return offers
}

// offersTo lists what a release may take over from other owners.
func (m moves) offersTo(self object.Owner) []release.Offer {
	all := func(object.Ref) bool { return true }
	return slices.DeleteFunc(m.unwanted(self, all), func(o release.Offer) bool {
		return o.From.IsFile() && !m.sources.HasLetGo(o.From.File, o.Ref)
	})
}

// isOffered reports whether a release is giving up an object that bears its marks.
func (m moves) isOffered(key kube.Key, ref object.Ref) bool {
	owner, claims := object.Owner{Release: key}, m.deps.Owners.Of(ref)
	return slices.Contains(claims.RecordedBy, owner) && (!slices.Contains(claims.WantedBy, owner) || m.isLeaving(key))
}

// offersOf lists those of a release's own objects that another release has taken, and is giving up again.
func (m moves) offersOf(target release.Target, refs []object.Ref) []release.Offer {
	var offers []release.Offer
	for _, ref := range refs {
		for _, holder := range m.deps.Owners.Of(ref).RecordedBy {
			if holder.IsRelease() && holder.Release != target.Key() && m.isOffered(holder.Release, ref) {
				offers = append(offers, release.Offer{Ref: ref, From: holder})
			}
		}
	}
	return offers
}

// wantedByOther names a file, or a release that is staying, that wants one of a release's objects.
func (m moves) wantedByOther(self object.Owner, ref object.Ref) (other object.Owner, wanted bool) {
	for _, other := range m.deps.Owners.Of(ref).WantedBy {
		if other != self && (other.IsFile() || !m.isLeaving(other.Release)) {
			return other, true
		}
	}
	return object.Owner{}, false
}

// changedAt is when the release's last change came, which may have been with its file's.
func (m moves) changedAt(f *facts) time.Time {
	own, file := m.deps.Changes.ChangedAt(depends.Chart(f.key)), m.deps.Changes.ChangedAt(depends.File(f.status.File))
	switch {
	case own.IsZero(), m.deps.Mode != reconcile.Daemon:
		return m.started
	case file.Before(own) && own.Sub(file) < f.origin.PruneDelay+deletionLead:
		return file
	}
	return own
}

func (m moves) arrivalsWith(f *facts) owners.Arrivals {
	return m.deps.Changes.With(owners.Removal{
		By: depends.Chart(f.key), At: m.changedAt(f), Lead: f.origin.PruneDelay,
		Known: depends.Nodes(f.status.Awaits), Inferred: m.sources.UnappliedAt(f.newFileRevisions(), m.failing),
	})
}

// fileRevisions gives, sorted, the revisions of the files that state and configure a HelmChart.
func (m moves) fileRevisions(spec inputs.Spec) []string {
	revisions := []string{m.sources.RevisionOf(spec.Chart.Annotations[object.FileAnnotation])}
	for _, config := range spec.Configs {
		revisions = append(revisions, m.sources.RevisionOf(config.Annotations[object.FileAnnotation]))
	}
	slices.Sort(revisions)
	return slices.DeleteFunc(slices.Compact(revisions), func(revision string) bool { return revision == "" })
}

// Failing has the HelmCharts whose record says that the release is not as wanted.
func (l *Loop) Failing() map[kube.Key]bool { return l.moves.failing() }

func (m moves) failing() map[kube.Key]bool {
	failing := map[kube.Key]bool{}
	for _, record := range m.releases.All() {
		if isFailing(record) {
			failing[record.Status.Key()] = true
		}
	}
	return failing
}

// stillAt is when the directory has been still long enough for a prune. A single sync reads it only once.
func (m moves) stillAt(f *facts) time.Time {
	if m.deps.Mode != reconcile.Daemon || m.deps.Changes.ChangedAt(depends.Chart(f.key)).IsZero() {
		return time.Time{}
	}
	return m.changedAt(f).Add(f.origin.PruneDelay)
}

// prepareMoves tells an operation what it may take from other owners, and what it must leave for them.
func (e executor) prepareMoves(task *worker.Task, w *worker.Worker, inJob bool) {
	m, f, self := e.loop.moves, e.facts, object.Owner{Release: task.Target.Key()}
	task.Options.Removal.Patience = m.deps.Mode.Patience()
	if task.IsUninstall() {
		task.Options.Removal = m.orderFor(f, task.Target)
	} else {
		task.Options.Offers = m.offersTo(self)
	}
	// A rollback drops only what a failed revision added, so nothing else can be its replacement.
	awaitsOthers := !task.IsUninstall() && task.Decision.Action != release.Rollback
	spare := func(refs []object.Ref) []object.Ref {
		if awaitsOthers {
			a, others := m.arrivalsWith(f), m.orderFor(f, task.Target)
			if len(a.Underway)+len(a.Failed)+len(others.After)+len(others.Staying) > 0 || time.Now().Before(m.stillAt(f)) {
				return refs // The sweep knows when their turn has come.
			}
		}
		// A release that moves to another namespace is uninstalled whole before the next is rendered.
		next := object.Owner{Release: inputs.TargetOf(f.spec.Chart).Key()}
		return slices.DeleteFunc(slices.Clone(refs), func(ref object.Ref) bool {
			other, wanted := m.wantedByOther(self, ref)
			return other == next || !wanted
		})
	}
	// A Job must be told beforehand. In this process the question waits, so that deletions still come before the last hooks.
	if inJob {
		known := slices.Concat(refsOf(task.Options.Known.Objects), task.Options.Known.Leftovers)
		task.Options.Spared = spare(known)
		for _, ref := range known {
			if other, wanted := m.wantedByOther(self, ref); wanted {
				task.Options.Wants = append(task.Options.Wants, release.Want{Ref: ref, By: other})
			}
		}
	}
	w.WantedBy = func(ref object.Ref) object.Owner {
		other, _ := m.wantedByOther(self, ref)
		return other
	}
	w.Spare = func(ctx context.Context, refs []object.Ref) []object.Ref {
		if pause := time.Until(m.stillAt(f)); pause > 0 && awaitsOthers {
			defer slots.Waiting(ctx)()
			_ = kube.Sleep(ctx, pause) // If it is cut short, all is spared.
		}
		return spare(refs)
	}
}

// publishRendered tells other owners what the chart now wants, where no record does: after a dry run,
// when the revision was refused for objects that others still have, and until a new revision is on record.
func (e executor) publishRendered(op *operation) {
	var conflict *object.ConflictError
	var refs []object.Ref
	unwritten := op.result.Revision.Number == 0
	if op.err == nil || unwritten && errors.As(op.err, &conflict) {
		refs = refsOf(op.result.State.Objects)
	}
	if e.loop.deps.Owners.SetRendered(object.Owner{Release: op.target.Key()}, refs) && refs != nil && unwritten && !e.dryRun() {
		e.loop.wakeRefused()
	}
}

// isFailing reports whether a record says that its release is not as wanted.
func isFailing(record *api.Release) bool {
	if record == nil {
		return false
	}
	s := &record.Status
	moveHeld := slices.ContainsFunc(s.Held, func(h api.Hold) bool { return h.ID == moveRef(s.Target).ID() })
	return s.State == api.Failed || s.State == api.Waiting || len(s.Contents.Held) > 0 || moveHeld
}

// noteChange tells the other owners' prunes of an edit to a HelmChart, which may be nil.
// A dry run would never answer it, and another controller's HelmChart replaces nothing of ours.
func (m moves) noteChange(h *api.HelmChart) {
	if h == nil || m.deps.Mode == reconcile.DryRun || claimOf(h, m.deps.Instance, m.claim) == notOurs {
		return
	}
	changes, node := m.deps.Changes, depends.Chart(h.Key())
	changes.Changed(node, time.Now())
	if h.DeletionTimestamp != nil {
		// What is leaving replaces nothing. Else each prune of a HelmChart would hold up all the others.
		changes.Report(node, changes.Serial(node), owners.Applied)
	}
}

// expect tells the other owners' prunes that a HelmChart is about to be looked at. What has long failed holds up none.
func (m moves) expect(key kube.Key, at time.Time) {
	if isFailing(m.releases.Named(RecordName(m.deps.Instance, key))) {
		at = time.Time{}
	}
	m.deps.Changes.Expect(depends.Chart(key), at)
}

// progressOfVerdict says how far a verdict leaves the release.
func progressOfVerdict(p plan) owners.Progress {
	switch {
	case p.silent, p.state == stateDeploy, p.state == stateWaitingForDependency && p.next.Busy:
		return owners.Underway
	case p.err != nil && p.state != stateWaitingForRival: // The rival's prune is what ends that wait.
		return owners.Failed
	}
	return owners.Applied
}

// reportProgress is left to the rounds in a dry run, which see how each step ends.
func (m moves) reportProgress(f *facts, progress owners.Progress) {
	if m.deps.Mode == reconcile.DryRun {
		return
	}
	node := depends.Chart(f.key)
	if h := f.spec.Chart; h == nil || h.DeletionTimestamp != nil || progress == owners.Failed && m.isPruned(h) {
		progress = owners.Applied // What is leaving replaces nothing.
	}
	if progress == owners.Failed && !isFailing(f.stored) {
		m.deps.Changes.Found(node)
	}
	// The prunes that this wakes must see what a new revision drops, and the record doesn't say that yet.
	if f.spec.Chart == nil || f.claim == notOurs || progress == owners.Applied && f.deployed == nil {
		m.deps.Owners.SetRendered(object.Owner{Release: f.status.Target.Key()}, nil)
	}
	m.deps.Changes.Report(node, f.serial, progress)
}

// readOtherReleases notes the leftovers that another release wants, and whether it has taken them yet.
func (g gatherer) readOtherReleases(ctx context.Context, target release.Target, refs []object.Ref) {
	client, self := g.loop.deps.Client, object.Owner{Release: target.Key()}
	for _, ref := range refs {
		_, byFile := g.facts.otherOwners[ref]
		if _, wanted := g.loop.moves.wantedByOther(self, ref); byFile || !wanted {
			continue
		}
		taken := false
		if resource, err := client.Kinds.Preferred(ref.Group, ref.Kind); err == nil {
			live, err := client.Get(ctx, resource, ref.Namespace, ref.Name, kube.MetadataOnly)
			taken = err == nil && (live == nil || object.OwnerOf(live) != self)
		}
		g.facts.otherOwners[ref] = otherOwner{recorded: taken}
	}
}
