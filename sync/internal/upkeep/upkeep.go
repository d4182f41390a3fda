// Package upkeep looks after objects once they are applied: whether they
// work, whether someone has edited them, and putting them back.
package upkeep

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/live"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/queue"
	"keelson.io/keelson/sync/internal/records"
)

// A field that is taken back this often, each time within the window, is contested.
const (
	contestedAfter = 3
	contestWindow  = 20 * time.Second
	longestTruce   = 30 * time.Minute
)

// watchPatience is how long a pass waits for a watch to start.
const watchPatience = 30 * time.Second

// Keeper remembers its verdicts, so that an object is read only when it has changed.
type Keeper struct {
	Tracker *live.Tracker

	mu       sync.Mutex
	verdicts map[object.Owner]map[object.Ref]verdict
}

type verdict struct {
	// on is the state of the object and of what is wanted that was judged.
	on    string
	drift object.Drift
	mode  api.DriftMode
	// problem is why putting it back failed.
	problem string

	repairs  int
	truceEnd time.Time
}

// Subject is one owner's applied objects.
type Subject struct {
	Applier *object.Applier
	Entries []api.Entry
	Mode    api.DriftMode
	// Insist puts every object back, whatever the mode.
	Insist bool
	// Frozen puts none back.
	Frozen bool
	// Items gives what is wanted. It is called only if something has changed.
	Items func(context.Context) (map[object.Ref]object.Item, error)
}

func roleOf(e api.Entry) object.Role {
	if e.Patch {
		return object.Patch
	}
	return object.Owned
}

// Intact reports whether the object is known to be as its last write left it.
func (k *Keeper) Intact(ctx context.Context, owner object.Owner, e api.Entry) bool {
	// A short wait is quicker than writing every object to be sure.
	seen, presence := k.Tracker.Await(ctx, owner, e.Ref, roleOf(e), 300*time.Millisecond)
	return presence == live.Present && seen.Fields == e.Fields
}

// Watching starts the watches for these objects together, and reports whether
// all are known already. If not, the owner is told when they are.
func (k *Keeper) Watching(owner object.Owner, entries []api.Entry) bool {
	watching := true
	for _, e := range entries {
		if _, presence := k.Tracker.Look(owner, e.Ref, roleOf(e)); presence == live.Pending {
			watching = false
		}
	}
	return watching
}

// Forget drops what is remembered of an owner.
func (k *Keeper) Forget(owner object.Owner) { k.swap(owner, nil) }

func (k *Keeper) swap(owner object.Owner, next map[object.Ref]verdict) map[object.Ref]verdict {
	k.mu.Lock()
	defer k.mu.Unlock()
	old := k.verdicts[owner]
	if k.verdicts == nil {
		k.verdicts = map[object.Owner]map[object.Ref]verdict{}
	}
	if k.verdicts[owner] = next; len(next) == 0 {
		delete(k.verdicts, owner)
	}
	return old
}

// inspection is one Inspect under way.
type inspection struct {
	Subject
	findings *records.Findings
	items    func() (map[object.Ref]object.Item, error)
	next     queue.Next
}

// Inspect adds the subject's drift and health to the findings, and puts back
// what the mode says to.
func (k *Keeper) Inspect(ctx context.Context, s Subject, findings *records.Findings) queue.Next {
	owner := s.Applier.Owner
	in := &inspection{Subject: s, findings: findings,
		items: sync.OnceValues(func() (map[object.Ref]object.Item, error) { return s.Items(ctx) })}
	k.Watching(owner, s.Entries)
	old, verdicts := k.swap(owner, nil), map[object.Ref]verdict{}
	for _, e := range s.Entries {
		// To pass an object over would report it ready and unedited, and then take that back.
		seen, presence := k.Tracker.Await(ctx, owner, e.Ref, roleOf(e), watchPatience)
		switch presence {
		case live.Pending:
			in.next = in.next.And(queue.Soon(time.Second))
			continue
		case live.Unknowable:
			in.next.Blocked = true // Its kind may come back.
			var unknown *kube.UnknownKindError
			if _, err := s.Applier.Client.Kinds.Preferred(e.Group, e.Kind); errors.As(err, &unknown) {
				findings.Unready = append(findings.Unready, api.Remark{Ref: e.Ref, What: "the cluster no longer has its kind; install its CRD again", Failing: true})
			}
			continue
		case live.Absent, live.Present:
		}
		v := old[e.Ref]
		if presence == live.Present && seen.Fields == e.Fields {
			v.on, v.drift, v.problem = "", object.Drift{}, ""
		} else {
			v = in.judge(ctx, e, seen.Stamp, v)
			seen, presence = k.Tracker.Look(owner, e.Ref, roleOf(e))
		}
		if v.on != "" || time.Since(v.truceEnd) < contestWindow {
			verdicts[e.Ref] = v
		}
		in.remark(e, v)
		if health := k.Tracker.HealthOf(ctx, e.Ref, seen); presence == live.Present && health.Condition != live.Ready {
			findings.Unready = append(findings.Unready, api.Remark{Ref: e.Ref, What: health.Why, Failing: health.Condition == live.Failing})
		}
	}
	k.swap(owner, verdicts)
	return in.next
}

