package fleet

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"keelson.io/keelson/source/git"
	"keelson.io/keelson/source/targets"
)

// Reader reads a fleet's status from outside. Each read fetches only the reports that have changed.
type Reader struct {
	statusRepo *git.StatusRepo
	// source may be nil.
	source *git.Source
}

// NewReader checks the address. It does not reach the remote.
func NewReader(options StatusOptions) (*Reader, error) {
	statusRepo, err := git.NewStatusRepo(options.URL, options.Auth)
	if err != nil {
		return nil, err
	}
	return &Reader{statusRepo: statusRepo, source: options.Source}, nil
}

// Close drops idle connections. It leaves the source open.
func (r *Reader) Close() { r.statusRepo.Close() }

// String gives the status repository's address, with no credentials.
func (r *Reader) String() string { return r.statusRepo.String() }

// reading is the fleet at one time.
type reading struct {
	reports map[string]report
	// head is nil without a source, and policy is then empty.
	head   *git.Commit
	policy *targets.Config
	// stale is why head may be out of date.
	stale error
	now   time.Time
}

func (r *Reader) read(ctx context.Context) (*reading, error) {
	notes, err := r.statusRepo.Read(ctx, refPrefix)
	if err != nil {
		return nil, err
	}
	read := &reading{reports: parseReports(notes), policy: &targets.Config{}, now: time.Now()}
	if r.source == nil {
		return read, nil
	}
	// The source is read second, so that it has every commit that a report names.
	read.head, read.stale = r.source.Poll(ctx)
	if read.head == nil {
		return nil, read.stale
	}
	// A tip that breaks keelson.yaml is when the status is most wanted.
	policy, err := readSoundPolicy(read.head)
	read.policy = cmp.Or(policy, read.policy)
	return read, err
}

// Overview gives the progress of the newest commit that the reports or the source know of.
func (r *Reader) Overview(ctx context.Context) (*Overview, error) {
	read, err := r.read(ctx)
	if err != nil {
		return nil, err
	}
	return read.overview(read.newest()), nil
}

// Cluster gives all that is known of one cluster.
func (r *Reader) Cluster(ctx context.Context, name string) (*ClusterDetail, error) {
	read, err := r.read(ctx)
	if err != nil {
		return nil, err
	}
	detail := read.overview(read.newest()).Cluster(name)
	if detail == nil {
		return nil, fmt.Errorf("no cluster named %q has reported; keelson fleet status lists those that have", name)
	}
	if read.head == nil || detail.Commit == "" || detail.Commit == read.head.Hash {
		return detail, nil
	}
	// A cluster can count only the commits that it has seen.
	history, err := r.source.History(ctx, read.head, detail.Commit)
	if err == nil && history[len(history)-1].Hash == detail.Commit {
		detail.Behind = len(history) - 1
	}
	return detail, err
}

// newest gives the rollout of the newest commit, with the clusters that follow another ref left out.
func (read *reading) newest() rollout {
	target := rollout{unreached: map[string]bool{}}
	ref := commonRef(read.reports)
	if read.head != nil && read.stale == nil {
		target.commit = read.head.Hash
	} else {
		target.commit = newestCommit(read.reports, ref)
	}
	// A ref has several names, such as HEAD and main. One of its clusters will have seen the commit.
	same := map[string]bool{"": true, ref: true}
	for _, r := range read.reports {
		same[r.Ref] = same[r.Ref] || r.newest() == target.commit
	}
	for _, r := range read.reports {
		target.unreached[r.Ref] = r.pinned() || !same[r.Ref]
	}
	return target
}

// commonRef is the ref that most clusters follow.
func commonRef(reports map[string]report) (common string) {
	counts := map[string]int{}
	for _, r := range reports {
		if r.Ref != "" && !r.pinned() {
			counts[r.Ref]++
		}
	}
	for _, ref := range slices.Sorted(maps.Keys(counts)) {
		if counts[ref] > counts[common] {
			common = ref
		}
	}
	return common
}

// newestCommit tells the tip of a ref from reports alone. It is one that no cluster
// knows a successor of and, among several such, the one that was reported last.
func newestCommit(reports map[string]report, ref string) string {
	superseded, reported := map[string]bool{}, map[string]time.Time{}
	for _, r := range reports {
		newest := r.newest()
		if newest == "" || ref != "" && r.Ref != "" && r.Ref != ref {
			continue
		}
		reported[newest] = latest(reported[newest], r.Time)
		for _, commit := range r.taken() {
			superseded[commit] = superseded[commit] || commit != newest
		}
	}
	candidates := slices.Sorted(maps.Keys(reported))
	// A force push back to an earlier commit can leave them all superseded.
	if tips := slices.DeleteFunc(slices.Clone(candidates), func(c string) bool { return superseded[c] }); len(tips) > 0 {
		candidates = tips
	}
	if len(candidates) == 0 {
		return ""
	}
	return slices.MaxFunc(candidates, func(a, b string) int { return reported[a].Compare(reported[b]) })
}
