package files

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.io/keelson/apply/live"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/depends"
	"keelson.io/keelson/sync/internal/owners"
	"keelson.io/keelson/sync/internal/queue"
	"keelson.io/keelson/sync/internal/reconcile"
)

// The reasons to hold a prune whatever the object is.
const (
	holdLargeShare     = "a large share of the source would go at once"
	holdRetargeted     = "the file still exists but no longer targets this cluster"
	holdOtherLocation  = "it was applied from another location, "
	holdInputsWithheld = "the kustomization has gone and its inputs have not, as in a copy that is not finished"
	holdUnreplaced     = "not all of the file could be applied, and what failed may be its replacement"
)

const (
	// dependentsGrace lets the files that depend on a removed one be removed with it.
	dependentsGrace = time.Second
	// dependentsTimeout bounds the wait for those files to go first.
	dependentsTimeout = 5 * time.Minute
	prunePoll         = 250 * time.Millisecond
	unreadablePoll    = 5 * time.Second
)

// pruneFacts is what the plan for a file's dropped objects rests on.
type pruneFacts struct {
	file    *facts
	dropped []object.Ref
	// former is the other location that the objects may have been applied from.
	former    string
	approvals []string
	// incomplete says that some of the file's objects have failed, wait or are held.
	incomplete bool
	share      share
	// since is when the objects were dropped, and arrivals what came with that change.
	since    time.Time
	arrivals owners.Arrivals
	// presence is gathered only for the objects that are to stay.
	presence map[object.Ref]live.Presence
	// recheck is costly, and is nil until the plan asks for it.
	recheck *recheck
}

// recheck is the last look at the sources before objects are deleted.
type recheck struct {
	// unreadable and changing say that the source failed to read, or is not still yet.
	unreadable, changing bool
	// needed says that something depends on the file; leavingDependent is one such that is going too.
	needed           bool
	leavingDependent depends.Node
	// suspects names, for an object, a place that can't be read and that it may have moved to.
	suspects map[object.Ref]string
}

// prunes reports whether what the file no longer states is to go.
func (f pruneFacts) prunes() bool { return f.file.file != nil || f.file.source.PruneRemoved }

// isAllHeld reports whether each dropped object is held, and has no yes.
func (f pruneFacts) isAllHeld() bool { return len(stillHeld(f)) >= len(f.dropped) }

type pruneState string

const (
	// orphaning leaves the objects of a removed file.
	orphaning pruneState = "orphaning"
	// pruneDelayed waits, as a cut file often parses, and what left one file may turn up in another.
	pruneDelayed pruneState = "delayed"
	// needsRecheck asks to be planned again with pruneFacts.recheck.
	needsRecheck pruneState = "needs a recheck"
	pruning      pruneState = "pruning"
)

// prunePlan is what to do with a file's dropped objects.
type prunePlan struct {
	state  pruneState
	result reconcile.Result
	delete []object.Ref
	// hold, if not empty, is why each deletion needs approval.
	hold string
	// forget leaves the inventory, as the objects have gone.
	forget []object.Ref
}

// planPrune decides what becomes of the objects that no file wants. It is a pure function.
func planPrune(f pruneFacts, now time.Time) prunePlan {
	if !f.prunes() {
		return planOrphans(f)
	}
	if pause, why := pruneDelay(f, now); pause > 0 {
		result := reconcile.Result{State: api.Applying, Note: why, Held: stillHeld(f), Next: queue.Soon(pause)}
		return prunePlan{state: pruneDelayed, result: result}
	}
	if len(f.arrivals.Underway) > 0 {
		// The file is incomplete or all is held, yet a yes would delete what an arrival is about to want.
		// The wait is not busy, so that an arrival which depends on this file learns that it can't go ahead.
		// It leaves the record as it is, since at each start every file is under way.
		return prunePlan{state: pruneDelayed, result: reconcile.Result{Held: stillHeld(f), Next: queue.Next{After: f.arrivals.Poll()}}}
	}
	if f.recheck == nil {
		return prunePlan{state: needsRecheck}
	}
	p := prunePlan{state: pruning, hold: holdReason(f)}
	for _, ref := range f.dropped {
		place := f.recheck.suspects[ref]
		if place == "" {
			p.delete = append(p.delete, ref)
			continue
		}
		p.result.Wait(fmt.Sprintf("%s: %s is not pruned while %s, where it may have moved, can't be read", f.file.path, ref, place))
		p.result.Schedule(queue.Next{After: unreadablePoll, Blocked: true})
	}
	return p
}

