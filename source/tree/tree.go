// Package tree turns a tree of files into a snapshot. It holds every rule that
// a directory and a git commit share: which files count, and how they are read.
package tree

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"keelson.io/keelson/source/chart/render"
	"keelson.io/keelson/source/internal/sops"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/source/targets"
)

// maxWorkers bounds how many files are held in memory at once.
const maxWorkers = 4

// ErrWriting is what Tree.Read returns for a file that is not yet whole.
var ErrWriting = errors.New("the file is still being written")

// Entry is one file of a tree.
type Entry struct {
	// Path is relative to the root, with forward slashes.
	Path string
	// ID changes whenever the content may have: a blob's hash, or a serial number.
	ID   string
	Size int64
	// Problem says why the file can't be read. It matters only if the file is needed.
	Problem string
}

// Tree is a source's files at one moment.
type Tree struct {
	// Revision names the tree. If empty, it is derived from the files' checksums.
	Revision string
	// Entries lists every file, dotfiles too, in any order. Sorted by path, they cost least.
	Entries []Entry
	// Unknown and Faults are passed on to the snapshot, less the faults of
	// paths that are ignored or start with a dot.
	Unknown []string
	Faults  []snapshot.Fault
	// Read returns an entry's content. It is called concurrently.
	Read func(path string) ([]byte, error)
	// Repository, if set, holds the tree at Prefix, and lets kustomizations reach above that.
	// A FileInfo.Sys that is a string is taken as the file's ID.
	Repository fs.FS
	Prefix     string
}

// Options say how one cluster reads a tree.
type Options struct {
	// Disable lists base names without their extension, and folder paths.
	Disable []string
	// Source is the name under which the tree is mounted in the chart store, so that a
	// chart given by a relative path comes from this tree and no other.
	Source string
	// AgeKeyFile holds the private keys that decrypt SOPS files.
	AgeKeyFile string
	// NoDecrypt uses no key, and gives each encrypted value a stand-in. Such a snapshot is not to be applied.
	NoDecrypt bool
	// Advise adds warnings of what is allowed but likely a slip, such as a target that matches no file.
	Advise bool
	// ClusterName and ClusterLabels select targets and variables in keelson.yaml.
	ClusterName   string
	ClusterLabels map[string]string

	// Overlay is the folder of the one kustomization to apply. Other files count only as its inputs.
	Overlay string
	// Pool builds kustomizations and renders their charts. Without it, builds run in this process, unbounded, and charts are refused.
	Pool *render.Pool
	// Bases fetches for kustomizations. Without it, remote bases, files and charts are refused.
	Bases Bases
	// BuildWait, if set, is how long the first Build waits for kustomizations; later ones wait a moment, and only for small ones.
	// Those that take longer are listed as Building, and go on in the background; see Builder.Notify.
	BuildWait time.Duration
}

// Builder makes snapshots of successive states of one tree, reading only what
// has changed. It is safe for concurrent use.
type Builder struct {
	options  Options
	mutex    chan struct{}
	cache    cache
	watchers watchers
	// shared is set in a Fleet, whose tree never changes. It has each file's outcomes for earlier clusters.
	shared map[string]*memo[*outcome]
}

// cache is what one build leaves for the next.
type cache struct {
	controls map[string]control
	// units are sorted by path, and nil before the first build.
	units  []unit
	ignore *ignoreRules
}

// outcome gives that of the unit at a path, or nil.
func (c *cache) outcome(name string) *outcome {
	at, found := slices.BinarySearchFunc(c.units, name, func(u unit, name string) int { return strings.Compare(u.path, name) })
	if !found {
		return nil
	}
	return c.units[at].outcome
}

// NewBuilder returns a Builder that has seen no tree yet.
func NewBuilder(options Options) *Builder {
	return &Builder{options: options, mutex: make(chan struct{}, 1)}
}

// pass is one call of Build. Its entries and units are sorted by path, so that an unchanged file costs no look-up.
type pass struct {
	Tree
	options   Options
	old, next cache
	shared    map[string]*memo[*outcome]
	layout    layout
	// config is nil without a keelson.yaml.
	config   *targets.Config
	view     *targets.View
	warnings []snapshot.Fault
	keys     func() *sops.Keys
	// variables collects what is encrypted in the files of variables.
	variables sops.Secrets

	// These serve builds: the stamp of the bundle, a record's pins, and the call that asks for another pass.
	bundle       func() string
	recordedPins func(path string) snapshot.Pins
	wake         func()
}

