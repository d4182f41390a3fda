package e2e

import (
	"fmt"
	"testing"

	"keelson.io/keelson/cmd/internal/harness"
	"keelson.io/keelson/sync/api"
)

// workloadChart is a HelmChart with a Deployment whose pods behave as told.
func workloadChart(name, behave, annotations string, more ...string) helmChartFields {
	objects := append(more, releaseWorkload("Deployment", name, name, behave, ""))
	return helmChartFields{name: name, annotations: annotations, values: "word: " + behave + ", " + releaseObjects(objects...)}
}

func TestUpgradesAreGatedOnHealth(t *testing.T) {
	r := newReleaseScene(t)
	const (
		claim = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: added}, " +
			"spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}"
		brief   = api.ReadyWithinAnnotation + ": 3s"
		staying = brief + ", " + api.RollbackAnnotation + `: "false"`
	)
	flags := []string{"--ready-within", "1h", "--rollback-on-failure"}
	r.writeCharts(workloadChart("web", "succeed", api.ReadyWithinAnnotation+": 8s"), workloadChart("late", "manual", staying))
	daemon := r.Run(flags...)
	r.WaitField("helmchart", "web", harness.Condition("Ready", "status"), "True")

	// A revision that has an hour holds up nothing, and is no place to return to.
	r.writeCharts(workloadChart("web", "manual", ""))
	r.waitApplied("web", 2)
	r.waitState("late", api.Failed, "revision 1 was not ready within 3s: Deployment $NS/late")
	r.WantHistory("late", "failed")
	r.writeCharts(workloadChart("web", "fail", api.ReadyWithinAnnotation+": 5s", claim))
	r.Eventually(func() error {
		if status, _ := r.status("web"); status.Revision < 3 || status.Revision == 3 && status.UnreadyFor.Duration == 0 {
			return fmt.Errorf("revision %d has used none of its time", status.Revision)
		}
		return nil
	})
	daemon.Kill()
	r.Run(flags...)
	r.waitState("web", api.Failed, "revision 3 was not ready within 5s: Deployment $NS/web", "rolled back")
	r.WaitHistory("web", "superseded", "superseded", "failed", "deployed")
	r.wantWord("web", "succeed")
	r.Keelson("approve").WantExit(2).WantOutput("PersistentVolumeClaim/$NS/added is held", "To approve").WantNoOutput("keelson: ")
	r.WantExists("pvc", "added")

	// With no rollback, a failed revision is deployed once its objects work.
	for _, pod := range r.List("pod", "app=late") {
		r.Patch("pod", pod.GetName(), `status: {phase: Running, conditions: [{type: Ready, status: "True"}]}`, "status")
	}
	r.waitApplied("late", 1)
	r.WantHistory("late", "deployed")
}

func TestSingleSyncStaysForTheReadyCheck(t *testing.T) {
	r := newReleaseScene(t)
	const why = "a diff can't know how pods will fare"
	r.writeCharts(workloadChart("web", "succeed", ""))
	r.Keelson("sync").WantExit(0)
	r.writeCharts(workloadChart("web", "fail", ""))
	r.SyncWithoutDiff(why, "--ready-within", "1s", "--rollback-on-failure").WantExit(1).WantOutput("not ready within 1s")
	r.WantHistory("web", "superseded", "failed", "deployed")
	r.wantWord("web", "succeed")
}

func TestARollbackReachesAStatefulSetsBrokenPod(t *testing.T) {
	r := newReleaseScene(t)
	const behaves = `{.metadata.labels.throwaway\.keelson\.io/behave}`
	write := func(behave string) {
		r.writeCharts(helmChartFields{name: "db", values: releaseObjects(releaseWorkload("StatefulSet", "db", "db", behave, ""))})
	}
	write("succeed")
	r.Keelson("sync", "--wait").WantExit(0)
	write("fail")
	r.Keelson("sync").WantExit(0)
	r.WaitField("pod", "db-0", behaves+" {.status.containerStatuses[0].state.waiting.reason}", "fail CrashLoopBackOff")
	r.WaitField("statefulset", "db", "{.status.updatedReplicas} {.status.availableReplicas}", "1 0")
	r.Keelson("rollback", "db").WantExit(0)
	r.WaitField("pod", "db-0", behaves+" "+harness.Condition("Ready", "status"), "succeed True")
}
