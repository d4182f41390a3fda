package files

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/depends"
	"keelson.io/keelson/sync/internal/queue"
	"keelson.io/keelson/sync/internal/reconcile"
)

// Catalog is the files of all sources beside their records, under one lock, so
// that a reconcile gathers a consistent view. It makes no request itself.
type Catalog struct {
	deps    *reconcile.Deps
	queue   *queue.Queue[string]
	sources map[string]*source
	pending *pendingFiles
	// started stands for the time of each change that the first read of a source finds.
	started time.Time
	// deletions counts the prunes that have deleted something, which may have been in another file's way.
	deletions atomic.Int64

	mu      sync.Mutex
	leading bool
	// Files, records and memories go by name, "source:path".
	files    map[string]*file
	records  map[string]*api.Manifest
	memories map[string]*memory
	// notable has the names that NotableFiles lists, even if they are ready.
	notable map[string]bool
	// removals counts the files and records that have gone, and the loads of copies that may be of such files.
	removals int
}

// memory is what the process knows of a file that no record says.
type memory struct {
	// changedAt is when the file last changed or went.
	changedAt time.Time
	// edited is set by a change that was seen while leading.
	edited bool
	// foreign is set by another process's write to the record.
	foreign bool
	// rewound is set once a restore of the cluster has taken the record back.
	rewound bool
	attempts
}

// attempts is the part of memory that each reconcile hands to the next.
type attempts struct {
	// forceRepair is set until the objects of a changed file have been checked for drift.
	forceRepair bool
	// failed has the objects that are not tried again while the backoff is active.
	failed  map[object.Ref]object.Outcome
	backoff reconcile.Backoff
	// unrecorded has the hashes of the objects that were written while the record was refused.
	unrecorded map[object.Ref]string
}

// NewCatalog makes an empty catalog, which adds to q the files that need a reconcile.
func NewCatalog(deps *reconcile.Deps, sources []Source, q *queue.Queue[string]) *Catalog {
	c := &Catalog{
		deps:     deps,
		queue:    q,
		sources:  map[string]*source{},
		pending:  newPendingFiles(),
		started:  time.Now(),
		files:    map[string]*file{},
		records:  map[string]*api.Manifest{},
		memories: map[string]*memory{},
		notable:  map[string]bool{},
	}
	for _, config := range sources {
		c.sources[config.Name] = newSource(config, deps.Server)
	}
	return c
}

// Has reports whether a source of that name is configured.
func (c *Catalog) Has(source string) bool { return c.sources[source] != nil }

// split returns a name's source, or nil if it is not configured, and its path.
func (c *Catalog) split(name string) (*source, string) {
	sourceName, path, _ := strings.Cut(name, ":")
	return c.sources[sourceName], path
}

// display leaves the source out of a name where there is only the one.
func (c *Catalog) display(name string) string {
	if src, path := c.split(name); src != nil && len(c.sources) == 1 {
		return path
	}
	return name
}

func (c *Catalog) owner(name string) object.Owner {
	return object.Owner{Instance: c.deps.Instance, File: name}
}

// memoryOf must be called with the lock held.
func (c *Catalog) memoryOf(name string) *memory {
	if c.memories[name] == nil {
		c.memories[name] = &memory{}
	}
	return c.memories[name]
}

// setFile replaces what is wanted under a name; next is nil if the file has
// gone. The lock must be held.
func (c *Catalog) setFile(name string, next *file) {
	defer noteNotable(c, name)
	c.deps.Owners.SetWanted(c.owner(name), next.claimed())
	if next == nil {
		c.deps.Owners.SetAutoscalers(c.owner(name), nil)
		delete(c.files, name)
		c.removals++
		return
	}
	c.deps.Owners.SetAutoscalers(c.owner(name), next.items)
	c.files[name] = next
	c.deps.Graph.Link(depends.File(name), next.needs, next.parts)
}

// isUnknown is true of a file that may want more than it is known to. The lock must be held.
func (c *Catalog) isUnknown(name string) bool {
	src, path := c.split(name)
	if src == nil {
		return false
	}
	if f := c.files[name]; f != nil {
		return f.isUnreadable()
	}
	return src.snapshot == nil || src.snapshot.Hides(path)
}

// KindsChanged gives objects of kinds that were unknown another chance.
func (c *Catalog) KindsChanged() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, f := range c.files {
		if len(f.unserved) == 0 {
			continue
		}
		src, _ := c.split(name)
		c.setFile(name, resolve(c.deps.Client.Kinds, src.Name, f.File))
		c.queue.Add(name)
	}
}

// Withdraw makes it as if a source had not been read yet, so that nothing of it
// is applied or pruned until it next is. No reconcile may be under way.
func (c *Catalog) Withdraw(source string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	src := c.sources[source]
	if src == nil || src.snapshot == nil {
		return
	}
	for _, f := range src.snapshot.Files {
		c.setFile(source+":"+f.Path, nil)
	}
	src.snapshot, src.share = nil, nil
}

