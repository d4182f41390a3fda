package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"keelson.io/keelson/apply/kube"
)

// WaitOptions says what Wait waits for.
type WaitOptions struct {
	// Commit is a hash of at least 7 digits or, with a source, any name of a commit.
	Commit string
	// UntilWave, if set, leaves out the waves after it.
	UntilWave string
	// Selector, if set, leaves out the clusters whose labels don't fit it.
	Selector labels.Selector
	// Tolerate is how many clusters may be failed, paused, silent or unknown.
	Tolerate int
	// Interval is the pause between two reads.
	Interval time.Duration
	// Show is told of each read: what it found, or why it failed.
	Show func(*Overview, error)
}

// Outcome is how a wait ended.
type Outcome struct {
	// Healthy says that the commit is done everywhere it should be.
	Healthy bool `json:"healthy"`
	// Summary says why the wait ended, and can follow the commit's name in a sentence.
	Summary string `json:"summary"`
	*Overview
}

// Wait follows a commit until it is done, can't get done, or ctx ends. Once it has read the
// fleet it outlasts failures to read, and the end of ctx gives an Outcome that is not healthy.
func (r *Reader) Wait(ctx context.Context, o WaitOptions) (*Outcome, error) {
	commit := &tracker{source: r.source, name: o.Commit}
	var last *Outcome
	var unread error
	for {
		outcome, ended, err := r.look(ctx, commit, o)
		switch {
		case err == nil:
			last, unread = outcome, nil
			o.Show(last.Overview, nil)
		case last == nil || errors.Is(err, errNeedsSource):
			return nil, err
		case ctx.Err() == nil:
			unread = err
			o.Show(nil, err)
		}
		if ended {
			return last, nil
		}
		if kube.Sleep(ctx, o.Interval) != nil {
			last.Summary = fmt.Sprintf("%s, and %v", last.Summary, context.Cause(ctx))
			if unread != nil {
				last.Summary += "; the last read failed: " + plainMessage(unread.Error())
			}
			return last, nil
		}
	}
}

// look reads the fleet once, and says whether that ends the wait.
func (r *Reader) look(ctx context.Context, commit *tracker, o WaitOptions) (_ *Outcome, ended bool, _ error) {
	read, err := r.read(ctx)
	if err != nil {
		return nil, false, err
	}
	if read.stale != nil {
		return nil, false, read.stale
	}
	target, withdrawn, err := commit.follow(ctx, read)
	if err != nil {
		return nil, false, err
	}
	overview, err := read.narrow(read.overview(target), o)
	if err != nil {
		return nil, false, err
	}
	if withdrawn != "" {
		return &Outcome{Summary: withdrawn, Overview: overview}, true, nil
	}
	outcome, ended := conclude(overview, o.Tolerate)
	if !ended && r.source == nil {
		return outcome, false, read.checkNotOvertaken(target, overview)
	}
	return outcome, ended, nil
}

// narrow keeps the clusters that the options ask about. It fails rather than leave out one that they may be about.
func (read *reading) narrow(overview *Overview, o WaitOptions) (*Overview, error) {
	rules := waveRules(read.reports, read.policy)
	until, known := rules[o.UntilWave]
	if o.UntilWave != "" && !known {
		return nil, fmt.Errorf("no wave is known by the name %q; keelson fleet status lists the waves, and --git-url gives their order",
			o.UntilWave)
	}
	kept := []ClusterProgress{}
	for _, c := range overview.Clusters {
		later := o.UntilWave != "" && rules[c.Wave].compare(until) > 0
		unselected := o.Selector != nil && !o.Selector.Matches(labels.Set(c.Labels))
		// An earlier version reports neither its wave's place nor the labels that keelson.yaml gives it.
		certain := read.head != nil || later && rules[c.Wave].Number > 0 || unselected && read.reports[c.Cluster].Ref != ""
		if !later && !unselected {
			kept = append(kept, c)
		} else if !certain {
			return nil, fmt.Errorf("the status of %s does not tell whether to wait for it, as it lacks its labels and "+
				"its wave's place; name the source with --git-url", c.Cluster)
		}
	}
	overview.Clusters = kept
	overview.countWaves(rules)
	return overview, nil
}

// conclude says whether the wait is over, and how it stands. A failure ends it at once.
// Clusters that are silent or paused end it only when no other is left to wait for.
func conclude(o *Overview, tolerate int) (_ *Outcome, ended bool) {
	count := func(progress ...Progress) int { return len(o.With(progress...)) }
	done, expected := count(Done), len(o.Clusters)-count(Skipped)
	outcome := &Outcome{Overview: o, Summary: fmt.Sprintf("is healthy on %d of %s", done, clusters(expected))}
	switch {
	case len(o.Clusters) == 0:
		outcome.Summary = "has no cluster to wait for so far"
		return outcome, false
	case expected == 0:
		outcome.Summary = "reaches no cluster, as each is pinned or follows another ref"
		return outcome, true
	case count(Failing) > tolerate:
		outcome.Summary = "has failed on " + clusters(count(Failing))
		return outcome, true
	case count(Applying, Waiting) > 0:
		return outcome, false
	case done > 0 && expected-done <= tolerate:
		outcome.Healthy = true
		return outcome, true
	}
	// A cluster that this commit lists for the first time may be about to report.
	return outcome, count(Unreported) == 0 || count(Failing, Paused, Unreachable) > tolerate
}

func clusters(n int) string {
	if n == 1 {
		return "1 cluster"
	}
	return fmt.Sprintf("%d clusters", n)
}

var errNeedsSource = errors.New("only the source can tell whether it contains the commit; name that with --git-url")

// checkNotOvertaken fails if a cluster that is waited for runs a commit which another took after the target.
// That one most likely contains the target, but after a force push it does not.
func (read *reading) checkNotOvertaken(target rollout, overview *Overview) error {
	after := map[string]bool{}
	for _, r := range read.reports {
		if at := slices.IndexFunc(r.Runs, func(taken run) bool { return target.is(taken.Commit) }); at >= 0 {
			for _, taken := range r.Runs[at+1:] {
				after[taken.Commit] = true
			}
		}
	}
	for _, c := range overview.With(Waiting) {
		if after[c.Commit] {
			return fmt.Errorf("%s runs %.12s, which came after %.12s, and %w", c.Cluster, c.Commit, target.commit, errNeedsSource)
		}
	}
	return nil
}
