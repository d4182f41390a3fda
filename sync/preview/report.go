// Package preview shows what Keelson would do before it does: the report of a
// dry run, and a source's objects and faults with no cluster. Nothing that it
// returns holds a secret, unless that is asked for.
package preview

import (
	"slices"
	"strings"

	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/redact"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/internal/dryrun"
)

// Report is what a sync would do. It leaves out files and charts of which
// there is nothing to say.
type Report struct {
	Files  []File  `json:"files"`
	Charts []Chart `json:"charts"`
	// Problems and Notes are those of whole sources.
	Problems []string `json:"problems,omitempty"`
	Notes    []string `json:"notes,omitempty"`
}

// Effects are what files and charts have in common.
type Effects struct {
	Changes []Change `json:"changes,omitempty"`
	// Problems would keep a sync from succeeding; Notes would not.
	Problems []string `json:"problems,omitempty"`
	Notes    []string `json:"notes,omitempty"`
}

// File is what a sync would do for one file.
type File struct {
	Name string `json:"name"`
	Effects
}

// Chart is what a sync would do for one HelmChart.
type Chart struct {
	// Name is the HelmChart's and Release the release's, as "namespace/name".
	Name    string `json:"name"`
	Release string `json:"release,omitempty"`
	// Where is "path:line".
	Where string `json:"where,omitempty"`
	// Action is install, upgrade, rollback or uninstall, or else empty.
	Action string `json:"action,omitempty"`
	Reason string `json:"reason,omitempty"`
	// From and To are a chart's name and version.
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
	// Values is a unified diff.
	Values string `json:"values,omitempty"`
	// Hooks are those that would run, in order, as "event Kind name".
	Hooks []string `json:"hooks,omitempty"`
	Effects
}

// Action is what would happen to an object.
type Action string

// The actions.
const (
	Create  Action = "create"
	Update  Action = "update"
	Replace Action = "replace"
	Delete  Action = "delete"
	// Keep is an object that is no longer wanted, but is left in place.
	Keep Action = "keep"
	// Hold is a step that needs approval.
	Hold Action = "hold"
)

var actions = map[object.Verb]Action{object.Created: Create, object.Updated: Update, object.Replaced: Replace,
	object.Deleted: Delete, object.Kept: Keep, object.Held: Hold}

// Change is what would happen to one object.
type Change struct {
	Action Action `json:"action"`
	object.Ref
	// Where is its "path:line", or its template.
	Where  string `json:"where,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Drift is set where the change puts back an edit or a deletion.
	Drift string `json:"drift,omitempty"`
	// Diff is a unified diff of the object as YAML. A deletion has none.
	Diff string `json:"diff,omitempty"`
}

// Describe masks and words what the dry runs found.
func Describe(steps []*dryrun.Step, problems []string) *Report {
	found := harvestOf(steps)
	c := comparison{all: redact.New(found.all...), declared: redact.New(found.declared...)}
	report := &Report{Files: []File{}, Charts: []Chart{}, Problems: redactAll(c.all, problems)}
	for _, step := range steps {
		effects := c.effects(step)
		quiet := len(effects.Changes)+len(effects.Problems)+len(effects.Notes) == 0
		switch {
		case step.Release == nil && !quiet:
			report.Files = append(report.Files, File{Name: step.Name, Effects: effects})
		case step.Release != nil && (!quiet || step.Release.Action != ""):
			report.Charts = append(report.Charts, c.chart(step, effects))
		}
	}
	return report
}

func (c comparison) effects(step *dryrun.Step) Effects {
	c.sealed = step.Release == nil && len(step.Secrets) > 0
	var changes []Change
	problems, notes := slices.Clone(step.Problems), slices.Clone(step.Notes)
	outcomes := slices.SortedStableFunc(slices.Values(step.Outcomes), func(a, b object.Outcome) int { return object.Compare(a.Ref, b.Ref) })
	for _, o := range outcomes {
		if action, shown := actions[o.Verb]; shown {
			changes = append(changes, c.change(action, o, step.Drift[o.Ref]))
		} else if !o.Done() {
			problems = append(problems, o.Problem().Error())
		}
		for _, warning := range o.Warnings {
			notes = append(notes, o.String()+": "+warning)
		}
	}
	if step.Release != nil {
		for _, hold := range step.Release.Held {
			ref := object.Ref{Kind: "Release", Namespace: step.Release.Target.Namespace, Name: step.Release.Target.Name}
			changes = append(changes, Change{Action: Hold, Ref: ref, Reason: hold.Reason})
		}
	}
	return Effects{Changes: changes, Problems: redactAll(c.all, problems), Notes: redactAll(c.all, notes)}
}

func (c comparison) change(action Action, o object.Outcome, drift string) Change {
	change := Change{Action: action, Ref: o.Ref, Where: o.Where, Reason: o.Reason, Drift: c.declared.Secrets(drift)}
	change.Namespace, change.Name = c.declared.Secrets(o.Namespace), c.declared.Secrets(o.Name)
	if action == Hold {
		change.Reason = c.declared.Message(o.Err.Error())
	} else if o.After != nil {
		old, next := contentOf(o.Ref, o.Before), contentOf(o.Ref, o.After)
		if old == nil {
			withoutMarks(next)
		}
		c.hides = hiddenIn(o.Ref)
		change.Diff = c.diff(old, next)
		if change.Diff == "" && change.Reason == "" {
			change.Reason = "only in comments, layout or masked text"
		}
	}
	return change
}

func (c comparison) chart(step *dryrun.Step, effects Effects) Chart {
	r := step.Release
	chart := Chart{Name: step.Name, Release: r.Target.Key().String(), Where: r.Where, Effects: effects}
	if r.Action == "" {
		return chart
	}
	named := func(c release.Chart) string { return strings.TrimSpace(c.Name + " " + c.Version) }
	chart.Action, chart.Reason, chart.From, chart.To = string(r.Action), r.Reason, named(r.From), named(r.To)
	for _, hook := range r.Hooks {
		chart.Hooks = append(chart.Hooks, c.declared.Secrets(hook))
	}
	if r.Action != dryrun.Uninstall {
		chart.Values = c.values(r)
	}
	return chart
}

func (c comparison) values(r *dryrun.Release) string {
	old, next := treeOf(r.OldValues.JSON), treeOf(r.Values.JSON)
	// These are hidden however short they are.
	secret, inNext := map[string]bool{}, linesOf(next)
	eachText(next, func(keys []string, _ string) { secret[dotted(keys)] = r.Values.IsSecret(dotted(keys)) })
	eachText(old, func(keys []string, text string) {
		if path := dotted(keys); r.OldValues.IsSecret(path) && !inNext[path+"\n"+text] {
			secret[path] = true
		}
	})
	c.hides = func(keys []string) bool { return secret[dotted(keys)] || isSecretKey(keys[len(keys)-1]) }
	return c.diff(old, next)
}

// Totals counts what a report holds.
type Totals struct {
	Changes  map[Action]int
	Releases map[string]int
	Problems int
}

// Totals counts changes and releases by action, and problems.
func (r *Report) Totals() Totals {
	t := Totals{Changes: map[Action]int{}, Releases: map[string]int{}, Problems: len(r.Problems)}
	add := func(e Effects) {
		t.Problems += len(e.Problems)
		for _, change := range e.Changes {
			t.Changes[change.Action]++
		}
	}
	for _, file := range r.Files {
		add(file.Effects)
	}
	for _, chart := range r.Charts {
		add(chart.Effects)
		if chart.Action != "" {
			t.Releases[chart.Action]++
		}
	}
	return t
}
