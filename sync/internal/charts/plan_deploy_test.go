package charts

import (
	"errors"
	"testing"
	"time"

	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/depends"
	"keelson.io/keelson/sync/internal/reconcile"
)

func TestPlanSettlesTheArchive(t *testing.T) {
	version := func(v string) change { return spec(func(s *api.HelmChartSpec) { s.Version = v }) }
	ofPeer := all(local("sha256:mine", nil), func(f *facts) { f.process.shared, f.status.Server = true, "two" })
	upToDate := outline{State: stateUpToDate}
	checkPlans(t, all(), []planRow{
		{"a first install", notInstalled, gathers(resolveArchive)},
		{"the version has changed", version("2.0.0"), gathers(resolveArchive)},
		{"a takeover keeps a version that is allowed", installedByCLI, outline{State: stateGathering, Step: resolveArchive, Pin: "1.2.0"}},
		{"a takeover of a version that is not allowed", all(installedByCLI, version("^2")), gathers(resolveArchive)},
		{"a retry before any revision resolves the range again",
			all(retryAsked, func(f *facts) { f.history = history{} }), gathers(resolveArchive)},
		{"the download has just failed", all(notInstalled, stepFailed(resolveArchive, errBoom)), outline{State: stateFailed, When: "later"}},
		{"the download failed a moment ago", all(notInstalled, failedAgo(time.Second, errBoom)), outline{State: stateBackingOff, When: "later"}},
		{"a local archive is the same", local("sha256:old", nil), upToDate},
		{"a local archive was replaced", local("sha256:new", nil), gathers(useLocalArchive)},
		{"a local archive was replaced again before it was opened",
			all(local("sha256:new", nil), valuesEdited, prepared), deploys(release.Upgrade, "changed")},
		{"a deployed release has lost its archive", local("", errBoom), upToDate},
		{"a first install has no archive", all(notInstalled, local("", errBoom)), outline{State: stateInvalid, Text: "boom"}},
		{"a failed release has lost its archive", all(upgradeFailed, local("", errBoom)), outline{State: stateInvalid, Text: "boom"}},
		{"another server's archive differs", ofPeer, upToDate},
		{"an upgrade needs another server's archive", all(ofPeer, valuesEdited),
			outline{State: stateWaitingForArchive, Text: "the archive that two has", When: "retry"}},
		{"a retry takes this server's archive", all(ofPeer, retryAsked), gathers(useLocalArchive)},
		{"the archive was replaced while this server led",
			all(ofPeer, func(f *facts) { f.memory.localDigest = "sha256:old" }), gathers(useLocalArchive)},
	})
}

func TestPlanLetsAnAdoptedRevisionStand(t *testing.T) {
	found := func(version, values string) change {
		return all(did(readAdopted), func(f *facts) {
			f.adopted = &release.Summary{State: release.State{Chart: release.Chart{Name: "nginx", Version: version}}, Values: []byte(values)}
		})
	}
	takesOver := deploys(release.Upgrade, "taking over")
	checkPlans(t, all(installedByCLI, annotated(api.AdoptedAnnotation, "1"), prepared), []planRow{
		{"its record has not been read", all(), gathers(readAdopted)},
		{"a local archive has not been opened", func(f *facts) { f.status.Resolved.Version = "" }, gathers(fetchArchive)},
		{"it has the chart and no values", found("1.2.0", ""), outline{State: stateUpToDate}},
		{"it has the chart and the values", all(valuesEdited, found("1.2.0", `{"replicas": 2}`)), outline{State: stateUpToDate}},
		{"its values differ", found("1.2.0", `{"replicas": 2}`), takesOver},
		{"its chart differs", found("1.1.0", ""), takesOver},
		{"patches are to be applied", annotated(api.PatchesAnnotation, "[]"), takesOver},
		{"a later revision has replaced it", thenCLI("deployed"), takesOver},
	})
}

func TestPlanPreparesARevision(t *testing.T) {
	depending := func(r depends.Readiness) change { return func(f *facts) { f.surroundings.dependencies = r } }
	wasHeld := all(thenOwn("failed", release.Upgrade), func(f *facts) { f.status.Contents.Held = []release.Obstacle{{Ref: claimRef}} })
	checkPlans(t, valuesEdited, []planRow{
		{"the archive is not at hand", all(), outline{State: stateGathering, Step: fetchArchive, Pin: "1.2.0"}},
		{"the watches may lag", fetched, gathers(reread)},
		{"all is at hand", prepared, deploys(release.Upgrade, "the chart or its values changed")},
		{"a fresh look finds it done", all(prepared, thenOwn("deployed", release.Upgrade)), outline{State: stateUpToDate}},
		{"a first install", all(notInstalled, prepared), deploys(release.Install, "not installed")},
		{"the newest record is damaged", all(prepared, func(f *facts) { f.history.damaged = true }), deploys(release.Upgrade, "damaged")},
		{"a dependency is on its way", depending(depends.Readiness{Why: "waiting for db"}),
			outline{State: stateWaitingForDependency, Text: "waiting for db", When: "soon"}},
		{"a dependency has failed", depending(depends.Readiness{Stalled: true}), outline{State: stateWaitingForDependency}},
		{"the last attempt was held", wasHeld, gathers(checkHolds)},
		{"the hold still stands", all(wasHeld, did(checkHolds), func(f *facts) { f.stillHeld = errHeld }),
			outline{State: stateHeld, Text: "it holds data"}},
		{"the hold was approved", all(wasHeld, did(checkHolds), prepared), deploys(release.Upgrade, "failed")},
		{"a held release is retried", all(wasHeld, retryAsked, prepared), deploys(release.Upgrade, "failed")},
		{"it is made in a Job", all(inJobs, jobsCanRun, prepared),
			outline{State: stateDeploy, Step: deploy, Action: release.Upgrade, InJob: true}},
		{"it asks for a Job, and there is no image", inJobs, outline{State: stateInvalid, Text: "--job-image"}},
		{"a diff finds no image either",
			all(inJobs, func(f *facts) { f.process.mode = reconcile.DryRun }), outline{State: stateInvalid, Text: "--job-image"}},
		{"its mode is misspelt", annotated(api.HelmModeAnnotation, "pod"), outline{State: stateInvalid, Text: "use job or daemon"}},
	})
}

