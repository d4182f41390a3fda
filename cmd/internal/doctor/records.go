package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/status"
)

// owner is a file or a release, with the words that findings need.
type owner struct {
	*status.Item
	subject string
	// place is where a person edits the file or release.
	place string
	// One of these is set.
	file    *api.ManifestStatus
	release *api.ReleaseStatus
}

func (e *checker) owners() []owner {
	var all []owner
	files := map[string]string{}
	for i := range e.report.Files {
		f := &e.report.Files[i]
		name := e.report.ShortName(f)
		files[f.Name] = name
		all = append(all, owner{Item: &f.Item, subject: name, place: name, file: &e.facts.View.Manifests[i].Status})
	}
	for i := range e.report.Releases {
		r := &e.report.Releases[i]
		o := owner{
			Item:    &r.Item,
			subject: "HelmChart " + r.Name,
			place:   "the values of HelmChart " + r.Name,
			release: &e.facts.View.Releases[i].Status,
		}
		if file := files[r.File]; file != "" {
			o.subject, o.place = o.subject+" ("+file+")", "the chart's values in "+file
		}
		all = append(all, o)
	}
	return all
}

func (e *checker) checkFiles(context.Context) ([]Finding, error) {
	var found []Finding
	// Where there are no records, another check says why.
	if !e.facts.IsEmpty() {
		for _, problem := range e.report.Problems {
			found = append(found, Finding{Severity: Problem, Subject: "the daemon", Message: problem,
				Fix: "repair what the message names, and the daemon tries again by itself"})
		}
	}
	for _, o := range e.owners() {
		if o.file != nil {
			found = append(found, o.recorded("correct "+o.place+"; keelson diff tries it without changing anything")...)
		}
	}
	return found, nil
}

func (e *checker) checkReleases(ctx context.Context) ([]Finding, error) {
	owners := slices.DeleteFunc(e.owners(), func(o owner) bool { return o.release == nil })
	found, errs := make([][]Finding, len(owners)), make([]error, len(owners))
	object.Parallel(len(owners), func(i int) { found[i], errs[i] = e.checkRelease(ctx, owners[i]) })
	return slices.Concat(found...), cmp.Or(errs...)
}

func (e *checker) checkRelease(ctx context.Context, o owner) ([]Finding, error) {
	found := o.recorded("correct the chart or " + o.place + "; keelson render --charts shows what they yield")
	if o.release.Target.Name == "" {
		return found, nil
	}
	store := e.storeOf(o)
	history, err := store.History(ctx)
	if err != nil {
		return found, err
	}
	newest := history.Newest()
	causes, inJob, err := e.checkJob(ctx, o)
	underWay := inJob || o.State == "applying"
	if len(causes) == 0 && err == nil {
		causes, err = e.explainHooks(ctx, o, newest, underWay)
	}
	if len(causes) > 0 {
		// They say more than the record does.
		return append(causes, slices.DeleteFunc(found, func(f Finding) bool {
			_, _, isHook := failedHook(f.Message)
			return isHook || f.Message == o.Message && o.State == "applying"
		})...), err
	}
	if newest.Unfinished() && !underWay {
		who := "the helm CLI"
		if newest.Ours() {
			who = "Keelson"
		}
		stuck := Finding{
			Severity: Problem,
			Subject:  o.subject,
			Message: fmt.Sprintf("the release is stuck: %s left revision %d %s %s ago", who, newest.Number, newest.Status,
				max(e.client.Now().Sub(newest.Changed), 0).Round(time.Second)),
			Fix: "unless that is still at work, run " + command("retry", o.Name) +
				", and with no daemon keelson sync; the release is repaired in place",
		}
		found = append(slices.DeleteFunc(found, func(f Finding) bool { return strings.Contains(f.Message, string(newest.Status)) }), stuck)
	}
	return found, err
}

func (e *checker) storeOf(o owner) *release.Store {
	return &release.Store{Client: e.client, Target: o.release.Target}
}

// recorded is what the record itself has to say, health aside.
func (o owner) recorded(otherwise string) []Finding {
	var found []Finding
	add := func(severity Result, message, fix string) {
		found = append(found, Finding{Severity: severity, Subject: o.subject, Message: message, Fix: fix})
	}
	failureFix := otherwise
	if o.State == "waiting" {
		failureFix = "provide what it waits for, and Keelson goes on by itself; if that is a slip, " + otherwise
	}
	for _, problem := range o.Problems {
		found = append(found, advised(Problem, o.subject, problem, failureFix))
	}
	if len(o.Held) > 0 {
		add(Problem, "deletions are held for approval",
			"to go ahead, run "+command("approve", o.Name)+"; to keep the objects, undo the change")
		var lines []string
		for _, h := range o.Held {
			lines = append(lines, h.Object+": "+h.Reason)
		}
		found[len(found)-1].Details = firstFew(lines)
	}
	switch o.State {
	case "applying":
		add(Problem, cmp.Or(o.Message, "it is being applied"),
			"follow it with "+command("status --watch", o.Name)+"; if Keelson was stopped halfway, run keelson sync")
	case "suspended":
		add(Warning, "it is suspended, so changes are not applied",
			"run "+command("resume", o.Name)+", or take the suspension out of the source")
	case "orphaned":
		add(Warning, "the file has gone, and its objects stay",
			"put the file back; or to delete them, save it empty or set --prune-removed")
	}
	for _, d := range o.Drift {
		if !isContested(d) {
			add(Warning, "drift in "+d.String(),
				"to put it back, run "+command("retry", o.Name)+"; to keep it, make the same edit in "+o.place)
		}
	}
	for _, warning := range o.Warnings {
		found = append(found, advised(Warning, o.subject, warning, otherwise))
	}
	return found
}
