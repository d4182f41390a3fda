package charts

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/inputs"
)

func TestPlanSettlesWhoseTheHelmChartIs(t *testing.T) {
	others := func(f *facts) { f.claim, f.spec.Chart.Annotations[api.ClaimAnnotation] = notOurs, api.K3sClaim }
	hasJob := func(f *facts) { f.spec.Chart.Status.JobName = "helm-install-web" }
	checkPlans(t, nothingRead, []planRow{
		{"the HelmChart has gone", chartGone, outline{State: stateGone}},
		{"it has gone, and may have left a Job", all(chartGone, jobsCanRun), outline{State: stateJobLeft, Step: removeJobs}},
		{"it has gone, and so have its Jobs", all(chartGone, jobsCanRun, did(removeJobs)), outline{State: stateGone}},
		{"k3s has always had it", all(others, neverRecorded, jobsCanRun), outline{State: stateNotOurs}},
		{"k3s has just taken it", others, outline{State: stateNotOurs, Step: handOver, Text: api.K3sClaim}},
		{"it has been handed over", all(others, did(handOver)), outline{State: stateNotOurs}},
		{"another's HelmChart is deleted", all(others, neverRecorded, deleted), outline{State: stateNotOurs}},
		{"nobody has claimed it", func(f *facts) { f.claim = claimable }, outline{State: stateUnclaimed, Step: claimChart}},
		{"it lacks the finalizer", func(f *facts) { f.spec.Chart.Finalizers = nil }, outline{State: stateUnclaimed, Step: claimChart}},
		{"it has just been claimed", all(func(f *facts) { f.claim = claimable }, did(claimChart)), gathers(readInputs)},
		{"an earlier daemon has left a Job", hasJob, outline{State: stateJobLeft, Step: settleJobs}},
		{"a Job is left, and Jobs are still wanted", all(hasJob, inJobs), outline{State: stateJobLeft, Step: settleJobs, InJob: true}},
		{"a Job is left on a deleted HelmChart", all(hasJob, deleted), outline{State: stateJobLeft, Step: settleJobs}},
		{"the Job was settled in this term", all(hasJob, func(f *facts) { f.memory.jobs.SettledTerm = 1 }), gathers(readInputs)},
		{"a file is bringing its config", func(f *facts) { f.incoming = true }, outline{State: stateWaitingForFiles, When: "soon", Silent: true}},
		{"a config may follow by kubectl", func(f *facts) { f.quietAt = now.Add(time.Millisecond) },
			outline{State: stateWaitingForFiles, When: "soon", Silent: true}},
		{"no config has followed", func(f *facts) { f.quietAt = now }, gathers(readInputs)},
	})
}

func TestPlanFindsTheRelease(t *testing.T) {
	unlocated := all(neverRecorded, func(f *facts) { delete(f.done, readHistory) })
	foundAway := all(unlocated, did(findRelease), func(f *facts) { f.elsewhere = away })
	checkPlans(t, all(), []planRow{
		{"the secrets come before anything else", nothingRead, gathers(readInputs)},
		{"the record says where the release is", all(nothingRead, did(readInputs), moved), readsHistoryAt(home)},
		{"there is no record", unlocated, gathers(findRelease)},
		{"there is no record, and no release elsewhere", all(unlocated, did(findRelease)), readsHistoryAt(home)},
		{"the record was lost during a move", foundAway, readsHistoryAt(away)},
		{"a tenant's records claim to be this HelmChart's",
			all(foundAway, func(f *facts) { f.process.trusted = inputs.Trusted{"apps"} }), readsHistoryAt(home)},
		{"someone else has written a revision", func(f *facts) { f.history.unread = true }, gathers(readNewest)},
		{"another HelmChart has the release", func(f *facts) { f.history.rival, f.history.unread = kube.Key{Namespace: "b", Name: "web"}, true },
			outline{State: stateConflict, Text: "wanted by HelmChart b/web too"}},
		{"that one is being pruned", func(f *facts) { f.history.rival, f.history.rivalLeaving = kube.Key{Namespace: "b", Name: "web"}, true },
			outline{State: stateWaitingForRival, Text: "once HelmChart b/web has been pruned"}},
		{"the history can't be read", stepFailed(readHistory, errOutage), outline{State: stateFailed, Text: "refused", When: "retry"}},
	})
}