// Build gives the snapshot of a tree. Unless ctx ends, it fails only if
// keelson.yaml or a .keelsonignore is unusable, since then it is not known
// which files count; that error is a snapshot.Fault.
func (b *Builder) Build(ctx context.Context, tree Tree) (*snapshot.Snapshot, error) {
	select {
	case b.mutex <- struct{}{}:
		defer func() { <-b.mutex }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	p := b.newPass(ctx, tree)
	units, err := p.plan()
	if err != nil {
		return nil, err
	}
	defer func() { p.cancelBuilds(units, &b.cache) }()
	if err := p.load(ctx, units); err != nil {
		return nil, err
	}
	if err := p.collectBuilds(ctx, units); err != nil {
		return nil, err
	}
	result := p.assemble(units)
	b.cache = p.next
	return result, nil
}

func (b *Builder) newPass(ctx context.Context, tree Tree) *pass {
	byPath := func(a, b Entry) int { return strings.Compare(a.Path, b.Path) }
	if !slices.IsSortedFunc(tree.Entries, byPath) {
		tree.Entries = slices.SortedFunc(slices.Values(tree.Entries), byPath)
	}
	return &pass{
		Tree: tree, options: b.options, old: b.cache, shared: b.shared,
		next: cache{controls: map[string]control{}},
		keys: sync.OnceValue(b.options.loadKeys),

		bundle: sync.OnceValue(b.options.bundleStamp), wake: b.watchers.wake,
		recordedPins: func(path string) snapshot.Pins { return snapshot.RecordedPins(ctx, path) },
	}
}

// find returns the tree's entry at a path, or nil.
func (p *pass) find(name string) *Entry {
	at, found := slices.BinarySearchFunc(p.Entries, name, func(e Entry, name string) int { return strings.Compare(e.Path, name) })
	if !found {
		return nil
	}
	return &p.Entries[at]
}

func (o Options) loadKeys() *sops.Keys {
	if o.NoDecrypt {
		return sops.NoKeys()
	}
	return sops.LoadKeys(o.AgeKeyFile)
}

// load gives an outcome to each unit that is to be read.
func (p *pass) load(ctx context.Context, units []unit) error {
	var group errgroup.Group
	group.SetLimit(min(maxWorkers, runtime.GOMAXPROCS(0)))
	for i := range units {
		u := &units[i]
		if u.state != "" {
			continue
		}
		if same := p.shared[u.path].find(p.view); same != nil {
			u.outcome = same
			continue
		}
		if p.untouched(u) {
			u.outcome = u.last
			continue
		}
		group.Go(func() error {
			if ctx.Err() == nil {
				u.outcome = p.refresh(ctx, u)
			}
			return nil
		})
	}
	// A read that the context cut short must not pass for a broken file.
	return cmp.Or(group.Wait(), ctx.Err())
}

func (p *pass) assemble(units []unit) *snapshot.Snapshot {
	p.next.units = units
	result := &snapshot.Snapshot{
		Revision:  p.Revision,
		Files:     make([]*snapshot.File, 0, len(units)),
		Unknown:   slices.Clone(p.Unknown),
		Approved:  p.view.Approved(),
		KeptBack:  p.keptBack(units),
		Encrypted: p.variables.Encrypted,
		MACs:      p.variables.MACs,
	}
	built, values := builtInputs(units), valuesInputs(units)
	for i := range units {
		u := &units[i]
		if u.kustomizeInput && built[u.path] {
			u.file = nil
		} else {
			u.file = p.fileOf(u, values)
			result.Files = append(result.Files, u.file)
		}
		u.last, u.entry = nil, nil // Neither may keep an old state of the tree in memory.
	}
	slices.SortFunc(result.Files, func(a, b *snapshot.File) int { return strings.Compare(a.Path, b.Path) })
	for _, fault := range p.Faults {
		if !hidden(fault.File) && !p.next.ignore.matches(fault.File, true) {
			result.Faults = append(result.Faults, fault)
		}
	}
	result.Faults = append(result.Faults, p.warnings...)
	if p.options.Advise {
		result.Faults = append(result.Faults, p.advice(units)...)
	}
	if result.Revision == "" {
		result.Revision = revision(result.Files)
	}
	return result
}

// fileOf gives a unit's file, which is the last snapshot's if it has not changed.
func (p *pass) fileOf(u *unit, values map[string]bool) *snapshot.File {
	file := snapshot.File{State: u.state}
	if u.outcome != nil {
		file = u.outcome.file
	}
	if file.State == snapshot.Skipped && values[u.path] {
		file.Faults = nil
	}
	file.Suspended, file.Retry = p.view.Suspended(u.path), p.view.Retry(u.path)
	shared := u.file
	if shared == nil || !sameFile(shared, &file) {
		file.Path = listedPath(u.path)
		shared = new(file)
	}
	if u.outcome != nil {
		u.outcome.file.Objects = shared.Objects // hold one copy, not two
	}
	return shared
}

// builtInputs gives the files whose objects a kustomization now holds. They leave
// the snapshot, so that their objects change owner. While the build fails they
// stay listed as skipped, and nothing is pruned.
func builtInputs(units []unit) map[string]bool {
	built := map[string]bool{}
	for _, u := range units {
		if u.kustomization && u.outcome != nil && u.outcome.file.State == snapshot.Parsed {
			for _, in := range u.outcome.inputs {
				built[in.path] = true
			}
		}
	}
	return built
}

func sameFile(a, b *snapshot.File) bool {
	return a.Checksum == b.Checksum && a.State == b.State && a.Suspended == b.Suspended && a.Retry == b.Retry &&
		slices.Equal(a.Faults, b.Faults)
}

func revision(files []*snapshot.File) string {
	digest := sha256.New()
	var line []byte
	for _, file := range files {
		if file.State != snapshot.Skipped {
			state := file.State
			if state == snapshot.Building {
				state = snapshot.Parsed // A build that only repeats the last one makes no new revision.
			}
			line = append(append(append(line[:0], file.Path...), 0), state...)
			digest.Write(append(append(line, file.Checksum...), 0))
		}
	}
	return hex.EncodeToString(digest.Sum(nil))
}