func (c *Catalog) setLeading(leading bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.leading = leading
	for name, m := range c.memories {
		m.edited = false
		c.queue.Add(name)
	}
	c.pending.noteProgress()
	for _, src := range c.sources {
		src.announce()
	}
}

func (c *Catalog) recordChanged(change kube.Change[*api.Manifest]) {
	event := reconcile.Observe(c.deps, change, func(s *api.ManifestStatus) string { return s.Writer })
	c.mu.Lock()
	defer c.mu.Unlock()
	var name string
	if change.Had {
		name = change.Old.Status.Name()
		c.wakePatched(change.Old, name)
		if !change.Has || change.New.Status.Name() != name {
			c.setRecord(name, nil)
		}
	}
	if change.Has {
		name = change.New.Status.Name()
		c.setRecord(name, change.New)
	}
	m := c.memoryOf(name)
	m.rewound = m.rewound && !event.Foreign || change.Rewound
	if event.Foreign {
		m.foreign, m.edited = true, false
	}
	if event.Reconcile {
		c.queue.Add(name)
	}
}

// setRecord must be called with the lock held; record is nil if it has gone.
func (c *Catalog) setRecord(name string, record *api.Manifest) {
	var owned []object.Ref
	if record == nil {
		delete(c.records, name)
		c.removals++
	} else {
		c.records[name] = record
		src, path := c.split(name)
		applied := src != nil && c.files[name].isParsed() && c.files[name].Checksum == record.Status.Checksum
		if applied && src.controls.release(path) {
			src.announce()
		}
		for _, e := range record.Status.Inventory {
			if !e.Patch {
				owned = append(owned, e.Ref)
			}
		}
	}
	noteNotable(c, name)
	c.deps.Owners.SetRecorded(c.owner(name), owned)
}

// wakePatched wakes the files whose objects a record patched, as the patch may have ended.
func (c *Catalog) wakePatched(record *api.Manifest, patcher string) {
	for _, e := range record.Status.Inventory {
		if !e.Patch {
			continue
		}
		for _, name := range fileNames(c.deps.Owners.Of(e.Ref).WantedBy) {
			if name != patcher {
				c.queue.Add(name)
			}
		}
	}
}

// remember keeps what a reconcile has learnt. tookOver says that it applied an
// edit of this server's over what another process wrote.
func (c *Catalog) remember(name string, learnt attempts, tookOver bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if m := c.memories[name]; m != nil {
		m.attempts = learnt
		m.foreign = m.foreign && !tookOver
	}
}

// forget drops all trace of a file, unless it or its record has come back.
func (c *Catalog) forget(name string, serial int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.files[name] == nil && c.records[name] == nil {
		delete(c.memories, name)
		c.deps.Changes.Forget(depends.File(name), serial)
		c.deps.Graph.Remove(depends.File(name))
	}
}

// OriginOf says what the sources know of an object. lastOwner is the file whose
// mark the object bears, if any.
func (c *Catalog) OriginOf(ref object.Ref, lastOwner string) reconcile.Origin {
	c.mu.Lock()
	defer c.mu.Unlock()
	name := lastOwner
	if wanting := fileNames(c.deps.Owners.Of(ref).WantedBy); len(wanting) > 0 && !slices.Contains(wanting, name) {
		name = wanting[0]
	}
	src, path := c.split(name)
	if src == nil {
		return reconcile.Origin{}
	}
	origin := reconcile.Origin{Source: src.Name, Drift: src.Drift, PruneDelay: src.PruneDelay}
	f := c.files[name]
	if src.snapshot == nil || f == nil && src.snapshot.Hides(path) {
		origin.State = reconcile.SourceUnknown
		return origin
	}
	if src.Git {
		origin.Commit = reconcile.CommitOf(src.snapshot)
	}
	origin.Approved, origin.Revision = src.snapshot.Approved, src.snapshot.Revision
	if f != nil {
		origin.Suspended, origin.Retry, origin.Where = f.Suspended, f.Retry, f.where(ref)
	}
	if origin.Where != "" {
		origin.State = reconcile.Wanted
	}
	return origin
}

// Incoming reports whether a file is about to write the HelmChart, one of its
// configs or one of the other objects, so that its release should wait.
func (c *Catalog) Incoming(chart kube.Key, others []object.Ref) bool {
	if c.deps.Mode == reconcile.DryRun {
		return false // The files' dry runs are over before the releases' begin.
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, src := range c.sources {
		if src.beganWritingWithin(pendingTimeout) || src.isBuildingConfigOf(chart) {
			return true
		}
	}
	var wanting []string
	for _, ref := range others {
		wanting = append(wanting, fileNames(c.deps.Owners.Of(ref).WantedBy)...)
	}
	return c.pending.delays(chart, wanting)
}

func fileNames(owners []object.Owner) []string {
	var names []string
	for _, owner := range owners {
		if owner.IsFile() {
			names = append(names, owner.File)
		}
	}
	return names
}