func TestPlanLeavesAReleaseAlone(t *testing.T) {
	noChart := spec(func(s *api.HelmChartSpec) { s.Chart = "" })
	suspended := outline{State: stateSuspended, Text: "until it is resumed"}
	checkPlans(t, all(), []planRow{
		{"nothing has changed", all(), outline{State: stateUpToDate}},
		{"keelson.yaml suspends it", all(valuesEdited, suspendedInFile), suspended},
		{"its annotation suspends it", all(valuesEdited, annotated(api.SuspendAnnotation, "true")), suspended},
		{"its record suspends it", all(valuesEdited, func(f *facts) { f.stored.Spec.Suspend = true }), suspended},
		{"it was suspended, and has been resumed", recordSays(api.Suspended), outline{State: stateUpToDate}},
		{"a suspended release has a wrong spec", all(suspendedInFile, invalid), suspended},
		{"a suspended HelmChart was wrong from the start", all(suspendedInFile, invalid, neverRecorded), outline{State: stateInvalid}},
		{"a suspended release is asked to move", all(suspendedInFile, moved, approved("*")), suspended},
		{"the timeout is no duration", invalid, outline{State: stateInvalid, Text: "is not a duration"}},
		{"it names no chart", all(noChart, neverRecorded), outline{State: stateNoChart, Text: "ignored"}},
		{"its chart was taken out of the spec", noChart, outline{State: stateNoChart}},
		{"the values are not YAML", spec(func(s *api.HelmChartSpec) { s.ValuesContent = "a: b: c" }),
			outline{State: stateInvalid, Text: "invalid YAML", When: "retry"}},
		{"a values Secret is missing",
			spec(func(s *api.HelmChartSpec) { s.ValuesSecrets = []api.ValuesSecret{{Name: "v", Keys: []string{"k"}}} }),
			outline{State: stateWaitingForSecret, Text: "doesn't exist yet"}},
		{"a person's revision stands", thenCLI("deployed"), outline{State: stateUpToDate, Text: "made with the helm CLI"}},
		{"a retry of a sound release makes no revision", retryAsked, outline{State: stateUpToDate}},
	})
}

func TestPlanFreezesAReleaseWhoseSourceIsUnknown(t *testing.T) {
	frozen := outline{State: stateSourceUnknown, When: "blocked"}
	waiting := outline{State: stateWaitingForSource, Text: "can't be read"}
	checkPlans(t, sourceLost, []planRow{
		{"it is up to date", all(), frozen},
		{"it was suspended", all(recordSays(api.Suspended), valuesEdited), outline{State: stateSuspended}},
		{"its values were edited meanwhile", all(valuesEdited, prepared), waiting},
		{"its version was edited meanwhile", spec(func(s *api.HelmChartSpec) { s.Version = "2.0.0" }), waiting},
		{"it is asked to move", all(moved, approved("*")), waiting},
		{"its spec has become wrong", invalid, waiting},
		{"it was never installed", notInstalled, waiting},
		{"its upgrade was interrupted", all(recordSays(api.Applying), thenOwn("pending-upgrade", release.Upgrade)), waiting},
		{"it had failed", all(upgradeFailed, recordSays(api.Failed), prepared), frozen},
		{"it had failed, and would roll back", all(upgradeFailed, rollsBack, recordSays(api.Failed), prepared), frozen},
		{"it was held", recordSays(api.Held), frozen},
		{"a retry is asked for", all(thenCLI("deployed"), retryAsked), frozen},
		{"its archive was in the source", local("", errBoom), frozen},
		{"someone else has written a revision", func(f *facts) { f.history.unread = true }, gathers(readNewest)},
		{"it is deleted by hand", deleted, outline{State: stateWaitingForSource, Text: api.KeepReleaseAnnotation}},
		{"it is deleted by hand, and was suspended", all(deleted, recordSays(api.Suspended)), outline{State: stateSuspended}},
		{"it is deleted, and its release is to stay", all(deleted, annotated(api.KeepReleaseAnnotation, "true")),
			outline{State: stateDeleting, Step: removeFinalizer, Text: "stays"}},
	})
}

func TestClaimOf(t *testing.T) {
	type marks = map[string]string
	for _, row := range []struct {
		situation        string
		meta             metav1.ObjectMeta
		instance, policy string
		want             claim
	}{
		{"claimed by this instance", metav1.ObjectMeta{Annotations: marks{api.ClaimAnnotation: "edge"}}, "edge", "never", ours},
		{"claimed by k3s", metav1.ObjectMeta{Annotations: marks{api.ClaimAnnotation: api.K3sClaim}}, "keelson", "always", notOurs},
		{"claimed, and then unmanaged",
			metav1.ObjectMeta{Annotations: marks{api.ClaimAnnotation: "keelson", api.UnmanagedAnnotation: ""}}, "keelson", "always", notOurs},
		{"unclaimed, and being deleted", metav1.ObjectMeta{DeletionTimestamp: &metav1.Time{}}, "keelson", "always", notOurs},
		{"from one of this instance's files", metav1.ObjectMeta{Labels: marks{object.InstanceLabel: "edge"}}, "edge", "never", claimable},
		{"from another instance's file", metav1.ObjectMeta{Labels: marks{object.InstanceLabel: "edge"}}, "keelson", "always", notOurs},
		{"from kubectl, with --claim-charts=always", metav1.ObjectMeta{}, "edge", "always", claimable},
		{"from kubectl, with --claim-charts=never", metav1.ObjectMeta{}, "keelson", "never", notOurs},
		{"from kubectl, for a second instance", metav1.ObjectMeta{}, "edge", "auto", notOurs},
		{"from kubectl, for the default instance", metav1.ObjectMeta{}, "keelson", "auto", claimableWithoutK3s},
	} {
		t.Run(row.situation, func(t *testing.T) {
			wantEqual(t, row.want, claimOf(&api.HelmChart{ObjectMeta: row.meta}, row.instance, row.policy))
		})
	}
}
