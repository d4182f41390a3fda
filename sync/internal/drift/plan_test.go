package drift

import (
	"errors"
	"strings"
	"testing"
	"time"

	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/sync/api"
)

var (
	now  = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	edit = object.Drift{Fields: []string{"data.a"}, Managers: []string{"operator"}}
)

func TestPlan(t *testing.T) {
	warned := observation{version: "v", drift: edit, mode: api.DriftWarn}
	corrected := observation{version: "v", drift: edit, mode: api.DriftCorrect}
	contested := corrected
	contested.repairs, contested.notBefore = contestedAfter, now.Add(time.Minute)
	rested := contested
	rested.notBefore = now
	for name, row := range map[string]struct {
		observation
		policy
		before, after action
	}{
		"a change that has not been read":  {observation{}, policy{}, compare, leave},
		"a change that proved harmless":    {observation{version: "v", mode: api.DriftCorrect}, policy{}, leave, leave},
		"drift that is only warned of":     {warned, policy{}, leave, leave},
		"a retry of drift that is warned":  {warned, policy{force: true}, compare, repair},
		"drift that is corrected":          {corrected, policy{}, compare, repair},
		"drift while frozen":               {corrected, policy{frozen: true}, leave, leave},
		"a retry while frozen":             {corrected, policy{force: true, frozen: true}, leave, leave},
		"a contested field":                {contested, policy{}, backOff, backOff},
		"a retry of a contested field":     {contested, policy{force: true}, compare, repair},
		"a contested field after its wait": {rested, policy{}, compare, repair},
		"a repair that has just failed":    {corrected.repairFailed(errors.New("no"), false, now), policy{}, backOff, backOff},
	} {
		before, after := planBeforeRead(row.observation, "v", row.policy, now), planAfterRead(row.observation, row.policy, now)
		if before != row.before || after != row.after {
			t.Errorf("%s: got %d then %d, want %d then %d", name, before, after, row.before, row.after)
		}
	}
}

func TestOnlyRepairsInQuickSuccessionAreAContest(t *testing.T) {
	for gap, want := range map[time.Duration]bool{time.Second: true, time.Minute: false} {
		o, at := observation{mode: api.DriftCorrect}, now
		for range contestedAfter {
			at = at.Add(gap)
			o = o.repaired(policy{}, at)
		}
		o.drift = edit
		backsOff, saysSo := planAfterRead(o, policy{}, at) == backOff, strings.Contains(o.describe(), "operator keeps undoing")
		if backsOff != want || saysSo != want {
			t.Errorf("with repairs %s apart: backs off %v, says so %v", gap, backsOff, saysSo)
		}
	}
}

func TestFailedRepairsBackOffFurther(t *testing.T) {
	first := observation{}.repairFailed(errors.New("no"), false, now)
	if second := first.repairFailed(errors.New("no"), false, now); !second.notBefore.After(first.notBefore) {
		t.Errorf("the second backoff ends at %s, and the first at %s", second.notBefore, first.notBefore)
	}
}
