package charts

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/sync/internal/jobs"
	"keelson.io/keelson/sync/internal/queue"
	"keelson.io/keelson/sync/internal/reconcile"
	"keelson.io/keelson/sync/internal/worker"
)

// memory is what one reconcile of a HelmChart hands to the next, beside the record. Losing it costs only time.
type memory struct {
	attempt attempt
	// raced says that the last reconcile met another writer's revision.
	raced bool
	// localDigest is of this server's copy of the chart when it first looked in localTerm, one of its terms as leader.
	localDigest string
	localTerm   int
	// foreignStart is when someone else began the newest revision, by their clock.
	foreignStart time.Time
	// waitingSince is when the release began to wait for something.
	waitingSince time.Time
	// deletedAt is when the HelmChart was first seen to be deleted.
	deletedAt time.Time
	jobs      jobs.Memory
	// readyClock times the newest revision's ReadyCheck.
	readyClock readyClock
}

// attempt is the last try at a costly step. It is zero unless that failed.
type attempt struct {
	backoff reconcile.Backoff
	err     error
	refusal *refusal
}

// failed returns the attempt after one more failure with that key.
func (a attempt) failed(key string, err error, now time.Time) attempt {
	// A kind's arrival is seen by watch, so a release that lacks one needn't poll.
	var unknown *kube.UnknownKindError
	soon := kube.IsTransient(err) || worker.IsWaiting(err) && !errors.As(err, &unknown)
	return attempt{backoff: a.backoff.For(key).Failed(now, soon), err: err}
}

// next asks for a reconcile at the end of the backoff.
func (a attempt) next(now time.Time) queue.Next {
	return queue.Next{After: a.backoff.Next(now).After, Busy: kube.IsTransient(a.err), Blocked: a.refusal != nil}
}

// refusal is the cluster in which a revision was refused before any write. A chart
// may insist on CRDs that another is bringing, or want an object that another is deleting.
type refusal struct {
	apis      []string
	deletions int64
	conflict  bool
}

func newRefusal(err error, s surroundings) *refusal {
	var conflict *object.ConflictError
	return &refusal{apis: s.apis, deletions: s.deletions, conflict: errors.As(err, &conflict)}
}

// mayBeOver reports whether the cluster has since changed in a way that could end the refusal.
func (r *refusal) mayBeOver(s surroundings) bool {
	return r != nil && (!slices.Equal(r.apis, s.apis) || r.conflict && r.deletions != s.deletions)
}

// registry has the HelmCharts that the loop knows of. It calls nothing with its lock held.
type registry struct {
	mu     sync.Mutex
	charts map[kube.Key]*registered
	// byRelease has the HelmCharts that target each release, or did.
	byRelease map[kube.Key]map[kube.Key]bool
	// term counts this server's turns as leader.
	term int
}

type registered struct {
	memory  memory
	quietAt time.Time
	// local says that the chart is kept on this server.
	local bool
}

func newRegistry() *registry {
	return &registry{charts: map[kube.Key]*registered{}, byRelease: map[kube.Key]map[kube.Key]bool{}}
}

// entry needs the lock held.
func (r *registry) entry(key kube.Key) *registered {
	if r.charts[key] == nil {
		r.charts[key] = &registered{}
	}
	return r.charts[key]
}

// add registers a HelmChart, and links it to releases.
func (r *registry) add(key kube.Key, releases ...kube.Key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.entry(key)
	for _, release := range releases {
		setNested(r.byRelease, release, key, true)
	}
}

// load registers a HelmChart, and returns what is known of it and the current term.
func (r *registry) load(key kube.Key) (registered, int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return *r.entry(key), r.term
}

// store does nothing for a HelmChart that has been removed.
func (r *registry) store(key kube.Key, m memory) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if entry := r.charts[key]; entry != nil {
		entry.memory = m
	}
}

func (r *registry) setQuietAt(key kube.Key, at time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.entry(key).quietAt = at
}

func (r *registry) setLocal(key kube.Key, local bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.entry(key).local = local
}

func (r *registry) beginTerm() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.term++
}

func (r *registry) keys() []kube.Key {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.charts))
}

func (r *registry) localKeys() []kube.Key {
	r.mu.Lock()
	defer r.mu.Unlock()
	var keys []kube.Key
	for key, entry := range r.charts {
		if entry.local {
			keys = append(keys, key)
		}
	}
	return keys
}

func (r *registry) chartsOf(release kube.Key) []kube.Key {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.byRelease[release]))
}

// remove returns the other HelmCharts that shared a release with this one, and the releases that now have none.
func (r *registry) remove(key kube.Key) (others, unlinked []kube.Key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.charts, key)
	for release, keys := range r.byRelease {
		if !keys[key] {
			continue
		}
		delete(keys, key)
		others = slices.AppendSeq(others, maps.Keys(keys))
		if len(keys) == 0 {
			delete(r.byRelease, release)
			unlinked = append(unlinked, release)
		}
	}
	return others, unlinked
}
