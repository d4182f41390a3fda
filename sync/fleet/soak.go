package fleet

import (
	"fmt"
	"slices"
	"time"

	"keelson.io/keelson/source/targets"
)

// cleared gives the time at which enough of the wave before had soaked a
// commit, or else why not.
func (s situation) cleared(rules targets.Wave, positions map[string]int, position int) (time.Time, string) {
	before := s.policy.Waves[s.wave()-1].Name
	members := s.waveBefore()
	if len(members) == 0 {
		return time.Time{}, fmt.Sprintf("waits for wave %q, of which no cluster has reported", before)
	}
	var (
		soaked []time.Time
		itself bool
		failed int
	)
	for _, name := range members {
		v := s.reports[name].judge(positions, position, rules.Soak)
		if !v.soaked.IsZero() {
			soaked, itself = append(soaked, v.soaked), itself || v.itself
		} else if v.failed {
			failed++
		}
	}
	need := (len(members)*rules.Threshold + 99) / 100
	if len(members)-failed < need {
		return time.Time{}, fmt.Sprintf("is stopped, as it failed in wave %q", before)
	}
	if len(soaked) < need || !itself {
		return time.Time{}, fmt.Sprintf("waits until %d%% of wave %q has been healthy on it for %s", rules.Threshold, before, rules.Soak)
	}
	slices.SortFunc(soaked, time.Time.Compare)
	return soaked[need-1], ""
}

// listedBefore gives the clusters that the policy lists in the wave before.
func (s situation) listedBefore() []string { return s.policy.Waves[s.wave()-1].Members }

// waveBefore gives the clusters whose reports count. If the policy lists none,
// they are those whose own report puts them there.
func (s situation) waveBefore() []string {
	if names := s.listedBefore(); len(names) > 0 {
		return names
	}
	var names []string
	before := s.wave() - 1
	for name, r := range s.reports {
		if s.policy.WaveOf(name, r.Labels) == before {
			names = append(names, name)
		}
	}
	return names
}

// ranByWaveBefore gives the only commits that can be cleared; nil means all.
func (s situation) ranByWaveBefore() map[string]bool {
	if s.wave() <= 0 || s.reports == nil {
		return nil
	}
	ran := map[string]bool{}
	for _, name := range s.waveBefore() {
		for _, r := range s.reports[name].Runs {
			ran[r.Commit] = true
		}
	}
	return ran
}

// verdict is what one cluster's report says of one commit.
type verdict struct {
	// soaked is when the cluster had been healthy for the soak; zero if it has not.
	soaked time.Time
	// itself means that the cluster ran this very commit, and not just a later one.
	itself bool
	failed bool
}

// judge says what a report proves of the commit at a position of the history, where 0
// is the newest. A cluster skips commits when they come fast. If it skipped this one,
// its result on the next commit that it took counts instead, unless it was failing before.
func (r report) judge(positions map[string]int, position int, soak time.Duration) verdict {
	var older, taken *run
	for i := range r.Runs {
		candidate := &r.Runs[i]
		switch at, known := positions[candidate.Commit]; {
		case !known:
		case at > position && (older == nil || at < positions[older.Commit]):
			older = candidate
		case at <= position && (taken == nil || at > positions[taken.Commit]):
			taken = candidate
		}
	}
	if taken == nil {
		return verdict{}
	}
	v := verdict{itself: positions[taken.Commit] == position}
	v.failed = taken.Failed && v.itself
	if taken.Failed || taken.Since.IsZero() || !v.itself && older != nil && older.Failed {
		return v
	}
	// Only a report proves health: a site that the commit cut off sends none.
	end := r.Time
	for _, limit := range []time.Time{r.Unwell, taken.Until} {
		if !limit.IsZero() {
			end = limit
		}
	}
	if soaked := taken.Since.Add(soak); !end.Before(soaked) {
		v.soaked = soaked
	}
	return v
}