func planOrphans(f pruneFacts) prunePlan {
	p := prunePlan{state: orphaning, result: reconcile.Result{State: api.Orphaned}}
	p.result.Note = "the file was removed and its objects stay; to delete them, put an empty file in its place or use --prune-removed"
	if !f.file.source.configured {
		p.result.Note = fmt.Sprintf("the source %s is no longer configured, and its objects stay", f.file.source.Name)
	}
	for _, ref := range f.dropped {
		switch f.presence[ref] {
		case live.Absent:
			p.forget = append(p.forget, ref)
		case live.Pending:
			p.result.Schedule(queue.Soon(time.Second))
		case live.Present, live.Unknowable:
		}
	}
	return p
}

// pruneDelay says how long to wait before pruning, and why.
func pruneDelay(f pruneFacts, now time.Time) (time.Duration, string) {
	const settling = "pruning once the source has been still for a moment"
	still := f.file.sinceChange(now)
	wholeFileGoes := !f.file.file.isParsed() || len(f.file.objects.wanted) == 0
	switch r := f.recheck; {
	case still < f.file.source.PruneDelay:
		return f.file.source.PruneDelay - still, settling
	case len(f.arrivals.Underway) > 0 && !f.incomplete && !f.isAllHeld():
		return f.arrivals.Poll(), f.arrivals.Note()
	case r == nil:
	case r.unreadable:
		return unreadablePoll, "pruning once the source can be read again"
	case r.changing:
		return prunePoll, settling
	case wholeFileGoes && r.needed && still < dependentsGrace:
		return dependentsGrace, settling
	case wholeFileGoes && r.leavingDependent != "" && still < dependentsTimeout:
		return prunePoll, "pruning after " + string(r.leavingDependent) + ", which depends on it"
	}
	return 0, ""
}

// holdReason is why to ask before pruning anything of this file, or nothing.
func holdReason(f pruneFacts) string {
	// What was held stays so, though approvals elsewhere shrink the share.
	wasLarge := slices.ContainsFunc(f.file.status().Held, func(h api.Hold) bool { return h.Reason == holdLargeShare })
	switch fileState := f.file.file.state(); {
	case fileState == snapshot.Disabled:
		return ""
	case fileState == snapshot.Untargeted:
		return holdRetargeted
	case f.file.source.inputsWithheld:
		return holdInputsWithheld
	case f.former != "":
		return holdOtherLocation + f.former
	case wasLarge || f.share.isLarge():
		return holdLargeShare
	case f.incomplete:
		return holdUnreplaced
	}
	return cmp.Or(doubtAbout(f), f.arrivals.Hold())
}

// doubtAbout finds a document of doubtful identity that may have been meant as one of the dropped objects.
func doubtAbout(f pruneFacts) string {
	if f.file.file == nil {
		return ""
	}
	for _, o := range f.file.file.Objects {
		if o.Doubt != "" && slices.ContainsFunc(f.dropped, func(ref object.Ref) bool { return ref.Kind == o.Kind || ref.Name == o.Name }) {
			return fmt.Sprintf("the %s on line %d %s, which may be why it is no longer stated", o.Kind, o.Line, o.Doubt)
		}
	}
	return ""
}

// stillHeld keeps the holds in the status during a delay, but for those that have been approved.
func stillHeld(f pruneFacts) []api.Hold {
	unapproved := map[string]bool{}
	for _, ref := range f.dropped {
		unapproved[ref.ID()] = !ref.MatchesAny(f.approvals)
	}
	isOver := func(h api.Hold) bool { return !unapproved[h.ID] || h.ApprovedBy(f.approvals) }
	return slices.DeleteFunc(slices.Clone(f.file.status().Held), isOver)
}

// pruningStatus is what the record keeps of a prune. waits says that some deletion is not finished.
func pruningStatus(f pruneFacts, old api.Pruning, waits bool) api.Pruning {
	if len(f.arrivals.Awaited) == 0 && len(f.arrivals.Underway) == 0 && !waits {
		return api.Pruning{}
	}
	next := api.Pruning{Since: old.Since, Awaits: depends.Strings(f.arrivals.Awaited)}
	if next.Since.IsZero() && (waits || len(next.Awaits) > 0) {
		next.Since = metav1.NewTime(f.since.Truncate(time.Second))
	}
	return next
}
