package charts

import (
	"testing"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/owners"
	"keelson.io/keelson/sync/internal/reconcile"
)

// reportOn words the verdict on the facts, for a wait that has lasted a while.
func reportOn(f *facts, result *reconcile.Result) api.Report {
	f.conclude(planChart(f, now))
	f.memory.waitingSince = now.Add(-time.Minute)
	result.State = api.Applied
	describe(f, result)
	report, _ := reportOf(f, result, now)
	return report
}

func TestReportWordsTheVerdict(t *testing.T) {
	type want struct {
		state                     api.State
		message, retried, changes string
	}
	for _, row := range []struct {
		situation string
		given     change
		want      want
	}{
		{"up to date", retryAsked, want{state: api.Applied, retried: "again"}},
		{"upgraded", all(valuesEdited, tried(release.Upgrade, "deployed", nil)),
			want{state: api.Applied, changes: "upgraded to nginx 1.2.0 as revision 2 (it changed)"}},
		{"failed, with a secret", all(valuesEdited, tried(release.Upgrade, "failed", &object.ConflictError{Claimant: "a", Holder: "hunter2"})),
			want{state: api.Failed, message: "web.yaml:1: upgrade failed: wanted by a but belongs to ***; "}},
		{"waiting for a namespace", all(valuesEdited, tried(release.Upgrade, "", errMissing)),
			want{state: api.Waiting, message: "web.yaml:1: namespace away doesn't exist yet"}},
		{"held", all(valuesEdited, tried(release.Upgrade, "failed", errHeld)),
			want{state: api.Held, message: "PersistentVolumeClaim/apps/data is held: it holds data; to go ahead, run keelson approve apps/web"}},
		{"suspended, with a retry that must wait", all(suspendedInFile, retryAsked),
			want{state: api.Suspended, message: reconcile.SuspendedNote}},
		{"of an unknown source, with a retry that must wait", all(sourceLost, retryAsked), want{state: api.Applied}},
		{"of an unknown source, and outdated", all(sourceLost, valuesEdited),
			want{state: api.Waiting, message: "its source can't be read, so nothing changes until it can"}},
	} {
		t.Run(row.situation, func(t *testing.T) {
			result := &reconcile.Result{Secrets: []string{"hunter2"}}
			report := reportOn(factsWith(row.given), result)
			wantEqual(t, row.want, want{report.State, report.Message, report.Retried, result.Changes()})
		})
	}
}

func TestLosingTheSourceRewritesNoStatus(t *testing.T) {
	for situation, given := range map[string]change{
		"applied":                 all(),
		"with a warning":          func(f *facts) { f.status.Contents.Warnings = []string{"chart nginx has no value named x"} },
		"at a person's revision":  thenCLI("deployed"),
		"suspended in its source": suspendedInFile,
		"invalid":                 invalid,
		"stalled":                 all(upgradeFailed, aborts),
		"held before a move":      moved,
		"retried in its source":   retryAsked,
	} {
		t.Run(situation, func(t *testing.T) {
			first := factsWith(given)
			report := reportOn(first, &reconcile.Result{})
			stored := first.status.with(report)

			second := factsWith(given, sourceLost)
			second.retry, second.stored.Status, second.status.ReleaseStatus = nil, stored, stored
			report = reportOn(second, &reconcile.Result{})
			wantEqual(t, stored, second.status.with(report))
		})
	}
}

func TestAnUnknownSourceHidesNoDriftOrHealth(t *testing.T) {
	remarks := []api.Remark{{Ref: configRef, What: "deleted", Failing: true}}
	report := reportOn(factsWith(sourceLost), &reconcile.Result{Drift: remarks, Unready: remarks})
	if report.State != api.Applied || report.Ready() || len(report.Drift) != 1 {
		t.Errorf("got %+v, want it applied, drifted and not ready", report)
	}
}

func TestInventoryFollowsAReleaseBetweenRecords(t *testing.T) {
	index := owners.NewIndex(func(object.Owner) {})
	x, web := newInventory(index), []object.Owner{{Release: kube.Key{Namespace: "apps", Name: "web"}}}
	listings := listingsOf(&api.Release{Status: factsWith(leftOver(claimRef)).status.ReleaseStatus})
	x.replace("old", nil, listings)
	x.replace("new", nil, listings)
	x.replace("old", listings, nil)
	wantEqual(t, owners.Claims{WantedBy: web, RecordedBy: web, WrittenBy: web}, index.Of(configRef))
	wantEqual(t, owners.Claims{RecordedBy: web}, index.Of(claimRef))
	x.replace("new", listings, nil)
	wantEqual(t, owners.Claims{}, index.Of(configRef))
}
