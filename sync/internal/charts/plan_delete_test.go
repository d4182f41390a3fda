package charts

import (
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/api"
)

func uninstalledLeaving(refs ...object.Ref) change {
	return all(did(listHistory, uninstall), func(f *facts) {
		f.noteUninstall(&operation{result: release.Result{State: release.State{Leftovers: refs}}})
	})
}

func purged(f *facts) { f.done[purge], f.history = true, history{} }

func TestPlanMovesARelease(t *testing.T) {
	yes, held := approved("Release/apps/web"), outline{State: stateMoveHeld, Text: "to namespace away means uninstalling it from apps"}
	onlyLeftovers := func(f *facts) {
		f.history, f.status.Contents = history{}, release.State{Leftovers: []object.Ref{claimRef}}
	}
	checkPlans(t, moved, []planRow{
		{"nobody has approved", all(), held},
		{"another release's move is approved", approved("Release/apps/other"), held},
		{"only objects are left in the old place", onlyLeftovers, held},
		{"nothing was ever installed in the old place", notInstalled, readsHistoryAt(away)},
		{"it is approved", yes, gathers(listHistory)},
		{"the history is fresh", all(yes, did(listHistory)), outline{State: stateMoving, Step: uninstall, Text: "moves to namespace away"}},
		{"the uninstall failed a moment ago", all(yes, failedAgo(0, errBoom)), outline{State: stateBackingOff, When: "later"}},
		{"the uninstall has left a claim", all(yes, uninstalledLeaving(claimRef)), outline{State: stateMoving, Step: saveRemains}},
		{"the uninstall has left nothing", all(yes, uninstalledLeaving()), outline{State: stateMoving, Step: purge}},
		{"the last objects have gone", all(yes, onlyLeftovers, uninstalledLeaving()), outline{State: stateMoving, Step: purge}},
		{"the old records have gone", all(yes, uninstalledLeaving(), purged), readsHistoryAt(away)},
	})
}

func TestPlanDelaysADeletion(t *testing.T) {
	since := func(ago time.Duration) change { return func(f *facts) { f.memory.deletedAt = now.Add(-ago) } }
	needed := func(f *facts) { f.surroundings.hasDependents = true }
	dependentLeaving := all(needed, func(f *facts) { f.surroundings.leavingDependent = "HelmChart apps/shop" })
	checkPlans(t, all(deleted, nothingRead), []planRow{
		{"nothing depends on it", all(), gathers(readInputs)},
		{"a file is on its way", func(f *facts) { f.incoming = true }, gathers(readInputs)},
		{"it is suspended", suspendedInFile, outline{State: stateSuspended, Text: "uninstalled once it is resumed"}},
		{"a dependent may be deleted too", needed, outline{State: stateWaitingForDependents, When: "soon", Silent: true}},
		{"its dependent stays", all(needed, since(time.Second)), gathers(readInputs)},
		{"its dependent is leaving", all(dependentLeaving, since(time.Minute)),
			outline{State: stateWaitingForDependents, Text: "once HelmChart apps/shop has gone", When: "soon"}},
		{"its dependent has had the whole timeout", all(dependentLeaving, since(time.Hour)), gathers(readInputs)},
		{"a dependent appears once the work has begun", all(dependentLeaving, did(readInputs)), readsHistoryAt(home)},
	})
}

func TestPlanKeepsTheReleaseOfADeletedHelmChart(t *testing.T) {
	keeps := func(why string) outline { return outline{State: stateDeleting, Step: removeFinalizer, Text: why} }
	keep, goesOn := annotated(api.KeepReleaseAnnotation, "true"), gathers(listHistory)
	helm2 := spec(func(s *api.HelmChartSpec) { s.HelmVersion = "v2" })
	checkPlans(t, all(deleted, did(checkDeletion)), []planRow{
		{"it is annotated keep-release", keep, keeps("it is annotated")},
		{"it is annotated keep-release, and suspended", all(keep, suspendedInFile), keeps("it is annotated")},
		{"it was wrong from the start", all(neverRecorded, invalid), keeps("never installed it")},
		{"it asks for Helm 2", all(notInstalled, helm2), keeps("never installed it")},
		{"it asked for Helm 2 only after its install", helm2, goesOn},
		{"a tenant's HelmChart names no account", untrusted, keeps("names no service account")},
		{"a tenant's HelmChart has an account", all(untrusted, withAccount), goesOn},
		{"another HelmChart wants the release",
			func(f *facts) { f.deletion.successor = kube.Key{Namespace: "b", Name: "web"} }, keeps("HelmChart b/web wants it")},
		{"the release only shares its name", installedByCLI, keeps("never installed it")},
		{"the release was adopted", all(installedByCLI, annotated(api.AdoptedAnnotation, "1")), goesOn},
		{"the release was k3s's", all(installedByCLI, func(f *facts) { f.spec.Chart.Finalizers = k3sFinalizers }), goesOn},
		{"the CRD is being deleted", func(f *facts) { f.deletion.crdDeleting = true }, keeps("CRD is being deleted")},
	})
}