func TestPlanFollowsAPIsThatAChartMissed(t *testing.T) {
	missed := func(name string) change { return func(f *facts) { f.status.Contents.Missing = []string{name} } }
	checkPlans(t, prepared, []planRow{
		{"the API is still missing", missed("monitoring/v1"), outline{State: stateUpToDate}},
		{"the API has appeared", missed("apps/v1"), deploys(release.Upgrade, "the API apps/v1 has appeared")},
		{"a person's revision stands all the same", all(missed("apps/v1"), thenCLI("deployed")), outline{State: stateUpToDate}},
	})
}

func TestPlanAfterAnEarlierFailure(t *testing.T) {
	refused := func(err error) change {
		return all(failedAgo(0, err), func(f *facts) { f.memory.attempt.refusal = newRefusal(err, f.surroundings) })
	}
	somethingDeleted := func(f *facts) { f.surroundings.deletions++ }
	again := deploys(release.Upgrade, "revision 2 failed")
	checkPlans(t, all(upgradeFailed, prepared), []planRow{
		{"it failed a moment ago", failedAgo(time.Second, errBoom), outline{State: stateBackingOff, Text: "boom", When: "later"}},
		{"the API server was down a moment ago", failedAgo(0, errOutage), outline{State: stateBackingOff, When: "soon"}},
		{"the backoff is over", failedAgo(time.Minute, errBoom), again},
		{"the values have changed since", all(failedAgo(0, errBoom), spec(func(s *api.HelmChartSpec) { s.ValuesContent = "" })), again},
		{"a retry is asked for", all(failedAgo(0, errBoom), retryAsked), again},
		{"an approval has come", all(failedAgo(0, errBoom), approved("*")), again},
		{"it was only waiting", failedAgo(0, errMissing), again},
		{"it was refused, and the cluster is the same", refused(errBoom), outline{State: stateBackingOff, When: "later, blocked"}},
		{"it was refused, and a CRD has come", all(refused(errBoom), func(f *facts) { f.surroundings.apis = []string{"x/v1"} }), again},
		{"it met another release's object, and objects have been deleted", all(refused(&object.ConflictError{}), somethingDeleted), again},
		{"deletions don't help a template", all(refused(errBoom), somethingDeleted), outline{State: stateBackingOff, When: "later, blocked"}},
		{"its policy is abort", aborts, outline{State: stateStalled, Text: "upgrade failed: boom; failurePolicy is abort"}},
		{"its policy is abort, and a retry is asked for", all(aborts, retryAsked), again},
		{"its policy is abort, and the timeout was raised", all(aborts, spec(func(s *api.HelmChartSpec) { s.Timeout = "9m" })), again},
		{"a rollback needs no archive and no pause",
			all(rollsBack, failedAgo(0, errBoom), func(f *facts) { f.archive = nil }), deploys(release.Rollback, "revision 2 failed")},
		{"a rollback that failed backs off", all(rollsBack, thenOwn("failed", release.Rollback), failedAgo(0, errBoom)),
			outline{State: stateBackingOff, When: "later"}},
		{"it has been rolled back", all(rollsBack, thenOwn("deployed", release.Rollback)), outline{State: stateStalled, Text: "rolled back"}},
	})
}

