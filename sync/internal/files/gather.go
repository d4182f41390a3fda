package files

import (
	"context"
	"maps"
	"slices"

	"keelson.io/keelson/apply/live"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/depends"
	"keelson.io/keelson/sync/internal/dryrun"
	"keelson.io/keelson/sync/internal/peer"
	"keelson.io/keelson/sync/internal/reconcile"
)

// gather collects a file's facts. overlay is nil but in a dry run.
func (l *Loop) gather(name string, overlay *dryrun.Overlay) *facts {
	f := l.catalog.factsOf(name)
	f.needs = l.deps.Graph.Needs(depends.File(name))
	f.peers.shared, f.approvals = l.deps.Peers.Shared(), l.approvals(f)
	if f.mode == reconcile.DryRun {
		// A dry run shows where a sync ends up, so the waits that time alone ends are over.
		f.memory = memory{}
	}
	if f.record != nil {
		writer := peer.Writer(f.record.Status.Writer)
		f.peers.writerIsSelf = writer == l.deps.Self
		if f.memory.foreign && !f.peers.writerIsSelf {
			f.peers.writerAlive, _ = writer.Alive()
		}
		f.objects.recorded = l.recordedObjects(name, f.record, f.memory.unrecorded)
	}
	if f.file != nil {
		f.objects.wanted, f.objects.refused = l.wantedObjects(f.file, overlay)
	}
	return f
}

// recordedObjects marks as unwritten the objects that another file has had since this one wrote
// them, and those that were written without the record.
func (l *Loop) recordedObjects(name string, record *api.Manifest, unrecorded map[object.Ref]string) []api.Entry {
	entries := slices.Clone(record.Status.Inventory)
	for i, e := range entries {
		if _, ahead := unrecorded[e.Ref]; ahead || !e.Patch && l.deps.Tracker.OwnedByOther(l.catalog.owner(name), e.Ref) {
			entries[i].Hash = ""
		}
	}
	return entries
}

// wantedObjects readies a file's objects for writing, and says which can't be written.
func (l *Loop) wantedObjects(f *file, overlay *dryrun.Overlay) ([]object.Item, map[object.Ref]error) {
	items, refused := slices.Clone(f.items), map[object.Ref]error{}
	for i := range items {
		item := &items[i]
		err := f.unserved[item.Ref]
		if overlay != nil && overlay.BringsAPI(item.APIVersion+"/"+item.Kind) {
			err = nil
		}
		if err == nil && api.IsHelmKind(item.Ref) {
			err = l.charts.Admit(item)
		}
		if err != nil {
			refused[item.Ref] = err
		} else if item.Marks[api.ClaimAnnotation] != "" {
			item.Finalizer = api.Finalizer
		}
	}
	return items, refused
}

// factsOf gives the facts that the catalog holds, as of one moment.
func (c *Catalog) factsOf(name string) *facts {
	c.mu.Lock()
	defer c.mu.Unlock()
	src, path := c.split(name)
	f := &facts{name: name, path: path, mode: c.deps.Mode, file: c.files[name], record: c.records[name], memory: *c.memoryOf(name)}
	f.serial, f.deletions = c.deps.Changes.Serial(depends.File(name)), c.deletions.Load()
	switch {
	case src != nil:
		f.source = sourceFacts{Source: src.Source, configured: true, server: src.server, snapshot: src.snapshot, warnings: src.warnings[path]}
		f.source.suspended = src.suspends(path)
		f.source.missingControl, f.source.inputsWithheld = missingControl(c, src, path), inputsWithheld(c, src, path)
		f.peers.copyBase = src.copies[path].Base
	case f.record != nil:
		// A source that is no longer configured counts as empty, and prunes nothing.
		former := Source{Name: f.record.Status.Source, Location: f.record.Status.Location}
		f.source = sourceFacts{Source: former, server: c.deps.Server + ":" + former.Location, snapshot: &snapshot.Snapshot{}}
	}
	refs := f.file.claimed()
	for _, e := range f.status().Inventory {
		refs = append(refs, e.Ref)
	}
	f.objects.claims = map[object.Ref]claim{}
	for _, ref := range refs {
		if others := c.claimOn(ref, name); others != (claim{}) {
			f.objects.claims[ref] = others
		}
	}
	if former := movedFrom(c, f); former != nil {
		f.inherited = inheritHistory(f.status().History, former.Status.History, c.display(former.Status.Name()), c.deps.Client.Now())
	}
	return f
}