func (in *inspection) remark(e api.Entry, v verdict) {
	if v.drift.None() || v.mode == api.DriftOff {
		return
	}
	what := v.drift.String()
	switch {
	case v.problem != "":
		what += "; it can't be put back: " + v.problem
	case v.repairs >= contestedAfter:
		who := strings.Join(v.drift.Managers, ", ")
		if who == "" {
			who = "something"
		}
		what += fmt.Sprintf("; %s keeps undoing Keelson's changes, so Keelson is backing off; stop it, or list the field in keelson.io/ignore-fields", who)
	}
	in.findings.Drift = append(in.findings.Drift, api.Remark{Ref: e.Ref, What: what})
	if v.drift.Missing {
		in.findings.Unready = append(in.findings.Unready, api.Remark{Ref: e.Ref, What: "deleted by someone else; keelson retry puts it back", Failing: true})
	}
}

func (in *inspection) judge(ctx context.Context, e api.Entry, stamp string, v verdict) verdict {
	on := stamp + "/" + e.Hash + "/" + string(in.Mode)
	repairing := func() bool { return !in.Frozen && !v.drift.None() && (in.Insist || v.mode == api.DriftCorrect) }
	if truce := time.Until(v.truceEnd); truce > 0 && !in.Insist && (v.repairs >= contestedAfter || v.problem != "") && !v.drift.None() {
		in.next = in.next.And(queue.Next{After: truce})
		return v
	}
	if v.on == on && !repairing() {
		return v
	}
	items, err := in.items()
	item, wanted := items[e.Ref]
	if err == nil && wanted {
		v.drift, err = in.Applier.Drift(ctx, item)
	}
	if err != nil {
		in.next = in.next.And(queue.Next{After: queue.Backoff(3, kube.IsTransient(err)), Busy: kube.IsTransient(err)})
		return v
	}
	v.on, v.mode, v.problem = on, in.Mode.Or(item.Annotations), ""
	if e.Patch {
		v.mode = api.DriftCorrect.Or(item.Annotations)
	}
	if !wanted || v.drift.Missing && expires(item) {
		v.drift = object.Drift{}
	}
	if repairing() {
		return in.repair(ctx, item, v)
	}
	return v
}

func (in *inspection) repair(ctx context.Context, item object.Item, v verdict) verdict {
	if time.Since(v.truceEnd) > contestWindow || in.Insist {
		v.repairs = 0
	}
	if truce := time.Until(v.truceEnd); truce > 0 && v.repairs >= contestedAfter {
		in.next = in.next.And(queue.Next{After: truce})
		return v
	}
	item.Repair, item.New = true, false
	outcome := in.Applier.Apply(ctx, item)
	v.truceEnd = time.Now()
	if outcome.Err != nil {
		pause := queue.Backoff(3, kube.IsTransient(outcome.Err) || outcome.Verb == object.Waiting)
		v.problem, v.truceEnd = outcome.Err.Error(), v.truceEnd.Add(pause)
		in.next = in.next.And(queue.Next{After: pause, Busy: kube.IsTransient(outcome.Err)})
		return v
	}
	if v.repairs++; v.repairs >= contestedAfter {
		v.truceEnd = v.truceEnd.Add(min(30*time.Second<<min(v.repairs-contestedAfter, 10), longestTruce))
	}
	in.findings.Done = append(in.findings.Done, fmt.Sprintf("put back %s (%s)", item.Ref, v.drift))
	v.on, v.drift = "", object.Drift{}
	return v
}

// expires is true of a Job that is meant to go once it has finished.
func expires(item object.Item) bool {
	var job struct {
		Spec struct {
			TTL *int `json:"ttlSecondsAfterFinished"`
		} `json:"spec"`
	}
	return item.Is(kube.Jobs) && json.Unmarshal(item.JSON, &job) == nil && job.Spec.TTL != nil
}
