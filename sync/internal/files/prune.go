package files

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/live"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/depends"
	"keelson.io/keelson/sync/internal/queue"
)

// The reasons to hold a prune whatever the object is.
const (
	largeShare = "a large share of the source would go at once"
	retargeted = "the file still exists but no longer targets this cluster"
	otherPlace = "it was applied from another location, "
	unreplaced = "not all of the file could be applied, and what failed may be its replacement"
)

// stranger is true if the record may be of another directory's file of the
// same name: it was written from elsewhere, and the two have no object in common.
func (p *pass) stranger() bool {
	if p.record == nil || p.record.Status.Location == p.src.Location || p.Shared() && !p.src.Git {
		return false
	}
	if p.file == nil {
		return true
	}
	recorded := map[object.Ref]bool{}
	for _, e := range p.facts.recorded {
		recorded[e.Ref] = true
	}
	return !slices.ContainsFunc(p.facts.wanted, func(item object.Item) bool { return recorded[item.Ref] })
}

// holdFor is the reason to ask before pruning anything of this file, if any.
func (p *pass) holdFor() string {
	switch {
	case p.state() == snapshot.Disabled:
		return ""
	case p.state() == snapshot.Untargeted:
		return retargeted
	case p.status.Former != "":
		return otherPlace + p.status.Former
	}
	// What was held stays so, though approvals elsewhere shrink the share.
	for _, hold := range p.before.Held {
		if hold.Reason == largeShare {
			return hold.Reason
		}
	}
	if p.shareOf(p.src).isLarge() {
		return largeShare
	}
	if p.incomplete {
		return unreplaced
	}
	return ""
}

// prunes reports whether what the file no longer states is to go.
func (p *pass) prunes() bool { return p.file != nil || p.src.PruneRemoved }

// dropAll deals with the objects that no file wants any more.
func (p *pass) dropAll(ctx context.Context, dropped []object.Ref) {
	node := depends.File(p.name)
	if p.file == nil && p.record != nil {
		p.Graph.Link(node, depends.Nodes(p.before.DependsOn), nil)
	}
	leaving := false
	defer func() { p.Graph.SetLeaving(node, leaving) }()
	if len(dropped) == 0 {
		return
	}
	if !p.prunes() {
		p.orphan(dropped)
		return
	}
	for _, ref := range dropped {
		if ref.Is(api.HelmCharts) {
			p.Graph.SetLeaving(depends.Chart(ref.Key()), true)
		}
	}
	hold := p.holdFor()
	if pause, why := p.pruneWait(ctx); pause > 0 {
		leaving = true
		p.next = p.next.And(queue.Soon(pause))
		p.findings.Held = append(p.findings.Held, p.stillHeld(dropped)...)
		p.findings.Resting, p.findings.Note = api.Applying, why
		return
	}
	dropped = slices.DeleteFunc(slices.Clone(dropped), p.mayBeElsewhere)
	outcomes := p.applier.DeleteAll(ctx, dropped, object.Deletion{Hold: hold})
	for i := range outcomes {
		outcomes[i].Where = p.path
		if o := outcomes[i]; o.Done() {
			p.forget(o.Ref)
		} else if o.Verb == object.Failed {
			p.memory.failures++
			passing := kube.IsTransient(o.Err)
			p.next, leaving = p.next.And(queue.Next{After: queue.Backoff(3, passing), Busy: passing}), passing
		}
	}
	p.findings.Add(outcomes...)
}

func (p *pass) stillHeld(dropped []object.Ref) []api.Hold {
	ids := map[string]bool{}
	for _, ref := range dropped {
		ids[ref.ID()] = !p.applier.Approved(ref)
	}
	return slices.DeleteFunc(slices.Clone(p.before.Held), func(h api.Hold) bool { return !ids[h.ID] })
}

func (p *pass) forget(ref object.Ref) {
	if i, found := slices.BinarySearchFunc(p.status.Inventory, ref, func(e api.Entry, ref object.Ref) int { return object.Compare(e.Ref, ref) }); found {
		p.status.Inventory = slices.Delete(p.status.Inventory, i, i+1)
	}
}

// orphan leaves the objects of a removed file, and forgets those that have
// been deleted since.
func (p *pass) orphan(dropped []object.Ref) {
	for _, ref := range dropped {
		switch _, presence := p.Keeper.Tracker.Look(p.owner(), ref, object.Owned); presence {
		case live.Absent:
			p.forget(ref)
		case live.Pending:
			p.next = p.next.And(queue.Soon(time.Second))
		case live.Present, live.Unknowable:
		}
	}
	p.findings.Resting = api.Orphaned
	p.findings.Note = "the file was removed and its objects stay; to delete them, put an empty file in its place or use --prune-removed"
	if p.sources[p.src.Name] == nil {
		p.findings.Note = fmt.Sprintf("the source %s is no longer configured, and its objects stay", p.src.Name)
	}
}

// pruneWait says how long to wait before pruning, and why. A cut file often
// parses, and what left one file may be about to turn up in another.
func (p *pass) pruneWait(ctx context.Context) (time.Duration, string) {
	const settling = "pruning once the source has been still for a moment"
	if left := p.src.PruneDelay - time.Since(p.memory.changed); left > 0 {
		return left, settling
	}
	if !p.src.Git && p.read(ctx, p.src) != nil {
		return 5 * time.Second, "pruning once the source can be read again"
	}
	p.mu.Lock()
	unsettled := p.files[p.name] != p.file || p.src.snapshot.Revision != p.snapshot.Revision || p.src.err != nil
	for _, since := range p.src.writing {
		unsettled = unsettled || time.Since(since) < slowWrite
	}
	for _, src := range p.sources {
		select {
		case <-src.read:
		default:
			unsettled = true
		}
	}
	p.mu.Unlock()
	if unsettled {
		return 250 * time.Millisecond, settling
	}
	if p.state() != snapshot.Parsed || len(p.facts.wanted) == 0 {
		needed, first := p.Graph.Dependents(depends.File(p.name))
		if needed && time.Since(p.memory.changed) < time.Second {
			return time.Second, settling
		}
		if first != "" && time.Since(p.memory.changed) < 5*time.Minute {
			return 250 * time.Millisecond, "pruning after " + string(first) + ", which depends on it"
		}
	}
	return 0, ""
}

// mayBeElsewhere spares an object that may have moved to a source that has
// never been read, or to a broken file that mentions it.
func (p *pass) mayBeElsewhere(ref object.Ref) bool {
	place := p.suspect(ref)
	if place != "" {
		p.findings.Waits = append(p.findings.Waits, fmt.Sprintf("%s: %s is not pruned while %s, where it may have moved, can't be read", p.path, ref, place))
		p.next = p.next.And(queue.Next{After: 5 * time.Second, Blocked: true})
	}
	return place != ""
}

func (l *Loop) suspect(ref object.Ref) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(l.sources)) {
		src := l.sources[name]
		if src.snapshot == nil {
			return "the source " + name
		}
		for _, f := range src.snapshot.Files {
			if f.State == snapshot.Broken && f.Mentions(ref.Kind) && f.Mentions(ref.Name) {
				return l.display(name + ":" + f.Path)
			}
		}
	}
	return ""
}