func TestPlanWhileARevisionIsUnfinished(t *testing.T) {
	byKeelson := func(name string, w writer) change {
		return all(thenOwn("pending-upgrade", release.Upgrade), func(f *facts) { f.history.revisions[1].Writer, f.history.writer = name, w })
	}
	byCLI, longAgo := thenCLI("pending-upgrade"), now.Add(-time.Hour)
	waits := outline{State: stateWaitingForWriter, Text: "by someone else", When: "soon"}
	resumes, takesOver := deploys(release.Upgrade, "was interrupted"), deploys(release.Upgrade, "was left pending-upgrade")
	checkPlans(t, prepared, []planRow{
		{"the helm CLI has just begun", byCLI, waits},
		{"its record is older than the timeout", all(byCLI, func(f *facts) { f.history.revisions[1].Changed = longAgo }), takesOver},
		{"it began long ago by its own clock", all(byCLI, func(f *facts) { f.memory.foreignStart = longAgo }), takesOver},
		{"it has been watched for longer than the timeout", all(byCLI, func(f *facts) { f.history.writer.firstSeen = longAgo }), takesOver},
		{"this host's clock is behind the API server's", all(byCLI, func(f *facts) { f.surroundings.clockSkew = time.Hour }), takesOver},
		{"a retry doesn't wait", all(byCLI, retryAsked), takesOver},
		{"this process was interrupted", byKeelson("one/1/1/run", writer{knownAlive: true}), resumes},
		{"a Job was interrupted", byKeelson("", writer{seenWriting: true}), resumes},
		{"a keelson sync on this host is at work", byKeelson("one/2/2/sync", writer{knownAlive: true}), waits},
		{"a keelson sync on this host was killed", byKeelson("one/2/2/sync", writer{knownDead: true, seenWriting: true}), resumes},
		{"a Keelson elsewhere has just written", byKeelson("two/2/2/sync", writer{seenWriting: true}), waits},
		{"a daemon elsewhere holds the Lease", byKeelson("two/2/2/run", writer{holdsLease: true}), waits},
		{"a Keelson elsewhere has not been heard of", byKeelson("two/2/2/sync", writer{}), resumes},
		{"the former leader is still running",
			all(byKeelson("one/2/2/run", writer{knownAlive: true}), func(f *facts) { f.process.shared = true }), resumes},
	})
}

// tried is a deploy in this reconcile, which has left a revision with that status unless the status is empty.
func tried(action release.Action, status string, err error) change {
	return func(f *facts) {
		op := &operation{decision: release.Decision{Action: action, Reason: "it changed"}, err: err}
		op.result.State = f.status.Contents
		if errors.Is(err, errHeld) {
			op.result.State.Held = []release.Obstacle{{Ref: claimRef}}
		}
		if status != "" {
			op.result.Revision = ownRevision(f, len(f.history.revisions)+1, status, action)
		}
		f.noteDeploy(op, func(text string) string { return text }, now)
	}
}

func TestPlanAfterADeploy(t *testing.T) {
	checkPlans(t, all(valuesEdited, prepared), []planRow{
		{"it succeeded", tried(release.Upgrade, "deployed", nil), outline{State: stateUpToDate}},
		{"a retry is carried out only once", all(aborts, retryAsked, tried(release.Upgrade, "failed", errBoom)),
			outline{State: stateStalled, Text: "upgrade failed: boom; failurePolicy is abort", When: "later"}},
		{"an API appeared meanwhile",
			all(func(f *facts) { f.status.Contents.Missing = []string{"v1"} }, tried(release.Upgrade, "deployed", nil)),
			outline{State: stateDeploy, When: "soon"}},
		{"it failed", tried(release.Upgrade, "failed", errBoom), outline{State: stateFailed, Text: "upgrade failed: boom", When: "later"}},
		{"it was refused before any write", tried(release.Upgrade, "", errBoom), outline{State: stateFailed, When: "later, blocked"}},
		{"the API server went down", tried(release.Upgrade, "pending-upgrade", errOutage), outline{State: stateFailed, When: "soon"}},
		{"it is held", tried(release.Upgrade, "failed", errHeld), outline{State: stateHeld, Text: "it holds data"}},
		{"it failed, and is to be rolled back",
			all(rollsBack, tried(release.Upgrade, "failed", errBoom)), outline{State: stateFailed, When: "soon"}},
		{"the rollback succeeded", all(upgradeFailed, rollsBack, tried(release.Rollback, "deployed", nil)),
			outline{State: stateStalled, Text: "upgrade failed: boom; rolled back"}},
		{"the rollback failed", all(upgradeFailed, rollsBack, tried(release.Rollback, "failed", errBoom)),
			outline{State: stateFailed, Text: "rollback failed", When: "later"}},
	})
}

func TestProgressShowsOnlyWhatIsNews(t *testing.T) {
	upgrade := release.Decision{Action: release.Upgrade}
	for _, row := range []struct {
		situation string
		given     change
		decision  release.Decision
		want      progress
	}{
		{"an upgrade of an applied release", all(), upgrade, progress{message: "upgrade under way"}},
		{"the same attempt again", failedAgo(time.Minute, errBoom), upgrade, progress{}},
		{"an attempt with new values", all(failedAgo(0, errBoom), valuesEdited), upgrade, progress{message: "upgrade under way"}},
		{"a failed revision after a restart", recordSays(api.Failed), release.Decision{Action: release.Upgrade, Resume: true}, progress{}},
		{"a release that may still have to wait", recordSays(api.Waiting), upgrade, progress{message: "upgrade under way", onceRecorded: true}},
		{"the uninstall of a failed release",
			recordSays(api.Failed), release.Decision{Action: uninstallAction}, progress{message: "uninstall under way"}},
	} {
		t.Run(row.situation, func(t *testing.T) { wantEqual(t, row.want, progressOf(factsWith(row.given), row.decision)) })
	}
}