func TestPlanUninstalls(t *testing.T) {
	forbidden := &operationError{action: uninstallAction, err: apierrors.NewForbidden(schema.GroupResource{}, "x", errBoom)}
	ending := all(did(readNamespace), func(f *facts) { f.namespaceEnding = true })
	listed, uninstalls := did(listHistory), outline{State: stateDeleting, Step: uninstall, Text: "the HelmChart is deleted"}
	givesUp := outline{State: stateDeleting, Step: removeFinalizer, Text: "service account went with its namespace"}
	checkPlans(t, all(deleted, did(checkDeletion)), []planRow{
		{"it has no record", all(neverRecorded, nothingRead, did(readInputs)), readsHistoryAt(home)},
		{"nothing is known of the CRD", func(f *facts) { delete(f.done, checkDeletion) }, gathers(checkDeletion)},
		{"the history is fresh", listed, uninstalls},
		{"its spec is wrong", all(listed, invalid), uninstalls},
		{"its values Secret has gone first", all(listed, func(f *facts) { f.inputs.valuesErr = errMissing }), uninstalls},
		{"a Job needs its namespace", all(listed, inJobs, jobsCanRun), gathers(readNamespace)},
		{"a Job can run", all(listed, inJobs, jobsCanRun, did(readNamespace)), outline{State: stateDeleting, Step: uninstall, InJob: true}},
		{"no Job can start in a namespace that is going", all(listed, inJobs, ending), uninstalls},
		{"no Job is needed where there is no release", all(listed, inJobs, notInstalled), uninstalls},
		{"a Job has no image", all(listed, inJobs, did(readNamespace)), outline{State: stateInvalid, Text: "uninstall failed: a Job needs"}},
		{"a delete hook has failed", stepFailed(uninstall, errBoom), outline{State: stateFailed, When: "later"}},
		{"a delete hook failed a moment ago", failedAgo(0, errBoom), outline{State: stateBackingOff, When: "later"}},
		{"hooks are now to be skipped", all(failedAgo(0, errBoom), annotated(api.SkipHooksAnnotation, "true")), gathers(listHistory)},
		{"its account is refused", all(withAccount, stepFailed(uninstall, forbidden)), gathers(readNamespace)},
		{"its account lacks a right",
			all(withAccount, stepFailed(uninstall, forbidden), did(readNamespace)), outline{State: stateFailed, When: "later"}},
		{"its account has gone with its namespace", all(withAccount, stepFailed(uninstall, forbidden), ending), givesUp},
		{"its namespace began to go during the backoff", all(withAccount, failedAgo(0, forbidden), ending), givesUp},
		{"Keelson itself is refused", all(stepFailed(uninstall, forbidden), ending), outline{State: stateFailed, When: "later"}},
		{"a claim is left", uninstalledLeaving(claimRef), outline{State: stateDeleting, Step: saveRemains}},
		{"the claim is on record", all(uninstalledLeaving(claimRef), did(saveRemains)), outline{State: stateDeleting, Step: purge}},
		{"a release that was taken over is purged too",
			all(installedByCLI, uninstalledLeaving()), outline{State: stateDeleting, Step: purge}},
		{"the records can't be purged", all(uninstalledLeaving(), stepFailed(purge, errOutage)), outline{State: stateFailed, When: "soon"}},
		{"the records have gone", all(uninstalledLeaving(), purged), outline{State: stateDeleting, Step: removeFinalizer}},
	})
}