// claimOn says what the files other than name have to do with an object. The lock must be held.
func (c *Catalog) claimOn(ref object.Ref, name string) claim {
	claims := c.deps.Owners.Of(ref)
	isOther := func(owner object.Owner) bool { return owner.IsFile() && owner.File != name }
	others := claim{recorded: slices.ContainsFunc(claims.RecordedBy, isOther), wanted: slices.ContainsFunc(claims.WantedBy, isOther)}
	byFiles := others != (claim{})
	if i := slices.IndexFunc(claims.WantedBy, object.Owner.IsRelease); i >= 0 {
		others.releaseWants, others.releaseHas = true, slices.Contains(claims.WrittenBy, claims.WantedBy[i])
	}
	if !byFiles {
		return others
	}
	recording := fileNames(claims.RecordedBy)
	owner := rightfulOwner(fileNames(claims.WantedBy), recording, c.isUnknown)
	if owner == "" || owner == name {
		return others
	}
	others.wanted = true
	others.conflict = c.display(owner)
	if where := c.files[owner].where(ref); where != "" {
		src, _ := c.split(owner)
		others.conflict = c.display(src.Name + ":" + where)
	}
	others.applied = slices.Contains(recording, owner) &&
		slices.ContainsFunc(c.records[owner].Status.Inventory, func(e api.Entry) bool { return e.Ref == ref && e.Hash != "" })
	return others
}

// gatherPrune collects what the plan for the dropped objects rests on, once the rest has been applied.
func (l *Loop) gatherPrune(f *facts, p *plan, incomplete bool) pruneFacts {
	pf := pruneFacts{
		file:       f,
		dropped:    p.objects.dropped,
		former:     p.status.Former,
		approvals:  f.approvals,
		incomplete: incomplete,
	}
	if !pf.prunes() {
		pf.presence = map[object.Ref]live.Presence{}
		for _, ref := range pf.dropped {
			_, pf.presence[ref] = l.deps.Tracker.Look(l.catalog.owner(f.name), ref, object.Owned)
		}
		return pf
	}
	c := l.catalog
	pf.since, pf.arrivals = l.gatherArrivals(f, p.status, pf.dropped)
	c.mu.Lock()
	defer c.mu.Unlock()
	src, _ := c.split(f.name)
	pf.share = c.currentShare(src)
	return pf
}

// recheckSources takes the last look at the sources before objects are deleted.
func (l *Loop) recheckSources(ctx context.Context, f *facts, dropped []object.Ref) *recheck {
	c := l.catalog
	src, _ := c.split(f.name)
	r := &recheck{suspects: map[object.Ref]string{}}
	if !src.Git && f.mode != reconcile.DryRun {
		r.unreadable = l.reader.recheck(ctx, src) != nil
	}
	r.needed, r.leavingDependent = l.deps.Graph.Dependents(depends.File(f.name))

	c.mu.Lock()
	defer c.mu.Unlock()
	moved := func(ref object.Ref) bool { return len(l.deps.Owners.Of(ref).WantedBy) > 0 }
	r.changing = slices.ContainsFunc(dropped, moved) && f.mode != reconcile.DryRun
	r.changing = r.changing || c.files[f.name] != f.file || src.snapshot.Revision != f.source.snapshot.Revision || src.err != nil ||
		isBuilding(f.source.snapshot) ||
		f.mode != reconcile.DryRun && src.beganWritingWithin(slowWrite)
	// In reverse, so that the first suspect by name is the one that is kept.
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(c.sources))) {
		other := c.sources[name]
		r.changing = r.changing || !other.wasTried() || isBuilding(other.snapshot)
		if other.snapshot == nil {
			for _, ref := range dropped {
				r.suspects[ref] = "the source " + name
			}
			continue
		}
		for _, broken := range slices.Backward(other.snapshot.Files) {
			if broken.State != snapshot.Broken {
				continue
			}
			for _, ref := range dropped {
				if broken.Mentions(ref.Kind) && broken.Mentions(ref.Name) {
					r.suspects[ref] = c.display(name + ":" + broken.Path)
				}
			}
		}
	}
	return r
}

func (l *Loop) approvals(f *facts) []string {
	var fromSource []string
	if f.source.snapshot != nil {
		fromSource = f.source.snapshot.Approved
	}
	return l.deps.Approvals(f.spec(), f.status().Held, fromSource)
}
