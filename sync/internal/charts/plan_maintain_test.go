package charts

import (
	"slices"
	"testing"

	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/depends"
)

func leftOver(refs ...object.Ref) change {
	return func(f *facts) { f.status.Contents.Leftovers = refs }
}

func remainsAt(target release.Target, history ...release.Revision) change {
	return func(f *facts) {
		f.status.Remains = []api.Remains{{Target: target, Objects: []object.Ref{claimRef}}}
		f.remainsHistories = map[release.Target]release.History{target: history}
	}
}

func TestPlanMaintenance(t *testing.T) {
	type want struct {
		step       step
		drift      driftPolicy
		maxHistory int
	}
	checks := func(p driftPolicy) want { return want{step: checkDrift, drift: p} }
	frozen, checked := checks(driftPolicy{mode: api.DriftWarn, frozen: true}), all(did(checkDrift), leftOver(claimRef))
	corrects := func(f *facts) { f.origin.Drift = api.DriftCorrect }
	for _, row := range []struct {
		situation string
		given     change
		want      want
	}{
		{"a deployed release", all(), checks(driftPolicy{mode: api.DriftWarn})},
		{"its source corrects drift", corrects, checks(driftPolicy{mode: api.DriftCorrect})},
		{"its annotation beats its source", all(corrects, annotated(api.DriftAnnotation, "off")), checks(driftPolicy{mode: api.DriftOff})},
		{"a retry puts objects back", retryAsked, checks(driftPolicy{mode: api.DriftWarn, force: true})},
		{"a suspended release is only looked at", suspendedInFile, frozen},
		{"so is one whose source is unknown", all(sourceLost, retryAsked), frozen},
		{"so is a tenant's that names no account", untrusted, frozen},
		{"so is one that only shares the name", installedByCLI, frozen},
		{"a dry run of an upgrade covers the drift", all(valuesEdited, tried(release.Upgrade, "", nil)), want{maxHistory: 10}},
		{"a failed revision is not checked or swept", all(upgradeFailed, leftOver(claimRef)), want{maxHistory: 10}},
		{"objects are left over", checked, want{step: readLeftovers}},
		{"their claims are known", all(checked, did(readLeftovers)), want{step: sweep}},
		{"they have been swept", all(checked, did(readLeftovers, sweep)), want{maxHistory: 10}},
		{"a suspended release is not swept or tidied", all(checked, suspendedInFile), want{}},
		{"nor is one whose source is unknown", all(checked, sourceLost), want{}},
		{"nor is a tenant's that names no account", all(checked, untrusted), want{}},
		{"nor is one that only shares the name", all(installedByCLI, checked), want{}},
		{"the history has its own limit", all(did(checkDrift), annotated(api.HistoryAnnotation, "3")), want{maxHistory: 3}},
		{"a wrong spec may have meant a higher limit", all(did(checkDrift), invalid), want{}},
		{"a revision is unfinished", thenCLI("pending-upgrade"), want{}},
		{"the HelmChart is being deleted", all(deleted, leftOver(claimRef)), want{}},
		{"the HelmChart is another's", func(f *facts) { f.verdict.state = stateNotOurs }, want{}},
		{"files are on their way", func(f *facts) { f.verdict.silent = true }, want{}},
		{"a HelmChart that has gone has left a claim", all(chartGone, remainsAt(home)), want{step: readLeftovers}},
		{"it has gone, and its source is unknown", all(chartGone, remainsAt(home), sourceLost), want{}},
	} {
		t.Run(row.situation, func(t *testing.T) {
			p := planMaintenance(factsWith(row.given), now)
			wantEqual(t, row.want, want{step: p.step, drift: p.drift, maxHistory: p.maxHistory})
		})
	}
}

func TestPlanSweeps(t *testing.T) {
	wantedByFile := func(o otherOwner) change {
		return func(f *facts) { f.otherOwners = map[object.Ref]otherOwner{claimRef: o} }
	}
	claim, config := []object.Ref{claimRef}, []object.Ref{configRef}
	for _, row := range []struct {
		situation string
		given     change
		want      []sweepPlan
	}{
		{"nobody wants a leftover", leftOver(claimRef), []sweepPlan{{target: home, current: true, delete: claim}}},
		{"a file wants one of two",
			all(leftOver(claimRef, configRef), wantedByFile(otherOwner{})), []sweepPlan{{target: home, current: true, delete: config}}},
		{"the file has it on record",
			all(leftOver(claimRef), wantedByFile(otherOwner{recorded: true})), []sweepPlan{{target: home, current: true, forget: claim}}},
		{"the newest revision has failed", all(upgradeFailed, leftOver(claimRef)), nil},
		{"a move has left a claim", remainsAt(away), []sweepPlan{{target: away, delete: claim}}},
		{"a file wants what a move has left", all(remainsAt(away), wantedByFile(otherOwner{})), []sweepPlan{{target: away}}},
		{"the old records are still to be purged", remainsAt(away, cliRevision(1, "uninstalling")), []sweepPlan{{target: away, delete: claim}}},
		{"someone has installed a release there since", remainsAt(away, cliRevision(1, "deployed")), []sweepPlan{{target: away, forget: claim}}},
		{"the history there can't be read", all(remainsAt(away), func(f *facts) { f.remainsHistories = nil }), nil},
		{"the HelmChart is back in the same place", remainsAt(home), nil},
		{"the HelmChart has gone", all(chartGone, remainsAt(home)), []sweepPlan{{target: home, delete: claim}}},
	} {
		t.Run(row.situation, func(t *testing.T) { wantEqual(t, row.want, planSweeps(factsWith(row.given), now)) })
	}
}

func TestAnApprovedLeftoverWaitsForWhatIsUnderWay(t *testing.T) {
	for name, given := range map[string]change{"of the release": leftOver(claimRef), "of an uninstall": remainsAt(away)} {
		f := factsWith(given)
		f.approvals = []string{object.Approval(claimRef.ID(), "step", "")}
		f.stored.Status.Held = []api.Hold{{ID: claimRef.ID(), Step: "step"}}
		f.arrivals.Underway = []depends.Node{"other"}
		s := planSweeps(f, now)[0]
		if len(s.delete) > 0 || len(s.result.Pending) != 1 || !s.result.Next.Busy {
			t.Errorf("%s: got %+v", name, s)
		}
	}
}

func TestWhichRevisionsOfItsFilesAreNewToARelease(t *testing.T) {
	for name, row := range map[string]struct{ recorded, files, want []string }{
		"only the chart's archive has changed": {recorded: []string{"first"}, files: []string{"first"}},
		"its config's file has changed":        {recorded: []string{"first"}, files: []string{"first", "second"}, want: []string{"second"}},
		"an older record, and an old file":     {files: []string{"first"}},
		"an older record, and a new file":      {files: []string{"first", "present"}, want: []string{"present"}},
	} {
		f := factsWith()
		f.status.FileRevisions, f.fileRevisions, f.origin.Revision = row.recorded, row.files, "present"
		if got := f.newFileRevisions(); !slices.Equal(got, row.want) {
			t.Errorf("%s: got %q, want %q", name, got, row.want)
		}
	}
}
